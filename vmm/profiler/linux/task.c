// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/linux/view.h"

#define MAX_PID_LEVEL 32
#define MAX_REGS_SIZE 512

/* In CS and in PSTATE */
#define X86_PRIVILEGE GENMASK(1, 0)
#define ARM64_MODE    GENMASK(3, 0)

/* The scheduler's own note of what runs is the same on every architecture, and in every release. */
uint64_t linux_current_task(const struct linux_view *view, unsigned int cpu)
{
	const struct linux_layout *layout = &view->layout;
	uint64_t offset;

	if (!linux_read(view, layout->per_cpu_offsets + cpu * sizeof(offset), &offset,
			sizeof(offset)))
		return 0;
	return linux_get(view, layout->runqueues + offset, RQ_CURR);
}

uint64_t linux_find_task(const struct linux_view *view, uint32_t tid)
{
	uint64_t ids = linux_at(view, view->layout.pid_namespace, PID_NAMESPACE_IDS);
	/* The first of its lists is that of the one thread with the ID. */
	uint64_t link = linux_get(view, linux_xarray_load(view, ids, tid), PID_TASKS);

	return link ? link - view->layout.members[TASK_PID_LINKS] : 0;
}

bool linux_read_task(const struct linux_view *view, uint64_t address, struct linux_task *task)
{
	*task = (struct linux_task){ .address = address };
	if (!linux_read(view, linux_at(view, address, TASK_PID), &task->tid, sizeof(task->tid)) ||
	    !linux_read(view, linux_at(view, address, TASK_TGID), &task->pid, sizeof(task->pid)))
		return false;
	linux_string(view, linux_at(view, address, TASK_COMM), task->thread, sizeof(task->thread));
	if (task->pid == task->tid)
		memcpy(task->process, task->thread, sizeof(task->process));
	else
		linux_string(view, linux_at(view, linux_get(view, address, TASK_LEADER), TASK_COMM),
			     task->process, sizeof(task->process));
	task->stack = linux_get(view, address, TASK_STACK);
	task->mm = linux_get(view, address, TASK_MM);
	return true;
}

uint32_t linux_inner_pid(const struct linux_view *view, const struct linux_task *task)
{
	uint64_t pid =
		linux_get(view, linux_get(view, task->address, TASK_LEADER), TASK_THREAD_PID);
	uint64_t level = linux_number(view, linux_at(view, pid, PID_LEVEL), sizeof(uint32_t));
	uint64_t numbers = linux_at(view, pid, PID_NUMBERS);

	if (!level || level > MAX_PID_LEVEL)
		return task->pid;
	return (uint32_t)linux_number(view, numbers + level * view->layout.members[SIZEOF_UPID],
				      sizeof(uint32_t));
}

struct linux_path linux_task_root(const struct linux_view *view, const struct linux_task *task)
{
	return linux_path_at(view,
			     linux_at(view, linux_get(view, task->address, TASK_FS), FS_ROOT));
}

static bool take_word(const uint8_t *regs, size_t size, uint32_t offset, uint64_t *word)
{
	if (offset + sizeof(*word) > size)
		return false;
	*word = load_le(regs + offset, sizeof(*word));
	return true;
}

bool linux_user_registers(const struct linux_view *view, const struct linux_task *task,
			  struct registers *registers)
{
	const struct linux_layout *layout = &view->layout;
	size_t size = min_u64(layout->stack_size - layout->user_regs, MAX_REGS_SIZE);
	uint8_t regs[MAX_REGS_SIZE];
	uint64_t state, value;

	*registers = (struct registers){ 0 };
	if (!linux_read(view, task->stack + layout->user_regs, regs, size) ||
	    !take_word(regs, size, layout->members[REGS_PC], &registers->pc) ||
	    !take_word(regs, size, layout->members[REGS_STATE], &state))
		return false;
	for (unsigned int i = 0; i < NR_REGISTERS; i++) {
		if (take_word(regs, size, layout->registers[i], &value))
			register_set(registers, i, value);
	}
	if (!registers->pc || is_kernel_address(registers->pc))
		return false;
	return layout->machine == EM_X86_64 ? state & X86_PRIVILEGE : !(state & ARM64_MODE);
}

/* While the kernel runs, the vCPU's own register need not hold the tables of the program. */
bool linux_user_paging(const struct linux_view *view, const struct linux_task *task,
		       uint64_t control, struct paging *paging)
{
	paging->control = control;
	return view->access.translate(view->access.opaque, view->layout.paging,
				      linux_get(view, task->mm, MM_PGD), &paging->table);
}
