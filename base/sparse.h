/* SPDX-License-Identifier: Apache-2.0 */
/* Large stretches of files, with holes in them: RAM and disks. The work is that of the data alone.
 */
#ifndef BASE_SPARSE_H
#define BASE_SPARSE_H

#include "base/util.h"

#define SPARSE_BLOCK_SIZE (4 * KiB)

/* The @size bytes of @fd from @offset, which is a multiple of any page size. */
struct file_part {
	int fd;
	uint64_t offset, size;
};

/* Counted from the start of a part. */
struct extent {
	uint64_t start, size;
};

/*
 * The first stretch of data at or after @from, in whole pages but for the end of @part. It is
 * empty, and at that end, if there is none. Where holes cannot be found, everything is data.
 */
struct extent sparse_next_data(const struct file_part *part, uint64_t from);

bool is_all_zero(const void *bytes, size_t size);

/*
 * A digest starts as 0. Its upper half is zlib's Adler-32 and its lower half zlib's CRC-32, of each
 * block that is not all zeroes, preceded by its offset in 8 bytes. So it does not depend on where a
 * copy has holes. It finds accidents, and is no defence against forgery. @offset ascends, and is a
 * multiple of SPARSE_BLOCK_SIZE.
 */
uint64_t sparse_digest_add(uint64_t digest, uint64_t offset, const void *bytes, size_t size);

/* The rest return 0 or -errno. Beyond ulimit -f, this one fails and raises no SIGXFSZ. */
int sparse_set_size(int fd, uint64_t size);
/* Fail as that would beyond ulimit -f, and change nothing. */
int sparse_check_size(uint64_t size);
int sparse_digest(const struct file_part *part, uint64_t *digest);
/* @to has no data yet, and gets none for zeroes. Blocks are shared if the file system can do that.
 */
int sparse_copy(const struct file_part *to, const struct file_part *from);

/* The digests of the stretches of one file, so that only changed ones are read. It starts zeroed.
 */
struct digest_cache {
	struct stretch_digest *stretches;
	uint64_t size; /* of the file */
};

/* As sparse_digest(), for a part that has changed only where the cache has been told. */
int digest_cache_get(struct digest_cache *cache, const struct file_part *part, uint64_t *digest);
void digest_cache_forget(struct digest_cache *cache, uint64_t offset, uint64_t size);
/* Forget everything, and free it. */
void digest_cache_clear(struct digest_cache *cache);

#endif
