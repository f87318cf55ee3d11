/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Samples, counted in bounded memory, and the forms that they are written in.
 *
 * Every sample is counted under its process's name and its stack. What differs from one sample to
 * the next (time, vCPU, thread and data address) is kept for at most max_kept samples, which are
 * chosen evenly at random. In the end the kept samples of each stack share its totals.
 *
 * Nothing here opens a file. The only system calls are those of malloc(), qsort() and getentropy().
 */
#ifndef VMM_PROFILER_PROFILE_H
#define VMM_PROFILER_PROFILE_H

#include <stdio.h>

#include "vmm/profiler/sample.h"
#include "vmm/profiler/table.h"
#include "vmm/profiler/timeline.h"

#define PROFILE_NR_MODES 3

struct profile {
	/* The caller sets these. The first three come before the first sample. */
	unsigned int hertz;	  /* 0 if the event has a fixed period */
	char event[128];	  /* as perf spells it; "" for the timer */
	bool has_no_stacks;	  /* the source gives only the PC, as SPE does */
	uint64_t start_time_ns;	  /* since 1970 */
	struct timeline timeline; /* for the duration and the pins */
	uint64_t lost;		  /* samples that were dropped before they came here */
	uint64_t throttled;	  /* how often the host held the event back */
	/* These have defaults. */
	size_t max_bytes, max_kept;
	const char *machine; /* as uname -m prints it */

	/* The rest is for the writers, and counted.h explains it. */
	struct table strings, modules, functions, locations, stacks;
	struct table threads, placements, paths, stand_ins;
	struct kept_sample *kept;
	size_t nr_kept, kept_room;
	size_t detail_bytes; /* how much of the tables serves only the kept samples */
	uint64_t samples[PROFILE_NR_MODES], weights[PROFILE_NR_MODES];
	uint64_t nr_samples, nr_accesses, last_time_ns;
	uint64_t shortened;  /* samples that lost frames to max_bytes */
	uint64_t nr_offered; /* samples that were counted under their own stacks, and could be kept
			      */
	uint64_t random;
	uint32_t nr_vcpus;
	char notes[768];    /* a newline comes before each */
	uint32_t nr_unsaid; /* notes that had no room there */
};

void profile_init(struct profile *profile);
void profile_free(struct profile *profile);
/* The memory that its tables use, which is what max_bytes limits */
size_t profile_bytes(const struct profile *profile);

/* It cannot fail. profile.c says what becomes of a new stack as memory fills. */
void profile_add(struct profile *profile, const struct profile_sample *sample);
/* Add a line for the summary and the page. */
printf_like(2, 3) void profile_note(struct profile *profile, const char *format, ...);

/*
 * For names that come late, such as a JIT's. @namer is called for each distinct frame that has no
 * name, and may fill in its function, function_start, source_file and line, and in the kernel
 * its mapping.
 */
typedef void profile_namer(void *opaque, struct profile_frame *frame);
void profile_name_rest(struct profile *profile, profile_namer *namer, void *opaque);

/* Call it once, after the last sample and before any writer. False if there is no memory. */
bool profile_finish(struct profile *profile);

/* A file for each. They never seek, write the same each time, and fail only for lack of memory. */
typedef bool profile_writer(const struct profile *profile, FILE *out);
profile_writer profile_write_folded, profile_write_pprof, profile_write_html, profile_write_perf;
/* For a terminal. It has no final newline, and fits in PROFILE_SUMMARY_SIZE. */
profile_writer profile_write_summary;
#define PROFILE_SUMMARY_SIZE 8192

#endif
