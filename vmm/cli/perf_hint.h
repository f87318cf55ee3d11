/* SPDX-License-Identifier: Apache-2.0 */
/* The last line of a run whose guest has recorded a profile. */
#ifndef VMM_CLI_PERF_HINT_H
#define VMM_CLI_PERF_HINT_H

#include "vmm/vmm.h"

/* Say how to read the profile in the directory @out, if it has one and nothing was lost. */
void suggest_perf_report(struct vmm *vm, const char *out);
/* Say how much of the guest's profile was lost to refusals and pauses, if any was. */
void report_profile_losses(struct vmm *vm);

#endif
