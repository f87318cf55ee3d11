// SPDX-License-Identifier: Apache-2.0
/* Shows that ThreadSanitizer sees into the library: two threads share what they must serialise. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "base/log.h"

/* The sanitizer can miss two uses at the same instant. This parts them, but does not order them. */
static atomic_bool is_used;

static void *use_limit(void *limit)
{
	log_limit_allows(limit, 1);
	atomic_store_explicit(&is_used, true, memory_order_relaxed);
	return NULL;
}

int main(void)
{
	struct log_limit limit = { 0 };
	pthread_t thread;

	if (pthread_create(&thread, NULL, use_limit, &limit) != 0)
		return 1;
	while (!atomic_load_explicit(&is_used, memory_order_relaxed))
		sched_yield();
	use_limit(&limit);
	return pthread_join(thread, NULL);
}
