// SPDX-License-Identifier: Apache-2.0
/*
 * Starting and stopping. Anyone may ask for a stop; the event loop's thread carries it out, so
 * that a VM is whole, or wholly stopped, whatever its embedder does meanwhile.
 */
#include <fcntl.h>

#include "arch/common/probe.h"
#include "base/thread.h"
#include "base/units.h"
#include "kvm/dirty_log.h"
#include "vmm/command/builtin_init.h"
#include "vmm/command/command.h"
#include "vmm/output.h"
#include "vmm/sandbox/sandbox.h"
#include "vmm/snapshot/rewind.h"
#include "vmm/vm.h"

void vm_request_stop(struct vmm *vm, enum vmm_stop_reason reason, const struct error *why)
{
	pthread_mutex_lock(&vm->stop_lock);
	if (vm->stop_reason == VMM_STOP_NONE) {
		if (why)
			vm->stop_error = *why;
		vm->stop_reason = reason;
		event_signal(vm->stopping.fd);
		pthread_cond_broadcast(&vm->state_changed);
	}
	pthread_mutex_unlock(&vm->stop_lock);
}

static void write_console(void *opaque, const void *data, size_t size)
{
	struct vmm *vm = opaque;
	struct error err;
	int ret;

	if (vm->console_fn)
		vm->console_fn(vm->console_opaque, data, size);
	if (vm->console_fd < 0 || vm->console_broken)
		return;
	ret = output_write(vm->console_fd, data, size, vm->stopping.fd);
	if (ret < 0 && ret != -EAGAIN && !atomic_exchange(&vm->console_broken, true)) {
		error_format_code(&err, ret, "cannot write the guest's console");
		log_warning(&vm->log, "%s; the guest runs on without it", err.text);
	}
}

static void on_timeout(void *opaque)
{
	vm_request_stop(opaque, VMM_STOP_TIMEOUT, NULL);
}

static void on_end_of_grace(void *opaque)
{
	struct vmm *vm = opaque;

	log_warning(&vm->log, "the guest has not shut down, so its power is cut\n"
			      "see that it acts on its power button, or raise --grace");
	vm_request_stop(vm, VMM_STOP_REQUESTED, NULL);
}

static void on_pin_sweep(void *opaque)
{
	struct vmm *vm = opaque;

	pin_pool_sweep(vm->machine.pins, clock_now_ns());
}

static void on_kick_timer(void *opaque)
{
	struct vmm *vm = opaque;

	timer_set(&vm->kick_timer, vm->machine.kick_period_ns);
	vcpus_kick(vm);
}

static int start_kick_timer(struct vmm *vm, struct error *err)
{
	int ret = vm->machine.kick_period_ns ? loop_add_timer(&vm->loop, &vm->kick_timer, err) : 0;

	if (vm->kick_timer.fd >= 0)
		timer_set(&vm->kick_timer, vm->machine.kick_period_ns);
	return ret;
}

static void set_pin_timer(void *opaque, uint64_t ns)
{
	timer_set(opaque, ns);
}

static void write_stats(struct vmm *vm)
{
	int ret = vm->stats_fd < 0 ? 0 : counters_write_json(vm, vm->stats_fd);

	if (ret == 0)
		return;
	pthread_mutex_lock(&vm->stop_lock);
	if (vm->stop_reason != VMM_STOP_ERROR)
		error_format_code(&vm->stop_error, ret, "cannot write to %s", vm->config.stats);
	vm->stop_reason = VMM_STOP_ERROR;
	pthread_mutex_unlock(&vm->stop_lock);
}

static void *loop_main(void *opaque)
{
	struct vmm *vm = opaque;
	struct error err;

	current_vm = vm;
	pthread_mutex_lock(&vm->gate);
	pthread_mutex_unlock(&vm->gate);
	if (!vm->started)
		return NULL;

	while (vm->stop_reason == VMM_STOP_NONE) {
		if (loop_dispatch(&vm->loop, -1, &err) < 0)
			vm_request_stop(vm, VMM_STOP_ERROR, &err);
	}
	vcpus_join(vm);
	vm->stop_ns = clock_now_ns();
	if (vm->machine.pins)
		pin_pool_release_all(vm->machine.pins);
	command_stop(vm->command);
	write_stats(vm);
	devices_end(vm);
	close_fd(&vm->stats_fd);
	close_fd(&vm->console_fd);
	vm->stopped = true;
	event_signal(vm->stopped_event);
	return NULL;
}

