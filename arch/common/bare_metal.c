// SPDX-License-Identifier: Apache-2.0
#include "arch/common/bare_metal.h"

#define MULTIBOOT_MAGIC	      0x1badb002
#define MULTIBOOT_SEARCH_SIZE 8192
#define MULTIBOOT_LEAST_SIZE  12 /* the magic, the flags and the checksum */

/* Half of all words pass for an instruction, so one file of noise in 65,536 passes for code. */
#define NR_STEPS 16

const uint8_t *multiboot_find_header(const uint8_t *bytes, size_t size)
{
	size = min_u64(size, MULTIBOOT_SEARCH_SIZE);
	for (size_t at = 0; at + MULTIBOOT_LEAST_SIZE <= size; at += 4) {
		uint64_t sum =
			MULTIBOOT_MAGIC + load_le(bytes + at + 4, 4) + load_le(bytes + at + 8, 4);

		if (load_le(bytes + at, 4) == MULTIBOOT_MAGIC && !(uint32_t)sum)
			return bytes + at;
	}
	return NULL;
}

/* These go by the Arm ARM's "A64 instruction set encoding". A program starts with FP turned off. */
static bool is_integer_instruction(uint32_t word)
{
	uint64_t op1 = FIELD_GET(GENMASK(28, 25), word);

	/* Immediates, branches and system; loads and stores of general registers; registers */
	return (op1 & 0xc) == 0x8 || (op1 & 0x7) == 0x4 || (op1 & 0x7) == 0x5;
}

static bool is_jump(uint32_t word)
{
	return (word & 0x7c000000) == 0x14000000; /* B or BL */
}

/* BR, BLR, RET, ERET and HVC #0, after which the next instruction cannot be known */
static bool leads_elsewhere(uint32_t word)
{
	return (word & 0xff9ffc1f) == 0xd61f0000 || word == 0xd69f03e0 || word == 0xd4000002;
}

bool is_flat_arm64(const uint8_t *bytes, size_t size)
{
	uint64_t at = 0;

	for (int step = 0; step < NR_STEPS; step++) {
		uint32_t word = size >= 4 && at <= size - 4 ? (uint32_t)load_le(bytes + at, 4) : 0;
		uint64_t distance = (FIELD_GET(GENMASK(25, 0), word) ^ BIT(25)) - BIT(25);

		if (!is_integer_instruction(word))
			return false;
		if (leads_elsewhere(word))
			break;
		at += 4 * (is_jump(word) ? distance : 1);
	}
	return true;
}
