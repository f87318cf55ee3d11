/* SPDX-License-Identifier: Apache-2.0 */
/* The RAM of guest.c's driver, and a record of what its device takes from queues and answers. */
#ifndef TESTS_FUZZ_GUEST_WATCH_H
#define TESTS_FUZZ_GUEST_WATCH_H

#include "guest.h"

#define WATCH_MAX_QUEUES 12

/* Returns zeroed RAM. */
const struct guest_memory *watch_begin(const struct guest_device *kind);
/* Check that RAM has changed only where the guest wrote to it, or let the device write. */
void watch_end(void);

bool watch_is_ram(struct guest_range range);
/* The guest writes. Outside RAM, nothing happens. */
void watch_write(uint64_t gpa, const void *data, size_t size);

/* The loop is about to call one handler. */
void watch_begin_turn(void);
uint64_t watch_count_answers(void);
/* The input has become too slow to be worth following. */
bool watch_has_seen_enough(void);

#endif
