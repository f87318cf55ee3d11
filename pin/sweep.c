// SPDX-License-Identifier: Apache-2.0
/*
 * What the pool does as time passes. It releases windows that are idle, or whose buffer the guest
 * has remapped. It lets those that were turned down ask again. And once nobody profiles, it puts
 * back the huge pages that the pins have split. With none of this to do, the timer is off.
 */
#include "pin/window.h"

#define SWEEPS_PER_IDLE 8
#define MIN_PERIOD_NS	(10 * NS_PER_MS)
/* For how long a grant can outlive the tables that it was made for */
#define MAX_RECHECK_NS (250 * NS_PER_MS)

/* A huge page is not put back between two attempts to pin, only to be split again. */
#define CALM_NS (2 * PIN_RETRY_NS)
/* Each huge page is copied, so the thread's other work gets a turn between two of them. */
#define RESTORE_PERIOD_NS NS_PER_MS

static uint64_t period_ns(const struct pin_pool_config *config)
{
	uint64_t period = max_u64(config->policy.idle_ns / SWEEPS_PER_IDLE, MIN_PERIOD_NS);

	return config->hardware.keeps_grants ? min_u64(period, MAX_RECHECK_NS) : period;
}

static uint64_t next_sweep_ns(const struct pin_pool *pool, uint64_t now_ns)
{
	if (pool->table.nr_held)
		return now_ns + period_ns(&pool->config);
	if (pool->huge.nr_noted)
		return max_u64(pool->pinned_ns + CALM_NS, now_ns + RESTORE_PERIOD_NS);
	return NO_SWEEP;
}

static void set_timer(struct pin_pool *pool, uint64_t due_ns, uint64_t now_ns)
{
	const struct pin_timer *timer = &pool->config.timer;

	pool->sweep_ns = due_ns;
	timer->set(timer->opaque, due_ns == NO_SWEEP ? 0 : max_u64(due_ns, now_ns + 1) - now_ns);
}

void sweep_schedule(struct pin_pool *pool, uint64_t now_ns)
{
	uint64_t due_ns = next_sweep_ns(pool, now_ns);

	if (due_ns < pool->sweep_ns)
		set_timer(pool, due_ns, now_ns);
}

void pin_pool_defer(struct pin_pool *pool, unsigned int index, uint64_t until_ns, uint64_t now_ns)
{
	struct pin_window *window = &pool->windows[index];

	pthread_mutex_lock(&pool->lock);
	pthread_mutex_lock(&window->lock);
	window->granted = false;
	window->retry_ns = until_ns;
	pthread_mutex_unlock(&window->lock);
	if (until_ns < pool->sweep_ns)
		set_timer(pool, until_ns, now_ns);
	pthread_mutex_unlock(&pool->lock);
}

/* Nothing reports a disable, so idle time counts from the first sweep after it. */
static bool has_been_idle(struct pin_pool *pool, struct pin_window *window, uint64_t now_ns)
{
	bool active = window_is_active(pool, window), used;

	window_count_enables(pool, window, false);
	used = active || window->was_active;
	window->was_active = active;
	if (used)
		window->used_ns = now_ns;
	/* The owner may have read the clock after the sweep did, but then it was active. */
	return !used && now_ns - window->used_ns >= pool->config.policy.idle_ns;
}

static bool is_remapped(const struct pin_pool *pool, const struct pin_window *window)
{
	return pool->config.hardware.keeps_grants &&
	       !footprint_is_current(&window->footprint, pool->config.memory);
}

static void sweep_window(struct pin_pool *pool, struct pin_window *window, uint64_t now_ns)
{
	bool is_due = window->retry_ns && window->retry_ns <= now_ns;

	if (is_due || (window->nr_pages && has_been_idle(pool, window, now_ns))) {
		window_evict(pool, window);
	} else if (window->nr_pages && is_remapped(pool, window)) {
		window->remaps++;
		window_evict(pool, window);
	}
}

/* Not while anything is pinned: a copy stalls the vCPUs, and that would show in their profile. */
static void restore_huge_page(struct pin_pool *pool, uint64_t now_ns)
{
	uint64_t pinned_ns = pool->pinned_ns, gpa;
	bool done;

	if (pool->table.nr_held || !pool->huge.nr_noted || now_ns < pinned_ns + CALM_NS)
		return;
	gpa = huge_blocks_take(&pool->huge);
	/* The host may have to compact memory first. A page that is pinned meanwhile stays small.
	 */
	pthread_mutex_unlock(&pool->lock);
	done = pin_restore_huge_page(pool->config.memory, gpa);
	pthread_mutex_lock(&pool->lock);
	if (done && pool->pinned_ns == pinned_ns)
		huge_blocks_settle(&pool->huge, gpa);
}

void pin_pool_sweep(struct pin_pool *pool, uint64_t now_ns)
{
	uint64_t retry_ns = NO_SWEEP;

	pthread_mutex_lock(&pool->lock);
	restore_huge_page(pool, now_ns);
	for (unsigned int i = 0; i < pool->config.nr_windows; i++) {
		struct pin_window *window = &pool->windows[i];

		pthread_mutex_lock(&window->lock);
		sweep_window(pool, window, now_ns);
		if (window->retry_ns)
			retry_ns = min_u64(retry_ns, window->retry_ns);
		pthread_mutex_unlock(&window->lock);
	}
	windows_commit_releases(pool);
	set_timer(pool, min_u64(retry_ns, next_sweep_ns(pool, now_ns)), now_ns);
	pthread_mutex_unlock(&pool->lock);
}
