/* SPDX-License-Identifier: Apache-2.0 */
/* Token buckets for bytes and operations. They are told the time, and never look at a clock. */
#ifndef DEVICES_LIMITER_H
#define DEVICES_LIMITER_H

#include "base/keys.h"

/* A bucket starts full, and holds no more than @size. */
struct rate {
	uint64_t size;	    /* 0 for no limit */
	uint64_t refill_ns; /* from empty to full */
	uint64_t burst;	    /* tokens that are spent first, and never come back */
};

enum limit_kind {
	LIMIT_BYTES,
	LIMIT_OPS,
	NR_LIMIT_KINDS
};

struct limits {
	struct rate rates[NR_LIMIT_KINDS];
};

/* "10M/1s+100M", or "0". These two leave their result alone on failure. */
int rate_parse(struct rate *rate, enum limit_kind kind, const char *text, struct error *err);
/* "bytes=RATE,ops=RATE", or one of them. */
int limits_parse(struct limits *limits, const char *text, struct error *err);

/* For keys: a struct rate of bytes, one of operations, and a struct limits with both. */
extern const struct value_type byte_rate_type, op_rate_type, limits_type;

struct bucket {
	struct rate rate;    /* its burst counts down */
	__uint128_t missing; /* tokens, times refill_ns so that nothing is rounded */
	uint64_t updated_ns;
};

/* Starts zeroed, which limits nothing. */
struct limiter {
	struct bucket buckets[NR_LIMIT_KINDS];
	uint64_t generation; /* of the tickets that are good */
};

/*
 * A request pays when it is first seen, and gets a ticket for the time when the buckets can afford
 * it. So queues that share a limiter are served in turn, and small requests starve no large one.
 */
struct limiter_ticket {
	bool held;
	uint64_t generation, bytes, due_ns;
};

static inline bool limiter_is_on(const struct limiter *limiter)
{
	return limiter->buckets[LIMIT_BYTES].rate.size || limiter->buckets[LIMIT_OPS].rate.size;
}

/* Replace one bucket with a full one. Requests that wait pay anew. */
void limiter_set(struct limiter *limiter, enum limit_kind kind, struct rate rate);
/*
 * 0 if a request of @bytes may go. Otherwise ask again, with the same ticket, after as many
 * nanoseconds. One that is larger than its bucket goes on credit, and those after it wait.
 */
uint64_t limiter_admit(struct limiter *limiter, struct limiter_ticket *ticket, uint64_t bytes,
		       uint64_t now_ns);

#endif
