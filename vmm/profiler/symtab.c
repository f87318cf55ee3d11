// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/symtab.h"

#include <sys/param.h>

#define MAX_SYMBOLS    (4 << 20)
#define MAX_NAME_BYTES (256 << 20)
/* Of a symbol with no size. Without a limit, the last one would name all that follows. */
#define MAX_REACH (256 << 10)

struct symbol {
	uint64_t start;
	uint32_t size;
	uint32_t name; /* in the strings; its module follows it */
	uint16_t length;
	uint8_t rank; /* among those at one address, the least gives the name */
	bool is_code;
};

static uint8_t rank_of(const struct symbol_info *info)
{
	size_t underscores = MIN(strspn(info->name, "_"), 7);

	return (uint8_t)(!info->is_code * 32U + !info->size * 16U + underscores * 2 +
			 !info->is_global);
}

static bool make_room(struct symtab *symtab, size_t bytes)
{
	if (symtab->count == MAX_SYMBOLS || symtab->strings_size > MAX_NAME_BYTES)
		return false;
	if (symtab->count == symtab->capacity) {
		size_t capacity = MAX(2 * symtab->capacity, 256);
		struct symbol *symbols = reallocarray(symtab->symbols, capacity, sizeof(*symbols));

		if (!symbols)
			return false;
		symtab->symbols = symbols;
		symtab->capacity = capacity;
	}
	if (bytes > symtab->strings_capacity - symtab->strings_size) {
		size_t capacity = 2 * (symtab->strings_size + bytes);
		char *strings = realloc(symtab->strings, capacity);

		if (!strings)
			return false;
		symtab->strings = strings;
		symtab->strings_capacity = capacity;
	}
	return true;
}

static void add_string(struct symtab *symtab, const char *text, size_t length)
{
	memcpy(symtab->strings + symtab->strings_size, text, length);
	symtab->strings[symtab->strings_size + length] = '\0';
	symtab->strings_size += length + 1;
}

bool symtab_add(struct symtab *symtab, const struct symbol_info *info)
{
	const char *module = info->module ?: "";
	size_t length = strnlen(info->name, MAX_SYMBOL_NAME);
	size_t module_length = strnlen(module, MAX_SYMBOL_NAME);

	if (!make_room(symtab, length + module_length + 2))
		return false;
	symtab->symbols[symtab->count++] = (struct symbol){
		.start = info->start,
		.size = (uint32_t)MIN(info->size, UINT32_MAX),
		.name = (uint32_t)symtab->strings_size,
		.length = (uint16_t)length,
		.rank = rank_of(info),
		.is_code = info->is_code,
	};
	symtab->nr_functions += info->is_code;
	add_string(symtab, info->name, length);
	add_string(symtab, module, module_length);
	return true;
}

static int compare(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;

	if (a->start != b->start)
		return a->start < b->start ? -1 : 1;
	return (a->name > b->name) - (a->name < b->name);
}

static bool is_ascending(const struct symtab *symtab)
{
	for (size_t i = 1; i < symtab->count; i++) {
		if (symtab->symbols[i].start < symtab->symbols[i - 1].start)
			return false;
	}
	return true;
}

/* Of two equal aliases, perf too takes the longer. */
static bool is_better(const struct symtab *symtab, const struct symbol *a, const struct symbol *b)
{
	if (symtab->first_wins)
		return false;
	return a->rank != b->rank ? a->rank < b->rank : a->length > b->length;
}

/* Aliases are left out of the order, and so are the labels inside a function of a known size. */
void symtab_sort(struct symtab *symtab)
{
	const struct symbol *last = NULL;

	free(symtab->order);
	symtab->nr_ordered = 0;
	symtab->order = calloc(symtab->count + 1, sizeof(*symtab->order));
	if (!symtab->order)
		return;
	if (!is_ascending(symtab))
		qsort(symtab->symbols, symtab->count, sizeof(*symtab->symbols), compare);
	for (uint32_t i = 0; i < symtab->count; i++) {
		const struct symbol *symbol = &symtab->symbols[i];

		if (last && symbol->start == last->start) {
			if (!is_better(symtab, symbol, last))
				continue;
			symtab->nr_ordered--;
		} else if (last && last->is_code && symbol->start - last->start < last->size) {
			continue;
		}
		symtab->order[symtab->nr_ordered++] = i;
		last = symbol;
	}
}

static bool find(const struct symtab *symtab, uint64_t address, bool is_code,
		 struct symbol_match *match)
{
	size_t low = 0, high = symtab->nr_ordered;
	const struct symbol *symbol;
	const char *name;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (symtab->symbols[symtab->order[middle]].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low)
		return false;
	symbol = &symtab->symbols[symtab->order[low - 1]];
	if (symbol->is_code != is_code || !symbol->length ||
	    address - symbol->start >= (symbol->size ?: MAX_REACH))
		return false;
	name = symtab->strings + symbol->name;
	*match = (struct symbol_match){ symbol->start, name, name + symbol->length + 1 };
	return true;
}

bool symtab_find(const struct symtab *symtab, uint64_t address, struct symbol_match *match)
{
	return find(symtab, address, true, match);
}

bool symtab_find_data(const struct symtab *symtab, uint64_t address, struct symbol_match *match)
{
	return find(symtab, address, false, match);
}

uint64_t symtab_address(const struct symtab *symtab, const char *name)
{
	size_t length = strlen(name);

	for (size_t i = 0; i < symtab->count; i++) {
		const struct symbol *symbol = &symtab->symbols[i];

		if (symbol->length == length && symtab->strings[symbol->name] == *name &&
		    strcmp(symtab->strings + symbol->name, name) == 0)
			return symbol->start;
	}
	return 0;
}

void symtab_free(struct symtab *symtab)
{
	free(symtab->symbols);
	free(symtab->strings);
	free(symtab->order);
	*symtab = (struct symtab){ 0 };
}
