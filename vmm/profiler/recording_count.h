/* SPDX-License-Identifier: Apache-2.0 */
#ifndef VMM_PROFILER_RECORDING_COUNT_H
#define VMM_PROFILER_RECORDING_COUNT_H

#include "vmm/profiler/profile.h"
#include "vmm/profiler/recording.h"

/* Make a finished profile of @recording. False if there is no memory. Free it in any case. */
bool profile_build(struct profile *profile, const struct recording *recording);

#endif
