/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The file that a profile goes to. It is opened before the work starts, so that a mistake shows at
 * once and the sandbox is no obstacle. What it holds stays until there is room for the new profile.
 */
#ifndef VMM_PROFILER_DESTINATION_H
#define VMM_PROFILER_DESTINATION_H

#include "base/claim.h"
#include "vmm/profiler/profile.h"

struct destination {
	const char *path;
	profile_writer *write;
	int fd;
	struct claim *claim;
	bool is_written;
};

int destination_open(struct destination *destination, const char *path, struct error *err);
/* Make the next @size bytes from the socket @from its content. They come from destination->write.
 */
int destination_store(struct destination *destination, int from, uint64_t size, struct error *err);
/* Harmless on a zeroed struct. With @may_remove, a file that was created and never written goes. */
void destination_close(struct destination *destination, bool may_remove);

#endif
