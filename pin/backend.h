/* SPDX-License-Identifier: Apache-2.0 */
/* What holds pages in place. */
#ifndef PIN_BACKEND_H
#define PIN_BACKEND_H

#include "base/memory.h"

#define PIN_BACKEND_MAX_RANGES 1024

/* Ranges are guest-physical RAM, aligned to host pages, ascending and disjoint. */
struct pin_backend {
	/* None of the pages is held yet. Holds all, or none and returns a negative errno. */
	int (*hold)(void *opaque, const struct guest_range *ranges, size_t count);
	/* All of the pages are held. */
	void (*release)(void *opaque, const struct guest_range *ranges, size_t count);
	void *opaque;
	const char *name; /* for --stats */
};

#endif
