// SPDX-License-Identifier: Apache-2.0
/* A source kicks a vCPU out of the guest, and the vCPU's own thread then takes the sample. */
#include "vmm/vm.h"

/*
 * If a sample outlasts its period, the next is due before the guest has run at all. So after each
 * sample the guest runs for as long as the sample took, up to this time.
 */
#define MAX_REST_NS NS_PER_MS

static const struct sample_source *const sources[] = { &timer_source, &signal_source };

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
	if (self->sample_timer.synced && self->in_exit)
		sync_registers(self, false);
	for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
		if (sources[i]->prepare)
			sources[i]->prepare(self);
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
	uint64_t start_ns, end_ns;
	bool is_due = false;
	int ret;

	for (size_t i = 0; i < ARRAY_SIZE(sources); i++)
		is_due |= sources[i]->is_due(self);
	if (!is_due)
		return 0;
	start_ns = clock_now_ns();
	if (start_ns < self->sample_timer.rest_until_ns)
		return 0;
	ret = arch_sample(&self->vm->machine, self->vcpu, deliver, self, err);
	sync_registers(self, true);
	end_ns = clock_now_ns();
	self->sample_timer.rest_until_ns = end_ns + min_u64(end_ns - start_ns, MAX_REST_NS);
	return ret;
}

void sampler_finish(struct vcpu_thread *self)
{
	for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
		if (sources[i]->finish)
			sources[i]->finish(self);
	}
}

int vmm_set_sample_callback(struct vmm *vm, vmm_sample_fn *callback, void *opaque)
{
	int ret = api_require_new(vm);

	if (ret == 0) {
		vm->sampler.callback = callback;
		vm->sampler.opaque = opaque;
		vm->config.sampled = callback;
		if (!callback) {
			vm->sampler.period_ns = 0;
			vm->sampler.on_signal = false;
		}
	}
	return ret;
}

static int fail_without_callback(void)
{
	return error_set(api_error(), -ENOENT,
			 "the VM has nobody to give samples to\n"
			 "call vmm_set_sample_callback() before vmm_start()");
}

int vmm_set_sample_on_signal(struct vmm *vm, int on)
{
	if (!vm->sampler.callback)
		return fail_without_callback();
	vm->sampler.on_signal = on;
	return 0;
}

int vmm_set_sample_frequency(struct vmm *vm, unsigned int hertz)
{
	if (hertz > VMM_SAMPLE_MAX_HERTZ)
		return error_set(api_error(), -ERANGE,
				 "cannot take %u samples a second\nask for %d or fewer", hertz,
				 VMM_SAMPLE_MAX_HERTZ);
	if (!vm->sampler.callback)
		return fail_without_callback();
	vm->sampler.period_ns = hertz ? NS_PER_SEC / hertz : 0;
	run_state_kick(&vm->run);
	return 0;
}
