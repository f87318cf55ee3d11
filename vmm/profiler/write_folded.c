// SPDX-License-Identifier: Apache-2.0
/* A line for each stack, as flamegraph.pl and speedscope read it: "[user];main;work 42". */
#include <inttypes.h>

#include "vmm/profiler/profile.h"

bool profile_write_folded(const struct profile *profile, FILE *out)
{
	for (uint32_t i = 0; i < profile->paths.count; i++) {
		const struct stack *path = table_key(&profile->paths, i);

		for (size_t frame = path->depth; frame--;)
			fprintf(out, "%s%c",
				function_at(&profile->functions, path->frames[frame]).name,
				frame ? ';' : ' ');
		fprintf(out, "%" PRIu64 "\n", *(uint64_t *)table_value(&profile->paths, i));
	}
	return true;
}
