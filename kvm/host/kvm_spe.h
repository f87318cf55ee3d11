/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * KVM/arm64: the Statistical Profiling Extension, with the buffer pinned by
 * userspace. See Documentation/virt/kvm/arm/spe.rst.
 */
#ifndef _UAPI_LINUX_KVM_SPE_H
#define _UAPI_LINUX_KVM_SPE_H

#include <linux/kvm.h>
#include <linux/types.h>

/* KVM_CHECK_EXTENSION returns the ABI version, or 0 if guests cannot have SPE. */
#define KVM_CAP_ARM_SPE_PIN		0x5350
#define KVM_ARM_SPE_PIN_VERSION		2

/* Feature bit for KVM_ARM_VCPU_INIT */
#define KVM_ARM_VCPU_SPE		10

/* vCPU attribute group */
#define KVM_ARM_VCPU_SPE_CTRL		3
#define   KVM_ARM_VCPU_SPE_IRQ		0
#define   KVM_ARM_VCPU_SPE_ID		1
#define   KVM_ARM_VCPU_SPE_INIT		2

/* The guest's buffer is enabled and has no hardware limit. */
#define KVM_EXIT_ARM_SPE_BUFFER		0x5350

/* Lives KVM_ARM_SPE_RUN_OFFSET bytes into kvm_run.s.padding. */
struct kvm_arm_spe_run {
	/* Written by KVM, current even while the vCPU runs */
	__u32 enabled;		/* PMBLIMITR.E && !PMBSR.S, and not in discard mode */
	__u32 max_record;	/* bytes that a limit must leave after the pointer */
	__u64 faults;		/* stage 2 faults taken by the buffer so far */

	/* Written by KVM for KVM_EXIT_ARM_SPE_BUFFER */
	__u64 event;		/* PMBSR of an event kept from the guest, or 0 */
	__u64 pmblimitr;
	__u64 pmbptr;
	__u64 sctlr;
	__u64 tcr;
	__u64 ttbr0;
	__u64 ttbr1;

	/* Written by KVM, current even while the vCPU runs. Since version 2. */
#define KVM_ARM_SPE_NO_READ_ONLY	(1U << 0)	/* every fault maps for write */
	__u64 flags;
	__u64 enables;		/* times that enabled has gone from 0 to 1 */
	__u64 sampled_ns;	/* guest time with sampling on */
	__u64 missed_ns;	/* guest time with sampling held or paused */
	__u64 reserved[3];

	/* Written by userspace, consumed by the next KVM_RUN */
#define KVM_ARM_SPE_ANSWER_NONE		0	/* ask again */
#define KVM_ARM_SPE_ANSWER_LIMIT	1	/* value is the hardware limit */
#define KVM_ARM_SPE_ANSWER_SYNDROME	2	/* value is the guest's PMBSR */
#define KVM_ARM_SPE_ANSWER_GRANT	3	/* a limit that outlives a disable */
#define KVM_ARM_SPE_ANSWER_HOLD		4	/* neither sample this buffer nor ask again */
#define KVM_ARM_SPE_ANSWER_ALL		5	/* sample any buffer up to its own limit */
	__u64 answer;
	__u64 value;
};

#define KVM_ARM_SPE_RUN_OFFSET		1024

/* Guest-physical, aligned to the host's page size */
struct kvm_arm_spe_range {
	__u64 gpa;
	__u64 size;
};

#define KVM_ARM_SPE_MAX_RANGES		1024

struct kvm_arm_spe_pins {
	__u64 ranges;		/* address of nr_ranges struct kvm_arm_spe_range */
	__u32 nr_ranges;
	/* KVM_ARM_SPE_UNPIN: first end the limit, grant or hold of vcpu_id. */
#define KVM_ARM_SPE_UNPIN_REVOKE	(1U << 0)
	__u32 flags;
	__u32 vcpu_id;
	__u32 reserved[3];
};

/* VM ioctls */
#define KVM_ARM_SPE_PIN			_IOW(KVMIO, 0x2e, struct kvm_arm_spe_pins)
#define KVM_ARM_SPE_UNPIN		_IOW(KVMIO, 0x2f, struct kvm_arm_spe_pins)

#endif /* _UAPI_LINUX_KVM_SPE_H */
