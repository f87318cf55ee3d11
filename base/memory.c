// SPDX-License-Identifier: Apache-2.0
#include "base/memory.h"

#include <assert.h>
#include <sys/mman.h>

#include "base/units.h"

/* KVM uses a block mapping only where the host and guest addresses agree in their low bits. */
#define BLOCK_SIZE (2 * MiB)

int guest_memory_create(struct guest_memory *memory, const struct guest_range *layout,
			size_t nr_ranges, struct error *err)
{
	uint64_t size = 0;
	uint8_t *mapping, *host;

	assert(nr_ranges <= GUEST_MEMORY_MAX_REGIONS);
	for (size_t i = 0; i < nr_ranges; i++)
		size += layout[i].size;

	mapping = mmap(NULL, size + BLOCK_SIZE, PROT_READ | PROT_WRITE,
		       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (mapping == MAP_FAILED) {
		int ret = error_errno(err, "cannot map %s of guest memory", size_text(size).text);

		return error_hint(err, ret, "lower --memory, or raise ulimit -v");
	}
	*memory = (struct guest_memory){
		.nr_regions = nr_ranges,
		.size = size,
		.mapping = mapping,
		.mapping_size = size + BLOCK_SIZE,
	};

	/* A fork would write-protect all of it. The other two are wishes that a host may refuse. */
	if (madvise(mapping, memory->mapping_size, MADV_DONTFORK) < 0) {
		int ret = error_errno(err, "cannot keep guest memory out of child processes");

		guest_memory_destroy(memory);
		return ret;
	}
	madvise(mapping, memory->mapping_size, MADV_HUGEPAGE);
	madvise(mapping, memory->mapping_size, MADV_DONTDUMP);

	host = mapping + (-(uintptr_t)mapping & (BLOCK_SIZE - 1));
	for (size_t i = 0; i < nr_ranges; i++) {
		memory->regions[i] = (struct guest_region){ layout[i].start, layout[i].size, host };
		host += layout[i].size;
	}
	return 0;
}

void guest_memory_destroy(struct guest_memory *memory)
{
	if (memory->mapping)
		munmap(memory->mapping, memory->mapping_size);
	*memory = (struct guest_memory){ 0 };
}

uint64_t guest_memory_end(const struct guest_memory *memory)
{
	const struct guest_region *last = &memory->regions[memory->nr_regions - 1];

	return last->gpa + last->size;
}

void *guest_memory_at(const struct guest_memory *memory, uint64_t gpa, uint64_t size)
{
	for (size_t i = 0; i < memory->nr_regions; i++) {
		const struct guest_region *region = &memory->regions[i];
		uint64_t offset = gpa - region->gpa;

		if (offset < region->size && size <= region->size - offset)
			return region->host + offset;
	}
	return NULL;
}

int guest_memory_read(const struct guest_memory *memory, uint64_t gpa, void *to, size_t size)
{
	const void *from = guest_memory_at(memory, gpa, size);

	if (!from)
		return -EFAULT;
	memcpy(to, from, size);
	/* The compiler must not replace a use of the copy with a second read. */
	__asm__ volatile("" ::: "memory");
	return 0;
}

int guest_memory_write(const struct guest_memory *memory, uint64_t gpa, const void *from,
		       size_t size)
{
	void *to = guest_memory_at(memory, gpa, size);

	if (!to)
		return -EFAULT;
	memcpy(to, from, size);
	return 0;
}

bool guest_memory_equals(const struct guest_memory *memory, uint64_t gpa, const void *copy,
			 size_t size)
{
	const void *host = guest_memory_at(memory, gpa, size);

	return host && memcmp(host, copy, size) == 0;
}
