// SPDX-License-Identifier: Apache-2.0
#include "vmm/command/command.h"
#include "vmm/vm.h"

static void on_timeout(void *opaque)
{
	struct vmm *vm = opaque;

	timer_set(&vm->timers.timeout, 0);
	if (!command_time_out(vm->command))
		vm_request_stop(vm, VMM_STOP_TIMEOUT, NULL);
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

	timer_set(&vm->timers.kick, vm->machine.kick_period_ns);
	run_state_kick(&vm->run);
}

void timers_init(struct vmm *vm)
{
	vm->timers = (struct timers){
		.timeout = { -1, on_timeout, vm },
		.grace = { -1, on_end_of_grace, vm },
		.pin_sweep = { -1, on_pin_sweep, vm },
		.kick = { -1, on_kick_timer, vm },
	};
}

int timers_create(struct vmm *vm, struct error *err)
{
	struct timers *timers = &vm->timers;
	struct loop_source *sources[] = { &timers->timeout, &timers->grace, &timers->pin_sweep };
	int ret = 0;

	for (size_t i = 0; ret == 0 && i < ARRAY_SIZE(sources); i++)
		ret = loop_add_timer(&vm->loop, sources[i], err);
	return ret;
}

int timers_add_kick(struct vmm *vm, struct error *err)
{
	int ret;

	if (!vm->machine.kick_period_ns)
		return 0;
	ret = loop_add_timer(&vm->loop, &vm->timers.kick, err);
	if (ret == 0)
		timer_set(&vm->timers.kick, vm->machine.kick_period_ns);
	return ret;
}

void timers_set_timeout(struct vmm *vm, uint64_t spent_ns)
{
	uint64_t ns = vm->config.timeout_ns;

	if (ns)
		timer_set(&vm->timers.timeout, ns > spent_ns ? ns - spent_ns : 1);
}

void timers_close(struct timers *timers)
{
	close_fd(&timers->timeout.fd);
	close_fd(&timers->grace.fd);
	close_fd(&timers->pin_sweep.fd);
	close_fd(&timers->kick.fd);
}
