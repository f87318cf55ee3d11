/* SPDX-License-Identifier: Apache-2.0 */
/* What the parts of the perf.data writer share. */
#ifndef VMM_PROFILER_PERF_FILE_H
#define VMM_PROFILER_PERF_FILE_H

#include <linux/perf_event.h>

#include "vmm/profiler/counted.h"

/* The file's header gives the size of each part, so each is written twice: first to nowhere. */
struct perf_stream {
	const struct profile *profile;
	FILE *out; /* or NULL */
	uint64_t size;
};

static inline void perf_put(struct perf_stream *stream, const void *bytes, size_t size)
{
	if (stream->out)
		fwrite(bytes, 1, size, stream->out);
	stream->size += size;
}

/* The room that a string takes: itself, and at least one NUL up to a multiple of 8 bytes. */
static inline size_t perf_text_size(const char *text)
{
	return align_up(strlen(text) + 1, sizeof(uint64_t));
}

static inline void perf_put_text(struct perf_stream *stream, const char *text)
{
	perf_put(stream, text, strlen(text));
	perf_put(stream, &(uint64_t){ 0 }, perf_text_size(text) - strlen(text));
}

/* perf_records.c: the PERF_SAMPLE_* fields that its samples have */
uint64_t perf_sample_type(const struct profile *profile);
/* The data section. False if there is no memory. */
bool perf_put_records(struct perf_stream *stream);

#endif
