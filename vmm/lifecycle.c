// SPDX-License-Identifier: Apache-2.0
/*
 * Starting and stopping. Anyone may ask for a stop; the event loop's thread carries it out, so
 * that a VM is whole, or wholly stopped, whatever its embedder does meanwhile.
 */
#include "base/units.h"
#include "kvm/dirty_log.h"
#include "vmm/command/builtin_init.h"
#include "vmm/command/command.h"
#include "vmm/sandbox/sandbox.h"
#include "vmm/snapshot/restore.h"
#include "vmm/snapshot/rewind.h"
#include "vmm/vm.h"

static void set_pin_timer(void *opaque, uint64_t ns)
{
	timer_set(opaque, ns);
}

static void carry_out_stop(struct vmm *vm)
{
	vcpus_join(&vm->vcpus);
	vm->stop_ns = clock_now_ns();
	debugger_hide(vm);
	if (vm->machine.pins)
		pin_pool_release_all(vm->machine.pins);
	console_finish(vm);
	command_stop(vm->command);
	outputs_write_stats(vm);
	devices_end(vm);
	outputs_close(&vm->outputs, true);
	inputs_release(&vm->inputs);
	run_state_mark_stopped(&vm->run);
}

static void *loop_main(void *opaque)
{
	struct vmm *vm = opaque;
	struct error err;

	current_vm = vm;
	if (!vm->run.started)
		return NULL;
	while (!run_state_is_stopping(&vm->run)) {
		if (loop_dispatch(&vm->loop, -1, &err) < 0)
			vm_request_stop(vm, VMM_STOP_ERROR, &err);
		hotplug_yield(&vm->hotplug);
	}
	hotplug_end_loop(&vm->hotplug);
	carry_out_stop(vm);
	return NULL;
}

static int create_loop(struct vmm *vm, struct error *err)
{
	int ret = loop_create(&vm->loop, err);

	vm->stopping.fd = vm->run.stopping_event;
	ret = ret ?: loop_add(&vm->loop, &vm->stopping, err);
	return ret ?: timers_create(vm, err);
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
	machine->host = (struct device_host){ &machine->memory, &vm->loop, &vm->log,
					      .is_restored = vm->restore,
					      .is_timed = vm->config.machine.timed };
	machine->pin_timer = (struct pin_timer){ set_pin_timer, &vm->timers.pin_sweep };
	machine->pin_observer = pins_observer(vm);
	console_init(&vm->console, vm->config.console_limit);
	serial_init(&machine->console, (struct serial_sink){ console_write, vm });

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

/* Undo vm_start(), however far it came. The vCPUs and the loop have ended. */
static void tear_down(struct vmm *vm)
{
	struct machine *machine = &vm->machine;

	restore_end_thread(vm);
	devices_destroy(vm);
	command_destroy(vm->command);
	vm->command = NULL;
	file_unload(&machine->kernel);
	file_unload(&machine->initrd);
	file_unload(&machine->extras.initrd);
	kvm_routes_destroy(&machine->routes);
	pin_pool_destroy(machine->pins);
	host_budget_close(machine->host_budget);
	arch_destroy(machine);
	for (unsigned int i = 0; machine->vcpus && i < machine->config->cpus; i++)
		kvm_vcpu_destroy(&machine->vcpus[i]);
	free(machine->vcpus);
	checkpoint_free(vm->checkpoint);
	history_free(&vm->history);
	dirty_log_destroy(machine->kvm.dirty_log);
	kvm_close(&machine->kvm);
	guest_memory_destroy(&machine->memory);
	*machine = (struct machine){ .kvm = KVM_VM_INIT };

	vcpus_free(&vm->vcpus);
	outputs_close(&vm->outputs, vm->run.started);
	inputs_release(&vm->inputs);
	timers_close(&vm->timers);
	hotplug_close(&vm->hotplug);
	loop_destroy(&vm->loop);
	config_free(&vm->current);
	run_state_reset(&vm->run);
}

static int finish_config(struct vmm *vm, struct error *err)
{
	int ret = config_finish(&vm->config, err);

	return ret < 0 ? ret : config_copy(&vm->current, &vm->config, err);
}

static int change_user(struct vmm *vm, struct error *err)
{
	return sandbox_change_user(&vm->config, err);
}

static int drop_privileges(struct vmm *vm, struct error *err)
{
	return sandbox_drop_privileges(&vm->config, &vm->log, err);
}

static int start_command(struct vmm *vm, struct error *err)
{
	return command_start(vm->command, err);
}

static int start_loop(struct vmm *vm, struct error *err)
{
	int ret = thread_start(&vm->loop_thread, "vmm-loop", NULL, loop_main, vm, err);

	vm->has_loop_thread = ret == 0;
	return ret;
}

static int filter_calls(struct vmm *vm, struct error *err)
{
	return sandbox_filter_calls(&vm->config, &vm->gate, err);
}

static int (*const start_steps[])(struct vmm *vm, struct error *err) = {
	finish_config,
	change_user,
	/* Before anything else is read, so that each read can see whether its file is an output. */
	inputs_claim,
	outputs_open,
	create_loop,
	hotplug_prepare,
	create_machine,
	custom_devices_check,
	timers_add_kick,
	outputs_claim_stream,
	/* Threads inherit what is left. They wait at the gate. */
	drop_privileges,
	devices_start_threads,
	vcpus_start,
	start_command,
	start_loop,
	restore_start_thread,
	/* This is the first step that changes a file of the user's. */
	outputs_empty,
	filter_calls,
};

static void join_loop(struct vmm *vm)
{
	if (vm->has_loop_thread)
		pthread_join(vm->loop_thread, NULL);
	vm->has_loop_thread = false;
}

int vm_start(struct vmm *vm, struct error *err)
{
	/* What one option implies for another must not outlast a failed start. */
	const struct vm_config chosen = vm->config;
	const uint64_t begin_ns = clock_now_ns();
	int ret = 0;

	thread_gate_close(&vm->gate);
	for (size_t i = 0; ret == 0 && i < ARRAY_SIZE(start_steps); i++)
		ret = start_steps[i](vm, err);
	if (ret < 0) {
		vm_request_stop(vm, VMM_STOP_ERROR, err);
		thread_gate_open(&vm->gate);
		join_loop(vm);
		vcpus_join(&vm->vcpus);
		tear_down(vm);
		vm->config = chosen;
		return ret;
	}
	vm->start_ns = clock_now_ns();
	timers_set_timeout(vm, vm->start_ns - begin_ns);
	run_state_mark_started(&vm->run);
	builtin_init_announce(vm);
	thread_gate_open(&vm->gate);
	return 0;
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
		.streams = { -1, -1, -1 },
		.outputs = OUTPUTS_INIT,
		.hotplug = HOTPLUG_INIT,
		.current_lock = PTHREAD_MUTEX_INITIALIZER,
		.history.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	timers_init(vm);
	config_init(&vm->config);
	return run_state_init(&vm->run, err);
}

void vm_free(struct vmm *vm)
{
	vm_request_stop(vm, VMM_STOP_REQUESTED, NULL);
	join_loop(vm);
	tear_down(vm);
	run_state_destroy(&vm->run);
	debugger_free(vm);
	restore_free(vm);
	config_free(&vm->config);
}
