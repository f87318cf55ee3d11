// SPDX-License-Identifier: Apache-2.0
#include "base/sparse.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <zlib.h>

#include "base/file.h"

#define CHUNK_SIZE (256 * KiB)
/* No file system that can share blocks has larger ones. */
#define SHARING_UNIT  (64 * KiB)
#define STRETCH_SIZE  MiB
#define ADLER_MODULUS 65521

struct stretch_digest {
	uint64_t digest;
	uint32_t length; /* of the bytes that went into it */
	bool is_known;
};

struct extent sparse_next_data(const struct file_part *part, uint64_t from)
{
	const struct extent none = { part->size, 0 };
	uint64_t page_size = (uint64_t)getpagesize(), start, end;
	off_t data, hole;

	if (from >= part->size)
		return none;
	data = lseek(part->fd, (off_t)(part->offset + from), SEEK_DATA);
	hole = data < 0 ? -1 : lseek(part->fd, data, SEEK_HOLE);
	if (hole < 0)
		return errno == ENXIO ? none : (struct extent){ from, part->size - from };
	start = max_u64(align_down((uint64_t)data - part->offset, page_size), from);
	end = min_u64(align_up((uint64_t)hole - part->offset, page_size), part->size);
	return start < end ? (struct extent){ start, end - start } : none;
}

bool is_all_zero(const void *bytes, size_t size)
{
	const uint8_t *first = bytes;

	return !size || (!*first && memcmp(first, first + 1, size - 1) == 0);
}

/*
 * CRC-32 alone would not do: disks are full of records that end with that checksum of themselves,
 * and any two such records of one length would look the same.
 */
static uint64_t add_bytes(uint64_t digest, const void *bytes, size_t size)
{
	return (uint64_t)adler32_z(digest >> 32, bytes, size) << 32 |
	       crc32_z(digest & UINT32_MAX, bytes, size);
}

uint64_t sparse_digest_add(uint64_t digest, uint64_t offset, const void *bytes, size_t size)
{
	for (size_t at = 0; at < size; at += SPARSE_BLOCK_SIZE) {
		const uint8_t *block = (const uint8_t *)bytes + at;
		size_t block_size = min_u64(size - at, SPARSE_BLOCK_SIZE);
		uint64_t place = offset + at;

		if (is_all_zero(block, block_size))
			continue;
		digest = add_bytes(digest, &place, sizeof(place));
		digest = add_bytes(digest, block, block_size);
	}
	return digest;
}

int sparse_check_size(uint64_t size)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur ? -EFBIG : 0;
}

int sparse_set_size(int fd, uint64_t size)
{
	if (sparse_check_size(size) < 0)
		return -EFBIG;
	return ftruncate(fd, (off_t)size) < 0 ? last_errno() : 0;
}

typedef int chunk_fn(void *opaque, uint64_t offset, const uint8_t *bytes, size_t size);

static int read_data(const struct file_part *part, uint64_t from, chunk_fn *take, void *opaque)
{
	uint8_t *chunk = malloc(CHUNK_SIZE);
	struct extent data = { from, 0 };
	int ret = chunk ? 0 : -ENOMEM;

	while (ret == 0 && (data = sparse_next_data(part, data.start + data.size)).size) {
		uint64_t end = data.start + data.size;

		for (uint64_t at = data.start; ret == 0 && at < end; at += CHUNK_SIZE) {
			size_t size = min_u64(end - at, CHUNK_SIZE);

			ret = file_read_at(part->fd, chunk, size, part->offset + at);
			if (ret == 0)
				ret = take(opaque, at, chunk, size);
		}
	}
	free(chunk);
	return ret;
}

static int digest_chunk(void *opaque, uint64_t offset, const uint8_t *bytes, size_t size)
{
	uint64_t *digest = opaque;

	*digest = sparse_digest_add(*digest, offset, bytes, size);
	return 0;
}

int sparse_digest(const struct file_part *part, uint64_t *digest)
{
	*digest = 0;
	return read_data(part, 0, digest_chunk, digest);
}

