// SPDX-License-Identifier: Apache-2.0
#include "arch/common/sample.h"

/* A kernel's chain can lead from the stack of an exception to an interrupt's, and to a task's. */
#define MAX_STACK_SWITCHES 2
#define SMALLEST_STACK	   (4 * KiB)

bool virtual_translate(const struct virtual_memory *view, uint64_t address, uint64_t *gpa)
{
	struct page_table table;

	return view->find_table(view->mmu, address, &table) &&
	       page_table_translate(&table, view->memory, address, gpa);
}

bool virtual_read(const struct virtual_memory *view, uint64_t address, void *to, size_t size)
{
	for (size_t done = 0, step; done < size; done += step) {
		uint64_t gpa;

		step = min_u64(size - done, SMALLEST_PAGE - (address + done) % SMALLEST_PAGE);
		if (!virtual_translate(view, address + done, &gpa) ||
		    guest_memory_read(view->memory, gpa, (uint8_t *)to + done, step) < 0)
			return false;
	}
	return true;
}

/* User programs and their kernel have a half of the address space each. */
static bool in_same_half(uint64_t a, uint64_t b)
{
	return !((a ^ b) & BIT(63));
}

void sample_follow_frames(struct cpu_sample *sample, const struct frame_format *format,
			  uint64_t frame)
{
	unsigned int switches_left = sample->mode == CPU_USER ? 0 : MAX_STACK_SWITCHES;
	const size_t word = format->word_size;
	const uint64_t pc = sample->stack[0];
	uint8_t record[2 * sizeof(uint64_t)];

	while (sample->depth < SAMPLE_MAX_DEPTH && frame && frame % word == 0 &&
	       in_same_half(frame, pc) && virtual_read(&sample->view, frame, record, 2 * word)) {
		uint64_t next = load_le(record, word);
		uint64_t caller =
			format->return_address(&sample->view, load_le(record + word, word));

		if (!caller || !in_same_half(caller, pc))
			break;
		sample->stack[sample->depth++] = caller;
		/* Stacks grow down, so a chain that does not climb is a loop or has left its stack.
		 */
		if (next <= frame) {
			if (!switches_left || frame - next < SMALLEST_STACK)
				break;
			switches_left--;
		}
		frame = next;
	}
	if (!in_same_half(sample->link, pc) ||
	    (sample->depth > 1 && sample->link == sample->stack[1]))
		sample->link = 0;
}
