// SPDX-License-Identifier: Apache-2.0
#include "pin/window.h"

/* Two tables at each of five levels, and some to spare. Used for advice only. */
#define TYPICAL_TABLE_PAGES 16
/* Asking a quota costs the whole host, and a guest that is refused may ask at every switch. */
#define QUOTA_RETRY_NS (10 * NS_PER_MS)

uint64_t windows_ample_bytes(const struct pin_pool *pool)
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

bool window_is_active(const struct pin_pool *pool, const struct pin_window *window)
{
	const struct pin_hardware *hardware = &pool->config.hardware;

	return hardware->is_active(hardware->opaque, window_index(pool, window));
}

bool window_count_enables(const struct pin_pool *pool, struct pin_window *window, bool asking)
{
	const struct pin_hardware *hardware = &pool->config.hardware;
	uint64_t count = asking;

	if (hardware->count_enables)
		count = hardware->count_enables(hardware->opaque, window_index(pool, window)) -
			window->enables;
	if (!count)
		return false;
	window->enables += count;
	window->was_active = true;
	if (window->granted)
		window->warm_hits += count - asking;
	return asking;
}

struct pin_report window_describe(const struct pin_pool *pool, const struct pin_window *window)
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

void window_report(struct pin_pool *pool, struct pin_window *window, enum pin_event event)
{
	const struct pin_observer *observer = &pool->config.observer;
	struct pin_report report = window_describe(pool, window);

	window->reported_bytes = report.bytes;
	if (observer->event)
		observer->event(observer->opaque, event, &report);
}

void windows_commit_releases(struct pin_pool *pool)
{
	const struct pin_quota *quota = &pool->config.quota;

	pin_table_commit(&pool->table);
	if (quota->grow && !pool->nr_all)
		quota->shrink(quota->opaque, pool->table.nr_held << pool->config.page_shift);
	for (unsigned int i = 0; i < pool->config.nr_windows; i++) {
		if (pool->windows[i].reported_bytes && !pool->windows[i].nr_pages)
			window_report(pool, &pool->windows[i], PIN_EVENT_RELEASE);
	}
}

void window_trim(struct pin_pool *pool, struct pin_window *window, uint64_t size)
{
	const struct footprint_page *pages = window->footprint.pages;

	while (window->nr_pages && pages[window->nr_pages - 1].offset >= size)
		pin_table_put(&pool->table, pages[--window->nr_pages].frame);
	window->range.size = size;
}

void window_evict(struct pin_pool *pool, struct pin_window *window)
{
	const struct pin_hardware *hardware = &pool->config.hardware;

	window_count_enables(pool, window, false);
	window->granted = false;
	window->retry_ns = 0;

	hardware->revoke(hardware->opaque, window_index(pool, window));
	window_trim(pool, window, 0);
}

/* The pages that the pool may hold, now that it wants @extra more. */
static uint64_t claim_room(struct pin_pool *pool, uint64_t extra, uint64_t now_ns)
{
	const struct pin_quota *quota = &pool->config.quota;
	unsigned int shift = pool->config.page_shift;
	uint64_t wanted = min_u64(pool->table.nr_used + extra, pool->max_pages);
	uint64_t claimed = pool->table.nr_held;

	if (quota->grow && wanted > claimed && now_ns >= pool->quota_retry_ns) {
		claimed = quota->grow(quota->opaque, wanted << shift) >> shift;
		if (claimed < wanted)
			pool->quota_retry_ns = now_ns + QUOTA_RETRY_NS;
	}
	return quota->grow && claimed < wanted ? claimed : pool->max_pages;
}

/* The part of @room that each active window may have, when @asking is one of them. */
static uint64_t fair_share(const struct pin_pool *pool, const struct pin_window *asking,
			   uint64_t room)
{
	uint64_t nr_active = 1;

	for (unsigned int i = 0; i < pool->config.nr_windows; i++)
		nr_active +=
			&pool->windows[i] != asking && window_is_active(pool, &pool->windows[i]);
	return room / nr_active;
}

struct pin_window *window_choose_victim(struct pin_pool *pool, const struct pin_window *asking,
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

void window_displace(struct pin_pool *pool, struct pin_window *victim)
{
	pthread_mutex_lock(&victim->lock);
	window_evict(pool, victim);
	pthread_mutex_unlock(&victim->lock);
	pool->evictions++;
}

static bool make_room(struct pin_pool *pool, const struct pin_window *asking, uint64_t room,
		      uint64_t share)
{
	while (pool->table.nr_used >= room) {
		struct pin_window *victim = window_choose_victim(pool, asking, share);

		if (!victim)
			return false;
		window_displace(pool, victim);
	}
	return true;
}

/* Reference as much of the footprint as @room pages allow, and at least try for @least bytes. */
static void window_fill(struct pin_pool *pool, struct pin_window *window, uint64_t room,
			uint64_t least)
{
	const struct footprint *footprint = &window->footprint;
	uint64_t share = fair_share(pool, window, room), victim_share = share;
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
						  !make_room(pool, window, room, victim_share))) {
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
	struct pin_report report = window_describe(pool, window);

	if (observer->allow && !observer->allow(observer->opaque, &report))
		return -ECANCELED;
	/* Even a pin that fails may have split its huge page. */
	for (size_t i = 0; i < window->nr_pages; i++)
		huge_blocks_note(&pool->huge,
				 window->footprint.pages[i].frame << pool->config.page_shift);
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
	uint64_t needed = windows_ample_bytes(pool) +
			  (request->min_size > PIN_MIN_WINDOW ? request->min_size : 0);
	struct error why;

	pool->refusals++;
	if (log_limit_allows(&pool->refusal_log, request->now_ns)) {
		if (cause == -ENOSPC || cause == -ENOMEM)
			error_format(&why, "%s", pin_budget_advice(pool->budget, needed).text);
		else if (cause == -EDQUOT)
			error_format(&why, "the host's pin budget is used up; raise the size in %s",
				     pool->config.quota.name);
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

struct pin_grant window_grant(const struct pin_window *window, const struct pin_request *request)
{
	uint64_t room = window->range.size - (request->buffer.start - window->range.start);

	return (struct pin_grant){ PIN_GRANTED, min_u64(room, request->buffer.size), 0 };
}

struct pin_grant window_repin(struct pin_pool *pool, struct pin_window *window,
			      const struct pin_request *request)
{
	const struct pin_pool_config *config = &pool->config;
	struct footprint *footprint = &window->footprint;
	/* A size that the hardware supports, in which both guest and host map memory. */
	uint64_t granule = BIT(min_u64(request->table.page_shift, config->page_shift));
	uint64_t behind = request->buffer.start & (granule - 1);
	uint64_t needed = align_up(behind + request->min_size, granule);
	struct guest_range range = { request->buffer.start - behind, 0 };
	uint64_t least, room;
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
	room = claim_room(pool, footprint->nr_pages, request->now_ns);
	window_fill(pool, window, room, least);
	ret = window_commit(pool, window, least, granule);
	if (ret == -ENOSPC && room < pool->max_pages)
		ret = -EDQUOT;
	return ret < 0 ? refuse(pool, request, ret) : window_grant(window, request);
}
