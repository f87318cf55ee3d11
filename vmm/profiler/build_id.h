/* SPDX-License-Identifier: Apache-2.0 */
/* The build ID of an ELF file, which linkers put in its first page. This needs no library. */
#ifndef VMM_PROFILER_BUILD_ID_H
#define VMM_PROFILER_BUILD_ID_H

#include "base/util.h"

#define BUILD_ID_MAX_SIZE 20 /* a longer one is cut, as perf cuts it */
#define ELF_HEAD_SIZE	  4096

/* The bytes past @size are 0, so two can be compared whole. */
struct build_id {
	uint8_t size; /* 0 for none */
	uint8_t bytes[BUILD_ID_MAX_SIZE];
};

struct build_id_text {
	char text[2 * BUILD_ID_MAX_SIZE + 1];
};

/* @head is the first @size bytes of a file. Returns false if that file is not ELF. */
bool build_id_read(struct build_id *id, const uint8_t *head, size_t size);
/* The same for an open file. */
bool build_id_of_file(struct build_id *id, int fd);
struct build_id_text build_id_text(const struct build_id *id);

static inline bool build_id_equals(const struct build_id *a, const struct build_id *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

#endif
