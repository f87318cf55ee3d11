// SPDX-License-Identifier: Apache-2.0
/* Functions that are static here are called with the lock held. */
#include "vmm/run_state.h"

#include "base/loop.h"

#define NO_DEADLINE UINT64_MAX

int run_state_init(struct run_state *run, struct error *err)
{
	*run = (struct run_state){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
		.debug_event = -1,
		.exempt = NO_VCPU,
	};
	run->stopping_event = event_create(err);
	if (run->stopping_event < 0)
		return run->stopping_event;
	run->stopped_event = event_create(err);
	if (run->stopped_event < 0) {
		close_fd(&run->stopping_event);
		return run->stopped_event;
	}
	return 0;
}

void run_state_destroy(struct run_state *run)
{
	close_fd(&run->stopping_event);
	close_fd(&run->stopped_event);
	close_fd(&run->debug_event);
	free(run->bells);
	run->bells = NULL;
}

int run_state_set_vcpus(struct run_state *run, unsigned int count, void (*kick)(void *opaque),
			void *opaque, struct error *err)
{
	struct bell *bells = calloc(2 * (size_t)count, sizeof(*bells));

	if (!bells)
		return error_no_memory(err);
	pthread_mutex_lock(&run->lock);
	free(run->bells);
	run->bells = bells;
	run->nr_vcpus = count;
	run->kick = kick;
	run->opaque = opaque;
	pthread_mutex_unlock(&run->lock);
	return 0;
}

void run_state_reset(struct run_state *run)
{
	pthread_mutex_lock(&run->lock);
	run->nr_vcpus = 0;
	run->stop_reason = VMM_STOP_NONE;
	event_clear(run->stopping_event);
	pthread_mutex_unlock(&run->lock);
}

void run_state_mark_started(struct run_state *run)
{
	run->started = true;
	if (run->holds & HOLD_DEBUGGER)
		event_signal(run->debug_event);
}

void run_state_mark_stopped(struct run_state *run)
{
	run->stopped = true;
	event_signal(run->stopped_event);
}

/* The threads are not joined until there is a reason to stop, and giving one takes the lock. */
static void kick(const struct run_state *run)
{
	if (run->started && !run_state_is_stopping(run) && run->nr_parked < run->nr_vcpus)
		run->kick(run->opaque);
}

static void hold(struct run_state *run, enum hold reason)
{
	run->holds |= reason;
	kick(run);
	pthread_cond_broadcast(&run->changed);
}

static void release(struct run_state *run, unsigned int reasons)
{
	run->holds &= ~reasons;
	pthread_cond_broadcast(&run->changed);
}

static void hold_for_debugger(struct run_state *run)
{
	run->exempt = NO_VCPU;
	hold(run, HOLD_DEBUGGER);
	event_signal(run->debug_event);
}

static void stop(struct run_state *run, enum vmm_stop_reason reason, const struct error *why)
{
	if (run_state_is_stopping(run))
		return;
	if (why)
		run->stop_error = *why;
	run->stop_reason = reason;
	event_signal(run->stopping_event);
	pthread_cond_broadcast(&run->changed);
}

void run_state_request_stop(struct run_state *run, enum vmm_stop_reason reason,
			    const struct error *why)
{
	pthread_mutex_lock(&run->lock);
	/* A panic that the debugger has put off is still why the VM ends. */
	if (run->guest_end == VMM_STOP_PANIC && run->holds & HOLD_DEBUGGER &&
	    reason != VMM_STOP_ERROR)
		reason = VMM_STOP_PANIC;
	stop(run, reason, why);
	pthread_mutex_unlock(&run->lock);
}

void run_state_fail_stop(struct run_state *run, const struct error *why)
{
	pthread_mutex_lock(&run->lock);
	if (run->stop_reason != VMM_STOP_ERROR)
		run->stop_error = *why;
	run->stop_reason = VMM_STOP_ERROR;
	pthread_mutex_unlock(&run->lock);
}

