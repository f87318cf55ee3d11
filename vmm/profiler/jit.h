/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The names that JITs write to /tmp/perf-PID.map. They are read from the guest's page cache now and
 * then, in case the file or the VM goes, and once more at the end.
 */
#ifndef VMM_PROFILER_JIT_H
#define VMM_PROFILER_JIT_H

#include "vmm/profiler/guest_files.h"

#define JIT_PATH "/tmp/perf-%u.map"

/* Set the first three, and zero the rest. */
struct jits {
	const struct linux_view *view;
	const struct file_reader *reader;
	bool *used_places; /* set for each place that has helped */
	struct table all;
	size_t bytes;
};

/* Whether @name is like "perf-12.map". */
bool jit_parse_name(const char *name, uint32_t *pid);
/* The user has given that file, as the place @place. It is used instead of the guest's. */
int jits_read(struct jits *jits, uint32_t pid, int fd, size_t place, struct error *err);

/* At @time_ns, @process has run code that is in no file. */
void jits_note(struct jits *jits, const struct process_record *process, uint64_t time_ns);
void jits_read_all_again(struct jits *jits);
bool jits_name(struct jits *jits, uint32_t pid, uint64_t address, struct symbol_match *match);
void jits_free(struct jits *jits);

#endif
