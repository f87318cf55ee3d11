/* SPDX-License-Identifier: Apache-2.0 */
/* The analyzer's end of a stream. Every call waits for its answer. */
#ifndef VMM_PROFILER_LINK_H
#define VMM_PROFILER_LINK_H

#include "vmm/profiler/stream.h"

struct link {
	int fd; /* which blocks; -1 once the VM has gone, after which every call fails */
};

struct guest_access link_access(struct link *link);
/* As linux_read_cache(), for at most STREAM_MAX_READ bytes. @link is a struct link. */
bool link_read_file(void *link, uint64_t cache, uint64_t offset, void *to, size_t size);

void link_send_layout(struct link *link, const struct linux_layout *layout);
void link_begin(struct link *link);
/* Replace @batch with the records since the last call. With @stop, there will be no more. */
bool link_take_samples(struct link *link, bool stop, struct buffer *batch);

#endif
