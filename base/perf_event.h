/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The host's perf events on a vCPU's thread, and why one cannot be had. Linux has few errnos for
 * many causes, so a failure is explained by trying similar events on the calling thread.
 */
#ifndef BASE_PERF_EVENT_H
#define BASE_PERF_EVENT_H

#include <linux/perf_event.h>
#include <sys/types.h>

#include "base/error.h"

#define PERF_PMU_ROOT "/sys/bus/event_source/devices"

struct perf_spec {
	char name[128];
	struct perf_event_attr attr;
	__u64 config3; /* which the struct lacks before Linux 6.3 */
	bool is_spe;
	uint64_t midr; /* of the cores that have this SPE, or 0 */
};

/* Open @event on @thread, or on the caller if that is 0. Returns a descriptor or -errno. */
int perf_open(const struct perf_spec *event, pid_t thread, struct error *err);
/* The number of the PMU @name under @root, or -ENOENT. */
int perf_pmu_type(const char *root, const char *name);

/* Whether x86's KVM hands the whole PMU to a guest that has one. */
bool perf_pmu_is_mediated(void);
bool host_is_arm64_without_vhe(void);

/* perf_spe.c */

#define PERF_SPE_IS_THE_GUESTS                                   \
	"the guest has --spe, so SPE is its own while it runs\n" \
	"run it without --spe, or record with perf inside it"

/* Explain that sysfs has no arm_spe. Returns -ENOENT. */
int perf_spe_missing(struct error *err);
/*
 * Open the SPE @event so that it samples the guest of @thread and nothing of the host. Returns the
 * descriptor that has the records, or -errno. The guest is sampled while *@gate stays open too,
 * which is an event of the module vmm_spe. If @event starts disabled, so does the gate.
 */
int perf_spe_open(const struct perf_spec *event, pid_t thread, int *gate, struct error *err);

#endif
