// SPDX-License-Identifier: Apache-2.0
/*
 * A warm enable takes only its window's lock, so vCPUs do not wait for each other. Whatever
 * changes a window takes the pool's lock and then the window's; holding either is enough to read
 * it. The hardware may still be using a window whose lock is free, so it is revoked before its
 * pages go.
 */
#include "pin/pool.h"

#include <pthread.h>

#include "base/units.h"
#include "pin/table.h"

#define CACHE_LINE_SIZE 128
#define SWEEPS_PER_IDLE 8
#define MIN_SWEEP_NS	(10 * NS_PER_MS)
/* Two tables at each of five levels, and some to spare. Used for advice only. */
#define TYPICAL_TABLE_PAGES 16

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
	bool was_active; /* at any time since the last sweep */
	uint64_t enables, warm_hits, remaps, slides;
};

struct pin_pool {
	struct pin_pool_config config;
	struct pin_budget budget;
	uint64_t max_pages;
	struct pin_window *windows;

	pthread_mutex_t lock;
	struct pin_table table;
	struct guest_range all[GUEST_MEMORY_MAX_REGIONS]; /* held for PIN_ALL */
	size_t nr_all;
	bool sweep_due;
	struct log_limit refusal_log;
	uint64_t evictions, refusals;
};

/* The budget with which no window ever has to shrink. */
static uint64_t ample_bytes(const struct pin_pool *pool)
{
	const struct pin_pool_config *config = &pool->config;
	uint64_t most =
		config->policy.window + ((uint64_t)TYPICAL_TABLE_PAGES << config->page_shift);

	return config->nr_windows * (config->hardware.usual_bytes ?: most);
}

static unsigned int window_index(const struct pin_pool *pool, const struct pin_window *window)
{
	return (unsigned int)(window - pool->windows);
}

static bool window_is_active(const struct pin_pool *pool, const struct pin_window *window)
{
	const struct pin_hardware *hardware = &pool->config.hardware;

	return hardware->is_active(hardware->opaque, window_index(pool, window));
}

static struct pin_report describe(const struct pin_pool *pool, const struct pin_window *window)
{
	return (struct pin_report){
		.window = window_index(pool, window),
		.nr_windows = pool->config.nr_windows,
		.range = window->range,
		.bytes = (uint64_t)window->nr_pages << pool->config.page_shift,
		.previous_bytes = window->reported_bytes,
		.active = window_is_active(pool, window),
	};
}

static void report_event(struct pin_pool *pool, struct pin_window *window, enum pin_event event)
{
	const struct pin_observer *observer = &pool->config.observer;
	struct pin_report report = describe(pool, window);

	window->reported_bytes = report.bytes;
	if (observer->event)
		observer->event(observer->opaque, event, &report);
}

/* Let go of the pages that no window uses any more. */
static void commit_releases(struct pin_pool *pool)
{
	pin_table_commit(&pool->table);
	for (unsigned int i = 0; i < pool->config.nr_windows; i++) {
		if (pool->windows[i].reported_bytes && !pool->windows[i].nr_pages)
			report_event(pool, &pool->windows[i], PIN_EVENT_RELEASE);
	}
}

/* Keep only the pages that the first @size bytes need. Both locks are held. */
static void window_trim(struct pin_pool *pool, struct pin_window *window, uint64_t size)
{
	const struct footprint_page *pages = window->footprint.pages;

	while (window->nr_pages && pages[window->nr_pages - 1].offset >= size)
		pin_table_put(&pool->table, pages[--window->nr_pages].frame);
	window->range.size = size;
}

/* Take a window from its owner, who may be about to use it. Both locks are held. */
static void window_evict(struct pin_pool *pool, struct pin_window *window)
{
	const struct pin_hardware *hardware = &pool->config.hardware;

	hardware->revoke(hardware->opaque, window_index(pool, window));
	window_trim(pool, window, 0);
}

/* The pages that each active window may have, when @asking is one of them. */
static uint64_t fair_share(const struct pin_pool *pool, const struct pin_window *asking)
{
	uint64_t nr_active = 1;

	for (unsigned int i = 0; i < pool->config.nr_windows; i++)
		nr_active +=
			&pool->windows[i] != asking && window_is_active(pool, &pool->windows[i]);
	return pool->max_pages / nr_active;
}

