/* SPDX-License-Identifier: Apache-2.0 */
/* Takes the samples and pin events of a VM in this process. One profile is made at a time. */
#ifndef VMM_PROFILER_RECORDER_H
#define VMM_PROFILER_RECORDER_H

#include "vmm/profiler/recording.h"

#define DEFAULT_HERTZ 99

struct recorder;

/* Set the callbacks of a new VM. NULL if there is no memory. */
struct recorder *recorder_create(struct vmm *vm);
/* After vmm_destroy(). Harmless on NULL. */
void recorder_destroy(struct recorder *recorder);

/*
 * Begin afresh. Unless @patience_ns is 0, it stops by itself when nothing has been taken for that
 * long. Returns 0, or fails as vmm_set_sample_frequency() does.
 */
int recorder_start(struct recorder *recorder, unsigned int hertz, uint64_t patience_ns);
/* How long ago it was started or taken from; UINT64_MAX if it has stopped. */
uint64_t recorder_unattended_ns(struct recorder *recorder);
/*
 * Move the samples since the last call to @recording, which the caller frees. They have the names
 * that the guest's kernel knows, and the timeline is whole. With @stop, there will be no more.
 */
void recorder_take(struct recorder *recorder, struct recording *recording, bool stop);

#endif