void run_state_end_guest(struct run_state *run, enum vmm_stop_reason reason,
			 const struct error *why)
{
	pthread_mutex_lock(&run->lock);
	if (run->guest_end != VMM_STOP_NONE) {
		/* Another vCPU has ended it already. */
	} else if (run->has_checkpoint && run->nr_listeners && !run_state_is_stopping(run)) {
		if (why)
			run->stop_error = *why;
		run->guest_end = reason;
		hold(run, HOLD_DOORBELL);
	} else if (reason == VMM_STOP_PANIC && run->debug_event >= 0 &&
		   !run_state_is_stopping(run)) {
		run->guest_end = reason;
		hold_for_debugger(run);
	} else {
		stop(run, reason, why);
	}
	pthread_mutex_unlock(&run->lock);
}

void run_state_kick(struct run_state *run)
{
	pthread_mutex_lock(&run->lock);
	kick(run);
	pthread_mutex_unlock(&run->lock);
}

bool run_state_park(struct run_state *run, unsigned int vcpu)
{
	if (!run_state_holds(run, vcpu))
		return false;
	pthread_mutex_lock(&run->lock);
	if (++run->nr_parked == run->nr_vcpus)
		run->still_since_ns = clock_now_ns();
	pthread_cond_broadcast(&run->changed);
	while (run->holds & HOLD_FREEZE ||
	       (run_state_holds(run, vcpu) && !run_state_is_stopping(run)))
		pthread_cond_wait(&run->changed, &run->lock);
	run->nr_parked--;
	run->still_since_ns = 0;
	pthread_mutex_unlock(&run->lock);
	return true;
}

static uint64_t deadline_in(int timeout_ms)
{
	return timeout_ms < 0 ? NO_DEADLINE : clock_now_ns() + (uint64_t)timeout_ms * NS_PER_MS;
}

/* Returns false once @deadline has passed. */
static bool wait_for_change(struct run_state *run, uint64_t deadline)
{
	const struct timespec end = { (time_t)(deadline / NS_PER_SEC),
				      (long)(deadline % NS_PER_SEC) };

	if (deadline == NO_DEADLINE)
		return pthread_cond_wait(&run->changed, &run->lock) == 0;
	return pthread_cond_clockwait(&run->changed, &run->lock, CLOCK_MONOTONIC, &end) == 0;
}

static int require_not_stopping(const struct run_state *run, struct error *err)
{
	if (run_state_is_stopping(run))
		return error_set(err, -ESHUTDOWN, "the VM has stopped, or is stopping");
	return 0;
}

/* Wait until the vCPUs are parked, or until another thread has taken @reason away again. */
static int hold_and_wait(struct run_state *run, enum hold reason, int timeout_ms, struct error *err)
{
	uint64_t deadline = deadline_in(timeout_ms);

	hold(run, reason);
	while (run->holds & reason && run->nr_parked < run->nr_vcpus &&
	       !run_state_is_stopping(run)) {
		if (!wait_for_change(run, deadline))
			return error_set(err, -ETIMEDOUT,
					 "a vCPU has not paused yet\n"
					 "it may be waiting for a callback, or for a device");
	}
	return require_not_stopping(run, err);
}

int run_state_pause(struct run_state *run, int timeout_ms, struct error *err)
{
	int ret;

	pthread_mutex_lock(&run->lock);
	ret = hold_and_wait(run, HOLD_PAUSE, timeout_ms, err);
	pthread_mutex_unlock(&run->lock);
	return ret;
}

int run_state_resume(struct run_state *run, struct error *err)
{
	int ret;

	pthread_mutex_lock(&run->lock);
	if (run->guest_end != VMM_STOP_NONE)
		stop(run, run->guest_end, NULL);
	release(run, HOLD_PAUSE | HOLD_DOORBELL);
	ret = require_not_stopping(run, err);
	pthread_mutex_unlock(&run->lock);
	return ret;
}

