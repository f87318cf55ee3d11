// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/confine.h"

#include <bpf/libbpf.h>
#include <cap-ng.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>

#include "base/user.h"

#define MAX_MEMORY	 (4 * GiB)
#define WATCHDOG_SECONDS 60

static bool is_confined;

static const struct syscall_rule calls[] = {
	SYSCALL(read),
	SYSCALL(pread64),
	SYSCALL(write),
	SYSCALL(lseek),
	SYSCALL(close),
	SYSCALL(fstat),
	SYSCALL_WITH(newfstatat, 3, AT_EMPTY_PATH),
	SYSCALL_WITH(fcntl, 1, F_GETFD),
	SYSCALL_WITH(fcntl, 1, F_GETFL),
	SYSCALL(sendto),
	SYSCALL(recvfrom),
	SYSCALL(recvmsg),
	SYSCALL(ppoll),

	SYSCALL(brk),
	SYSCALL(munmap),
	SYSCALL(mremap),
	SYSCALL(madvise),
	SYSCALL(sysinfo), /* qsort() asks how much memory there is */
	SYSCALL(futex),
	SYSCALL(getrandom),

	SYSCALL(clock_gettime),
	SYSCALL(setitimer),
	SYSCALL(restart_syscall),
	SYSCALL(rt_sigprocmask),
	SYSCALL(rt_sigreturn),
	SYSCALL(sigaltstack), /* for the sanitizers */
	SYSCALL(getpid),
	SYSCALL(gettid),
	SYSCALL(exit),
	SYSCALL(exit_group),
	SYSCALLS_END,
};

int confine_privileges(const char *user, struct error *err)
{
	int ret = user ? user_become(user, NULL, 0, err) : 0;

	if (ret < 0)
		return ret;
	capng_clear(CAPNG_SELECT_CAPS);
	if (capng_apply(CAPNG_SELECT_CAPS) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return error_errno(err, "cannot drop capabilities");
	return 0;
}

static void limit_resources(void)
{
	struct rlimit files, memory, limited;
	void *probe;

	/* A core would hold the guest's memory. */
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	if (getrlimit(RLIMIT_DATA, &memory) < 0)
		return;
	limited = (struct rlimit){ min_u64(memory.rlim_cur, MAX_MEMORY), memory.rlim_max };
	setrlimit(RLIMIT_DATA, &limited);
	/* A sanitizer has mapped far more than that already. */
	probe = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (probe == MAP_FAILED)
		setrlimit(RLIMIT_DATA, &memory);
	else
		munmap(probe, 1);
}

static int allow(scmp_filter_ctx filter, const struct syscall_rule *rule)
{
	int ret = 0;

	for (; ret == 0 && rule && rule->is_valid; rule++)
		ret = seccomp_rule_add_array(
			filter, SCMP_ACT_ALLOW, rule->number, rule->argument >= 0,
			&SCMP_CMP((unsigned int)rule->argument, SCMP_CMP_MASKED_EQ, UINT32_MAX,
				  rule->value));
	return ret;
}

/* Any other call fails rather than ends the process, since libdw looks for files by itself. */
static int filter_calls(const struct syscall_rule *more)
{
	const struct scmp_arg_cmp no_code = SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0);
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
	int ret;

	if (!filter)
		return -ENOMEM;
	ret = allow(filter, calls);
	ret = ret ?: allow(filter, more);
	ret = ret ?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(poll), 0);
	ret = ret ?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(mmap), 1, no_code);
	ret = ret ?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(mprotect), 1, no_code);
	ret = ret ?: seccomp_load(filter);
	seccomp_release(filter);
	return ret;
}

int confine(const char *user, const struct syscall_rule *more, struct error *err)
{
	int ret;

	/* The first call of a library loads it, which takes files. */
	elf_version(EV_CURRENT);
	dwarf_errmsg(0);
	libbpf_set_print(NULL);

	ret = confine_privileges(user, err);
	if (ret < 0)
		return ret;
	limit_resources();
	is_confined = true;
	confine_watchdog();
	ret = filter_calls(more);
	if (ret == 0)
		return 0;
	error_format_code(err, ret, "cannot confine the process that reads the guest's memory");
	return error_hint(err, ret, "use a host with CONFIG_SECCOMP_FILTER");
}

void confine_watchdog(void)
{
	if (is_confined)
		setitimer(ITIMER_VIRTUAL,
			  &(struct itimerval){ .it_value.tv_sec = WATCHDOG_SECONDS }, NULL);
}
