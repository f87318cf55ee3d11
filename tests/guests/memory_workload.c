// SPDX-License-Identifier: Apache-2.0
/*
 * Programs for perf mem and perf c2c, whose use of memory is known.
 *
 *   lab-memory scan     scan() reads an array that no cache holds
 *   lab-memory shared   on CPUs 0 and 1, count() increments two counters in one cache line
 *   lab-memory padded   the same, with a line for each counter
 *
 * The last two print the address of the first counter.
 */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LINE_WORDS  8
#define ARRAY_WORDS (2 << 20)
#define SCANS	    100
#define BATCH	    100000
#define BATCHES	    200

static volatile uint64_t array[ARRAY_WORDS];
static volatile _Alignas(64) uint64_t counters[2 * LINE_WORDS];
static _Alignas(64) atomic_uint finished;

static __attribute__((noinline)) void scan(void)
{
	for (size_t i = 0; i < ARRAY_WORDS; i += LINE_WORDS)
		(void)array[i];
}

static __attribute__((noinline)) void count(volatile uint64_t *counter)
{
	for (unsigned int i = 0; i < BATCH; i++)
		(*counter)++;
}

struct worker {
	unsigned int cpu;
	volatile uint64_t *counter;
};

/* Neither stops before the other has done its part, so they overlap however they are scheduled. */
static void *work(void *argument)
{
	const struct worker *worker = argument;
	cpu_set_t only;

	CPU_ZERO(&only);
	CPU_SET(worker->cpu, &only);
	if (sched_setaffinity(0, sizeof(only), &only) < 0) {
		perror("lab-memory needs CPUs 0 and 1");
		exit(1);
	}
	for (unsigned int batches = 1; finished < 2; batches++) {
		count(worker->counter);
		if (batches == BATCHES)
			finished++;
	}
	return NULL;
}

static int count_on_two_cpus(size_t words_apart)
{
	struct worker first = { 0, counters }, second = { 1, counters + words_apart };
	pthread_t thread;

	printf("%#jx\n", (uintmax_t)(uintptr_t)counters);
	if (pthread_create(&thread, NULL, work, &second) != 0)
		return 1;
	work(&first);
	return pthread_join(thread, NULL) != 0;
}

int main(int argc, char **argv)
{
	const char *mode = argc == 2 ? argv[1] : "";

	if (strcmp(mode, "shared") == 0)
		return count_on_two_cpus(1);
	if (strcmp(mode, "padded") == 0)
		return count_on_two_cpus(LINE_WORDS);
	if (strcmp(mode, "scan") != 0) {
		fprintf(stderr, "usage: lab-memory scan|shared|padded\n");
		return 2;
	}

	/* Untouched, every page of the array would be the one page of zeros. */
	for (size_t i = 0; i < ARRAY_WORDS; i += LINE_WORDS)
		array[i] = i;
	for (unsigned int i = 0; i < SCANS; i++)
		scan();
	return 0;
}
