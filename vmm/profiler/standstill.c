// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/standstill.h"

#include "vmm/profiler/feed.h"

#define PATIENCE_MS 5000

/* The stacks of interrupts are no larger than a task's, and a task's is seldom larger than this. */
#define MAX_COPY (64 * KiB)

/* x86-64's gate for page faults, which has its handler's address in three pieces */
#define PAGE_FAULT_GATE (14 * 16)
#define GATE_SIZE	16

struct names {
	const char *pc, *sp, *fp, *control, *vectors;
};

static const struct names x86_names = { "rip", "rsp", "rbp", "cr4", "idtr_base" };
static const struct names arm64_names = { "pc", "sp", "x29", "tcr_el1", "vbar_el1" };

/* 0 if there is no such register. */
static uint64_t get(struct vmm *vm, size_t vcpu, const char *name)
{
	uint64_t value;

	return vmm_get_register(vm, vcpu, name, &value, sizeof(value)) == 0 ? value : 0;
}

static void find_hint(struct vmm *vm, const struct names *names, struct sample_record *sample)
{
	struct kernel_hint hint = { sample->machine, get(vm, sample->vcpu, names->control),
				    get(vm, sample->vcpu, names->vectors) };
	uint8_t gate[GATE_SIZE];

	if (hint.machine == EM_X86_64) {
		if (vmm_translate(vm, sample->vcpu, hint.virtual + PAGE_FAULT_GATE,
				  &hint.physical) < 0 ||
		    vmm_read_memory(vm, hint.physical, gate, sizeof(gate)) < 0)
			return;
		hint.virtual = load_le(gate, 2) | load_le(gate + 6, 6) << 16;
	}
	if (vmm_translate(vm, sample->vcpu, hint.virtual, &hint.physical) == 0)
		sample->hint = hint;
}

static void copy_stack(const struct linux_view *view, uint64_t address, struct buffer *batch)
{
	size_t size = min_u64(view->layout.stack_size, MAX_COPY);
	struct memory_record *copy = record_reserve(batch, RECORD_MEMORY, sizeof(*copy) + size);

	if (!copy)
		return;
	copy->address = address;
	size = guest_read(&view->access, view->layout.paging, address, copy->bytes, size);
	record_trim(batch, copy, sizeof(*copy) + size);
}

static void find_task(struct vmm *vm, const struct names *names, const struct linux_layout *layout,
		      struct sample_record *sample, struct buffer *batch)
{
	const struct linux_view view = { feed_access(vm), *layout };
	uint64_t pc = get(vm, sample->vcpu, names->pc), sp;

	sample->has_task =
		linux_read_task(&view, linux_current_task(&view, sample->vcpu), &sample->task);
	if (!sample->has_task || !is_kernel_address(pc))
		return;
	sp = get(vm, sample->vcpu, names->sp);
	sample->kernel.pc = pc;
	register_set(&sample->kernel, stack_pointer(sample->machine), sp);
	register_set(&sample->kernel, frame_pointer(sample->machine),
		     get(vm, sample->vcpu, names->fp));
	if (sample->machine == EM_AARCH64)
		register_set(&sample->kernel, ARM64_LR, get(vm, sample->vcpu, "x30"));
	copy_stack(&view, sample->task.stack, batch);
	if (sp - sample->task.stack >= layout->stack_size)
		copy_stack(&view, sp, batch);
}

static bool sample_all(struct vmm *vm, const struct linux_layout *layout, struct buffer *batch)
{
	const struct names *names = vmm_register_size(x86_names.pc) ? &x86_names : &arm64_names;
	uint64_t count = 0;

	vmm_get_option(vm, "cpus", &count);
	for (uint32_t vcpu = 0; vcpu < count; vcpu++) {
		struct sample_record sample = { .vcpu = vcpu,
						.machine = names == &x86_names ? EM_X86_64 :
										 EM_AARCH64 };

		if (layout)
			find_task(vm, names, layout, &sample, batch);
		else
			find_hint(vm, names, &sample);
		if (!record_add(batch, RECORD_SAMPLE, &sample, sizeof(sample)))
			return false;
	}
	return true;
}

void standstill_sample(struct vmm *vm, const struct linux_layout *layout, struct buffer *batch)
{
	bool was_running = vmm_get_state(vm) == VMM_STATE_RUNNING;

	if ((was_running && vmm_pause(vm, PATIENCE_MS) < 0) || !sample_all(vm, layout, batch))
		batch->size = 0;
	if (was_running)
		vmm_resume(vm);
}
