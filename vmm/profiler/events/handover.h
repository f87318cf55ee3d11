/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Events can be opened only once the vCPUs' threads exist. By then the VM's process and the
 * analyzer have given up their privileges. So a third process keeps them, opens the events once,
 * hands them to the analyzer, and exits. It reads nothing that a guest has written.
 */
#ifndef VMM_PROFILER_EVENTS_HANDOVER_H
#define VMM_PROFILER_EVENTS_HANDOVER_H

#include "base/helper.h"
#include "vmm/profiler/events/source.h"

/* Starts zeroed. */
struct event_opener {
	struct helper process;
	int control;
};

struct event_plan {
	const struct perf_spec *event;
	unsigned int hertz;
	const char *user; /* to become when the events are open, or NULL */
};

/* Returns the socket that the events will come from, or -errno. Only with one thread. */
int event_opener_start(struct event_opener *opener, const struct event_plan *plan,
		       struct error *err);
/* Have it open and start the events on the vCPUs' @threads. It does not wait for the analyzer. */
int event_opener_open(struct event_opener *opener, const pid_t *threads, size_t nr_vcpus,
		      struct error *err);
void event_opener_stop(struct event_opener *opener);

/*
 * In the analyzer, before each batch is counted. Returns 1 when it has taken the events, and the
 * caller then closes @socket; 0 if none have come; or -errno.
 */
int event_source_receive(struct event_source *source, int socket, struct error *err);

#endif
