// SPDX-License-Identifier: Apache-2.0
/*
 * A pre-fork server in small, with frame pointers and no tables to unwind by. Its workers never run
 * their callers' pages, and so have no entries for them. The argument is how many seconds they
 * work.
 */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define WORKERS 2
#define APART	__attribute__((noinline, aligned(1 << 17)))

static volatile long turns;

APART static void worker(unsigned int seconds)
{
	for (int i = 0; i < WORKERS; i++) {
		if (fork() != 0)
			continue;
		alarm(seconds);
		for (;;)
			turns++;
	}
	while (wait(NULL) > 0)
		;
}

APART static void accept_loop(unsigned int seconds)
{
	worker(seconds);
	turns++;
}

APART static void server_main(unsigned int seconds)
{
	accept_loop(seconds);
	turns++;
}

APART int main(int argc, char **argv)
{
	server_main((unsigned int)strtoul(argv[argc - 1], NULL, 10));
	return 0;
}
