/* SPDX-License-Identifier: Apache-2.0 */
/* Where the guest's recent processes have their code. A VM lists the mappings again now and then.
 */
#ifndef VMM_PROFILER_PROCESSES_H
#define VMM_PROFILER_PROCESSES_H

#include "vmm/profiler/stream.h"

#define MAX_PROCESSES 1024

struct code_mapping {
	uint64_t start, end, offset;
	struct guest_file *file; /* NULL for memory that a JIT may have filled */
};

struct process {
	struct process_record record;
	uint64_t last_use;
	struct code_mapping *mappings; /* by address */
	size_t count, capacity;
};

/* Starts zeroed. */
struct processes {
	struct process all[MAX_PROCESSES];
	size_t count;
	uint64_t clock;
};

/* The process of @record, which may take the place of the one that has gone unused for longest. */
struct process *processes_enter(struct processes *processes, const struct process_record *record);
/* NULL if it is not known. */
struct process *processes_find(struct processes *processes, uint32_t pid);
void processes_free(struct processes *processes);

/* @mapping replaces those that it overlaps. */
void process_map(struct process *process, struct code_mapping mapping);
/* NULL if @process, which may be NULL, has no code at @address. */
const struct code_mapping *process_find(const struct process *process, uint64_t address);

static inline uint64_t mapping_offset(const struct code_mapping *mapping, uint64_t address)
{
	return address - mapping->start + mapping->offset;
}

#endif
