// SPDX-License-Identifier: Apache-2.0
#include "base/memory.h"

#include <assert.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>

#include "base/page_set.h"
#include "base/units.h"

/* KVM uses a block mapping only where the host and guest addresses agree in their low bits. */
#define BLOCK_SIZE (2 * MiB)
/* <linux/memfd.h> has this, but clashes with the C library. */
#define MEMFD_2MB_PAGES (21U << 26)

/* Put a memfd in the place of the anonymous memory at @host. */
static int map_memfd(struct guest_memory *memory, void *host, struct error *err)
{
	bool hugetlb = memory->backing == MEMORY_HUGETLB;
	int ret;

	memory->fd = memfd_create("guest", MFD_CLOEXEC | MFD_ALLOW_SEALING |
						   (hugetlb ? MFD_HUGETLB | MEMFD_2MB_PAGES : 0));
	/* The seals keep a process that shares it from cutting it under us. */
	if (memory->fd >= 0 && ftruncate(memory->fd, (off_t)memory->size) == 0 &&
	    fcntl(memory->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0 &&
	    mmap(host, memory->size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, memory->fd,
		 0) == host)
		return 0;

	ret = error_errno(err, "cannot map %s of %s", size_text(memory->size).text,
			  hugetlb ? "huge pages" : "shared memory");
	if (hugetlb)
		return error_hint(err, ret,
				  "reserve %" PRIu64 " more of 2M in /proc/sys/vm/nr_hugepages",
				  memory->size / BLOCK_SIZE);
	return error_hint(err, ret, "lower --memory, or raise ulimit -f");
}

int guest_memory_create(struct guest_memory *memory, const struct guest_range *layout,
			size_t nr_ranges, enum memory_backing backing, struct error *err)
{
	uint64_t size = 0, offset = 0;
	uint8_t *mapping, *host;
	int ret = 0;

	assert(nr_ranges <= GUEST_MEMORY_MAX_REGIONS);
	for (size_t i = 0; i < nr_ranges; i++)
		size += layout[i].size;

	mapping = mmap(NULL, size + BLOCK_SIZE, PROT_READ | PROT_WRITE,
		       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (mapping == MAP_FAILED) {
		ret = error_errno(err, "cannot map %s of guest memory", size_text(size).text);
		return error_hint(err, ret, "lower --memory, or raise ulimit -v");
	}
	*memory = (struct guest_memory){
		.nr_regions = nr_ranges,
		.size = size,
		.backing = backing,
		.fd = -1,
		.mapping = mapping,
		.mapping_size = size + BLOCK_SIZE,
	};
	host = mapping + (-(uintptr_t)mapping & (BLOCK_SIZE - 1));
	for (size_t i = 0; i < nr_ranges; offset += layout[i++].size)
		memory->regions[i] = (struct guest_region){ layout[i].start, layout[i].size,
							    host + offset, offset };

	if (backing != MEMORY_ANONYMOUS)
		ret = map_memfd(memory, host, err);
	/* A fork would write-protect all of it. The other two are wishes that a host may refuse. */
	if (ret == 0 && madvise(host, size, MADV_DONTFORK) < 0)
		ret = error_errno(err, "cannot keep guest memory out of child processes");
	madvise(host, size, MADV_HUGEPAGE);
	madvise(host, size, MADV_DONTDUMP);
	if (ret < 0)
		guest_memory_destroy(memory);
	return ret;
}

int guest_memory_create_shadow(struct guest_memory *memory, const struct guest_memory *model,
			       struct error *err)
{
	struct guest_range layout[GUEST_MEMORY_MAX_REGIONS] = { 0 };
	int ret;

	for (size_t i = 0; i < model->nr_regions; i++)
		layout[i] = (struct guest_range){ model->regions[i].gpa, model->regions[i].size };
	ret = guest_memory_create(memory, layout, model->nr_regions, MEMORY_ANONYMOUS, err);
	if (ret == 0)
		madvise(memory->regions[0].host, memory->size, MADV_NOHUGEPAGE);
	return ret;
}

void guest_memory_destroy(struct guest_memory *memory)
{
	if (memory->mapping) {
		munmap(memory->mapping, memory->mapping_size);
		close_fd(&memory->fd);
	}
	*memory = (struct guest_memory){ 0 };
}

unsigned int guest_memory_page_shift(const struct guest_memory *memory)
{
	uint64_t size = memory->backing == MEMORY_HUGETLB ? BLOCK_SIZE : (uint64_t)getpagesize();

	return (unsigned int)__builtin_ctzll(size);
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

void *guest_memory_writable(const struct guest_memory *memory, uint64_t gpa, uint64_t size)
{
	void *host = guest_memory_at(memory, gpa, size);

	if (host && memory->dirty)
		page_set_add(memory->dirty, gpa, size);
	return host;
}

/* Linux faults a huge page in only where there is no page yet. */
void guest_memory_expect_sparse(const struct guest_memory *memory, uint64_t gpa)
{
	volatile uint8_t *host = guest_memory_at(memory, gpa, BLOCK_SIZE);

	if (!host || memory->backing != MEMORY_ANONYMOUS || memory->dirty)
		return;
	madvise((void *)host, BLOCK_SIZE, MADV_NOHUGEPAGE);
	*host = 0;
	madvise((void *)host, BLOCK_SIZE, MADV_HUGEPAGE);
}

void guest_memory_track(struct guest_memory *memory, struct page_set *dirty)
{
	memory->dirty = dirty;
	/* KVM maps small pages while it logs, and a huge one would only make a pin hold more. */
	madvise(memory->regions[0].host, memory->size, MADV_NOHUGEPAGE);
}

uint64_t guest_memory_gpa(const struct guest_memory *memory, const void *host)
{
	const struct guest_region *region = memory->regions;

	while ((uintptr_t)host - (uintptr_t)region->host >= region->size) {
		region++;
		assert(region < memory->regions + memory->nr_regions);
	}
	return region->gpa + ((uintptr_t)host - (uintptr_t)region->host);
}

void guest_memory_discard(const struct guest_memory *memory, struct guest_range range)
{
	uint64_t page_size = BIT(guest_memory_page_shift(memory));
	uint64_t start = align_up(range.start, page_size);
	uint64_t end = align_down(range.start + range.size, page_size);
	void *host = start < end ? guest_memory_writable(memory, start, end - start) : NULL;

	if (host)
		madvise(host, end - start,
			memory->backing == MEMORY_ANONYMOUS ? MADV_DONTNEED : MADV_REMOVE);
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
	/* Afterwards, or a snapshot on another thread could take the mark and miss the bytes. */
	guest_memory_writable(memory, gpa, size);
	return 0;
}

bool guest_memory_equals(const struct guest_memory *memory, uint64_t gpa, const void *copy,
			 size_t size)
{
	const void *host = guest_memory_at(memory, gpa, size);

	return host && memcmp(host, copy, size) == 0;
}
