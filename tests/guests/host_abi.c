// SPDX-License-Identifier: Apache-2.0
/*
 * Check the host ABI of docs/host-abi.md against real KVM, with no VMM in between. Run it as
 * root on a host with the patches and with swap. It prints TAP. With the argument "errata" it
 * checks instead that the host's CPUs are refused.
 *
 * The guest runs with its MMU off, so its buffer addresses are guest-physical.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kvm/host/kvm_spe.h"
#include "kvm/stats.h"

#define PAGE	 4096UL
#define HUGE	 (2UL << 20)
#define DOORBELL 0x1000UL /* not RAM: the guest stores here when it is done */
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
#define PMSIRR	  ARM64_SYS_REG(3, 0, 9, 9, 3)
#define PMBLIMITR ARM64_SYS_REG(3, 0, 9, 10, 0)
#define PMBPTR	  ARM64_SYS_REG(3, 0, 9, 10, 1)
#define PMBSR	  ARM64_SYS_REG(3, 0, 9, 10, 3)
#define CORE(name) \
	(KVM_REG_ARM64 | KVM_REG_SIZE_U64 | KVM_REG_ARM_CORE | KVM_REG_ARM_CORE_REG(name))
#define X(n) (CORE(regs.regs[0]) + 2 * (n))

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
 * guest_start enables the buffer at x1 with PMBLIMITR x2. guest_touch first writes to each page
 * from x1 to x8. Then both spin x3 times, read PMBPTR, PMBSR, PMSCR and PMBIDR into x4 to x7,
 * and ring the doorbell.
 */
extern const char guest_touch[], guest_start[], guest_spin[], guest_end[];
asm(".pushsection .rodata\n"
    ".globl guest_touch, guest_start, guest_spin, guest_end\n"
    ".balign 4\n"
    "guest_touch:\n"
    "	str	xzr, [x1]\n"
    "	add	x1, x1, #4096\n"
    "	cmp	x1, x8\n"
    "	b.lo	guest_touch\n"
    "	b	guest_spin\n"
    "guest_start:\n"
    "	msr	s3_0_c9_c10_1, x1\n"
    "	msr	s3_0_c9_c10_0, x2\n"
    "	isb\n"
    "guest_spin:\n"
    "	subs	x3, x3, #1\n"
    "	b.hi	guest_spin\n"
    "	hint	#17\n" /* PSB CSYNC */
    "	dsb	nsh\n"
    "	mrs	x4, s3_0_c9_c10_1\n"
    "	mrs	x5, s3_0_c9_c10_3\n"
    "	mrs	x6, s3_0_c9_c9_0\n"
    "	mrs	x7, s3_0_c9_c10_7\n"
    "	mov	x0, #0x1000\n"
    "	str	x0, [x0]\n"
    "	b	.\n"
    "guest_end:\n"
    ".popsection");

/* The VM under test. There is one at a time. */
static int kvm, vm, vcpu, gic, spe_id;
static char *ram;
static struct kvm_run *run;
static volatile struct kvm_arm_spe_run *spe;
static size_t run_size;
static int checks, failures;

static __attribute__((format(printf, 2, 3))) void check(bool ok, const char *format, ...)
{
	va_list args;

	printf("%s %d - ", ok ? "ok" : "not ok", ++checks);
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	putchar('\n');
	failures += !ok;
}

static int must_at(long ret, const char *what, int line)
{
	if (ret < 0) {
		printf("Bail out! line %d: %s: %s\n", line, what, strerror(errno));
		exit(1);
	}
	return (int)ret;
}
#define must(call)	   must_at((long)(call), #call, __LINE__)
#define require(condition) must_at((condition) ? 0 : -1, #condition, __LINE__)

static void *mapped(void *address)
{
	require(address != MAP_FAILED);
	return address;
}

static void check_error(int ret, int error, const char *what)
{
	int got = ret < 0 ? errno : 0;

	check(got == error, "%s: %s", what, strerrorname_np(error));
	if (got != error)
		printf("# got %s\n", strerror(got));
}

static long read_number(const char *path, const char *format)
{
	FILE *file = fopen(path, "r");
	char line[256];
	long value = -1;

	while (file && fgets(line, sizeof(line), file) && sscanf(line, format, &value) != 1)
		;
	if (file)
		fclose(file);
	return value;
}

static size_t pinned(void)
{
	return (size_t)must(read_number("/proc/self/status", "VmPin: %ld")) * 1024;
}

