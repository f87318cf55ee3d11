// SPDX-License-Identifier: Apache-2.0
/* The system calls that a running VM makes, and with which arguments. */
#include <asm/ioctls.h>
#include <asm/termbits.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/fs.h>
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>

#include "vmm/sandbox/sandbox.h"

/* Keeps the first error, so that the list reads as a list. */
struct filter {
	scmp_filter_ctx context;
	int error;
};

static void add_rule(struct filter *filter, uint32_t action, int call,
		     const struct scmp_arg_cmp *condition)
{
	filter->error = filter->error ?:
					seccomp_rule_add_array(filter->context, action, call,
						       condition ? 1 : 0, condition);
}

static void add_calls(struct filter *filter, uint32_t action, const int *calls, size_t count)
{
	for (size_t i = 0; i < count; i++)
		add_rule(filter, action, calls[i], NULL);
}

/* The kernel takes each of these arguments as 32 bits, so the upper half must not matter. */
static void add_values(struct filter *filter, int call, unsigned int argument,
		       const uint64_t *values, size_t count)
{
	for (size_t i = 0; i < count; i++)
		add_rule(filter, SCMP_ACT_ALLOW, call,
			 &SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, UINT32_MAX, values[i]));
}

#define LIST(type, ...)	   (type[]){ __VA_ARGS__ }, ARRAY_SIZE(((type[]){ __VA_ARGS__ }))
#define allow(filter, ...) add_calls(filter, SCMP_ACT_ALLOW, LIST(int, __VA_ARGS__))
#define allow_with(filter, call, argument, ...) \
	add_values(filter, call, argument, LIST(uint64_t, __VA_ARGS__))
#define allow_ioctls(filter, ...) allow_with(filter, SCMP_SYS(ioctl), 1, __VA_ARGS__)

static void allow_the_c_library(struct filter *filter)
{
	const struct scmp_arg_cmp no_code = SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0);

	allow(filter, SCMP_SYS(read), SCMP_SYS(write), SCMP_SYS(readv), SCMP_SYS(writev),
	      SCMP_SYS(pread64), SCMP_SYS(lseek), SCMP_SYS(close), SCMP_SYS(fstat),
	      SCMP_SYS(newfstatat), SCMP_SYS(access), SCMP_SYS(faccessat), SCMP_SYS(poll),
	      SCMP_SYS(ppoll));
	allow_with(filter, SCMP_SYS(fcntl), 1, F_GETFD, F_GETFL, F_SETFL);
	allow_with(filter, SCMP_SYS(fcntl), 1, F_OFD_SETLK); /* the end of a claim */

	allow(filter, SCMP_SYS(brk), SCMP_SYS(munmap), SCMP_SYS(mremap), SCMP_SYS(madvise));
	allow(filter, SCMP_SYS(sysinfo)); /* qsort() asks how much memory there is */
	add_rule(filter, SCMP_ACT_ALLOW, SCMP_SYS(mmap), &no_code);
	add_rule(filter, SCMP_ACT_ALLOW, SCMP_SYS(mprotect), &no_code);

	/* Threads end, and those that have only just been created still set themselves up. */
	allow(filter, SCMP_SYS(futex), SCMP_SYS(sched_yield), SCMP_SYS(sched_getaffinity),
	      SCMP_SYS(rseq), SCMP_SYS(set_robust_list), SCMP_SYS(exit), SCMP_SYS(exit_group));
	allow(filter, SCMP_SYS(clock_gettime), SCMP_SYS(gettimeofday), SCMP_SYS(time),
	      SCMP_SYS(clock_nanosleep), SCMP_SYS(nanosleep), SCMP_SYS(getrandom));

	allow(filter, SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigprocmask), SCMP_SYS(rt_sigreturn),
	      SCMP_SYS(rt_sigtimedwait), SCMP_SYS(sigaltstack), SCMP_SYS(restart_syscall),
	      SCMP_SYS(signalfd4), SCMP_SYS(getpid), SCMP_SYS(gettid));
	allow_with(filter, SCMP_SYS(tgkill), 0, (uint64_t)getpid());
}

