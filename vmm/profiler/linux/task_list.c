// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/linux/task_list.h"

/* Bits of a task's state, in include/linux/sched.h. BTF does not have them. */
#define TASK_INTERRUPTIBLE   0x0001
#define TASK_UNINTERRUPTIBLE 0x0002
#define TASK_STOPPED	     0x0004
#define TASK_TRACED	     0x0008
#define EXIT_ZOMBIE	     0x0020
#define TASK_PARKED	     0x0040
#define TASK_WAKING	     0x0200
#define TASK_NOLOAD	     0x0400

static uint32_t find(const struct linux_kernel *kernel, const char *type, const char *path,
		     bool *is_whole)
{
	uint32_t offset = linux_offset(kernel, type, path);

	*is_whole &= offset != NO_MEMBER;
	return offset;
}

bool linux_find_task_layout(const struct linux_kernel *kernel, struct task_layout *layout)
{
	static const char task[] = "task_struct", frame[] = "inactive_task_frame";
	bool is_whole = true;

	layout->init_task = linux_symbol(kernel, "init_task");
	layout->thread_head = find(kernel, "signal_struct", "thread_head", &is_whole);
	layout->processes = find(kernel, task, "tasks", &is_whole);
	layout->signal = find(kernel, task, "signal", &is_whole);
	layout->threads = find(kernel, task, "thread_node", &is_whole);
	layout->parent = find(kernel, task, "real_parent", &is_whole);
	layout->state = find(kernel, task, "__state|state", &is_whole);
	layout->exit_state = find(kernel, task, "exit_state", &is_whole);
	layout->on_cpu = find(kernel, task, "on_cpu", &is_whole);
	layout->switches[0] = find(kernel, task, "nvcsw", &is_whole);
	layout->switches[1] = find(kernel, task, "nivcsw", &is_whole);
	if (kernel->view.layout.machine == EM_X86_64) {
		layout->saved_sp = find(kernel, task, "thread.sp", &is_whole);
		layout->saved_fp = find(kernel, frame, "bp", &is_whole);
		layout->saved_pc = find(kernel, frame, "ret_addr", &is_whole);
		layout->frame_size = linux_sizeof(kernel, frame);
	} else {
		layout->saved_sp = find(kernel, task, "thread.cpu_context.sp", &is_whole);
		layout->saved_fp = find(kernel, task, "thread.cpu_context.fp", &is_whole);
		layout->saved_pc = find(kernel, task, "thread.cpu_context.pc", &is_whole);
		layout->frame_size = 0;
	}
	return is_whole && layout->init_task;
}

static uint64_t word_at(const struct linux_view *view, uint64_t address)
{
	return linux_number(view, address, sizeof(uint64_t));
}

/* A task that is met twice means a list that does not lead back to its head. */
static bool add_task(struct table *tasks, uint64_t task)
{
	uint32_t count = tasks->count;

	return count < LINUX_MAX_TASKS && table_add(tasks, &task, sizeof(task)) == (int)count;
}

static bool add_threads(const struct linux_view *view, const struct task_layout *layout,
			uint64_t leader, struct table *tasks)
{
	uint64_t head = word_at(view, leader + layout->signal) + layout->thread_head;

	if (!add_task(tasks, leader))
		return false;
	for (uint64_t link = word_at(view, head), seen = 0; link != head;
	     link = word_at(view, link)) {
		uint64_t thread = link - layout->threads;

		if (!is_kernel_address(link) ||
		    (thread == leader ? seen++ : !add_task(tasks, thread)))
			return false;
	}
	return true;
}

bool linux_list_tasks(const struct linux_view *view, const struct task_layout *layout,
		      struct table *tasks)
{
	const uint64_t head = layout->init_task + layout->processes;

	for (uint64_t link = word_at(view, head); link != head; link = word_at(view, link)) {
		if (!is_kernel_address(link) ||
		    !add_threads(view, layout, link - layout->processes, tasks))
			return false;
	}
	return true;
}

char linux_task_state(const struct linux_view *view, const struct task_layout *layout,
		      uint64_t task)
{
	static const struct {
		uint32_t bits;
		char letter;
	} states[] = {
		{ TASK_PARKED, 'P' },	     { TASK_TRACED, 't' },
		{ TASK_STOPPED, 'T' },	     { TASK_UNINTERRUPTIBLE | TASK_NOLOAD, 'I' },
		{ TASK_INTERRUPTIBLE, 'S' }, { TASK_WAKING, 'R' },
	};
	uint64_t state = linux_number(view, task + layout->state, sizeof(uint32_t));
	uint64_t exit_state = linux_number(view, task + layout->exit_state, sizeof(uint32_t));

	if (exit_state)
		return exit_state & EXIT_ZOMBIE ? 'Z' : 'X';
	for (size_t i = 0; i < ARRAY_SIZE(states); i++) {
		if ((state & states[i].bits) == states[i].bits)
			return states[i].letter;
	}
	/* To ps, frozen tasks and those that wait for an RT lock are uninterruptible too. */
	return state ? 'D' : 'R';
}

uint32_t linux_parent_pid(const struct linux_view *view, const struct task_layout *layout,
			  uint64_t task)
{
	uint64_t parent = word_at(view, task + layout->parent);

	return (uint32_t)linux_number(view, linux_at(view, parent, TASK_TGID), sizeof(uint32_t));
}

bool linux_task_is_on_cpu(const struct linux_view *view, const struct task_layout *layout,
			  uint64_t task)
{
	return linux_number(view, task + layout->on_cpu, 1);
}

uint64_t linux_task_switches(const struct linux_view *view, const struct task_layout *layout,
			     uint64_t task)
{
	return word_at(view, task + layout->switches[0]) +
	       word_at(view, task + layout->switches[1]);
}

struct registers linux_saved_registers(const struct linux_view *view,
				       const struct task_layout *layout, uint64_t task)
{
	const uint64_t machine = view->layout.machine;
	uint64_t sp = word_at(view, task + layout->saved_sp),
		 saved = machine == EM_X86_64 ? sp : task;
	struct registers registers = { word_at(view, saved + layout->saved_pc) };

	if (machine == EM_AARCH64)
		registers.pc = strip_signature(view->layout.paging.control, registers.pc);
	register_set(&registers, stack_pointer(machine), sp + layout->frame_size);
	register_set(&registers, frame_pointer(machine), word_at(view, saved + layout->saved_fp));
	return registers;
}