static char *host(uint64_t gpa)
{
	return ram + (gpa - RAM);
}

static int access_reg(unsigned long request, uint64_t id, uint64_t *value)
{
	return ioctl(vcpu, request, &(struct kvm_one_reg){ id, (uintptr_t)value });
}

static uint64_t get(uint64_t id)
{
	uint64_t value;

	must(access_reg(KVM_GET_ONE_REG, id, &value));
	return value;
}

static void set(uint64_t id, uint64_t value)
{
	must(access_reg(KVM_SET_ONE_REG, id, &value));
}

static unsigned int pmsver(void)
{
	return get(DFR0) >> 32 & 15;
}

static int attr(int fd, unsigned long request, uint32_t group, uint64_t name, const void *value)
{
	return ioctl(fd, request, &(struct kvm_device_attr){ 0, group, name, (uintptr_t)value });
}

static int spe_attr(int fd, uint64_t name, int value)
{
	return attr(fd, KVM_SET_DEVICE_ATTR, KVM_ARM_VCPU_SPE_CTRL, name, &value);
}

static int set_slot(uint32_t flags, uint64_t gpa, uint64_t size)
{
	struct kvm_userspace_memory_region slot = { 0, flags, gpa, size, (uintptr_t)ram };

	return ioctl(vm, KVM_SET_USER_MEMORY_REGION, &slot);
}

static int init_vcpu(int fd, uint32_t features)
{
	struct kvm_vcpu_init init = { KVM_ARM_TARGET_GENERIC_V8, { features } };

	return ioctl(fd, KVM_ARM_VCPU_INIT, &init);
}

static void create_gic(void)
{
	struct kvm_create_device device = { .type = KVM_DEV_TYPE_ARM_VGIC_V3 };

	must(ioctl(vm, KVM_CREATE_DEVICE, &device));
	gic = (int)device.fd;
	must(attr(gic, KVM_SET_DEVICE_ATTR, KVM_DEV_ARM_VGIC_GRP_ADDR, KVM_VGIC_V3_ADDR_TYPE_DIST,
		  &(uint64_t){ GICD }));
	must(attr(gic, KVM_SET_DEVICE_ATTR, KVM_DEV_ARM_VGIC_GRP_ADDR, KVM_VGIC_V3_ADDR_TYPE_REDIST,
		  &(uint64_t){ GICR }));
}

static void init_gic(void)
{
	must(attr(gic, KVM_SET_DEVICE_ATTR, KVM_DEV_ARM_VGIC_GRP_CTRL, KVM_DEV_ARM_VGIC_CTRL_INIT,
		  NULL));
}

static bool irq_level(void)
{
	uint32_t levels;

	must(attr(gic, KVM_GET_DEVICE_ATTR, KVM_DEV_ARM_VGIC_GRP_LEVEL_INFO, 0, &levels));
	return levels >> PPI & 1;
}

