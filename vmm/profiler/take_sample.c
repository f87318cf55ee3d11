// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/take_sample.h"

#include "base/loop.h"

/* arm64 has an ioctl for each register, and its tables all but never need the others. */
static void read_registers(const struct vmm_sample *sample, uint64_t machine,
			   struct registers *registers)
{
	const unsigned int first = machine == EM_X86_64 ? 0 : ARM64_FP;
	const unsigned int end = machine == EM_X86_64 ? X86_NR_REGISTERS : NR_REGISTERS;
	uint64_t value;

	for (unsigned int number = first; number < end; number++) {
		if (vmm_sample_register(sample, number, &value) == 0)
			register_set(registers, number, value);
	}
}

static bool try_hint(const struct vmm_sample *sample, uint64_t address, struct kernel_hint *hint)
{
	if (!is_kernel_address(address) ||
	    vmm_sample_translate(sample, address, &hint->physical) < 0)
		return false;
	hint->virtual = address;
	return true;
}

/* A PC may be in a module, but those are seldom whole large pages from their physical address. */
static struct kernel_hint find_hint(const struct vmm_sample *sample,
				    const struct sample_record *record, uint64_t pc)
{
	const bool is_x86 = record->machine == EM_X86_64 || record->machine == EM_386;
	struct kernel_hint hint = { is_x86 ? EM_X86_64 : EM_AARCH64, record->control };

	if ((try_hint(sample, pc, &hint) && (pc - hint.physical) % KASLR_ALIGNMENT == 0) ||
	    try_hint(sample, vmm_sample_get(sample, VMM_SAMPLE_VECTORS), &hint))
		return hint;
	return (struct kernel_hint){ 0 };
}

static struct chain_entry identify(const struct capture *capture, const struct vmm_sample *sample,
				   uint64_t address)
{
	const struct guest_access *access = &capture->view.access;
	uint8_t block[CODE_BLOCK_SIZE];
	uint64_t physical;

	if (vmm_sample_get(sample, VMM_SAMPLE_MODE) == VMM_SAMPLE_MODE_USER &&
	    vmm_sample_translate(sample, align_down(address, sizeof(block)), &physical) == 0 &&
	    access->read(access->opaque, physical, block, sizeof(block)))
		return (struct chain_entry){ address, code_hash(block, address) };
	return (struct chain_entry){ address };
}

/* A call can be the last instruction of its function, so callers are looked up a byte earlier. */
static void add_chain(struct capture *capture, const struct vmm_sample *sample,
		      struct sample_record *record)
{
	const uint64_t *addresses;
	size_t depth = vmm_sample_stack(sample, &addresses);
	struct chain_entry *chain =
		record_reserve(&capture->records, RECORD_CHAIN, depth * sizeof(*chain));

	for (size_t i = 0; chain && i < depth; i++)
		chain[i] = identify(capture, sample, addresses[i] - (i > 0));
	if (record->link.address)
		record->link = identify(capture, sample, record->link.address);
}

bool take_sample(struct capture *capture, const struct vmm_sample *sample)
{
	const uint64_t machine = capture->view.layout.machine;
	const uint64_t link = vmm_sample_get(sample, VMM_SAMPLE_LINK);
	struct sample_record record = {
		.time_ns = clock_now_ns(),
		.vcpu = (uint32_t)vmm_sample_get(sample, VMM_SAMPLE_VCPU),
		.mode = (uint8_t)vmm_sample_get(sample, VMM_SAMPLE_MODE),
		.machine = (uint16_t)vmm_sample_get(sample, VMM_SAMPLE_MACHINE),
		.control = vmm_sample_get(sample, VMM_SAMPLE_PAGING),
		.address_space = vmm_sample_get(sample, VMM_SAMPLE_ADDRESS_SPACE),
		.link.address = link ? link - 1 : 0,
	};
	const bool is_busy = record.mode != VMM_SAMPLE_MODE_IDLE;
	struct registers *registers =
		record.mode == VMM_SAMPLE_MODE_USER ? &record.user : &record.kernel;
	const uint64_t *pc;

	capture->records.size = 0;
	vmm_sample_stack(sample, &pc);
	registers->pc = *pc;
	if (!machine) {
		record.hint = find_hint(sample, &record, *pc);
	} else if (is_busy) {
		read_registers(sample, machine, registers);
		capture_sample(capture, &record);
	}
	if (is_busy && (!record.has_task || record.machine != machine))
		add_chain(capture, sample, &record);
	return record_add(&capture->records, RECORD_SAMPLE, &record, sizeof(record));
}
