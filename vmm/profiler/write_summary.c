// SPDX-License-Identifier: Apache-2.0
#include <inttypes.h>
#include <string.h>

#include "vmm/profiler/profile.h"
#include "vmm/profiler/text.h"

#define TOP_FUNCTIONS 10
#define NAME_WIDTH    64
#define FILE_WIDTH    32

static double percent(uint64_t part, uint64_t whole)
{
	return 100.0 * (double)part / (double)whole;
}

static const struct function_totals *totals_of(const struct profile *profile, uint32_t function)
{
	return table_value(&profile->functions, function);
}

/* Fill @top, which has one spare element, with the busiest first. Returns how many there are. */
static size_t find_top(const struct profile *profile, uint32_t *top)
{
	size_t count = 0;

	for (uint32_t i = 0; i < profile->functions.count; i++) {
		const struct function_totals *totals = totals_of(profile, i);
		size_t at = count;

		if (!totals->self || totals->mode == VMM_SAMPLE_MODE_IDLE)
			continue;
		for (; at && totals_of(profile, top[at - 1])->self < totals->self; at--)
			top[at] = top[at - 1];
		top[at] = i;
		count += count < TOP_FUNCTIONS;
	}
	return count;
}

static void write_top(const struct profile *profile, uint64_t busy, FILE *out)
{
	uint32_t top[TOP_FUNCTIONS + 1];
	size_t count = find_top(profile, top);

	fputs("\n  busy  mode    function", out);
	for (size_t i = 0; i < count; i++) {
		const struct function_totals *totals = totals_of(profile, top[i]);
		struct function function = function_at(&profile->functions, top[i]);

		fprintf(out, "\n%5.1f%%  %-6s  %s%s", percent(totals->self, busy),
			track_name(totals->mode), as_short_text(function.name, NAME_WIDTH).text,
			strlen(function.name) > NAME_WIDTH ? "..." : "");
		if (*function.file && strcmp(function.file, track_name(totals->mode)) != 0)
			fprintf(out, " (%s)", as_short_text(function.file, FILE_WIDTH).text);
	}
}

bool profile_write_summary(const struct profile *profile, FILE *out)
{
	const struct recording *recording = profile->recording;
	const uint64_t *samples = profile->samples;
	uint64_t busy = samples[VMM_SAMPLE_MODE_USER] + samples[VMM_SAMPLE_MODE_KERNEL];
	uint64_t all = busy + samples[VMM_SAMPLE_MODE_IDLE];

	fprintf(out, "%" PRIu64 " sample%s in %.1f s at %u Hz", all, all == 1 ? "" : "s",
		(double)recording->timeline.duration_ns / 1e9, recording->hertz);
	for (enum track mode = 0; all && mode < NR_MODES; mode++)
		fprintf(out, "%s %.1f%% %s", mode ? "," : ":", percent(samples[mode], all),
			track_name(mode));
	if (busy)
		write_top(profile, busy, out);
	if (busy && profile->unnamed > busy / 10)
		fprintf(out,
			"\n%.0f%% of the busy samples have no name: give their files to --symbols",
			percent(profile->unnamed, busy));
	if (recording->shortened)
		fprintf(out, "\n%" PRIu64 " stacks were cut short, to keep the profile within %zuM",
			recording->shortened, recording->max_bytes >> 20);
	return true;
}
