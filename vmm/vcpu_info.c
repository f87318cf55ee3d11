// SPDX-License-Identifier: Apache-2.0
/* What the host knows of each vCPU: its thread, and KVM's counts. */
#include <sched.h>
#include <time.h>

#include "kvm/stats.h"
#include "vmm/vm.h"

#define FREEZE_PATIENCE_MS 5000

static int find_vcpu(struct vmm *vm, size_t index, const struct vcpu_thread **self)
{
	int ret = api_require_started(vm);

	if (ret < 0)
		return ret;
	if (index >= vm->vcpus.count)
		return error_set(api_error(), -ENOENT, "the guest has no vCPU %zu", index);
	*self = &vm->vcpus.threads[index];
	/* A thread notes who it is as the first thing that it does. */
	while (!(*self)->tid)
		sched_yield();
	return 0;
}

static int cpu_time(const struct vcpu_thread *self, uint64_t *ns)
{
	struct timespec time;

	if (self->vm->run.stop_reason != VMM_STOP_NONE || clock_gettime(self->clock, &time) < 0)
		return error_set(api_error(), -ESHUTDOWN, "the VM is stopping");
	*ns = (uint64_t)time.tv_sec * NS_PER_SEC + (uint64_t)time.tv_nsec;
	return 0;
}

int vmm_get_vcpu(struct vmm *vm, size_t index, enum vmm_vcpu_field field, uint64_t *value)
{
	const struct vcpu_thread *self;
	int ret = find_vcpu(vm, index, &self);

	if (ret < 0)
		return ret;
	switch (field) {
	case VMM_VCPU_THREAD:
		*value = (uint64_t)self->tid;
		return 0;
	case VMM_VCPU_CPU_NS:
		return cpu_time(self, value);
	case VMM_VCPU_HAS_PMU:
		*value = vm->config.machine.pmu;
		return 0;
	default:
		return error_set(api_error(), -EINVAL, "a vCPU has no field %d", (int)field);
	}
}

/* KVM hands the descriptors out only while the vCPUs are outside the guest. */
static int open_kvm_stats(struct vmm *vm, struct error *err)
{
	int ret = run_state_freeze(&vm->run, FREEZE_PATIENCE_MS, err);

	if (ret < 0)
		return ret;
	for (unsigned int i = 0; ret >= 0 && i < vm->vcpus.count; i++) {
		struct kvm_vcpu *vcpu = vm->vcpus.threads[i].vcpu;

		if (vcpu->stats_fd < 0 && (ret = kvm_stats_open(vcpu->fd)) >= 0)
			vcpu->stats_fd = ret;
	}
	vm->vcpus.has_kvm_stats = ret >= 0;
	run_state_thaw(&vm->run);

	if (ret == -EINVAL)
		return error_set(err, -ENOTSUP,
				 "this KVM has no binary statistics\nuse Linux 5.14 or later");
	if (ret >= 0)
		return 0;
	error_format_code(err, ret, "cannot open KVM's statistics");
	return error_hint(err, ret,
			  "raise the VM's ulimit -n: they take a descriptor for each vCPU");
}

int vmm_list_kvm_stats(struct vmm *vm, size_t index, vmm_kvm_stat_fn *callback, void *opaque)
{
	const struct vcpu_thread *self;
	int ret = api_require_outside(vm);

	ret = ret ?: find_vcpu(vm, index, &self);
	if (ret == 0 && !vm->vcpus.has_kvm_stats)
		ret = open_kvm_stats(vm, api_error());
	if (ret != 0)
		return ret;
	ret = kvm_stats_list(self->vcpu->stats_fd, callback, opaque);
	return ret < 0 ? error_code(api_error(), ret, "cannot read KVM's statistics") : 0;
}
