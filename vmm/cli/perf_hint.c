// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/perf_hint.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "vmm/cli/report.h"

struct losses {
	uint64_t refusals, pauses;
	uint64_t sampled_ns, missed_ns;
};

/* PEBS goes on without its pins, so only SPE loses anything. */
static bool find_losses(struct vmm *vm, struct losses *losses)
{
	uint64_t has_spe = 0;

	if (vmm_get_option(vm, "spe", &has_spe) < 0 || !has_spe ||
	    vmm_get_counter(vm, "pin.refusals", &losses->refusals) < 0 ||
	    vmm_get_counter(vm, "pin.pauses", &losses->pauses) < 0 ||
	    vmm_get_counter(vm, "pin.sampled_ns", &losses->sampled_ns) < 0 ||
	    vmm_get_counter(vm, "pin.missed_ns", &losses->missed_ns) < 0)
		return false;
	return losses->refusals || losses->missed_ns;
}

static void name_causes(char *text, size_t size, const struct losses *losses)
{
	const char *refusals = losses->refusals == 1 ? "refusal" : "refusals";
	const char *pauses = losses->pauses == 1 ? "pause" : "pauses";

	if (losses->refusals && losses->pauses)
		snprintf(text, size, "%" PRIu64 " %s and %" PRIu64 " %s", losses->refusals,
			 refusals, losses->pauses, pauses);
	else if (losses->refusals)
		snprintf(text, size, "%" PRIu64 " %s", losses->refusals, refusals);
	else if (losses->pauses)
		snprintf(text, size, "%" PRIu64 " %s", losses->pauses, pauses);
	else
		snprintf(text, size, "a buffer that was full or not mapped");
}

void report_profile_losses(struct vmm *vm)
{
	struct losses losses;
	double missed, wanted;
	char causes[80];

	if (!find_losses(vm, &losses) || !report_has_room())
		return;
	name_causes(causes, sizeof(causes), &losses);
	missed = (double)losses.missed_ns / 1e9;
	wanted = missed + (double)losses.sampled_ns / 1e9;
	/* No time is missed if the guest leaves a buffer off once it has been refused. */
	if (losses.missed_ns)
		report("the profile is incomplete: %s lost %.3f s of %.3f s (%.3g%%)", causes,
		       missed, wanted, 100 * missed / wanted);
	else
		report("the profile is incomplete: %s ended the recording, after %.3f s of samples",
		       causes, wanted);
}

static void quote_for_shell(char *quoted, const char *text)
{
	for (; *text; text++) {
		if (isascii(*text) && !isalnum(*text) && !strchr("+,-./:@_", *text))
			*quoted++ = '\\';
		*quoted++ = *text;
	}
	*quoted = '\0';
}

void suggest_perf_report(struct vmm *vm, const char *out)
{
	const char *profile = vmm_get_kept_profile(vm);
	char directory[2 * PATH_MAX], file[2 * PATH_MAX];
	struct losses losses;

	if (!profile || find_losses(vm, &losses) || strlen(out) >= PATH_MAX ||
	    strlen(profile) >= PATH_MAX)
		return;
	quote_for_shell(file, profile);
	quote_for_shell(directory, out);
	for (size_t length = strlen(directory); length && directory[length - 1] == '/'; length--)
		directory[length - 1] = '\0';
	report("to read the profile: perf --buildid-dir %s/.debug report --kallsyms %s/kallsyms "
	       "-i %s/%s",
	       directory, directory, directory, file);
}
