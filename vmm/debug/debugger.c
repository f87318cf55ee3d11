// SPDX-License-Identifier: Apache-2.0
/*
 * The functions of vmm.h that stop a guest for a debugger, and let it go on. Trap instructions are
 * in its memory only while it runs, so neither a debugger nor a snapshot ever sees one.
 */
#include <inttypes.h>
#include <poll.h>

#include "vmm/debug/address_space.h"
#include "vmm/vm.h"

#define ALL_RESUME_FLAGS (VMM_RESUME_STEP | VMM_RESUME_ALONE)

int vmm_enable_debug(struct vmm *vm)
{
	int ret = api_require_new(vm);

	if (ret < 0 || vm->debugger)
		return ret;
	vm->debugger = calloc(1, sizeof(*vm->debugger));
	if (!vm->debugger)
		return error_no_memory(api_error());
	vm->debugger->alone = NO_VCPU;
	vm->debugger->told = NO_VCPU;
	ret = run_state_enable_debug(&vm->run, api_error());
	if (ret < 0)
		debugger_free(vm);
	vm->config.machine.debugged = ret == 0;
	return ret;
}

void debugger_free(struct vmm *vm)
{
	free(vm->debugger);
	vm->debugger = NULL;
}

void debugger_hide(struct vmm *vm)
{
	if (vm->debugger)
		breakpoints_lift(&vm->debugger->breakpoints, &vm->machine.memory);
}

void debugger_unhide(struct vmm *vm)
{
	if (vm->debugger && vm->debugger->is_running)
		breakpoints_plant(&vm->debugger->breakpoints, &vm->machine.memory);
}

static int require_debugger(const struct vmm *vm)
{
	if (vm->debugger)
		return api_require_started(vm);
	return error_set(api_error(), -EINVAL,
			 "this VM has no debugger\ncall vmm_enable_debug() before vmm_start()");
}

/* Freeze the VM, and show its memory as the guest has written it. */
static int begin(struct vmm *vm, size_t vcpu)
{
	int ret = require_debugger(vm) ?: inspect_begin(vm, vcpu, api_error());

	if (ret == 0 && vm->run.stopped)
		return error_set(api_error(), -ESHUTDOWN, "the VM has stopped");
	if (ret == 0)
		debugger_hide(vm);
	return ret;
}

static int end(struct vmm *vm, int result)
{
	debugger_unhide(vm);
	inspect_end(vm);
	return result;
}

static int describe(struct breakpoint *point, enum vmm_breakpoint kind, uint64_t address,
		    uint64_t size)
{
	*point = (struct breakpoint){ kind, address, breakpoint_watches(kind) ? size : 1 };
	if ((unsigned int)kind > VMM_WATCH_ACCESS)
		return error_set(api_error(), -EINVAL, "there is no breakpoint of kind %d",
				 (int)kind);
	if (!point->size || point->size - 1 > UINT64_MAX - address)
		return error_set(api_error(), -EINVAL,
				 "cannot watch %" PRIu64 " bytes at %#" PRIx64, size, address);
	if (!breakpoint_watches(kind) && address % arch_trap.size)
		return error_set(api_error(), -EINVAL, "no instruction can start at %#" PRIx64,
				 address);
	return 0;
}

int vmm_add_breakpoint(struct vmm *vm, size_t vcpu, enum vmm_breakpoint kind, uint64_t address,
		       uint64_t size)
{
	const struct machine *machine = &vm->machine;
	struct breakpoint point;
	struct cpu_mmu mmu;
	int ret = describe(&point, kind, address, size) ?: begin(vm, vcpu);

	if (ret < 0)
		return ret;
	if (kind == VMM_BREAK_SOFTWARE) {
		ret = address_space_read(&mmu, machine, &machine->vcpus[vcpu], api_error());
		point.is_trap = ret == 0 && address_space_translate(&mmu, address, &point.gpa);
	}
	vm->debugger->nr_changes++;
	return end(
		vm,
		ret ?: breakpoints_add(&vm->debugger->breakpoints, machine, &point, api_error()));
}

int vmm_remove_breakpoint(struct vmm *vm, enum vmm_breakpoint kind, uint64_t address, uint64_t size)
{
	struct breakpoint point;
	int ret = describe(&point, kind, address, size) ?: begin(vm, 0);

	if (ret < 0)
		return ret;
	vm->debugger->nr_changes++;
	return end(vm, breakpoints_remove(&vm->debugger->breakpoints, &point, api_error()));
}

int vmm_clear_breakpoints(struct vmm *vm)
{
	int ret = begin(vm, 0);

	if (ret < 0)
		return ret;
	vm->debugger->nr_changes++;
	memset(&vm->debugger->breakpoints, 0, sizeof(vm->debugger->breakpoints));
	return end(vm, 0);
}

int vmm_debug_fd(const struct vmm *vm)
{
	return vm->run.debug_event;
}

int vmm_debug_interrupt(struct vmm *vm)
{
	int ret = require_debugger(vm);

	if (ret == 0)
		run_state_hold_for_debugger(&vm->run);
	return ret;
}

