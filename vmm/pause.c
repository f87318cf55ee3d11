// SPDX-License-Identifier: Apache-2.0
/* Holding the vCPUs out of the guest. The state is under the same lock as that of a stop. */
#include "vmm/vm.h"

void vcpu_wait_while_paused(struct vmm *vm)
{
	if (!vm->paused)
		return;
	pthread_mutex_lock(&vm->stop_lock);
	vm->nr_parked++;
	pthread_cond_broadcast(&vm->state_changed);
	while (vm->paused && vm->stop_reason == VMM_STOP_NONE)
		pthread_cond_wait(&vm->state_changed, &vm->stop_lock);
	vm->nr_parked--;
	pthread_mutex_unlock(&vm->stop_lock);
}

static int require_not_stopping(const struct vmm *vm)
{
	if (vm->stop_reason != VMM_STOP_NONE)
		return error_set(api_error(), -ESHUTDOWN, "the VM has stopped, or is stopping");
	return 0;
}

/* Returns false once @deadline has passed. */
static bool wait_for_change(struct vmm *vm, const struct timespec *deadline)
{
	if (!deadline)
		return pthread_cond_wait(&vm->state_changed, &vm->stop_lock) == 0;
	return pthread_cond_clockwait(&vm->state_changed, &vm->stop_lock, CLOCK_MONOTONIC,
				      deadline) == 0;
}

int vmm_pause(struct vmm *vm, int timeout_ms)
{
	uint64_t end = clock_now_ns() + (uint64_t)timeout_ms * NS_PER_MS;
	const struct timespec deadline = { (time_t)(end / NS_PER_SEC), (long)(end % NS_PER_SEC) };
	int ret = api_require_outside(vm);

	if (ret < 0)
		return ret;
	pthread_mutex_lock(&vm->stop_lock);
	vm->paused = true;
	/* The threads are not joined until there is a reason to stop, which takes this lock. */
	if (vm->started && vm->stop_reason == VMM_STOP_NONE)
		vcpus_kick(vm);
	while (ret == 0 && vm->paused && vm->nr_parked < vm->nr_threads &&
	       vm->stop_reason == VMM_STOP_NONE) {
		if (!wait_for_change(vm, timeout_ms < 0 ? NULL : &deadline))
			ret = error_set(
				api_error(), -ETIMEDOUT,
				"a vCPU has not paused yet\n"
				"it may be waiting for a callback, or for the console's reader");
	}
	if (ret == 0)
		ret = require_not_stopping(vm);
	pthread_mutex_unlock(&vm->stop_lock);
	return ret;
}

int vmm_resume(struct vmm *vm)
{
	pthread_mutex_lock(&vm->stop_lock);
	vm->paused = false;
	pthread_cond_broadcast(&vm->state_changed);
	pthread_mutex_unlock(&vm->stop_lock);
	return require_not_stopping(vm);
}

enum vmm_state vmm_get_state(const struct vmm *vm)
{
	if (!vm->started)
		return VMM_STATE_NEW;
	if (vm->stopped)
		return VMM_STATE_STOPPED;
	return vm->paused ? VMM_STATE_PAUSED : VMM_STATE_RUNNING;
}
