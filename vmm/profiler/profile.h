/* SPDX-License-Identifier: Apache-2.0 */
/* A finished recording, by function rather than by place, and the forms that it is written in. */
#ifndef VMM_PROFILER_PROFILE_H
#define VMM_PROFILER_PROFILE_H

#include <stdio.h>

#include "vmm/profiler/recording.h"

struct function_totals {
	uint64_t self;
	uint8_t mode;
};

struct profile {
	const struct recording *recording;
	/* Their names are safe text. The root of each stack is one for its mode, such as "[user]".
	 */
	struct table functions; /* with struct function_totals */
	struct table stacks;	/* of functions, with a count */
	struct table paths;	/* the same, but for all vCPUs and address spaces together */
	uint64_t samples[NR_MODES];
	uint64_t unnamed; /* samples whose PC has no name */
};

/* False if there is no memory. Free it in any case. */
bool profile_build(struct profile *profile, const struct recording *recording);
void profile_free(struct profile *profile);

/* A file for each. They return false if there is no memory. */
typedef bool profile_writer(const struct profile *profile, FILE *out);
profile_writer profile_write_folded, profile_write_pprof, profile_write_html;
/* The totals and the top functions, for a terminal. It has no final newline. */
profile_writer profile_write_summary;

#endif
