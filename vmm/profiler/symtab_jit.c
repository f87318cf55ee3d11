// SPDX-License-Identifier: Apache-2.0
/* Lines of "START SIZE NAME", which a JIT appends to /tmp/perf-PID.map as it makes code. */
#include <ctype.h>

#include "vmm/profiler/symtab.h"

static bool take_number(char **text, uint64_t *number)
{
	if (!isxdigit((unsigned char)**text))
		return false;
	*number = strtoull(*text, text, 16);
	if (!isblank((unsigned char)**text))
		return false;
	*text += strspn(*text, " \t");
	return true;
}

static bool add_line(struct symtab *symtab, char *line)
{
	struct symbol_info info = { .is_code = true };

	line[strcspn(line, "\r")] = '\0';
	if (!take_number(&line, &info.start) || !take_number(&line, &info.size) || !info.size ||
	    !*line)
		return true;
	info.name = line;
	return symtab_add(symtab, &info);
}

/* From the end, since newer code may replace older. A line without an end is still being written.
 */
bool symtab_read_jit(struct symtab *symtab, char *text, size_t size)
{
	char *end = memrchr(text, '\n', size);
	bool has_room = true;

	symtab->first_wins = true;
	while (end && has_room) {
		*end = '\0';
		end = memrchr(text, '\n', (size_t)(end - text));
		has_room = add_line(symtab, end ? end + 1 : text);
	}
	symtab_sort(symtab);
	return has_room;
}
