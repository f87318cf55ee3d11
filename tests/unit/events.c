// SPDX-License-Identifier: Apache-2.0
/* Events' names against a made-up sysfs, and the causes of failures that the lab cannot have. */
#include "vmm/cli/events.h"

#include <fcntl.h>

#include "../fuzz/scratch.h"
#include "unit.h"
#include "vmm/profiler/events/source.h"

static struct perf_spec event;
static struct error err;

static int set_up(void **state)
{
	static const char *const files[][2] = {
		{ "cpu" },
		{ "cpu/type", "4\n" },
		{ "cpu/format" },
		{ "cpu/format/event", "config:0-7,32-35\n" },
		{ "cpu/format/umask", "config:8-15\n" },
		{ "cpu/format/inv", "config:23\n" },
		{ "cpu/format/ldlat", "config1:0-15\n" },
		{ "cpu/format/odd", "config9:1\n" },
		{ "cpu/events" },
		{ "cpu/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3\n" },
		{ "arm_spe_0" },
		{ "arm_spe_0/type", "10\n" },
		{ "arm_spe_0/caps" },
		{ "arm_spe_0/caps/min_interval", "1024\n" },
		{ "arm_spe_0/format" },
		{ "arm_spe_0/format/jitter", "config:16\n" },
		{ "arm_spe_0/format/load_filter", "config:33\n" },
		{ "arm_spe_0/format/min_latency", "config2:0-11\n" },
		{ "arm_spe_0/format/inv_event_filter", "config3:0-63\n" },
		{ "arm_spe_1" },
		{ "arm_spe_1/type", "11\n" },
		{ "arm_spe_1/format" },
		{ "arm_spe_1/format/jitter", "config:16\n" },
		{ "uncore" },
		{ "uncore/type", "12\n" },
		{ "uncore/events" },
		{ "uncore/events/ticks", "config=1\n" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		scratch_create(files[i][0], files[i][1]);
	return 0;
}

static int parse(const char *text)
{
	return event_parse(&event, text, strlen(text), scratch_path("").text, &err);
}

static int parse_for_profile(const char *text)
{
	return event_parse_for_profile(&event, text, scratch_path("").text, &err);
}

static void test_spellings(void **state)
{
	static const struct {
		const char *text;
		uint64_t type, config, config1, config2, config3, period;
	} cases[] = {
		{ "Cache-Misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES },
		{ "r1A8", PERF_TYPE_RAW, 0x1a8 },
		{ "cycles/period=010000/", PERF_TYPE_HARDWARE, .period = 10000 },
		{ "cpu/event=0x1c2,umask=3,inv/", 4, 0x1008003c2 },
		{ "cpu/event=0x1ff, event=1/", 4, 1 },
		{ "cpu/r1a8/", 4, 0x1a8 },
		{ "cpu/config=5,config1=0X10/", 4, 5, 16 },
		{ "cpu/mem-loads,ldlat=30/", 4, 0x1cd, 30 },
		{ "mem-loads", 4, 0x1cd, 3 },
		{ "mem-loads/ldlat=30/", 4, 0x1cd, 30 },
		{ "arm_spe", 10, BIT(16), .period = 65536 },
		{ "arm_spe/period=1/", 10, BIT(16), .period = 1024 },
		{ "arm_spe_1/period=1000/", 11, BIT(16), .period = 768 },
		{ "arm_spe/load_filter=1,jitter=0,min_latency=30,period=4096/", 10, BIT(33), 0, 30,
		  .period = 4096 },
		{ "arm_spe/inv_event_filter=0xffffffffffffffff/", 10, BIT(16),
		  .config3 = UINT64_MAX, .period = 65536 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		if (parse(cases[i].text) < 0)
			fail_msg("%s", err.text);
		assert_string_equal(event.name, cases[i].text);
		assert_int_equal(event.attr.type, cases[i].type);
		assert_int_equal(event.attr.config, cases[i].config);
		assert_int_equal(event.attr.config1, cases[i].config1);
		assert_int_equal(event.attr.config2, cases[i].config2);
		assert_int_equal(event.config3, cases[i].config3);
		assert_int_equal(event.attr.sample_period, cases[i].period);
		assert_int_equal(event.is_spe, cases[i].type >= 10);
	}
}

static void test_modifiers_and_lists(void **state)
{
	static const char *const texts[] = { "cycles:Gu", "cpu/inv/Gu", "cpu/inv/:uG" };

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		assert_int_equal(parse(texts[i]), 0);
		assert_true(event.attr.exclude_host && event.attr.exclude_kernel);
		assert_false(event.attr.exclude_guest || event.attr.exclude_user);
	}
	assert_int_equal(parse("cpu/name=mine,freq=50/"), 0);
	assert_string_equal(event.name, "mine");
	assert_true(event.attr.freq && event.attr.sample_freq == 50);
	assert_int_equal(event_length("cpu/a=1, b=2/G,cycles"), strlen("cpu/a=1, b=2/G"));
	assert_int_equal(parse_for_profile(" cycles\n"), 0);
	assert_true(event.attr.exclude_host);
}

static void test_mistakes(void **state)
{
	static const char *const cases[][2] = {
		{ "cyclse", "did you mean cycles" },
		{ "arm-spe//", "did you mean arm_spe" },
		{ "arm_spe/load_fitler=1/", "did you mean load_filter" },
		{ "arm_spe/load_filter=1", "no second slash" },
		{ "arm_spe/min_latency=4096/", "at most 4095" },
		{ "arm_spe/freq=99/", "no frequency" },
		{ "arm_spe_2//", "no PMU or event" },
		{ "ticks", "no event 'ticks'" },
		{ "cpu/event=-1/", "not a number" },
		{ "cpu/event=/", "not a number" },
		{ "cpu/config=18446744073709551616/", "not a number" },
		{ "cpu/odd/", "does not understand" },
		{ "cpu/inv/p", "modifier" },
		{ "cycles/period=0/", "out of range" },
		{ "cycles/freq=1001/", "more than 1000" },
		{ "cycles/period/", "not a number" },
		{ "cycles/config=1/", "generic event has no term" },
		{ "cycles:H", "leaves out the guest" },
		{ "cycles:h", "leaves out the guest" },
		{ "context-switches", "not of the guest" },
		{ "cycles,instructions", "one event" },
		{ "", "one event" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_true(parse_for_profile(cases[i][0]) < 0);
		assert_contains(err.text, cases[i][1]);
		assert_contains(err.text, "\n");
	}
}

/* What perf_event_open() answers on hosts of several kinds: 0 or an errno. */
static int (*host)(const struct perf_event_attr *attr);

static int mediated(const struct perf_event_attr *attr)
{
	return attr->config ? ENOENT : attr->exclude_guest ? 0 : EOPNOTSUPP;
}

static int without_overflow_interrupt(const struct perf_event_attr *attr)
{
	return attr->sample_period ? EOPNOTSUPP : 0;
}

static int blind_to_guests(const struct perf_event_attr *attr)
{
	return attr->exclude_host || attr->exclude_guest ? EINVAL : 0;
}

static int without_pmu(const struct perf_event_attr *attr)
{
	return ENOENT;
}

long __wrap_syscall(long number, const struct perf_event_attr *attr);
long __wrap_syscall(long number, const struct perf_event_attr *attr)
{
	int code = host(attr);

	errno = code;
	return code ? -1 : open("/dev/null", O_RDONLY | O_CLOEXEC);
}

static void test_causes(void **state)
{
	static const struct {
		int (*host)(const struct perf_event_attr *attr);
		const char *event, *cause;
	} cases[] = {
		{ mediated, "cycles", "mediated PMU" },
		{ mediated, "cycles:G", "mediated PMU" },
		{ mediated, "cycles/period=9/G", "mediated PMU" },
		{ mediated, "bus-cycles:G", "no such event" },
		{ without_overflow_interrupt, "cycles/period=9/G", "cannot sample" },
		{ blind_to_guests, "uncore/ticks/G", "cannot tell the guest from the host" },
		{ without_pmu, "cache-misses:G", "has no PMU" },
	};
	unsigned int before = count_descriptors();

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		host = cases[i].host;
		assert_int_equal(parse(cases[i].event), 0);
		assert_true(perf_open(&event, 1, &err) < 0);
		assert_contains(err.text, cases[i].cause);
	}
	assert_int_equal(count_descriptors(), before);
}

/* What reads as an event that has been enabled, and has run, for so long */
static int event_with_times(uint64_t enabled_ns, uint64_t running_ns)
{
	const uint64_t reading[] = { 5, enabled_ns, running_ns };
	int ends[2];

	require(pipe(ends) == 0 && write(ends[1], reading, sizeof(reading)) > 0);
	close(ends[1]);
	return ends[0];
}

static void report_and_close(struct event_source *source, struct profile *profile)
{
	profile_init(profile);
	event_source_report(source, profile);
	close(source->vcpus->fd);
	close(source->vcpus->gate);
}

static void test_what_was_lost_is_said(void **state)
{
	struct vcpu_event vcpu = { event_with_times(1000, 250), event_with_times(1250, 1250),
				   .decoder.damaged = 1 };
	struct event_source source = { .event.is_spe = true,
				       .vcpus = &vcpu,
				       .nr_vcpus = 1,
				       .lost = 2,
				       .throttled = 3,
				       .overruns = 4,
				       .collisions = 5 };
	struct profile profile;

	report_and_close(&source, &profile);
	assert_int_equal(profile.lost, 3);
	assert_int_equal(profile.throttled, 3);
	assert_contains(profile.notes, "ran for only 25% of");
	assert_contains(profile.notes, "SPE was off for 20% of");
	assert_contains(profile.notes, "lost 4 times, when SPE's buffer was full");
	assert_contains(profile.notes, "collided, in 5 parts");
	profile_free(&profile);
}

static void test_a_whole_profile_has_no_note(void **state)
{
	struct vcpu_event vcpu = { event_with_times(1001, 1001), event_with_times(1000, 1000) };
	struct event_source source = { .event.is_spe = true, .vcpus = &vcpu, .nr_vcpus = 1 };
	struct profile profile;

	report_and_close(&source, &profile);
	assert_string_equal(profile.notes, "");
	profile_free(&profile);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_spellings),
		cmocka_unit_test(test_modifiers_and_lists),
		cmocka_unit_test(test_mistakes),
		cmocka_unit_test(test_causes),
		cmocka_unit_test(test_what_was_lost_is_said),
		cmocka_unit_test(test_a_whole_profile_has_no_note),
	};

	return cmocka_run_group_tests(tests, set_up, NULL);
}