static void allow_snapshots(struct filter *filter)
{
	const struct scmp_arg_cmp only_read = SCMP_A2(SCMP_CMP_EQ, 0);

	allow(filter, SCMP_SYS(linkat), SCMP_SYS(getcwd), SCMP_SYS(readlink), SCMP_SYS(readlinkat));
	allow(filter, SCMP_SYS(statx), SCMP_SYS(fallocate), SCMP_SYS(fsetxattr));
	allow_with(filter, SCMP_SYS(fcntl), 1, F_SETSIG, F_SETLEASE); /* who else has a file open */
	add_rule(filter, SCMP_ACT_ALLOW, SCMP_SYS(prlimit64), &only_read);
	allow_ioctls(filter, FICLONERANGE);
	add_values(filter, SCMP_SYS(ioctl), 1, arch_state_ioctls, arch_nr_state_ioctls);
}

/* Requests name files: another disk, or where a snapshot goes. */
static void allow_the_api(struct filter *filter)
{
	allow(filter, SCMP_SYS(accept4), SCMP_SYS(open), SCMP_SYS(openat), SCMP_SYS(pwrite64),
	      SCMP_SYS(ftruncate), SCMP_SYS(fsync), SCMP_SYS(fdatasync), SCMP_SYS(rename),
	      SCMP_SYS(renameat), SCMP_SYS(renameat2), SCMP_SYS(unlink), SCMP_SYS(unlinkat));
	allow_with(filter, SCMP_SYS(fcntl), 1, F_OFD_GETLK, F_DUPFD_CLOEXEC);
	/* With these, each thread that faces the guest gives all of that up for itself. */
	allow(filter, SCMP_SYS(landlock_restrict_self));
	allow_with(filter, SCMP_SYS(seccomp), 1, 0);
	allow_snapshots(filter);
}

/* The C library opens some of its own accord, and does without them. */
static void deny_files(struct filter *filter)
{
	add_calls(filter, SCMP_ACT_ERRNO(EACCES), LIST(int, SCMP_SYS(open), SCMP_SYS(openat)));
}

/* Not TIOCSTI, with which a process types into its caller's shell. */
static void allow_the_terminal(struct filter *filter)
{
	allow(filter, SCMP_SYS(getpgrp), SCMP_SYS(getpgid));
	allow_ioctls(filter, TCGETS, TCSETS, TCGETS2, TCSETS2, TIOCGPGRP, TIOCGWINSZ);
}

static void allow_the_machine(struct filter *filter, const struct machine_config *machine)
{
	allow(filter, SCMP_SYS(epoll_wait), SCMP_SYS(epoll_pwait), SCMP_SYS(epoll_ctl),
	      SCMP_SYS(timerfd_settime));
	allow_ioctls(filter, KVM_RUN, KVM_IRQ_LINE, KVM_IOEVENTFD, KVM_SET_GSI_ROUTING,
		     KVM_GET_STATS_FD);
	add_values(filter, SCMP_SYS(ioctl), 1, arch_ioctls, arch_nr_ioctls);

	if (machine->debugged)
		add_values(filter, SCMP_SYS(ioctl), 1, arch_debug_ioctls, arch_nr_debug_ioctls);
	if (machine->rewind || machine->track_dirty)
		allow_ioctls(filter, KVM_GET_DIRTY_LOG, KVM_SET_USER_MEMORY_REGION);
	if (machine->rewind) {
		allow_ioctls(filter, KVM_RESET_DIRTY_RINGS);
		add_values(filter, SCMP_SYS(ioctl), 1, arch_state_ioctls, arch_nr_state_ioctls);
	}
	if (machine->spe || machine->pebs) {
		allow_with(filter, SCMP_SYS(fcntl), 1, F_OFD_GETLK,
			   F_OFD_SETLK);	  /* the host's budget */
		allow(filter, SCMP_SYS(mincore)); /* before a huge page is put back */
	}
	if (machine->pebs) {
		allow_with(filter, SCMP_SYS(io_uring_register), 1, IORING_REGISTER_BUFFERS_UPDATE);
		allow(filter, SCMP_SYS(mlock), SCMP_SYS(mlock2), SCMP_SYS(munlock));
	}
	if (machine->pebs == PEBS_MODEL)
		allow(filter, SCMP_SYS(timer_create), SCMP_SYS(timer_settime),
		      SCMP_SYS(timer_delete));
}

