// SPDX-License-Identifier: Apache-2.0
/*
 * Programs to profile, whose true profile is known.
 *
 *   lab-workload split ROUNDS   90% of the instructions in hot(), 10% in cold()
 *   lab-workload sleep COUNT    a little work and a short sleep, COUNT times
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* A round of both functions is about 100,000 instructions. */
#define TENTH 1250

static volatile uint64_t cells[64];

/* The same loop in both functions, so that they differ only in how often it runs. */
static inline __attribute__((always_inline)) void churn(unsigned int steps, unsigned int salt)
{
	for (unsigned int i = 0; i < steps; i++)
		cells[i % 64] += i + salt;
}

static __attribute__((noinline)) void hot(unsigned int steps)
{
	churn(steps, 1);
}

static __attribute__((noinline)) void cold(unsigned int steps)
{
	churn(steps, 2);
}

int main(int argc, char **argv)
{
	const struct timespec nap = { .tv_nsec = 1000000 };
	unsigned long count = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
	/* Hidden from the compiler, which would otherwise shape each loop to its length. */
	volatile unsigned int steps = TENTH;

	if (count && strcmp(argv[1], "split") == 0) {
		while (count--) {
			hot(9 * steps);
			cold(steps);
		}
	} else if (count && strcmp(argv[1], "sleep") == 0) {
		while (count--) {
			cold(steps);
			nanosleep(&nap, NULL);
		}
	} else {
		fprintf(stderr, "usage: lab-workload split ROUNDS | sleep COUNT\n");
		return 2;
	}
	return 0;
}
