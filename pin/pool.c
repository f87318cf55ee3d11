// SPDX-License-Identifier: Apache-2.0
/* The pool as a whole: the warm path, the budget, and what it tells of itself. */
#include "base/units.h"
#include "pin/window.h"

static struct pin_grant enable_cold(struct pin_pool *pool, struct pin_window *window,
				    const struct pin_request *request)
{
	struct pin_grant result;

	pthread_mutex_lock(&pool->lock);
	result = window_repin(pool, window, request);
	result.fresh = result.verdict == PIN_GRANTED;
	window->granted = result.verdict == PIN_GRANTED;
	if (result.verdict != PIN_GRANTED) {
		window_trim(pool, window, 0);
		pin_table_commit(&pool->table);
	}
	if (result.verdict == PIN_GRANTED)
		window_report(pool, window,
			      request->cause == PIN_CAUSE_SLIDE ? PIN_EVENT_SLIDE : PIN_EVENT_PIN);
	else if (result.verdict == PIN_REFUSED)
		window_report(pool, window, PIN_EVENT_REFUSAL);
	windows_commit_releases(pool);
	pool->pinned_ns = request->now_ns;
	sweep_schedule(pool, request->now_ns);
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
	bool done = pool->config.policy.mode != PIN_ON_DEMAND, is_new;

	pthread_mutex_lock(&window->lock);
	is_new = window_count_enables(pool, window, request->cause == PIN_CAUSE_ENABLE);
	window->slides += request->cause == PIN_CAUSE_SLIDE;
	window->used_ns = request->now_ns;
	window->was_active = true;
	window->retry_ns = 0;
	if (request->cause == PIN_CAUSE_ENABLE && window_covers(window, request)) {
		done = footprint_is_current(&window->footprint, pool->config.memory);
		window->warm_hits += done && is_new;
		window->remaps += !done;
		result = window_grant(window, request);
	}
	window->granted = done;
	pthread_mutex_unlock(&window->lock);

	return done ? result : enable_cold(pool, window, request);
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
	if (pool->nr_all)
		backend->release(backend->opaque, pool->all, pool->nr_all);
	pool->nr_all = 0;
	windows_commit_releases(pool);
	pthread_mutex_unlock(&pool->lock);
}

static void set_budget(struct pin_pool *pool, uint64_t limit)
{
	const struct pin_pool_config *config = &pool->config;

	pool->budget = (struct pin_budget){ limit, config->memlock, config->memlock_max };
	pool->max_pages =
		min_u64(pin_budget_bytes(pool->budget), config->memory->size) >> config->page_shift;
	pool->kernel_count.limit = pin_budget_bytes(pool->budget);
}

static void wake_deferred(struct pin_pool *pool)
{
	for (unsigned int i = 0; i < pool->config.nr_windows; i++) {
		struct pin_window *window = &pool->windows[i];

		pthread_mutex_lock(&window->lock);
		if (window->retry_ns)
			window_evict(pool, window);
		pthread_mutex_unlock(&window->lock);
	}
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
	while (pool->table.nr_used && (pool->table.nr_used > pool->max_pages ||
				       kernel_count_is_over(&pool->kernel_count))) {
		struct pin_window *victim =
			window_choose_victim(pool, NULL, 0) ?: &pool->windows[--last];

		if (victim->nr_pages)
			window_displace(pool, victim);
		pin_table_commit(&pool->table);
	}
	wake_deferred(pool);
	windows_commit_releases(pool);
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
	*report = window_describe(pool, &pool->windows[window]);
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
		window_count_enables(pool, window, false);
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
	const struct pin_quota *quota = &pool->config.quota;
	int ret = -ENOMEM;

	if (quota->grow && quota->grow(quota->opaque, memory->size) < memory->size)
		return error_set(
			err, -EDQUOT,
			"cannot pin all %s of guest memory: the host's pin budget has less left\n"
			"raise the size in %s, or use --pin on-demand",
			size_text(memory->size).text, quota->name);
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
	uint64_t wanted = min_u64(windows_ample_bytes(pool), pool->budget.limit);

	if (pool->budget.memlock < wanted)
		log_warning(
			pool->config.log,
			"if all vCPUs profile at once, their windows will shrink or be refused: %s",
			pin_budget_advice(pool->budget, wanted).text);
}

static void pool_free(struct pin_pool *pool)
{
	if (pool->config.kernel_counts)
		kernel_count_stop(&pool->kernel_count);
	pin_table_destroy(&pool->table);
	huge_blocks_destroy(&pool->huge);
	free(pool->windows);
	free(pool);
}

int pin_pool_create(struct pin_pool **result, const struct pin_pool_config *config,
		    struct error *err)
{
	struct pin_pool *pool = calloc(1, sizeof(*pool));
	int ret;

	if (!pool)
		return error_no_memory(err);
	pool->config = *config;
	pool->sweep_ns = NO_SWEEP;
	if (config->kernel_counts)
		pool->config.backend = kernel_count_start(&pool->kernel_count, config->backend);
	set_budget(pool, config->policy.limit);
	pthread_mutex_init(&pool->lock, NULL);

	pool->windows = aligned_alloc(CACHE_LINE_SIZE, config->nr_windows * sizeof(*pool->windows));
	ret = pool->windows ? pin_table_create(&pool->table, config->memory, config->page_shift,
					       pool->config.backend, err) :
			      error_no_memory(err);
	if (ret == 0 && config->has_huge_pages)
		ret = huge_blocks_create(&pool->huge, config->memory, err);
	if (ret == 0 && config->policy.mode == PIN_ALL)
		ret = hold_all(pool, err);
	if (ret < 0) {
		pool_free(pool);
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
	pool_free(pool);
}