static void allow_the_sampler(struct filter *filter)
{
	allow(filter, SCMP_SYS(timer_create), SCMP_SYS(timer_settime), SCMP_SYS(timer_delete));
	/* A profile may replace a longer one, in a file that is open already. */
	allow(filter, SCMP_SYS(ftruncate));
}

static void allow_rules(struct filter *filter, const struct syscall_rule *rule)
{
	for (; rule && rule->is_valid; rule++) {
		if (rule->argument < 0)
			allow(filter, rule->number);
		else
			allow_with(filter, rule->number, (unsigned int)rule->argument, rule->value);
	}
}

/* A new device has descriptors, interrupts, perhaps memory, and threads, but no process. */
static void allow_hotplug(struct filter *filter)
{
	const struct scmp_arg_cmp is_thread =
		SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD);

	allow(filter, SCMP_SYS(eventfd2));
	allow_ioctls(filter, KVM_IRQFD);
	/* The flags of clone3() are beyond the filter, and the C library does without it. */
	add_rule(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), NULL);
	add_rule(filter, SCMP_ACT_ALLOW, SCMP_SYS(clone), &is_thread);
	allow_with(filter, SCMP_SYS(prctl), 0, PR_GET_NAME, PR_SET_NAME);
}

static void allow_the_devices(struct filter *filter, const struct vm_config *config, bool may_open)
{
	/* Sockets that are connected already, and the end of the helpers behind some of them */
	allow(filter, SCMP_SYS(recvfrom), SCMP_SYS(recvmsg), SCMP_SYS(sendto), SCMP_SYS(sendmsg),
	      SCMP_SYS(shutdown), SCMP_SYS(waitid), SCMP_SYS(pidfd_send_signal));

	for (const struct device_kind *const *kind = device_kinds; *kind; kind++) {
		const bool may_come = config->machine.hotplug && (*kind)->plug_calls;

		if (!config_device(config, *kind, 0) && !may_come)
			continue;
		if (may_open && may_come)
			allow_rules(filter, (*kind)->plug_calls);
		allow_rules(filter, (*kind)->calls);
		if (may_open)
			allow_rules(filter, (*kind)->control_calls);
	}
	if (config->machine.hotplug && may_open)
		allow_hotplug(filter);
	if (config->machine.hotplug_size)
		allow_ioctls(filter, KVM_SET_USER_MEMORY_REGION);
	/* A window is removed by the thread that destroys its device. */
	if (config->machine.has_windows && (may_open || !config->sandbox_files))
		allow_ioctls(filter, KVM_SET_USER_MEMORY_REGION, KVM_CHECK_EXTENSION);
}

static void set_attribute(struct filter *filter, enum scmp_filter_attr attribute, uint32_t value)
{
	if (!filter->error)
		filter->error = seccomp_attr_set(filter->context, attribute, value);
}

