// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/processes.h"

#include "vmm/profiler/capture.h"

struct process *processes_find(struct processes *processes, uint32_t pid)
{
	for (size_t i = 0; i < processes->count; i++) {
		if (processes->all[i].record.pid == pid)
			return &processes->all[i];
	}
	return NULL;
}

static struct process *find_room(struct processes *processes)
{
	struct process *oldest = processes->all;

	if (processes->count < MAX_PROCESSES)
		return &processes->all[processes->count++];
	for (size_t i = 1; i < MAX_PROCESSES; i++) {
		if (processes->all[i].last_use < oldest->last_use)
			oldest = &processes->all[i];
	}
	return oldest;
}

struct process *processes_enter(struct processes *processes, const struct process_record *record)
{
	struct process *process = processes_find(processes, record->pid) ?: find_room(processes);

	if (process->record.pid != record->pid || process->record.identity != record->identity)
		process->count = 0;
	process->record = *record;
	process->last_use = ++processes->clock;
	return process;
}

void processes_free(struct processes *processes)
{
	for (size_t i = 0; i < processes->count; i++)
		free(processes->all[i].mappings);
	memset(processes, 0, sizeof(*processes));
}

/* The index of the first mapping that ends after @address */
static size_t first_after(const struct process *process, uint64_t address)
{
	size_t low = 0, high = process->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (process->mappings[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool make_room(struct process *process)
{
	size_t capacity = max_u64(2 * process->capacity, 16);
	struct code_mapping *mappings;

	if (process->count < process->capacity)
		return true;
	if (capacity > CAPTURE_MAX_MAPPINGS)
		return false;
	mappings = reallocarray(process->mappings, capacity, sizeof(*mappings));
	if (!mappings)
		return false;
	process->mappings = mappings;
	process->capacity = capacity;
	return true;
}

void process_map(struct process *process, struct code_mapping mapping)
{
	size_t first = first_after(process, mapping.start), end = first;

	while (end < process->count && process->mappings[end].start < mapping.end)
		end++;
	if (mapping.start >= mapping.end)
		return;
	/* Nothing tells of a mapping that has gone, so a full list gives up a neighbour. */
	if (end == first && !make_room(process)) {
		if (!process->count)
			return;
		first -= first == process->count;
		end = first + 1;
	}
	memmove(process->mappings + first + 1, process->mappings + end,
		(process->count - end) * sizeof(mapping));
	process->mappings[first] = mapping;
	process->count = process->count + 1 - (end - first);
}

const struct code_mapping *process_find(const struct process *process, uint64_t address)
{
	size_t index = process ? first_after(process, address) : 0;

	if (!process || index == process->count || process->mappings[index].start > address)
		return NULL;
	return &process->mappings[index];
}
