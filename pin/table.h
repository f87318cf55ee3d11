/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Which host pages are in use, each counted once however many windows use it. Changes gather
 * until pin_table_commit(), so a page that is put and got again never reaches the back end.
 * The caller serialises all calls.
 */
#ifndef PIN_TABLE_H
#define PIN_TABLE_H

#include "pin/backend.h"

struct pin_table {
	struct pin_backend backend;
	unsigned int page_shift;
	uint64_t nr_used; /* pages with a reference */
	uint64_t nr_held; /* pages that the back end holds */
	uint64_t peak_held;
	uint64_t hold_calls;
	uint64_t release_calls;

	/* Sized for all of RAM, so that nothing can fail later, but touched only where used */
	uint32_t *state;   /* by frame */
	uint64_t *changed; /* frames that gained their first or lost their last reference */
	size_t nr_changed;
	size_t nr_frames;
};

int pin_table_create(struct pin_table *table, const struct guest_memory *memory,
		     unsigned int page_shift, struct pin_backend backend, struct error *err);
/* Harmless on a zeroed struct. Releases nothing. */
void pin_table_destroy(struct pin_table *table);

/* @frame is RAM: its guest-physical address >> page_shift. */
bool pin_table_is_used(const struct pin_table *table, uint64_t frame);
void pin_table_get(struct pin_table *table, uint64_t frame);
void pin_table_put(struct pin_table *table, uint64_t frame);

/*
 * Release the pages that have no reference, then hold those that have. If the back end fails,
 * returns its error; put what was got, and commit again.
 */
int pin_table_commit(struct pin_table *table);

#endif
