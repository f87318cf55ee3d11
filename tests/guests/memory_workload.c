// SPDX-License-Identifier: Apache-2.0
/*
 * Programs for perf mem and perf c2c, whose use of memory is known.
 *
 *   lab-memory scan     scan() reads an array that no cache holds
 *   lab-memory shared   on CPUs 0 and 1, count() increments two counters in one cache line
 *   lab-memory padded   the same, with a line for each counter
 *   lab-memory mixed    on both CPUs, sweep() makes most of the loads, which all hit; chase()
 *                       follows pointers through the array; and count() shares its line
 *
 * The last three print the addresses of the first counter and, for mixed, of the array.
 */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LINE_WORDS   8
#define ARRAY_WORDS  (2 << 20)
#define SCANS	     100
#define BATCH	     100000
#define BATCHES	     200
#define CHASED_LINES (1 << 16)
#define MIXED_ROUNDS 1000

static volatile uint64_t array[ARRAY_WORDS];
static volatile _Alignas(64) uint64_t counters[2 * LINE_WORDS];
static _Alignas(64) atomic_uint finished;

static __attribute__((noinline)) void scan(void)
{
	for (size_t i = 0; i < ARRAY_WORDS; i += LINE_WORDS)
		(void)array[i];
}

static __attribute__((noinline)) void count(volatile uint64_t *counter, unsigned int times)
{
	while (times--)
		(*counter)++;
}

static __attribute__((noinline)) void sweep(unsigned int loads)
{
	static volatile uint64_t nearby[LINE_WORDS];

	while (loads--)
		(void)nearby[loads % LINE_WORDS];
}

static __attribute__((noinline)) uint64_t chase(uint64_t index, unsigned int steps)
{
	while (steps--)
		index = array[index];
	return index;
}

struct worker {
	unsigned int cpu;
	volatile uint64_t *counter;
	bool is_mixed;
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
	for (uint64_t batches = 1, index = (uint64_t)worker->cpu * LINE_WORDS; finished < 2;
	     batches++) {
		if (worker->is_mixed) {
			sweep(10000);
			index = chase(index, 2000);
		}
		count(worker->counter, worker->is_mixed ? 1000 : BATCH);
		if (batches == (worker->is_mixed ? MIXED_ROUNDS : BATCHES))
			finished++;
	}
	return NULL;
}

static int count_on_two_cpus(size_t words_apart, bool is_mixed)
{
	struct worker first = { 0, counters, is_mixed },
		      second = { 1, counters + words_apart, is_mixed };
	pthread_t thread;

	printf("%#jx\n", (uintmax_t)(uintptr_t)counters);
	if (is_mixed)
		printf("%#jx\n", (uintmax_t)(uintptr_t)array);
	if (pthread_create(&thread, NULL, work, &second) != 0)
		return 1;
	work(&first);
	return pthread_join(thread, NULL) != 0;
}

int main(int argc, char **argv)
{
	const char *mode = argc == 2 ? argv[1] : "";

	if (strcmp(mode, "shared") == 0)
		return count_on_two_cpus(1, false);
	if (strcmp(mode, "padded") == 0)
		return count_on_two_cpus(LINE_WORDS, false);
	if (strcmp(mode, "mixed") == 0) {
		/* This generator goes through all the lines before it repeats. */
		for (size_t line = 0; line < CHASED_LINES; line++)
			array[line * LINE_WORDS] = (line * 20021 + 1) % CHASED_LINES * LINE_WORDS;
		return count_on_two_cpus(1, true);
	}
	if (strcmp(mode, "scan") != 0) {
		fprintf(stderr, "usage: lab-memory scan|shared|padded|mixed\n");
		return 2;
	}

	/* Untouched, every page of the array would be the one page of zeros. */
	for (size_t i = 0; i < ARRAY_WORDS; i += LINE_WORDS)
		array[i] = i;
	for (unsigned int i = 0; i < SCANS; i++)
		scan();
	return 0;
}
