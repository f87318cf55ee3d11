// SPDX-License-Identifier: Apache-2.0
/* Shows that ThreadSanitizer sees into the library: two threads share what they must serialise. */
#include <pthread.h>

#include "base/log.h"

static void *use_limit(void *limit)
{
	log_limit_allows(limit, 1);
	return NULL;
}

int main(void)
{
	struct log_limit limit = { 0 };
	pthread_t thread;

	if (pthread_create(&thread, NULL, use_limit, &limit) != 0)
		return 1;
	use_limit(&limit);
	return pthread_join(thread, NULL);
}
