/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A VM on the host ABI of docs/host-abi.md, with no VMM in between. A process has one at a time,
 * and a thread one vCPU. The guest runs with its MMU off, so its addresses are guest-physical.
 */
#ifndef TESTS_GUESTS_HOST_ABI_VM_H
#define TESTS_GUESTS_HOST_ABI_VM_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"
#include "kvm/host/kvm_spe.h"

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

/* Aligned for huge pages, and far from where mmap() would fill a hole by itself */
#define HOST_RAM (1UL << 40)

#define PAGE	 page_size()
#define HUGE	 (512 * PAGE) /* a huge page, if pages have 4 KiB */
#define DOORBELL 0x1000UL     /* not RAM: the guest stores here when it is done */
#define GICD	 0x8000000UL
#define GICR	 0x80a0000UL
#define RAM	 0x40000000UL
#define RAM_SIZE (4 * HUGE)
#define BUF	 (RAM + HUGE)
#define BUF_SIZE (64 * PAGE)
#define BUF_END	 (BUF + BUF_SIZE)
#define PPI	 21
#define NOBODY	 65534

#define SCTLR	  ARM64_SYS_REG(3, 0, 1, 0, 0)
#define TTBR0	  ARM64_SYS_REG(3, 0, 2, 0, 0)
#define TTBR1	  ARM64_SYS_REG(3, 0, 2, 0, 1)
#define TCR	  ARM64_SYS_REG(3, 0, 2, 0, 2)
#define DFR0	  ARM64_SYS_REG(3, 0, 0, 5, 0)
#define PMSCR	  ARM64_SYS_REG(3, 0, 9, 9, 0)
#define PMSNEVFR  ARM64_SYS_REG(3, 0, 9, 9, 1)
#define PMSIRR	  ARM64_SYS_REG(3, 0, 9, 9, 3)
#define PMSEVFR	  ARM64_SYS_REG(3, 0, 9, 9, 5)
#define PMBLIMITR ARM64_SYS_REG(3, 0, 9, 10, 0)
#define PMBPTR	  ARM64_SYS_REG(3, 0, 9, 10, 1)
#define PMBSR	  ARM64_SYS_REG(3, 0, 9, 10, 3)
#define CORE(name) \
	(KVM_REG_ARM64 | KVM_REG_SIZE_U64 | KVM_REG_ARM_CORE | KVM_REG_ARM_CORE_REG(name))
#define X(n) (CORE(regs.regs[0]) + 2 * (n))

#define SCTLR_UCT	  (1UL << 15)
#define SCTLR_EE	  (1UL << 25)
#define PMSCR_E1SPE_CX	  0xaUL
#define PMBLIMITR_E	  1UL
#define PMBLIMITR_DISCARD 4UL
#define PMBSR_COLL	  0x10000UL
#define PMBSR_S		  0x20000UL
#define PMBSR_DL	  0x80000UL
#define PMBSR_FULL	  (PMBSR_S | 1)
#define PMBSR_REFUSED	  (PMBSR_S | PMBSR_DL)
#define PMBSR_EC(pmbsr)	  ((pmbsr) >> 26 & 0x3f)
#define PMSVER_1_2	  3
#define EC_STAGE2	  0x25

/* Turns of the guest's loop: enough for a few records, and until something stops it */
#define SHORT	100000UL
#define FOREVER (1UL << 40)

/*
 * guest_start enables the buffer at x1 with PMBLIMITR x2, and guest_restart disables it first.
 * guest_touch writes to each page from x1 to x8, and guest_peek reads them. Then all of them spin
 * x3 times, read PMBPTR, PMBSR, PMSCR and PMBIDR into x4 to x7, and ring the doorbell.
 * guest_switch puts the accesses of Linux's driver around its spin.
 */
extern const char guest_touch[], guest_peek[], guest_switch[], guest_restart[], guest_start[],
	guest_spin[], guest_end[];

extern int kvm, vm, spe_id;
extern _Thread_local int vcpu;
extern _Thread_local struct kvm_run *run;
extern _Thread_local volatile struct kvm_arm_spe_run *spe;

/* These three end the process if the call failed. */
#define must(call)	   must_at((long)(call), #call, __FILE__, __LINE__)
#define require(condition) must_at((condition) ? 0 : -1, #condition, __FILE__, __LINE__)
void *mapped(void *address);
int must_at(long ret, const char *what, const char *file, int line);

/* From the first line of the file that matches @format, or -1. */
long read_number(const char *path, const char *format);
/* VmPin, in bytes */
size_t pinned(void);
uint64_t page_size(void);
char *host(uint64_t gpa);
bool is_zero(const char *bytes, size_t size);

void open_kvm(void);
/* RAM in slot 0, with the guest's code at its start, and a vCPU that is not yet initialised */
void create_bare(void);
/* The same, ready to sample */
void create(void);
void destroy(void);
/* Make @fd this thread's vCPU, until leave_vcpu() closes it. */
void use_vcpu(int fd);
void leave_vcpu(void);
void create_gic(void);
void init_gic(void);

/* These return what ioctl() does. */
int attr(int fd, unsigned long request, uint32_t group, uint64_t name, const void *value);
int spe_attr(int fd, uint64_t name, int value);
int init_vcpu(int fd, uint32_t features);
int set_region(int fd, struct kvm_userspace_memory_region region);
int set_slot(uint32_t flags, uint64_t gpa, uint64_t size);
int pins(unsigned long request, struct kvm_arm_spe_range *ranges, uint32_t count);
int pin(uint64_t gpa, uint64_t size);
int unpin(uint64_t gpa, uint64_t size);
int revoke_limit(uint32_t vcpu_id);
int access_reg(unsigned long request, uint64_t id, uint64_t *value);

uint64_t get(uint64_t id);
void set(uint64_t id, uint64_t value);
unsigned int pmsver(void);
bool irq_level(void);
bool has_no_read_only(void);
/* The vCPU's exits so far, less those that KVM handled in its fast path */
uint64_t full_exits(void);

/* Returns the reason for the exit, or -1. */
int resume(void);
/* Let KVM consume what the last exit left for it, without entering the guest. */
int settle(void);
/* Resume. Is the exit for a limit, or at the doorbell? */
bool asks(void);
bool finishes(void);
void answer(uint64_t kind, uint64_t value);

/* These choose what the guest does when it is next resumed. */
void jump(const char *label, uint64_t turns);
void program(uint64_t pointer, uint64_t pmblimitr, uint64_t turns);
/* Unlike program(), these two leave all writes to the guest, so a grant or a hold can last. */
void reprogram(uint64_t pointer, uint64_t pmblimitr, uint64_t turns);
void switch_in_and_out(uint64_t pointer, uint64_t pmblimitr, uint64_t turns);
void start_peek(uint64_t gpa, uint64_t size);
/* Have the guest enable its buffer, and grant all of it. */
void enable(uint64_t turns);
/* Map pages at stage 2 in the ordinary way, by having the guest write to them. */
void touch(uint64_t gpa, uint64_t size);
/* The same, by reading them */
void peek(uint64_t gpa, uint64_t size);
/* Does a short run add records that userspace can see, with no exit on the way? */
bool samples(void);

#endif
