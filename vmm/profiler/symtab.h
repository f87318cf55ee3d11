/* SPDX-License-Identifier: Apache-2.0 */
/* The symbols of one kernel or program by address, and the formats that they come in. */
#ifndef VMM_PROFILER_SYMTAB_H
#define VMM_PROFILER_SYMTAB_H

#include <gelf.h>

#include "base/error.h"

#define MAX_SYMBOL_NAME 4096 /* longer ones are cut */

/* Starts zeroed. */
struct symtab {
	struct symbol *symbols;
	size_t count, capacity;
	size_t nr_functions;
	char *strings;
	size_t strings_size, strings_capacity;
	uint32_t *order; /* the symbols that name an address, by address */
	size_t nr_ordered;
	bool first_wins; /* of those at one address, whatever their names */
};

struct symbol_info {
	uint64_t start;
	uint64_t size; /* 0 if it reaches to the next symbol */
	const char *name;
	const char *module; /* of the kernel; may be NULL */
	bool is_code;
	bool is_global;
};

/* The strings last until the table changes. */
struct symbol_match {
	uint64_t start;
	const char *name;
	const char *module; /* or "" */
};

/* False if there is no memory, or the table has reached its limit. */
bool symtab_add(struct symtab *symtab, const struct symbol_info *info);
/* After the last symtab_add(), and before the next two. Without memory they find nothing. */
void symtab_sort(struct symtab *symtab);
bool symtab_find(const struct symtab *symtab, uint64_t address, struct symbol_match *match);
bool symtab_find_data(const struct symtab *symtab, uint64_t address, struct symbol_match *match);
/* Of the first symbol called @name, or 0. It looks at each in turn. */
uint64_t symtab_address(const struct symtab *symtab, const char *name);
void symtab_free(struct symtab *symtab);

#define SYMTAB_TOO_LARGE "it has more symbols than there is memory for"

/* The readers add to a table, and sort it. */

/* symtab_text.c: System.map, /proc/kallsyms, or what nm prints. It cuts @text up. */
int symtab_read_text(struct symtab *symtab, char *text, struct error *err);
/* symtab_jit.c: a perf-PID.map, which is cut up too. It skips what it does not understand. */
bool symtab_read_jit(struct symtab *symtab, char *text, size_t size);
/* symtab_elf.c */
int symtab_read_elf(struct symtab *symtab, Elf *elf, struct error *err);
/* These two pass over a section that has no bytes in the file. */
Elf_Scn *elf_find_section(Elf *elf, const char *name, GElf_Shdr *header);
bool elf_has_section(Elf *elf, const char *name);
/*
 * symtab_kallsyms.c: the compressed table of a running kernel, somewhere in the @size bytes that
 * it has at @address. Returns NULL, or what is wrong.
 */
const char *symtab_read_kallsyms(struct symtab *symtab, const uint8_t *image, size_t size,
				 uint64_t address);

/* Whether a letter of nm's is that of a function. */
static inline bool symbol_type_is_code(char type)
{
	return type == 't' || type == 'T' || type == 'w' || type == 'W';
}

#endif
