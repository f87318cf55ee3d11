/* SPDX-License-Identifier: Apache-2.0 */
/* Writes firmware tables from start to end, into a buffer that it never overruns. */
#ifndef ARCH_X86_TABLE_H
#define ARCH_X86_TABLE_H

#include "base/util.h"

struct table_writer {
	uint8_t *bytes;
	size_t capacity;
	size_t size;
	bool overflow; /* something did not fit, and the bytes are of no use */
};

void table_put_bytes(struct table_writer *out, const void *bytes, size_t size);
/* Without its terminator. */
void table_put_text(struct table_writer *out, const char *text);
/* A little-endian number of at most 8 bytes. */
void table_put(struct table_writer *out, size_t size, uint64_t value);
/* Add zeroes up to @offset. */
void table_pad(struct table_writer *out, size_t offset);

/* Change a number that has been written. */
void table_patch(struct table_writer *out, size_t offset, size_t size, uint64_t value);
/* Make room at @offset for a number. */
void table_insert(struct table_writer *out, size_t offset, size_t size, uint64_t value);
/* Set the byte at @offset, which is zero, so that all from @start onward sum to zero. */
void table_checksum(struct table_writer *out, size_t start, size_t offset);

#endif
