// SPDX-License-Identifier: Apache-2.0
/* A guest in the host's own SPE session. kvm/host/vmm_spe/ is the other half. */
#include <sys/utsname.h>

#include "base/perf_event.h"

#define NEEDS_VHE                                                               \
	"this host runs without VHE, so KVM turns SPE off while a guest runs\n" \
	"boot it without kvm-arm.mode=nvhe or kvm-arm.mode=protected"

int perf_spe_missing(struct error *err)
{
	struct utsname host;

	if (uname(&host) == 0 && strcmp(host.machine, "aarch64") != 0)
		return error_set(err, -ENOENT,
				 "only arm64 CPUs have SPE\n"
				 "sample on a counter instead, such as cache-misses");
	if (access("/sys/bus/platform/drivers/arm_spe_pmu", F_OK) < 0)
		return error_set(err, -ENOENT,
				 "the host's SPE driver is not loaded\n"
				 "run: sudo modprobe arm_spe_pmu");
	return error_set(err, -ENOENT,
			 "the host's driver has found no SPE that it can use\n"
			 "use bare metal whose CPU and firmware have it; if dmesg asks for "
			 "kpti=off, boot with that");
}

static int open_gate(const struct perf_spec *event, pid_t thread, struct error *err)
{
	int type = perf_pmu_type(PERF_PMU_ROOT, "vmm_spe"), fd;
	const struct perf_spec gate = { .attr = { (uint32_t)type,
						  .read_format = event->attr.read_format,
						  .disabled = event->attr.disabled,
						  .exclude_user = event->attr.exclude_user,
						  .exclude_kernel = event->attr.exclude_kernel } };

	if (type < 0 && host_is_arm64_without_vhe())
		return error_set(err, -ENOTSUP, NEEDS_VHE);
	if (type < 0)
		return error_set(
			err, -ENOENT,
			"without the module vmm_spe, the host's SPE sees nothing of a guest\n"
			"install the package vmm-spe-dkms, and run: sudo modprobe vmm_spe");
	fd = perf_open(&gate, thread, err);
	if (fd == -EOPNOTSUPP)
		error_format(err, PERF_SPE_IS_THE_GUESTS);
	return fd;
}

int perf_spe_open(const struct perf_spec *event, pid_t thread, int *gate, struct error *err)
{
	auto_close int opened = open_gate(event, thread, err);
	struct perf_spec session = *event;
	int fd;

	if (opened < 0)
		return opened;
	/* These are the host's levels. A record of its EL0 could not be told from the guest's. */
	session.attr.exclude_user = session.attr.exclude_kernel = 1;
	session.attr.exclude_host = 0;
	fd = perf_open(&session, thread, err);
	if (fd >= 0)
		*gate = take_fd(&opened);
	return fd;
}
