/* SPDX-License-Identifier: Apache-2.0 */
/* Samples of the vCPUs, for vmm_set_sample_callback(). */
#ifndef VMM_SAMPLER_H
#define VMM_SAMPLER_H

#include <time.h>

#include "base/error.h"
#include "vmm/vmm.h"

struct vcpu_thread;

struct vmm_sample {
	const struct vcpu_thread *thread;
	const struct cpu_sample *cpu;
};

/* What makes a sample due. The vCPU's own thread calls these; only is_due is required. */
struct sample_source {
	void (*prepare)(
		struct vcpu_thread *self); /* before KVM_RUN: follow the sampler's settings */
	bool (*is_due)(struct vcpu_thread *self); /* after a kick, which may be another's */
	void (*finish)(struct vcpu_thread *self);
};

extern const struct sample_source timer_source, signal_source;

struct sampler {
	vmm_sample_fn *callback;
	void *opaque;
	_Atomic uint64_t period_ns; /* 0 for no samples */
	_Atomic bool on_signal, warned;
};

/* Starts zeroed, and belongs to one vCPU's thread, as do the calls below. */
struct sample_timer {
	timer_t id;
	bool created;
	uint64_t period_ns, due_ns;
	uint64_t rest_until_ns; /* no source gets a sample before this */
	uint64_t synced;	/* what it has added to kvm_valid_regs */
};

/* Before KVM_RUN: follow a change of frequency, or an exit. */
void sampler_prepare(struct vcpu_thread *self);
/* KVM_RUN has ended for a signal: take a sample, if one is due. */
int sampler_handle_kick(struct vcpu_thread *self, struct error *err);
void sampler_finish(struct vcpu_thread *self);

#endif