static int create_loop(struct vmm *vm, struct error *err)
{
	int ret = loop_create(&vm->loop, err);

	if (ret < 0)
		return ret;
	vm->stopping.fd = event_create(err);
	if (vm->stopping.fd < 0)
		return vm->stopping.fd;
	ret = loop_add(&vm->loop, &vm->stopping, err);
	ret = ret ?: loop_add_timer(&vm->loop, &vm->timeout, err);
	ret = ret ?: loop_add_timer(&vm->loop, &vm->grace, err);
	return ret ?: loop_add_timer(&vm->loop, &vm->pin_sweep, err);
}

static int choose_affinity(const struct machine_config *config, cpu_set_t *cpus, struct error *err)
{
	cpu_set_t allowed;

	if (sched_getaffinity(0, sizeof(allowed), &allowed) < 0)
		return error_errno(err, "cannot tell which CPUs this process may use");
	if (!CPU_COUNT(&config->affinity)) {
		*cpus = allowed;
		return 0;
	}
	CPU_AND(cpus, &allowed, &config->affinity);
	if (!CPU_EQUAL(cpus, &config->affinity))
		return error_set(err, -EINVAL,
				 "--affinity: this process cannot use all of CPUs %s\n"
				 "choose among CPUs %s",
				 cpu_list_text(&config->affinity).text,
				 cpu_list_text(&allowed).text);
	return 0;
}

static int open_machine(struct vmm *vm, struct error *err)
{
	struct machine *machine = &vm->machine;
	int ret;

	machine->config = &vm->config.machine;
	machine->log = &vm->log;
	machine->pin_timer = (struct pin_timer){ set_pin_timer, &vm->pin_sweep };
	machine->pin_observer = pins_observer(vm);
	serial_init(&machine->console, (struct serial_sink){ write_console, vm });

	ret = choose_affinity(machine->config, &machine->affinity, err);
	return ret ?: kvm_open(&machine->kvm, err);
}

static int create_machine(struct vmm *vm, struct error *err)
{
	int ret = open_machine(vm, err);

	if (vm->restore)
		return ret ?: restore_create_machine(vm, err);
	ret = ret ?: devices_create(vm, err);
	return ret ?: arch_create(&vm->machine, err);
}

static int open_outputs(struct vmm *vm, struct error *err)
{
	const char *console = vm->config.console, *stats = vm->config.stats;

	if (stats && (vm->stats_fd = output_open(stats, err)) < 0)
		return error_wrap(err, vm->stats_fd, "--stats");
	if (console && (vm->console_fd = output_open(console, err)) < 0)
		return error_wrap(err, vm->console_fd, "--console");
	if (!console && !vm->command && vm->streams[STDOUT_FILENO] >= 0 &&
	    (vm->console_fd = fcntl(vm->streams[STDOUT_FILENO], F_DUPFD_CLOEXEC, 0)) < 0)
		return error_errno(err, "cannot write the guest's console");
	return 0;
}

static int empty_outputs(struct vmm *vm, struct error *err)
{
	const char *console = vm->config.console, *stats = vm->config.stats;
	int ret = stats ? output_empty(vm->stats_fd, stats, err) : 0;

	if (console && ret == 0)
		ret = output_empty(vm->console_fd, console, err);
	return ret;
}

