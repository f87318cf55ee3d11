// SPDX-License-Identifier: Apache-2.0
#include "base/memory_image.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/file.h"

/* Documentation/admin-guide/mm/pagemap.rst */
#define PAGEMAP_PATH	"/proc/self/pagemap"
#define PAGEMAP_PRESENT BIT(63)
#define PAGEMAP_SWAPPED BIT(62)
#define PAGEMAP_SHARED	BIT(61)
#define PAGEMAP_BATCH	512

/* Each takes two of the 65,530 mappings that Linux allows a process by default. */
#define MAX_MAPPED_EXTENTS 4096
/* The most memory that exists twice while it is detached */
#define DETACH_STEP	  (256 * MiB)
#define BOUNCE_SIZE	  (256 * KiB)
#define LARGEST_PAGE_SIZE (64 * KiB)

/* The regions lie one after another in this process too. */
static uint8_t *host_base(const struct guest_memory *memory)
{
	return memory->regions[0].host;
}

static int map_extent(const struct file_part *part, const struct guest_memory *memory,
		      struct extent extent)
{
	uint8_t *host = host_base(memory) + extent.start;

	if (mmap(host, extent.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE,
		 part->fd, (off_t)(part->offset + extent.start)) != host)
		return last_errno();
	return 0;
}

static int read_extent(const struct file_part *part, const struct guest_memory *memory,
		       struct extent extent)
{
	return file_read_at(part->fd, host_base(memory) + extent.start, extent.size,
			    part->offset + extent.start);
}

/* A fault on a hole of a tmpfs file fills it for good. An overlay does not say what it lies on. */
static bool faults_fill_holes(int fd)
{
	struct statfs status;

	return fstatfs(fd, &status) < 0 || status.f_type == TMPFS_MAGIC ||
	       status.f_type == OVERLAYFS_SUPER_MAGIC;
}

/* The least size, a power of two, that few enough extents reach. */
static uint64_t least_to_map(const struct file_part *part)
{
	uint64_t nr_of_order[64] = { 0 }, total = 0;
	struct extent data = { 0 };

	while ((data = sparse_next_data(part, data.start + data.size)).size)
		nr_of_order[63 - __builtin_clzll(data.size)]++;
	for (int order = 62; order >= 0; order--) {
		total += nr_of_order[order];
		if (total > MAX_MAPPED_EXTENTS)
			return BIT(order + 1);
	}
	return 0;
}

/* The holes stay anonymous memory. If there are too many extents, the smallest are copied. */
static int map_data(const struct file_part *part, const struct guest_memory *memory)
{
	uint64_t least = least_to_map(part);
	struct extent data = { 0 };
	int ret = 0;

	madvise(host_base(memory), memory->size, MADV_NOHUGEPAGE);
	while (ret == 0 && (data = sparse_next_data(part, data.start + data.size)).size)
		ret = (data.size < least ? read_extent : map_extent)(part, memory, data);
	return ret;
}

/* What guest_memory_create() has asked for, again for a new mapping. */
static int keep_private(void *host, size_t size)
{
	madvise(host, size, MADV_DONTDUMP);
	return madvise(host, size, MADV_DONTFORK) < 0 ? last_errno() : 0;
}

int memory_image_map(const struct memory_image *image, struct guest_memory *memory,
		     struct error *err)
{
	const struct file_part *part = &image->part;
	int ret = faults_fill_holes(part->fd) ?
			  map_data(part, memory) :
			  map_extent(part, memory, (struct extent){ 0, memory->size });

	if (ret == 0)
		ret = keep_private(host_base(memory), memory->size);
	if (ret < 0)
		return error_code(err, ret, "cannot map its memory");
	memory->image = image;
	return 0;
}

static int check_digest(const struct memory_image *image, int read_result, uint64_t digest,
			struct error *err)
{
	if (read_result < 0)
		return error_code(err, read_result, "cannot read its memory");
	if (image->has_digest && digest != image->digest)
		return error_set(err, -EBADMSG,
				 "it is damaged: its memory has the wrong checksum\n"
				 "copy it again, or take the snapshot again");
	return 0;
}

int memory_image_read(const struct memory_image *image, const struct guest_memory *memory,
		      struct error *err)
{
	struct extent data = { 0 };
	uint64_t digest = 0;
	int ret = 0;

