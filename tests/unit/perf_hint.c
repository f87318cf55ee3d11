// SPDX-License-Identifier: Apache-2.0
/* The last line of a run with SPE. The lab cannot make the host pause its sampling at will. */
#include "vmm/cli/perf_hint.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"
#include "unit.h"

struct outcome {
	uint64_t spe, refusals, pauses, sampled_ms, missed_ms;
	const char *line;
};

static const struct outcome *outcome;

int __wrap_vmm_get_option(const struct vmm *vm, const char *name, uint64_t *value);
int __wrap_vmm_get_counter(struct vmm *vm, const char *name, uint64_t *value);
const char *__wrap_vmm_get_kept_profile(struct vmm *vm);

int __wrap_vmm_get_option(const struct vmm *vm, const char *name, uint64_t *value)
{
	assert_string_equal(name, "spe");
	*value = outcome->spe;
	return 0;
}

int __wrap_vmm_get_counter(struct vmm *vm, const char *name, uint64_t *value)
{
	if (strcmp(name, "pin.refusals") == 0)
		*value = outcome->refusals;
	else if (strcmp(name, "pin.pauses") == 0)
		*value = outcome->pauses;
	else if (strcmp(name, "pin.sampled_ns") == 0)
		*value = outcome->sampled_ms * NS_PER_MS;
	else if (strcmp(name, "pin.missed_ns") == 0)
		*value = outcome->missed_ms * NS_PER_MS;
	else
		return -ENOENT;
	return 0;
}

const char *__wrap_vmm_get_kept_profile(struct vmm *vm)
{
	return "my run.data";
}

static void assert_says(const struct outcome *given)
{
	auto_close int file = memfd_create("stderr", 0);
	auto_close int saved = dup(STDERR_FILENO);
	char text[512] = "";

	outcome = given;
	require(file >= 0 && saved >= 0 && dup2(file, STDERR_FILENO) >= 0);
	suggest_perf_report(NULL, "out/");
	report_profile_losses(NULL);
	require(dup2(saved, STDERR_FILENO) >= 0 && pread(file, text, sizeof(text) - 1, 0) >= 0);
	assert_string_equal(text, given->line);
}

#define INCOMPLETE "vmm: the profile is incomplete: "
#define ADVICE                                                                                    \
	"vmm: to read the profile: perf --buildid-dir out/.debug report --kallsyms out/kallsyms " \
	"-i out/my\\ run.data\n"

static void a_loss_takes_the_place_of_the_advice(void **state)
{
	static const struct outcome outcomes[] = {
		{ 1, 0, 0, 9000, 0, ADVICE },
		{ 0, 5, 0, 0, 0, ADVICE }, /* PEBS loses nothing to a refusal */
		{ 1, 0, 1, 1980, 20, INCOMPLETE "1 pause lost 0.020 s of 2.000 s (1%)\n" },
		{ 1, 0, 3, 180, 60, INCOMPLETE "3 pauses lost 0.060 s of 0.240 s (25%)\n" },
		{ 1, 18, 2, 88, 8912,
		  INCOMPLETE "18 refusals and 2 pauses lost 8.912 s of 9.000 s (99%)\n" },
		{ 1, 1, 0, 1500, 0,
		  INCOMPLETE "1 refusal ended the recording, after 1.500 s of samples\n" },
		{ 1, 0, 0, 500, 500,
		  INCOMPLETE
		  "a buffer that was full or not mapped lost 0.500 s of 1.000 s (50%)\n" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(outcomes); i++)
		assert_says(&outcomes[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_loss_takes_the_place_of_the_advice),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
