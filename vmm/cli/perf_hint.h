/* SPDX-License-Identifier: Apache-2.0 */
/* The last line of a run whose guest has recorded a profile. */
#ifndef VMM_CLI_PERF_HINT_H
#define VMM_CLI_PERF_HINT_H

#include "vmm/vmm.h"

/* Say how to read this run's profile in the directory @out, if there is one and it is whole. */
void suggest_perf_report(struct vmm *vm, const char *out);
/* Say how much of the guest's profile was lost to refusals and pauses, if any was. */
void report_profile_losses(struct vmm *vm);

#endif
