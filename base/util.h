/* SPDX-License-Identifier: Apache-2.0 */
/* Arithmetic on sizes and bit fields, and scoped clean-up. */
#ifndef BASE_UTIL_H
#define BASE_UTIL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KiB UINT64_C(1024)
#define MiB (1024 * KiB)
#define GiB (1024 * MiB)
#define TiB (1024 * GiB)

#define SMALLEST_PAGE (4 * KiB) /* of any host or guest */

#define NS_PER_MS  UINT64_C(1000000)
#define NS_PER_SEC UINT64_C(1000000000)

#define ARRAY_SIZE(array)    (sizeof(array) / sizeof((array)[0]))
#define BIT(n)		     (UINT64_C(1) << (n))
#define GENMASK(high, low)   ((UINT64_MAX >> (63 - (high))) & (UINT64_MAX << (low)))
#define FIELD_GET(mask, reg) (((reg) & (mask)) >> __builtin_ctzll(mask))
#define FIELD_PREP(mask, x)  (((uint64_t)(x) << __builtin_ctzll(mask)) & (mask))

/* The value of @macro as a string */
#define TEXT_OF(macro)	   TEXT_OF_VALUE(macro)
#define TEXT_OF_VALUE(...) #__VA_ARGS__

#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

#define printf_like(fmt, args) __attribute__((format(printf, fmt, args)))
#define must_check	       __attribute__((warn_unused_result))

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

/* @alignment is a power of two. */
static inline uint64_t align_down(uint64_t value, uint64_t alignment)
{
	return value & ~(alignment - 1);
}

static inline uint64_t align_up(uint64_t value, uint64_t alignment)
{
	return align_down(value + alignment - 1, alignment);
}

/* The little-endian number in the @size bytes (at most 8) at @bytes, however aligned. */
static inline uint64_t load_le(const void *bytes, size_t size)
{
	uint64_t value = 0;

	_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the host is little-endian");
	memcpy(&value, bytes, size);
	return value;
}

static inline void store_le(void *bytes, size_t size, uint64_t value)
{
	memcpy(bytes, &value, size);
}

static inline void close_fd(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static inline void free_indirect(void *pointer)
{
	free(*(void **)pointer);
}

/* Hand a descriptor on, out of a variable that would close it. */
static inline int take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

#define auto_close __attribute__((cleanup(close_fd)))
#define auto_free  __attribute__((cleanup(free_indirect)))

#endif
