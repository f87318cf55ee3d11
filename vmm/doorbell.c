// SPDX-License-Identifier: Apache-2.0
/* A guest that takes turns with its harness. The state is under the same lock as that of a stop. */
#include "vmm/snapshot/rewind.h"

#define DOORBELL_SIZE 8

static void ring(void *opaque, uint64_t offset, unsigned int size, uint64_t value)
{
	struct vmm *vm = opaque;
	struct vcpu_thread *self = vm->threads;

	while (!pthread_equal(self->thread, pthread_self()))
		self++;
	pthread_mutex_lock(&vm->stop_lock);
	self->has_rung = true;
	self->bell = value;
	vcpus_begin_pause(vm);
	pthread_mutex_unlock(&vm->stop_lock);
}

int vmm_add_doorbell(struct vmm *vm, uint64_t address)
{
	return vmm_add_mmio(vm, address, DOORBELL_SIZE, NULL, ring, vm);
}

bool doorbell_hold_stop(struct vmm *vm, enum vmm_stop_reason reason, const struct error *why)
{
	bool held;

	pthread_mutex_lock(&vm->stop_lock);
	held = vm->checkpoint && (vm->nr_listeners || vm->held_stop != VMM_STOP_NONE);
	if (held && vm->held_stop == VMM_STOP_NONE) {
		if (why)
			vm->stop_error = *why;
		vm->held_stop = reason;
		vcpus_begin_pause(vm);
	}
	pthread_mutex_unlock(&vm->stop_lock);
	return held;
}

void doorbell_save(struct vmm *vm)
{
	pthread_mutex_lock(&vm->stop_lock);
	for (unsigned int i = 0; i < vm->nr_threads; i++)
		vm->checkpoint->bells[i] =
			(struct bell){ vm->threads[i].has_rung, vm->threads[i].bell };
	pthread_mutex_unlock(&vm->stop_lock);
}

void doorbell_reset(struct vmm *vm)
{
	pthread_mutex_lock(&vm->stop_lock);
	vm->held_stop = VMM_STOP_NONE;
	for (unsigned int i = 0; i < vm->nr_threads; i++) {
		vm->threads[i].has_rung = vm->checkpoint->bells[i].has_rung;
		vm->threads[i].bell = vm->checkpoint->bells[i].value;
	}
	pthread_mutex_unlock(&vm->stop_lock);
}

static struct vcpu_thread *find_ringer(const struct vmm *vm)
{
	for (unsigned int i = 0; i < vm->nr_threads; i++) {
		if (vm->threads[i].has_rung)
			return &vm->threads[i];
	}
	return NULL;
}

static int tell_outcome(struct vmm *vm, uint64_t *value)
{
	struct vcpu_thread *ringer = find_ringer(vm);

	if (vm->held_stop == VMM_STOP_ERROR)
		*api_error() = vm->stop_error;
	if (vm->held_stop != VMM_STOP_NONE)
		return (int)vm->held_stop;
	if (!ringer)
		return error_set(api_error(), -ETIMEDOUT, "the guest has not rung its doorbell");
	ringer->has_rung = false;
	if (value)
		*value = ringer->bell;
	return 0;
}

int vmm_run_to_doorbell(struct vmm *vm, uint64_t *value, int timeout_ms)
{
	int ret = api_require_started(vm) ?: api_require_outside(vm);

	if (ret < 0)
		return ret;
	pthread_mutex_lock(&vm->stop_lock);
	vm->nr_listeners++;
	if (!find_ringer(vm) && vm->held_stop == VMM_STOP_NONE)
		vcpus_run_until_paused(vm, timeout_ms);
	ret = vcpus_pause(vm, -1, api_error()) ?: tell_outcome(vm, value);
	vm->nr_listeners--;
	pthread_mutex_unlock(&vm->stop_lock);
	return ret;
}
