// SPDX-License-Identifier: Apache-2.0
#include <inttypes.h>
#include <stdio.h>

#include "kvm/dirty_log.h"
#include "vmm/snapshot/restore.h"

/* The slot may have been plugged since the access, so this goes by the region alone. */
static bool was_unplugged(const struct machine *machine, uint64_t gpa)
{
	return gpa - machine->host.hotplug.range.start < machine->host.hotplug.range.size;
}

/* Returns an exit_action or a negative errno. */
static int run_once(struct vcpu_thread *self, struct error *err)
{
	struct machine *machine = &self->vm->machine;
	struct kvm_run *run = self->vcpu->run;
	const struct bus *bus = &machine->mmio;
	int ret = kvm_vcpu_run(self->vcpu, err);

	self->in_exit = ret == 0;
	if (ret == -EINTR)
		return sampler_handle_kick(self, err) ?: arch_handle_kick(machine, self->vcpu, err);
	if (ret < 0)
		return ret;
	atomic_fetch_add_explicit(&self->exits, 1, memory_order_relaxed);
	self->exit_ns = machine->config->timed ? clock_now_ns() : 0;
	if (run->exit_reason == KVM_EXIT_DIRTY_RING_FULL)
		return dirty_log_empty_rings(machine->kvm.dirty_log, err);
	if (self->vm->debugger && arch_is_debug_exit(self->vcpu))
		return vcpu_debug_handle_exit(self, err);
	if (run->exit_reason != KVM_EXIT_MMIO)
		return arch_handle_exit(machine, self->vcpu, err);
	/* Some kinds of KVM take RAM that the host cannot provide for a device. */
	if (guest_memory_at(&machine->memory, run->mmio.phys_addr, 1) &&
	    !was_unplugged(machine, run->mmio.phys_addr))
		return error_set(err, -EFAULT, "the host cannot provide its RAM at %#" PRIx64,
				 (uint64_t)run->mmio.phys_addr);
	if (run->mmio.phys_addr - arch_spare_window.start < arch_spare_window.size)
		bus = &self->vm->custom.bus;
	bus_access(bus, run->mmio.phys_addr, run->mmio.data, run->mmio.len, run->mmio.is_write);
	return EXIT_RESUME;
}

static int run_once_debugged(struct vcpu_thread *self, struct error *err)
{
	int ret = vcpu_debug_before_run(self, err) ?: run_once(self, err);
	struct error unused;
	/* A step has to end even if its run has failed. */
	int after = vcpu_debug_after_run(self, ret ? &unused : err);

	return ret ?: after;
}

/* The guest cannot go on. @cause is an exit_action or a negative errno. */
static void end_guest(const struct vcpu_thread *self, int cause, struct error *err)
{
	static const enum vmm_stop_reason reasons[] = {
		[EXIT_POWEROFF] = VMM_STOP_POWEROFF,
		[EXIT_REBOOT] = VMM_STOP_REBOOT,
		[EXIT_PANIC] = VMM_STOP_PANIC,
	};
	/* A guest that has lost its memory can end in any way, and none of them says why. */
	int lost = restore_check_memory(self->vm, err);
	enum vmm_stop_reason reason = cause < 0 || lost ? VMM_STOP_ERROR : reasons[cause];
	const struct error *why = reason == VMM_STOP_ERROR ? err : NULL;

	if (cause == -EFAULT && !strchr(err->text, '\n'))
		restore_explain_fault(self->vm, err);
	if (cause < 0)
		error_prefix(err, "cannot run vCPU %u", self->vcpu->id);
	if (self->vm->debugger && self->vm->run.guest_end == VMM_STOP_NONE)
		self->vm->debugger->ended = self->vcpu->id;
	run_state_end_guest(&self->vm->run, reason, why);
}

static void *vcpu_main(void *opaque)
{
	struct vcpu_thread *self = opaque;
	struct vmm *vm = self->vm;
	struct error err;

	pthread_getcpuclockid(pthread_self(), &self->clock);
	self->tid = gettid();
	current_vm = vm;

	/* A kick that comes after the tests stays pending, and ends KVM_RUN at once. */
	for (;;) {
		int ret = EXIT_RESUME;

		if (!self->in_exit && !self->debug.is_stepping &&
		    run_state_park(&vm->run, self->vcpu->id))
			arch_handle_resume(self->vcpu);
		if (vm->run.stop_reason != VMM_STOP_NONE)
			break;
		if (self->nr_loads != vm->vcpus.nr_loads) {
			self->nr_loads = vm->vcpus.nr_loads;
			ret = arch_handle_load(&vm->machine, self->vcpu, &err);
		}
		console_catch_up(vm);
		sampler_prepare(self);
		/* Before it stands still it finishes its instruction, and starts no other. */
		self->vcpu->run->immediate_exit = run_state_holds(&vm->run, self->vcpu->id);
		ret = ret ?: (vm->debugger ? run_once_debugged : run_once)(self, &err);
		if (self->in_exit)
			exit_stats_add(&self->exit_stats, self->vcpu->run, self->exit_ns);
		if (ret < 0)
			self->exit_stats.failures++;
		if (ret != EXIT_RESUME)
			end_guest(self, ret, &err);
	}
	sampler_finish(self);
	return NULL;
}

static void kick_all(void *opaque)
{
	const struct vcpus *vcpus = opaque;

	for (unsigned int i = 0; i < vcpus->count; i++)
		pthread_kill(vcpus->threads[i].thread, KVM_KICK_SIGNAL);
}

int vcpus_start(struct vmm *vm, struct error *err)
{
	struct machine *machine = &vm->machine;
	const char *prefix = vm->config.vcpu_name ?: "vmm-vcpu";

	vm->vcpus.threads = calloc(machine->config->cpus, sizeof(*vm->vcpus.threads));
	if (!vm->vcpus.threads)
		return error_no_memory(err);
	for (; vm->vcpus.count < machine->config->cpus; vm->vcpus.count++) {
		struct vcpu_thread *self = &vm->vcpus.threads[vm->vcpus.count];
		char name[32];
		int ret;

		self->vm = vm;
		self->vcpu = &machine->vcpus[vm->vcpus.count];
		snprintf(name, sizeof(name), "%s%u", prefix, vm->vcpus.count);
		ret = thread_start(&self->thread, name, &machine->affinity, vcpu_main, self, err);
		if (ret < 0)
			return ret;
	}
	return run_state_set_vcpus(&vm->run, vm->vcpus.count, kick_all, &vm->vcpus, err);
}

unsigned int vcpus_current(const struct vcpus *vcpus)
{
	unsigned int index = 0;

	while (!pthread_equal(vcpus->threads[index].thread, pthread_self()))
		index++;
	return index;
}

void vcpus_join(struct vcpus *vcpus)
{
	kick_all(vcpus);
	for (unsigned int i = 0; i < vcpus->count; i++)
		pthread_join(vcpus->threads[i].thread, NULL);
}

void vcpus_free(struct vcpus *vcpus)
{
	free(vcpus->threads);
	*vcpus = (struct vcpus){ 0 };
}
