// SPDX-License-Identifier: Apache-2.0
/*
 * The debugger on a vCPU's own thread.
 *
 * KVM does not report every step: an instruction that a device had to serve can end with no further
 * exit. And another vCPU's breakpoint can cut a step short. So after any exit, a stepping vCPU only
 * finishes its instruction, and then looks at where it is. If it has not moved, it begins again.
 */
#include "vmm/debug/address_space.h"
#include "vmm/vm.h"

static int apply(struct vcpu_thread *self, struct error *err)
{
	const struct debugger *debugger = self->vm->debugger;

	self->debug.nr_changes = debugger->nr_changes;
	return arch_debug_apply(self->vcpu, &debugger->breakpoints.setup, self->debug.is_stepping,
				err);
}

static void stop_for(struct vcpu_thread *self, enum vmm_debug_event event)
{
	self->debug.event = event;
	self->debug.wants_step = false;
	run_state_hold_for_debugger(&self->vm->run);
}

static int begin_step(struct vcpu_thread *self, struct error *err)
{
	struct debug_step *step = &self->debug.step;
	struct cpu_mmu mmu;
	int ret = address_space_read(&mmu, &self->vm->machine, self->vcpu, err);
	const struct virtual_memory view = address_space_view(&mmu);

	ret = ret ?: arch_step_begin(self->vcpu, step, err);
	if (ret < 0)
		return ret;
	if (!virtual_read(&view, step->pc, &step->instruction, sizeof(step->instruction)))
		step->instruction = 0;
	self->debug.is_stepping = true;
	self->debug.has_stepped = false;
	return apply(self, err);
}

int vcpu_debug_before_run(struct vcpu_thread *self, struct error *err)
{
	struct kvm_run *run = self->vcpu->run;
	const struct vcpu_debug *debug = &self->debug;

	if (debug->is_stepping && self->in_exit)
		run->immediate_exit = true;
	if (debug->is_stepping || run->immediate_exit)
		return 0;
	if (debug->wants_step)
		return begin_step(self, err);
	return debug->nr_changes == self->vm->debugger->nr_changes ? 0 : apply(self, err);
}

int vcpu_debug_after_run(struct vcpu_thread *self, struct error *err)
{
	struct vcpu_debug *debug = &self->debug;
	bool has_moved = false;
	int ret;

	if (!debug->is_stepping || self->in_exit || !self->vcpu->run->immediate_exit)
		return 0;
	debug->is_stepping = false;
	ret = apply(self, err) ?: arch_step_end(self->vcpu, &debug->step, &has_moved, err);
	if (ret == 0 && debug->wants_step && (has_moved || debug->has_stepped))
		stop_for(self, VMM_DEBUG_STEP);
	return ret;
}

static int find_trap(const struct vcpu_thread *self, uint64_t pc, const struct breakpoint **hit,
		     struct error *err)
{
	struct cpu_mmu mmu;
	uint64_t gpa;
	int ret = address_space_read(&mmu, &self->vm->machine, self->vcpu, err);

	if (ret == 0)
		*hit = breakpoints_find_trap(&self->vm->debugger->breakpoints, pc,
					     address_space_translate(&mmu, pc, &gpa) ? &gpa : NULL);
	return ret;
}

int vcpu_debug_handle_exit(struct vcpu_thread *self, struct error *err)
{
	const struct breakpoints *set = &self->vm->debugger->breakpoints;
	struct vcpu_debug *debug = &self->debug;
	const struct breakpoint *hit = NULL;
	struct debug_exit exit = { 0 };
	int ret = arch_debug_read_exit(self->vcpu, &set->setup, &exit, err);

	if (ret == 0 && exit.cause == DEBUG_EXIT_TRAP)
		ret = find_trap(self, exit.pc, &hit, err);
	if (ret < 0)
		return ret;
	if (exit.cause == DEBUG_EXIT_SLOT)
		hit = &set->list[set->owners[exit.slot]];

	if (hit) {
		debug->hit = *hit;
		stop_for(self, breakpoint_watches(hit->kind) ? VMM_DEBUG_WATCHPOINT :
							       VMM_DEBUG_BREAKPOINT);
	} else if (exit.cause == DEBUG_EXIT_STEP && debug->is_stepping) {
		debug->has_stepped = true;
	} else if (self->vcpu->run->exit_reason == KVM_EXIT_DEBUG) {
		ret = arch_debug_forward(self->vcpu, &set->setup, debug->is_stepping, err);
	} else {
		ret = arch_handle_exit(&self->vm->machine, self->vcpu, err);
	}
	return ret;
}
