// SPDX-License-Identifier: Apache-2.0
#include "arch/x86/kaslr.h"

#define WORD_SIZE 4
/* Linux maps physical address 0 at -2 GiB, and has 1 GiB there for its image. */
#define KERNEL_MAP_LOW_WORD 0x80000000U
#define KERNEL_IMAGE_SIZE   GiB

/* The physical address, as linked, that a word names. */
static uint64_t place_of(const struct relocation_list *list, size_t i)
{
	return (uint32_t)(load_le(list->words + i * WORD_SIZE, WORD_SIZE) - KERNEL_MAP_LOW_WORD);
}

static bool is_inside(const struct relocation_list *list, size_t width, uint64_t start,
		      uint64_t end)
{
	for (size_t i = 0; i < list->count; i++) {
		if (place_of(list, i) < start || place_of(list, i) + width > end)
			return false;
	}
	return true;
}

bool relocations_parse(struct relocations *relocations, const uint8_t *bytes, size_t size,
		       uint64_t start, uint64_t end)
{
	struct relocation_list lists[3] = { 0 };
	size_t count = 0;

	*relocations = (struct relocations){ 0 };
	if (size == 0 || size % WORD_SIZE)
		return size == 0;
	for (size_t at = 0; at < size; at += WORD_SIZE) {
		bool starts_list = load_le(bytes + at, WORD_SIZE) == 0;

		if (count == (starts_list ? ARRAY_SIZE(lists) : 0))
			return false;
		if (starts_list)
			lists[count++].words = bytes + at + WORD_SIZE;
		else
			lists[count - 1].count++;
	}
	if (count < 2)
		return false;

	relocations->present = true;
	relocations->add_64 = lists[0];
	relocations->add_32 = lists[count - 1];
	if (count == 3)
		relocations->subtract_32 = lists[1];
	return is_inside(&relocations->add_64, 8, start, end) &&
	       is_inside(&relocations->subtract_32, 4, start, end) &&
	       is_inside(&relocations->add_32, 4, start, end);
}

static void add_to_all(const struct relocation_list *list, size_t width, uint8_t *kernel,
		       uint64_t start, uint64_t amount)
{
	for (size_t i = 0; i < list->count; i++) {
		uint8_t *place = kernel + (place_of(list, i) - start);

		store_le(place, width, load_le(place, width) + amount);
	}
}

void relocations_apply(const struct relocations *relocations, uint8_t *kernel, uint64_t start,
		       uint64_t shift)
{
	add_to_all(&relocations->add_64, 8, kernel, start, shift);
	add_to_all(&relocations->subtract_32, 4, kernel, start, -shift);
	add_to_all(&relocations->add_32, 4, kernel, start, shift);
}

static uint64_t choose_shift(uint64_t random, uint64_t end, uint64_t limit, uint64_t alignment)
{
	return end > limit ? 0 : random % ((limit - end) / alignment + 1) * alignment;
}

struct kaslr_shift kaslr_choose(struct kaslr_shift random, uint64_t end, uint64_t ram_end,
				uint64_t alignment)
{
	/* The kernel maps and reserves itself in whole 2 MiB pages. */
	end = align_up(end, 2 * MiB);
	return (struct kaslr_shift){
		.physical = choose_shift(random.physical, end, ram_end, alignment),
		.virtual = choose_shift(random.virtual, end, KERNEL_IMAGE_SIZE, alignment),
	};
}
