// SPDX-License-Identifier: Apache-2.0
/* What the host can do. Where a start would fail, this gives the error of a start. */
#include <inttypes.h>

#include "base/units.h"
#include "devices/net/passt.h"
#include "devices/virtio/fs.h"
#include "pin/backend_uring.h"
#include "pin/budget.h"
#include "vmm/check/check.h"
#include "vmm/vm.h"

#define SHMEM_HUGE_PAGES  "/sys/kernel/mm/transparent_hugepage/shmem_enabled"
#define DAEMON_TIMEOUT_MS 30000
/* The page tables above a window, with room to spare */
#define TABLE_BYTES (64 * KiB)

/* Build a machine with the switch @option, unless that is NULL, and take it apart again. */
static int try_machine(const char *option, struct error *err)
{
	auto_free struct vmm *vm = malloc(sizeof(*vm));
	int ret;

	if (!vm)
		return error_no_memory(err);
	ret = vm_init(vm, err);
	ret = ret ?: config_set(&vm->config, "kernel", "none", err);
	ret = ret ?: config_set(&vm->config, "memory", "2M", err);
	if (option)
		ret = ret ?: config_set(&vm->config, option, NULL, err);
	ret = ret ?: vm_probe(vm, err);
	vm_free(vm);
	return ret;
}

static bool check_kvm(struct vmm_check *check)
{
	struct error err;

	if (try_machine(NULL, &err) < 0) {
		check_add(check, "host.kvm", VMM_CHECK_NO, "%s", err.text);
		return false;
	}
	if (arch_probe_acceleration(&err) < 0)
		check_add(check, "host.kvm", VMM_CHECK_LIMITED, "%s", err.text);
	else
		check_add(check, "host.kvm", VMM_CHECK_YES, "you can create VMs");
	return true;
}

static bool check_switch(struct vmm_check *check, bool has_kvm, const char *name)
{
	const char *option = strchr(name, '.') + 1;
	struct error err;

	if (!has_kvm) {
		check_add(check, name, VMM_CHECK_UNKNOWN, "only KVM can tell\ncure host.kvm first");
		return false;
	}
	if (try_machine(option, &err) < 0) {
		check_add(check, name, VMM_CHECK_NO, "%s", err.text);
		return false;
	}
	check_add(check, name, VMM_CHECK_YES, "KVM accepts --%s", option);
	return true;
}

static void check_errata(struct vmm_check *check)
{
	const char *cpu = arch_probe_spe_erratum();

	if (cpu)
		check_add(
			check, "host.errata", VMM_CHECK_YES,
			"SPE on the %s ignores write protection, so a guest with --spe shares no page that it touches",
			cpu);
	else
		check_add(check, "host.errata", VMM_CHECK_YES,
			  "no CPU here is known to have SPE's erratum");
}

static void check_data_sources(struct vmm_check *check)
{
	if (arch_probe_data_sources())
		check_add(check, "host.sources", VMM_CHECK_YES,
			  "perf can tell where this CPU's loads got their data");
	else
		check_add(
			check, "host.sources", VMM_CHECK_LIMITED,
			"perf up to 6.12 cannot tell which loads on this CPU hit in another's cache\n"
			"to find shared lines, read the profile with a newer perf that knows this CPU");
}

static void check_memlock(struct vmm_check *check)
{
	struct pin_budget budget = pin_budget_of_process(PIN_UNLIMITED);
	struct vm_config defaults;
	uint64_t window;

	config_init(&defaults);
	window = defaults.machine.pin.window + TABLE_BYTES;
	if (budget.memlock == PIN_UNLIMITED)
		check_add(check, "host.memlock", VMM_CHECK_YES,
			  "you may lock any amount of memory");
	else if (budget.memlock >= window)
		check_add(check, "host.memlock", VMM_CHECK_YES,
			  "%s holds a full window for %" PRIu64 " profiling vCPUs; more share it",
			  size_text(budget.memlock).text, budget.memlock / window);
	else if (budget.memlock >= PIN_MIN_WINDOW + TABLE_BYTES)
		check_add(check, "host.memlock", VMM_CHECK_LIMITED,
			  "%s is less than a full window, so sampling pauses more often\n%s",
			  size_text(budget.memlock).text, pin_budget_advice(budget, window).text);
	else
		check_add(check, "host.memlock", VMM_CHECK_NO,
			  "%s is too little to pin a profiling buffer\n%s",
			  size_text(budget.memlock).text, pin_budget_advice(budget, window).text);
}

static void check_io_uring(struct vmm_check *check)
{
	const struct guest_memory no_memory = { 0 };
	struct pin_uring *uring = NULL;
	struct error err;

	if (pin_uring_create(&uring, &no_memory, false, &err) == 0)
		check_add(check, "host.io_uring", VMM_CHECK_YES, "disks and PEBS can use it");
	else
		check_add(check, "host.io_uring", VMM_CHECK_NO,
			  "%s; disks fall back to threads, and PEBS buffers are only locked\n"
			  "allow it: see sysctl kernel.io_uring_disabled, the seccomp profile, "
			  "ulimit -l and ulimit -n",
			  err.text);
	pin_uring_destroy(uring);
}

/* The daemon starts as for a guest, but is given no memory and no request. */
static void check_virtiofsd(struct vmm_check *check)
{
	struct virtio_fs_options options = { "/", "check", false, DAEMON_TIMEOUT_MS };
	struct virtio_device *device = NULL;
	struct loop loop;
	struct device_host host = { .loop = &loop };
	struct error err;
	int ret = loop_create(&loop, &err);

	ret = ret ?: virtio_fs_create(&device, &host, &options, &err);
	if (ret < 0)
		check_add(check, "host.virtiofsd", VMM_CHECK_NO, "%s", err.text);
	else
		check_add(check, "host.virtiofsd", VMM_CHECK_YES,
			  "it starts, for --share, --out and COMMAND");
	virtio_destroy(device);
	loop_destroy(&loop);
}

static void check_passt(struct vmm_check *check)
{
	char path[PATH_MAX];
	struct error err;

	if (passt_find(path, &err) < 0)
		check_add(check, "host.passt", VMM_CHECK_NO, "%s", err.text);
	else
		check_add(check, "host.passt", VMM_CHECK_YES, "%s is there, for --net user", path);
}

static void check_huge_pages(struct vmm_check *check)
{
	char line[128] = "";

	if (file_read_line(line, sizeof(line), SHMEM_HUGE_PAGES) == 0 && !strstr(line, "[never]") &&
	    !strstr(line, "[deny]"))
		check_add(check, "host.huge_pages", VMM_CHECK_YES,
			  "a guest with --memory-backing memfd can have them too");
	else
		check_add(check, "host.huge_pages", VMM_CHECK_LIMITED,
			  "--memory-backing memfd gets none, and takes more TLB misses\n%s",
			  line[0] ? "as root: echo advise >" SHMEM_HUGE_PAGES :
				    "use a host kernel with CONFIG_TRANSPARENT_HUGEPAGE");
}

void check_host(struct vmm_check *check)
{
	bool has_kvm = check_kvm(check);

	check_switch(check, has_kvm, "host.pmu");
	check_switch(check, has_kvm, "host.spe");
	if (arch_symbols.spe) {
		check_errata(check);
		check_data_sources(check);
	}
	check_switch(check, has_kvm, "host.pebs");
	check_memlock(check);
	check_io_uring(check);
	check_virtiofsd(check);
	check_passt(check);
	check_huge_pages(check);
}
