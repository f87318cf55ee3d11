// SPDX-License-Identifier: Apache-2.0
#include "vmm/long_pause.h"

/* Linux feeds its watchdog every 4 s, so a step must be shorter than 16 s. */
#define STEP_NS (10 * NS_PER_SEC)
/* For all the steps. Firecracker's Go SDK gives up on a request after 500 ms. */
#define CATCH_UP_US 400000
/* Beyond this, the guest would get too little time between two steps to feed its watchdogs. */
#define LONGEST_NS (200 * NS_PER_SEC)

#define FREEZE_TIMEOUT_MS 10000

/* The sandbox leaves the call for it only to the threads that may take snapshots. */
static bool may_shift_clock(const struct vmm *vm)
{
	return current_vm != vm && (!vm->config.sandbox || vm->config.sandbox_files);
}

/* How much of the gap is left after the first step, or 0 if the guest gets all of it at once. */
static uint64_t lag_to_take(const struct vmm *vm)
{
	const uint64_t since_ns = vm->run.still_since_ns;
	const uint64_t gap_ns = since_ns ? clock_now_ns() - since_ns : 0;

	/* A rewind may have set the clock during the gap. */
	if (gap_ns <= STEP_NS || gap_ns > LONGEST_NS || vm->config.machine.rewind ||
	    !may_shift_clock(vm))
		return 0;
	return gap_ns - STEP_NS;
}

/* KVM gives a vCPU the new time when it enters the guest, so all of them must be outside. */
static void catch_up(struct vmm *vm, uint64_t lag_ns)
{
	const uint64_t nr_steps = (lag_ns + STEP_NS - 1) / STEP_NS;
	struct error err;

	while (lag_ns) {
		uint64_t step_ns = min_u64(lag_ns, STEP_NS);
		int ret;

		usleep((useconds_t)(CATCH_UP_US / nr_steps));
		ret = run_state_freeze(&vm->run, FREEZE_TIMEOUT_MS, &err);
		if (ret == -ETIMEDOUT)
			log_warning(&vm->log, "the guest's clock stays behind after its pause: %s",
				    err.text);
		if (ret < 0)
			return;
		arch_shift_clock(&vm->machine, (int64_t)step_ns);
		run_state_thaw(&vm->run);
		lag_ns -= step_ns;
	}
}

void long_pause_thaw(struct vmm *vm)
{
	const uint64_t lag_ns = vm->run.holds == HOLD_FREEZE ? lag_to_take(vm) : 0;
	const bool lags = lag_ns && arch_shift_clock(&vm->machine, -(int64_t)lag_ns);

	run_state_thaw(&vm->run);
	if (lags)
		catch_up(vm, lag_ns);
}

/* If another thread has frozen the VM, that one sees to the clock. */
int long_pause_resume(struct vmm *vm, struct error *err)
{
	const bool is_frozen = lag_to_take(vm) && !(vm->run.holds & HOLD_FREEZE) &&
			       run_state_freeze(&vm->run, 0, err) == 0;
	int ret = run_state_resume(&vm->run, err);

	if (is_frozen)
		long_pause_thaw(vm);
	return ret;
}