int run_state_freeze(struct run_state *run, int timeout_ms, struct error *err)
{
	int ret;

	pthread_mutex_lock(&run->lock);
	while (run->holds & HOLD_FREEZE)
		pthread_cond_wait(&run->changed, &run->lock);
	ret = hold_and_wait(run, HOLD_FREEZE, timeout_ms, err);
	if (ret < 0)
		release(run, HOLD_FREEZE);
	pthread_mutex_unlock(&run->lock);
	return ret;
}

void run_state_thaw(struct run_state *run)
{
	pthread_mutex_lock(&run->lock);
	release(run, HOLD_FREEZE);
	pthread_mutex_unlock(&run->lock);
}

void run_state_ring(struct run_state *run, unsigned int vcpu, uint64_t value)
{
	pthread_mutex_lock(&run->lock);
	run->bells[vcpu] = (struct bell){ true, value };
	hold(run, HOLD_DOORBELL);
	pthread_mutex_unlock(&run->lock);
}

static struct bell *find_ring(const struct run_state *run)
{
	for (unsigned int i = 0; i < run->nr_vcpus; i++) {
		if (run->bells[i].has_rung)
			return &run->bells[i];
	}
	return NULL;
}

static int tell_outcome(struct run_state *run, uint64_t *value, struct error *err)
{
	struct bell *bell = find_ring(run);

	if (run->guest_end == VMM_STOP_ERROR)
		*err = run->stop_error;
	if (run->guest_end != VMM_STOP_NONE)
		return (int)run->guest_end;
	if (!bell)
		return error_set(err, -ETIMEDOUT, "the guest has not rung its doorbell");
	bell->has_rung = false;
	if (value)
		*value = bell->value;
	return 0;
}

int run_state_run_to_bell(struct run_state *run, uint64_t *value, int timeout_ms, struct error *err)
{
	uint64_t deadline = deadline_in(timeout_ms);
	int ret;

	pthread_mutex_lock(&run->lock);
	run->nr_listeners++;
	if (!find_ring(run) && run->guest_end == VMM_STOP_NONE) {
		release(run, HOLD_PAUSE | HOLD_DOORBELL);
		while (!run_state_is_paused(run) && !run_state_is_stopping(run) &&
		       wait_for_change(run, deadline))
			;
	}
	ret = hold_and_wait(run, HOLD_DOORBELL, -1, err);
	if (ret == 0)
		ret = tell_outcome(run, value, err);
	run->nr_listeners--;
	pthread_mutex_unlock(&run->lock);
	return ret;
}

void run_state_checkpoint(struct run_state *run)
{
	pthread_mutex_lock(&run->lock);
	run->has_checkpoint = true;
	memcpy(run->bells + run->nr_vcpus, run->bells, run->nr_vcpus * sizeof(*run->bells));
	pthread_mutex_unlock(&run->lock);
}

void run_state_rewind(struct run_state *run)
{
	pthread_mutex_lock(&run->lock);
	run->guest_end = VMM_STOP_NONE;
	memcpy(run->bells, run->bells + run->nr_vcpus, run->nr_vcpus * sizeof(*run->bells));
	pthread_mutex_unlock(&run->lock);
}

int run_state_enable_debug(struct run_state *run, struct error *err)
{
	int event = event_create(err);

	if (event < 0)
		return event;
	run->debug_event = event;
	run->holds |= HOLD_DEBUGGER;
	return 0;
}

void run_state_hold_for_debugger(struct run_state *run)
{
	pthread_mutex_lock(&run->lock);
	hold_for_debugger(run);
	pthread_mutex_unlock(&run->lock);
}

void run_state_release_from_debugger(struct run_state *run, unsigned int alone)
{
	pthread_mutex_lock(&run->lock);
	event_clear(run->debug_event);
	if (run->guest_end != VMM_STOP_NONE)
		stop(run, run->guest_end, NULL);
	run->exempt = alone;
	if (alone == NO_VCPU)
		release(run, HOLD_DEBUGGER);
	else
		hold(run, HOLD_DEBUGGER);
	pthread_mutex_unlock(&run->lock);
}
