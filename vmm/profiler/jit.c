// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/jit.h"

#include <ctype.h>
#include <stdio.h>

#include "base/text.h"

#define MAX_JITS	 4096
#define MAX_MAP_SIZE	 (64 * MiB)
#define MAX_BYTES	 (256 * MiB) /* of all maps */
#define FIRST_PAUSE_NS	 (NS_PER_SEC / 4)
#define LONGEST_PAUSE_NS (16 * NS_PER_SEC)

struct jit {
	struct process_record process;
	struct symtab symtab;
	uint64_t size; /* of the file, when it was read */
	uint64_t due_ns, pause_ns;
	bool is_given;
	size_t place;
};

bool jit_parse_name(const char *name, uint32_t *pid)
{
	const char *digits = name + strlen("perf-");
	char *end;

	if (strncmp(name, "perf-", strlen("perf-")) != 0 || !isdigit((unsigned char)*digits))
		return false;
	*pid = (uint32_t)strtoul(digits, &end, 10);
	return strcmp(end, ".map") == 0;
}

static struct jit *find(struct jits *jits, uint32_t pid, bool may_add)
{
	int index;

	jits->all.value_size = sizeof(struct jit);
	if (may_add && jits->all.count < MAX_JITS)
		index = table_add(&jits->all, &pid, sizeof(pid));
	else
		index = table_find(&jits->all, &pid, sizeof(pid));
	return index < 0 ? NULL : table_value(&jits->all, (uint32_t)index);
}

int jits_read(struct jits *jits, uint32_t pid, int fd, size_t place, struct error *err)
{
	struct jit *jit = find(jits, pid, true);
	auto_free char *text = NULL;
	int ret = jit ? text_read_fd(&text, fd, MAX_MAP_SIZE, err) : error_no_memory(err);

	if (ret < 0)
		return error_hint(err, ret, "give the file as the JIT wrote it");
	jit->is_given = true;
	jit->place = place;
	if (!symtab_read_jit(&jit->symtab, text, strlen(text)))
		return error_set(err, -ENOMEM, SYMTAB_TOO_LARGE);
	if (!jit->symtab.count)
		return error_set(err, -EINVAL,
				 "it has no whole line of START SIZE NAME\n"
				 "give the file as the JIT wrote it");
	return 0;
}

static void read_from_guest(struct jits *jits, struct jit *jit)
{
	char name[sizeof("perf-4294967295.map")];
	struct symtab symtab = { 0 };
	auto_free uint8_t *text = NULL;
	uint64_t cache, size;

	if (jit->is_given)
		return;
	snprintf(name, sizeof(name), "perf-%u.map", jit->process.inner_pid);
	cache = linux_find_file(jits->view, jit->process.root, "tmp", name);
	size = min_u64(linux_cache_size(jits->view, cache), MAX_MAP_SIZE);
	if (size == jit->size || jits->bytes - jit->size + size > MAX_BYTES)
		return;
	text = file_reader_copy(jits->reader, cache, size);
	if (text)
		symtab_read_jit(&symtab, (char *)text, size);
	if (!symtab.count) {
		symtab_free(&symtab);
		return;
	}
	symtab_free(&jit->symtab);
	jit->symtab = symtab;
	jits->bytes += size - jit->size;
	jit->size = size;
}

void jits_note(struct jits *jits, const struct process_record *process, uint64_t time_ns)
{
	struct jit *jit = find(jits, process->pid, true);

	if (!jit || time_ns < jit->due_ns)
		return;
	jit->process = *process;
	jit->pause_ns = min_u64(2 * jit->pause_ns ?: FIRST_PAUSE_NS, LONGEST_PAUSE_NS);
	jit->due_ns = time_ns + jit->pause_ns;
	read_from_guest(jits, jit);
}

void jits_read_all_again(struct jits *jits)
{
	for (uint32_t i = 0; i < jits->all.count; i++)
		read_from_guest(jits, table_value(&jits->all, i));
}

bool jits_name(struct jits *jits, uint32_t pid, uint64_t address, struct symbol_match *match)
{
	const struct jit *jit = find(jits, pid, false);

	if (!jit || !symtab_find(&jit->symtab, address, match))
		return false;
	if (jit->is_given)
		jits->used_places[jit->place] = true;
	return true;
}

void jits_free(struct jits *jits)
{
	for (uint32_t i = 0; i < jits->all.count; i++)
		symtab_free(&((struct jit *)table_value(&jits->all, i))->symtab);
	table_clear(&jits->all);
}