	while (ret == 0 && (data = sparse_next_data(&image->part, data.start + data.size)).size) {
		ret = read_extent(&image->part, memory, data);
		digest = sparse_digest_add(digest, data.start, host_base(memory) + data.start,
					   data.size);
	}
	return check_digest(image, ret, digest, err);
}

int memory_image_verify(const struct memory_image *image, struct error *err)
{
	uint64_t digest = 0;
	int ret = image->has_digest ? sparse_digest(&image->part, &digest) : 0;

	return check_digest(image, ret, digest, err);
}

void memory_image_mark_written(const struct memory_image *image, const struct guest_memory *memory)
{
	for (size_t i = 0; i < memory->nr_regions; i++) {
		const struct guest_region *region = &memory->regions[i];
		const struct file_part part = { image->part.fd, image->part.offset + region->offset,
						region->size };
		struct extent data = { 0 };

		while ((data = sparse_next_data(&part, data.start + data.size)).size)
			guest_memory_writable(memory, region->gpa + data.start, data.size);
	}
}

/* Tells, in ascending order, which pages hold anything. To read the others would create them. */
struct survey {
	const struct guest_memory *memory;
	uint64_t page_size;

	/* Those that the file behind the memory has */
	struct file_part file;
	struct extent data;

	/* And those that are this process's own, or all if /proc cannot say */
	int pagemap;
	uint64_t entries[PAGEMAP_BATCH];

	/* What was last read from a file of huge pages */
	uint8_t copy[LARGEST_PAGE_SIZE];
};

static void survey_begin(struct survey *survey, const struct guest_memory *memory, int pagemap)
{
	*survey = (struct survey){
		.memory = memory,
		.page_size = (uint64_t)getpagesize(),
		.file = memory->image ? memory->image->part :
					(struct file_part){ memory->fd, 0, memory->size },
		.pagemap = pagemap,
	};
}

static bool is_in_file(struct survey *survey, uint64_t offset)
{
	struct extent *data = &survey->data;

	if (survey->file.fd < 0)
		return false;
	if (offset >= data->start + data->size)
		*data = sparse_next_data(&survey->file, offset);
	return offset >= data->start;
}

static void assume_private(struct survey *survey)
{
	for (size_t i = 0; i < PAGEMAP_BATCH; i++)
		survey->entries[i] = PAGEMAP_PRESENT;
}

static bool is_private(struct survey *survey, uint64_t offset)
{
	uint64_t page = offset / survey->page_size, entry;

	if (survey->memory->backing != MEMORY_ANONYMOUS)
		return false;
	if (page % PAGEMAP_BATCH == 0) {
		uint64_t first = (uintptr_t)host_base(survey->memory) / survey->page_size + page;

		if (file_read_at(survey->pagemap, survey->entries, sizeof(survey->entries),
				 first * sizeof(survey->entries[0])) < 0)
			assume_private(survey);
	}
	entry = survey->entries[page % PAGEMAP_BATCH];
	if (survey->memory->image && (entry & PAGEMAP_SHARED))
		return false;
	return entry & (PAGEMAP_PRESENT | PAGEMAP_SWAPPED);
}

/* hugetlbfs reports no holes, and to look through the mapping would fill them from the pool. */
static bool has_data_in_huge_page(struct survey *survey, uint64_t offset)
{
	size_t within = offset % sizeof(survey->copy);

	if (!within &&
	    file_read_at(survey->file.fd, survey->copy, sizeof(survey->copy), offset) < 0)
		memset(survey->copy, 0xff, sizeof(survey->copy)); /* Writing them will fail too. */
	return !is_all_zero(survey->copy + within, survey->page_size);
}

static bool has_data(struct survey *survey, uint64_t offset)
{
	const struct guest_memory *memory = survey->memory;

	if (memory->backing == MEMORY_HUGETLB && !memory->is_served)
		return has_data_in_huge_page(survey, offset);
	return (memory->is_served || is_private(survey, offset) || is_in_file(survey, offset)) &&
	       !is_all_zero(host_base(memory) + offset, survey->page_size);
}

static bool is_touched(struct survey *survey, uint64_t offset)
{
	return survey->memory->backing == MEMORY_ANONYMOUS ? is_private(survey, offset) :
							     is_in_file(survey, offset);
}

