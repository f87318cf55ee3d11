/* SPDX-License-Identifier: Apache-2.0 */
/* The inside of the opaque handle. */
#ifndef VMM_VM_H
#define VMM_VM_H

#include <stdatomic.h>

#include "base/loop.h"
#include "devices/net/passt.h"
#include "devices/net/tcp.h"
#include "vmm/config/options.h"
#include "vmm/config/settings.h"
#include "vmm/sampler.h"
#include "vmm/vmm.h"

struct vcpu_thread {
	struct vmm *vm;
	struct kvm_vcpu *vcpu;
	pthread_t thread;
	clockid_t clock; /* of its CPU time; valid once @tid is not 0 */
	_Atomic pid_t tid;
	_Atomic uint64_t exits;
	bool in_exit;	   /* KVM has yet to finish the instruction that caused the last one */
	uint64_t nr_loads; /* that it has seen */
	struct sample_timer sample_timer;
	bool has_rung; /* the doorbell, with @bell; under the stop lock */
	uint64_t bell;
};

struct custom_device {
	vmm_mmio_read_fn *read;
	vmm_mmio_write_fn *write;
	void *opaque;
};

struct vmm {
	struct vm_config config;
	struct settings settings; /* under stop_lock once it has started */
	struct logger log;
	vmm_log_fn *log_fn;
	void *log_opaque;
	vmm_console_fn *console_fn;
	void *console_opaque;
	vmm_pin_event_fn *pin_event_fn;
	void *pin_event_opaque;
	vmm_pin_fn *pin_policy_fn;
	void *pin_policy_opaque;
	struct sampler sampler;
	struct tcp_service metadata;
	struct bus custom_bus; /* inside arch_spare_window */
	struct custom_device custom_devices[BUS_MAX_DEVICES];
	int streams[3]; /* of vmm_set_streams() */

	/* Set up by vmm_start() */
	atomic_bool started;
	struct restore *restore; /* NULL unless it comes from a snapshot */
	struct machine machine;
	struct virtio_device *balloon;
	struct net_address user_net; /* of the first --net user; zeroed if there is none */
	struct command *command;     /* NULL without the built-in init */
	struct vcpu_thread *threads;
	unsigned int nr_threads;
	atomic_bool has_kvm_stats; /* every vCPU has its stats_fd */
	struct loop loop;
	pthread_t loop_thread;
	struct loop_source timeout, pin_sweep, kick_timer;
	struct loop_source grace;
	atomic_bool in_grace;
	int console_fd, stats_fd;
	atomic_bool console_broken;
	uint64_t start_ns;
	_Atomic uint64_t stop_ns;

	uint64_t nr_loads; /* of the machine's state */
	struct checkpoint *_Atomic checkpoint;

	/* The first reason to stop wins, and signals @stopping. */
	pthread_mutex_t stop_lock;
	_Atomic enum vmm_stop_reason stop_reason;
	struct error stop_error;
	struct loop_source stopping;
	atomic_bool paused;
	atomic_bool frozen; /* see vm_freeze() */
	unsigned int nr_parked;
	unsigned int nr_listeners;		/* in vmm_run_to_doorbell() */
	_Atomic enum vmm_stop_reason held_stop; /* it takes effect unless the VM is rewound */
	pthread_cond_t state_changed;		/* any of those since the lock */
	/* Set once the vCPUs have ended, the pins are gone and the stats are written. */
	atomic_bool stopped;
	int stopped_event;

	/* The threads wait here until the start can no longer fail. */
	pthread_mutex_t gate;
};

/* api.c: what vmm_error() returns, and checks that fill it. */
struct error *api_error(void);
int api_require_new(const struct vmm *vm);
int api_require_started(const struct vmm *vm);
/* The caller is not one of the VM's threads, for which it would wait. */
int api_require_outside(const struct vmm *vm);
/* A setting of a started VM has changed, unless @result, which this returns, is negative. */
int api_note_change(struct vmm *vm, const char *name, const char *value, int result);

/* The VM that the calling thread belongs to, or NULL. */
extern _Thread_local const struct vmm *current_vm;

/* pause.c */
void vcpu_wait_while_paused(struct vmm *vm);
/* The vCPUs' part of vm_freeze() and vm_thaw() */
int vcpus_freeze(struct vmm *vm, int timeout_ms, struct error *err);
void vcpus_thaw(struct vmm *vm);
/* With the stop lock held: vmm_pause(); the same without waiting; and a resume for a while. */
int vcpus_pause(struct vmm *vm, int timeout_ms, struct error *err);
void vcpus_begin_pause(struct vmm *vm);
void vcpus_run_until_paused(struct vmm *vm, int timeout_ms);

/* doorbell.c: if a harness can rewind a guest that has ended, pause it and return true. */
bool doorbell_hold_stop(struct vmm *vm, enum vmm_stop_reason reason, const struct error *why);
/* Forget the guest's end, and put the rings back as they were at the checkpoint. */
void doorbell_reset(struct vmm *vm);

/* pins.c */
struct pin_observer pins_observer(struct vmm *vm);
int pins_set_limit(struct vmm *vm, const char *value, struct error *err);

/* lifecycle.c */
int vm_init(struct vmm *vm, struct error *err);
/* On failure the VM is as it was, and can be started again. */
int vm_start(struct vmm *vm, struct error *err);
/* Build the machine as a start would, with no guest or virtio device, and take it apart. */
int vm_probe(struct vmm *vm, struct error *err);
/* From any thread. @why is for VMM_STOP_ERROR. */
void vm_request_stop(struct vmm *vm, enum vmm_stop_reason reason, const struct error *why);
void vm_free(struct vmm *vm);

/* restore.c: vm_restore() is vm_start() with the snapshot's options and machine. */
int vm_restore(struct vmm *vm, struct error *err);
int restore_create_machine(struct vmm *vm, struct error *err);
void restore_free(struct vmm *vm);

/* devices.c: create comes before the machine is built, and destroy before it is taken apart. */
int devices_create(struct vmm *vm, struct error *err);
int devices_start_threads(struct vmm *vm, struct error *err);
void devices_end(struct vmm *vm);
void devices_destroy(struct vmm *vm);
int devices_resize_balloon(struct vmm *vm, const char *value, struct error *err);
int devices_set_balloon_period(struct vmm *vm, const char *value, struct error *err);
/* The device with the name in these @length bytes, or NULL. "disk1" is the second, "rng" the first.
 */
struct virtio_device *devices_find(const struct vmm *vm, const char *name, size_t length);
/* The place for one more device, or NULL and an error. */
struct virtio_device **vm_new_device(struct vmm *vm, struct error *err);

/* update.c: vmm_update_device(), even during the start. */
int devices_update(struct vmm *vm, const char *name, const char *setting, const char *value,
		   struct error *err);

/* network.c */
int network_create(struct vmm *vm, struct error *err);

/* vcpu.c */
int vcpus_start(struct vmm *vm, struct error *err);
void vcpus_kick(const struct vmm *vm);
/* After a stop was requested: kick the threads, and wait for them. */
void vcpus_join(struct vmm *vm);

/* counters.c */
const char *counter_name(size_t index);
/* 0, -ENOENT or -ENODATA */
int counter_read(struct vmm *vm, const char *name, uint64_t *value);
int counters_write_json(struct vmm *vm, int fd);

#endif
