// SPDX-License-Identifier: Apache-2.0
#include "guest_clock.h"

#include "base/loop.h"
#include "fuzz.h"

#define START_NS NS_PER_SEC
/* Before a message that is rate-limited may come again */
#define END_NS (500 * NS_PER_SEC)

static struct clock {
	uint64_t now_ns;
	struct timer {
		const struct loop_source *source;
		uint64_t due_ns;
	} timers[4];
} simulated;

__typeof__(clock_now_ns) __wrap_clock_now_ns;
__typeof__(timer_set) __wrap_timer_set;

uint64_t __wrap_clock_now_ns(void)
{
	return simulated.now_ns;
}

void __wrap_timer_set(const struct loop_source *source, uint64_t ns)
{
	size_t i = 0;

	while (simulated.timers[i].source && simulated.timers[i].source != source)
		fuzz_require(++i < ARRAY_SIZE(simulated.timers));
	fuzz_require(source->fd >= 0);
	simulated.timers[i] =
		(struct timer){ source, simulated.now_ns + min_u64(ns ?: END_NS, END_NS) };
}

void guest_clock_reset(void)
{
	simulated = (struct clock){ START_NS };
}

void guest_clock_run_next_timer(void)
{
	const struct timer *first = simulated.timers;

	for (size_t i = 1; i < ARRAY_SIZE(simulated.timers) && simulated.timers[i].source; i++)
		first = simulated.timers[i].due_ns < first->due_ns ? &simulated.timers[i] : first;
	if (!first->source || first->due_ns >= END_NS)
		return;
	simulated.now_ns = first->due_ns;
	first->source->ready(first->source->opaque);
}
