/* SPDX-License-Identifier: Apache-2.0 */
/* What every fuzz target needs: values drawn from its input, and a way to report a finding. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include <stdio.h>

#include "base/util.h"

/* Returns 0. It leaves no state behind, so that an input does the same when it is replayed. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define fuzz_require(condition)                                                              \
	do {                                                                                 \
		if (!(condition)) {                                                          \
			fprintf(stderr, "finding: %s:%d: %s: %s\n", __FILE_NAME__, __LINE__, \
				__func__, #condition);                                       \
			abort();                                                             \
		}                                                                            \
	} while (0)

/* Define what stands in for a function that is listed under 'wrap' in meson.build. */
#define WRAPPER(type, name, ...)         \
	type __real_##name(__VA_ARGS__); \
	type __wrap_##name(__VA_ARGS__); \
	type __wrap_##name(__VA_ARGS__)

/* What is left of the input. Past its end, everything drawn is 0. */
struct fuzz_input {
	const uint8_t *data;
	size_t size;
};

/* The next @size bytes, or as many as there are. */
static inline struct fuzz_input fuzz_take(struct fuzz_input *input, size_t size)
{
	struct fuzz_input part = { input->data, min_u64(size, input->size) };

	if (part.size)
		*input = (struct fuzz_input){ input->data + part.size, input->size - part.size };
	return part;
}

static inline void fuzz_fill(struct fuzz_input *input, void *to, size_t size)
{
	struct fuzz_input part = fuzz_take(input, size);

	memset(to, 0, size);
	if (part.size)
		memcpy(to, part.data, part.size);
}

/* A little-endian number of @size bytes, at most 8. */
static inline uint64_t fuzz_number(struct fuzz_input *input, size_t size)
{
	struct fuzz_input part = fuzz_take(input, size);

	return part.size ? load_le(part.data, part.size) : 0;
}

#define fuzz_u8(input)	 ((uint8_t)fuzz_number(input, 1))
#define fuzz_u16(input)	 ((uint16_t)fuzz_number(input, 2))
#define fuzz_u32(input)	 ((uint32_t)fuzz_number(input, 4))
#define fuzz_u64(input)	 fuzz_number(input, 8)
#define fuzz_bool(input) ((bool)(fuzz_u8(input) & 1))

/* A number below @bound, which is not 0, from as few bytes as can hold it. */
static inline uint64_t fuzz_below(struct fuzz_input *input, uint64_t bound)
{
	return fuzz_number(input, (size_t)(71 - __builtin_clzll((bound - 1) | 1)) / 8) % bound;
}

#define fuzz_pick(input, array) ((array)[fuzz_below(input, ARRAY_SIZE(array))])

/* The rest of the input as a string, which the caller frees. */
static inline char *fuzz_string(struct fuzz_input *input)
{
	size_t size = input->size + 1;
	char *text = malloc(size);

	fuzz_require(text);
	fuzz_fill(input, text, size);
	return text;
}

#endif
