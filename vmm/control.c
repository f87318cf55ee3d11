// SPDX-License-Identifier: Apache-2.0
/* The functions of vmm.h that pause, resume and stop a VM, and those of the doorbell. */
#include <poll.h>

#include "vmm/long_pause.h"

#define DOORBELL_SIZE 8

enum vmm_state vmm_get_state(const struct vmm *vm)
{
	if (!vm->run.started)
		return VMM_STATE_NEW;
	if (vm->run.stopped)
		return VMM_STATE_STOPPED;
	return run_state_is_paused(&vm->run) ? VMM_STATE_PAUSED : VMM_STATE_RUNNING;
}

int vmm_pause(struct vmm *vm, int timeout_ms)
{
	return api_require_outside(vm) ?: run_state_pause(&vm->run, timeout_ms, api_error());
}

int vmm_resume(struct vmm *vm)
{
	return long_pause_resume(vm, api_error());
}

static void ring(void *opaque, uint64_t offset, unsigned int size, uint64_t value)
{
	struct vmm *vm = opaque;

	run_state_ring(&vm->run, vcpus_current(&vm->vcpus), value);
}

int vmm_add_doorbell(struct vmm *vm, uint64_t address)
{
	return vmm_add_mmio(vm, address, DOORBELL_SIZE, NULL, ring, vm);
}

int vmm_run_to_doorbell(struct vmm *vm, uint64_t *value, int timeout_ms)
{
	int ret = api_require_started(vm) ?: api_require_outside(vm);

	return ret ?: run_state_run_to_bell(&vm->run, value, timeout_ms, api_error());
}

int vmm_stop(struct vmm *vm)
{
	int ret = api_require_started(vm);

	if (ret == 0)
		vm_request_stop(vm, VMM_STOP_REQUESTED, NULL);
	return ret;
}

int vmm_request_shutdown(struct vmm *vm)
{
	int ret = api_require_started(vm);

	if (ret == 0)
		arch_request_shutdown(&vm->machine);
	return ret;
}

int vmm_stop_gracefully(struct vmm *vm)
{
	int ret = api_require_started(vm);

	if (ret < 0)
		return ret;
	if (!vm->config.grace_ns || run_state_is_paused(&vm->run) ||
	    atomic_exchange(&vm->timers.in_grace, true))
		return vmm_stop(vm);
	timer_set(&vm->timers.grace, vm->config.grace_ns);
	return vmm_request_shutdown(vm);
}

int vmm_fd(const struct vmm *vm)
{
	return vm->run.stopped_event;
}

int vmm_wait(struct vmm *vm, int timeout_ms)
{
	struct pollfd stopped = { .fd = vm->run.stopped_event, .events = POLLIN };
	int ret = api_require_started(vm) ?: api_require_outside(vm);

	if (ret < 0)
		return ret;
	ret = events_wait(&stopped, 1, timeout_ms);
	if (ret < 0)
		return error_code(api_error(), ret, "cannot wait for the VM");
	return ret ? 0 : error_set(api_error(), -ETIMEDOUT, "the VM is still running");
}

enum vmm_stop_reason vmm_get_stop_reason(const struct vmm *vm)
{
	return vm->run.stopped ? vm->run.stop_reason : VMM_STOP_NONE;
}

const char *vmm_get_stop_error(const struct vmm *vm)
{
	return vmm_get_stop_reason(vm) == VMM_STOP_ERROR ? vm->run.stop_error.text : NULL;
}

const char *vmm_stop_reason_name(enum vmm_stop_reason reason)
{
	static const char *const names[] = {
		[VMM_STOP_NONE] = "none",	[VMM_STOP_POWEROFF] = "poweroff",
		[VMM_STOP_REBOOT] = "reboot",	[VMM_STOP_PANIC] = "panic",
		[VMM_STOP_TIMEOUT] = "timeout", [VMM_STOP_REQUESTED] = "requested",
		[VMM_STOP_ERROR] = "error",
	};

	return (size_t)reason < ARRAY_SIZE(names) ? names[reason] : "unknown";
}