static void find_pages(struct page_set *pages, const struct guest_memory *memory,
		       bool (*is_wanted)(struct survey *survey, uint64_t offset))
{
	auto_close int pagemap = open(PAGEMAP_PATH, O_RDONLY | O_CLOEXEC);
	struct survey survey;

	survey_begin(&survey, memory, pagemap);
	for (uint64_t offset = 0; offset < memory->size; offset += survey.page_size) {
		if (is_wanted(&survey, offset))
			page_set_add(pages, offset, survey.page_size);
	}
}

void memory_image_find_data(struct page_set *pages, const struct guest_memory *memory)
{
	find_pages(pages, memory, has_data);
}

void memory_image_find_touched(struct page_set *pages, const struct guest_memory *memory)
{
	find_pages(pages, memory, is_touched);
}

/* Through the mapping, this would take back the pages that the balloon has given to the host. */
static int copy_from_memfd(const struct file_part *to, int memfd, struct extent run)
{
	const uint64_t end = run.start + run.size;
	void *buffer = malloc(min_u64(run.size, BOUNCE_SIZE));
	int ret = buffer ? 0 : -ENOMEM;

	for (uint64_t at = run.start; ret == 0 && at < end; at += BOUNCE_SIZE) {
		size_t size = min_u64(end - at, BOUNCE_SIZE);

		ret = file_read_at(memfd, buffer, size, at);
		if (ret == 0)
			ret = file_write_at(to->fd, buffer, size, to->offset + at);
	}
	free(buffer);
	return ret;
}

int memory_image_write_pages(const struct file_part *to, const struct guest_memory *memory,
			     const struct page_set *pages)
{
	const bool from_memfd = memory->backing != MEMORY_ANONYMOUS && !memory->is_served;

	page_set_for_each_run (run, pages) {
		int ret = from_memfd ? copy_from_memfd(to, memory->fd, run) :
				       file_write_at(to->fd, host_base(memory) + run.start,
						     run.size, to->offset + run.start);

		if (ret < 0)
			return ret;
	}
	return 0;
}

int memory_image_write(const struct file_part *to, const struct guest_memory *memory)
{
	struct page_set pages;
	struct error unused;
	int ret = page_set_create(&pages, memory->size, &unused);

	if (ret < 0)
		return ret;
	memory_image_find_data(&pages, memory);
	ret = memory_image_write_pages(to, memory, &pages);
	page_set_destroy(&pages);
	return ret;
}

/* Writing to the pages would not do: to cut a file takes even the private copies from its mappings.
 */
static int detach_extent(struct survey *survey, struct extent extent)
{
	uint8_t *host = host_base(survey->memory) + extent.start;
	uint8_t *copy = mmap(NULL, extent.size, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	int ret;

	if (copy == MAP_FAILED)
		return last_errno();
	madvise(copy, extent.size, MADV_NOHUGEPAGE);
	ret = keep_private(copy, extent.size);
	for (uint64_t at = 0; ret == 0 && at < extent.size; at += survey->page_size) {
		if (has_data(survey, extent.start + at))
			memcpy(copy + at, host + at, survey->page_size);
	}
	if (ret == 0 &&
	    mremap(copy, extent.size, extent.size, MREMAP_MAYMOVE | MREMAP_FIXED, host) != host)
		ret = last_errno();
	if (ret < 0)
		munmap(copy, extent.size);
	return ret;
}

/* With CAP_SYS_ADMIN at the time of opening, it would show physical addresses for ever after. */
int memory_open_pagemap(void)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3], fewer[ARRAY_SIZE(held)];
	int fd;

	if (syscall(SYS_capget, &header, held) < 0)
		return -1;
	memcpy(fewer, held, sizeof(held));
	fewer[CAP_TO_INDEX(CAP_SYS_ADMIN)].effective &= ~(uint32_t)CAP_TO_MASK(CAP_SYS_ADMIN);
	if (syscall(SYS_capset, &header, fewer) < 0)
		return -1;
	fd = open(PAGEMAP_PATH, O_RDONLY | O_CLOEXEC);
	syscall(SYS_capset, &header, held);
	return fd;
}

int memory_image_detach(struct guest_memory *memory, int pagemap, struct error *err)
{
	struct survey survey;
	int ret = 0;

	survey_begin(&survey, memory, pagemap);
	for (uint64_t at = 0; ret == 0 && at < memory->size; at += DETACH_STEP)
		ret = detach_extent(&survey,
				    (struct extent){ at, min_u64(memory->size - at, DETACH_STEP) });
	if (ret < 0)
		return error_code(err, ret, "cannot copy the guest's memory");
	memory->image = NULL;
	return 0;
}
