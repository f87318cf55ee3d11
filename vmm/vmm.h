/* SPDX-License-Identifier: Apache-2.0 */
/*
 * libvmm: run a KVM guest that can profile itself.
 *
 *	struct vmm *vm;
 *
 *	if (vmm_create(&vm) < 0 || vmm_set_option(vm, "kernel", "Image") < 0 ||
 *	    vmm_set_option(vm, "spe", NULL) < 0 || vmm_start(vm) < 0 || vmm_wait(vm, -1) < 0)
 *		fprintf(stderr, "%s\n", vmm_error());
 *	vmm_destroy(vm);
 *
 * A VM is new, then running, then stopped. A function that returns int gives a negative errno on
 * failure, and vmm_error() explains it. One that needs a new VM fails with -EBUSY later; one that
 * needs a started VM fails with -ESRCH earlier.
 *
 * The library never exits, prints unasked or installs a signal handler, and a process may have
 * many VMs. Its threads block all asynchronous signals, and send each other SIGURG.
 *
 * Set a VM up and start it from one thread at a time. After that any thread may call any function
 * at any time, except that vmm_destroy() must be the last.
 */
#ifndef VMM_VMM_H
#define VMM_VMM_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

struct vmm;

/* Such as "0.1.0". */
const char *vmm_version(void);

/*
 * Why the last call on this thread failed. The first line says what failed and why; a second may
 * say what to do. There is no final newline. It can quote file names and values as they are.
 */
const char *vmm_error(void);

/* On failure *@vm is NULL. */
int vmm_create(struct vmm **vm);
/* Stop the VM if it runs, wait for that, and free it. Harmless on NULL. Not from a callback. */
void vmm_destroy(struct vmm *vm);

/*
 * Set an option of a new VM. Names and values are those of `vmm run`, without the dashes. A switch
 * takes "true", "false", or NULL for true. An unknown name gives -ENOENT.
 * "balloon-size" can be changed later too, if the guest has a balloon.
 */
int vmm_set_option(struct vmm *vm, const char *name, const char *value);

/* The options, from @index 0 until the name is NULL. The order can change between releases. */
const char *vmm_option_name(size_t index);
/* What its value is, such as "FILE"; NULL for a switch, or "[=WORD]" for one that also takes that.
 */
const char *vmm_option_argument(size_t index);
/* NULL if it is unset or off by default. */
const char *vmm_option_default(size_t index);
const char *vmm_option_help(size_t index);

enum vmm_log_level {
	VMM_LOG_WARNING = 1,
	VMM_LOG_INFO = 2
};

/*
 * Callbacks are set on a new VM. They run inside vmm_start() or on the VM's threads, perhaps
 * several at once, and the guest waits for them. The log callback may call only vmm_stop(); the
 * console callback may call anything but vmm_wait() and vmm_destroy().
 */
typedef void vmm_log_fn(void *opaque, enum vmm_log_level level, const char *message);
typedef void vmm_console_fn(void *opaque, const void *data, size_t size);

int vmm_set_log_callback(struct vmm *vm, vmm_log_fn *callback, void *opaque);
/* It gets the console's output, as does the file of the option "console". */
int vmm_set_console_callback(struct vmm *vm, vmm_console_fn *callback, void *opaque);

/* Load the guest and run it on threads of its own. On failure the VM is still new. */
int vmm_start(struct vmm *vm);
/* Ask a started VM to stop, as if its power were cut, and return at once. */
int vmm_stop(struct vmm *vm);
/* Wait until a started VM has stopped: 0, or -ETIMEDOUT after @timeout_ms unless that is -1. */
int vmm_wait(struct vmm *vm, int timeout_ms);
/* A descriptor that polls as readable once the VM has stopped. Do not read or close it. */
int vmm_fd(const struct vmm *vm);

