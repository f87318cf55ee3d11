// SPDX-License-Identifier: Apache-2.0
/*
 * KVM has no exit for RDPMC: without a PMU of its own it injects #GP. So the model meets the vCPU
 * at the first instruction of the guest's #GP handler.
 *
 * A debug breakpoint there would take the guest's debug registers, and under QEMU 7.2's emulated
 * SVM neither that nor INT3 causes an exit. An OUT does on every host. It takes the place of the
 * handler's ENDBR64, which does nothing on a CPU without IBT, so a true fault simply goes on.
 */
#include "arch/x86/pebs/rdpmc.h"

#define GP_VECTOR    13
#define GATE_PRESENT BIT(15)

/* What IRET loads in 64-bit mode, less RF. VMX refuses to enter a guest with a reserved bit. */
#define RFLAGS_RESTORED UINT64_C(0x3c7fd5)
#define RFLAGS_FIXED	BIT(1)

static const uint8_t endbr64[] = { 0xf3, 0x0f, 0x1e, 0xfa };
static const uint8_t trap[] = { 0xe6, RDPMC_TRAP_PORT, 0x66, 0x90 }; /* out %al, $PORT; nop */
static const uint8_t rdpmc[] = { 0x0f, 0x33 };

struct idt_gate {
	uint16_t offset_low, selector, attributes, offset_middle;
	uint32_t offset_high, reserved;
};

struct fault_frame {
	uint64_t error_code, rip, cs, rflags, rsp, ss;
};

enum site {
	SITE_NONE,
	SITE_FREE,
	SITE_PLANTED,
};

static enum site find_site(struct mmu_view *view, const struct x86_mmu *mmu, struct guest_range idt,
			   uint64_t *handler)
{
	uint8_t code[sizeof(trap)];
	struct idt_gate gate;

	if (idt.size < (GP_VECTOR + 1) * sizeof(gate) ||
	    !mmu_view_read(view, mmu, idt.start + GP_VECTOR * sizeof(gate), &gate, sizeof(gate)) ||
	    !(gate.attributes & GATE_PRESENT))
		return SITE_NONE;
	*handler = (uint64_t)gate.offset_high << 32 | (uint64_t)gate.offset_middle << 16 |
		   gate.offset_low;
	if (!mmu_view_read(view, mmu, *handler, code, sizeof(code)))
		return SITE_NONE;
	if (memcmp(code, endbr64, sizeof(code)) == 0)
		return SITE_FREE;
	return memcmp(code, trap, sizeof(code)) == 0 ? SITE_PLANTED : SITE_NONE;
}

bool rdpmc_can_trap(struct mmu_view *view, const struct x86_mmu *mmu, struct guest_range idt)
{
	uint64_t handler;

	return find_site(view, mmu, idt, &handler) != SITE_NONE;
}

bool rdpmc_plant_trap(struct mmu_view *view, const struct x86_mmu *mmu, struct guest_range idt)
{
	uint64_t handler;
	enum site site = find_site(view, mmu, idt, &handler);

	if (site == SITE_FREE)
		return mmu_view_write(view, mmu, handler, trap, sizeof(trap));
	return site == SITE_PLANTED;
}

bool rdpmc_emulate(struct mmu_view *view, const struct x86_mmu *mmu, const struct pebs_pmu *pmu,
		   struct rdpmc_registers *registers)
{
	uint8_t code[sizeof(rdpmc)];
	struct fault_frame frame;
	uint64_t value;

	/* With CS the same, no segment has to be loaded on the way back. */
	if (!mmu_view_read(view, mmu, registers->rsp, &frame, sizeof(frame)) ||
	    frame.error_code != 0 || (uint16_t)frame.cs != registers->cs ||
	    !mmu_view_read(view, mmu, frame.rip, code, sizeof(code)) ||
	    memcmp(code, rdpmc, sizeof(code)) != 0 ||
	    !pebs_pmu_rdpmc(pmu, (uint32_t)registers->rcx, &value))
		return false;

	registers->rax = (uint32_t)value;
	registers->rdx = value >> 32;
	registers->rip = frame.rip + sizeof(rdpmc);
	registers->rsp = frame.rsp;
	registers->rflags = (frame.rflags & RFLAGS_RESTORED) | RFLAGS_FIXED;
	return true;
}
