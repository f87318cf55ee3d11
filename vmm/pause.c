// SPDX-License-Identifier: Apache-2.0
/* Holding the vCPUs out of the guest. The state is under the same lock as that of a stop. */
#include "vmm/vm.h"

void vcpu_wait_while_paused(struct vmm *vm)
{
	if (!vm->paused && !vm->frozen)
		return;
	pthread_mutex_lock(&vm->stop_lock);
	vm->nr_parked++;
	pthread_cond_broadcast(&vm->state_changed);
	while (vm->frozen || (vm->paused && vm->stop_reason == VMM_STOP_NONE))
		pthread_cond_wait(&vm->state_changed, &vm->stop_lock);
	vm->nr_parked--;
	pthread_mutex_unlock(&vm->stop_lock);
}

static int require_not_stopping(const struct vmm *vm, struct error *err)
{
	if (vm->stop_reason != VMM_STOP_NONE)
		return error_set(err, -ESHUTDOWN, "the VM has stopped, or is stopping");
	return 0;
}

static uint64_t deadline_in(int timeout_ms)
{
	return timeout_ms < 0 ? UINT64_MAX : clock_now_ns() + (uint64_t)timeout_ms * NS_PER_MS;
}

/* Returns false once @deadline has passed. */
static bool wait_for_change(struct vmm *vm, uint64_t deadline)
{
	const struct timespec end = { (time_t)(deadline / NS_PER_SEC),
				      (long)(deadline % NS_PER_SEC) };

	if (deadline == UINT64_MAX)
		return pthread_cond_wait(&vm->state_changed, &vm->stop_lock) == 0;
	return pthread_cond_clockwait(&vm->state_changed, &vm->stop_lock, CLOCK_MONOTONIC, &end) ==
	       0;
}

/* Wait until the vCPUs are parked, or the @reason for that has gone. */
static int park(struct vmm *vm, const atomic_bool *reason, uint64_t deadline, struct error *err)
{
	/* The threads are not joined until there is a reason to stop, which takes this lock. */
	if (vm->started && vm->stop_reason == VMM_STOP_NONE && vm->nr_parked < vm->nr_threads)
		vcpus_kick(vm);

	while (*reason && vm->nr_parked < vm->nr_threads && vm->stop_reason == VMM_STOP_NONE) {
		if (!wait_for_change(vm, deadline))
			return error_set(
				err, -ETIMEDOUT,
				"a vCPU has not paused yet\n"
				"it may be waiting for a callback, or for the console's reader");
	}
	return require_not_stopping(vm, err);
}

int vcpus_pause(struct vmm *vm, int timeout_ms, struct error *err)
{
	vm->paused = true;
	return park(vm, &vm->paused, deadline_in(timeout_ms), err);
}

void vcpus_begin_pause(struct vmm *vm)
{
	vm->paused = true;
	if (vm->stop_reason == VMM_STOP_NONE)
		vcpus_kick(vm);
	pthread_cond_broadcast(&vm->state_changed);
}

void vcpus_run_until_paused(struct vmm *vm, int timeout_ms)
{
	uint64_t deadline = deadline_in(timeout_ms);

	vm->paused = false;
	pthread_cond_broadcast(&vm->state_changed);
	while (!vm->paused && vm->stop_reason == VMM_STOP_NONE && wait_for_change(vm, deadline))
		;
}

int vmm_pause(struct vmm *vm, int timeout_ms)
{
	int ret = api_require_outside(vm);

	if (ret < 0)
		return ret;
	pthread_mutex_lock(&vm->stop_lock);
	ret = vcpus_pause(vm, timeout_ms, api_error());
	pthread_mutex_unlock(&vm->stop_lock);
	return ret;
}

int vcpus_freeze(struct vmm *vm, int timeout_ms, struct error *err)
{
	int ret;

	pthread_mutex_lock(&vm->stop_lock);
	while (vm->frozen)
		pthread_cond_wait(&vm->state_changed, &vm->stop_lock);
	vm->frozen = true;
	ret = park(vm, &vm->frozen, deadline_in(timeout_ms), err);
	pthread_mutex_unlock(&vm->stop_lock);
	if (ret < 0)
		vcpus_thaw(vm);
	return ret;
}

void vcpus_thaw(struct vmm *vm)
{
	pthread_mutex_lock(&vm->stop_lock);
	vm->frozen = false;
	pthread_cond_broadcast(&vm->state_changed);
	pthread_mutex_unlock(&vm->stop_lock);
}

int vmm_resume(struct vmm *vm)
{
	if (vm->held_stop != VMM_STOP_NONE)
		vm_request_stop(vm, vm->held_stop, NULL);
	pthread_mutex_lock(&vm->stop_lock);
	vm->paused = false;
	pthread_cond_broadcast(&vm->state_changed);
	pthread_mutex_unlock(&vm->stop_lock);
	return require_not_stopping(vm, api_error());
}

enum vmm_state vmm_get_state(const struct vmm *vm)
{
	if (!vm->started)
		return VMM_STATE_NEW;
	if (vm->stopped)
		return VMM_STATE_STOPPED;
	return vm->paused ? VMM_STATE_PAUSED : VMM_STATE_RUNNING;
}
