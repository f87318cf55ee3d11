// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/capture.h"

#include "base/loop.h"
#include "vmm/profiler/linux/signal_frame.h"
#include "vmm/profiler/table.h"
#include "vmm/vmm.h"

/* A library can be replaced by one of the same size, which nothing else would show. */
#define RELIST_NS (5 * NS_PER_SEC)
/* Once a process has started up, listing its mappings may take one part in so many of the time. */
#define WALKS_AT_START 8
#define WALK_SHARE     200
/* Whatever the guest does, the walks that are not quick take no more than this together. */
#define QUICK_WALK_NS	  (NS_PER_MS / 2)
#define WALK_SHARE_OF_ALL 4

/* A function may keep data below SP, and its tables may still point at what it has popped. */
#define RED_ZONE 128

struct lister {
	struct capture *capture;
	struct linux_path root;
	uint64_t vdso;
	size_t count;
};

static void describe_file(struct lister *lister, uint64_t file, struct mapping_record *record)
{
	struct linux_view *view = &lister->capture->view;
	uint8_t head[ELF_HEAD_SIZE];

	record->kind = MAPPING_FILE;
	record->cache = linux_get(view, file, FILE_CACHE);
	record->file_size = linux_cache_size(view, record->cache);
	linux_file_path(view, file, lister->root, record->path);
	if (linux_read_cache(view, record->cache, 0, head, sizeof(head)))
		build_id_read(&record->id, head, sizeof(head));
}

static bool add_mapping(void *opaque, const struct linux_mapping *mapping)
{
	struct mapping_record record = { mapping->start, mapping->end, mapping->offset };
	struct lister *lister = opaque;

	if (mapping->file)
		describe_file(lister, mapping->file, &record);
	else if (mapping->start == lister->vdso)
		record.kind = MAPPING_VDSO;
	return record_add(&lister->capture->records, RECORD_MAPPING, &record,
			  offsetof(struct mapping_record, path) + strlen(record.path) + 1) &&
	       ++lister->count < CAPTURE_MAX_MAPPINGS;
}

static void list_if_new(struct lister *lister, const struct process_record *process)
{
	struct capture *capture = lister->capture;
	struct listing *listing = &capture->listed[process->pid % CAPTURE_PROCESSES];
	uint64_t code_size = linux_get(&capture->view, process->mm, MM_EXEC_VM);
	uint64_t now = clock_now_ns(), age = now - listing->time_ns;

	if (now < capture->next_walk_ns)
		return;
	if (listing->pid != process->pid || listing->identity != process->identity)
		*listing = (struct listing){ process->pid, .identity = process->identity };
	else if ((code_size == listing->code_size && age < RELIST_NS) ||
		 (listing->nr_walks >= WALKS_AT_START && age < listing->cost_ns * WALK_SHARE))
		return;
	/* A walk that meets a change is tried again. */
	if (!linux_list_mappings(&capture->view, process->mm, true, add_mapping, lister))
		code_size = UINT64_MAX;
	listing->code_size = code_size;
	listing->nr_walks++;
	listing->time_ns = now;
	listing->cost_ns = clock_now_ns() - now;
	if (listing->cost_ns > QUICK_WALK_NS)
		capture->next_walk_ns = now + listing->cost_ns * WALK_SHARE_OF_ALL;
}

void capture_process(struct capture *capture, const struct linux_task *task, uint64_t pc)
{
	const struct linux_view *view = &capture->view;
	/* The memory of one mm is soon used for the next, so its address alone shows no exec. */
	const uint64_t marks[] = { task->mm, linux_get(view, task->mm, MM_START_STACK),
				   linux_get(view, task->mm, MM_END_CODE),
				   linux_get(view, task->mm, MM_EXE_FILE) };
	const struct process_record process = { task->pid, linux_inner_pid(view, task),
						hash_bytes(marks, sizeof(marks), 0), task->mm,
						linux_task_root(view, task) };
	struct lister lister = { capture, process.root, linux_get(view, task->mm, MM_VDSO) };
	struct linux_mapping mapping;

	if (!record_add(&capture->records, RECORD_PROCESS, &process, sizeof(process)))
		return;
	list_if_new(&lister, &process);
	if (linux_find_mapping(view, task->mm, pc, &mapping) && mapping.is_code)
		add_mapping(&lister, &mapping);
}

/* Copy up to @size bytes, as far as they are present. Returns how many that is. */
static size_t copy_run(struct capture *capture, struct paging paging, uint64_t address, size_t size)
{
	struct memory_record *record =
		record_reserve(&capture->records, RECORD_MEMORY, sizeof(*record) + size);

	if (!record)
		return 0;
	record->address = address;
	size = guest_read(&capture->view.access, paging, address, record->bytes, size);
	record_trim(&capture->records, record, size ? sizeof(*record) + size : 0);
	return size;
}

