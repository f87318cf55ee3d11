// SPDX-License-Identifier: Apache-2.0
/* The steps that are calls on a VM: pins, revokes, memslots and set-up. */
#include "base/util.h"
#include "fuzz.h"

#define MOST_RANGES 4

atomic_uint revokes_begun[NR_VCPUS], revokes_ended[NR_VCPUS];

struct kvm_arm_spe_range random_range(struct random *random)
{
	uint64_t gpa = BUF_END + random_below(random, (SLOTS_END - BUF_END) / PAGE) * PAGE;
	uint64_t pages = 1 + random_below(random, one_in(random, 8) ? 600 : 12);

	/* As a slot may be, so that its huge pages are not split */
	if (one_in(random, 10))
		return (struct kvm_arm_spe_range){ SLOTS + random_below(random, 3) * HUGE, HUGE };
	if (one_in(random, 20))
		return (struct kvm_arm_spe_range){ gpa, -gpa - PAGE };
	if (one_in(random, 40))
		return (struct kvm_arm_spe_range){ random_below(random, 2) * RAM, PAGE };
	/* Crowd the start of a huge page, for ranges that meet. */
	if (one_in(random, 2))
		gpa = max_u64(align_down(gpa, HUGE), BUF_END) + gpa % (64 * PAGE);
	return (struct kvm_arm_spe_range){ gpa, pages * PAGE };
}

/* Break one rule of docs/host-abi.md. Returns the error that this must give. */
static int spoil(struct random *random, struct kvm_arm_spe_pins *args,
		 struct kvm_arm_spe_range *range)
{
	switch (random_below(random, 8)) {
	case 0:
		args->flags |= 2U << random_below(random, 31);
		return EINVAL;
	case 1:
		random_of(random, args->reserved) = 1U << random_below(random, 32);
		return EINVAL;
	case 2:
		args->nr_ranges = (uint32_t)random_edge(random) | (KVM_ARM_SPE_MAX_RANGES + 1);
		return EINVAL;
	case 3:
		*(one_in(random, 2) ? &range->gpa : &range->size) |= BIT(random_below(random, 12));
		return EINVAL;
	case 4:
		range->size = 0;
		return EINVAL;
	case 5:
		*range = (struct kvm_arm_spe_range){ -PAGE, PAGE << random_below(random, 52) };
		return EINVAL;
	case 6:
		args->flags = KVM_ARM_SPE_UNPIN_REVOKE;
		args->vcpu_id = (uint32_t)random_edge(random) | 8;
		return EINVAL;
	default:
		args->ranges = one_in(random, 2) ? 0 : -PAGE;
		return EFAULT;
	}
}

static void call(enum action action, struct random *random, uint32_t flags, uint32_t vcpu_id)
{
	struct kvm_arm_spe_range ranges[KVM_ARM_SPE_MAX_RANGES];
	struct kvm_arm_spe_pins args = { (uintptr_t)ranges, 1, flags, vcpu_id };
	const char *name = action == ACTION_PIN ? "PIN" : "UNPIN";
	int expected = 0, error;

	if (one_in(random, 50)) {
		/* As many as there can be, in descending order */
		args.nr_ranges = KVM_ARM_SPE_MAX_RANGES;
		for (uint32_t i = 0; i < args.nr_ranges; i++)
			ranges[i] = (struct kvm_arm_spe_range){ SLOTS + 2 * HUGE - (i + 1) * PAGE,
								PAGE };
	} else {
		if (one_in(random, 3))
			args.nr_ranges = (uint32_t)random_below(random, MOST_RANGES + 1);
		for (uint32_t i = 0; i < args.nr_ranges; i++)
			ranges[i] = random_range(random);
		/* If all else goes well, a PIN has to undo it at the end. */
		if (args.nr_ranges && one_in(random, 5))
			ranges[args.nr_ranges++] = ranges[0];
	}
	if (args.nr_ranges && one_in(random, 6))
		expected = spoil(random, &args, &ranges[random_below(random, args.nr_ranges)]);

	if (!expected && action == ACTION_PIN)
		starve(random);
	error = count(action,
		      ioctl(vm, action == ACTION_PIN ? KVM_ARM_SPE_PIN : KVM_ARM_SPE_UNPIN, &args));
	stop_starving();

	/* Whether a well-formed PIN can be granted depends on the other threads. */
	if (!expected && action == ACTION_PIN &&
	    (error == EEXIST || error == ENOMEM || error == EFAULT || error == EINVAL))
		return;
	if (error != expected)
		finding("%s gave \"%s\" instead of \"%s\"", name, strerror(error),
			strerror(expected));
}

void step_pin(struct random *random)
{
	call(ACTION_PIN, random, 0, 0);
}

void step_unpin(struct random *random)
{
	call(ACTION_UNPIN, random, 0, 0);
}

void step_revoke(struct random *random)
{
	uint32_t id = (uint32_t)random_below(random, NR_VCPUS);

	revokes_begun[id]++;
	call(ACTION_REVOKE, random, KVM_ARM_SPE_UNPIN_REVOKE, id);
	revokes_ended[id]++;
}

