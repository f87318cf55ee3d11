/* SPDX-License-Identifier: Apache-2.0 */
/* gzip, xz, zstd, lz4 and lzma, from one buffer into another. */
#ifndef BASE_DECOMPRESS_H
#define BASE_DECOMPRESS_H

#include "base/error.h"

/* "gzip", or NULL if @bytes do not look compressed. Formats such as "lzo" are named too. */
const char *compression_name(const uint8_t *bytes, size_t size);
bool can_decompress(const uint8_t *bytes, size_t size);

/*
 * Decompress @in into @out, which has room for *@out_size bytes, and set that to how many there
 * were. Streams of one format may follow each other; whatever else follows is ignored.
 *
 * Returns 0, -ENOTSUP for another format, -ENODATA if @in is cut short, -EBADMSG if it is damaged,
 * -EFBIG if there is too little room, or -ENOMEM.
 */
int decompress(const uint8_t *in, size_t in_size, uint8_t *out, size_t *out_size,
	       struct error *err);

#endif
