// SPDX-License-Identifier: Apache-2.0
/* Token buckets, on a clock that the tests turn. */
#include "devices/limiter.h"

#include "unit.h"

#define SECOND NS_PER_SEC
#define START  (1000 * SECOND)

static struct error err;

static struct limiter limiter_of(const char *text)
{
	struct limiter limiter = { 0 };
	struct limits limits = { 0 };

	require(limits_parse(&limits, text, &err) == 0);
	for (enum limit_kind kind = 0; kind < NR_LIMIT_KINDS; kind++)
		limiter_set(&limiter, kind, limits.rates[kind]);
	return limiter;
}

/* How long one queue takes for @count requests, if it asks again exactly when it is told to. */
static uint64_t time_for(struct limiter *limiter, uint64_t start, uint64_t count, uint64_t bytes)
{
	struct limiter_ticket ticket = { 0 };
	uint64_t now = start;

	while (count--) {
		uint64_t wait = limiter_admit(limiter, &ticket, bytes, now);

		if (!wait)
			continue;
		now += wait;
		assert_int_equal(limiter_admit(limiter, &ticket, bytes, now - 1), 1);
		assert_int_equal(limiter_admit(limiter, &ticket, bytes, now), 0);
	}
	return now - start;
}

static void rates_are_read_as_typed(void **state)
{
	static const struct {
		const char *text;
		struct rate rate;
	} good[] = {
		{ "10M/1s", { 10 * MiB, SECOND } },
		{ " 1.5k / 100ms + 1G ", { 1536, SECOND / 10, GiB } },
		{ "7/s", { 7, SECOND } },
		{ "18446744073709551615/1ms+0", { UINT64_MAX, NS_PER_MS } },
		{ "0" },
		{ "0/1s+5" },
		{ "5/0ms+5" },
	};
	static const char *const bad[] = { "",	    "10M",   "/1s",	"1/",
					   "1/1s+", "-1/1s", "1/1s/1s", "1/1s+1+1" };
	struct limits limits = { 0 };
	struct rate rate;

	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		assert_int_equal(rate_parse(&rate, LIMIT_BYTES, good[i].text, &err), 0);
		assert_memory_equal(&rate, &good[i].rate, sizeof(rate));
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_true(rate_parse(&rate, LIMIT_BYTES, bad[i], &err) < 0);
	assert_true(limits_parse(&limits, "bytes=1/s,iops=1/s", &err) < 0);
	assert_contains(err.text, "'iops'");
	assert_int_equal(limits.rates[LIMIT_BYTES].size, 0);
}

static void a_bucket_starts_full_and_holds_no_more(void **state)
{
	struct limiter limiter = limiter_of("bytes=1000/1s");

	assert_int_equal(time_for(&limiter, START, 10, 100), 0);
	assert_int_equal(time_for(&limiter, START, 30, 100), 3 * SECOND);
	assert_int_equal(time_for(&limiter, 2 * START, 11, 100), SECOND / 10);
}

static void the_burst_is_spent_once(void **state)
{
	struct limiter limiter = limiter_of("bytes=1000/1s+2050");

	assert_int_equal(time_for(&limiter, START, 31, 100), SECOND / 20);
	assert_int_equal(time_for(&limiter, 2 * START, 20, 100), SECOND);
}

static void the_slower_bucket_decides(void **state)
{
	struct limiter limiter = limiter_of("bytes=1000/1s,ops=10/1s");

	assert_int_equal(time_for(&limiter, START, 30, 1), 2 * SECOND);
	assert_int_equal(time_for(&limiter, 2 * START, 8, 500), 3 * SECOND);
}

static void nothing_is_lost_to_rounding(void **state)
{
	struct limiter limiter = limiter_of("bytes=7000/1us");

	assert_int_equal(time_for(&limiter, START, 700000, 10), 999 * 1000);
}

static void a_request_larger_than_the_bucket_goes_on_credit(void **state)
{
	struct limiter limiter = limiter_of("bytes=1000/1s");

	assert_int_equal(time_for(&limiter, START, 1, 3000), 0);
	assert_int_equal(time_for(&limiter, START, 2, 3000), 5 * SECOND);
}

static void extremes_do_not_overflow(void **state)
{
	struct limiter limiter = { 0 };
	struct limiter_ticket ticket = { 0 };

	limiter_set(&limiter, LIMIT_BYTES, (struct rate){ UINT64_MAX, UINT64_MAX, 1 });
	assert_int_equal(time_for(&limiter, START, 1000, UINT32_MAX), 0);
	limiter_set(&limiter, LIMIT_BYTES, (struct rate){ 1, UINT64_MAX });
	assert_int_equal(limiter_admit(&limiter, &ticket, UINT32_MAX, START), 0);
	assert_true(limiter_admit(&limiter, &ticket, 1, START) > 100000 * START);
}

static void queues_take_turns(void **state)
{
	struct limiter limiter = limiter_of("bytes=1000/1s");
	struct limiter_ticket small = { 0 }, large = { 0 };
	unsigned int nr_small = 0, nr_large = 0;

	for (uint64_t now = START; now < START + 20 * SECOND; now += NS_PER_MS) {
		while (!limiter_admit(&limiter, &small, 10, now))
			nr_small++;
		while (!limiter_admit(&limiter, &large, 990, now))
			nr_large++;
	}
	assert_in_range(nr_large, 19, 20);
	assert_in_range(nr_small, 119, 121);
}

static void a_ticket_is_good_for_its_size_and_its_limit(void **state)
{
	struct limiter limiter = limiter_of("bytes=1000/1s");
	struct limiter_ticket ticket = { 0 };

	time_for(&limiter, START, 1, 1000);
	assert_int_equal(limiter_admit(&limiter, &ticket, 1, START), NS_PER_MS);
	assert_int_equal(limiter_admit(&limiter, &ticket, 1000, START + NS_PER_MS), SECOND);
	limiter_set(&limiter, LIMIT_BYTES, (struct rate){ 2000, SECOND });
	assert_int_equal(limiter_admit(&limiter, &ticket, 1000, START + NS_PER_MS), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rates_are_read_as_typed),
		cmocka_unit_test(a_bucket_starts_full_and_holds_no_more),
		cmocka_unit_test(the_burst_is_spent_once),
		cmocka_unit_test(the_slower_bucket_decides),
		cmocka_unit_test(nothing_is_lost_to_rounding),
		cmocka_unit_test(a_request_larger_than_the_bucket_goes_on_credit),
		cmocka_unit_test(extremes_do_not_overflow),
		cmocka_unit_test(queues_take_turns),
		cmocka_unit_test(a_ticket_is_good_for_its_size_and_its_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
