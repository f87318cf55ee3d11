/* SPDX-License-Identifier: Apache-2.0 */
/* The steps of profile_add(). */
#ifndef VMM_PROFILER_COUNTING_H
#define VMM_PROFILER_COUNTING_H

#include "vmm/profiler/counted.h"

/* counting_ids.c: the ID of the path of @sample, or 0 if that is new and @may_add is false */
uint32_t find_path(struct profile *profile, const struct profile_sample *sample, bool may_add);
/* The ID of the name of its process, or 0 if that is new */
uint32_t find_process(struct profile *profile, const struct profile_sample *sample);
/* Fill in the thread and the object of @kept, which has its path, as far as there is room. */
void find_details(struct profile *profile, const struct profile_sample *sample,
		  struct kept_sample *kept);

/* counting_kept.c: where the next sample is to be kept, or NULL if it is not */
struct kept_sample *choose_slot(struct profile *profile);

#endif
