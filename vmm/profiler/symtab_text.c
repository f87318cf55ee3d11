// SPDX-License-Identifier: Apache-2.0
/*
 * Lines of "ADDRESS [SIZE] TYPE NAME [MODULE]". A function reaches to the next symbol, so a line
 * that is lost gives its samples to another function. A list with other columns, or one that is cut
 * short, is therefore refused. Lines that are nothing like a symbol are skipped, since the file may
 * be a copy of a console.
 */
#include <ctype.h>

#include "vmm/profiler/symtab.h"

#define BLANKS	   " \t"
#define HEX_DIGITS "0123456789abcdefABCDEF"

#define MIN_ADDRESS_DIGITS 8  /* of a number that can be nothing but an address */
#define MAX_STRAY_LINES	   8  /* beyond one for each symbol */
#define MIN_FOR_A_LETTER   32 /* so many addresses are not all without a digit from a to f */

#define LIKE_NM "give what nm prints, with lines like: ffffffff81000000 T _stext"

/* What has been seen so far. Lines are numbered from 1. */
struct listing {
	size_t nr_lines, nr_symbols, nr_functions;
	size_t nr_stray, first_stray; /* lines that are not symbols */
	size_t nr_wide, first_wide;   /* symbols with more words after their name */
	uint64_t last_address;
	bool is_unsorted, has_address, has_hex_letter, is_stub;
	bool has_kernel_start, has_kernel_end;
};

static void trim_end(char *text)
{
	for (size_t length = strlen(text); length && strchr(BLANKS, text[length - 1]); length--)
		text[length - 1] = '\0';
}

static size_t word_size(const char *text)
{
	return strcspn(text, BLANKS);
}

/* How far it is from the word at @text to the next one. */
static size_t to_next_word(const char *text)
{
	return word_size(text) + strspn(text + word_size(text), BLANKS);
}

static bool read_hex(const char *word, uint64_t *value)
{
	char *end;

	errno = 0;
	*value = strtoull(word, &end, 16);
	return isxdigit((unsigned char)*word) && !errno && end == word + word_size(word);
}

static bool is_type(const char *word)
{
	return word_size(word) == 1 && !isdigit((unsigned char)*word);
}

/* Cut " [MODULE]" off @name, and return MODULE or "". */
static const char *take_module(char *name)
{
	char *open = strrchr(name, '['), *last = name + strlen(name) - 1;

	if (!open || open == name || !isblank((unsigned char)open[-1]) || *last != ']' ||
	    strpbrk(open, BLANKS))
		return "";
	*open = *last = '\0';
	return open + 1;
}

static bool parse_symbol(char *line, struct symbol_info *info)
{
	char *type = line + to_next_word(line), *name;

	*info = (struct symbol_info){ 0 };
	if (!read_hex(line, &info->start))
		return false;
	/* nm -S prints a size as wide as the address. */
	if (!is_type(type) && word_size(type) == word_size(line) && read_hex(type, &info->size))
		type += to_next_word(type);
	name = type + to_next_word(type);
	if (!is_type(type) || !*name)
		return false;
	info->module = take_module(name);
	/* nm -l prints the place in the source after a tab. */
	name[strcspn(name, "\t")] = '\0';
	trim_end(name);
	info->name = name;
	info->is_code = symbol_type_is_code(*type);
	info->is_global = isupper((unsigned char)*type);
	return true;
}

static bool is_meant_as_symbol(const char *line)
{
	return strspn(line, HEX_DIGITS) >= MIN_ADDRESS_DIGITS ||
	       (isdigit((unsigned char)*line) && is_type(line + to_next_word(line)));
}

/* A name from C++, Rust or Go can have blanks of its own. */
static bool has_more_columns(const char *name)
{
	return strchr(name, ' ') && !strpbrk(name, "(<{") && !strstr(name, "::");
}

