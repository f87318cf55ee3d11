/* SPDX-License-Identifier: Apache-2.0 */
/* From a sample of the library's to records, on the vCPU's thread. */
#ifndef VMM_PROFILER_TAKE_SAMPLE_H
#define VMM_PROFILER_TAKE_SAMPLE_H

#include "vmm/profiler/capture.h"
#include "vmm/vmm.h"

/* Replace capture->records. The view's layout has no machine until the guest is understood. */
bool take_sample(struct capture *capture, const struct vmm_sample *sample);

#endif
