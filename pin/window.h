/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The inside of a pool, and what is done to one window under the pool's lock.
 *
 * A warm enable takes only its window's lock, so vCPUs do not wait for each other. Whatever
 * changes a window takes the pool's lock, and then the window's to keep its owner out. The owner
 * itself needs only the pool's, so no thread holds the locks of two windows. The hardware may
 * still be using a window whose lock is free, so it is revoked before its pages go.
 */
#ifndef PIN_WINDOW_H
#define PIN_WINDOW_H

#include <pthread.h>

#include "pin/huge.h"
#include "pin/kernel_count.h"
#include "pin/pool.h"
#include "pin/table.h"

#define CACHE_LINE_SIZE 128
#define NO_SWEEP	UINT64_MAX

struct pin_window {
	_Alignas(CACHE_LINE_SIZE) pthread_mutex_t lock;
	struct page_table table;
	struct guest_range range; /* virtual; its size is 0 while nothing is pinned */
	struct footprint footprint;
	size_t nr_pages;	 /* this many of footprint.pages are referenced */
	uint64_t reported_bytes; /* under the pool's lock */
	bool shrinkable;	 /* larger than the least that it could work with */

	/* Under the window's lock */
	uint64_t used_ns;
	bool was_active;   /* at any time since the last sweep */
	bool granted;	   /* the hardware may be using the last answer */
	uint64_t retry_ns; /* see pin_pool_defer(); or 0 */
	uint64_t enables, warm_hits, remaps, slides;
};

struct pin_pool {
	struct pin_pool_config config;
	struct pin_budget budget;
	uint64_t max_pages;
	struct pin_window *windows;

	pthread_mutex_t lock;
	struct pin_table table;
	struct kernel_count kernel_count;
	struct guest_range all[GUEST_MEMORY_MAX_REGIONS]; /* held for PIN_ALL */
	size_t nr_all;
	struct huge_blocks huge;
	uint64_t pinned_ns;	 /* when a window last tried to take new pins */
	uint64_t sweep_ns;	 /* when the timer expires, or NO_SWEEP */
	uint64_t quota_retry_ns; /* until then, do not ask again for what it has just denied */
	struct log_limit refusal_log;
	uint64_t evictions, refusals;
};

/* The budget with which no window ever has to shrink. */
uint64_t windows_ample_bytes(const struct pin_pool *pool);
struct pin_report window_describe(const struct pin_pool *pool, const struct pin_window *window);
void window_report(struct pin_pool *pool, struct pin_window *window, enum pin_event event);
/* Let go of the pages that no window uses any more, and of the claim to them. */
void windows_commit_releases(struct pin_pool *pool);
/* Evict a window for want of budget, and count that. Takes its lock. */
void window_displace(struct pin_pool *pool, struct pin_window *victim);
/* The window that has been idle for longest, or else the largest one of over @share pages. */
struct pin_window *window_choose_victim(struct pin_pool *pool, const struct pin_window *asking,
					uint64_t share);
struct pin_grant window_grant(const struct pin_window *window, const struct pin_request *request);
bool window_is_active(const struct pin_pool *pool, const struct pin_window *window);
/*
 * Under the window's lock, count the enables since the last call. With @asking, the owner is making
 * a request for an enable. Returns whether that is a new one, rather than a repeat after a revoke.
 */
bool window_count_enables(const struct pin_pool *pool, struct pin_window *window, bool asking);
/* Keep only the pages that the first @size bytes need. Its owner is kept out, or calls. */
void window_trim(struct pin_pool *pool, struct pin_window *window, uint64_t size);
/* Take a window from its owner, who may be about to use it. Both locks are held. */
void window_evict(struct pin_pool *pool, struct pin_window *window);
/* Move @window to the start of the buffer, for its owner. The caller commits a failure. */
struct pin_grant window_repin(struct pin_pool *pool, struct pin_window *window,
			      const struct pin_request *request);

/* sweep.c: see that a sweep comes in time for what the pool now holds. */
void sweep_schedule(struct pin_pool *pool, uint64_t now_ns);

#endif
