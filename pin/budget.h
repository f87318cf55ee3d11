/* SPDX-License-Identifier: Apache-2.0 */
/* How much may be pinned, which limit says so, and what to tell a user who needs more. */
#ifndef PIN_BUDGET_H
#define PIN_BUDGET_H

#include "base/log.h"

#define PIN_UNLIMITED UINT64_MAX

struct pin_budget {
	uint64_t limit;	      /* --pin-limit */
	uint64_t memlock;     /* RLIMIT_MEMLOCK, or PIN_UNLIMITED if the process is exempt */
	uint64_t memlock_max; /* the hard limit, which it takes privilege to raise */
};

/* The budget of this process under --pin-limit @limit. */
struct pin_budget pin_budget_of_process(uint64_t limit);

static inline uint64_t pin_budget_bytes(struct pin_budget budget)
{
	return min_u64(budget.limit, budget.memlock);
}

/* A budget that the VM shares with others. Its claim on that is never less than what it holds. */
struct pin_quota {
	/* Raise the claim toward @bytes, and return what it is now. NULL if there is no quota. */
	uint64_t (*grow)(void *opaque, uint64_t bytes);
	/* Lower it to @bytes, if it is more. */
	void (*shrink)(void *opaque, uint64_t bytes);
	void *opaque;
	const char *name; /* of what to raise when it is used up */
};

struct pin_advice {
	char text[192];
};

/* "raise --pin-limit from 0 to 2112K", naming each limit that is below @needed bytes. */
struct pin_advice pin_budget_advice(struct pin_budget budget, uint64_t needed);

#endif
