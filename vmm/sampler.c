// SPDX-License-Identifier: Apache-2.0
/*
 * Each vCPU has a periodic timer that sends its thread the kick signal, so a sample needs no other
 * thread, and no call to set the timer again. Kicks have other senders too, and can merge: it is
 * the clock that tells whether a sample is due.
 */
#include "vmm/vm.h"

struct vmm_sample {
	const struct vcpu_thread *thread;
	const struct cpu_sample *cpu;
};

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

/*
 * KVM can copy the registers out whenever KVM_RUN ends. That beats asking for them only while it
 * ends for nothing but samples, so a sample turns it on and any exit turns it off.
 */
static void sync_registers(struct vcpu_thread *self, bool on)
{
	struct kvm_run *run = self->vcpu->run;

	run->kvm_valid_regs &= ~self->sample_timer.synced;
	self->sample_timer.synced = on ? arch_sample_registers & ~run->kvm_valid_regs : 0;
	run->kvm_valid_regs |= self->sample_timer.synced;
}

void sampler_prepare(struct vcpu_thread *self)
{
	struct sampler *sampler = &self->vm->sampler;
	struct sample_timer *timer = &self->sample_timer;
	uint64_t period_ns = sampler->period_ns;
	struct error err;
	int ret;

	if (timer->synced && self->in_exit)
		sync_registers(self, false);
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

static void deliver(void *opaque, const struct cpu_sample *cpu)
{
	const struct vmm_sample sample = { opaque, cpu };
	const struct sampler *sampler = &sample.thread->vm->sampler;

	sampler->callback(sampler->opaque, &sample);
}

int sampler_handle_kick(struct vcpu_thread *self, struct error *err)
{
	struct sample_timer *timer = &self->sample_timer;
	uint64_t now;
	int ret;

	if (!timer->due_ns || !self->vm->sampler.period_ns)
		return 0;
	now = clock_now_ns();
	if (now < timer->due_ns)
		return 0;
	/* Periods that a pause or a busy host has swallowed are not made up for. */
	timer->due_ns = now + timer->period_ns - (now - timer->due_ns) % timer->period_ns;
	ret = arch_sample(&self->vm->machine, self->vcpu, deliver, self, err);
	sync_registers(self, true);
	return ret;
}

void sampler_finish(struct vcpu_thread *self)
{
	if (self->sample_timer.created)
		timer_delete(self->sample_timer.id);
}

int vmm_set_sample_callback(struct vmm *vm, vmm_sample_fn *callback, void *opaque)
{
	int ret = api_require_new(vm);

	if (ret == 0) {
		vm->sampler.callback = callback;
		vm->sampler.opaque = opaque;
		vm->config.sampled = callback;
		if (!callback)
			vm->sampler.period_ns = 0;
	}
	return ret;
}

int vmm_set_sample_frequency(struct vmm *vm, unsigned int hertz)
{
	if (hertz > VMM_SAMPLE_MAX_HERTZ)
		return error_set(api_error(), -ERANGE,
				 "cannot take %u samples a second\nask for %d or fewer", hertz,
				 VMM_SAMPLE_MAX_HERTZ);
	if (!vm->sampler.callback)
		return error_set(api_error(), -ENOENT,
				 "the VM has nobody to give samples to\n"
				 "call vmm_set_sample_callback() before vmm_start()");
	vm->sampler.period_ns = hertz ? NS_PER_SEC / hertz : 0;
	run_state_kick(&vm->run);
	return 0;
}

uint64_t vmm_sample_get(const struct vmm_sample *sample, enum vmm_sample_field field)
{
	static const enum vmm_sample_mode modes[] = {
		[CPU_USER] = VMM_SAMPLE_MODE_USER,
		[CPU_KERNEL] = VMM_SAMPLE_MODE_KERNEL,
		[CPU_IDLE] = VMM_SAMPLE_MODE_IDLE,
	};

	switch (field) {
	case VMM_SAMPLE_VCPU:
		return sample->thread->vcpu->id;
	case VMM_SAMPLE_MODE:
		return modes[sample->cpu->mode];
	case VMM_SAMPLE_ADDRESS_SPACE:
		return sample->cpu->address_space;
	case VMM_SAMPLE_LINK:
		return sample->cpu->link;
	default:
		return 0;
	}
}

size_t vmm_sample_stack(const struct vmm_sample *sample, const uint64_t **addresses)
{
	*addresses = sample->cpu->stack;
	return sample->cpu->depth;
}

int vmm_sample_translate(const struct vmm_sample *sample, uint64_t address, uint64_t *physical)
{
	if (!virtual_translate(&sample->cpu->view, address, physical))
		return error_set(api_error(), -EFAULT, "the guest has no RAM at that address");
	return 0;
}
