// SPDX-License-Identifier: Apache-2.0
/*
 * Samples that come with no stack, and only the ID of a thread. They come by the hundred thousand,
 * so what the guest says of a thread or an address is kept for a while, even if that is nothing.
 */
#include <inttypes.h>

#include "vmm/profiler/analysis.h"
#include "vmm/profiler/capture.h"
#include "vmm/profiler/demangle.h"

#define NR_THREADS 4096
#define NR_REGIONS 1024
#define KEEP_NS	   NS_PER_SEC

struct known_thread {
	uint32_t tid;
	uint64_t asked_ns;	/* when the guest was last asked, or 0 */
	struct linux_task task; /* its address is 0 if there was none */
};

/* A mapping of data, or a stretch in which there was none */
struct known_region {
	uint32_t pid;
	uint64_t start, end, asked_ns;
	char name[64];
};

struct threads {
	struct known_thread all[NR_THREADS];
	struct known_region regions[NR_REGIONS];
	struct capture capture;
};

void sample_set_task(struct profile_sample *sample, const struct linux_task *task)
{
	sample->pid = task ? task->pid : 0;
	sample->tid = task ? task->tid : 0;
	/* Each CPU has an idle task with a name of its own, and all have the ID 0. */
	sample->process = !task ? "[unknown]" : task->pid ? task->process : "swapper";
	sample->thread = task && task->pid ? task->thread : sample->process;
}

static uint64_t now_ns(const struct analysis *analysis)
{
	return analysis->status.duration_ns + KEEP_NS;
}

/* NULL if there is no memory. */
static struct known_thread *slot_of(struct analysis *analysis, uint32_t tid)
{
	struct known_thread *thread;

	analysis->threads = analysis->threads ?: calloc(1, sizeof(*analysis->threads));
	if (!analysis->threads)
		return NULL;
	thread = &analysis->threads->all[tid % NR_THREADS];
	if (thread->tid != tid)
		*thread = (struct known_thread){ tid };
	return thread;
}

void threads_note(struct analysis *analysis, const struct linux_task *task)
{
	struct known_thread *thread = slot_of(analysis, task->tid);

	if (thread)
		thread->task = *task;
}

static void ask_guest(struct analysis *analysis, struct known_thread *thread, uint64_t pc)
{
	const struct linux_view *view = &analysis->kernel.view;
	struct capture *capture = &analysis->threads->capture;
	struct linux_task task;

	thread->asked_ns = now_ns(analysis);
	if (!linux_read_task(view, linux_find_task(view, thread->tid), &task) ||
	    task.tid != thread->tid)
		return;
	thread->task = task;
	if (!task.mm)
		return;
	capture->view = *view;
	capture->records.size = capture->next_walk_ns = 0; /* no vCPU waits for this walk */
	capture_process(capture, &task, pc);
	analysis_count(analysis, &capture->records);
}

/* NULL if it is not known. @pc is where it has run, which may be in a mapping that is new. */
static const struct linux_task *find_thread(struct analysis *analysis, uint32_t tid, uint64_t pc)
{
	static const struct linux_task idle = { 0 };
	struct known_thread *thread = slot_of(analysis, tid);
	const struct linux_task *task = thread ? &thread->task : NULL;

	if (!tid || !thread)
		return tid ? NULL : &idle;
	if (now_ns(analysis) - thread->asked_ns >= KEEP_NS &&
	    (!task->address ||
	     (!is_kernel_address(pc) &&
	      !process_find(processes_find(&analysis->processes, task->pid), pc))))
		ask_guest(analysis, thread, pc);
	return task->address ? task : NULL;
}

void analysis_count_point(struct analysis *analysis, struct profile_sample sample, uint32_t tid,
			  uint64_t pc)
{
	const struct process *process = NULL;

	if (analysis->kernel.state == LINUX_UNDERSTOOD) {
		const struct linux_task *task = find_thread(analysis, tid, pc);

		sample_set_task(&sample, task);
		process = task ? processes_find(&analysis->processes, task->pid) : NULL;
	}
	analysis->list.depth = 0;
	if (sample.mode != VMM_SAMPLE_MODE_USER)
		frames_add_kernel(analysis, pc);
	else if (analysis->kernel.state == LINUX_UNDERSTOOD)
		frames_add_program(analysis, process, pc,
				   analysis->status.start_ns + sample.time_ns);
	else
		frames_add_by_code(analysis, (struct chain_entry){ pc });
	sample.frames = analysis->list.frames;
	sample.depth = analysis->list.depth;
	profile_add(&analysis->profile, &sample);
}

