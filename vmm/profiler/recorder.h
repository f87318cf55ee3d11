/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Takes the samples and pin events of a VM in this process, and queues them for an analyzer. One
 * profile is made at a time. Only the main thread calls these functions.
 */
#ifndef VMM_PROFILER_RECORDER_H
#define VMM_PROFILER_RECORDER_H

#include "base/loop.h"
#include "vmm/vmm.h"

#define DEFAULT_HERTZ 99

struct recorder;

/* Set the callbacks of a new VM. NULL if there is no memory. */
struct recorder *recorder_create(struct vmm *vm);
/* After vmm_destroy(). Harmless on NULL. */
void recorder_destroy(struct recorder *recorder);

/*
 * Begin afresh. With @is_survey, only a few samples are taken at first, for the analyzer to find
 * the guest's kernel by, and the profile begins when it says so. With a @hertz of 0, the
 * overflows of a counter take the timer's place. Returns 0, or fails as
 * vmm_set_sample_frequency() does.
 */
int recorder_start(struct recorder *recorder, unsigned int hertz, bool is_survey);
/* Take over @fd, the analyzer's stream, and serve it from @loop. The profile ends with the stream.
 */
void recorder_connect(struct recorder *recorder, struct loop *loop, int fd);
/* How long ago it was started or last asked for something; UINT64_MAX if it has stopped. */
uint64_t recorder_unserved_ns(struct recorder *recorder);
/* The VM has ended. Let the analyzer take the rest, for at most @timeout_ms unless that is -1. */
void recorder_finish(struct recorder *recorder, int timeout_ms);

#endif
