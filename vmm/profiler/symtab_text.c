// SPDX-License-Identifier: Apache-2.0
/* Lines of "ADDRESS TYPE NAME [MODULE]". Others are skipped: it may be a copy of a console. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "vmm/profiler/symtab.h"

#define BLANKS		" \t\r\n"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define MAX_FILE_SIZE	(256 << 20)

static void trim_end(char *text)
{
	for (size_t length = strlen(text); length && strchr(BLANKS, text[length - 1]); length--)
		text[length - 1] = '\0';
}

/* Cut " [MODULE]" off @name, and return MODULE or "". */
static const char *take_module(char *name)
{
	char *open = strrchr(name, '['), *last = name + strlen(name) - 1;

	if (!open || open == name || !isblank((unsigned char)open[-1]) || *last != ']' ||
	    strpbrk(open, BLANKS))
		return "";
	*open = *last = '\0';
	trim_end(name);
	return open + 1;
}

static bool parse_line(char *line, struct symbol_info *info)
{
	char *next, type;

	if (strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		line += strlen(BYTE_ORDER_MARK);
	line += strspn(line, BLANKS);
	trim_end(line);
	*info = (struct symbol_info){ .start = strtoull(line, &next, 16) };
	if (!isxdigit((unsigned char)*line) || !isblank((unsigned char)*next))
		return false;
	next += strspn(next, BLANKS);
	type = *next++;
	if (!isblank((unsigned char)*next))
		return false;
	next += strspn(next, BLANKS);
	info->function.file = take_module(next);
	info->function.name = next;
	info->is_code = symbol_type_is_code(type);
	info->is_global = isupper((unsigned char)type);
	return true;
}

/* Keep the start of the next line, and take its size off @budget. False at the end of either. */
static bool read_line(FILE *file, char *line, size_t size, size_t *budget)
{
	size_t length = 0;
	int c = EOF;

	for (; *budget && (c = getc_unlocked(file)) != EOF; --*budget) {
		if (c == '\n' || c == '\r' || c == '\0')
			break;
		if (length < size - 1)
			line[length++] = (char)c;
	}
	line[length] = '\0';
	*budget -= !!*budget;
	return *budget && c != '\0' && (c != EOF || length);
}

const char *symtab_read_text(struct symtab *symtab, FILE *file)
{
	bool has_address = false, is_stub = false;
	size_t budget = MAX_FILE_SIZE;
	char line[MAX_NAME + 128];

	while (read_line(file, line, sizeof(line), &budget)) {
		struct symbol_info info;

		if (!parse_line(line, &info))
			continue;
		if (!symtab_add(symtab, &info))
			return SYMTAB_TOO_LARGE;
		has_address |= info.is_code && info.start;
		is_stub |= strstr(info.function.name, "The real System.map") != NULL;
	}
	symtab_sort(symtab);

	if (ferror(file))
		return strerror(errno);
	if (!budget)
		return "it is larger than 256M\ngive System.map, kallsyms, or an ELF file";
	if (!feof(file))
		return "it is neither ELF nor plain text\n"
		       "give vmlinux, System.map, kallsyms or a program; vmlinuz needs no --symbols";
	if (has_address)
		return NULL;
	if (is_stub)
		return "it is the stub that Debian ships in place of System.map\n"
		       "leave it out: the names of Debian's kernels are found in the guest's memory";
	if (symtab->functions.count)
		return "all its addresses are 0\n"
		       "copy /proc/kallsyms as root, with the sysctl kernel.kptr_restrict below 2";
	return "it lists no functions\nits lines should be like: ffffffff81000000 T _stext";
}
