// SPDX-License-Identifier: Apache-2.0
#include "base/perf_event.h"

#include <inttypes.h>
#include <limits.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

#define CONFIG3_OFFSET	    128
#define MAX_INTERRUPTS_SIZE (256 * MiB) /* /proc/interrupts has a column for each CPU */

static int open_event(const struct perf_spec *event, pid_t thread)
{
	union {
		struct perf_event_attr attr;
		uint64_t words[CONFIG3_OFFSET / sizeof(uint64_t) + 1];
	} request;
	long fd;

	memset(&request, 0, sizeof(request));
	request.attr = event->attr;
	request.attr.size = sizeof(request);
	request.words[CONFIG3_OFFSET / sizeof(uint64_t)] = event->config3;
	fd = syscall(SYS_perf_event_open, &request, thread, -1, -1, PERF_FLAG_FD_CLOEXEC);
	return fd < 0 ? last_errno() : (int)fd;
}

static int try_on_ourselves(const struct perf_spec *event)
{
	int fd = open_event(event, 0);

	return fd < 0 ? fd : close(fd);
}

static long read_sysctl(const char *name)
{
	char line[32] = "";

	file_read_line(line, sizeof(line), "/proc/sys/kernel/%s", name);
	return strtol(line, NULL, 10);
}

static bool is_denial(int code)
{
	return code == -EACCES || code == -EPERM;
}

static void explain_denial(const struct perf_spec *event, struct error *err)
{
	int most = event->attr.exclude_kernel ? 2 : 1;
	long level = read_sysctl("perf_event_paranoid");
	struct perf_spec plain = *event;

	plain.attr.config = 0;
	if (!is_denial(try_on_ourselves(event)))
		error_format(err, "the VM is another user's, or cannot be traced, as after --user\n"
				  "run this as root, or with CAP_PERFMON");
	else if (event->is_spe && !is_denial(try_on_ourselves(&plain)))
		error_format(err, "pa_enable and pct_enable need more privilege\n"
				  "leave them out, or run this as root");
	else if (level > most)
		error_format(err,
			     "kernel.perf_event_paranoid is %ld\n"
			     "run this as root, or: sudo sysctl kernel.perf_event_paranoid=%d",
			     level, most);
	else
		error_format(err, "a seccomp filter or a security module forbids perf_event_open\n"
				  "run this outside the container, or give that CAP_PERFMON");
}

/* The event as it is, but for one part that a PMU may lack. */
static bool works_in_the_host(struct perf_spec event)
{
	event.attr.exclude_host = 0;
	event.attr.exclude_guest = 1;
	return try_on_ourselves(&event) == 0;
}

static bool works_on_both_sides(struct perf_spec event)
{
	event.attr.exclude_host = event.attr.exclude_guest = 0;
	return try_on_ourselves(&event) == 0;
}

static bool works_as_a_counter(struct perf_spec event)
{
	event.attr.sample_period = 0;
	event.attr.freq = 0;
	return try_on_ourselves(&event) == 0;
}

static void explain_refusal(const struct perf_spec *event, int code, struct error *err)
{
	const struct perf_event_attr *attr = &event->attr;
	uint64_t most_hertz = (uint64_t)read_sysctl("perf_event_max_sample_rate");

	if (event->is_spe)
		error_format(err, "this CPU's SPE lacks one of those filters\nleave it out");
	else if (attr->freq && most_hertz && attr->sample_freq > most_hertz)
		error_format(err,
			     "kernel.perf_event_max_sample_rate is %" PRIu64
			     "\nask for a lower frequency, or raise that sysctl",
			     most_hertz);
	else if ((attr->exclude_host || attr->exclude_guest) && works_on_both_sides(*event))
		error_format(err, "its PMU cannot tell the guest from the host\n"
				  "use an event of the CPU's own PMU, such as cycles");
	else if (code == -EOPNOTSUPP && !attr->exclude_guest && works_in_the_host(*event))
		error_format(err, "a VM on this host has KVM's mediated PMU, so no guest can be "
				  "counted from outside\n"
				  "end the VMs that have a PMU, or load kvm_intel or kvm_amd with "
				  "enable_mediated_pmu=0");
	else if (attr->sample_period && works_as_a_counter(*event))
		error_format(err, "this host can count that event, but cannot sample it so\n"
				  "try a longer period, or count it with vmm stat");
	else
		error_format(err, "this CPU has no such event for a thread\n"
				  "perf list shows those that it has");
}

static void explain(const struct perf_spec *event, int code, struct error *err)
{
	const struct perf_spec cycles = { .attr = { PERF_TYPE_HARDWARE, .exclude_kernel = 1,
						    .config = PERF_COUNT_HW_CPU_CYCLES } };
	bool needs_pmu = event->attr.type != PERF_TYPE_SOFTWARE && event->attr.type < PERF_TYPE_MAX;

	if (needs_pmu && try_on_ourselves(&cycles) == -ENOENT)
		error_format(
			err,
			"this host has no PMU\n"
			"if it is a VM itself, give it one; a profile on the timer needs none");
	else if (is_denial(code))
		explain_denial(event, err);
	else if (code == -ENOENT || code == -EOPNOTSUPP || code == -EINVAL || code == -E2BIG)
		explain_refusal(event, code, err);
	else if (code == -EBUSY)
		error_format(err, "another session has that PMU to itself\n"
				  "end the perf or the vmm profile that uses it");
	else if (code == -EMFILE)
		error_format(err,
			     "each event takes a file descriptor for each vCPU\nraise ulimit -Hn");
	else if (code == -ENOSYS)
		error_format(err,
			     "this kernel has no perf events\nuse one with CONFIG_PERF_EVENTS");
	else
		error_format(err, "%s\ncheck that the VM still runs", strerror(-code));
}

int perf_open(const struct perf_spec *event, pid_t thread, struct error *err)
{
	int fd = open_event(event, thread);

	if (fd < 0)
		explain(event, fd, err);
	return fd;
}

int perf_pmu_type(const char *root, const char *name)
{
	struct error unused;
	char line[32];
	uint64_t type;

	if (file_read_line(line, sizeof(line), "%s/%s/type", root, name) < 0 ||
	    parse_count(line, &type, &unused) < 0 || type > INT_MAX)
		return -ENOENT;
	return (int)type;
}

bool perf_pmu_is_mediated(void)
{
	static const char *const modules[] = { "kvm_intel", "kvm_amd" };
	char line[8] = "";

	for (size_t i = 0; i < ARRAY_SIZE(modules) && *line != 'Y'; i++)
		file_read_line(line, sizeof(line), "/sys/module/%s/parameters/enable_mediated_pmu",
			       modules[i]);
	return *line == 'Y';
}

/* KVM takes the physical timer's interrupt only if the host has a timer of its own, at EL2. */
bool host_is_arm64_without_vhe(void)
{
	auto_free char *text = NULL;
	struct error unused;

	return text_read(&text, "/proc/interrupts", MAX_INTERRUPTS_SIZE, &unused) == 0 &&
	       strstr(text, "kvm guest vtimer") && !strstr(text, "kvm guest ptimer");
}