/* A slot keeps its size and its memory, or most changes would be refused. */
static struct kvm_userspace_memory_region random_region(struct random *random)
{
	const struct {
		uint64_t memory, size;
	} slots[] = {
		{ SLOTS, HUGE },
		{ SLOTS + HUGE, HUGE },
		{ BUF, HUGE },			 /* an alias of vCPU 0's buffer */
		{ SLOTS - 8 * PAGE, 64 * PAGE }, /* parts of two huge pages */
	};
	static const uint32_t flags[] = { 0, 0, 0, 0, KVM_MEM_LOG_DIRTY_PAGES, KVM_MEM_READONLY };
	uint32_t i = (uint32_t)random_below(random, ARRAY_SIZE(slots));
	struct kvm_userspace_memory_region region = {
		.slot = 2 + i,
		.memory_size = slots[i].size,
		.userspace_addr = (uintptr_t)host(slots[i].memory),
	};

	region.flags = random_of(random, flags);
	region.guest_phys_addr =
		SLOTS + (one_in(random, 2) ? i % 3 : random_below(random, 3)) * HUGE;
	if (one_in(random, 5))
		region.memory_size = 0;
	return region;
}

void step_memslot(struct random *random)
{
	struct kvm_userspace_memory_region region = random_region(random);
	uint64_t bitmap[512 / 64]; /* for HUGE bytes */

	starve(random);
	count(ACTION_MEMSLOT, set_region(vm, region));
	stop_starving();
	/* This write-protects what was dirty. */
	if (region.flags & KVM_MEM_LOG_DIRTY_PAGES)
		count(ACTION_MEMSLOT,
		      ioctl(vm, KVM_GET_DIRTY_LOG,
			    &(struct kvm_dirty_log){ region.slot, .dirty_bitmap = bitmap }));
}

enum set_up_call {
	SET_UP_VCPU,
	SET_UP_GIC,
	SET_UP_IRQ,
	SET_UP_ID,
	SET_UP_GIC_INIT,
	SET_UP_INIT,
	SET_UP_SLOT,
	SET_UP_PIN,
	SET_UP_REGISTER,
	NR_SET_UP_CALLS
};

struct other_vm {
	int fd, vcpu, gic;
};

static int set_up(struct other_vm *other, enum set_up_call which, struct random *random)
{
	struct kvm_create_device device = { .type = KVM_DEV_TYPE_ARM_VGIC_V3 };
	struct kvm_arm_spe_range range = { SLOTS + random_below(random, 64) * PAGE, 8 * PAGE };
	uint64_t odd = random_edge(random);
	bool valid = !one_in(random, 8);

	switch (which) {
	case SET_UP_VCPU:
		return init_vcpu(other->vcpu, 1U << KVM_ARM_VCPU_SPE ^ (valid ? 0 : (uint32_t)odd));
	case SET_UP_GIC:
		if (ioctl(other->fd, KVM_CREATE_DEVICE, &device) < 0)
			return -1;
		return other->gic = (int)device.fd;
	case SET_UP_IRQ:
		return spe_attr(other->vcpu, KVM_ARM_VCPU_SPE_IRQ, valid ? PPI : (int)odd);
	case SET_UP_ID:
		return spe_attr(other->vcpu, KVM_ARM_VCPU_SPE_ID, valid ? spe_id : (int)odd);
	case SET_UP_GIC_INIT:
		return attr(other->gic, KVM_SET_DEVICE_ATTR, KVM_DEV_ARM_VGIC_GRP_CTRL,
			    KVM_DEV_ARM_VGIC_CTRL_INIT, NULL);
	case SET_UP_INIT:
		return spe_attr(other->vcpu, valid ? KVM_ARM_VCPU_SPE_INIT : odd, 0);
	case SET_UP_SLOT:
		return set_region(other->fd, (struct kvm_userspace_memory_region){
						     0, 0, SLOTS, HUGE, (uintptr_t)host(SLOTS) });
	case SET_UP_PIN:
		return ioctl(other->fd, KVM_ARM_SPE_PIN,
			     &(struct kvm_arm_spe_pins){ (uintptr_t)&range, 1 });
	default:
		return ioctl(other->vcpu, KVM_SET_ONE_REG,
			     &(struct kvm_one_reg){ valid ? PMBSR : DFR0, (uintptr_t)&odd });
	}
}

/* A second VM, set up in nearly the right order. It pins the same memory, and is closed so. */
void step_set_up(struct random *random)
{
	struct other_vm other = { .gic = -1 };

	tally->unborn_vms++;
	other.fd = must(ioctl(kvm, KVM_CREATE_VM, 0));
	tally->unborn_vms--;
	other.vcpu = must(ioctl(other.fd, KVM_CREATE_VCPU, 0));
	for (enum set_up_call next = 0; next < NR_SET_UP_CALLS; next++) {
		if (one_in(random, 4))
			count(ACTION_SET_UP,
			      set_up(&other, random_below(random, NR_SET_UP_CALLS), random));
		if (!one_in(random, 10))
			count(ACTION_SET_UP, set_up(&other, next, random));
	}
	close_fd(&other.gic);
	close(other.vcpu);
	close(other.fd);
}
