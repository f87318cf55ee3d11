// SPDX-License-Identifier: Apache-2.0
#include "pin/backend_kvm.h"

#include "kvm/dirty_log.h"
#include "kvm/host/kvm_spe.h"

_Static_assert(PIN_BACKEND_MAX_RANGES <= KVM_ARM_SPE_MAX_RANGES, "a batch is one call");
_Static_assert(sizeof(struct guest_range) == sizeof(struct kvm_arm_spe_range) &&
		       offsetof(struct guest_range, size) ==
			       offsetof(struct kvm_arm_spe_range, size),
	       "ranges go to the kernel as they are");

static int call(const struct kvm_vm *vm, unsigned long request, const struct guest_range *ranges,
		size_t count)
{
	struct kvm_arm_spe_pins pins = { .ranges = (uintptr_t)ranges,
					 .nr_ranges = (uint32_t)count };

	return kvm_ioctl(vm->fd, request, &pins);
}

static int hold(void *opaque, const struct guest_range *ranges, size_t count)
{
	const struct kvm_vm *vm = opaque;
	int ret = vm->dirty_log ? dirty_log_exempt(vm->dirty_log, ranges, count) : 0;

	if (ret < 0)
		return ret;
	ret = call(vm, KVM_ARM_SPE_PIN, ranges, count);
	if (ret < 0 && vm->dirty_log)
		dirty_log_cover(vm->dirty_log, ranges, count);
	return ret;
}

/* Unpinning fails only for malformed arguments. */
static void release(void *opaque, const struct guest_range *ranges, size_t count)
{
	const struct kvm_vm *vm = opaque;

	call(vm, KVM_ARM_SPE_UNPIN, ranges, count);
	if (vm->dirty_log)
		dirty_log_cover(vm->dirty_log, ranges, count);
}

struct pin_backend pin_backend_kvm(struct kvm_vm *vm)
{
	return (struct pin_backend){
		.hold = hold, .release = release, .opaque = vm, .name = "kvm"
	};
}

void pin_backend_kvm_revoke(const struct kvm_vm *vm, unsigned int vcpu_id)
{
	struct kvm_arm_spe_pins pins = { .flags = KVM_ARM_SPE_UNPIN_REVOKE, .vcpu_id = vcpu_id };

	kvm_ioctl(vm->fd, KVM_ARM_SPE_UNPIN, &pins);
}
