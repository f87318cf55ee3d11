// SPDX-License-Identifier: Apache-2.0
#include "vmm/debug/address_space.h"

#define DESCRIPTOR_SIZE 8
#define MAX_LEVELS	6
/* Enough for 64 GiB in small pages. A hostile guest could keep us sorting for minutes. */
#define MAX_DESCRIPTORS (16 << 20)

bool address_space_translate(const struct cpu_mmu *mmu, uint64_t address, uint64_t *gpa)
{
	const struct virtual_memory view = address_space_view(mmu);

	return virtual_translate(&view, address, gpa);
}

bool address_space_has_kernel(const struct cpu_mmu *mmu)
{
	uint64_t gpa;

	return mmu->vectors >> 63 && address_space_translate(mmu, mmu->vectors, &gpa);
}

/* A kernel that isolates its tables has its exception vectors in both, and nothing else does. */
int address_space_read(struct cpu_mmu *mmu, const struct machine *machine,
		       const struct kvm_vcpu *vcpu, struct error *err)
{
	int ret = arch_read_mmu(machine, vcpu, mmu, err);
	struct cpu_mmu whole = *mmu;
	uint64_t shown, hidden;

	whole.roots[1] = mmu->hidden_root;
	if (ret == 0 && mmu->hidden_root && mmu->vectors >> 63 &&
	    address_space_translate(mmu, mmu->vectors, &shown) &&
	    address_space_translate(&whole, mmu->vectors, &hidden) && shown == hidden)
		*mmu = whole;
	return ret;
}

int address_space_of_kernel(struct cpu_mmu *mmu, const struct machine *machine, struct error *err)
{
	for (unsigned int i = 0; i < machine->config->cpus; i++) {
		int ret = address_space_read(mmu, machine, &machine->vcpus[i], err);

		if (ret < 0 || address_space_has_kernel(mmu))
			return ret;
	}
	return address_space_read(mmu, machine, machine->vcpus, err);
}

struct listing {
	const struct guest_memory *memory;
	struct mappings *mappings; /* with room for twice @max */
	size_t max;
	uint8_t *walked; /* a bit for each page of RAM */
	size_t nr_descriptors;
};

static int by_address(const void *a, const void *b)
{
	const struct mapping *first = a, *second = b;

	return (first->address > second->address) - (first->address < second->address);
}

static int largest_first(const void *a, const void *b)
{
	const struct mapping *first = a, *second = b;

	return (first->size < second->size) - (first->size > second->size) ?: by_address(b, a);
}

static void keep_largest(struct mappings *mappings, size_t count)
{
	if (mappings->count <= count)
		return;
	qsort(mappings->list, mappings->count, sizeof(*mappings->list), largest_first);
	mappings->count = count;
	qsort(mappings->list, mappings->count, sizeof(*mappings->list), by_address);
}

static void append(struct listing *listing, struct mapping new)
{
	struct mappings *mappings = listing->mappings;
	struct mapping *last = mappings->count ? &mappings->list[mappings->count - 1] : NULL;

	if (last && last->address + last->size == new.address &&
	    last->gpa + last->size == new.gpa) {
		last->size += new.size;
		return;
	}
	if (mappings->count == 2 * listing->max)
		keep_largest(mappings, listing->max);
	mappings->list[mappings->count++] = new;
}

/* Add the parts of a page or a block that are RAM. */
static void add_leaf(struct listing *listing, uint64_t address, uint64_t gpa, uint64_t size)
{
	for (size_t i = 0; i < listing->memory->nr_regions; i++) {
		const struct guest_region *region = &listing->memory->regions[i];
		uint64_t start = max_u64(gpa, region->gpa);
		uint64_t end = min_u64(gpa + size, region->gpa + region->size);

		if (start < end)
			append(listing,
			       (struct mapping){ address + start - gpa, start, end - start });
	}
}

static bool is_new_table(struct listing *listing, uint64_t gpa)
{
	uint64_t page = gpa / SMALLEST_PAGE;

	if (!guest_memory_at(listing->memory, gpa, 1) || listing->walked[page / 8] & BIT(page % 8))
		return false;
	listing->walked[page / 8] |= (uint8_t)BIT(page % 8);
	return true;
}

static void walk(struct listing *listing, const struct page_table *table, uint64_t address)
{
	const unsigned int bits = table->page_shift - 3U;
	const unsigned int top =
		table->va_bits - (table->va_bits - table->page_shift - 1U) % bits - 1;
	struct level {
		uint64_t next, end; /* the descriptors that are left */
	} levels[MAX_LEVELS] = { { table->root,
				   table->root + BIT(table->va_bits - top) * DESCRIPTOR_SIZE } };

	for (unsigned int depth = 0; listing->nr_descriptors++ < MAX_DESCRIPTORS;) {
		struct level *level = &levels[depth];
		unsigned int shift = top - depth * bits;
		struct descriptor entry = { DESCRIPTOR_INVALID, 0 };
		uint64_t raw;

		if (level->next == level->end) {
			if (depth == 0)
				return;
			depth--;
			continue;
		}
		if (guest_memory_read(listing->memory, level->next, &raw, sizeof(raw)) == 0)
			entry = table->decode(table, raw, shift);
		level->next += DESCRIPTOR_SIZE;
		if (entry.kind == DESCRIPTOR_TABLE && is_new_table(listing, entry.address)) {
			levels[++depth] = (struct level){ entry.address,
							  entry.address + BIT(table->page_shift) };
			continue;
		}
		if (entry.kind == DESCRIPTOR_LEAF)
			add_leaf(listing, address, entry.address, BIT(shift));
		address += BIT(shift);
	}
}

int address_space_list(const struct cpu_mmu *mmu, uint64_t from, size_t max,
		       struct mappings *mappings, struct error *err)
{
	uint8_t *walked = calloc(guest_memory_end(mmu->memory) / SMALLEST_PAGE / 8 + 1, 1);
	struct listing listing = { mmu->memory, mappings, max, walked };
	uint64_t starts[CPU_MMU_MAX_PARTS];
	size_t count = arch_list_tables(mmu, starts);

	*mappings = (struct mappings){ calloc(2 * max, sizeof(*mappings->list)) };
	if (!walked || !mappings->list) {
		free(walked);
		return error_no_memory(err);
	}
	for (size_t i = 0; i < count; i++) {
		struct page_table table;

		if (starts[i] < from || !arch_find_table(mmu, starts[i], &table))
			continue;
		if (table.decode)
			walk(&listing, &table, starts[i]);
		else
			add_leaf(&listing, 0, 0, BIT(table.va_bits));
	}
	keep_largest(mappings, max);
	free(walked);
	return 0;
}