/* An interrupt has a stack of its own, which ends at a guard page and leads back to the task's. */
static void copy_kernel_stacks(struct capture *capture, const struct sample_record *sample)
{
	const struct linux_layout *layout = &capture->view.layout;
	const uint64_t size = min_u64(layout->stack_size, CAPTURE_STACK_SIZE);
	uint64_t sp = sample->kernel.values[stack_pointer(layout->machine)];
	uint64_t unused = sp - sample->task.stack;

	if (unused >= size) {
		copy_run(capture, layout->paging, sp, size);
		unused = 0;
	}
	copy_run(capture, layout->paging, sample->task.stack + unused, size - unused);
}

/* What a program has not touched of a large frame is a hole in the middle of its stack. */
static void copy_with_holes(struct capture *capture, struct paging paging, uint64_t start,
			    uint64_t end)
{
	while (start < end) {
		start += copy_run(capture, paging, start, end - start);
		start = align_down(start, SMALLEST_PAGE) + SMALLEST_PAGE;
	}
}

/* Past the copy, which stops at @end, frame pointers still lead on. */
static void copy_frame_records(struct capture *capture, struct paging paging, uint64_t record,
			       uint64_t end)
{
	uint64_t words[2];

	for (int depth = 0; depth < MAX_CHAIN_DEPTH; depth++, record = words[0]) {
		if (guest_read(&capture->view.access, paging, record, words, sizeof(words)) !=
		    sizeof(words))
			return;
		if (record + sizeof(words) > end)
			copy_run(capture, paging, record, sizeof(words));
		if (words[0] <= record)
			return;
	}
}

/* @top is where the stack ends, if that is known. */
static void copy_user_stack(struct capture *capture, struct paging paging, uint64_t mm, uint64_t sp,
			    uint64_t fp, uint64_t top)
{
	uint64_t first_frame = linux_get(&capture->view, mm, MM_START_STACK);
	struct linux_mapping stack;

	if (is_kernel_address(sp) || sp < RED_ZONE)
		return;
	if (!top)
		top = linux_find_mapping(&capture->view, mm, sp, &stack) ? stack.end : UINT64_MAX;
	/* The arguments and the environment are above this. */
	if (first_frame >= sp && first_frame < top)
		top = first_frame;
	copy_with_holes(capture, paging, sp - RED_ZONE, min_u64(top, sp + CAPTURE_STACK_SIZE));
	if (top > sp + CAPTURE_STACK_SIZE)
		copy_frame_records(capture, paging, fp, sp + CAPTURE_STACK_SIZE);
}

/*
 * A handler on the alternate stack has interrupted code on another. The topmost signal frame says
 * where, and is known by its own note of the alternate stack. The records from @at on have it.
 */
static bool find_interrupted(const struct capture *capture, size_t at, uint64_t base, uint64_t size,
			     uint64_t *sp, uint64_t *fp)
{
	const struct signal_frame *frame = signal_frame_of(capture->view.layout.machine);
	struct record record;
	bool is_found = false;

	while (record_next(&capture->records, &at, &record)) {
		const struct memory_record *memory = record.data;

		for (size_t i = -memory->address % 8; sizeof(*memory) + i + frame->pc < record.size;
		     i += 8) {
			const uint8_t *context = memory->bytes + i;

			if (load_le(context + CONTEXT_STACK, 8) != base ||
			    load_le(context + CONTEXT_STACK_SIZE, 8) != size)
				continue;
			*sp = load_le(context + frame->sp, 8);
			*fp = load_le(context + frame->fp, 8);
			is_found = true;
		}
	}
	return is_found;
}

static void copy_user_stacks(struct capture *capture, const struct sample_record *sample)
{
	const struct linux_view *view = &capture->view;
	const struct linux_task *task = &sample->task;
	uint64_t sp = sample->user.values[stack_pointer(view->layout.machine)];
	uint64_t fp = sample->user.values[frame_pointer(view->layout.machine)];
	uint64_t base = linux_get(view, task->address, TASK_SIGNAL_STACK);
	uint64_t size = base ? linux_get(view, task->address, TASK_SIGNAL_STACK_SIZE) : 0;
	size_t first_record = capture->records.size;
	struct paging paging;

	if (!linux_user_paging(view, task, sample->control, &paging))
		return;
	if (sp - base < size) {
		copy_user_stack(capture, paging, task->mm, sp, fp, base + size);
		if (!find_interrupted(capture, first_record, base, size, &sp, &fp))
			return;
	}
	copy_user_stack(capture, paging, task->mm, sp, fp, 0);
}

bool capture_sample(struct capture *capture, struct sample_record *sample)
{
	const struct linux_view *view = &capture->view;

	if (!linux_read_task(view, linux_current_task(view, sample->vcpu), &sample->task))
		return false;
	sample->has_task = true;
	if (sample->mode == VMM_SAMPLE_MODE_KERNEL) {
		copy_kernel_stacks(capture, sample);
		if (!sample->task.mm || !linux_user_registers(view, &sample->task, &sample->user))
			sample->user.pc = 0;
	}
	if (sample->task.mm && sample->user.pc) {
		capture_process(capture, &sample->task, sample->user.pc);
		copy_user_stacks(capture, sample);
	}
	return true;
}
