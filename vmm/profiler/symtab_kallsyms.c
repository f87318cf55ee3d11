// SPDX-License-Identifier: Apache-2.0
/*
 * A kernel with CONFIG_KALLSYMS carries its own symbols, and once it runs they have its KASLR
 * offset in them. Nothing points at them, so they are found by their shape. Linux's
 * scripts/kallsyms.c writes these arrays, each aligned to 8 bytes, or to 4 from Linux 7.0:
 *
 *	num_syms	32 bits
 *	names		for each symbol a length, then that many tokens: its type and its name
 *	markers		32 bits each: where every 256th symbol is in names
 *	token_table	256 strings. A character that names use is the token for itself.
 *	token_index	16 bits each: where those start
 *	offsets		32 bits for each symbol, from
 *	relative_base	64 bits
 *
 * Before Linux 6.4 the last two came first, and there could be another array after markers.
 * From 7.0 there is no base, and each offset counts from its own address.
 */
#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "vmm/profiler/symtab.h"

#define NR_TOKENS	   256
#define SYMBOLS_PER_MARKER 256
#define MAX_SYMBOLS	   (1 << 20)
#define MAX_NAMES_SIZE	   (16 << 20) /* with the markers */
#define MAX_KERNEL_NAME	   512

/* The guest can plant look-alikes, so the search has a limit, in steps of a few instructions. */
#define MAX_STEPS (32 << 20)

/* Places are offsets in the image. */
struct search {
	const uint8_t *image;
	size_t size;
	uint64_t address;
	long steps_left;
	size_t alignment;
	size_t tokens[NR_TOKENS], token_index;
	size_t num_syms, count;
	size_t offsets;
	uint64_t base; /* 0 if there is none */
};

/* What lies outside the image reads as 0. */
static uint64_t number_at(const struct search *search, size_t at, size_t size)
{
	uint64_t value = 0;

	if (at < search->size && size <= search->size - at)
		memcpy(&value, search->image + at, size);
	return value;
}

/* Whether the tokens "0" to "9" are at @digits. */
static bool find_tokens(struct search *search, size_t digits)
{
	size_t at = digits, table;

	for (size_t token = '0'; token < NR_TOKENS; at++) {
		if (at == search->size || --search->steps_left < 0)
			return false;
		token += !search->image[at];
	}
	search->token_index = align_up(at, search->alignment);
	table = digits - number_at(search, search->token_index + 2 * '0', 2);
	if (table >= digits || table % search->alignment)
		return false;
	for (size_t i = 0; i < NR_TOKENS; i++) {
		search->tokens[i] = table + number_at(search, search->token_index + 2 * i, 2);
		if (i == 0 ?
			    search->tokens[i] != table :
			    search->tokens[i] <= search->tokens[i - 1] || search->tokens[i] >= at ||
				    search->image[search->tokens[i] - 1])
			return false;
	}
	return true;
}

/* Step over the length of the name at @at, which is one or two bytes of LEB128, and return it. */
static size_t take_length(const struct search *search, size_t *at)
{
	size_t length = number_at(search, (*at)++, 1);

	return length < 0x80 ? length : (length & 0x7f) | number_at(search, (*at)++, 1) << 7;
}

/* Where @count names that start at @at end, or 0 if they are not names. */
static size_t skip_names(struct search *search, size_t at, size_t count)
{
	while (count--) {
		size_t length = take_length(search, &at);

		at += length;
		if (!length || at > search->tokens[0] || --search->steps_left < 0)
			return 0;
	}
	return at;
}

static bool markers_agree(struct search *search)
{
	size_t names = search->num_syms + search->alignment, at = names;
	size_t markers = align_up(skip_names(search, names, search->count), search->alignment);

	for (size_t i = 0; markers && i < search->count; i += SYMBOLS_PER_MARKER, markers += 4) {
		if (!at || number_at(search, markers, 4) != at - names)
			return false;
		at = skip_names(search, at, MIN(SYMBOLS_PER_MARKER, search->count - i));
	}
	return markers && at;
}

static bool find_names(struct search *search)
{
	size_t lowest = search->tokens[0] - MIN(search->tokens[0], MAX_NAMES_SIZE);

	for (search->num_syms = search->tokens[0];
	     search->num_syms > lowest && --search->steps_left > 0;) {
		search->num_syms -= search->alignment;
		search->count = number_at(search, search->num_syms, search->alignment);
		if (search->count > SYMBOLS_PER_MARKER && search->count <= MAX_SYMBOLS &&
		    markers_agree(search))
			return true;
	}
	return false;
}

