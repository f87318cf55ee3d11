// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/symtab.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define MAX_SYMBOLS    (4 << 20)
#define MAX_NAME_BYTES (128 << 20)
/* Of a symbol with no size. Without a limit, the last one would name all that follows. */
#define MAX_REACH (256 << 10)

#define NOT_CODE UINT32_MAX

struct symbol {
	uint64_t start;
	uint32_t size;
	uint32_t function;
	uint32_t rank; /* among those at one address, the least gives the name */
};

static uint32_t rank_of(const struct symbol_info *info)
{
	size_t underscores = MIN(strspn(info->function.name, "_"), 7);

	return (uint32_t)(!info->is_code * 32U + !info->size * 16U + underscores * 2 +
			  !info->is_global);
}

bool symtab_add(struct symtab *symtab, const struct symbol_info *info)
{
	int function = info->is_code ? function_add(&symtab->functions, info->function) : 0;

	if (function < 0 || symtab->count == MAX_SYMBOLS ||
	    table_bytes(&symtab->functions) > MAX_NAME_BYTES)
		return false;
	if (symtab->count == symtab->capacity) {
		size_t capacity = MAX(2 * symtab->capacity, 256);
		struct symbol *symbols = reallocarray(symtab->symbols, capacity, sizeof(*symbols));

		if (!symbols)
			return false;
		symtab->symbols = symbols;
		symtab->capacity = capacity;
	}
	if (strcmp(info->function.name, "linux_banner") == 0)
		symtab->banner = info->start;
	symtab->symbols[symtab->count++] = (struct symbol){
		.start = info->start,
		.size = (uint32_t)MIN(info->size, UINT32_MAX),
		.function = info->is_code ? (uint32_t)function : NOT_CODE,
		.rank = rank_of(info),
	};
	return true;
}

static int compare(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;

	if (a->start != b->start)
		return a->start < b->start ? -1 : 1;
	if (a->rank != b->rank)
		return a->rank < b->rank ? -1 : 1;
	return (a->function > b->function) - (a->function < b->function);
}

/* Aliases go, and so do the labels inside a function whose size is known. */
void symtab_sort(struct symtab *symtab)
{
	struct symbol *symbols = symtab->symbols;
	size_t last = 0;

	if (!symtab->count)
		return;
	qsort(symbols, symtab->count, sizeof(*symbols), compare);
	for (size_t i = 1; i < symtab->count; i++) {
		if (symbols[i].start - symbols[last].start >= MAX(symbols[last].size, 1))
			symbols[++last] = symbols[i];
	}
	symtab->count = last + 1;
}

bool symtab_find(const struct symtab *symtab, uint64_t address, struct function *function)
{
	size_t low = 0, high = symtab->count;
	const struct symbol *symbol;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (symtab->symbols[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low)
		return false;
	symbol = &symtab->symbols[low - 1];
	if (symbol->function == NOT_CODE || address - symbol->start >= (symbol->size ?: MAX_REACH))
		return false;
	*function = function_at(&symtab->functions, symbol->function);
	return true;
}

void symtab_free(struct symtab *symtab)
{
	free(symtab->symbols);
	table_clear(&symtab->functions);
	*symtab = (struct symtab){ 0 };
}
