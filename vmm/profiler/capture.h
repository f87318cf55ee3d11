/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What has to be copied from an understood guest while its vCPU stands still: the current task, the
 * tops of its stacks, and its mappings if they are new. All else waits for the analyzer.
 */
#ifndef VMM_PROFILER_CAPTURE_H
#define VMM_PROFILER_CAPTURE_H

#include "vmm/profiler/stream.h"

#define CAPTURE_STACK_SIZE   (64 * KiB)
#define CAPTURE_MAX_MAPPINGS 2048 /* of code, in one process */
#define CAPTURE_PROCESSES    256

/* Starts zeroed, but for the view. One thread at a time may use it. */
struct capture {
	struct linux_view view;
	struct buffer records;
	uint64_t next_walk_ns;
	/* Whose mappings those records have listed so far */
	struct listing {
		uint32_t pid, nr_walks;
		uint64_t identity, code_size;
		uint64_t time_ns, cost_ns;
	} listed[CAPTURE_PROCESSES];
};

/*
 * Add the records that go before @sample, which has the registers of its mode, and complete it.
 * Returns false, having added nothing, if the vCPU runs no task that can be read.
 */
bool capture_sample(struct capture *capture, struct sample_record *sample);
/* Add the process of @task, which has an mm; its mapping at @pc; and the rest if they are new. */
void capture_process(struct capture *capture, const struct linux_task *task, uint64_t pc);

#endif
