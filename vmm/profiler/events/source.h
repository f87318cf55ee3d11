/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Samples that the host's hardware takes of a guest.
 *
 * The events are opened from outside on the vCPUs' threads, with the user's privilege, so the VM
 * never holds one. The overflow of a counter signals the vCPU's thread, which samples its stack as
 * it does for the timer; the source then tells what that sample weighs. SPE writes records of its
 * own, which have no stacks.
 */
#ifndef VMM_PROFILER_EVENTS_SOURCE_H
#define VMM_PROFILER_EVENTS_SOURCE_H

#include "base/syscalls.h"
#include "vmm/profiler/events/ring.h"
#include "vmm/profiler/profile.h"
#include "vmm/profiler/spe_decoder.h"

struct vcpu_event {
	int fd, gate;
	struct perf_ring ring;
	struct spe_decoder decoder;
};

/* Zeroed, it is closed. */
struct event_source {
	struct perf_spec event;
	struct vcpu_event *vcpus;
	size_t nr_vcpus;
	size_t aux_size; /* of each vCPU */
	bool is_stopped;
	uint64_t clock_offset_ns; /* of the VM's time namespace */
	uint64_t lost, throttled, overruns, collisions;
};

/* What a source needs once it is open, beyond reading and mapping its descriptors */
extern const struct syscall_rule event_source_calls[];

/* Fail as event_source_open() would for a reason that lies in the host, and not in the VM. */
int event_source_probe(const struct perf_spec *event, unsigned int hertz, struct error *err);
/* @threads are those of the vCPUs. @hertz applies if @event has no period or frequency. */
int event_source_open(struct event_source *source, const struct perf_spec *event,
		      unsigned int hertz, const pid_t *threads, size_t nr_vcpus, struct error *err);
/* Map the buffers again, in another process that has been sent the descriptors. */
int event_source_map(struct event_source *source, struct error *err);
void event_source_start(struct event_source *source);
/* No more samples are taken, but those that wait can still be had. */
void event_source_stop(struct event_source *source);
/* After the last sample: tell @profile what is missing from it. */
void event_source_report(struct event_source *source, struct profile *profile);
void event_source_close(struct event_source *source);

/* counter.c */

/* Have the overflows of @fd signal @thread. */
int counter_connect(struct event_source *source, int fd, pid_t thread, struct error *err);
/*
 * The events that the stack which @vcpu sampled at @time_ns stands for, or 0 if no overflow caused
 * that sample. The time is the VM's CLOCK_MONOTONIC, and the samples of a vCPU come in order.
 */
uint64_t counter_weigh(struct event_source *source, uint32_t vcpu, uint64_t time_ns);

/* spe.c */

struct spe_sample {
	uint64_t time_ns; /* CLOCK_MONOTONIC, when its part of the buffer was handed over */
	uint64_t weight, pc;
	uint32_t vcpu;
	uint32_t tid; /* in the guest; always 0 without CONFIG_PID_IN_CONTEXTIDR */
	bool is_kernel;
	struct profile_access access;
};

typedef void spe_sample_handler(void *opaque, const struct spe_sample *sample);
/* Call @handler for each record since the last call. Call it several times a second. */
void spe_drain(struct event_source *source, spe_sample_handler *handler, void *opaque);

#endif
