/* SPDX-License-Identifier: Apache-2.0 */
/* The vCPU threads. */
#ifndef VMM_VCPU_H
#define VMM_VCPU_H

#include <pthread.h>
#include <stdatomic.h>

#include "vmm/debug/debugger.h"
#include "vmm/exits.h"
#include "vmm/sampler.h"

struct vcpu_thread {
	struct vmm *vm;
	struct kvm_vcpu *vcpu;
	pthread_t thread;
	clockid_t clock; /* of its CPU time; valid once @tid is not 0 */
	_Atomic pid_t tid;
	_Atomic uint64_t exits;
	struct exit_stats exit_stats;
	uint64_t exit_ns;  /* when the last one began, if they are timed */
	bool in_exit;	   /* KVM has yet to finish the instruction that caused the last one */
	uint64_t nr_loads; /* that it has seen */
	struct sample_timer sample_timer;
	struct vcpu_debug debug;
};

struct vcpus {
	struct vcpu_thread *threads;
	unsigned int count;
	uint64_t nr_loads; /* of the machine's state; it changes only while they are frozen */
	atomic_bool has_kvm_stats; /* every vCPU has its stats_fd */
};

int vcpus_start(struct vmm *vm, struct error *err);
/* The index of the calling thread, which must be one of them. */
unsigned int vcpus_current(const struct vcpus *vcpus);
/* After a stop was requested or a start abandoned: kick the threads, and wait for them. */
void vcpus_join(struct vcpus *vcpus);
void vcpus_free(struct vcpus *vcpus);

#endif
