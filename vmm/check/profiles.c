// SPDX-License-Identifier: Apache-2.0
/* The three ways to profile a guest from outside. Each event is tried on the calling thread. */
#include "base/perf_event.h"
#include "vmm/check/check.h"

#define TRIAL_PERIOD 1000000

static int try_counter(struct error *err)
{
	const struct perf_spec cycles = {
		.attr = { PERF_TYPE_HARDWARE, .exclude_host = 1, .config = PERF_COUNT_HW_CPU_CYCLES,
			  .sample_period = TRIAL_PERIOD, .disabled = 1 }
	};
	int fd = perf_open(&cycles, 0, err);

	return fd < 0 ? fd : close(fd);
}

static int try_spe(struct error *err)
{
	struct perf_spec spe = { .attr = { .sample_period = TRIAL_PERIOD, .disabled = 1 },
				 .is_spe = true };
	int type = perf_pmu_type(PERF_PMU_ROOT, "arm_spe_0"), fd;
	auto_close int gate = -1;

	if (type < 0)
		return perf_spe_missing(err);
	spe.attr.type = (uint32_t)type;
	fd = perf_spe_open(&spe, 0, &gate, err);
	return fd < 0 ? fd : close(fd);
}

static void check_counter(struct vmm_check *check)
{
	struct error err;

	if (try_counter(&err) < 0)
		check_add(check, "profile.counter", VMM_CHECK_NO, "%s", err.text);
	else if (perf_pmu_is_mediated())
		check_add(check, "profile.counter", VMM_CHECK_LIMITED,
			  "KVM's mediated PMU lets it work only while no VM here has a PMU\n"
			  "load kvm_intel or kvm_amd with enable_mediated_pmu=0");
	else
		check_add(check, "profile.counter", VMM_CHECK_YES,
			  "stacks for each hardware event: vmm profile -e cycles");
}

static void check_spe(struct vmm_check *check)
{
	const struct finding *pids = check_find(check, "kernel.pids");
	struct error err;

	if (try_spe(&err) < 0)
		check_add(check, "profile.spe", VMM_CHECK_NO, "%s", err.text);
	else if (pids && pids->status == VMM_CHECK_NO)
		check_add(check, "profile.spe", VMM_CHECK_LIMITED,
			  "its records name no process, because of kernel.pids\n%s", pids->cure);
	else
		check_add(check, "profile.spe", VMM_CHECK_YES,
			  "loads, their addresses and their latency: vmm profile -e arm_spe//");
}

void check_profiles(struct vmm_check *check)
{
	const struct finding *kvm = check_find(check, "host.kvm");

	if (kvm->status == VMM_CHECK_NO)
		check_add(check, "profile.timer", VMM_CHECK_NO,
			  "it cannot run, because of host.kvm\n%s", kvm->cure ?: kvm->words.text);
	else
		check_add(check, "profile.timer", VMM_CHECK_YES,
			  "stacks, with no privilege: vmm profile");
	check_counter(check);
	check_spe(check);
}
