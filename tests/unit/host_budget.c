// SPDX-License-Identifier: Apache-2.0
#include "pin/host_budget.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "rig.h"

#define TABLES (4 * PAGE) /* above an aligned 2 MiB */

static char path[64];
static int file = -1;
static struct error err;

static char warning[512];
static unsigned int nr_warnings;

static void note_warning(void *opaque, enum log_level level, const char *message)
{
	snprintf(warning, sizeof(warning), "%s", message);
	nr_warnings++;
}

static const struct logger logger = { note_warning };

static void write_budget(const char *text)
{
	if (file < 0) {
		file = memfd_create("budget", 0);
		snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	}
	require(ftruncate(file, 0) == 0);
	require(pwrite(file, text, strlen(text), 0) == (ssize_t)strlen(text));
}

static struct host_budget *join(void)
{
	struct host_budget *budget;

	require(host_budget_open(&budget, path, &logger, &err) == 0 && budget);
	return budget;
}

static uint64_t grow(struct host_budget *budget, uint64_t bytes)
{
	return host_budget_quota(budget).grow(budget, bytes);
}

static void shrink(struct host_budget *budget, uint64_t bytes)
{
	host_budget_quota(budget).shrink(budget, bytes);
}

static void the_file_as_people_write_it(void **state)
{
	static const char *const good[] = { "2M", "2 MiB\n", "\xef\xbb\xbf 2m\r\n", "2097152\n\n",
					    "# for all\r\n2048K # each\r\n" };
	static const char *const bad[][2] = { { "", "no size" },
					      { "# 1G\n", "no size" },
					      { "1G\n2G\n", "more than one" },
					      { "lots", "'lots' is not a size" } };
	struct host_budget *budget;

	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		write_budget(good[i]);
		budget = join();
		assert_int_equal(host_budget_limit(budget), 2 * MiB);
		host_budget_close(budget);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		write_budget(bad[i][0]);
		assert_true(host_budget_open(&budget, path, &logger, &err) < 0 && !budget);
		assert_non_null(strstr(err.text, bad[i][1]));
	}
	assert_int_equal(host_budget_open(&budget, "1G", &logger, &err), -ENOENT);
	assert_non_null(strstr(err.text, "file that holds a size"));
	assert_int_equal(host_budget_open(&budget, "/", &logger, &err), -EINVAL);
}

static void many_claims_add_up(void **state)
{
	struct host_budget *budgets[100];

	write_budget("6000K");
	for (size_t i = 0; i < ARRAY_SIZE(budgets); i++) {
		budgets[i] = join();
		assert_int_equal(grow(budgets[i], 64 * KiB), i < 93  ? 64 * KiB :
							     i == 93 ? 48 * KiB :
								       0);
	}
	assert_int_equal(host_budget_used(budgets[0]), 6000 * KiB);
	shrink(budgets[1], 4 * KiB);
	host_budget_close(budgets[2]);
	budgets[2] = NULL;
	assert_int_equal(grow(budgets[99], GiB), 124 * KiB);
	for (size_t i = 0; i < ARRAY_SIZE(budgets); i++)
		host_budget_close(budgets[i]);
}

static void a_new_size_holds_for_new_claims(void **state)
{
	struct host_budget *budget;

	write_budget("1M");
	budget = join();
	assert_int_equal(grow(budget, GiB), MiB);
	write_budget("2M");
	assert_int_equal(grow(budget, GiB), 2 * MiB);
	write_budget("");
	assert_int_equal(host_budget_limit(budget), 2 * MiB);
	write_budget("0");
	assert_int_equal(grow(budget, GiB), 2 * MiB);
	shrink(budget, 0);
	assert_int_equal(grow(budget, GiB), 0);
	write_budget("unlimited");
	assert_int_equal(grow(budget, 64 * TiB), 64 * TiB);
	host_budget_close(budget);
}

static void assert_warned(struct host_budget *budget, const char *text, unsigned int count)
{
	nr_warnings = 0;
	if (text)
		write_budget(text);
	assert_int_equal(grow(budget, GiB), MiB);
	assert_int_equal(host_budget_limit(budget), MiB);
	assert_int_equal(nr_warnings, count);
}

static void a_size_that_has_become_wrong_is_reported_once(void **state)
{
	struct host_budget *budget;

	write_budget("1M");
	budget = join();
	assert_warned(budget, "lots", 1);
	assert_contains(warning, "stays 1M");
	assert_contains(warning, "'lots' is not a size");
	assert_warned(budget, NULL, 0);
	assert_warned(budget, "2 cows", 1);
	assert_warned(budget, "1M", 0);
	assert_warned(budget, "2 cows", 1);

	/* An empty file is wrong only once it has stayed so. */
	assert_warned(budget, "", 0);
	require(futimens(file, (struct timespec[]){ { 1, 0 }, { 1, 0 } }) == 0);
	assert_warned(budget, NULL, 1);
	assert_contains(warning, "no size");
	host_budget_close(budget);
}

