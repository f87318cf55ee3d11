// SPDX-License-Identifier: Apache-2.0
/*
 * The GIC in a snapshot: the values of the registers in these tables, in order. The levels of its
 * input lines are left out, since whoever owns a line drives it again.
 */
#include "arch/arm64/arm64.h"

#define GICD_CTLR	0x0000
#define GICD_IIDR	0x0008
#define GICD_IGROUPR	0x0080
#define GICD_ISENABLER	0x0100
#define GICD_ICENABLER	0x0180
#define GICD_ISPENDR	0x0200
#define GICD_ICPENDR	0x0280
#define GICD_ISACTIVER	0x0300
#define GICD_ICACTIVER	0x0380
#define GICD_IPRIORITYR 0x0400
#define GICD_ITARGETSR	0x0800
#define GICD_ICFGR	0x0c00
#define GICD_CPENDSGIR	0x0f10
#define GICD_SPENDSGIR	0x0f20
#define GICD_IROUTER	0x6000

#define GICR_CTLR      0x0000
#define GICR_PROPBASER 0x0070
#define GICR_PENDBASER 0x0078
#define GICR_SGI_BASE  0x10000

#define GICC_CTLR 0x00
#define GICC_PMR  0x04
#define GICC_BPR  0x08
#define GICC_ABPR 0x1c
#define GICC_APR  0xd0

#define GITS_CTLR    0x000
#define GITS_IIDR    0x004
#define GITS_CBASER  0x080
#define GITS_CWRITER 0x088
#define GITS_CREADR  0x090
#define GITS_BASER   0x100

#define ICC(crn, crm, op2) (ARM64_SYS_REG(3, 0, crn, crm, op2) & KVM_DEV_ARM_VGIC_SYSREG_INSTR_MASK)
#define ICC_PMR_EL1	   ICC(4, 6, 0)
#define ICC_BPR0_EL1	   ICC(12, 8, 3)
#define ICC_AP0R0_EL1	   ICC(12, 8, 4)
#define ICC_AP1R0_EL1	   ICC(12, 9, 0)
#define ICC_BPR1_EL1	   ICC(12, 12, 3)
#define ICC_CTLR_EL1	   ICC(12, 12, 4)
#define ICC_SRE_EL1	   ICC(12, 12, 5)
#define ICC_IGRPEN0_EL1	   ICC(12, 12, 6)
#define ICC_IGRPEN1_EL1	   ICC(12, 12, 7)

#define ICC_CTLR_PRIBITS GENMASK(10, 8)

/* One of KVM's groups of registers, as one vCPU sees it. */
struct frame {
	struct state_io *io;
	int fd;
	uint32_t group;
	uint64_t base; /* the vCPU, and an offset */
	size_t width;
};

static void put(const struct frame *frame, uint64_t offset, uint64_t value)
{
	struct state_io *io = frame->io;

	if (state_is_loaded(io))
		state_keep(io, kvm_set_attribute(frame->fd, frame->group, frame->base + offset,
						 &value, io->err));
}

/* Save a register, or return what was saved of it. */
static uint64_t fetch(const struct frame *frame, uint64_t offset)
{
	struct state_io *io = frame->io;
	uint64_t value = 0;

	if (state_is_saving(io))
		state_keep(io, kvm_get_attribute(frame->fd, frame->group, frame->base + offset,
						 &value, io->err));
	return state_value(io, frame->width, value);
}

static void snapshot_range(const struct frame *frame, uint64_t offset, size_t size)
{
	for (uint64_t at = offset; at < offset + size; at += frame->width)
		put(frame, at, fetch(frame, at));
}

static void snapshot_one(const struct frame *frame, uint64_t offset)
{
	snapshot_range(frame, offset, frame->width);
}

/* Bits that are set through one register, and cleared through another. */
static void snapshot_pair(const struct frame *frame, uint64_t set, uint64_t clear, size_t size)
{
	for (uint64_t at = 0; at < size; at += frame->width) {
		put(frame, clear + at, UINT32_MAX);
		snapshot_one(frame, set + at);
	}
}

