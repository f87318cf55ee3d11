// SPDX-License-Identifier: Apache-2.0
/*
 * Programs to profile, whose true profile is known.
 *
 *   lab-workload split ROUNDS   90% of the instructions in hot(), 10% in cold(); the default
 *   lab-workload tour ROUNDS    the same, an equal part on each CPU
 *   lab-workload until FILE     the same until FILE exists; prints the number of rounds
 *   lab-workload sleep COUNT    a little work and a short sleep, COUNT times
 *   lab-workload switch COUNT   trade a byte with a child COUNT times; prints the seconds taken
 *   lab-workload check FILE [PID]   what an SPE recording of it holds; see spe_check.c
 */
#include "workload.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* A round of both functions is about 100,000 instructions. */
#define TENTH	       1250
#define DEFAULT_ROUNDS 2000
/* More than hot() or cold() takes. Nothing else in this file runs often. */
#define FUNCTION_SIZE 256

static volatile uint64_t cells[64];

/* The same loop in both functions, so that they differ only in how often it runs. */
static inline __attribute__((always_inline)) void churn(unsigned int steps, unsigned int salt)
{
	for (unsigned int i = 0; i < steps; i++)
		cells[i % 64] += i + salt;
}

static __attribute__((noinline, aligned(FUNCTION_SIZE))) void hot(unsigned int steps)
{
	churn(steps, 1);
}

static __attribute__((noinline, aligned(FUNCTION_SIZE))) void cold(unsigned int steps)
{
	churn(steps, 2);
}

bool is_in_hot(uint64_t pc)
{
	return pc - (uintptr_t)hot < FUNCTION_SIZE;
}

bool is_in_cold(uint64_t pc)
{
	return pc - (uintptr_t)cold < FUNCTION_SIZE;
}

/* Hidden from the compiler, which would otherwise shape each loop to its length. */
static volatile unsigned int tenth = TENTH;

static void split(unsigned long rounds)
{
	while (rounds--) {
		hot(9 * tenth);
		cold(tenth);
	}
}

static int tour(unsigned long rounds)
{
	unsigned long nr_cpus = (unsigned long)sysconf(_SC_NPROCESSORS_ONLN);

	for (unsigned long cpu = 0; cpu < nr_cpus; cpu++) {
		cpu_set_t only;

		CPU_ZERO(&only);
		CPU_SET(cpu, &only);
		if (sched_setaffinity(0, sizeof(only), &only) < 0)
			return 1;
		split(rounds / nr_cpus);
	}
	return 0;
}

/* Under perf record --no-inherit, each turn disables and enables the buffer. */
static int switch_tasks(unsigned long count)
{
	struct timespec start, end;
	int there[2], back[2];
	char byte = 0;

	if (pipe(there) < 0 || pipe(back) < 0)
		return 1;
	if (fork() == 0) {
		close(there[1]);
		while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
			;
		_exit(0);
	}
	close(back[1]);
	clock_gettime(CLOCK_MONOTONIC, &start);
	while (count--) {
		cold(tenth);
		if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
			return 1;
	}
	clock_gettime(CLOCK_MONOTONIC, &end);
	printf("%f\n",
	       (double)(end.tv_sec - start.tv_sec) + (double)(end.tv_nsec - start.tv_nsec) / 1e9);
	return 0;
}

int main(int argc, char **argv)
{
	const struct timespec nap = { .tv_nsec = 1000000 };
	unsigned long count = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;

	if (argc >= 3 && strcmp(argv[1], "check") == 0)
		return spe_check(argv[2], argc > 3 ? (uint32_t)strtoul(argv[3], NULL, 10) : 0);
	if (count && strcmp(argv[1], "tour") == 0)
		return tour(count);
	if (count && strcmp(argv[1], "switch") == 0)
		return switch_tasks(count);
	if (argc == 1 || (count && strcmp(argv[1], "split") == 0)) {
		split(count ?: DEFAULT_ROUNDS);
	} else if (argc == 3 && strcmp(argv[1], "until") == 0) {
		for (count = 0; !count || access(argv[2], F_OK) < 0; count += 20)
			split(20);
		printf("%lu\n", count);
	} else if (count && strcmp(argv[1], "sleep") == 0) {
		while (count--) {
			cold(tenth);
			nanosleep(&nap, NULL);
		}
	} else {
		fprintf(stderr, "usage: see tests/guests/workload.c\n");
		return 2;
	}
	return 0;
}
