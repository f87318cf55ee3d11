// SPDX-License-Identifier: Apache-2.0
#include "arch/common/pe.h"

#define DOS_PE_OFFSET	0x3c
#define DOS_HEADER_SIZE 0x40

#define PE_NUMBER_OF_SECTIONS	   6
#define PE_SIZE_OF_OPTIONAL_HEADER 20
#define PE_HEADER_SIZE		   24

#define SECTION_VIRTUAL_SIZE	    8
#define SECTION_SIZE_OF_RAW_DATA    16
#define SECTION_POINTER_TO_RAW_DATA 20
#define SECTION_SIZE		    40

uint64_t pe_find_table(struct pe_table *table, const uint8_t *bytes, size_t size)
{
	uint64_t header, start, count;

	*table = (struct pe_table){ 0 };
	if (size < DOS_HEADER_SIZE || memcmp(bytes, "MZ", 2) != 0)
		return 0;
	header = load_le(bytes + DOS_PE_OFFSET, 4);
	if (!header)
		return 0;
	if (size < header + PE_HEADER_SIZE)
		return header + PE_HEADER_SIZE;

	start = header + PE_HEADER_SIZE + load_le(bytes + header + PE_SIZE_OF_OPTIONAL_HEADER, 2);
	count = load_le(bytes + header + PE_NUMBER_OF_SECTIONS, 2);
	if (start + count * SECTION_SIZE <= size)
		*table = (struct pe_table){ bytes + start, count };
	return start + count * SECTION_SIZE;
}

struct pe_section pe_section_at(const struct pe_table *table, size_t index)
{
	const uint8_t *entry = table->entries + index * SECTION_SIZE;
	struct pe_section section = {
		.offset = load_le(entry + SECTION_POINTER_TO_RAW_DATA, 4),
		.file_size = load_le(entry + SECTION_SIZE_OF_RAW_DATA, 4),
	};

	memcpy(section.name, entry, sizeof(section.name) - 1);
	section.size = min_u64(load_le(entry + SECTION_VIRTUAL_SIZE, 4), section.file_size);
	return section;
}