/* What both versions have for each interrupt from @first up to @end. */
static void snapshot_interrupts(const struct frame *frame, size_t first, size_t end)
{
	size_t at = first / 8, size = (end - first) / 8;

	snapshot_range(frame, GICD_IGROUPR + at, size);
	snapshot_range(frame, GICD_ICFGR + 2 * at, 2 * size);
	snapshot_range(frame, GICD_IPRIORITYR + 8 * at, 8 * size);
	snapshot_pair(frame, GICD_ISENABLER + at, GICD_ICENABLER + at, size);
	snapshot_pair(frame, GICD_ISPENDR + at, GICD_ICPENDR + at, size);
	snapshot_pair(frame, GICD_ISACTIVER + at, GICD_ICACTIVER + at, size);
}

static void control(int fd, uint64_t action, struct state_io *io)
{
	state_keep(io, kvm_set_attribute(fd, KVM_DEV_ARM_VGIC_GRP_CTRL, action, NULL, io->err));
}

static void snapshot_v2_cpu(const struct frame *distributor, uint64_t id)
{
	struct frame frame = *distributor;

	frame.base = id << KVM_DEV_ARM_VGIC_CPUID_SHIFT;
	snapshot_interrupts(&frame, 0, FIRST_SPI);
	snapshot_pair(&frame, GICD_SPENDSGIR, GICD_CPENDSGIR, FIRST_PPI);

	frame.group = KVM_DEV_ARM_VGIC_GRP_CPU_REGS;
	snapshot_one(&frame, GICC_CTLR);
	snapshot_one(&frame, GICC_PMR);
	snapshot_one(&frame, GICC_BPR);
	snapshot_one(&frame, GICC_ABPR);
	snapshot_range(&frame, GICC_APR, 16);
}

static void snapshot_v3_interface(const struct frame *frame)
{
	static const uint64_t plain[] = { ICC_SRE_EL1,	ICC_PMR_EL1,	 ICC_BPR0_EL1,
					  ICC_BPR1_EL1, ICC_IGRPEN0_EL1, ICC_IGRPEN1_EL1 };
	uint64_t ctlr = fetch(frame, ICC_CTLR_EL1);
	uint64_t priority_bits = FIELD_GET(ICC_CTLR_PRIBITS, ctlr) + 1;

	put(frame, ICC_CTLR_EL1, ctlr);
	for (size_t i = 0; i < ARRAY_SIZE(plain); i++)
		snapshot_one(frame, plain[i]);
	/* A bit for each level of preemption, of which there are 32 to 128 */
	for (uint64_t i = 0; i < (priority_bits < 6 ? 1U : priority_bits == 6 ? 2U : 4U); i++) {
		snapshot_one(frame, ICC_AP0R0_EL1 + i);
		snapshot_one(frame, ICC_AP1R0_EL1 + i);
	}
}

/* How a GICv3's attributes name @vcpu */
static int get_affinity(const struct kvm_vcpu *vcpu, uint64_t *affinity, struct error *err)
{
	uint64_t mpidr;
	int ret = cpu_get_register(vcpu, MPIDR_EL1, &mpidr, err);

	*affinity = (FIELD_GET(GENMASK(39, 32), mpidr) << 24 | (mpidr & GENMASK(23, 0)))
		    << KVM_DEV_ARM_VGIC_V3_MPIDR_SHIFT;
	return ret;
}

static void snapshot_v3_cpu(const struct frame *distributor, const struct kvm_vcpu *vcpu)
{
	struct frame frame = *distributor;
	struct state_io *io = frame.io;
	uint64_t cpu = 0;

	if (!io->error)
		state_keep(io, get_affinity(vcpu, &cpu, io->err));

	frame.group = KVM_DEV_ARM_VGIC_GRP_REDIST_REGS;
	frame.base = cpu;
	/* The tables can be moved only while LPIs are off, which also drops those that are pending.
	 */
	put(&frame, GICR_CTLR, 0);
	snapshot_range(&frame, GICR_PROPBASER, 8);
	snapshot_range(&frame, GICR_PENDBASER, 8);
	snapshot_one(&frame, GICR_CTLR);
	frame.base = cpu + GICR_SGI_BASE;
	snapshot_interrupts(&frame, 0, FIRST_SPI);

	snapshot_v3_interface(
		&(struct frame){ io, frame.fd, KVM_DEV_ARM_VGIC_GRP_CPU_SYSREGS, cpu, 8 });
}

