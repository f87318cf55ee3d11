// SPDX-License-Identifier: Apache-2.0
/*
 * Where each entry of .eh_frame begins, which libdw does not tell. Compilers and linkers for both
 * architectures write these addresses in one way: as 32 bits, with a sign, from some place.
 */
#include <dwarf.h>

#include "vmm/profiler/object.h"

#define MAX_FUNCTIONS (4 << 20)

/* The start of .eh_frame_hdr. A pair of offsets from it follows for each function. */
struct index_header {
	uint8_t version, frames_encoding, count_encoding, table_encoding;
	int32_t frames;
	uint32_t count;
};

static bool read_index(struct object *object, const GElf_Phdr *segment)
{
	struct index_header header;
	uint64_t *starts;

	if (!object_read(object, segment->p_offset, &header, sizeof(header)) ||
	    header.count_encoding != DW_EH_PE_udata4 ||
	    header.table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) || !header.count ||
	    header.count > MAX_FUNCTIONS)
		return false;
	starts = calloc(header.count, sizeof(*starts));
	if (!starts || !object_read(object, segment->p_offset + sizeof(header), starts,
				    header.count * sizeof(*starts))) {
		free(starts);
		return false;
	}
	/* A page that the guest did not have in memory is all zeros. */
	for (size_t i = 0; i < header.count; i++) {
		if (starts[i])
			starts[object->nr_function_starts++] =
				segment->p_vaddr + (uint64_t)(int32_t)starts[i];
	}
	object->function_starts = starts;
	return true;
}

static int compare(const void *left, const void *right)
{
	const uint64_t *a = left, *b = right;

	return (*a > *b) - (*a < *b);
}

/* A static program has no index. Each entry has a length, a link that is 0 in a CIE, and its start.
 */
static void read_entries(struct object *object)
{
	const size_t smallest_entry = 16;
	GElf_Shdr header;
	Elf_Data *data =
		elf_getdata(elf_find_section(object->code.elf, ".eh_frame", &header), NULL);
	size_t most =
		data && data->d_buf ? min_u64(data->d_size / smallest_entry, MAX_FUNCTIONS) : 0;

	object->function_starts = most ? calloc(most, sizeof(uint64_t)) : NULL;
	if (!object->function_starts)
		return;
	for (size_t at = 0;
	     at + smallest_entry <= data->d_size && object->nr_function_starts < most;
	     at += 4 + load_le((uint8_t *)data->d_buf + at, 4)) {
		const uint8_t *entry = (uint8_t *)data->d_buf + at;

		if (load_le(entry, 4) && load_le(entry + 4, 4))
			object->function_starts[object->nr_function_starts++] =
				header.sh_addr + at + 8 + (uint64_t)(int32_t)load_le(entry + 8, 4);
	}
	qsort(object->function_starts, object->nr_function_starts, sizeof(uint64_t), compare);
}

void object_find_functions(struct object *object)
{
	for (size_t i = 0; i < object->nr_segments; i++) {
		if (object->segments[i].p_type == PT_GNU_EH_FRAME &&
		    read_index(object, &object->segments[i]))
			return;
	}
	read_entries(object);
}

bool object_function_start(const struct object *object, uint64_t address, uint64_t *start)
{
	size_t low = 0, high = object->nr_function_starts;
	auto_free Dwarf_Frame *frame = NULL;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (object->function_starts[middle] <= address)
			low = middle + 1;
		else
			high = middle;
	}
	/* Code with no entry of its own is not part of the function before it. */
	if (!low || dwarf_cfi_addrframe(object->cfi, address, &frame) != 0)
		return false;
	*start = object->function_starts[low - 1];
	return true;
}
