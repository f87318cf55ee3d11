// SPDX-License-Identifier: Apache-2.0
/*
 * Each vCPU has a periodic timer that sends its thread the kick signal, so a sample needs no other
 * thread, and no call to set the timer again. Kicks have other senders too, and can merge: it is
 * the clock that tells whether a sample is due.
 */
#include "vmm/vm.h"

static struct timespec to_timespec(uint64_t ns)
{
	return (struct timespec){ (time_t)(ns / NS_PER_SEC), (long)(ns % NS_PER_SEC) };
}

static int set_timer(struct sample_timer *timer)
{
	const struct itimerspec when = { to_timespec(timer->period_ns),
					 to_timespec(timer->due_ns) };

	if (!timer->created && kvm_kick_timer_create(&timer->id) < 0)
		return last_errno();
	timer->created = true;
	return timer_settime(timer->id, TIMER_ABSTIME, &when, NULL) < 0 ? last_errno() : 0;
}

static void prepare(struct vcpu_thread *self)
{
	struct sampler *sampler = &self->vm->sampler;
	struct sample_timer *timer = &self->sample_timer;
	uint64_t period_ns = sampler->period_ns;
	struct error err;
	int ret;

	if (period_ns == timer->period_ns)
		return;
	timer->period_ns = period_ns;
	timer->due_ns = period_ns ? clock_now_ns() + period_ns : 0;
	ret = set_timer(timer);
	if (ret == 0)
		return;
	timer->due_ns = 0;
	if (!atomic_exchange(&sampler->warned, true)) {
		error_format_code(&err, ret, "cannot start the timer that samples vCPU %u",
				  self->vcpu->id);
		log_warning(&self->vm->log, "%s\nraise ulimit -i", err.text);
	}
}

static bool is_due(struct vcpu_thread *self)
{
	struct sample_timer *timer = &self->sample_timer;
	uint64_t now;

	if (!timer->due_ns || !self->vm->sampler.period_ns)
		return false;
	now = clock_now_ns();
	if (now < timer->due_ns)
		return false;
	/* Periods that a pause or a busy host has swallowed are not made up for. */
	timer->due_ns = now + timer->period_ns - (now - timer->due_ns) % timer->period_ns;
	return true;
}

static void finish(struct vcpu_thread *self)
{
	if (self->sample_timer.created)
		timer_delete(self->sample_timer.id);
}

const struct sample_source timer_source = { prepare, is_due, finish };