/* Later releases may add reasons. */
enum vmm_stop_reason {
	VMM_STOP_NONE = 0, /* it has not stopped */
	VMM_STOP_POWEROFF = 1,
	VMM_STOP_REBOOT = 2,
	VMM_STOP_PANIC = 3,
	VMM_STOP_TIMEOUT = 4,	/* the option "timeout" */
	VMM_STOP_REQUESTED = 5, /* vmm_stop() */
	VMM_STOP_ERROR = 6
};

enum vmm_stop_reason vmm_get_stop_reason(const struct vmm *vm);
/* For VMM_STOP_ERROR, a message like those of vmm_error(); otherwise NULL. */
const char *vmm_get_stop_error(const struct vmm *vm);
/* Such as "poweroff". */
const char *vmm_stop_reason_name(enum vmm_stop_reason reason);

/* Type on the console of a started VM. Returns how many bytes there was room for. */
int vmm_console_input(struct vmm *vm, const void *data, size_t size);

/*
 * With the option "builtin-init", which is off unless you set it, the guest sees the host's files
 * and runs a command in this process's directory. The VM stops with VMM_STOP_POWEROFF when that has
 * ended and its output is written. See docs/commands.md.
 *
 * Set the command of a new VM. @argv ends with NULL, and is copied. Without one it is a shell.
 */
int vmm_set_command(struct vmm *vm, const char *const *argv);
/*
 * Set its standard streams; each is -1, for /dev/null, until then. vmm_start() copies the
 * descriptors, and never changes their flags or modes. The command gets a terminal, with the same
 * modes and size, for those that are one. Make @in raw after the start if it is one, and turn OPOST
 * off too if @out also is.
 * A guest without the built-in init writes its console to @out, unless the option "console" is set.
 */
int vmm_set_streams(struct vmm *vm, int in, int out, int err);

/*
 * These three give -ENOENT without the built-in init. Signal the command: -ESRCH until it starts.
 * SIGHUP, SIGINT, SIGQUIT and SIGTERM go to its process group, and limit the wait for a guest that
 * hangs or for output that nobody reads.
 */
int vmm_signal_command(struct vmm *vm, int signal);
int vmm_resize_terminal(struct vmm *vm, unsigned int rows, unsigned int columns);
/* Its status as from waitpid(); or -ESRCH until it starts, and -EINPROGRESS until it ends. */
int vmm_get_command_status(struct vmm *vm);

/* The counters, such as "pin.peak_bytes", from @index 0 until the name is NULL. */
const char *vmm_counter_name(size_t index);
/* An unknown name gives -ENOENT. */
int vmm_get_counter(struct vmm *vm, const char *name, uint64_t *value);

/*
 * What this host can do, as `vmm check` prints it: a list of findings, such as "host.kvm",
 * "kernel.spe" and "perf.mem". Releases may add findings, and not every host has each.
 */
struct vmm_check;

enum vmm_check_status {
	VMM_CHECK_UNKNOWN = 0,
	VMM_CHECK_NO = 1,
	VMM_CHECK_LIMITED = 2,
	VMM_CHECK_YES = 3
};

/*
 * Examine the host, and the file @kernel unless that is NULL. This creates VMs and starts helper
 * programs, but runs no guest. What is wrong is a finding, not a failure.
 */
int vmm_check_create(struct vmm_check **check, const char *kernel);
/* Harmless on NULL. It ends the life of the strings below. */
void vmm_check_destroy(struct vmm_check *check);

/* The findings, from @index 0 until the name is NULL. */
const char *vmm_check_name(const struct vmm_check *check, size_t index);
enum vmm_check_status vmm_check_status(const struct vmm_check *check, size_t index);
/* What was found. It can quote file names as they are. */
const char *vmm_check_detail(const struct vmm_check *check, size_t index);
/* What to do about it, or NULL. */
const char *vmm_check_cure(const struct vmm_check *check, size_t index);
/* Such as "limited". */
const char *vmm_check_status_name(enum vmm_check_status status);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
