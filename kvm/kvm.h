/* SPDX-License-Identifier: Apache-2.0 */
/* Typed wrappers over the KVM ioctls that all architectures share. */
#ifndef KVM_KVM_H
#define KVM_KVM_H

#include <linux/kvm.h>
#include <signal.h>
#include <time.h>

#include "base/memory.h"

/*
 * Blocked except inside KVM_RUN, so it needs no handler. Its default action is to be ignored, so
 * a stray one harms nothing.
 */
#define KVM_KICK_SIGNAL SIGURG

struct kvm_vm {
	int system_fd;
	int fd;
	struct dirty_log *dirty_log; /* NULL unless the guest's writes are logged */
};

struct kvm_vcpu {
	unsigned int id;
	int fd;
	int stats_fd; /* -1 until someone wants it */
	struct kvm_run *run;
	size_t run_size;
	bool kicked_by_file; /* the last kick came from a descriptor, through F_SETSIG */
};

#define KVM_VM_INIT ((struct kvm_vm){ .system_fd = -1, .fd = -1 })

/* ioctl() that returns a negative errno. Those that KVM can interrupt are retried. */
int kvm_ioctl(int fd, unsigned long request, const void *argument);

/* The same, with an error that names the request. */
#define kvm_call(fd, request, argument, err) kvm_call_named(fd, request, #request, argument, err)
int kvm_call_named(int fd, unsigned long request, const char *name, const void *argument,
		   struct error *err);

int kvm_open(struct kvm_vm *vm, struct error *err);
/* The value of a KVM_CAP_*, or 0. Works before kvm_vm_create() too. */
unsigned int kvm_capability(const struct kvm_vm *vm, unsigned int capability);
int kvm_vm_create(struct kvm_vm *vm, unsigned long type, struct error *err);
void kvm_close(struct kvm_vm *vm);

int kvm_enable_capability(const struct kvm_vm *vm, uint32_t capability, uint64_t argument,
			  struct error *err);
/* Create memslot @slot for @range, which is RAM, or change its KVM_MEM_* @flags. */
int kvm_set_memslot(const struct kvm_vm *vm, uint32_t slot, const struct guest_memory *memory,
		    struct guest_range range, uint32_t flags, struct error *err);
/* All but the region that comes and goes */
int kvm_map_memory(const struct kvm_vm *vm, const struct guest_memory *memory, struct error *err);
/* Create memslot @slot for any memory at @host, or delete it if @range is empty. */
int kvm_set_raw_memslot(const struct kvm_vm *vm, uint32_t slot, struct guest_range range,
			const void *host, uint32_t flags, struct error *err);
void kvm_set_irq_line(const struct kvm_vm *vm, uint32_t irq, bool level);

/* Returns the device's descriptor. */
int kvm_device_create(const struct kvm_vm *vm, uint32_t type, struct error *err);
/* KVM_SET_DEVICE_ATTR, on a device, a vCPU or the VM. */
int kvm_set_attribute(int fd, uint32_t group, uint64_t attribute, const void *value,
		      struct error *err);
int kvm_get_attribute(int fd, uint32_t group, uint64_t attribute, void *value, struct error *err);

int kvm_vcpu_create(struct kvm_vcpu *vcpu, const struct kvm_vm *vm, unsigned int id,
		    struct error *err);
/* Harmless on a zeroed struct. */
void kvm_vcpu_destroy(struct kvm_vcpu *vcpu);
/* Returns 0 with an exit in vcpu->run, -EINTR after a kick (and no message), or an error. */
int kvm_vcpu_run(struct kvm_vcpu *vcpu, struct error *err);
/* timer_create(), for a timer on CLOCK_MONOTONIC that kicks the calling thread. */
int kvm_kick_timer_create(timer_t *timer);

#endif
