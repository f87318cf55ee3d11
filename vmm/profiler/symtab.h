/* SPDX-License-Identifier: Apache-2.0 */
/* The functions of one kernel or program by address, and the three formats that they come in. */
#ifndef VMM_PROFILER_SYMTAB_H
#define VMM_PROFILER_SYMTAB_H

#include <libelf.h>

#include "base/error.h"
#include "vmm/profiler/recording.h"

/* Starts zeroed. */
struct symtab {
	struct symbol *symbols;
	size_t count, capacity;
	struct table functions; /* whose file is their kernel module, if any */
	uint64_t banner;	/* the address of linux_banner, or 0 */
};

struct symbol_info {
	uint64_t start;
	uint64_t size; /* 0 if it reaches to the next symbol */
	struct function function;
	bool is_code; /* anything else only ends the function before it */
	bool is_global;
};

/* False if there is no memory, or the table has reached its limit. */
bool symtab_add(struct symtab *symtab, const struct symbol_info *info);
/* After the last symtab_add(), and before the first symtab_find(). */
void symtab_sort(struct symtab *symtab);
bool symtab_find(const struct symtab *symtab, uint64_t address, struct function *function);
void symtab_free(struct symtab *symtab);

#define SYMTAB_TOO_LARGE "it has more symbols than there is memory for"

/* The next three fill and sort an empty table. */

/* symtab_text.c: System.map, /proc/kallsyms, or what nm prints. It cuts @text up. */
int symtab_read_text(struct symtab *symtab, char *text, struct error *err);
/* symtab_elf.c */
int symtab_read_elf(struct symtab *symtab, Elf *elf, struct error *err);
/*
 * symtab_kallsyms.c: the compressed table inside a running kernel, somewhere in @image. Returns
 * NULL, or what is wrong.
 */
const char *symtab_read_kallsyms(struct symtab *symtab, const uint8_t *image, size_t size);

/* Whether a letter of nm's is that of a function. */
static inline bool symbol_type_is_code(char type)
{
	return type == 't' || type == 'T' || type == 'w' || type == 'W';
}

#endif
