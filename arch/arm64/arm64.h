/* SPDX-License-Identifier: Apache-2.0 */
/* What the parts of the arm64 machine that talk to KVM share. */
#ifndef ARCH_ARM64_ARM64_H
#define ARCH_ARM64_ARM64_H

#include "arch/arm64/image.h"
#include "arch/arm64/layout.h"
#include "arch/arm64/spe/buffer.h"
#include "arch/common/host_pmu.h"
#include "arch/common/machine.h"
#include "arch/common/virtio.h"
#include "devices/pl031.h"
#include "devices/pl061.h"

struct arch_machine {
	struct kvm_vcpu_init cpu_type;
	int gic_fd;
	int its_fd;
	bool gicv3;
	struct pl031 rtc;
	struct pl061 gpio;
	struct host_pmu host_pmu;
	struct host_pmu host_spe;
	struct spe_buffer *spe_buffers;
	struct kvm_reg_list *registers; /* of a vCPU, once they have been saved */
};

struct boot_files {
	struct file_data kernel;
	struct file_data initrd;
	struct arm64_image image;
};

/* boot.c */
int boot_files_load(struct machine *machine, struct boot_files *files, struct error *err);
int boot_guest(struct machine *machine, const struct boot_files *files, struct error *err);

/* cpu.c */
#define CORE_REG(name)                                         \
	(KVM_REG_ARM64 | KVM_REG_SIZE_U64 | KVM_REG_ARM_CORE | \
	 offsetof(struct kvm_regs, name) / sizeof(uint32_t))
#define MIDR_EL1  ARM64_SYS_REG(3, 0, 0, 0, 0)
#define MPIDR_EL1 ARM64_SYS_REG(3, 0, 0, 0, 5)

int cpus_init(struct machine *machine, struct error *err);
int cpu_reset(const struct machine *machine, const struct kvm_vcpu *vcpu, struct error *err);
int cpu_get_register(const struct kvm_vcpu *vcpu, uint64_t id, uint64_t *value, struct error *err);
int cpu_set_register(const struct kvm_vcpu *vcpu, uint64_t id, uint64_t value, struct error *err);
/* Set an attribute to the same value on every vCPU. */
int cpus_set_attribute(const struct machine *machine, uint32_t group, uint64_t attribute,
		       const void *value, struct error *err);

/* gic.c: create comes before the vCPUs, and finish after all that uses an interrupt. */
int gic_create(struct machine *machine, struct error *err);
int gic_finish(struct machine *machine, struct error *err);
/* KVM numbers the shared interrupts from 0. */
struct irq_line gic_line(struct machine *machine, unsigned int spi);
int gic_add_routes(struct kvm_routes *routes, struct error *err);

/* cpu_state.c and gic_state.c */
void cpu_snapshot(struct machine *machine, const struct kvm_vcpu *vcpu, struct state_io *io);
void gic_snapshot(const struct machine *machine, struct state_io *io);
/* Sets a bit in @active for each of the vCPU's private interrupts that is. */
int gic_get_active(const struct machine *machine, const struct kvm_vcpu *vcpu, uint32_t *active,
		   struct error *err);

/* pmu.c and spe.c: choose comes first, configure before gic_finish(), and finish after it. */
int pmu_choose(struct machine *machine, struct error *err);
int pmu_configure(struct machine *machine, struct error *err);
int pmu_finish(struct machine *machine, struct error *err);
/* Keep the vCPUs on the CPUs of @pmu, for which host_pmu_choose() returned 0 or -ENXIO. */
int pmu_narrow_affinity(struct machine *machine, const struct host_pmu *pmu, struct error *err);

int spe_choose(struct machine *machine, struct error *err);
int spe_configure(struct machine *machine, struct error *err);
int spe_finish(struct machine *machine, struct error *err);
void spe_handle_exit(struct machine *machine, const struct kvm_vcpu *vcpu);

#endif
