/* SPDX-License-Identifier: Apache-2.0 */
/* Guest memory, arm64 page tables to put in it, and a pin pool with a host that only takes notes.
 */
#ifndef TESTS_UNIT_RIG_H
#define TESTS_UNIT_RIG_H

#include "arch/arm64/mmu.h"
#include "pin/pool.h"
#include "unit.h"

#define RIG_RAM	    (2 * GiB)
#define RIG_SIZE    (64 * MiB)
#define RIG_DATA    (RIG_RAM + 16 * MiB) /* tables come from below this */
#define RIG_VA	    UINT64_C(0xffff800080000000)
#define RIG_WINDOWS 8
#define PAGE	    (4 * KiB)

struct rig {
	struct guest_memory memory;
	struct arm64_mmu mmu;
	unsigned int page_shift, va_bits;
	uint64_t next_table;

	struct pin_pool_config config;
	struct pin_pool *pool;
	bool held[RIG_SIZE / PAGE];
	uint64_t held_bytes;
	uint64_t host_limit; /* holding more than this fails with -ENOMEM */
	size_t last_nr_ranges;
	bool active[RIG_WINDOWS];
	unsigned int revokes[RIG_WINDOWS];
	uint64_t enables[RIG_WINDOWS]; /* after rig_keep_grants() */
	uint64_t timer_ns;
	struct logger log;
	unsigned int nr_messages;
	char message[512];
};

/* cmocka fixtures. The rig starts with empty four-level tables of 4 KiB pages, and no pool. */
int rig_set_up(void **state);
int rig_tear_down(void **state);
#define rig_test(test) cmocka_unit_test_setup_teardown(test, rig_set_up, rig_tear_down)

/* Start again with empty tables for TTBR1. */
void rig_new_tables(struct rig *rig, unsigned int page_shift, unsigned int va_bits);
/* The address of the descriptor that spans 2^@shift bytes at @va. Adds the tables above it. */
uint64_t rig_descriptor(struct rig *rig, uint64_t va, unsigned int shift);
void rig_store(struct rig *rig, uint64_t gpa, uint64_t value);
/* Map @size bytes with pages, or with blocks of 2^@shift bytes. */
void rig_map(struct rig *rig, uint64_t va, uint64_t gpa, uint64_t size, unsigned int shift);

/* Before rig_start(): the hardware can be enabled without a request, as SPE can. */
void rig_keep_grants(struct rig *rig);
/* Create the pool from rig->config. */
void rig_start(struct rig *rig);
/* Fail unless each page of @range is held, and each descriptor on the way to it. */
void rig_assert_held(const struct rig *rig, struct guest_range range);

#endif
