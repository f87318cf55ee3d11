/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The analyzer is the process that turns a VM's stream into a profile. It reads what a hostile
 * guest has written, with large libraries, so it is confined. Its parent only stores the bytes that
 * it sends, and shows its summary as text.
 */
#ifndef VMM_PROFILER_ANALYZER_H
#define VMM_PROFILER_ANALYZER_H

#include "base/helper.h"
#include "vmm/profiler/destination.h"
#include "vmm/profiler/events/handover.h"
#include "vmm/profiler/places.h"

struct analyzer_plan {
	const struct places *places;
	profile_writer *write;
	unsigned int hertz;
	const struct perf_spec *event; /* or NULL, for the timer */
	const char *user;	       /* to become, or NULL */
	int stream;		       /* which stays the caller's to close */
	bool is_survey;		       /* as for recorder_start() */
};

/* Starts zeroed. */
struct analyzer {
	struct helper process, opener;
	struct event_opener events;
	int control; /* readable if the analyzer has finished by itself */
	bool has_vm_ended;
	char summary[PROFILE_SUMMARY_SIZE];
};

/* Only for a process with one thread. When this returns 0, the profile has begun. */
int analyzer_start(struct analyzer *analyzer, const struct analyzer_plan *plan, struct error *err);
/* Tell it to take the last samples, without waiting. */
void analyzer_stop(const struct analyzer *analyzer);
/* Wait for the profile and store it. There may be a summary even if that fails. */
int analyzer_finish(struct analyzer *analyzer, struct destination *destination, struct error *err);
/* Kill its processes. Harmless on a zeroed struct. */
void analyzer_free(struct analyzer *analyzer);

/* analyzer_main.c: the other side. It sends its parent these, each followed by @size bytes. */
enum analyzer_news {
	NEWS_FAILURE, /* its text */
	NEWS_READY,
	NEWS_VM_ENDED,
	NEWS_SUMMARY,
	NEWS_PROFILE,
};

struct analyzer_message {
	uint64_t news, size;
};

int analyzer_main(const struct analyzer_plan *plan, int control, int opener, int events);

#endif