/* The window that has been idle for longest, or else the largest one of over @share pages. */
static struct pin_window *choose_victim(struct pin_pool *pool, const struct pin_window *asking,
					uint64_t share)
{
	struct pin_window *oldest = NULL, *largest = NULL;
	uint64_t oldest_ns = UINT64_MAX;

	for (unsigned int i = 0; i < pool->config.nr_windows; i++) {
		struct pin_window *window = &pool->windows[i];

		if (window == asking || !window->nr_pages)
			continue;
		if (!window_is_active(pool, window)) {
			pthread_mutex_lock(&window->lock);
			if (window->used_ns <= oldest_ns) {
				oldest = window;
				oldest_ns = window->used_ns;
			}
			pthread_mutex_unlock(&window->lock);
		} else if (window->shrinkable && window->nr_pages > share) {
			largest = window;
			share = window->nr_pages;
		}
	}
	return oldest ? oldest : largest;
}

static void evict(struct pin_pool *pool, struct pin_window *victim)
{
	pthread_mutex_lock(&victim->lock);
	window_evict(pool, victim);
	pthread_mutex_unlock(&victim->lock);
	pool->evictions++;
}

static bool make_room(struct pin_pool *pool, const struct pin_window *asking, uint64_t share)
{
	while (pool->table.nr_used >= pool->max_pages) {
		struct pin_window *victim = choose_victim(pool, asking, share);

		if (!victim)
			return false;
		evict(pool, victim);
	}
	return true;
}

/* Reference as much of the footprint as the budget allows, and at least try for @least bytes. */
static void window_fill(struct pin_pool *pool, struct pin_window *window, uint64_t least)
{
	const struct footprint *footprint = &window->footprint;
	uint64_t share = fair_share(pool, window), victim_share = share;
	size_t essential = 0;

	while (essential < footprint->nr_pages && footprint->pages[essential].offset < least)
		essential++;
	/* If not everyone can have the least, those who came first keep what they have. */
	if (share < essential) {
		share = essential;
		victim_share = UINT64_MAX;
	}

	while (window->nr_pages < footprint->nr_pages) {
		const struct footprint_page *page = &footprint->pages[window->nr_pages];

		if (window->nr_pages >= share || (!pin_table_is_used(&pool->table, page->frame) &&
						  !make_room(pool, window, victim_share))) {
			window_trim(pool, window, page->offset);
			return;
		}
		pin_table_get(&pool->table, page->frame);
		window->nr_pages++;
	}
	window->range.size = footprint->size;
}

static int window_hold(struct pin_pool *pool, const struct pin_window *window)
{
	const struct pin_observer *observer = &pool->config.observer;
	struct pin_report report = describe(pool, window);

	if (observer->allow && !observer->allow(observer->opaque, &report))
		return -ECANCELED;
	return pin_table_commit(&pool->table);
}

/* The host may grant less than the budget, as when other pins count against the same limit. */
static int window_commit(struct pin_pool *pool, struct pin_window *window, uint64_t least,
			 uint64_t granule)
{
	int ret = window->range.size < least ? -ENOSPC : window_hold(pool, window);

	while ((ret == -ENOMEM || ret == -ECANCELED) && window->range.size > least) {
		window_trim(pool, window,
			    max_u64(least, align_down(window->range.size / 2, granule)));
		ret = window_hold(pool, window);
	}
	window->shrinkable = window->range.size > least;
	return ret;
}

static struct pin_grant refuse(struct pin_pool *pool, const struct pin_request *request, int cause)
{
	const struct logger *log = pool->config.log;
	/* A buffer that cannot make do with the smallest window needs more than the usual. */
	uint64_t needed =
		ample_bytes(pool) + (request->min_size > PIN_MIN_WINDOW ? request->min_size : 0);
	struct error why;

	pool->refusals++;
	if (log_limit_allows(&pool->refusal_log, request->now_ns)) {
		if (cause == -ENOSPC || cause == -ENOMEM)
			error_format(&why, "%s", pin_budget_advice(pool->budget, needed).text);
		else if (cause == -ECANCELED)
			error_format(&why, "the pin policy does not allow it");
		else if (cause == -ENXIO)
			error_format(&why, "the guest put it outside its RAM");
		else
			error_format_code(&why, cause, "the host failed");
		log_warning(log, "cannot pin the guest's profiling buffer: %s", why.text);
	}
	return (struct pin_grant){ .verdict = PIN_REFUSED };
}

