// SPDX-License-Identifier: Apache-2.0
/* A vCPU's registers and memory, for the walk of its stack on both architectures. */
#include "arch/arm64/unwind.h"
#include "arch/x86/unwind.h"
#include "fuzz.h"

#define RAM_SIZE (64 * KiB)

/* Mostly in RAM, where something can come of it. */
static uint64_t draw_address(struct fuzz_input *input)
{
	switch (fuzz_below(input, 4)) {
	case 0:
		return fuzz_u64(input);
	case 1:
		return fuzz_u16(input) | ~(RAM_SIZE - 1);
	default:
		return fuzz_u16(input);
	}
}

static void check_translation(const struct virtual_memory *view, uint64_t address)
{
	struct footprint footprint = { 0 };
	struct page_table table;
	uint64_t gpa;
	bool is_ram = virtual_translate(view, address, &gpa);

	if (view->find_table(view->mmu, address, &table))
		fuzz_require(footprint_walk(&footprint, view->memory, &table,
					    (struct guest_range){ address, 1 }, 12) == 0);
	fuzz_require(is_ram == (footprint.size == 1));
	fuzz_require(!is_ram ||
		     gpa == (footprint.pages[footprint.nr_pages - 1].frame << 12 | address % 4096));
	footprint_free(&footprint);
}

static void check(const struct cpu_sample *sample, uint64_t pc)
{
	fuzz_require(sample->depth >= 1 && sample->depth <= SAMPLE_MAX_DEPTH);
	fuzz_require(sample->stack[0] == pc);
	fuzz_require(sample->mode != CPU_IDLE || (sample->depth == 1 && !sample->link));
	for (size_t i = 0; i < sample->depth; i++) {
		fuzz_require(sample->stack[i] >> 63 == pc >> 63);
		check_translation(&sample->view, sample->stack[i]);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct fuzz_input input = { data, size };
	auto_free uint8_t *ram = calloc(1, RAM_SIZE);
	const struct guest_memory memory = { { { 0, RAM_SIZE, ram } }, 1, RAM_SIZE };
	struct arm64_context arm64 = { &memory };
	struct x86_context x86 = { { &memory } };
	uint8_t flags = fuzz_u8(&input);
	struct cpu_sample sample;

	fuzz_require(ram);
	x86.rip = arm64.pc = draw_address(&input);
	x86.rbp = arm64.fp = draw_address(&input);
	x86.rsp = arm64.lr = draw_address(&input);
	x86.mmu.cr3 = arm64.mmu.ttbr0 = draw_address(&input);
	x86.mmu.cr4 = arm64.mmu.ttbr1 = draw_address(&input);
	x86.mmu.efer = arm64.mmu.tcr = fuzz_u64(&input);
	x86.mmu.cr0 = arm64.mmu.sctlr = fuzz_u32(&input);
	x86.user = flags & 0x20;
	x86.is_64 = flags & 0x40;
	x86.halted = arm64.powered_off = flags == 0xff;
	arm64.pstate = flags;

	/* Runs of words, each a step from the last, so that long chains are within reach */
	while (input.size) {
		uint64_t at = fuzz_u16(&input), word = draw_address(&input), step = fuzz_u8(&input);

		for (unsigned int count = fuzz_u8(&input) + 1U; count && at <= RAM_SIZE - 8;
		     count--, at += step, word += step)
			store_le(ram + at, 8, word);
	}
	x86_unwind(&x86, &sample);
	check(&sample, x86.rip);
	arm64_unwind(&arm64, &sample);
	check(&sample, arm64.pc);
	return 0;
}
