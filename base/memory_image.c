// SPDX-License-Identifier: Apache-2.0
#include "base/memory_image.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/file.h"

/* Documentation/admin-guide/mm/pagemap.rst */
#define PAGEMAP_PRESENT BIT(63)
#define PAGEMAP_SWAPPED BIT(62)
#define PAGEMAP_BATCH	512

/* The regions lie one after another in this process too. */
static uint8_t *host_base(const struct guest_memory *memory)
{
	return memory->regions[0].host;
}

int memory_image_map(const struct memory_image *image, struct guest_memory *memory,
		     struct error *err)
{
	uint8_t *host = host_base(memory);

	if (mmap(host, memory->size, PROT_READ | PROT_WRITE,
		 MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, image->fd,
		 (off_t)image->offset) != host ||
	    madvise(host, memory->size, MADV_DONTFORK) < 0)
		return error_errno(err, "cannot map its memory");
	madvise(host, memory->size, MADV_DONTDUMP);
	memory->image = image;
	return 0;
}

/* The first stretch of data that ends after @offset, or an empty one at @size if there is none. */
static struct guest_range next_data(const struct memory_image *image, uint64_t offset,
				    uint64_t size)
{
	off_t data = lseek(image->fd, (off_t)(image->offset + offset), SEEK_DATA);
	off_t hole = data < 0 ? -1 : lseek(image->fd, data, SEEK_HOLE);
	uint64_t start, end;

	if (hole < 0)
		return errno == ENXIO ? (struct guest_range){ size, 0 } :
					(struct guest_range){ offset, size - offset };
	start = min_u64((uint64_t)data - image->offset, size);
	end = min_u64((uint64_t)hole - image->offset, size);
	return (struct guest_range){ start, end - start };
}

int memory_image_read(const struct memory_image *image, const struct guest_memory *memory,
		      struct error *err)
{
	struct guest_range data = { 0 };
	int ret = 0;

	while (ret == 0 && (data = next_data(image, data.start + data.size, memory->size)).size)
		ret = file_read_at(image->fd, host_base(memory) + data.start, data.size,
				   image->offset + data.start);
	return ret < 0 ? error_code(err, ret, "cannot read its memory") : 0;
}

void memory_image_mark_written(const struct memory_image *image, const struct guest_memory *memory)
{
	for (size_t i = 0; i < memory->nr_regions; i++) {
		const struct guest_region *region = &memory->regions[i];
		struct guest_range data = { region->offset, 0 };

		while ((data = next_data(image, data.start + data.size,
					 region->offset + region->size))
			       .size)
			guest_memory_writable(memory, region->gpa + data.start - region->offset,
					      data.size);
	}
}

/* Tells, in ascending order, which pages can hold anything. To read the others would create them.
 */
struct survey {
	const struct guest_memory *memory;
	uint64_t page_size;

	/* Those that the file behind the memory has */
	struct memory_image file;
	struct guest_range data;

	/* And those that are this process's own, or all if /proc cannot say */
	int pagemap;
	uint64_t entries[PAGEMAP_BATCH];
};

static bool is_in_file(struct survey *survey, uint64_t offset)
{
	struct guest_range *data = &survey->data;

	if (survey->file.fd < 0)
		return false;
	if (offset >= data->start + data->size)
		*data = next_data(&survey->file, offset, survey->memory->size);
	return offset + survey->page_size > data->start;
}

static bool is_private(struct survey *survey, uint64_t offset)
{
	uint64_t page = offset / survey->page_size;

	if (survey->memory->backing != MEMORY_ANONYMOUS)
		return false;
	if (page % PAGEMAP_BATCH == 0) {
		uint64_t first = (uintptr_t)host_base(survey->memory) / survey->page_size + page;

		if (file_read_at(survey->pagemap, survey->entries, sizeof(survey->entries),
				 first * sizeof(survey->entries[0])) < 0)
			memset(survey->entries, UINT8_MAX, sizeof(survey->entries));
	}
	return survey->entries[page % PAGEMAP_BATCH] & (PAGEMAP_PRESENT | PAGEMAP_SWAPPED);
}

static bool has_data(struct survey *survey, uint64_t offset)
{
	const uint8_t *page = host_base(survey->memory) + offset;

	return (is_private(survey, offset) || is_in_file(survey, offset)) &&
	       (page[0] || memcmp(page, page + 1, survey->page_size - 1) != 0);
}

int memory_image_write(const struct memory_image *image, const struct guest_memory *memory)
{
	auto_close int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
	struct survey survey = {
		.memory = memory,
		.page_size = (uint64_t)getpagesize(),
		.file = memory->image ? *memory->image : (struct memory_image){ memory->fd, 0 },
		.pagemap = pagemap,
	};
	int ret = 0;

	for (uint64_t start = 0, end; ret == 0 && start < memory->size;
	     start = end + survey.page_size) {
		for (end = start; end < memory->size && has_data(&survey, end);)
			end += survey.page_size;
		ret = file_write_at(image->fd, host_base(memory) + start, end - start,
				    image->offset + start);
	}
	return ret;
}