static int wait_for_hold(const struct vmm *vm, int timeout_ms)
{
	struct pollfd events[] = { { .fd = vm->run.debug_event, .events = POLLIN },
				   { .fd = vm->run.stopping_event, .events = POLLIN } };
	int ret = events_wait(events, ARRAY_SIZE(events), timeout_ms);

	if (ret < 0)
		return error_code(api_error(), ret, "cannot wait for the guest");
	return ret ? 0 : error_set(api_error(), -ETIMEDOUT, "the guest is still running");
}

/* Of the vCPUs that ran, the one whose event is the hardest to come by again; or NO_VCPU. */
static unsigned int choose_event(const struct vmm *vm)
{
	static const int ranks[] = {
		[VMM_DEBUG_BREAKPOINT] = 1, [VMM_DEBUG_STEP] = 2, [VMM_DEBUG_WATCHPOINT] = 3
	};
	unsigned int chosen = NO_VCPU, alone = vm->debugger->alone;
	int best = 0;

	for (unsigned int i = 0; i < vm->vcpus.count; i++) {
		int rank = ranks[vm->vcpus.threads[i].debug.event];

		if (rank > best && (alone == NO_VCPU || alone == i)) {
			best = rank;
			chosen = i;
		}
	}
	return chosen;
}

static int tell_event(struct vmm *vm, size_t *vcpu, enum vmm_breakpoint *kind, uint64_t *address)
{
	struct debugger *debugger = vm->debugger;
	const struct vcpu_debug *debug;

	if (vm->run.guest_end == VMM_STOP_PANIC) {
		*vcpu = debugger->ended;
		return VMM_DEBUG_PANIC;
	}
	debugger->told = choose_event(vm);
	if (debugger->told == NO_VCPU) {
		*vcpu = debugger->alone == NO_VCPU ? 0 : debugger->alone;
		return VMM_DEBUG_INTERRUPT;
	}
	debug = &vm->vcpus.threads[debugger->told].debug;
	*vcpu = debugger->told;
	if (kind && debug->event != VMM_DEBUG_STEP)
		*kind = debug->hit.kind;
	if (address && debug->event != VMM_DEBUG_STEP)
		*address = debug->hit.address;
	return (int)debug->event;
}

int vmm_debug_wait(struct vmm *vm, size_t *vcpu, enum vmm_breakpoint *kind, uint64_t *address,
		   int timeout_ms)
{
	struct debugger *debugger = vm->debugger;
	int ret = require_debugger(vm) ?: api_require_outside(vm);

	ret = ret ?: wait_for_hold(vm, timeout_ms);
	ret = ret ?: begin(vm, 0);
	if (ret < 0)
		return ret;
	/* Another thread may have resumed it since the wait. */
	run_state_hold_for_debugger(&vm->run);
	debugger->is_running = false;
	if (!debugger->has_time) {
		ret = arch_debug_note_time(&vm->machine, &debugger->time, api_error());
		debugger->has_time = ret == 0;
		debugger->nr_loads = vm->vcpus.nr_loads;
	}
	return end(vm, ret ?: tell_event(vm, vcpu, kind, address));
}

/* A vCPU meets its other events again when it goes on, if they still apply. */
static void forget_events(struct vmm *vm)
{
	struct debugger *debugger = vm->debugger;

	for (unsigned int i = 0; i < vm->vcpus.count; i++) {
		struct vcpu_debug *debug = &vm->vcpus.threads[i].debug;

		debug->wants_step = false;
		if (i == debugger->told || debug->event != VMM_DEBUG_WATCHPOINT ||
		    !arch_watches_after ||
		    (debugger->alone == NO_VCPU &&
		     !breakpoints_find(&debugger->breakpoints, &debug->hit)))
			debug->event = 0;
	}
	debugger->told = NO_VCPU;
}

/* A rewind has set the clocks as they should be. */
static int excuse_time(struct vmm *vm)
{
	struct debugger *debugger = vm->debugger;
	bool is_due = debugger->has_time && debugger->nr_loads == vm->vcpus.nr_loads;

	debugger->has_time = false;
	return is_due ? arch_debug_excuse_time(&vm->machine, debugger->time, api_error()) : 0;
}

int vmm_debug_resume(struct vmm *vm, size_t vcpu, unsigned int flags)
{
	struct debugger *debugger = vm->debugger;
	int ret;

	if (flags & ~(unsigned int)ALL_RESUME_FLAGS)
		return error_set(api_error(), -EINVAL, "%#x has unknown flags", flags);
	ret = begin(vm, vcpu);
	if (ret < 0)
		return ret;
	debugger->alone = flags & VMM_RESUME_ALONE ? (unsigned int)vcpu : NO_VCPU;
	forget_events(vm);
	/* An event that has yet to be told stops the guest before it has started. */
	if (choose_event(vm) != NO_VCPU)
		return end(vm, 0);
	ret = excuse_time(vm);
	if (ret == 0) {
		vm->vcpus.threads[vcpu].debug.wants_step = flags & VMM_RESUME_STEP;
		debugger->is_running = true;
		run_state_release_from_debugger(&vm->run, debugger->alone);
	}
	return end(vm, ret);
}
