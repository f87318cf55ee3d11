/* SPDX-License-Identifier: Apache-2.0 */
/* What the parts of the x86 machine that talk to KVM share. */
#ifndef ARCH_X86_X86_H
#define ARCH_X86_X86_H

#include "arch/common/host_pmu.h"
#include "arch/common/machine.h"
#include "arch/common/virtio.h"
#include "arch/x86/cpuid.h"
#include "arch/x86/image.h"
#include "arch/x86/layout.h"
#include "devices/cmos.h"
#include "devices/i8042.h"

/* Since Linux 6.11 */
#ifndef KVM_PRE_FAULT_MEMORY
#define KVM_CAP_PRE_FAULT_MEMORY 236
#define KVM_PRE_FAULT_MEMORY	 _IOWR(KVMIO, 0xd5, struct kvm_pre_fault_memory)
struct kvm_pre_fault_memory {
	uint64_t gpa, size, flags, padding[5];
};
#endif

struct arch_machine {
	struct cpuid supported; /* KVM_GET_SUPPORTED_CPUID, read before any step */
	struct bus ports;
	struct cmos cmos;
	struct pc_power power;
	struct pebs *pebs;     /* NULL without PEBS */
	struct msr_list *msrs; /* those to save, once that has been done */
	struct i8042 i8042;
	_Atomic uint8_t stopped_checks[X86_MAX_VCPUS]; /* see halt.c */
};

struct boot_files {
	struct file_data kernel;
	struct file_data initrd;
	struct x86_image image;
};

/* boot.c */
int boot_files_load(struct machine *machine, struct boot_files *files, struct error *err);
void boot_files_unload(struct boot_files *files);
int boot_guest(struct machine *machine, const struct boot_files *files, struct error *err);

/* entry.c: PVH and Multiboot are 32-bit with no paging, and the others are 64-bit. */
enum entry_mode {
	ENTRY_PVH,
	ENTRY_MULTIBOOT,
	ENTRY_4_LEVEL,
	ENTRY_5_LEVEL,
};

int entry_prepare(struct machine *machine, enum entry_mode mode, uint64_t address,
		  struct error *err);

/* dump.c: add the registers and the code at RIP to a message. */
void cpu_dump(const struct machine *machine, const struct kvm_vcpu *vcpu, struct error *err);

/* interrupts.c */
extern const struct bus_ops nmi_status_ops;

/* halt.c: after a kick, whether all vCPUs of a machine that is watched have stopped for good. */
int halt_watch(struct machine *machine, struct error *err);
bool halt_is_final(struct machine *machine, const struct kvm_vcpu *vcpu);

/* cpu.c */
int cpus_probe(struct machine *machine, struct error *err);
int cpus_init(struct machine *machine, struct error *err);
/* Whether the vCPUs, which have been set up, have five levels of page tables. */
bool cpus_have_la57(const struct machine *machine);
/* These return 0, -EPERM if KVM refuses the MSR or the value, or another error. */
int cpu_get_msr(int fd, uint32_t index, uint64_t *value, struct error *err);
int cpu_set_msr(const struct kvm_vcpu *vcpu, uint32_t index, uint64_t value, struct error *err);

/* clock_state.c and msr_state.c */
void clocks_snapshot(const struct machine *machine, struct state_io *io);
void msrs_snapshot(struct machine *machine, const struct kvm_vcpu *vcpu, struct state_io *io);

/* pmu.c: choose comes before the VM exists, and configure between it and the vCPUs. */
int pmu_choose(struct machine *machine, struct error *err);
int pmu_configure(struct machine *machine, struct error *err);
/* Whether the guest gets KVM's PMU. If not, that is disabled and hidden from CPUID. */
bool pmu_is_kvms(const struct machine *machine);
/* For a guest without --pebs. Follows KVM_SET_CPUID2. */
int pmu_hide_pebs(const struct kvm_vcpu *vcpu, struct error *err);

/* pebs.c: choose comes before the VM exists, and configure after the vCPUs are set up. */
int pebs_choose(struct machine *machine, struct error *err);
/* The last edit before KVM_SET_CPUID2. The debug store has been hidden. */
int pebs_edit_cpuid(const struct machine *machine, struct cpuid *cpuid, struct error *err);
/* Follows KVM_SET_CPUID2 and the machine's own MSRs. */
int pebs_init_vcpu(struct machine *machine, const struct kvm_vcpu *vcpu, struct error *err);
int pebs_configure(struct machine *machine, struct error *err);
/* Serve KVM_EXIT_X86_RDMSR or KVM_EXIT_X86_WRMSR, as arch_handle_exit() does. */
int pebs_handle_msr(struct machine *machine, const struct kvm_vcpu *vcpu, struct error *err);
void pebs_snapshot(struct machine *machine, const struct kvm_vcpu *vcpu, struct state_io *io);
/* Loaded registers have caused no exit, so pin for them now. */
int pebs_handle_load(struct machine *machine, const struct kvm_vcpu *vcpu, struct error *err);
void pebs_destroy(struct machine *machine);

/* pebs_model.c: these do nothing without the model. The first says if it served a KVM_EXIT_IO. */
bool pebs_handle_port(struct machine *machine, const struct kvm_vcpu *vcpu);
int pebs_handle_kick(struct machine *machine, const struct kvm_vcpu *vcpu, struct error *err);

#endif
