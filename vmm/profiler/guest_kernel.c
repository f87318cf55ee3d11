// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/guest_kernel.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "vmm/profiler/symbols.h"

#define MAX_IMAGE_SIZE (64 << 20)
#define MAX_SEARCHES   4
#define PAGE_SIZE      4096
#define BANNER	       "Linux version "

#define NR_CANDIDATES(votes) (sizeof((votes)->candidates) / sizeof((votes)->candidates[0]))

/* Modules lie elsewhere, but seldom a whole number of large pages from their physical address. */
void kernel_vote(struct kernel_votes *votes, uint64_t virtual, uint64_t physical)
{
	struct kernel_candidate *weakest = votes->candidates;

	if (!(virtual >> 63) || (virtual - physical) % KASLR_ALIGNMENT)
		return;
	for (size_t i = 0; i < NR_CANDIDATES(votes); i++) {
		struct kernel_candidate *candidate = &votes->candidates[i];

		if (candidate->virtual - candidate->physical == virtual - physical) {
			*candidate = (struct kernel_candidate){ MIN(candidate->virtual, virtual),
								MIN(candidate->physical, physical),
								candidate->votes + 1 };
			return;
		}
		if (candidate->votes < weakest->votes)
			weakest = candidate;
	}
	*weakest = (struct kernel_candidate){ virtual, physical, 1 };
}

struct kernel_candidate kernel_elect(const struct kernel_votes *votes)
{
	struct kernel_candidate best = { 0 };

	for (size_t i = 0; i < NR_CANDIDATES(votes); i++) {
		if (votes->candidates[i].votes > best.votes)
			best = votes->candidates[i];
	}
	return best;
}

/* How much RAM there is from @address on */
static uint64_t ram_after(struct vmm *vm, uint64_t address)
{
	uint64_t start, size;

	for (size_t i = 0; vmm_get_ram(vm, i, &start, &size) == 0; i++) {
		if (address - start < size)
			return size - (address - start);
	}
	return 0;
}

static void find_banners(struct banners *banners, const uint8_t *image, size_t size,
			 uint64_t virtual)
{
	const uint8_t *at = image;

	banners->count = 0;
	while (banners->count < MAX_BANNERS &&
	       (at = memmem(at, size - (size_t)(at - image), BANNER, strlen(BANNER))))
		banners->addresses[banners->count++] = virtual + (uint64_t)(at++ - image);
}

void guest_kernel_find(struct guest_kernel *kernel, struct vmm *vm, struct kernel_candidate start)
{
	uint64_t in_page = start.physical % PAGE_SIZE, physical = start.physical - in_page;
	size_t size = MIN(ram_after(vm, physical), MAX_IMAGE_SIZE);
	uint8_t *image;

	if (!start.votes || !size || kernel->symtab.count || kernel->searches == MAX_SEARCHES ||
	    kernel->searched_from == start.virtual)
		return;
	kernel->searches++;
	kernel->searched_from = start.virtual;
	image = malloc(size);
	if (image && vmm_read_memory(vm, physical, image, size) == 0) {
		find_banners(&kernel->banners, image, size, start.virtual - in_page);
		if (symtab_read_kallsyms(&kernel->symtab, image, size))
			symtab_free(&kernel->symtab);
	}
	free(image);
}

void guest_kernel_name(const struct guest_kernel *kernel, struct recording *recording)
{
	recording->banners = kernel->banners;
	for (uint32_t i = 0; i < recording->places.count; i++) {
		struct place *place = table_value(&recording->places, i);
		struct function function;

		if (place->kernel && symtab_find(&kernel->symtab, place->address, &function))
			recording_name(recording, place,
				       (struct function){ function.name, KERNEL_FILE });
	}
}

void guest_kernel_free(struct guest_kernel *kernel)
{
	symtab_free(&kernel->symtab);
	*kernel = (struct guest_kernel){ 0 };
}
