/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Address randomisation for a Linux kernel that is unpacked on the host. Its build appends to the
 * ELF file the places that hold its own virtual addresses, as lists of 32-bit words that each start
 * with a zero: 64-bit addresses, then negated 32-bit ones (in kernels that have such), then 32-bit
 * ones.
 */
#ifndef ARCH_X86_KASLR_H
#define ARCH_X86_KASLR_H

#include "base/util.h"

struct relocation_list {
	const uint8_t *words;
	size_t count;
};

struct relocations {
	bool present; /* or else the kernel was built without KASLR */
	struct relocation_list add_64, subtract_32, add_32;
};

struct kaslr_shift {
	uint64_t physical, virtual;
};

/* Whether @bytes are empty, or such lists for a kernel that is linked from @start to @end. */
bool relocations_parse(struct relocations *relocations, const uint8_t *bytes, size_t size,
		       uint64_t start, uint64_t end);
/* Move that kernel, which has been copied to @kernel, by @shift in virtual memory. */
void relocations_apply(const struct relocations *relocations, uint8_t *kernel, uint64_t start,
		       uint64_t shift);

/* Turn two random numbers into multiples of @alignment that keep @end at or below @ram_end. */
struct kaslr_shift kaslr_choose(struct kaslr_shift random, uint64_t end, uint64_t ram_end,
				uint64_t alignment);

#endif
