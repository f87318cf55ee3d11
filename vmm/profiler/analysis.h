/* SPDX-License-Identifier: Apache-2.0 */
/* From a VM's records to a counted profile. All of this runs in the analyzer. */
#ifndef VMM_PROFILER_ANALYSIS_H
#define VMM_PROFILER_ANALYSIS_H

#include "vmm/profiler/events/source.h"
#include "vmm/profiler/jit.h"
#include "vmm/profiler/processes.h"
#include "vmm/profiler/profile.h"
#include "vmm/profiler/symbols.h"

/* The stack of one sample, with room for all that its frames point to */
struct frame_list {
	size_t depth;
	struct profile_frame frames[PROFILE_MAX_DEPTH];
	struct frame_text {
		struct profile_mapping mapping;
		char function[PROFILE_MAX_NAME + 1], source_file[PROFILE_MAX_NAME + 1];
		char path[sizeof("/tmp/perf-4294967295.map")];
	} texts[PROFILE_MAX_DEPTH];
};

struct analysis {
	struct profile profile;
	struct linux_kernel kernel;
	struct processes processes;
	struct guest_files files;
	struct jits jits;
	struct symbols symbols;
	bool has_read_programs; /* into @symbols */
	const struct places *places;
	bool *used_places;
	struct status_record status; /* the latest */
	uint64_t modules_expire_ns;
	struct frame_list list;
	struct threads *threads;
	struct event_source events;
	bool has_thread_ids; /* in SPE's records */
};

struct analysis_inputs {
	struct guest_access access;
	struct file_reader reader;
	int opener; /* its socket, or -1 */
	const struct places *places;
	bool wants_lines;
};

/* analysis.c. This reads the files that the places name. Free the result even if it fails. */
int analysis_create(struct analysis **result, const struct analysis_inputs *inputs,
		    struct error *err);
void analysis_free(struct analysis *analysis);
/* Take the status of @batch, and look for the guest's kernel. Returns how many samples it has. */
size_t analysis_survey(struct analysis *analysis, const struct buffer *batch);
/* Then count its samples. */
void analysis_count(struct analysis *analysis, const struct buffer *batch);
/* Once the guest is no longer needed: find the names that come late, and say what did not help. */
void analysis_finish(struct analysis *analysis);

/* analysis_events.c: the profile is of @event. analysis->events is opened later. */
void analysis_expect_event(struct analysis *analysis, const struct perf_spec *event);
/* Whether the stack of @record is counted. If it stands for events, this sets *@weight. */
bool analysis_weigh(struct analysis *analysis, const struct sample_record *record,
		    uint64_t *weight);
/* Count the SPE records since the last call, if there are any. */
void analysis_count_spe(struct analysis *analysis);
/* After the last batch, while the guest can still be asked. Harmless with no event. */
void analysis_end_event(struct analysis *analysis);

/* frames.c: each of these names a place, and adds it to analysis->list. */
void frames_add_kernel(struct analysis *analysis, uint64_t address);
void frames_add_program(struct analysis *analysis, const struct process *process, uint64_t address,
			uint64_t time_ns);
/* For user mode in a guest that is not understood */
void frames_add_by_code(struct analysis *analysis, struct chain_entry entry);
/* A profile_namer */
void frames_name_late(void *analysis, struct profile_frame *frame);

/*
 * threads.c: for samples that come with no stack, and only the ID of a thread. That thread is one
 * that an earlier sample has met, or else is looked up in the guest.
 */
void threads_note(struct analysis *analysis, const struct linux_task *task);
/* Give @sample the IDs and names of @task, which is NULL if it is not known. */
void sample_set_task(struct profile_sample *sample, const struct linux_task *task);
/* Count @sample, which has all but its thread and its frames, at @pc. */
void analysis_count_point(struct analysis *analysis, struct profile_sample sample, uint32_t tid,
			  uint64_t pc);
/* What is at @address, such as "counters+0x8" or "[heap]". Returns @name, or NULL. */
const char *analysis_name_data(struct analysis *analysis, uint32_t tid, uint64_t address,
			       char name[PROFILE_MAX_NAME + 1]);
void threads_free(struct analysis *analysis);

#endif
