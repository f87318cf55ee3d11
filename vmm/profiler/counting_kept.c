// SPDX-License-Identifier: Apache-2.0
/* Choosing the samples that are kept, and sharing the totals out among them. */
#include "vmm/profiler/counting.h"

#define FIRST_KEPT_ROOM 256

static struct kept_sample *append_kept(struct profile *profile)
{
	if (profile->nr_kept == profile->kept_room) {
		size_t room = 2 * profile->kept_room ?: FIRST_KEPT_ROOM;
		struct kept_sample *kept = reallocarray(profile->kept, room, sizeof(*kept));

		if (!kept)
			return NULL;
		profile->kept = kept;
		profile->kept_room = room;
	}
	return &profile->kept[profile->nr_kept++];
}

/* This is reservoir sampling: each sample so far is as likely to be kept as any other. */
struct kept_sample *choose_slot(struct profile *profile)
{
	struct kept_sample *slot = NULL;
	uint64_t index;

	if (profile->nr_offered++ == profile->nr_kept && profile->nr_kept < profile->max_kept)
		slot = append_kept(profile);
	if (slot)
		return slot;
	profile->random = hash_bytes(&profile->nr_offered, sizeof(uint64_t), profile->random);
	index = profile->random % profile->nr_offered;
	return index < profile->nr_kept ? &profile->kept[index] : NULL;
}

static bool keep_first_sample(struct profile *profile, uint32_t path)
{
	struct path_totals *totals = totals_of(profile, path);
	struct kept_sample *kept = append_kept(profile);

	if (!kept)
		return false;
	*kept = (struct kept_sample){ .time_ns = totals->time_ns,
				      .path = path,
				      .thread = totals->thread,
				      .vcpu = totals->vcpu,
				      .latency = (uint32_t)(totals->latency / totals->samples),
				      .is_extra = true };
	totals->nr_kept = 1;
	return true;
}

/* The next share of @total. All of them add up to exactly that. */
static uint64_t share_of(uint64_t total, const struct path_totals *totals)
{
	return total / totals->nr_kept + (totals->nr_shares < total % totals->nr_kept);
}

static bool share_totals(struct profile *profile)
{
	for (size_t i = 0; i < profile->nr_kept; i++)
		totals_of(profile, profile->kept[i].path)->nr_kept++;
	for (uint32_t path = 1; path <= profile->paths.count; path++) {
		if (!totals_of(profile, path)->nr_kept && !keep_first_sample(profile, path))
			return false;
	}
	for (size_t i = 0; i < profile->nr_kept; i++) {
		struct kept_sample *kept = &profile->kept[i];
		struct path_totals *totals = totals_of(profile, kept->path);

		kept->samples = share_of(totals->samples, totals);
		kept->weight = share_of(totals->weight, totals);
		totals->nr_shares++;
	}
	return true;
}

static int compare_times(const void *a, const void *b)
{
	const struct kept_sample *left = a, *right = b;

	return (left->time_ns > right->time_ns) - (left->time_ns < right->time_ns);
}

bool profile_finish(struct profile *profile)
{
	if (profile->nr_kept < profile->nr_samples && !share_totals(profile))
		return false;
	if (profile->nr_kept)
		qsort(profile->kept, profile->nr_kept, sizeof(*profile->kept), compare_times);
	timeline_advance(&profile->timeline,
			 max_u64(profile->timeline.duration_ns, profile->last_time_ns));
	return true;
}