static void a_killed_process_leaks_nothing(void **state)
{
	struct host_budget *budget;
	pid_t child;

	write_budget("1M");
	child = fork();
	if (child == 0) {
		grow(join(), MiB);
		raise(SIGSTOP);
	}
	require(waitpid(child, NULL, WUNTRACED) == child);
	budget = join();
	assert_int_equal(grow(budget, MiB), 0);
	kill(child, SIGKILL);
	require(waitpid(child, NULL, 0) == child);
	assert_int_equal(grow(budget, MiB), MiB);
	host_budget_close(budget);
}

struct tally {
	_Atomic uint64_t bytes, grants, excesses;
};

static void race(struct tally *tally)
{
	struct host_budget *budget = join();

	for (int i = 0; i < 3000; i++) {
		uint64_t got = grow(budget, 768 * KiB);

		tally->grants += got > 0;
		tally->excesses += atomic_fetch_add(&tally->bytes, got) + got > MiB;
		sched_yield();
		tally->bytes -= got;
		shrink(budget, 0);
	}
	_exit(0);
}

static void racing_processes_stay_inside(void **state)
{
	struct tally *tally = mmap(NULL, sizeof(*tally), PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int status;

	write_budget("1M");
	for (int i = 0; i < 4; i++) {
		if (fork() == 0)
			race(tally);
	}
	while (wait(&status) > 0)
		assert_int_equal(status, 0);
	assert_int_equal(tally->excesses, 0);
	assert_true(tally->grants > 1000);
	munmap(tally, sizeof(*tally));
}

/* Returns the bytes granted. */
static uint64_t enable(struct rig *rig, unsigned int window, uint64_t now_ns)
{
	struct pin_request request = { .buffer = { RIG_VA + window * (4 * MiB), 4 * MiB },
				       .min_size = 64,
				       .now_ns = now_ns };
	struct pin_grant grant;

	require(arm64_page_table(&rig->mmu, request.buffer.start, &request.table));
	grant = pin_pool_enable(rig->pool, window, &request);
	rig->active[window] = grant.verdict == PIN_GRANTED;
	return rig->active[window] ? grant.size : 0;
}

static void a_pool_claims_what_it_holds(void **state)
{
	struct rig *rig = *state;
	struct host_budget *ours, *theirs;

	write_budget("3M");
	ours = join();
	theirs = join();
	rig_map(rig, RIG_VA, RIG_DATA, 8 * MiB, 12);
	rig->config.quota = host_budget_quota(ours);
	rig_start(rig);

	grow(theirs, 3 * MiB);
	assert_int_equal(enable(rig, 0, 0), 0);
	assert_non_null(strstr(rig->message, "the host's pin budget is used up"));
	assert_non_null(strstr(rig->message, path));

	shrink(theirs, 2 * MiB);
	assert_int_equal(enable(rig, 0, NS_PER_MS), 0);
	assert_int_equal(enable(rig, 0, NS_PER_SEC), MiB - TABLES);
	/* Its own vCPUs share what the host has left for it. */
	assert_int_equal(enable(rig, 1, 2 * NS_PER_SEC), MiB / 2 - TABLES);
	assert_int_equal(rig->revokes[0], 1);
	assert_int_equal(host_budget_used(theirs), 2 * MiB + rig->held_bytes);
	assert_int_equal(pin_pool_stats(rig->pool).peak_bytes, MiB);

	shrink(theirs, 0);
	assert_int_equal(enable(rig, 0, 3 * NS_PER_SEC), 2 * MiB);
	assert_int_equal(host_budget_used(theirs), rig->held_bytes);
	pin_pool_destroy(rig->pool);
	rig->pool = NULL;
	assert_int_equal(host_budget_used(theirs), 0);

	rig->config.policy.mode = PIN_ALL;
	assert_int_equal(pin_pool_create(&rig->pool, &rig->config, &err), -EDQUOT);
	write_budget("1G");
	rig_start(rig);
	assert_int_equal(host_budget_used(theirs), RIG_SIZE);
	pin_pool_destroy(rig->pool);
	rig->pool = NULL;
	assert_int_equal(host_budget_used(theirs), 0);
	host_budget_close(ours);
	host_budget_close(theirs);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_file_as_people_write_it),
		cmocka_unit_test(many_claims_add_up),
		cmocka_unit_test(a_new_size_holds_for_new_claims),
		cmocka_unit_test(a_size_that_has_become_wrong_is_reported_once),
		cmocka_unit_test(a_killed_process_leaks_nothing),
		cmocka_unit_test(racing_processes_stay_inside),
		rig_test(a_pool_claims_what_it_holds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
