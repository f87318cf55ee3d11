/* SPDX-License-Identifier: Apache-2.0 */
/* Numbers and strings from a fuzzer's input, in forms that small mutations make interesting. */
#ifndef TESTS_FUZZ_VALUES_H
#define TESTS_FUZZ_VALUES_H

#include "fuzz.h"

/* Most often below 128; else near a power of two, or near zero from below, or anything. */
static inline uint64_t take_number(struct fuzz_input *input)
{
	uint8_t first = fuzz_u8(input);

	if (first < 0x80)
		return first;
	if (first < 0xc0)
		return BIT(first & 63) + (uint64_t)(int8_t)fuzz_u8(input);
	if (first < 0xe0)
		return (first & 31U) << 8 | fuzz_u8(input);
	return first < 0xf0 ? ~(uint64_t)(first & 15) : fuzz_u64(input);
}

/* A length, and that many bytes. Returns the length. */
static inline size_t take_bytes(struct fuzz_input *input, void *to, size_t room)
{
	struct fuzz_input slice = fuzz_take(input, fuzz_u8(input) % (room + 1));

	memcpy(to, slice.data, slice.size);
	return slice.size;
}

#endif
