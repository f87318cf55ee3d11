/* SPDX-License-Identifier: Apache-2.0 */
/* What a VM remembers from one snapshot to the next, so that it can write a diff. */
#ifndef VMM_SNAPSHOT_HISTORY_H
#define VMM_SNAPSHOT_HISTORY_H

#include <pthread.h>

#include "vmm/snapshot/fingerprint.h"

struct vmm;

struct history {
	pthread_mutex_t lock; /* held for a whole snapshot, and taken before the freeze */
	bool has_base;	      /* otherwise a diff is against zeroes, and so is a full snapshot */
	/* The logged pages that no pair of files has yet, by their offsets in the memory file */
	struct page_set changed;
	struct fingerprint fingerprint; /* of the last pair */
};

/* Add to @pages those that a snapshot of the frozen @vm must write. Its state has been saved. */
int history_find_pages(struct vmm *vm, bool is_diff, struct page_set *pages, struct error *err);
/* A pair of files has been committed, and the next diff is against it. */
void history_advance(struct history *history, const struct fingerprint *fingerprint);
/* Leave it as a new VM has it. */
void history_free(struct history *history);

#endif
