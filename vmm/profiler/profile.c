// SPDX-License-Identifier: Apache-2.0
/*
 * Counting samples in bounded memory. These sixteenths of max_bytes mark what becomes of a stack
 * that is new. One that is known is always counted as it is.
 *
 *   up to 8    It is added.
 *   up to 12   Only one in 2, then 4, and so on up to 4096, is added. The others are counted under
 *              the last that was, in the same process and mode. So the totals of processes stay
 *              exact, and each function's share stays true on average.
 *   up to 13   It keeps only its PC.
 *   up to 14   It keeps only its process and mode, and after that only its mode.
 *
 * The last two sixteenths are for threads.
 */
#include "vmm/profiler/profile.h"

#include <stdarg.h>
#include <sys/auxv.h>

#include "base/text.h"
#include "vmm/profiler/counting.h"

#define DEFAULT_MAX_BYTES (64 * MiB)
#define DEFAULT_MAX_KEPT  (1 << 18)
#define MAX_VCPUS	  4096
#define THINNING_STEPS	  12

struct stand_in {
	uint32_t path;
	uint32_t left; /* how many more new stacks it takes the place of */
};

void profile_init(struct profile *profile)
{
	*profile = (struct profile){
		.max_bytes = DEFAULT_MAX_BYTES,
		.max_kept = DEFAULT_MAX_KEPT,
		.machine = (const char *)getauxval(AT_PLATFORM) ?: "",
		.modules = TABLE_OF(struct placement),
		.locations = TABLE_OF(struct location),
		.placements = TABLE_OF(struct placement),
		.paths = TABLE_OF(struct path_totals),
		.stand_ins = TABLE_OF(struct stand_in),
	};
}

void profile_free(struct profile *profile)
{
	table_clear(&profile->strings);
	table_clear(&profile->modules);
	table_clear(&profile->functions);
	table_clear(&profile->locations);
	table_clear(&profile->stacks);
	table_clear(&profile->threads);
	table_clear(&profile->placements);
	table_clear(&profile->paths);
	table_clear(&profile->stand_ins);
	free(profile->kept);
	profile->kept = NULL;
	profile->nr_kept = profile->kept_room = 0;
}

size_t profile_bytes(const struct profile *profile)
{
	return table_bytes(&profile->strings) + table_bytes(&profile->modules) +
	       table_bytes(&profile->functions) + table_bytes(&profile->locations) +
	       table_bytes(&profile->stacks) + table_bytes(&profile->threads) +
	       table_bytes(&profile->placements) + table_bytes(&profile->paths) +
	       table_bytes(&profile->stand_ins);
}

/* @stride new stacks share a path. Returns it, and whether it is really that of @sample. */
static uint32_t thin_path(struct profile *profile, const struct profile_sample *sample,
			  uint32_t stride, bool *is_own)
{
	const struct path key = { .process = find_process(profile, sample),
				  .mode = (uint8_t)sample->mode,
				  .kind = (uint8_t)sample->access.kind,
				  .source = (uint16_t)sample->access.source };
	struct stand_in *stand_in;

	if (sample->process && !key.process)
		return find_path(profile, sample, true);
	stand_in = table_get(&profile->stand_ins, &key, sizeof(key));
	if (!stand_in)
		return 0;
	*is_own = !stand_in->left || !stand_in->path;
	if (*is_own)
		*stand_in = (struct stand_in){ find_path(profile, sample, true), stride };
	stand_in->left--;
	return stand_in->path;
}

/* Find a path for as much of @sample as there is room for, and cut @sample down to that. */
static uint32_t fit_path(struct profile *profile, struct profile_sample *sample, bool *is_own)
{
	size_t used = profile_bytes(profile) - profile->detail_bytes,
	       part = profile->max_bytes / 16;
	uint32_t path = find_path(profile, sample, used < 8 * part);

	*is_own = true;
	if (!path && used >= 8 * part && used < 12 * part)
		path = thin_path(profile, sample,
				 2U << THINNING_STEPS * (used - 8 * part) / (4 * part), is_own);
	if (path)
		return path;
	profile->shortened += sample->depth > 1;
	sample->depth = min_u64(sample->depth, 1);
	path = find_path(profile, sample, used < 13 * part);
	if (path)
		return path;
	sample->depth = 0;
	path = find_path(profile, sample, used < 14 * part);
	if (path)
		return path;
	sample->process = NULL;
	return find_path(profile, sample, true);
}

static struct profile_sample normalise(const struct profile *profile,
				       const struct profile_sample *given)
{
	struct profile_sample sample = *given;

	if (!sample.weight)
		sample.weight =
			*profile->event || !profile->hertz ? 1 : NS_PER_SEC / profile->hertz;
	sample.depth = min_u64(sample.depth, PROFILE_MAX_DEPTH);
	sample.vcpu %= MAX_VCPUS;
	if (sample.mode == VMM_SAMPLE_MODE_IDLE)
		return (struct profile_sample){ sample.time_ns, sample.weight, sample.vcpu,
						sample.mode };
	/* A thread can give itself an empty name. */
	if (sample.process && !*sample.process)
		sample.process = "[unnamed]";
	return sample;
}

void profile_add(struct profile *profile, const struct profile_sample *given)
{
	struct profile_sample sample = normalise(profile, given);
	const struct profile_access *access = &sample.access;
	bool is_own;
	struct kept_sample *slot, kept = {
		.time_ns = sample.time_ns,
		.samples = 1,
		.weight = sample.weight,
		.address = access->address,
		.physical = access->physical,
		.path = fit_path(profile, &sample, &is_own),
		.vcpu = sample.vcpu,
		.latency = access->latency,
		.has_used_tlb = access->has_used_tlb,
		.has_missed_tlb = access->has_missed_tlb,
	};
	struct path_totals *totals;

	if (!kept.path) {
		profile->lost++;
		return;
	}
	profile->nr_samples++;
	profile->nr_accesses += access->kind != ACCESS_NONE;
	profile->samples[sample.mode]++;
	profile->weights[sample.mode] += sample.weight;
	profile->nr_vcpus = (uint32_t)max_u64(profile->nr_vcpus, sample.vcpu + 1);
	profile->last_time_ns = max_u64(profile->last_time_ns, sample.time_ns);

	totals = totals_of(profile, kept.path);
	slot = is_own ? choose_slot(profile) : NULL;
	if (slot || !totals->samples)
		find_details(profile, &sample, &kept);
	if (slot)
		*slot = kept;
	if (!totals->samples)
		*totals = (struct path_totals){ .time_ns = kept.time_ns,
						.thread = kept.thread,
						.vcpu = kept.vcpu };
	totals->samples++;
	totals->weight += sample.weight;
	totals->latency += access->latency;
}

/* A text that was cut leaves less room than this: a newline, one escape and the end. */
#define NOTE_SLACK 6

void profile_note(struct profile *profile, const char *format, ...)
{
	size_t start = strlen(profile->notes), used = start, room = sizeof(profile->notes) - used;
	char note[sizeof(profile->notes)], *rest = note;
	va_list args;

	va_start(args, format);
	vsnprintf(note, sizeof(note), format, args);
	va_end(args);
	while (rest && room > NOTE_SLACK) {
		profile->notes[used] = '\n';
		used += 1 +
			text_escape(profile->notes + used + 1, room - 1, strsep(&rest, "\n"), "");
		room = sizeof(profile->notes) - used;
	}
	/* Only a note that fills the room by itself is left cut. */
	if (start && room <= NOTE_SLACK) {
		profile->notes[start] = '\0';
		profile->nr_unsaid++;
	}
}