static struct pin_grant grant(const struct pin_window *window, const struct pin_request *request)
{
	uint64_t room = window->range.size - (request->buffer.start - window->range.start);

	return (struct pin_grant){ PIN_GRANTED, min_u64(room, request->buffer.size), 0 };
}

/* Move @window to the start of the buffer. Both locks are held. The caller commits a failure. */
static struct pin_grant window_repin(struct pin_pool *pool, struct pin_window *window,
				     const struct pin_request *request)
{
	const struct pin_pool_config *config = &pool->config;
	struct footprint *footprint = &window->footprint;
	/* A size that the hardware supports, in which both guest and host map memory. */
	uint64_t granule = BIT(min_u64(request->table.page_shift, config->page_shift));
	uint64_t behind = request->buffer.start & (granule - 1);
	uint64_t needed = align_up(behind + request->min_size, granule);
	struct guest_range range = { request->buffer.start - behind, 0 };
	uint64_t least;
	int ret;

	range.size = max_u64(needed, align_down(config->policy.window, granule));
	if (request->buffer.size < range.size - behind)
		range.size = align_up(behind + request->buffer.size, granule);

	window_trim(pool, window, 0);
	window->table = request->table;
	window->range.start = range.start;
	ret = footprint_walk(footprint, config->memory, &request->table, range, config->page_shift);
	if (ret < 0)
		return refuse(pool, request, ret);
	if (footprint->size < needed && footprint->end == WALK_NOT_RAM)
		return refuse(pool, request, -ENXIO);
	if (footprint->size < needed)
		return (struct pin_grant){ PIN_UNMAPPED, 0, footprint->end_shift };

	least = min_u64(footprint->size, max_u64(needed, PIN_MIN_WINDOW));
	window_fill(pool, window, least);
	ret = window_commit(pool, window, least, granule);
	return ret < 0 ? refuse(pool, request, ret) : grant(window, request);
}

static void schedule_sweep(struct pin_pool *pool)
{
	const struct pin_pool_config *config = &pool->config;
	uint64_t period = max_u64(config->policy.idle_ns / SWEEPS_PER_IDLE, MIN_SWEEP_NS);

	pool->sweep_due = pool->table.nr_held > 0;
	config->timer.set(config->timer.opaque, pool->sweep_due ? period : 0);
}

static struct pin_grant enable_cold(struct pin_pool *pool, struct pin_window *window,
				    const struct pin_request *request)
{
	struct pin_grant result;

	pthread_mutex_lock(&pool->lock);
	pthread_mutex_lock(&window->lock);
	result = window_repin(pool, window, request);
	result.fresh = result.verdict == PIN_GRANTED;
	if (result.verdict != PIN_GRANTED) {
		window_trim(pool, window, 0);
		pin_table_commit(&pool->table);
	}
	pthread_mutex_unlock(&window->lock);
	if (result.verdict == PIN_GRANTED)
		report_event(pool, window,
			     request->cause == PIN_CAUSE_SLIDE ? PIN_EVENT_SLIDE : PIN_EVENT_PIN);
	else if (result.verdict == PIN_REFUSED)
		report_event(pool, window, PIN_EVENT_REFUSAL);
	commit_releases(pool);
	if (!pool->sweep_due && pool->table.nr_held)
		schedule_sweep(pool);
	pthread_mutex_unlock(&pool->lock);
	return result;
}

static bool window_covers(const struct pin_window *window, const struct pin_request *request)
{
	uint64_t offset = request->buffer.start - window->range.start;

	return offset < window->range.size && request->min_size <= window->range.size - offset &&
	       page_table_equals(&window->table, &request->table);
}

struct pin_grant pin_pool_enable(struct pin_pool *pool, unsigned int index,
				 const struct pin_request *request)
{
	struct pin_window *window = &pool->windows[index];
	struct pin_grant result = { PIN_GRANTED, request->buffer.size, 0 };
	bool done = pool->config.policy.mode != PIN_ON_DEMAND;

	pthread_mutex_lock(&window->lock);
	window->enables += request->cause == PIN_CAUSE_ENABLE;
	window->slides += request->cause == PIN_CAUSE_SLIDE;
	window->used_ns = request->now_ns;
	window->was_active = true;
	if (request->cause == PIN_CAUSE_ENABLE && window_covers(window, request)) {
		done = footprint_is_current(&window->footprint, pool->config.memory);
		window->warm_hits += done;
		window->remaps += !done;
		result = grant(window, request);
	}
	pthread_mutex_unlock(&window->lock);

	return done ? result : enable_cold(pool, window, request);
}