/* Undo vm_start(), however far it came. No thread is running. */
static void tear_down(struct vmm *vm)
{
	struct machine *machine = &vm->machine;

	devices_destroy(vm);
	command_destroy(vm->command);
	vm->command = NULL;
	file_unload(&machine->kernel);
	file_unload(&machine->initrd);
	kvm_routes_destroy(&machine->routes);
	pin_pool_destroy(machine->pins);
	host_budget_close(machine->host_budget);
	arch_destroy(machine);
	for (unsigned int i = 0; machine->vcpus && i < machine->config->cpus; i++)
		kvm_vcpu_destroy(&machine->vcpus[i]);
	free(machine->vcpus);
	checkpoint_free(vm->checkpoint);
	dirty_log_destroy(machine->kvm.dirty_log);
	kvm_close(&machine->kvm);
	guest_memory_destroy(&machine->memory);
	*machine = (struct machine){ .kvm = KVM_VM_INIT };

	free(vm->threads);
	vm->threads = NULL;
	vm->nr_threads = 0;
	close_fd(&vm->console_fd);
	close_fd(&vm->stats_fd);
	close_fd(&vm->timeout.fd);
	close_fd(&vm->grace.fd);
	close_fd(&vm->pin_sweep.fd);
	close_fd(&vm->kick_timer.fd);
	close_fd(&vm->stopping.fd);
	loop_destroy(&vm->loop);
	vm->stop_reason = VMM_STOP_NONE;
}

int vm_start(struct vmm *vm, struct error *err)
{
	/* What one option implies for another must not outlast a failed start. */
	const struct vm_config chosen = vm->config;
	int ret = config_finish(&vm->config, err);
	bool has_loop_thread;

	pthread_mutex_lock(&vm->gate);
	ret = ret ?: sandbox_change_user(&vm->config, err);
	ret = ret ?: create_loop(vm, err);
	ret = ret ?: create_machine(vm, err);
	ret = ret ?: start_kick_timer(vm, err);
	ret = ret ?: open_outputs(vm, err);
	ret = ret ?: sandbox_drop_privileges(&vm->config, &vm->log, err);
	ret = ret ?: devices_start_threads(vm, err);
	ret = ret ?: vcpus_start(vm, err);
	ret = ret ?: command_start(vm->command, err);
	ret = ret ?: thread_start(&vm->loop_thread, "vmm-loop", NULL, loop_main, vm, err);
	has_loop_thread = ret == 0;
	ret = ret ?: empty_outputs(vm, err);
	ret = ret ?: sandbox_filter_calls(&vm->config, err);
	vm->start_ns = clock_now_ns();
	if (ret == 0) {
		timer_set(&vm->timeout, vm->config.timeout_ns);
		vm->started = true;
		builtin_init_announce(vm);
	} else {
		vm->stop_reason = VMM_STOP_ERROR;
	}
	pthread_mutex_unlock(&vm->gate);

	if (ret < 0) {
		if (has_loop_thread)
			pthread_join(vm->loop_thread, NULL);
		vcpus_join(vm);
		tear_down(vm);
		vm->config = chosen;
	}
	return ret;
}

int vm_probe(struct vmm *vm, struct error *err)
{
	int ret = config_finish(&vm->config, err);

	ret = ret ?: create_loop(vm, err);
	ret = ret ?: open_machine(vm, err);
	ret = ret ?: arch_probe(&vm->machine, err);
	tear_down(vm);
	return ret;
}

int vm_init(struct vmm *vm, struct error *err)
{
	*vm = (struct vmm){
		.machine.kvm = KVM_VM_INIT,
		.loop.epoll_fd = -1,
		.timeout = { -1, on_timeout, vm },
		.grace = { -1, on_end_of_grace, vm },
		.pin_sweep = { -1, on_pin_sweep, vm },
		.kick_timer = { -1, on_kick_timer, vm },
		.stopping.fd = -1,
		.streams = { -1, -1, -1 },
		.console_fd = -1,
		.stats_fd = -1,
		.stop_lock = PTHREAD_MUTEX_INITIALIZER,
		.state_changed = PTHREAD_COND_INITIALIZER,
		.gate = PTHREAD_MUTEX_INITIALIZER,
		.stopped_event = event_create(err),
	};
	config_init(&vm->config);
	return vm->stopped_event < 0 ? vm->stopped_event : 0;
}

void vm_free(struct vmm *vm)
{
	if (vm->started) {
		vm_request_stop(vm, VMM_STOP_REQUESTED, NULL);
		pthread_join(vm->loop_thread, NULL);
	}
	tear_down(vm);
	close_fd(&vm->stopped_event);
	restore_free(vm);
	settings_truncate(&vm->settings, 0);
	config_free(&vm->config);
}
