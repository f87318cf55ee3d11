// SPDX-License-Identifier: Apache-2.0
/* Source lines. libdw finds a unit by address only through .debug_aranges, which Clang leaves out.
 */
#include <dwarf.h>
#include <stdio.h>

#include "vmm/profiler/object.h"
#include "vmm/profiler/stream.h"

#define MAX_RANGES (4 << 20)

struct unit_range {
	uint64_t start, end;
	Dwarf_Die unit;
};

struct lines {
	Dwarf *dwarf;
	struct unit_range *ranges; /* by their starts */
	size_t count;
};

static int compare(const void *left, const void *right)
{
	const struct unit_range *a = left, *b = right;

	return (a->start > b->start) - (a->start < b->start);
}

static void list_ranges(struct lines *lines)
{
	struct buffer ranges = { 0 };
	Dwarf_Addr base, start, end;
	Dwarf_CU *cursor = NULL;
	Dwarf_Die unit;

	while (dwarf_get_units(lines->dwarf, cursor, &cursor, NULL, NULL, &unit, NULL) == 0) {
		for (ptrdiff_t at = 0; lines->count < MAX_RANGES &&
				       (at = dwarf_ranges(&unit, at, &base, &start, &end)) > 0;) {
			/* The linker puts what it has discarded at 0. */
			struct unit_range *range =
				start ? buffer_extend(&ranges, sizeof(*range)) : NULL;

			if (range)
				*range = (struct unit_range){ start, end, unit };
			lines->count += range != NULL;
		}
	}
	lines->ranges = (void *)ranges.bytes;
	if (lines->count)
		qsort(lines->ranges, lines->count, sizeof(*lines->ranges), compare);
}

/* libdw trusts each table of strings to end with a NUL. It has decompressed those that it uses. */
static bool are_strings_terminated(Elf *elf)
{
	size_t names;

	if (elf_getshdrstrndx(elf, &names) != 0)
		return false;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		const char *name = gelf_getshdr(section, &header) ?
					   elf_strptr(elf, names, header.sh_name) :
					   NULL;
		const Elf_Data *data;

		/* The names can also begin with .z or .gnu.debuglto_., and end with .dwo. */
		if (!name || header.sh_flags & SHF_COMPRESSED || strstr(name, "_offsets") ||
		    !(strstr(name, "debug_str") || strstr(name, "debug_line_str")))
			continue;
		data = elf_getdata(section, NULL);
		if (data && data->d_buf && data->d_size &&
		    ((const char *)data->d_buf)[data->d_size - 1])
			return false;
	}
	return true;
}

struct lines *lines_open(Elf *elf)
{
	bool has_lines =
		elf_has_section(elf, ".debug_line") || elf_has_section(elf, ".zdebug_line");
	struct lines *lines = has_lines ? calloc(1, sizeof(*lines)) : NULL;

	if (!lines)
		return NULL;
	lines->dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
	if (!lines->dwarf || !are_strings_terminated(elf)) {
		lines_free(lines);
		return NULL;
	}
	list_ranges(lines);
	return lines;
}

unsigned int lines_find(struct lines *lines, uint64_t address, char *path, size_t size)
{
	size_t low = 0, high = lines ? lines->count : 0;
	const char *file, *directory = NULL;
	Dwarf_Attribute attribute;
	Dwarf_Line *line;
	Dwarf_Die *unit;
	int number;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (lines->ranges[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low || address >= lines->ranges[low - 1].end)
		return 0;
	unit = &lines->ranges[low - 1].unit;
	line = dwarf_getsrc_die(unit, address);
	file = line ? dwarf_linesrc(line, NULL, NULL) : NULL;
	if (!file || dwarf_lineno(line, &number) != 0 || number <= 0)
		return 0;
	if (*file != '/')
		directory = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));
	/* libdw has put a relative directory, such as Debian's, before the file already. */
	if (directory && *directory == '/')
		snprintf(path, size, "%s/%s", directory, file);
	else
		snprintf(path, size, "%s", file);
	return (unsigned int)number;
}

void lines_free(struct lines *lines)
{
	if (!lines)
		return;
	dwarf_end(lines->dwarf);
	free(lines->ranges);
	free(lines);
}
