// SPDX-License-Identifier: Apache-2.0
#include "devices/limiter.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/units.h"

/* Longer waits are cut to this, so that adding the time cannot overflow. */
#define FOREVER_NS BIT(62)

#define MAX_TEXT 256

static int copy_text(char copy[MAX_TEXT], const char *text, struct error *err)
{
	if (snprintf(copy, MAX_TEXT, "%s", text) < MAX_TEXT)
		return 0;
	return error_set(err, -E2BIG, "a limit has at most %d bytes\nwrite it like 10M/1s",
			 MAX_TEXT - 1);
}

static int parse_amount(const char *text, enum limit_kind kind, uint64_t *amount, struct error *err)
{
	return kind == LIMIT_BYTES ? parse_size(text, 1, amount, err) :
				     parse_count(text, amount, err);
}

int rate_parse(struct rate *result, enum limit_kind kind, const char *text, struct error *err)
{
	char copy[MAX_TEXT], *burst = copy;
	int ret = copy_text(copy, text, err);
	char *period = strsep(&burst, "+");
	const char *amount = strsep(&period, "/");
	struct rate rate = { .refill_ns = NS_PER_SEC };

	ret = ret ?: parse_amount(amount, kind, &rate.size, err);
	if (ret == 0 && !period && rate.size)
		return error_set(err, -EINVAL,
				 "'%.64s' does not say in what time\nwrite it like %.32s/1s", text,
				 amount);
	if (ret == 0 && period && !text_is(period, "s"))
		ret = parse_duration(period, &rate.refill_ns, err);
	if (ret == 0 && burst)
		ret = parse_amount(burst, kind, &rate.burst, err);
	if (ret == 0)
		*result = rate.size && rate.refill_ns ? rate : (struct rate){ 0 };
	return ret;
}

static int set_byte_rate(const struct key *key, void *member, const char *text, struct error *err)
{
	return rate_parse(member, LIMIT_BYTES, text, err);
}

static int set_op_rate(const struct key *key, void *member, const char *text, struct error *err)
{
	return rate_parse(member, LIMIT_OPS, text, err);
}

static void print_rate(const struct key *key, const void *member, struct key_printer *printer)
{
	const struct rate *rate = member;

	if (rate->size)
		key_print(printer, "%" PRIu64 "/%s+%" PRIu64, rate->size,
			  duration_text(rate->refill_ns).text, rate->burst);
}

const struct value_type byte_rate_type = { sizeof(struct rate), set_byte_rate, print_rate };
const struct value_type op_rate_type = { sizeof(struct rate), set_op_rate, print_rate };

static int take_limit(void *limits, const char *name, const char *value, struct error *err)
{
	static const struct key keys[] = {
		{ "bytes", "10M/1s", &byte_rate_type, offsetof(struct limits, rates[LIMIT_BYTES]) },
		{ "ops", "100/1s", &op_rate_type, offsetof(struct limits, rates[LIMIT_OPS]) },
		{ NULL },
	};

	return keys_set(keys, limits, name, value, err);
}

int limits_parse(struct limits *result, const char *text, struct error *err)
{
	struct limits limits = *result;
	int ret = list_parse(text, take_limit, &limits, err);

	if (ret == 0)
		*result = limits;
	return ret;
}

static int set_limits(const struct key *key, void *member, const char *text, struct error *err)
{
	if (!*text)
		return error_set(err, -EINVAL,
				 "the value is empty\nwrite bytes=10M/1s or ops=100/1s");
	return limits_parse(member, text, err);
}

const struct value_type limits_type = { sizeof(struct limits), set_limits };

void limiter_set(struct limiter *limiter, enum limit_kind kind, struct rate rate)
{
	limiter->buckets[kind] = (struct bucket){ rate };
	limiter->generation++;
}

static void refill(struct bucket *bucket, uint64_t now_ns)
{
	__uint128_t gained = (__uint128_t)(now_ns - bucket->updated_ns) * bucket->rate.size;

	bucket->missing -= gained < bucket->missing ? gained : bucket->missing;
	bucket->updated_ns = now_ns;
}

/* Take @tokens, whether or not they are there. Returns how long until they would have been. */
static uint64_t charge(struct bucket *bucket, uint64_t tokens, uint64_t now_ns)
{
	struct rate *rate = &bucket->rate;
	uint64_t from_burst = min_u64(tokens, rate->burst);
	__uint128_t capacity = (__uint128_t)rate->size * rate->refill_ns, needed, wait;

	if (!rate->size)
		return 0;
	rate->burst -= from_burst;
	tokens -= from_burst;

	refill(bucket, now_ns);
	needed = bucket->missing;
	bucket->missing += (__uint128_t)tokens * rate->refill_ns;
	if (tokens <= rate->size)
		needed = bucket->missing;
	if (needed <= capacity)
		return 0;
	wait = (needed - capacity + rate->size - 1) / rate->size;
	return wait < FOREVER_NS ? (uint64_t)wait : FOREVER_NS;
}

uint64_t limiter_admit(struct limiter *limiter, struct limiter_ticket *ticket, uint64_t bytes,
		       uint64_t now_ns)
{
	bool good = ticket->held && ticket->generation == limiter->generation;

	/* A guest can enlarge a request that waits. It then pays twice. */
	if (!good || (now_ns >= ticket->due_ns && bytes > ticket->bytes)) {
		uint64_t wait = max_u64(charge(&limiter->buckets[LIMIT_BYTES], bytes, now_ns),
					charge(&limiter->buckets[LIMIT_OPS], 1, now_ns));

		*ticket =
			(struct limiter_ticket){ true, limiter->generation, bytes, now_ns + wait };
	}
	ticket->held = now_ns < ticket->due_ns;
	return ticket->held ? ticket->due_ns - now_ns : 0;
}
