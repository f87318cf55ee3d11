/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A vCPU's debug store: the DS area that IA32_DS_AREA points to, and the PEBS buffer that the area
 * points to. Finds them, pins them, and appends records from a software source. Needs no KVM.
 */
#ifndef ARCH_X86_PEBS_STORE_H
#define ARCH_X86_PEBS_STORE_H

#include <stdatomic.h>

#include "arch/x86/mmu_view.h"
#include "pin/pool.h"

#define MSR_PERF_CAPABILITIES 0x345
#define MSR_PEBS_ENABLE	      0x3f1
#define MSR_DS_AREA	      0x600

/* How CPUID announces the debug store and IA32_PERF_CAPABILITIES */
#define LEAF1_ECX_DTES64 (1U << 2)
#define LEAF1_ECX_PDCM	 (1U << 15)
#define LEAF1_EDX_DS	 (1U << 21)

/* KVM offers PEBS on general-purpose counters only, and has no more of them than this. */
#define PEBS_COUNTERS 8

/* As much of it as those counters use. The pointers are linear addresses. */
struct ds_area {
	uint64_t bts[4];
	uint64_t base, index, maximum, threshold;
	uint64_t reset[PEBS_COUNTERS];
};

/* The basic record of formats 4 and later. */
struct pebs_record {
	uint64_t format;
	uint64_t ip;
	uint64_t applicable_counters;
	uint64_t tsc;
};

/* Each part has a pin window of its own. */
enum pebs_part {
	PEBS_AREA,
	PEBS_BUFFER,
	PEBS_PARTS,
};

/* Belongs to the vCPU's thread, but for the atomic members. */
struct pebs_store {
	struct pin_pool *pool;
	unsigned int first_window;
	uint64_t max_pinned; /* of the buffer */

	uint64_t address; /* IA32_DS_AREA */
	struct mmu_view views[PEBS_PARTS];
	atomic_bool active; /* whether the windows are in use */
	_Atomic uint64_t enables;
	/* A part that was refused does not ask for the same range again until it is revoked. */
	atomic_bool deferred[PEBS_PARTS];
	struct guest_range refused[PEBS_PARTS];
};

struct pebs_pinned {
	bool usable; /* both parts are in RAM, whether or not there was budget for them */
	bool fresh[PEBS_PARTS]; /* the pages of this part's view were pinned just now */
};

/* PEBS is about to write here. Check the translations, and pin whatever has changed. */
struct pebs_pinned pebs_store_enable(struct pebs_store *store, const struct x86_mmu *mmu,
				     uint64_t now_ns);
/* The pins stay until the pool finds them idle. */
void pebs_store_disable(struct pebs_store *store);
/* From any thread. PEBS goes on safely without pins, and asks again at its next enable. */
void pebs_store_revoke(struct pebs_store *store, enum pebs_part part);
void pebs_store_free(struct pebs_store *store);

/* A number that changes when records are written, even if the guest has drained them since. */
uint64_t pebs_store_progress(struct pebs_store *store, const struct x86_mmu *mmu);

/* Records whose applicable_counters are in the numbering of their source. */
struct pebs_batch {
	const struct pebs_record *records;
	size_t nr_records;
	uint8_t guest_counter[PEBS_COUNTERS]; /* for each counter of the source */
	unsigned int nr_counters;
};

struct pebs_delivery {
	size_t written; /* the rest had no room, no mapping, or no counter of the guest's */
	bool at_threshold;
	uint64_t reset[PEBS_COUNTERS]; /* by the guest's numbers; 0 if the area cannot be read */
};

struct pebs_delivery pebs_store_deliver(struct pebs_store *store, const struct x86_mmu *mmu,
					const struct pebs_batch *batch);

#endif
