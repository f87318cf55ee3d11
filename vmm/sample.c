// SPDX-License-Identifier: Apache-2.0
/* What an embedder can ask of a sample, and of the page tables that a sample leads to. */
#include "vmm/vm.h"

static int not_ram(void)
{
	return error_set(api_error(), -EFAULT, "the guest has no RAM at that address");
}

uint64_t vmm_sample_get(const struct vmm_sample *sample, enum vmm_sample_field field)
{
	static const enum vmm_sample_mode modes[] = {
		[CPU_USER] = VMM_SAMPLE_MODE_USER,
		[CPU_KERNEL] = VMM_SAMPLE_MODE_KERNEL,
		[CPU_IDLE] = VMM_SAMPLE_MODE_IDLE,
	};
	const struct cpu_registers *registers = &sample->cpu->registers;
	uint64_t vectors;

	switch (field) {
	case VMM_SAMPLE_VCPU:
		return sample->thread->vcpu->id;
	case VMM_SAMPLE_MODE:
		return modes[sample->cpu->mode];
	case VMM_SAMPLE_ADDRESS_SPACE:
		return sample->cpu->address_space;
	case VMM_SAMPLE_LINK:
		return sample->cpu->link;
	case VMM_SAMPLE_MACHINE:
		return sample->cpu->machine;
	case VMM_SAMPLE_PAGING:
		return sample->cpu->paging;
	case VMM_SAMPLE_VECTORS:
		return registers->read(registers->cpu, CPU_VECTORS, &vectors) ? vectors : 0;
	default:
		return 0;
	}
}

size_t vmm_sample_stack(const struct vmm_sample *sample, const uint64_t **addresses)
{
	*addresses = sample->cpu->stack;
	return sample->cpu->depth;
}

int vmm_sample_translate(const struct vmm_sample *sample, uint64_t address, uint64_t *physical)
{
	if (!virtual_translate(&sample->cpu->view, address, physical))
		return not_ram();
	return 0;
}

int vmm_sample_register(const struct vmm_sample *sample, unsigned int number, uint64_t *value)
{
	const struct cpu_registers *registers = &sample->cpu->registers;

	if (number == CPU_VECTORS || !registers->read(registers->cpu, number, value))
		return error_set(api_error(), -ENOENT, "a sample has no register %u", number);
	return 0;
}

int vmm_walk_tables(struct vmm *vm, uint64_t paging, uint64_t table, uint64_t address,
		    uint64_t *physical)
{
	int ret = api_require_started(vm);

	if (ret == 0 && !arch_walk_tables(&vm->machine.memory, paging, table, address, physical))
		return not_ram();
	return ret;
}
