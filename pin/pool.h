/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The pinning policy: a VM's windows, and the budget that they share. It knows no architecture,
 * no KVM and no clock. See docs/pinning.md.
 *
 * Each window is enabled by one thread. Anything else may be called from any thread.
 */
#ifndef PIN_POOL_H
#define PIN_POOL_H

#include "pin/backend.h"
#include "pin/budget.h"
#include "pin/walk.h"

#define PIN_MIN_WINDOW (64 * KiB)
#define PIN_MAX_WINDOW GiB
/* How long a buffer that was turned down waits before it asks again, unless the budget changes */
#define PIN_RETRY_NS NS_PER_SEC

enum pin_mode {
	PIN_ON_DEMAND,
	PIN_ALL,
	PIN_OFF,
};

struct pin_policy {
	enum pin_mode mode;
	uint64_t limit;
	uint64_t window; /* PIN_MIN_WINDOW to PIN_MAX_WINDOW */
	uint64_t idle_ns;
};

/* The hardware that writes through the windows. Called under the pool's lock. */
struct pin_hardware {
	/* Whether the guest has the buffer of @window enabled. */
	bool (*is_active)(void *opaque, unsigned int window);
	/* Cancel the last answer to @window, even one on its way, so that it asks again. */
	void (*revoke)(void *opaque, unsigned int window);
	/*
	 * How often the guest has enabled that buffer, or NULL if every enable makes a request.
	 * Called under the window's lock, with or without the pool's.
	 */
	uint64_t (*count_enables)(void *opaque, unsigned int window);
	void *opaque;
	/* A grant serves later enables too, so the sweep has to watch the guest's tables. */
	bool keeps_grants;
	/* What a window holds on average, with its tables; 0 if it fills up. For advice only. */
	uint64_t usual_bytes;
};

/* Asks for a call of pin_pool_sweep() in @ns, or for none if that is 0. Under the pool's lock. */
struct pin_timer {
	void (*set)(void *opaque, uint64_t ns);
	void *opaque;
};

struct pin_report {
	unsigned int window, nr_windows;
	struct guest_range range; /* virtual */
	uint64_t bytes;		 /* of its pages and their tables, some of which others may share */
	uint64_t previous_bytes; /* the same, at the window's last event */
	bool active;
};

enum pin_event {
	PIN_EVENT_PIN,
	PIN_EVENT_SLIDE,
	PIN_EVENT_RELEASE,
	PIN_EVENT_REFUSAL,
};

/* Both may be NULL. Called under the pool's lock. */
struct pin_observer {
	/* Before pinning. After false it is asked about half as much, down to the least. */
	bool (*allow)(void *opaque, const struct pin_report *report);
	/* After the back end has done it. */
	void (*event)(void *opaque, enum pin_event event, const struct pin_report *report);
	void *opaque;
};

struct pin_pool_config {
	struct pin_policy policy;
	uint64_t memlock, memlock_max; /* see struct pin_budget */
	unsigned int nr_windows;
	unsigned int page_shift; /* the host's */
	const struct guest_memory *memory;
	const struct logger *log;
	struct pin_backend backend;
	bool kernel_counts;  /* see pin/kernel_count.h */
	bool has_huge_pages; /* see pin/huge.h */
	struct pin_hardware hardware;
	struct pin_timer timer;
	struct pin_observer observer;
	struct pin_quota quota;
};

struct pin_request {
	enum pin_cause {
		PIN_CAUSE_ENABLE, /* the guest enabled the buffer */
		PIN_CAUSE_SLIDE,  /* the hardware reached the end of its grant */
		PIN_CAUSE_FAULT,  /* the hardware missed a page */
	} cause;
	struct page_table table;
	struct guest_range buffer; /* virtual, from the write pointer on; does not wrap */
	uint64_t min_size;	   /* a smaller grant is of no use; 1 to buffer.size */
	uint64_t now_ns;
};

struct pin_grant {
	enum pin_verdict {
		PIN_GRANTED,
		PIN_UNMAPPED, /* the guest's tables do not map enough of the buffer */
		PIN_REFUSED,  /* it is not RAM, or there is no budget for it */
	} verdict;
	uint64_t size;		  /* PIN_GRANTED: bytes of the buffer that the hardware may use */
	unsigned int fault_shift; /* PIN_UNMAPPED: log2 of what the invalid descriptor spans */
	bool fresh;		  /* PIN_GRANTED: the window was pinned anew for this request */
};

struct pin_stats {
	uint64_t bytes;
	uint64_t peak_bytes;
	uint64_t limit_bytes;
	uint64_t enables;
	uint64_t warm_hits;
	uint64_t remaps;
	uint64_t calls;
	uint64_t releases;
	uint64_t slides;
	uint64_t evictions;
	uint64_t refusals;
	/* The architecture and the host know these, and the pool leaves them 0. */
	uint64_t exits;
	uint64_t buffer_faults;
	uint64_t pauses;
	uint64_t sampled_ns;
	uint64_t missed_ns;
};

struct pin_pool;

/* Warns if RLIMIT_MEMLOCK is too low for all the windows. With PIN_ALL, holds all of RAM. */
int pin_pool_create(struct pin_pool **pool, const struct pin_pool_config *config,
		    struct error *err);
/* Releases every pin. The hardware must have stopped. Harmless on NULL. */
void pin_pool_destroy(struct pin_pool *pool);

/* Make the start of a buffer resident, with the tables above it. */
struct pin_grant pin_pool_enable(struct pin_pool *pool, unsigned int window,
				 const struct pin_request *request);
/*
 * The owner of @window has no grant, and will not ask for one until it is revoked. Do that at
 * @until_ns, or as soon as the limit changes.
 */
void pin_pool_defer(struct pin_pool *pool, unsigned int window, uint64_t until_ns, uint64_t now_ns);
/* Do what time calls for: see pin/sweep.c. For one thread at a time. */
void pin_pool_sweep(struct pin_pool *pool, uint64_t now_ns);
/* Release every pin. The hardware must have stopped. */
void pin_pool_release_all(struct pin_pool *pool);
/* Change policy.limit. The windows that no longer fit are gone when it returns. */
int pin_pool_set_limit(struct pin_pool *pool, uint64_t limit, struct error *err);
/* False if there is no such window. */
bool pin_pool_describe(struct pin_pool *pool, unsigned int window, struct pin_report *report);
/* guest_memory_discard() the pages of @range, which is RAM, that are not pinned. */
void pin_pool_discard(struct pin_pool *pool, struct guest_range range);

struct pin_stats pin_pool_stats(struct pin_pool *pool);
/* How memory is held: the name of the back end, or "none" for PIN_OFF and for NULL. */
const char *pin_pool_backend_name(const struct pin_pool *pool);

#endif
