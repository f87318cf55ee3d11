/* SPDX-License-Identifier: Apache-2.0 */
/* All the threads of a running Linux, and where those that are not on a CPU have stopped. */
#ifndef VMM_PROFILER_LINUX_TASK_LIST_H
#define VMM_PROFILER_LINUX_TASK_LIST_H

#include "vmm/profiler/linux/kernel.h"
#include "vmm/profiler/table.h"

#define LINUX_MAX_TASKS (128 << 10)

/* Offsets in a task_struct, but for the first two */
struct task_layout {
	uint64_t init_task;
	uint32_t thread_head; /* in a signal_struct */
	uint32_t processes, signal, threads, parent;
	uint32_t state, exit_state, on_cpu, switches[2];
	/* On x86-64 the last two are in a frame at the saved stack pointer. */
	uint32_t saved_sp, saved_fp, saved_pc, frame_size;
};

/* False if @kernel, which is understood, lacks any of it. */
bool linux_find_task_layout(const struct linux_kernel *kernel, struct task_layout *layout);

/*
 * Add the address of each task_struct to @tasks, a process's threads together. Returns false if the
 * lists changed under the walk, or were too long.
 */
bool linux_list_tasks(const struct linux_view *view, const struct task_layout *layout,
		      struct table *tasks);

/* Its letter in ps */
char linux_task_state(const struct linux_view *view, const struct task_layout *layout,
		      uint64_t task);
uint32_t linux_parent_pid(const struct linux_view *view, const struct task_layout *layout,
			  uint64_t task);
bool linux_task_is_on_cpu(const struct linux_view *view, const struct task_layout *layout,
			  uint64_t task);
/* How often it has left a CPU */
uint64_t linux_task_switches(const struct linux_view *view, const struct task_layout *layout,
			     uint64_t task);
/* Its registers when it last did. */
struct registers linux_saved_registers(const struct linux_view *view,
				       const struct task_layout *layout, uint64_t task);

#endif
