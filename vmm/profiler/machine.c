// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/machine.h"

size_t guest_read(const struct guest_access *access, struct paging paging, uint64_t address,
		  void *to, size_t size)
{
	size_t done = 0;

	while (done < size) {
		size_t step =
			min_u64(size - done, SMALLEST_PAGE - (address + done) % SMALLEST_PAGE);
		uint64_t physical;

		if (!access->translate(access->opaque, paging, address + done, &physical) ||
		    !access->read(access->opaque, physical, (uint8_t *)to + done, step))
			break;
		done += step;
	}
	return done;
}

bool stack_read_frame(const struct stack_reader *stack, uint64_t record, uint64_t *next,
		      uint64_t *return_address)
{
	return record && record % sizeof(uint64_t) == 0 && stack_read(stack, record, next) &&
	       stack_read(stack, record + sizeof(uint64_t), return_address);
}