static int digest_stretches(void *opaque, uint64_t offset, const uint8_t *bytes, size_t size)
{
	struct stretch_digest *stretches = opaque;

	for (size_t at = 0; at < size; at += SPARSE_BLOCK_SIZE) {
		struct stretch_digest *stretch = &stretches[(offset + at) / STRETCH_SIZE];
		size_t block_size = min_u64(size - at, SPARSE_BLOCK_SIZE);

		if (is_all_zero(bytes + at, block_size))
			continue;
		stretch->digest =
			sparse_digest_add(stretch->digest, offset + at, bytes + at, block_size);
		stretch->length += (uint32_t)(sizeof(offset) + block_size);
	}
	return 0;
}

/* Read the stretches from @first to before @end. */
static int learn_stretches(struct digest_cache *cache, const struct file_part *part, size_t first,
			   size_t end)
{
	const struct file_part head = { part->fd, part->offset,
					min_u64(part->size, end * STRETCH_SIZE) };
	int ret;

	memset(cache->stretches + first, 0, (end - first) * sizeof(*cache->stretches));
	ret = read_data(&head, first * STRETCH_SIZE, digest_stretches, cache->stretches);
	for (size_t i = first; i < end; i++)
		cache->stretches[i].is_known = ret == 0;
	return ret;
}

/* zlib's adler32_combine() is for sums that start at 1. */
static uint64_t append_stretch(uint64_t digest, const struct stretch_digest *next)
{
	const uint64_t sum_field = GENMASK(47, 32), sums_field = GENMASK(63, 48);
	uint64_t sum = FIELD_GET(sum_field, digest);
	uint64_t sums = FIELD_GET(sums_field, digest) + sum * next->length;

	return FIELD_PREP(sums_field,
			  (sums + FIELD_GET(sums_field, next->digest)) % ADLER_MODULUS) |
	       FIELD_PREP(sum_field, (sum + FIELD_GET(sum_field, next->digest)) % ADLER_MODULUS) |
	       crc32_combine(digest & UINT32_MAX, next->digest & UINT32_MAX, next->length);
}

int digest_cache_get(struct digest_cache *cache, const struct file_part *part, uint64_t *digest)
{
	const size_t count = part->size / STRETCH_SIZE + 1;
	int ret = 0;

	if (!cache->stretches || cache->size != part->size) {
		digest_cache_clear(cache);
		cache->stretches = calloc(count, sizeof(*cache->stretches));
		if (!cache->stretches)
			return -ENOMEM;
		cache->size = part->size;
	}
	*digest = 0;
	for (size_t i = 0; ret == 0 && i < count; i++) {
		size_t end = i;

		while (end < count && !cache->stretches[end].is_known)
			end++;
		if (end > i)
			ret = learn_stretches(cache, part, i, end);
		if (cache->stretches[i].length)
			*digest = append_stretch(*digest, &cache->stretches[i]);
	}
	return ret;
}

void digest_cache_forget(struct digest_cache *cache, uint64_t offset, uint64_t size)
{
	const uint64_t end = min_u64(offset + size, cache->size);

	for (uint64_t at = align_down(offset, STRETCH_SIZE); at < end; at += STRETCH_SIZE)
		cache->stretches[at / STRETCH_SIZE].is_known = false;
}

void digest_cache_clear(struct digest_cache *cache)
{
	free(cache->stretches);
	*cache = (struct digest_cache){ 0 };
}

static int write_chunk(void *opaque, uint64_t offset, const uint8_t *bytes, size_t size)
{
	const struct file_part *to = opaque;
	int ret = 0;

	for (size_t start = 0, end; ret == 0 && start < size; start = end + SPARSE_BLOCK_SIZE) {
		end = start;
		while (end < size &&
		       !is_all_zero(bytes + end, min_u64(size - end, SPARSE_BLOCK_SIZE)))
			end = min_u64(end + SPARSE_BLOCK_SIZE, size);
		ret = file_write_at(to->fd, bytes + start, end - start,
				    to->offset + offset + start);
	}
	return ret;
}

int sparse_copy(const struct file_part *to, const struct file_part *from)
{
	struct file_clone_range shared = {
		.src_fd = from->fd,
		.src_offset = from->offset,
		.src_length = align_down(from->size, SHARING_UNIT),
		.dest_offset = to->offset,
	};
	struct file_part target = *to;

	/* A length of 0 would mean all that there is. */
	if (shared.src_length && ioctl(to->fd, FICLONERANGE, &shared) < 0)
		shared.src_length = 0;
	return read_data(from, shared.src_length, write_chunk, &target);
}