/* In the order of Documentation/virt/kvm/devices/arm-vgic-its.rst. Its tables are in guest RAM. */
static void snapshot_its(const struct arch_machine *arch, struct state_io *io)
{
	const struct frame its = { io, arch->its_fd, KVM_DEV_ARM_VGIC_GRP_ITS_REGS, 0, 8 };

	if (state_is_saving(io))
		control(its.fd, KVM_DEV_ARM_ITS_SAVE_TABLES, io);
	if (state_is_saving(io))
		control(arch->gic_fd, KVM_DEV_ARM_VGIC_SAVE_PENDING_TABLES, io);
	snapshot_one(&its, GITS_IIDR);
	snapshot_one(&its, GITS_CBASER);
	snapshot_one(&its, GITS_CREADR);
	snapshot_one(&its, GITS_CWRITER);
	snapshot_range(&its, GITS_BASER, 2 * its.width);
	if (state_is_loaded(io))
		control(its.fd, KVM_DEV_ARM_ITS_RESTORE_TABLES, io);
	snapshot_one(&its, GITS_CTLR);
}

void gic_snapshot(const struct machine *machine, struct state_io *io)
{
	const struct arch_machine *arch = machine->arch;
	const struct frame distributor = { io, arch->gic_fd, KVM_DEV_ARM_VGIC_GRP_DIST_REGS, 0, 4 };
	const size_t nr_spis = NR_INTIDS - FIRST_SPI;
	bool gicv3 = arch->gicv3, has_its = arch->its_fd >= 0;

	state_begin(io, "IRQS");
	state_bool(io, &gicv3);
	state_bool(io, &has_its);
	if (gicv3 != arch->gicv3 || has_its != (arch->its_fd >= 0))
		state_fail(io, -ENOEXEC,
			   "it was taken on a host with a GICv%d and %s ITS\n" OTHER_CPU_CURE,
			   gicv3 ? 3 : 2, has_its ? "an" : "no");
	if (state_is_loaded(io) && has_its && io->mode == STATE_REWIND)
		control(arch->its_fd, KVM_DEV_ARM_ITS_CTRL_RESET, io);

	snapshot_one(&distributor, GICD_IIDR);
	snapshot_one(&distributor, GICD_CTLR);
	if (gicv3)
		snapshot_range(&distributor, GICD_IROUTER + 8 * FIRST_SPI, 8 * nr_spis);
	else
		snapshot_range(&distributor, GICD_ITARGETSR + FIRST_SPI, nr_spis);
	snapshot_interrupts(&distributor, FIRST_SPI, NR_INTIDS);

	for (unsigned int i = 0; i < machine->config->cpus; i++) {
		if (gicv3)
			snapshot_v3_cpu(&distributor, &machine->vcpus[i]);
		else
			snapshot_v2_cpu(&distributor, i);
	}
	if (has_its)
		snapshot_its(arch, io);
	state_end(io);
}

int gic_get_active(const struct machine *machine, const struct kvm_vcpu *vcpu, uint32_t *active,
		   struct error *err)
{
	const struct arch_machine *arch = machine->arch;
	uint64_t cpu = (uint64_t)vcpu->id << KVM_DEV_ARM_VGIC_CPUID_SHIFT;

	if (!arch->gicv3)
		return kvm_get_attribute(arch->gic_fd, KVM_DEV_ARM_VGIC_GRP_DIST_REGS,
					 cpu + GICD_ISACTIVER, active, err);
	return get_affinity(vcpu, &cpu, err) ?:
		       kvm_get_attribute(arch->gic_fd, KVM_DEV_ARM_VGIC_GRP_REDIST_REGS,
					 cpu + GICR_SGI_BASE + GICD_ISACTIVER, active, err);
}