static const char *name_variable(const struct symtab *symtab, uint64_t address,
				 char name[PROFILE_MAX_NAME + 1])
{
	const size_t room = PROFILE_MAX_NAME + 1, offset_size = sizeof("+0x") + 16;
	struct symbol_match match;

	if (!symtab_find_data(symtab, address, &match))
		return NULL;
	demangle(match.name, name, room - offset_size);
	if (address != match.start)
		snprintf(name + strlen(name), offset_size, "+%#" PRIx64, address - match.start);
	return name;
}

/* A file's variables are as far from its code as they were linked. */
static const char *name_in_files(const struct process *process, uint64_t address,
				 char name[PROFILE_MAX_NAME + 1])
{
	for (size_t i = 0; i < process->count; i++) {
		const struct code_mapping *mapping = &process->mappings[i];
		const struct object *object = mapping->file ? &mapping->file->object : NULL;
		/* The mapping starts at a page, which can be before the segment. */
		uint64_t inside = mapping->start + SMALLEST_PAGE - 1, linked;

		if (!object)
			continue;
		if (object_address(object, mapping->offset, &linked))
			inside = mapping->start;
		else if (!object_address(object, mapping_offset(mapping, inside), &linked))
			continue;
		linked += address - inside;
		if (object_has_address(object, linked))
			return name_variable(&object->symtab, linked, name) ?:
				       basename(mapping->file->path);
	}
	return NULL;
}

static void ask_for_region(const struct linux_view *view, const struct process_record *process,
			   uint64_t address, struct known_region *region)
{
	uint64_t heap = linux_get(view, process->mm, MM_START_BRK);
	uint64_t stack = linux_get(view, process->mm, MM_START_STACK);
	struct linux_mapping mapping;
	char path[LINUX_MAX_PATH];
	const char *name = "[anon]";

	if (!linux_find_mapping(view, process->mm, address, &mapping)) {
		mapping.start = align_down(address, MiB);
		mapping.end = mapping.start + MiB;
		name = "";
	} else if (mapping.file) {
		linux_file_path(view, mapping.file, process->root, path);
		name = basename(path);
	} else if (heap >= mapping.start && heap < mapping.end) {
		name = "[heap]";
	} else if (stack >= mapping.start && stack < mapping.end) {
		name = "[stack]";
	}
	*region = (struct known_region){ process->pid, mapping.start, mapping.end };
	snprintf(region->name, sizeof(region->name), "%.63s", name);
}

static const char *name_region(struct analysis *analysis, const struct process *process,
			       uint64_t address)
{
	const uint64_t key[] = { process->record.pid, address / (16 * MiB) };
	const size_t ways = 8, first = hash_bytes(key, sizeof(key), 0) % (NR_REGIONS - ways);
	struct known_region *regions = &analysis->threads->regions[first], *oldest = regions;

	for (struct known_region *region = regions; region < regions + ways; region++) {
		if (region->pid == process->record.pid && address >= region->start &&
		    address < region->end && now_ns(analysis) - region->asked_ns < KEEP_NS)
			return *region->name ? region->name : NULL;
		if (region->asked_ns < oldest->asked_ns)
			oldest = region;
	}
	ask_for_region(&analysis->kernel.view, &process->record, address, oldest);
	oldest->asked_ns = now_ns(analysis);
	return *oldest->name ? oldest->name : NULL;
}

const char *analysis_name_data(struct analysis *analysis, uint32_t tid, uint64_t address,
			       char name[PROFILE_MAX_NAME + 1])
{
	const struct linux_task *task;
	const struct process *process;
	const char *found;

	if (is_kernel_address(address))
		return name_variable(&analysis->kernel.symtab, address, name);
	task = analysis->kernel.state == LINUX_UNDERSTOOD ? find_thread(analysis, tid, UINT64_MAX) :
							    NULL;
	process = task ? processes_find(&analysis->processes, task->pid) : NULL;
	if (!process || !analysis->threads)
		return NULL;
	found = name_in_files(process, address, name) ?: name_region(analysis, process, address);
	if (found && found != name)
		snprintf(name, PROFILE_MAX_NAME + 1, "%s", found);
	return found ? name : NULL;
}

void threads_free(struct analysis *analysis)
{
	if (analysis->threads)
		buffer_free(&analysis->threads->capture.records);
	free(analysis->threads);
	analysis->threads = NULL;
}
