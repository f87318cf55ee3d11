// SPDX-License-Identifier: Apache-2.0
#include "kvm/kvm.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "kvm/access.h"

int kvm_ioctl(int fd, unsigned long request, const void *argument)
{
	int ret = (int)TEMP_FAILURE_RETRY(ioctl(fd, request, argument));

	return ret < 0 ? last_errno() : ret;
}

int kvm_call_named(int fd, unsigned long request, const char *name, const void *argument,
		   struct error *err)
{
	int ret = kvm_ioctl(fd, request, argument);

	return ret < 0 ? error_code(err, ret, "%s", name) : ret;
}

/* For the requests that take a number in place of a pointer. */
static const void *number(unsigned long value)
{
	return (const void *)value;
}

int kvm_open(struct kvm_vm *vm, struct error *err)
{
	vm->system_fd = open(KVM_PATH, O_RDWR | O_CLOEXEC);
	if (vm->system_fd < 0) {
		struct kvm_access facts;

		kvm_access_examine(&facts, error_errno(err, "cannot open " KVM_PATH));
		kvm_access_add_cure(&facts, err);
		return facts.error;
	}
	if (kvm_ioctl(vm->system_fd, KVM_GET_API_VERSION, NULL) != KVM_API_VERSION)
		return error_set(err, -ENOTSUP,
				 KVM_PATH " does not speak version %d of the KVM API",
				 KVM_API_VERSION);
	return 0;
}

unsigned int kvm_capability(const struct kvm_vm *vm, unsigned int capability)
{
	int fd = vm->fd >= 0 ? vm->fd : vm->system_fd;
	int value = kvm_ioctl(fd, KVM_CHECK_EXTENSION, number(capability));

	return value < 0 ? 0 : (unsigned int)value;
}

int kvm_vm_create(struct kvm_vm *vm, unsigned long type, struct error *err)
{
	int fd = kvm_call(vm->system_fd, KVM_CREATE_VM, number(type), err);

	if (fd < 0)
		return error_wrap(err, fd, "cannot create a VM");
	vm->fd = fd;
	return 0;
}

void kvm_close(struct kvm_vm *vm)
{
	close_fd(&vm->fd);
	close_fd(&vm->system_fd);
}

int kvm_enable_capability(const struct kvm_vm *vm, uint32_t capability, uint64_t argument,
			  struct error *err)
{
	struct kvm_enable_cap request = { .cap = capability, .args = { argument } };

	return kvm_call(vm->fd, KVM_ENABLE_CAP, &request, err);
}

int kvm_set_raw_memslot(const struct kvm_vm *vm, uint32_t slot, struct guest_range range,
			const void *host, uint32_t flags, struct error *err)
{
	struct kvm_userspace_memory_region request = {
		.slot = slot,
		.flags = flags,
		.guest_phys_addr = range.start,
		.memory_size = range.size,
		.userspace_addr = (uintptr_t)host,
	};
	int ret = kvm_call(vm->fd, KVM_SET_USER_MEMORY_REGION, &request, err);

	return ret < 0 ? error_wrap(err, ret, "cannot give the guest its memory") : 0;
}

int kvm_set_memslot(const struct kvm_vm *vm, uint32_t slot, const struct guest_memory *memory,
		    struct guest_range range, uint32_t flags, struct error *err)
{
	return kvm_set_raw_memslot(vm, slot, range,
				   guest_memory_at(memory, range.start, range.size), flags, err);
}

int kvm_map_memory(const struct kvm_vm *vm, const struct guest_memory *memory, struct error *err)
{
	int ret = 0;

	for (uint32_t i = 0; ret == 0 && i < memory->nr_regions; i++) {
		const struct guest_region *region = &memory->regions[i];

		if (!region->slot_size)
			ret = kvm_set_memslot(vm, i, memory,
					      (struct guest_range){ region->gpa, region->size }, 0,
					      err);
	}
	return ret;
}

void kvm_set_irq_line(const struct kvm_vm *vm, uint32_t irq, bool level)
{
	struct kvm_irq_level line = { .irq = irq, .level = level };

	/* Fails only for a line that does not exist, and ours are constants. */
	kvm_ioctl(vm->fd, KVM_IRQ_LINE, &line);
}

