// SPDX-License-Identifier: Apache-2.0
/* The functions of vmm.h that look into a vCPU, which need no debugger. */
#include <inttypes.h>

#include "vmm/debug/address_space.h"
#include "vmm/debug/vmcoreinfo.h"
#include "vmm/vm.h"

#define FREEZE_PATIENCE_MS 5000

int inspect_begin(struct vmm *vm, size_t vcpu, struct error *err)
{
	int ret = api_require_started(vm) ?: api_require_outside(vm);

	if (ret < 0)
		return ret;
	if (vcpu >= vm->vcpus.count)
		return error_set(err, -ENOENT, "the guest has no vCPU %zu", vcpu);
	return vm->run.stopped ? 0 : run_state_freeze(&vm->run, FREEZE_PATIENCE_MS, err);
}

/* A VM does not stop while it is frozen. */
void inspect_end(struct vmm *vm)
{
	if (!vm->run.stopped)
		run_state_thaw(&vm->run);
}

const char *vmm_register_name(size_t index)
{
	const struct cpu_register *reg = arch_registers;

	while (reg->name && index--)
		reg++;
	return reg->name;
}

const struct cpu_register *register_find(const char *name)
{
	for (const struct cpu_register *reg = arch_registers; reg->name; reg++) {
		if (strcmp(reg->name, name) == 0)
			return reg;
	}
	return NULL;
}

size_t vmm_register_size(const char *name)
{
	const struct cpu_register *reg = register_find(name);

	return reg ? reg->size : 0;
}

static int check_register(const struct cpu_register *reg, const char *name, size_t size)
{
	if (!reg)
		return error_set(api_error(), -ENOENT,
				 "there is no register '%.64s'\nvmm_register_name() lists them",
				 name);
	if (size < reg->size)
		return error_set(api_error(), -EINVAL, "%s has %u bytes, which do not fit in %zu",
				 name, reg->size, size);
	return 0;
}

int vmm_get_register(struct vmm *vm, size_t vcpu, const char *name, void *value, size_t size)
{
	const struct cpu_register *reg = register_find(name);
	int ret = check_register(reg, name, size) ?: inspect_begin(vm, vcpu, api_error());

	if (ret < 0)
		return ret;
	memset(value, 0, size);
	ret = arch_get_register(&vm->machine, &vm->machine.vcpus[vcpu], reg, value, api_error());
	inspect_end(vm);
	return ret < 0 ? error_wrap(api_error(), ret, "cannot read %s", name) : 0;
}

int vmm_set_register(struct vmm *vm, size_t vcpu, const char *name, const void *value, size_t size)
{
	const struct cpu_register *reg = register_find(name);
	int ret = check_register(reg, name, size);

	if (ret == 0 && vm->config.sandbox && !vm->debugger)
		return error_set(api_error(), -EPERM,
				 "the sandbox lets no register be changed\n"
				 "call vmm_enable_debug() before vmm_start()");
	ret = ret ?: inspect_begin(vm, vcpu, api_error());
	if (ret < 0)
		return ret;
	ret = arch_set_register(&vm->machine, &vm->machine.vcpus[vcpu], reg, value, api_error());
	inspect_end(vm);
	return ret < 0 ? error_wrap(api_error(), ret, "cannot change %s", name) : 0;
}

int vmm_translate(struct vmm *vm, size_t vcpu, uint64_t address, uint64_t *physical)
{
	int ret = inspect_begin(vm, vcpu, api_error());
	struct cpu_mmu mmu;

	if (ret < 0)
		return ret;
	ret = address_space_read(&mmu, &vm->machine, &vm->machine.vcpus[vcpu], api_error());
	if (ret == 0 && !address_space_translate(&mmu, address, physical))
		ret = error_set(api_error(), -EFAULT, "vCPU %zu has no RAM at %#" PRIx64, vcpu,
				address);
	inspect_end(vm);
	return ret;
}

int vmm_find_kernel(struct vmm *vm, uint64_t *start, uint64_t *offset)
{
	const struct guest_memory *memory = &vm->machine.memory;
	struct kernel_place place = vm->machine.kernel_place;
	int ret = inspect_begin(vm, 0, api_error());
	struct vmcoreinfo info;
	struct cpu_mmu mmu;

	if (ret < 0)
		return ret;
	ret = address_space_of_kernel(&mmu, &vm->machine, api_error());
	if (ret == 0 &&
	    vmcoreinfo_find(&info, &mmu, &(struct file_part){ memory->fd, 0, memory->size }))
		vmcoreinfo_place(&info, &place);
	inspect_end(vm);
	if (ret == 0 && !place.start)
		return error_set(api_error(), -ENODATA,
				 "the guest has not said where its kernel is\n"
				 "Linux does that early in its boot, if it has CONFIG_VMCORE_INFO");
	*start = place.start;
	*offset = place.offset;
	return ret;
}

int vmm_send_nmi(struct vmm *vm, size_t vcpu)
{
	int ret = inspect_begin(vm, vcpu, api_error());

	if (ret < 0)
		return ret;
	if (vm->run.stopped)
		ret = error_set(api_error(), -ESHUTDOWN, "the VM has stopped");
	else
		ret = arch_send_nmi(&vm->machine.vcpus[vcpu], api_error());
	inspect_end(vm);
	return ret;
}