/* Where x86 has per-CPU symbols at absolute addresses, the offsets of all others are negative. */
static uint64_t address_of(const struct search *search, size_t index)
{
	int32_t offset = (int32_t)number_at(search, search->offsets + 4 * index, 4);
	int32_t last = (int32_t)number_at(search, search->offsets + 4 * (search->count - 1), 4);

	if (!search->base)
		return search->address + search->offsets + 4 * index + (uint64_t)(int64_t)offset;
	if (last >= 0)
		return search->base + (uint32_t)offset;
	return offset >= 0 ? (uint64_t)offset : search->base + (uint32_t)~offset;
}

static bool addresses_ascend(const struct search *search)
{
	if (search->offsets > search->size || 4 * search->count > search->size - search->offsets)
		return false;
	for (size_t i = 1; i < search->count; i++) {
		if (address_of(search, i) < address_of(search, i - 1))
			return false;
	}
	return true;
}

static bool try_with_base(struct search *search, size_t offsets)
{
	search->offsets = offsets;
	search->base = number_at(search, offsets + align_up(4 * search->count, 8), 8);
	return search->base >> 56 == 0xff && addresses_ascend(search);
}

/* The kernel's code lies before these tables, which tells such offsets from others that ascend. */
static bool try_without_base(struct search *search, size_t offsets)
{
	search->offsets = offsets;
	search->base = 0;
	return (int32_t)number_at(search, offsets + 4 * (search->count / 4), 4) < 0 &&
	       addresses_ascend(search);
}

static bool find_offsets(struct search *search)
{
	size_t after_tokens = search->token_index + 2 * NR_TOKENS;

	search->steps_left -= (long)search->count;
	if (search->alignment == 4)
		return try_without_base(search, after_tokens);
	return try_with_base(search, after_tokens) ||
	       try_with_base(search, search->num_syms - 8 - align_up(4 * search->count, 8));
}

static bool find_arrays(struct search *search)
{
	static const char digits[] = { '0', 0, '1', 0, '2', 0, '3', 0, '4', 0,
				       '5', 0, '6', 0, '7', 0, '8', 0, '9', 0 };
	const uint8_t *end = search->image + search->size;

	for (const uint8_t *at = search->image;
	     search->steps_left > 0 &&
	     (at = memmem(at, (size_t)(end - at), digits, sizeof(digits)));
	     at++) {
		for (search->alignment = 8; search->alignment >= 4; search->alignment /= 2) {
			if (find_tokens(search, (size_t)(at - search->image)) &&
			    find_names(search) && find_offsets(search))
				return true;
		}
	}
	return false;
}

/* Step over the name at @at, and spell it out. Returns its length. */
static size_t take_name(const struct search *search, size_t *at, char name[MAX_KERNEL_NAME + 1])
{
	size_t length = take_length(search, at), used = 0;

	for (size_t i = 0; i < length; i++) {
		const uint8_t *token = search->image + search->tokens[search->image[*at + i]];

		while (*token && used < MAX_KERNEL_NAME)
			name[used++] = (char)*token++;
	}
	name[used] = '\0';
	*at += length;
	return used;
}

const char *symtab_read_kallsyms(struct symtab *symtab, const uint8_t *image, size_t size,
				 uint64_t address)
{
	struct search search = { image, size, address, MAX_STEPS };
	size_t at, spelled = 0;

	if (!find_arrays(&search))
		return "it has no kallsyms";
	at = search.num_syms + search.alignment;
	for (size_t i = 0; i < search.count; i++) {
		char name[MAX_KERNEL_NAME + 1];
		size_t length = take_name(&search, &at, name);
		const struct symbol_info info = {
			.start = address_of(&search, i),
			.name = name + !!length,
			.is_code = length > 1 && symbol_type_is_code(name[0]),
			.is_global = isupper((unsigned char)name[0]),
		};

		spelled += length;
		if (spelled > MAX_STEPS || !symtab_add(symtab, &info))
			return SYMTAB_TOO_LARGE;
	}
	symtab_sort(symtab);
	return NULL;
}
