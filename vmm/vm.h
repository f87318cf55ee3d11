/* SPDX-License-Identifier: Apache-2.0 */
/* The inside of the opaque handle. */
#ifndef VMM_VM_H
#define VMM_VM_H

#include "base/thread.h"
#include "devices/net/tcp.h"
#include "vmm/config/options.h"
#include "vmm/console.h"
#include "vmm/devices.h"
#include "vmm/hotplug.h"
#include "vmm/inputs.h"
#include "vmm/output.h"
#include "vmm/run_state.h"
#include "vmm/snapshot/history.h"
#include "vmm/timers.h"
#include "vmm/vcpu.h"

struct callbacks {
	vmm_log_fn *log;
	vmm_console_fn *console;
	vmm_pin_event_fn *pin_event;
	vmm_pin_fn *pin_policy;
	void *log_opaque, *console_opaque, *pin_event_opaque, *pin_policy_opaque;
};

struct custom_device {
	vmm_mmio_read_fn *read;
	vmm_mmio_write_fn *write;
	void *opaque;
};

/* The embedder's devices, inside arch_spare_window */
struct custom_devices {
	struct bus bus;
	struct custom_device devices[BUS_MAX_DEVICES];
	unsigned int nr_interrupts;
};

struct vmm {
	/* What the embedder has set */
	struct vm_config config;
	struct logger log;
	struct callbacks callbacks;
	struct custom_devices custom;
	struct sampler sampler;
	struct debugger *debugger; /* NULL without vmm_enable_debug() */
	struct tcp_service metadata;
	int streams[3]; /* of vmm_set_streams() */

	struct run_state run;

	/* What vmm_start() sets up */
	struct vm_config current;     /* @config, with what has changed since the start */
	pthread_mutex_t current_lock; /* of the values in it; no other lock is taken under it */
	struct inputs inputs;
	struct outputs outputs;
	struct console console;
	struct hotplug hotplug;
	struct restore *restore; /* NULL unless it comes from a snapshot */
	struct machine machine;
	struct command *command; /* NULL without the built-in init */
	struct checkpoint *_Atomic checkpoint;
	struct history history;
	struct thread_gate gate;
	struct vcpus vcpus;
	struct loop loop;
	struct loop_source stopping; /* wakes the loop for a stop */
	struct timers timers;
	pthread_t loop_thread;
	bool has_loop_thread;
	uint64_t start_ns;
	_Atomic uint64_t stop_ns;
};

/* From any thread. @why is for VMM_STOP_ERROR. */
static inline void vm_request_stop(struct vmm *vm, enum vmm_stop_reason reason,
				   const struct error *why)
{
	run_state_request_stop(&vm->run, reason, why);
}

/* api.c: what vmm_error() returns, and checks that fill it. */
struct error *api_error(void);
int api_require_new(const struct vmm *vm);
int api_require_started(const struct vmm *vm);
/* The caller is not one of the VM's threads, for which it would wait. */
int api_require_outside(const struct vmm *vm);

/* The VM that the calling thread belongs to, or NULL. */
extern _Thread_local const struct vmm *current_vm;

/* guest.c: a step of the start, once the machine has its devices */
int custom_devices_check(struct vmm *vm, struct error *err);

/* pins.c */
struct pin_observer pins_observer(struct vmm *vm);
int pins_set_limit(struct vmm *vm, const struct vm_config *draft, struct error *err);

/* lifecycle.c */
int vm_init(struct vmm *vm, struct error *err);
/* On failure the VM is as it was, and can be started again. */
int vm_start(struct vmm *vm, struct error *err);
/* Build the machine as a start would, with no guest or virtio device, and take it apart. */
int vm_probe(struct vmm *vm, struct error *err);
void vm_free(struct vmm *vm);

/* restore.c: vm_restore() is vm_start() with the snapshot's options and machine. */
int vm_restore(struct vmm *vm, struct error *err);

/* update.c: vmm_set_option() for a VM that has started. */
int vm_update_option(struct vmm *vm, const char *name, const char *value, struct error *err);

/* counters.c */
const char *counter_name(size_t index);
/* 0, -ENOENT or -ENODATA */
int counter_read(struct vmm *vm, const char *name, uint64_t *value);
int counters_write_json(struct vmm *vm, int fd);

#endif
