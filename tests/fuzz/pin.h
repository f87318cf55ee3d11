/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The parts of the pin target. The product's code runs between a guest and a host that are played
 * here, and a model judges it:
 *
 *   pin_spe.c, pin_pebs.c   vCPUs: their registers, their hardware and their exits
 *   the product             spe_buffer.c or pebs_store.c, the walkers, the pool and its back ends
 *   pin_kernel.c            the system calls that those make, any of which can fail
 *   pin_model.c             which pages must be pinned, and which may be
 */
#ifndef TESTS_FUZZ_PIN_H
#define TESTS_FUZZ_PIN_H

#include "pin/pool.h"
#include "tables.h"

#define MAX_VCPUS   4
#define MAX_WINDOWS (2 * MAX_VCPUS)

/* By ram_page() */
struct ram_set {
	uint64_t words[RAM_PAGES / 64];
};

static inline bool ram_set_has(const struct ram_set *set, size_t page)
{
	return set->words[page / 64] & BIT(page % 64);
}

static inline void ram_set_add(struct ram_set *set, size_t page)
{
	set->words[page / 64] |= BIT(page % 64);
}

static inline void ram_set_flip(struct ram_set *set, size_t page)
{
	set->words[page / 64] ^= BIT(page % 64);
}

static inline bool ram_set_equals(const struct ram_set *a, const struct ram_set *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

/* One architecture's vCPUs. */
struct guest {
	unsigned int windows_per_vcpu;
	unsigned int unpinned_lookups; /* at the top of each walk */
	/* Choose the paging, and set vm.page_shift and vm.base. */
	void (*set_up)(struct fuzz_input *input);
	struct translation (*translate)(unsigned int vcpu, uint64_t va);
	/* A write to a register, or something that the hardware does. */
	void (*step)(struct fuzz_input *input, unsigned int vcpu);
	/* Enter the guest. Returns whether that took an exit. May be NULL. */
	bool (*run)(unsigned int vcpu);
	bool (*is_active)(unsigned int vcpu);
	uint64_t (*count_enables)(unsigned int vcpu);
	/* The pool has cancelled its last answer. */
	void (*revoke)(unsigned int window);
	/* Whether the vCPU translates as it did at its last exit. NULL unless it keeps its grants.
	 */
	bool (*has_same_mmu)(unsigned int vcpu);
	/* Stop its profiling, and tie it to vm.pool. */
	void (*reset)(unsigned int vcpu);
};

extern const struct guest guest_spe, guest_pebs;

/* pin.c */
extern struct vm {
	const struct guest *guest;
	unsigned int nr_vcpus;
	unsigned int page_shift; /* the guest's */
	uint64_t base;		 /* most virtual addresses are a little above this */
	struct pin_pool_config config;
	struct pin_pool *pool;
	uint64_t now_ns;
} vm;

uint64_t draw_address(struct fuzz_input *input);
uint64_t draw_size(struct fuzz_input *input);

/* pin_kernel.c */
extern struct kernel {
	struct ram_set pinned;
	uint64_t pinned_bytes;
	size_t busy_period;	/* each such page is in a huge one that cannot be split; or 0 */
	uint64_t surplus_bytes; /* what the rest of those adds to VmPin */
	struct ram_set discarded;
	uint8_t split_blocks; /* a bit for each 2 MiB that has had a pin, and is not huge again */
	bool logs_writes;     /* for snapshots; then it pins */
	struct ram_set unlogged; /* only these */
	uint64_t memlock, memlock_max;
	bool privileged;
	/* Each call of a kind takes the lowest bit, and fails if that is set. */
	uint16_t failing_pins, failing_allocations;
	int error; /* of a pin that fails */
} kernel;

/* pin_model.c */
struct model_window {
	bool granted, fresh;  /* by the pool's last answer, until it is revoked */
	bool refused;	      /* likewise */
	uint64_t retry_by_ns; /* it does not ask until it is revoked, which is due by then; or 0 */
	bool in_use;	      /* the hardware may write without asking, */
	struct guest_range range; /* at these virtual addresses, */
	struct ram_set needed;	  /* and would need these */
	struct ram_set owned;	  /* what it needed when it was last pinned anew */
};

extern struct model {
	struct model_window windows[MAX_WINDOWS];
	uint64_t last_grant;   /* the virtual page where it starts */
	uint64_t limit;	       /* --pin-limit */
	uint64_t quota, claim; /* what the host's budget has for this VM, and what it took */
	bool disturbed;	       /* in this exit, the host or the embedder has said no */
	uint64_t work;	       /* of this exit */
	uint64_t cost;	       /* of this input, to keep it short */
} model;

/* @backend, held to the contract of pin/backend.h. */
struct pin_backend model_backend(struct pin_backend backend);
void model_begin_exit(void);
void model_end_exit(void);
/* Whether the pool has no excuse to refuse a window that can do with @pages. */
bool model_must_grant(uint64_t pages);
/* Judge the grant of @range, and hold the pool to it until it is stopped or revoked. */
void model_grant(unsigned int window, struct guest_range range);
/* A sweep has just seen the guest's tables, so no grant may lead to pages that are not pinned. */
void model_check_grants(void);
void model_stop(unsigned int window);
void model_revoke(unsigned int window);
/* The kernel has just pinned, or is about to unpin. */
void model_after_pin(void);
void model_before_unpin(size_t page);
void model_check(void);

#endif
