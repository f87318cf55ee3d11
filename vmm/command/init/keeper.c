// SPDX-License-Identifier: Apache-2.0
/*
 * The command's files are in guest RAM, which a panic or a power-off takes with it. So they reach
 * the host as a disk's cache reaches the disk: in the background, at each sync(2), and at the end.
 *
 * A thread does that, so that init itself never stops copying output or answering the host, and so
 * that no signal to every process can end it.
 */
#include <pthread.h>

#include "base/loop.h"
#include "vmm/command/init/init.h"

/* Within these bounds, a pause is so many times the CPU time of the pass before it. */
#define PAUSE_FACTOR   100
#define LEAST_PAUSE_NS NS_PER_SEC
#define MOST_PAUSE_NS  (30 * NS_PER_SEC)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static uint64_t nr_syncs;
static bool is_ending, has_finished;
static int command_status;

/* Wait for something to do. @due_ns is 0 if nothing is saved in the background. */
static enum save_effort await_pass(uint64_t due_ns, uint64_t *nr_taken)
{
	const struct timespec due = { (time_t)(due_ns / NS_PER_SEC), (long)(due_ns % NS_PER_SEC) };
	enum save_effort effort = SAVE_QUIET;
	int ret = 0;

	pthread_mutex_lock(&lock);
	while (!is_ending && *nr_taken == nr_syncs && ret == 0)
		ret = due_ns ? pthread_cond_clockwait(&changed, &lock, CLOCK_MONOTONIC, &due) :
			       pthread_cond_wait(&changed, &lock);
	if (is_ending)
		effort = SAVE_LAST;
	else if (*nr_taken != nr_syncs)
		effort = SAVE_ALL;
	*nr_taken = nr_syncs;
	pthread_mutex_unlock(&lock);
	return effort;
}

static void finish(const struct job_header *job)
{
	bool saved = out_save(job, SAVE_LAST);

	/* The sync below comes back to init like any other. */
	pthread_mutex_lock(&lock);
	has_finished = true;
	host_send(MESSAGE_SYNCED, nr_syncs);
	pthread_mutex_unlock(&lock);
	sync();
	if (!saved)
		host_send(MESSAGE_UNSAVED, 0);
	host_send(MESSAGE_ENDED, (uint32_t)command_status);
}

static void *keeper_main(void *opaque)
{
	const struct job_header *job = opaque;
	uint64_t due_ns = job->work == WORK_KEPT ? clock_now_ns() + LEAST_PAUSE_NS : 0;
	enum save_effort effort;
	uint64_t nr_taken = 0;

	while ((effort = await_pass(due_ns, &nr_taken)) != SAVE_LAST) {
		uint64_t begin_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID), pause_ns;

		out_save(job, effort);
		pause_ns = PAUSE_FACTOR * (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - begin_ns);
		pause_ns = max_u64(pause_ns, LEAST_PAUSE_NS);
		if (effort == SAVE_ALL)
			host_send(MESSAGE_SYNCED, nr_taken);
		else
			due_ns = clock_now_ns() + min_u64(pause_ns, MOST_PAUSE_NS);
	}
	finish(job);
	return NULL;
}

void keeper_start(const struct job_header *job)
{
	thread_must_start("vmm-keeper", keeper_main, (void *)job);
}

void keeper_sync(uint64_t number)
{
	pthread_mutex_lock(&lock);
	nr_syncs = number;
	if (has_finished)
		host_send(MESSAGE_SYNCED, number);
	pthread_cond_signal(&changed);
	pthread_mutex_unlock(&lock);
}

void keeper_finish(int status)
{
	pthread_mutex_lock(&lock);
	command_status = status;
	is_ending = true;
	pthread_cond_signal(&changed);
	pthread_mutex_unlock(&lock);
}