/* Compile the list for threads that may open files, or for those that may not. */
static int compile(struct sock_fprog *program, const struct vm_config *config, bool may_open)
{
	const size_t most = BPF_MAXINSNS * sizeof(*program->filter);
	auto_close int fd = memfd_create("seccomp", MFD_CLOEXEC);
	struct filter filter = { 0 };
	ssize_t size;

	if (fd < 0)
		return last_errno();
	program->filter = malloc(most);
	filter.context = program->filter ? seccomp_init(SCMP_ACT_TRAP) : NULL;
	if (!filter.context)
		return -ENOMEM;
	/* Linux runs the filter for each KVM_RUN, since the verdict depends on an argument. */
	filter.error = seccomp_syscall_priority(filter.context, SCMP_SYS(ioctl), 255);
	set_attribute(&filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_TRAP);
	set_attribute(&filter, SCMP_FLTATR_API_SYSRAWRC, 1);
	allow_the_c_library(&filter);
	allow_the_terminal(&filter);
	allow_the_machine(&filter, &config->machine);
	allow_the_devices(&filter, config, may_open);
	if (may_open)
		allow_the_api(&filter);
	else
		deny_files(&filter);
	if (may_open && config->exec)
		allow_with(&filter, SCMP_SYS(socketpair), 1,
			   SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK);
	if (config->restore) /* the lease on the file of its memory */
		allow_with(&filter, SCMP_SYS(fcntl), 1, F_GETLEASE, F_SETLEASE);
	if (config->restore_handler)
		allow_ioctls(&filter, UFFDIO_WAKE, UFFDIO_UNREGISTER);
	if (config->sampled)
		allow_the_sampler(&filter);
	if (!filter.error)
		filter.error = seccomp_export_bpf(filter.context, fd);
	seccomp_release(filter.context);
	if (filter.error)
		return filter.error;
	size = pread(fd, program->filter, most, 0);
	program->len = (unsigned short)((size_t)size / sizeof(*program->filter));
	return size < 0 ? last_errno() : 0;
}

/* With SECCOMP_FILTER_FLAG_TSYNC, Linux answers with the ID of a thread that it cannot bind. */
static int install(const struct sock_fprog *program, unsigned int flags)
{
	long ret = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, program);

	return ret < 0 ? last_errno() : ret ? -ESRCH : 0;
}

struct confinement {
	struct sock_fprog program;
	int ruleset;
};

/* For threads that come later. Like the sandbox itself, this belongs to the process for good. */
static struct confinement kept = { .ruleset = -1 };

static int confine_this_thread(void *opaque)
{
	const struct confinement *strict = opaque;

	if (strict->ruleset >= 0 && syscall(SYS_landlock_restrict_self, strict->ruleset, 0) < 0)
		return last_errno();
	return install(&strict->program, 0);
}

int sandbox_confine_late_threads(const struct vm_config *config, struct thread_gate *gate,
				 struct error *err)
{
	int ret = config->sandbox ? thread_gate_step(gate, confine_this_thread, &kept) : 0;

	return ret < 0 ? error_code(err, ret, "cannot confine a new thread") : 0;
}

int sandbox_filter_calls(const struct vm_config *config, struct thread_gate *gate,
			 struct error *err)
{
	const bool may_open = config->sandbox_files;
	struct confinement strict = { .ruleset = -1 };
	struct sock_fprog common = { 0 };
	int ret;

	if (!config->sandbox)
		return 0;
	/* The first use of the calendar reads the time zone. */
	tzset();

	ret = may_open ? sandbox_create_ruleset(&strict.ruleset, config, false, err) : 0;
	if (ret < 0)
		return ret;
	ret = compile(&common, config, may_open);
	if (ret == 0 && may_open)
		ret = compile(&strict.program, config, false);
	/* Linux can bind all threads at once only while none has a filter of its own. */
	if (ret == 0)
		ret = install(&common, SECCOMP_FILTER_FLAG_TSYNC);
	if (ret == 0 && may_open)
		ret = thread_gate_step(gate, confine_this_thread, &strict);
	free(common.filter);
	if (ret == 0 && may_open && config->machine.hotplug) {
		kept = strict;
		return 0;
	}
	free(strict.program.filter);
	close_fd(&strict.ruleset);
	if (ret == 0)
		return 0;
	error_format_code(err, ret, "cannot filter system calls");
	return error_hint(err, ret,
			  "use a host with CONFIG_SECCOMP_FILTER, or run with --sandbox=false");
}