void pin_pool_sweep(struct pin_pool *pool, uint64_t now_ns)
{
	pthread_mutex_lock(&pool->lock);
	for (unsigned int i = 0; i < pool->config.nr_windows; i++) {
		struct pin_window *window = &pool->windows[i];
		bool active;

		if (!window->nr_pages)
			continue;
		pthread_mutex_lock(&window->lock);
		/* Nothing reports a disable, so idle time counts from the first sweep after it. */
		active = window_is_active(pool, window);
		if (active || window->was_active)
			window->used_ns = now_ns;
		else if (now_ns - window->used_ns >= pool->config.policy.idle_ns)
			window_evict(pool, window);
		window->was_active = active;
		pthread_mutex_unlock(&window->lock);
	}
	commit_releases(pool);
	schedule_sweep(pool);
	pthread_mutex_unlock(&pool->lock);
}

void pin_pool_release_all(struct pin_pool *pool)
{
	const struct pin_backend *backend = &pool->config.backend;

	pthread_mutex_lock(&pool->lock);
	for (unsigned int i = 0; i < pool->config.nr_windows; i++) {
		pthread_mutex_lock(&pool->windows[i].lock);
		window_trim(pool, &pool->windows[i], 0);
		pthread_mutex_unlock(&pool->windows[i].lock);
	}
	commit_releases(pool);
	if (pool->nr_all)
		backend->release(backend->opaque, pool->all, pool->nr_all);
	pool->nr_all = 0;
	pthread_mutex_unlock(&pool->lock);
}

static void set_budget(struct pin_pool *pool, uint64_t limit)
{
	const struct pin_pool_config *config = &pool->config;

	pool->budget = (struct pin_budget){ limit, config->memlock, config->memlock_max };
	pool->max_pages =
		min_u64(pin_budget_bytes(pool->budget), config->memory->size) >> config->page_shift;
}

int pin_pool_set_limit(struct pin_pool *pool, uint64_t limit, struct error *err)
{
	unsigned int last = pool->config.nr_windows;

	if (pool->config.policy.mode == PIN_ALL && limit < pool->config.memory->size)
		return error_set(err, -EINVAL,
				 "--pin-limit cannot go below guest RAM with --pin all\n"
				 "start the guest with --pin on-demand");
	pthread_mutex_lock(&pool->lock);
	set_budget(pool, limit);
	/* If windows that are as small as can be do not fit either, the last ones go. */
	while (pool->table.nr_used > pool->max_pages) {
		struct pin_window *victim = choose_victim(pool, NULL, 0) ?: &pool->windows[--last];

		if (victim->nr_pages)
			evict(pool, victim);
	}
	commit_releases(pool);
	/* What the last refusal said is out of date. */
	pool->refusal_log = (struct log_limit){ 0 };
	pthread_mutex_unlock(&pool->lock);
	return 0;
}

bool pin_pool_describe(struct pin_pool *pool, unsigned int window, struct pin_report *report)
{
	if (window >= pool->config.nr_windows)
		return false;
	pthread_mutex_lock(&pool->lock);
	*report = describe(pool, &pool->windows[window]);
	pthread_mutex_unlock(&pool->lock);
	return true;
}

void pin_pool_discard(struct pin_pool *pool, struct guest_range range)
{
	unsigned int shift = pool->config.page_shift;
	uint64_t frame = align_up(range.start, BIT(shift)) >> shift;
	uint64_t end = (range.start + range.size) >> shift;

	pthread_mutex_lock(&pool->lock);
	for (; frame < end && !pool->nr_all; frame++) {
		uint64_t first = frame;

		while (frame < end && !pin_table_is_used(&pool->table, frame))
			frame++;
		guest_memory_discard(
			pool->config.memory,
			(struct guest_range){ first << shift, (frame - first) << shift });
	}
	pthread_mutex_unlock(&pool->lock);
}