/* RAM that is aligned for huge pages, and a vCPU that is not yet initialised */
static void create_bare(void)
{
	char *area = mapped(mmap(NULL, RAM_SIZE + HUGE, PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	size_t skip = -(uintptr_t)area % HUGE;

	ram = area + skip;
	if (skip)
		munmap(area, skip);
	munmap(ram + RAM_SIZE, HUGE - skip);
	must(madvise(ram, RAM_SIZE, MADV_HUGEPAGE));
	memcpy(ram, guest_touch, (size_t)(guest_end - guest_touch));

	vm = must(ioctl(kvm, KVM_CREATE_VM, 0));
	must(set_slot(0, RAM, RAM_SIZE));
	vcpu = must(ioctl(vm, KVM_CREATE_VCPU, 0));
	run = mapped(mmap(NULL, run_size, PROT_READ | PROT_WRITE, MAP_SHARED, vcpu, 0));
	spe = (void *)&run->s.padding[KVM_ARM_SPE_RUN_OFFSET];
	gic = -1;
}

static void create(void)
{
	create_bare();
	must(init_vcpu(vcpu, 1 << KVM_ARM_VCPU_SPE));
	create_gic();
	must(spe_attr(vcpu, KVM_ARM_VCPU_SPE_IRQ, PPI));
	must(spe_attr(vcpu, KVM_ARM_VCPU_SPE_ID, spe_id));
	init_gic();
	must(spe_attr(vcpu, KVM_ARM_VCPU_SPE_INIT, 0));
	set(PMSIRR, 256);
	set(PMSCR, PMSCR_E1SPE_CX);
}

static void destroy(void)
{
	munmap(run, run_size);
	close(vcpu);
	close(gic);
	close(vm);
	munmap(ram, RAM_SIZE);
}

static int pins(unsigned long request, struct kvm_arm_spe_range *ranges, uint32_t count)
{
	return ioctl(vm, request, &(struct kvm_arm_spe_pins){ (uintptr_t)ranges, count, 0, 0, {} });
}

static int pin(uint64_t gpa, uint64_t size)
{
	return pins(KVM_ARM_SPE_PIN, &(struct kvm_arm_spe_range){ gpa, size }, 1);
}

static int unpin(uint64_t gpa, uint64_t size)
{
	return pins(KVM_ARM_SPE_UNPIN, &(struct kvm_arm_spe_range){ gpa, size }, 1);
}

static int revoke_limit(uint32_t vcpu_id)
{
	struct kvm_arm_spe_pins args = { .flags = KVM_ARM_SPE_UNPIN_REVOKE, .vcpu_id = vcpu_id };

	return ioctl(vm, KVM_ARM_SPE_UNPIN, &args);
}

static int resume(void)
{
	return ioctl(vcpu, KVM_RUN, 0) ? -1 : (int)run->exit_reason;
}

/* Let KVM consume what the last exit left for it, without entering the guest. */
static int settle(void)
{
	int ret;

	run->immediate_exit = 1;
	ret = resume();
	run->immediate_exit = 0;
	return ret;
}

static void jump(const char *label, uint64_t turns)
{
	settle();
	set(CORE(regs.pc), RAM + (size_t)(label - guest_touch));
	set(X(3), turns);
}

static bool asks(void)
{
	return resume() == KVM_EXIT_ARM_SPE_BUFFER;
}

static bool finishes(void)
{
	return resume() == KVM_EXIT_MMIO && run->mmio.phys_addr == DOORBELL;
}

static void answer(uint64_t kind, uint64_t value)
{
	spe->answer = kind;
	spe->value = value;
}

static void program(uint64_t pointer, uint64_t pmblimitr, uint64_t turns)
{
	jump(guest_start, turns);
	set(PMBLIMITR, 0);
	set(PMBSR, 0);
	set(X(1), pointer);
	set(X(2), pmblimitr);
}

/* Have the guest enable its buffer, and grant all of it. */
static void enable(uint64_t turns)
{
	program(BUF, BUF_END | PMBLIMITR_E, turns);
	require(asks());
	answer(KVM_ARM_SPE_ANSWER_LIMIT, BUF_END);
}

/* Map pages at stage 2 in the ordinary way, by having the guest write to them. */
static void touch(uint64_t gpa, uint64_t size)
{
	jump(guest_touch, 1);
	set(X(1), gpa);
	set(X(8), gpa + size);
	require(finishes());
}

/* Does a short run add records that userspace can see, with no exit on the way? */
static bool samples(void)
{
	uint64_t from, to;

	jump(guest_spin, SHORT);
	from = get(PMBPTR);
	if (!finishes() || get(X(5)) & PMBSR_S)
		return false;
	for (to = get(X(4)); from < to && !*host(from); from++)
		;
	return from < to;
}

static void test_without_feature(void)
{
	uint64_t value;

	create_bare();
	must(init_vcpu(vcpu, 0));
	check_error(attr(vcpu, KVM_HAS_DEVICE_ATTR, KVM_ARM_VCPU_SPE_CTRL, 0, NULL), ENODEV,
		    "HAS_DEVICE_ATTR without the feature");
	check_error(spe_attr(vcpu, KVM_ARM_VCPU_SPE_ID, spe_id), ENODEV, "ID without the feature");
	check_error(access_reg(KVM_GET_ONE_REG, PMBPTR, &value), ENOENT,
		    "PMBPTR without the feature");
	check(!pmsver(), "PMSVer is 0 without the feature");
	destroy();
}

static void test_set_up(void)
{
	int second;

	create_bare();
	check_error(init_vcpu(vcpu, 1 << 9), ENOENT, "the feature bit below SPE's");
	check_error(init_vcpu(vcpu, 1 << KVM_ARM_VCPU_SPE | 1 << KVM_ARM_VCPU_EL1_32BIT), EINVAL,
		    "SPE with AArch32");
	second = must(ioctl(vm, KVM_CREATE_VCPU, 1));
	must(init_vcpu(vcpu, 1 << KVM_ARM_VCPU_SPE));
	must(init_vcpu(second, 1 << KVM_ARM_VCPU_SPE));

	check_error(spe_attr(vcpu, 3, 0), ENXIO, "an unknown attribute");
	check_error(spe_attr(vcpu, KVM_ARM_VCPU_SPE_IRQ, PPI), EINVAL, "IRQ without a vGIC");
	create_gic();
	check_error(spe_attr(vcpu, KVM_ARM_VCPU_SPE_IRQ, 32), EINVAL, "IRQ that is not a PPI");
	check_error(attr(vcpu, KVM_SET_DEVICE_ATTR, KVM_ARM_VCPU_SPE_CTRL, 0, NULL), EFAULT,
		    "IRQ at a bad address");
	must(spe_attr(vcpu, KVM_ARM_VCPU_SPE_IRQ, PPI));
	check_error(spe_attr(second, KVM_ARM_VCPU_SPE_IRQ, PPI + 1), EINVAL, "a second, other IRQ");
	check_error(spe_attr(vcpu, KVM_ARM_VCPU_SPE_ID, 9999), ENXIO, "an unknown ID");
	must(spe_attr(vcpu, KVM_ARM_VCPU_SPE_ID, spe_id));
	check_error(spe_attr(second, KVM_ARM_VCPU_SPE_ID, 9999), EINVAL, "a second, other ID");
	check(pmsver() && pmsver() <= PMSVER_1_2, "PMSVer is between 1.0 and 1.2");
	check_error(spe_attr(vcpu, KVM_ARM_VCPU_SPE_INIT, 0), ENXIO, "INIT before the vGIC's");
	init_gic();
	check_error(resume(), EINVAL, "KVM_RUN before INIT");
	must(spe_attr(vcpu, KVM_ARM_VCPU_SPE_INIT, 0));
	check_error(spe_attr(vcpu, KVM_ARM_VCPU_SPE_INIT, 0), EBUSY, "INIT twice");
	check(spe->max_record >= 16 && spe->max_record <= 2048, "max_record is set by INIT");
	touch(BUF, PAGE);
	check(!(get(X(7)) & 0x10), "the guest owns the buffer: PMBIDR.P is 0");
	check_error(spe_attr(second, KVM_ARM_VCPU_SPE_ID, spe_id), EBUSY, "ID after a run");
	close(second);
	destroy();
}

static void test_incomplete_set_up(uint64_t only, int value, const char *what)
{
	create_bare();
	must(init_vcpu(vcpu, 1 << KVM_ARM_VCPU_SPE));
	create_gic();
	must(spe_attr(vcpu, only, value));
	init_gic();
	check_error(spe_attr(vcpu, KVM_ARM_VCPU_SPE_INIT, 0), ENXIO, what);
	destroy();
}

static void check_bad_answer(uint64_t kind, uint64_t value, const char *what)
{
	require(asks());
	answer(kind, value);
	check_error(resume(), EINVAL, what);
}

static void test_exit(void)
{
	create();
	set(TTBR0, 0x1111000);
	set(TTBR1, 0x2222000);
	set(TCR, 0x80100010);
	program(BUF + 64, BUF_END | PMBLIMITR_E, SHORT);
	check(!spe->enabled, "enabled is 0 at first");
	spe->answer = 7;
	check(asks(), "enabling the buffer exits");
	check(spe->enabled == 1 && !spe->event && spe->answer == KVM_ARM_SPE_ANSWER_NONE,
	      "the exit sets enabled and clears event and answer");
	check(spe->pmbptr == BUF + 64 && spe->pmblimitr == (BUF_END | PMBLIMITR_E) &&
		      spe->ttbr0 == 0x1111000 && spe->ttbr1 == 0x2222000 &&
		      spe->tcr == 0x80100010 && spe->sctlr == get(SCTLR),
	      "the exit has the guest's registers");
	check(asks(), "no answer exits again");

	check_bad_answer(3, 0, "an unknown answer");
	check_bad_answer(KVM_ARM_SPE_ANSWER_LIMIT, BUF_END - 2048, "an unaligned limit");
	check_bad_answer(KVM_ARM_SPE_ANSWER_LIMIT, BUF_END + PAGE, "a limit above the guest's");
	check_bad_answer(KVM_ARM_SPE_ANSWER_LIMIT, BUF, "a limit below the pointer");
	set(PMBPTR, BUF_END - spe->max_record + 1);
	check_bad_answer(KVM_ARM_SPE_ANSWER_LIMIT, BUF_END, "a limit with no room for a record");
	set(PMBPTR, BUF);
	set(PMBLIMITR, 1UL << 56 | BUF_END | PMBLIMITR_E);
	check_bad_answer(KVM_ARM_SPE_ANSWER_LIMIT, 1UL << 56 | BUF_END, "another top byte");
	check_bad_answer(KVM_ARM_SPE_ANSWER_SYNDROME, PMBSR_DL, "a syndrome without S");
	check_bad_answer(KVM_ARM_SPE_ANSWER_SYNDROME, PMBSR_S | 1 << 20, "a reserved syndrome bit");

	set(PMBSR, PMBSR_COLL);
	require(asks());
	answer(KVM_ARM_SPE_ANSWER_SYNDROME, PMBSR_REFUSED);
	check(finishes() && get(X(5)) == (PMBSR_REFUSED | PMBSR_COLL) && get(X(4)) == BUF,
	      "the guest gets a syndrome, with COLL and the pointer preserved");
	check(irq_level() && !spe->enabled, "a syndrome raises the interrupt and clears enabled");
	jump(guest_spin, SHORT);
	set(PMBSR, 0);
	check(!irq_level() && asks(), "clearing S lowers the interrupt and enables the buffer");

	set(PMSCR, ~0UL);
	set(PMBLIMITR, ~0UL);
	check(get(PMSCR) == 0xfb && get(PMBLIMITR) == ~0xfd8UL, "reserved bits are not kept");

	program(BUF, BUF_END | PMBLIMITR_DISCARD | PMBLIMITR_E, SHORT);
	if (pmsver() >= PMSVER_1_2)
		check(finishes() && !spe->enabled && get(X(4)) == BUF, "discarding needs no limit");
	else
		check(asks(), "discarding needs a limit before SPEv1.2");
	destroy();
}

static void *revoke_soon(void *result)
{
	/* A record in memory shows that the vCPU is past its answer. */
	while (!*(volatile char *)host(BUF))
		usleep(1000);
	*(int *)result = spe->enabled == 1 ? revoke_limit(0) : -1;
	return NULL;
}

static void test_limit(void)
{
	static const uint64_t registers[] = { PMBLIMITR, PMBPTR, PMBSR };
	pthread_t thread;
	int result;

	create();
	must(pin(BUF, BUF_SIZE));
	enable(SHORT);
	check_error(settle(), EINTR, "KVM_RUN with immediate_exit");
	answer(KVM_ARM_SPE_ANSWER_SYNDROME, PMBSR_REFUSED);
	check(samples(), "that consumed the limit, and a second answer is ignored");
	check(get(X(6)) == PMSCR_E1SPE_CX, "PMSCR survives exits");
	must(unpin(BUF_END - PAGE, PAGE));
	check(samples(), "a plain unpin leaves the limit");
	must(pin(BUF_END - PAGE, PAGE));

	for (size_t i = 0; i < 3; i++) {
		enable(SHORT);
		settle();
		set(registers[i], get(registers[i]));
		check(asks(), "writing buffer register %zu revokes the limit", i);
	}
	enable(SHORT);
	set(PMBPTR, BUF);
	check(asks(), "a write voids a pending answer");

	enable(SHORT);
	must(revoke_limit(0));
	check(asks(), "a revoke voids a pending limit");
	answer(KVM_ARM_SPE_ANSWER_SYNDROME, PMBSR_REFUSED);
	must(revoke_limit(0));
	check(asks() && !irq_level(), "a revoke voids a pending syndrome");
	check_error(revoke_limit(7), EINVAL, "revoking an unknown vCPU");

	/* Sample so rarely that the buffer cannot fill first. */
	set(PMSIRR, 1 << 18);
	memset(host(BUF), 0, BUF_SIZE);
	enable(FOREVER);
	require(!pthread_create(&thread, NULL, revoke_soon, &result));
	check(asks() && !spe->event && spe->pmbptr > BUF, "a revoke stops a running vCPU");
	pthread_join(thread, NULL);
	check(!result, "another thread saw enabled, and its revoke succeeded");

	answer(KVM_ARM_SPE_ANSWER_LIMIT, BUF_END);
	settle();
	must(init_vcpu(vcpu, 1 << KVM_ARM_VCPU_SPE));
	check(!spe->enabled && !get(PMBLIMITR) && !get(PMSCR), "a reset turns profiling off");
	destroy();
}

static void test_events(void)
{
	uint64_t align, limit = BUF + 2 * PAGE;

	create();
	must(pin(BUF, 3 * PAGE));
	program(BUF, (BUF + 3 * PAGE) | PMBLIMITR_E, FOREVER);
	require(asks());
	answer(KVM_ARM_SPE_ANSWER_LIMIT, limit);
	check(asks() && spe->event == PMBSR_FULL && limit - spe->pmbptr < spe->max_record,
	      "reaching a limit below the guest's is reported");
	check(!get(PMBSR) && !irq_level() && spe->enabled, "the guest sees nothing of it");
	check(asks() && !spe->event, "it is reported once");
	answer(KVM_ARM_SPE_ANSWER_LIMIT, limit + PAGE);
	jump(guest_spin, 100 * SHORT);
	check(finishes() && get(X(5)) == PMBSR_FULL && irq_level() && !spe->enabled,
	      "reaching the guest's own limit goes to the guest");
	check(!spe->faults, "buffer full is not a fault");

	program(BUF + 3 * PAGE, BUF_END | PMBLIMITR_E, FOREVER);
	require(asks());
	answer(KVM_ARM_SPE_ANSWER_LIMIT, BUF_END);
	check(asks() && PMBSR_EC(spe->event) == EC_STAGE2 && spe->faults == 1 && !get(PMBSR),
	      "a stage 2 fault that lost nothing is reported and counted");

	/* A record that starts in the last bytes of a pinned page is torn. */
	align = 1UL << (get(X(7)) & 15);
	if (align >= spe->max_record) {
		check(true, "a stage 2 fault that lost data # SKIP padded records never tear");
	} else {
		program(BUF + 3 * PAGE - align, BUF_END | PMBLIMITR_E, SHORT);
		require(asks());
		answer(KVM_ARM_SPE_ANSWER_LIMIT, BUF_END);
		check(finishes() && PMBSR_EC(get(X(5))) == EC_STAGE2 && get(X(5)) & PMBSR_DL &&
			      spe->faults == 2,
		      "a stage 2 fault that lost data goes to the guest and is counted");
	}
	destroy();
}

static void test_pin_errors(void)
{
	struct kvm_arm_spe_range two[] = { { BUF, PAGE }, { RAM + RAM_SIZE - PAGE, 2 * PAGE } };
	struct kvm_arm_spe_pins flagged = { .flags = KVM_ARM_SPE_UNPIN_REVOKE };
	struct kvm_arm_spe_pins reserved = { .reserved[2] = 1 };

	create_bare();
	check_error(ioctl(vm, KVM_ARM_SPE_PIN, &flagged), EINVAL, "PIN with a flag");
	check_error(ioctl(vm, KVM_ARM_SPE_UNPIN, &reserved), EINVAL, "a reserved field");
	check_error(pins(KVM_ARM_SPE_PIN, two, KVM_ARM_SPE_MAX_RANGES + 1), EINVAL, "many ranges");
	check_error(pins(KVM_ARM_SPE_PIN, NULL, 1), EFAULT, "ranges at a bad address");
	check_error(pin(BUF + 512, PAGE), EINVAL, "an unaligned range");
	check_error(pin(BUF, 0), EINVAL, "an empty range");
	check_error(unpin(-PAGE, 2 * PAGE), EINVAL, "a range that wraps");
	check_error(pins(KVM_ARM_SPE_PIN, two, 2), EFAULT, "a range that leaves RAM");
	check(!pinned(), "a failed PIN holds nothing");
	two[1] = two[0];
	check_error(pins(KVM_ARM_SPE_PIN, two, 2), EEXIST, "the same page twice in a call");

	must(pin(BUF + PAGE, PAGE));
	check_error(pin(BUF, 3 * PAGE), EEXIST, "a page that is pinned");
	check(pinned() == PAGE, "a failed PIN leaves earlier pins");
	check_error(set_slot(KVM_MEM_LOG_DIRTY_PAGES, RAM, RAM_SIZE), EBUSY, "logging over a pin");
	check(!unpin(0, -PAGE) && !pinned(), "UNPIN skips what is not pinned");

	must(mprotect(host(BUF), PAGE, PROT_READ));
	check_error(pin(BUF, PAGE), EFAULT, "read-only memory");
	must(set_slot(KVM_MEM_LOG_DIRTY_PAGES, RAM, RAM_SIZE));
	check_error(pin(RAM, PAGE), EINVAL, "a slot with dirty logging");
	must(set_slot(0, RAM, 0));
	must(set_slot(KVM_MEM_READONLY, RAM, RAM_SIZE));
	check_error(pin(RAM, PAGE), EINVAL, "a read-only slot");
	destroy();
}

static size_t huge_bytes(void)
{
	return (size_t)must(read_number("/proc/self/smaps_rollup", "AnonHugePages: %ld")) * 1024;
}

static void test_charge(void)
{
	size_t huge;

	create_bare();
	memset(ram, 1, RAM_SIZE);
	huge = huge_bytes();
	must(pin(RAM, RAM_SIZE));
	check(huge >= RAM_SIZE && huge_bytes() == huge && pinned() == RAM_SIZE,
	      "pinning a whole slot keeps its huge pages");
	must(unpin(RAM + PAGE, RAM_SIZE - PAGE));
	check(pinned() == HUGE, "a huge page is charged until its last pin goes");
	must(unpin(RAM, PAGE));
	must(pin(BUF + PAGE, PAGE));
	check(pinned() == PAGE && huge_bytes() == huge - HUGE, "pinning a part splits a huge page");
	must(set_slot(0, 2 * RAM, RAM_SIZE));
	check(!pinned(), "moving a slot drops its pins");
	must(pin(2 * RAM, PAGE));
	must(set_slot(0, 2 * RAM, 0));
	check(!pinned(), "deleting a slot drops its pins");
	must(set_slot(0, RAM, RAM_SIZE));
	must(pin(BUF, BUF_SIZE));
	destroy();
	check(!pinned(), "closing the VM drops its pins");
}

static void test_rlimit(void)
{
	struct rlimit old;
	int alias;

	must(getrlimit(RLIMIT_MEMLOCK, &old));
	must(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ BUF_SIZE, old.rlim_max }));
	create();
	check(!pin(BUF, 2 * BUF_SIZE), "CAP_IPC_LOCK lifts the limit");
	must(unpin(RAM, RAM_SIZE));

	must(seteuid(NOBODY));
	check_error(pin(BUF, BUF_SIZE + PAGE), ENOMEM, "one page over RLIMIT_MEMLOCK");
	check(!pin(BUF, BUF_SIZE) && pinned() == BUF_SIZE, "pinning up to RLIMIT_MEMLOCK");
	enable(SHORT);
	must(madvise(host(BUF), BUF_SIZE, MADV_DONTNEED));
	check(samples() && pinned() == BUF_SIZE, "pages can be replaced at the limit");

	/* Aliases of one page are charged once. Giving them pages of their own costs more. */
	must(unpin(BUF, PAGE));
	alias = must(memfd_create("alias", MFD_CLOEXEC));
	must(ftruncate(alias, PAGE));
	for (size_t i = 0; i < 4; i++)
		must(mmap(host(BUF_END + i * PAGE), PAGE, PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_FIXED, alias, 0));
	close(alias);
	must(pin(BUF_END, 4 * PAGE));
	must(mmap(host(BUF_END), 4 * PAGE, PROT_READ | PROT_WRITE,
		  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
	jump(guest_spin, SHORT);
	check(finishes() && pinned() == BUF_SIZE, "replacing pages cannot exceed the limit");
	must(seteuid(0));

	destroy();
	must(setrlimit(RLIMIT_MEMLOCK, &old));
}

static void do_mprotect(void)
{
	must(mprotect(ram, RAM_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC));
	must(mprotect(ram, RAM_SIZE, PROT_READ | PROT_WRITE));
}

static void do_fork(void)
{
	if (!must(fork()))
		_exit(0);
	wait(NULL);
}

static void do_dontneed(void)
{
	must(madvise(host(BUF), HUGE, MADV_DONTNEED));
}

static void do_pageout(void)
{
	must(madvise(host(BUF), HUGE, MADV_PAGEOUT));
}

/* The guest has used the buffer, so only the disturbance can make it fault. */
static void test_disturbance(void (*disturb)(void), const char *name)
{
	for (int with_pins = 0; with_pins < 2; with_pins++) {
		bool before;

		create();
		touch(BUF, BUF_SIZE);
		if (with_pins)
			must(pin(BUF, BUF_SIZE));
		enable(SHORT);
		before = samples();
		disturb();
		if (with_pins)
			check(before && samples() && !spe->faults && pinned() == BUF_SIZE,
			      "%s does not affect a pinned buffer", name);
		else
			check(before && !samples() && spe->faults == 1,
			      "%s makes an unpinned buffer fault", name);
		destroy();
	}
}

static atomic_bool storm_over;
static atomic_int storm_rounds;

static void *storm(void *gap)
{
	while (!storm_over) {
		do_mprotect();
		storm_rounds++;
		if (gap)
			usleep((useconds_t)(uintptr_t)gap);
	}
	return NULL;
}

static void test_storm(uintptr_t gap)
{
	bool ran = true;
	pthread_t thread;

	create();
	must(pin(BUF, BUF_SIZE));
	storm_over = false;
	storm_rounds = 0;
	require(!pthread_create(&thread, NULL, storm, (void *)gap));
	for (int i = 0; ran && (i < 3 || storm_rounds < 50); i++) {
		enable(100 * SHORT);
		ran = finishes() && !(get(X(5)) & PMBSR_S);
	}
	storm_over = true;
	pthread_join(thread, NULL);
	check(ran && !spe->faults, "mprotect every %zu us: the guest runs, with no fault", gap);
	if (gap)
		check(get(PMBPTR) > BUF, "and it is sampled meanwhile");
	usleep(50000);
	check(samples(), "and it is sampled afterwards");
	destroy();
}

static void test_pause(void)
{
	uint64_t pointer, pauses;

	create();
	must(pin(BUF, BUF_SIZE));
	enable(SHORT);
	require(samples());
	pointer = get(PMBPTR);
	must(mprotect(host(BUF), BUF_SIZE, PROT_READ));
	jump(guest_spin, SHORT);
	check(finishes() && get(X(4)) == pointer && !get(X(5)) && !spe->faults,
	      "sampling pauses while a pin cannot be mapped");
	check(kvm_stat_read(vm, "spe_pauses", &pauses) == 0 && pauses > 0, "the pause is counted");
	must(mprotect(host(BUF), BUF_SIZE, PROT_READ | PROT_WRITE));
	usleep(50000);
	check(samples(), "and resumes when it can");
	destroy();
}

/* If a neighbour's fault mapped the huge page as a block, splitting that would lose the pins. */
static void test_no_block(void)
{
	create();
	memset(host(BUF), 0, HUGE);
	must(pin(RAM, RAM_SIZE));
	must(unpin(RAM, BUF - RAM));
	must(unpin(BUF_END, RAM_SIZE));
	enable(SHORT);
	require(samples());
	touch(BUF_END, PAGE);
	must(pin(BUF_END + PAGE, PAGE));
	check(pinned() == HUGE && samples() && !spe->faults, "no block is mapped over a pin");
	destroy();
}

static void test_errata(void)
{
	create_bare();
	must(init_vcpu(vcpu, 1 << KVM_ARM_VCPU_SPE));
	check_error(spe_attr(vcpu, KVM_ARM_VCPU_SPE_ID, spe_id), EPERM, "ID on CPUs with errata");
	destroy();
}

static void test_all(void)
{
	test_without_feature();
	test_set_up();
	test_incomplete_set_up(KVM_ARM_VCPU_SPE_IRQ, PPI, "INIT without an ID");
	test_incomplete_set_up(KVM_ARM_VCPU_SPE_ID, spe_id, "INIT without an IRQ");
	test_exit();
	test_limit();
	test_events();
	test_pin_errors();
	test_charge();
	test_rlimit();
	test_disturbance(do_mprotect, "mprotect");
	test_disturbance(do_fork, "fork");
	test_disturbance(do_dontneed, "MADV_DONTNEED");
	test_disturbance(do_pageout, "MADV_PAGEOUT");
	test_storm(10000);
	test_storm(0);
	test_pause();
	test_no_block();
}

int main(int argc, char **argv)
{
	bool errata = argc == 2 && !strcmp(argv[1], "errata");

	if (argc > 1 && !errata) {
		fprintf(stderr, "usage: lab-host-abi [errata]\n");
		return 2;
	}
	setlinebuf(stdout);
	kvm = must(open("/dev/kvm", O_RDWR | O_CLOEXEC));
	run_size = (size_t)must(ioctl(kvm, KVM_GET_VCPU_MMAP_SIZE, 0));
	check(ioctl(kvm, KVM_CHECK_EXTENSION, KVM_CAP_ARM_SPE_PIN) == KVM_ARM_SPE_PIN_VERSION,
	      "the capability has the ABI's version");
	spe_id = must(read_number("/sys/bus/event_source/devices/arm_spe_0/type", "%ld"));

	if (errata)
		test_errata();
	else
		test_all();
	printf("1..%d\n", checks);
	return !!failures;
}
