// SPDX-License-Identifier: Apache-2.0
#include "arch/x86/pebs/store.h"

#define RECORD_SIZE GENMASK(63, 48)

static bool read_area(struct pebs_store *store, const struct x86_mmu *mmu, struct ds_area *area)
{
	return mmu_view_read(&store->views[PEBS_AREA], mmu, store->address, area, sizeof(*area));
}

/* @range is in the part's view. Returns whether that took new pins. */
static bool pin_part(struct pebs_store *store, enum pebs_part part, struct guest_range range,
		     uint64_t now_ns)
{
	/* PEBS cannot be given a limit of ours, as SPE can, so a part of the range is of no use. */
	const struct pin_request request = {
		.cause = PIN_CAUSE_ENABLE,
		.table = store->views[part].table,
		.buffer = range,
		.min_size = range.size,
		.now_ns = now_ns,
	};
	unsigned int window = store->first_window + part;
	struct pin_grant grant;

	/* A guest enables PEBS at every switch and interrupt, and a pin that fails is slow. */
	if (store->deferred[part] && store->refused[part].start == range.start &&
	    store->refused[part].size == range.size)
		return false;
	grant = pin_pool_enable(store->pool, window, &request);
	store->deferred[part] = grant.verdict == PIN_REFUSED;
	if (grant.verdict == PIN_REFUSED) {
		store->refused[part] = range;
		pin_pool_defer(store->pool, window, now_ns + PIN_RETRY_NS, now_ns);
	}
	return grant.fresh;
}

struct pebs_pinned pebs_store_enable(struct pebs_store *store, const struct x86_mmu *mmu,
				     uint64_t now_ns)
{
	struct guest_range ranges[PEBS_PARTS] = { { store->address, sizeof(struct ds_area) } };
	struct pebs_pinned pinned = { 0 };
	struct ds_area area;

	/* The guest can move the buffer with no write to an MSR, so the area is always read. */
	if (read_area(store, mmu, &area) && area.base < area.maximum) {
		ranges[PEBS_BUFFER].start = area.base;
		ranges[PEBS_BUFFER].size = min_u64(area.maximum - area.base, store->max_pinned);
		pinned.usable = mmu_view_map(&store->views[PEBS_BUFFER], mmu, ranges[PEBS_BUFFER]);
	}
	/* First, so that neither part is evicted for the other. */
	store->active = pinned.usable;
	store->enables += pinned.usable;
	for (enum pebs_part part = 0; pinned.usable && part < PEBS_PARTS; part++)
		pinned.fresh[part] = pin_part(store, part, ranges[part], now_ns);
	return pinned;
}

void pebs_store_disable(struct pebs_store *store)
{
	store->active = false;
}

void pebs_store_revoke(struct pebs_store *store, enum pebs_part part)
{
	store->deferred[part] = false;
}

void pebs_store_free(struct pebs_store *store)
{
	for (enum pebs_part part = 0; part < PEBS_PARTS; part++)
		mmu_view_free(&store->views[part]);
}

/* Draining puts the index back to the base, but leaves the first record and its time stamp. */
uint64_t pebs_store_progress(struct pebs_store *store, const struct x86_mmu *mmu)
{
	struct pebs_record first;
	struct ds_area area;

	if (!read_area(store, mmu, &area) ||
	    !mmu_view_read(&store->views[PEBS_BUFFER], mmu, area.base, &first, sizeof(first)))
		return 0;
	return area.index - area.base + first.tsc;
}

static uint64_t guest_counters(const struct pebs_batch *batch, uint64_t source_counters)
{
	uint64_t counters = 0;

	for (unsigned int i = 0; i < batch->nr_counters; i++) {
		if (source_counters & BIT(i))
			counters |= BIT(batch->guest_counter[i]);
	}
	return counters;
}

static bool has_room(const struct ds_area *area)
{
	return area->base <= area->index && area->index < area->maximum &&
	       area->maximum - area->index >= sizeof(struct pebs_record);
}

struct pebs_delivery pebs_store_deliver(struct pebs_store *store, const struct x86_mmu *mmu,
					const struct pebs_batch *batch)
{
	struct pebs_delivery delivery = { 0 };
	struct ds_area area;

	if (!read_area(store, mmu, &area))
		return delivery;
	memcpy(delivery.reset, area.reset, sizeof(area.reset));

	for (size_t i = 0; i < batch->nr_records && has_room(&area); i++) {
		struct pebs_record record = batch->records[i];

		record.format = FIELD_PREP(RECORD_SIZE, sizeof(record));
		record.applicable_counters = guest_counters(batch, record.applicable_counters);
		if (!record.applicable_counters)
			continue;
		if (!mmu_view_write(&store->views[PEBS_BUFFER], mmu, area.index, &record,
				    sizeof(record)))
			break;
		area.index += sizeof(record);
		delivery.written++;
	}

	/* A record can land on the tables that map the area, and so take the area away. */
	if (delivery.written && !mmu_view_write(&store->views[PEBS_AREA], mmu,
						store->address + offsetof(struct ds_area, index),
						&area.index, sizeof(area.index)))
		delivery.written = 0;
	else
		delivery.at_threshold = area.index >= area.threshold;
	return delivery;
}