static void note_symbol(struct listing *listing, const char *line, const struct symbol_info *info)
{
	const char *name = info->name;

	listing->nr_symbols++;
	listing->nr_functions += info->is_code;
	if (has_more_columns(name) && !listing->nr_wide++)
		listing->first_wide = listing->nr_lines;
	listing->is_unsorted |= info->start < listing->last_address;
	listing->last_address = info->start;
	listing->has_address |= info->is_code && info->start;
	listing->has_hex_letter |= strspn(line, "0123456789") < word_size(line);
	listing->is_stub |= strstr(name, "The real System.map") != NULL;
	/* Every list of Linux's has these, and both its code and its banner are between them. */
	listing->has_kernel_start |= strcmp(name, "_stext") == 0;
	listing->has_kernel_end |= strcmp(name, "_einittext") == 0;
}

/*
 * Whether a last line with no end can have lost nothing that matters. A module's bracket shows that
 * the name is whole. Data needs no name, and in a sorted list nothing after it can get a wrong one.
 */
static bool may_be_last(const struct listing *listing, const struct symbol_info *info)
{
	return *info->module || (!info->is_code && !listing->is_unsorted);
}

static int refuse_unfinished(const struct listing *listing, struct error *err)
{
	return error_set(err, -ENODATA,
			 "line %zu, its last, has no end, so it may be cut short\n"
			 "copy it again, or add a newline if it is whole",
			 listing->nr_lines);
}

static int read_line(struct symtab *symtab, struct listing *listing, char *line, bool has_end,
		     struct error *err)
{
	struct symbol_info info;

	listing->nr_lines++;
	line += strspn(line, BLANKS);
	trim_end(line);
	if (parse_symbol(line, &info)) {
		note_symbol(listing, line, &info);
		if (!has_end && !may_be_last(listing, &info))
			return refuse_unfinished(listing, err);
		return symtab_add(symtab, &info) ? 0 : error_set(err, -ENOMEM, SYMTAB_TOO_LARGE);
	}
	if (!has_end && listing->nr_symbols && read_hex(line, &info.start))
		return refuse_unfinished(listing, err);
	if (is_meant_as_symbol(line))
		return error_set(err, -EINVAL,
				 "line %zu is not ADDRESS TYPE NAME: %.100s\n" LIKE_NM,
				 listing->nr_lines, line);
	/* A symbol that is undefined has only a type and a name. */
	if (*line && *line != '#' && !is_type(line) && !listing->nr_stray++)
		listing->first_stray = listing->nr_lines;
	return 0;
}

static int check_listing(const struct listing *listing, struct error *err)
{
	if (listing->is_stub)
		return error_set(
			err, -EINVAL,
			"it is the stub that Debian ships in place of System.map\n"
			"leave it out: the names of Debian's kernels are found in the guest's memory");
	if (listing->nr_stray > listing->nr_symbols + (listing->nr_symbols ? MAX_STRAY_LINES : 0))
		return error_set(err, -EINVAL,
				 "line %zu and most others are not ADDRESS TYPE NAME\n" LIKE_NM,
				 listing->first_stray);
	if (!listing->nr_functions)
		return error_set(err, -EINVAL, "it lists no functions\n" LIKE_NM);
	if (2 * listing->nr_wide > listing->nr_symbols)
		return error_set(
			err, -EINVAL,
			"line %zu and most others have more columns than ADDRESS TYPE NAME\n" LIKE_NM,
			listing->first_wide);
	if (!listing->has_address)
		return error_set(
			err, -EINVAL,
			"all its addresses are 0\n"
			"copy /proc/kallsyms as root, with the sysctl kernel.kptr_restrict below 2");
	if (!listing->has_hex_letter && listing->nr_symbols >= MIN_FOR_A_LETTER)
		return error_set(err, -EINVAL, "its addresses are not hexadecimal\n" LIKE_NM);
	if (listing->has_kernel_start && !listing->has_kernel_end)
		return error_set(err, -ENODATA,
				 "it is cut short: it has Linux's _stext, but not its _einittext\n"
				 "copy all of it again");
	return 0;
}

int symtab_read_text(struct symtab *symtab, char *text, struct error *err)
{
	struct listing listing = { 0 };

	while (text) {
		char *line = strsep(&text, "\n");
		int ret = read_line(symtab, &listing, line, text != NULL, err);

		if (ret < 0)
			return ret;
	}
	symtab_sort(symtab);
	return check_listing(&listing, err);
}