int kvm_device_create(const struct kvm_vm *vm, uint32_t type, struct error *err)
{
	struct kvm_create_device device = { .type = type };
	int ret = kvm_call(vm->fd, KVM_CREATE_DEVICE, &device, err);

	return ret < 0 ? ret : (int)device.fd;
}

int kvm_set_attribute(int fd, uint32_t group, uint64_t attribute, const void *value,
		      struct error *err)
{
	struct kvm_device_attr request = {
		.group = group,
		.attr = attribute,
		.addr = (uintptr_t)value,
	};

	return kvm_call(fd, KVM_SET_DEVICE_ATTR, &request, err);
}

int kvm_get_attribute(int fd, uint32_t group, uint64_t attribute, void *value, struct error *err)
{
	struct kvm_device_attr request = {
		.group = group,
		.attr = attribute,
		.addr = (uintptr_t)value,
	};

	return kvm_call(fd, KVM_GET_DEVICE_ATTR, &request, err);
}

/* Inside KVM_RUN, block everything but the kick. */
static int set_signal_mask(int fd, struct error *err)
{
	uint64_t blocked = ~BIT(KVM_KICK_SIGNAL - 1);
	union {
		struct kvm_signal_mask mask;
		uint8_t bytes[sizeof(struct kvm_signal_mask) + sizeof(blocked)];
	} request = { .mask.len = sizeof(blocked) };

	memcpy(request.bytes + offsetof(struct kvm_signal_mask, sigset), &blocked, sizeof(blocked));
	return kvm_call(fd, KVM_SET_SIGNAL_MASK, &request, err);
}

int kvm_vcpu_create(struct kvm_vcpu *vcpu, const struct kvm_vm *vm, unsigned int id,
		    struct error *err)
{
	int size = kvm_call(vm->system_fd, KVM_GET_VCPU_MMAP_SIZE, NULL, err);
	auto_close int fd = -1;
	void *run;
	int ret;

	if (size < 0)
		return size;
	fd = kvm_call(vm->fd, KVM_CREATE_VCPU, number(id), err);
	if (fd == -EMFILE)
		return error_hint(err, fd, "raise ulimit -n: each vCPU is a file descriptor");
	/* KVM's mediated PMU is refused while any event of the host may count a guest. */
	if (fd == -EBUSY)
		return error_hint(err, fd,
				  "with the mediated PMU, first end vmm stat, vmm profile -e and "
				  "the NMI watchdog: sudo sysctl kernel.nmi_watchdog=0");
	if (fd < 0)
		return fd;
	ret = set_signal_mask(fd, err);
	if (ret < 0)
		return ret;
	run = mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (run == MAP_FAILED)
		return error_errno(err, "cannot map kvm_run");

	*vcpu = (struct kvm_vcpu){
		.id = id, .fd = take_fd(&fd), .stats_fd = -1, .run = run, .run_size = (size_t)size
	};
	return 0;
}

void kvm_vcpu_destroy(struct kvm_vcpu *vcpu)
{
	if (!vcpu->run)
		return;
	munmap(vcpu->run, vcpu->run_size);
	close_fd(&vcpu->stats_fd);
	close(vcpu->fd);
	vcpu->run = NULL;
}

int kvm_kick_timer_create(timer_t *timer)
{
	struct sigevent kick = {
		.sigev_notify = SIGEV_THREAD_ID,
		.sigev_signo = KVM_KICK_SIGNAL,
		._sigev_un._tid = gettid(),
	};

	return timer_create(CLOCK_MONOTONIC, &kick, timer);
}

static void consume_kick(struct kvm_vcpu *vcpu)
{
	const struct timespec no_wait = { 0 };
	siginfo_t sender;
	sigset_t kick;

	sigemptyset(&kick);
	sigaddset(&kick, KVM_KICK_SIGNAL);
	vcpu->kicked_by_file =
		sigtimedwait(&kick, &sender, &no_wait) > 0 && sender.si_code == POLL_IN;
}

int kvm_vcpu_run(struct kvm_vcpu *vcpu, struct error *err)
{
	if (ioctl(vcpu->fd, KVM_RUN, NULL) == 0)
		return 0;
	if (errno != EINTR && errno != EAGAIN)
		return error_errno(err, "KVM_RUN");
	consume_kick(vcpu);
	return -EINTR;
}
