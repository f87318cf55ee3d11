/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The file that a profile goes to. It is opened before the work starts, so that a mistake shows at
 * once and the sandbox is no obstacle. What it holds stays until there is room for the new profile.
 */
#ifndef VMM_PROFILER_DESTINATION_H
#define VMM_PROFILER_DESTINATION_H

#include "vmm/profiler/profile.h"

struct destination {
	const char *path;
	profile_writer *write;
	int fd;
	bool is_placeholder; /* we have created it, and it is still empty */
};

/* Both return NULL, or what is wrong and perhaps a cure. */
const char *destination_open(struct destination *destination, const char *path);
const char *destination_write(struct destination *destination, const struct profile *profile);
/* Harmless on a zeroed struct. With @may_remove, a placeholder goes. */
void destination_close(struct destination *destination, bool may_remove);

#endif