struct pin_stats pin_pool_stats(struct pin_pool *pool)
{
	const struct pin_pool_config *config = &pool->config;
	struct pin_stats stats;

	pthread_mutex_lock(&pool->lock);
	stats = (struct pin_stats){
		.bytes = pool->table.nr_held << config->page_shift,
		.peak_bytes = pool->table.peak_held << config->page_shift,
		.limit_bytes = pool->max_pages << config->page_shift,
		.calls = pool->table.hold_calls,
		.releases = pool->table.release_calls,
		.evictions = pool->evictions,
		.refusals = pool->refusals,
	};
	if (config->policy.mode == PIN_ALL) {
		stats.bytes = pool->nr_all ? config->memory->size : 0;
		stats.peak_bytes = config->memory->size;
		stats.calls = 1;
		stats.releases = !pool->nr_all;
	}
	for (unsigned int i = 0; i < config->nr_windows; i++) {
		struct pin_window *window = &pool->windows[i];

		pthread_mutex_lock(&window->lock);
		stats.enables += window->enables;
		stats.warm_hits += window->warm_hits;
		stats.remaps += window->remaps;
		stats.slides += window->slides;
		pthread_mutex_unlock(&window->lock);
	}
	pthread_mutex_unlock(&pool->lock);
	return stats;
}

const char *pin_pool_backend_name(const struct pin_pool *pool)
{
	return pool && pool->config.policy.mode != PIN_OFF ? pool->config.backend.name : "none";
}

static int hold_all(struct pin_pool *pool, struct error *err)
{
	const struct guest_memory *memory = pool->config.memory;
	const struct pin_backend *backend = &pool->config.backend;
	int ret = -ENOMEM;

	for (size_t i = 0; i < memory->nr_regions; i++)
		pool->all[i] =
			(struct guest_range){ memory->regions[i].gpa, memory->regions[i].size };
	if (memory->size <= pin_budget_bytes(pool->budget))
		ret = backend->hold(backend->opaque, pool->all, memory->nr_regions);
	if (ret == -ENOMEM)
		return error_set(err, ret, "cannot pin all %s of guest memory\n%s",
				 size_text(memory->size).text,
				 pin_budget_advice(pool->budget, memory->size).text);
	if (ret < 0)
		return error_code(err, ret, "cannot pin all of guest memory");
	pool->nr_all = memory->nr_regions;
	return 0;
}

static void warn_if_short(const struct pin_pool *pool)
{
	uint64_t wanted = min_u64(ample_bytes(pool), pool->budget.limit);

	if (pool->budget.memlock < wanted)
		log_warning(
			pool->config.log,
			"if all vCPUs profile at once, their windows will shrink or be refused: %s",
			pin_budget_advice(pool->budget, wanted).text);
}

int pin_pool_create(struct pin_pool **result, const struct pin_pool_config *config,
		    struct error *err)
{
	struct pin_pool *pool = calloc(1, sizeof(*pool));
	int ret;

	if (!pool)
		return error_no_memory(err);
	pool->config = *config;
	set_budget(pool, config->policy.limit);
	pthread_mutex_init(&pool->lock, NULL);

	pool->windows = aligned_alloc(CACHE_LINE_SIZE, config->nr_windows * sizeof(*pool->windows));
	ret = pool->windows ? pin_table_create(&pool->table, config->memory, config->page_shift,
					       config->backend, err) :
			      error_no_memory(err);
	if (ret == 0 && config->policy.mode == PIN_ALL)
		ret = hold_all(pool, err);
	if (ret < 0) {
		pin_table_destroy(&pool->table);
		free(pool->windows);
		free(pool);
		return ret;
	}

	for (unsigned int i = 0; i < config->nr_windows; i++)
		pool->windows[i] = (struct pin_window){ .lock = PTHREAD_MUTEX_INITIALIZER };
	if (config->policy.mode == PIN_ON_DEMAND)
		warn_if_short(pool);
	*result = pool;
	return 0;
}

void pin_pool_destroy(struct pin_pool *pool)
{
	if (!pool)
		return;
	pin_pool_release_all(pool);
	for (unsigned int i = 0; i < pool->config.nr_windows; i++)
		footprint_free(&pool->windows[i].footprint);
	pin_table_destroy(&pool->table);
	free(pool->windows);
	free(pool);
}
