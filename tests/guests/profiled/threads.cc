// SPDX-License-Identifier: Apache-2.0
// Two threads of C++ with no frame pointers. The argument is how many seconds they work.
#include <algorithm>
#include <atomic>
#include <map>
#include <pthread.h>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>

namespace shop {

static std::atomic<bool> is_open{ true };
static std::atomic<size_t> total;

template <typename Item> struct Shelf {
	std::vector<Item> items = std::vector<Item>(2000);

	__attribute__((noinline)) void tidy(Item seed)
	{
		for (Item &item : items)
			item = seed = seed * 1103515245 + 12345;
		std::sort(items.begin(), items.end());
		total += items[0];
	}
};

__attribute__((noinline)) void count_stock(unsigned int seed)
{
	std::map<std::string, int> stock;

	for (unsigned int i = 0; i < 500; i++)
		stock["a name too long to be inline " + std::to_string(i * seed % 211)]++;
	total += stock.size();
}

} // namespace shop

int main(int argc, char **argv)
{
	std::thread sorter([] {
		shop::Shelf<unsigned int> shelf;

		pthread_setname_np(pthread_self(), "sorter");
		for (unsigned int i = 0; shop::is_open; i++)
			shelf.tidy(i);
	});
	std::thread counter([] {
		for (unsigned int i = 1; shop::is_open; i++)
			shop::count_stock(i);
	});

	sleep(std::stoi(argv[argc - 1]));
	shop::is_open = false;
	sorter.join();
	counter.join();
}
