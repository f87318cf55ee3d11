// SPDX-License-Identifier: Apache-2.0
#include "vm.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kvm/stats.h"

asm(".pushsection .rodata\n"
    ".globl guest_touch, guest_peek, guest_switch, guest_restart, guest_start\n"
    ".globl guest_spin, guest_end\n"
    ".balign 4\n"
    "guest_touch:\n"
    "	str	xzr, [x1]\n"
    "	add	x1, x1, #4096\n"
    "	cmp	x1, x8\n"
    "	b.lo	guest_touch\n"
    "	b	guest_spin\n"
    "guest_peek:\n"
    "	ldr	x0, [x1]\n"
    "	add	x1, x1, #4096\n"
    "	cmp	x1, x8\n"
    "	b.lo	guest_peek\n"
    "	b	guest_spin\n"
    "guest_switch:\n"
    "	msr	s3_0_c9_c10_1, x1\n" /* PMBPTR */
    "	msr	s3_0_c9_c10_0, x2\n" /* PMBLIMITR */
    "	msr	s3_0_c9_c9_4, xzr\n" /* PMSFCR */
    "	msr	s3_0_c9_c9_5, xzr\n" /* PMSEVFR */
    "	msr	s3_0_c9_c9_6, xzr\n" /* PMSLATFR */
    "	mov	x0, #256\n"
    "	msr	s3_0_c9_c9_3, x0\n" /* PMSIRR */
    "	msr	s3_0_c9_c9_2, x9\n" /* PMSICR */
    "	mov	x0, #0xa\n"
    "	msr	s3_0_c9_c9_0, x0\n" /* PMSCR */
    "	isb\n"
    "1:	subs	x3, x3, #1\n"
    "	b.hi	1b\n"
    "	msr	s3_0_c9_c9_0, xzr\n"
    "	isb\n"
    "	hint	#17\n"
    "	dsb	nsh\n"
    "	msr	s3_0_c9_c10_0, xzr\n"
    "	isb\n"
    "	mrs	x9, s3_0_c9_c9_2\n"
    "	mov	x3, #1\n"
    "	b	guest_spin\n"
    "guest_restart:\n"
    "	msr	s3_0_c9_c10_0, xzr\n"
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

int kvm, vm, spe_id;
_Thread_local int vcpu;
_Thread_local struct kvm_run *run;
_Thread_local volatile struct kvm_arm_spe_run *spe;

static int gic;
static size_t run_size;

int must_at(long ret, const char *what, const char *file, int line)
{
	if (ret < 0) {
		printf("Bail out! %s:%d: %s: %s\n", file, line, what, strerror(errno));
		exit(1);
	}
	return (int)ret;
}

void *mapped(void *address)
{
	require(address != MAP_FAILED);
	return address;
}

long read_number(const char *path, const char *format)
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

size_t pinned(void)
{
	return (size_t)must(read_number("/proc/self/status", "VmPin: %ld")) * 1024;
}

uint64_t page_size(void)
{
	return (uint64_t)getpagesize();
}

char *host(uint64_t gpa)
{
	return (char *)HOST_RAM + (gpa - RAM);
}

bool is_zero(const char *bytes, size_t size)
{
	return !bytes[0] && !memcmp(bytes, bytes + 1, size - 1);
}

int access_reg(unsigned long request, uint64_t id, uint64_t *value)
{
	return ioctl(vcpu, request, &(struct kvm_one_reg){ id, (uintptr_t)value });
}

uint64_t get(uint64_t id)
{
	uint64_t value;

	must(access_reg(KVM_GET_ONE_REG, id, &value));
	return value;
}

void set(uint64_t id, uint64_t value)
{
	must(access_reg(KVM_SET_ONE_REG, id, &value));
}

unsigned int pmsver(void)
{
	return get(DFR0) >> 32 & 15;
}

int attr(int fd, unsigned long request, uint32_t group, uint64_t name, const void *value)
{
	return ioctl(fd, request, &(struct kvm_device_attr){ 0, group, name, (uintptr_t)value });
}

int spe_attr(int fd, uint64_t name, int value)
{
	return attr(fd, KVM_SET_DEVICE_ATTR, KVM_ARM_VCPU_SPE_CTRL, name, &value);
}

int set_region(int fd, struct kvm_userspace_memory_region region)
{
	return ioctl(fd, KVM_SET_USER_MEMORY_REGION, &region);
}

int set_slot(uint32_t flags, uint64_t gpa, uint64_t size)
{
	return set_region(vm,
			  (struct kvm_userspace_memory_region){ 0, flags, gpa, size, HOST_RAM });
}

int init_vcpu(int fd, uint32_t features)
{
	struct kvm_vcpu_init init = { KVM_ARM_TARGET_GENERIC_V8, { features } };

	return ioctl(fd, KVM_ARM_VCPU_INIT, &init);
}

void create_gic(void)
{
	struct kvm_create_device device = { .type = KVM_DEV_TYPE_ARM_VGIC_V3 };

	must(ioctl(vm, KVM_CREATE_DEVICE, &device));
	gic = (int)device.fd;
	must(attr(gic, KVM_SET_DEVICE_ATTR, KVM_DEV_ARM_VGIC_GRP_ADDR, KVM_VGIC_V3_ADDR_TYPE_DIST,
		  &(uint64_t){ GICD }));
	must(attr(gic, KVM_SET_DEVICE_ATTR, KVM_DEV_ARM_VGIC_GRP_ADDR, KVM_VGIC_V3_ADDR_TYPE_REDIST,
		  &(uint64_t){ GICR }));
}

void init_gic(void)
{
	must(attr(gic, KVM_SET_DEVICE_ATTR, KVM_DEV_ARM_VGIC_GRP_CTRL, KVM_DEV_ARM_VGIC_CTRL_INIT,
		  NULL));
}

bool irq_level(void)
{
	uint32_t levels = 0;

	must(attr(gic, KVM_GET_DEVICE_ATTR, KVM_DEV_ARM_VGIC_GRP_LEVEL_INFO, 0, &levels));
	return levels >> PPI & 1;
}

bool has_no_read_only(void)
{
	return spe->flags & KVM_ARM_SPE_NO_READ_ONLY;
}

uint64_t full_exits(void)
{
	uint64_t exits;

	must(kvm_stat_read(vcpu, "exits", &exits));
	return exits;
}

void use_vcpu(int fd)
{
	vcpu = fd;
	run = mapped(mmap(NULL, run_size, PROT_READ | PROT_WRITE, MAP_SHARED, vcpu, 0));
	spe = (void *)&run->s.padding[KVM_ARM_SPE_RUN_OFFSET];
}

void leave_vcpu(void)
{
	munmap(run, run_size);
	close(vcpu);
}

void open_kvm(void)
{
	kvm = must(open("/dev/kvm", O_RDWR | O_CLOEXEC));
	run_size = (size_t)must(ioctl(kvm, KVM_GET_VCPU_MMAP_SIZE, 0));
	spe_id = must(read_number("/sys/bus/event_source/devices/arm_spe_0/type", "%ld"));
}

void create_bare(void)
{
	mapped(mmap(host(RAM), RAM_SIZE, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
	must(madvise(host(RAM), RAM_SIZE, MADV_HUGEPAGE));
	memcpy(host(RAM), guest_touch, (size_t)(guest_end - guest_touch));

	vm = must(ioctl(kvm, KVM_CREATE_VM, 0));
	must(set_slot(0, RAM, RAM_SIZE));
	use_vcpu(must(ioctl(vm, KVM_CREATE_VCPU, 0)));
	gic = -1;
}

void create(void)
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

void destroy(void)
{
	leave_vcpu();
	close(gic);
	close(vm);
	munmap(host(RAM), RAM_SIZE);
}

int pins(unsigned long request, struct kvm_arm_spe_range *ranges, uint32_t count)
{
	return ioctl(vm, request, &(struct kvm_arm_spe_pins){ (uintptr_t)ranges, count, 0, 0, {} });
}

int pin(uint64_t gpa, uint64_t size)
{
	return pins(KVM_ARM_SPE_PIN, &(struct kvm_arm_spe_range){ gpa, size }, 1);
}

int unpin(uint64_t gpa, uint64_t size)
{
	return pins(KVM_ARM_SPE_UNPIN, &(struct kvm_arm_spe_range){ gpa, size }, 1);
}

int revoke_limit(uint32_t vcpu_id)
{
	struct kvm_arm_spe_pins args = { .flags = KVM_ARM_SPE_UNPIN_REVOKE, .vcpu_id = vcpu_id };

	return ioctl(vm, KVM_ARM_SPE_UNPIN, &args);
}

int resume(void)
{
	return ioctl(vcpu, KVM_RUN, 0) ? -1 : (int)run->exit_reason;
}

int settle(void)
{
	int ret;

	run->immediate_exit = 1;
	ret = resume();
	run->immediate_exit = 0;
	return ret;
}

void jump(const char *label, uint64_t turns)
{
	settle();
	set(CORE(regs.pc), RAM + (size_t)(label - guest_touch));
	set(X(3), turns);
}

bool asks(void)
{
	return resume() == KVM_EXIT_ARM_SPE_BUFFER;
}

bool finishes(void)
{
	return resume() == KVM_EXIT_MMIO && run->mmio.phys_addr == DOORBELL;
}

void answer(uint64_t kind, uint64_t value)
{
	spe->answer = kind;
	spe->value = value;
}

static void jump_with_buffer(const char *label, uint64_t pointer, uint64_t pmblimitr,
			     uint64_t turns)
{
	jump(label, turns);
	set(X(1), pointer);
	set(X(2), pmblimitr);
}

void program(uint64_t pointer, uint64_t pmblimitr, uint64_t turns)
{
	jump_with_buffer(guest_start, pointer, pmblimitr, turns);
	set(PMBLIMITR, 0);
	set(PMBSR, 0);
}

void reprogram(uint64_t pointer, uint64_t pmblimitr, uint64_t turns)
{
	jump_with_buffer(guest_restart, pointer, pmblimitr, turns);
}

void switch_in_and_out(uint64_t pointer, uint64_t pmblimitr, uint64_t turns)
{
	jump_with_buffer(guest_switch, pointer, pmblimitr, turns);
}

void enable(uint64_t turns)
{
	program(BUF, BUF_END | PMBLIMITR_E, turns);
	require(asks());
	answer(KVM_ARM_SPE_ANSWER_LIMIT, BUF_END);
}

void touch(uint64_t gpa, uint64_t size)
{
	jump(guest_touch, 1);
	set(X(1), gpa);
	set(X(8), gpa + size);
	require(finishes());
}

void start_peek(uint64_t gpa, uint64_t size)
{
	jump(guest_peek, 1);
	set(X(1), gpa);
	set(X(8), gpa + size);
}

void peek(uint64_t gpa, uint64_t size)
{
	start_peek(gpa, size);
	require(finishes());
}

bool samples(void)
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
