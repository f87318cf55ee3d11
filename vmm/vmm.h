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
 * States. A VM is new until vmm_start() succeeds. From then on it counts as started: it is running
 * or paused, and in the end stopped. A stopped VM has no pins, no I/O in flight and no open
 * connections. It keeps its RAM, the locks on its disks, its sockets and its helper programs until
 * vmm_destroy().
 *
 * Errors. A function that returns int returns 0 on success, unless its comment says otherwise. On
 * failure it returns a negative errno, and vmm_error() explains it. These errors are common to all
 * functions, and the comments below do not repeat them:
 *
 *	-EBUSY     the function needs a new VM, and @vm has been started
 *	-ESRCH     the function needs a started VM, and @vm is new
 *	-EDEADLK   the function is marked [waits], and a callback of @vm has called it
 *	-ENOMEM    the host is out of memory
 *
 * Arguments. @vm is always a handle from vmm_create(). No pointer may be NULL unless the comment
 * allows it. The library copies the strings that it is given. An @opaque pointer is yours, and is
 * passed to your callback unchanged. A @timeout_ms of -1 waits for ever.
 *
 * The library never exits, prints unasked or installs a signal handler, and a process may have
 * many VMs. The library's threads block all asynchronous signals, and send each other SIGURG.
 *
 * Threads. Each function has a mark that says which threads may call it:
 *
 *	[any]      Any thread may call it at any time, even from a callback.
 *	[set-up]   One thread at a time may call it, on a new VM.
 *	[shared]   Any thread may call it once vmm_start() has returned. So may the console, MMIO
 *	           and sample callbacks.
 *	[waits]    Any thread may, once vmm_start() has returned, but no callback of that VM.
 *	[last]     No other call on that handle may overlap or follow it. No callback may call it.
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

/* Returns the version of the library, such as "1.0.0". */
const char *vmm_version(void); /* [any] */

/*
 * Returns the message of the last call that failed on this thread. Its first line says what failed
 * and why, and a second line may say what to do. It has no final newline. It can quote file names
 * and values as they are, control characters included. This thread's next call may overwrite it.
 */
const char *vmm_error(void); /* [any] */

/* Create a new VM with the default options, and store it in *@vm. On failure *@vm is NULL. */
int vmm_create(struct vmm **vm); /* [any] */

/* Stop @vm if it runs, wait until it has stopped, and free it. @vm may be NULL. */
void vmm_destroy(struct vmm *vm); /* [last] */

/* Options and devices */

/*
 * Set the option @name of a new VM to @value. Names and values are those of `vmm run`, without the
 * dashes. The library lacks the few options that the command carries out itself, such as
 * "api-sock"; vmm_option_name() lists those that it has. A switch takes "true" or "false", and a
 * NULL @value means true.
 *
 * Four options can also be changed on a started VM: "pin-limit", "hotmem-size", "balloon-size" and
 * "balloon-stats". A lower "pin-limit" has taken effect when the call returns. "balloon-stats"
 * cannot be changed to or from 0.
 *
 * On failure the option keeps its value. The errors are:
 *
 *	-ENOENT            there is no option @name
 *	-EINVAL, -ERANGE   @value is missing, malformed or out of range
 *	-E2BIG, -ENOSPC    @value lists too much, or adds one device too many
 *	-ENOTSUP           this architecture cannot have the option
 *	-ENODEV            the started VM has no balloon, or no buffer to pin
 */
int vmm_set_option(struct vmm *vm, const char *name,
		   const char *value); /* [set-up], or as above [shared] */

/*
 * Store the option @name in *@value as a number. A switch is 0 or 1, a size is in bytes, and a
 * duration is in nanoseconds. A choice among "a|b|c" is the position of the word, from 0. "pebs" is
 * 2 for the model. A started VM reports the values that it started with, including those that other
 * options implied. Returns -ENOENT if there is no such option, and -EINVAL if it is not a number.
 */
int vmm_get_option(const struct vmm *vm, const char *name,
		   uint64_t *value); /* [set-up], or [shared] */

/*
 * Give a new VM a device of @kind. @settings holds a key, its value, the next key and so on, and
 * ends with a NULL key. It may be NULL if there are no keys. Each value is taken as it is, so a
 * path needs no quoting. A NULL value means true.
 *
 *	vmm_add_device(vm, "disk", (const char *[]){ "file", path, "ro", "true", NULL });
 *
 * The keys mean what they mean in the options of the same kind:
 *
 *	"disk"      file, ro, rw, raw, serial, root, cache, io, bytes, ops, vhost-user, fd
 *	"pmem"      file, ro, root, bytes, ops
 *	"share"     dir, guest, ro, rw
 *	"net"       first one of user, tap and fd; then mac, mtu, metadata, queues, tcp, udp,
 *	            host-loopback, rx-bytes, rx-ops, tx-bytes, tx-ops
 *	"vsock"     path, cid
 *	"rng"       bytes, ops
 *	"balloon"   size, stats, deflate, reporting, hinting
 *	"hotmem"    total, size, block, slot
 *
 * A VM has at most one device of each of the last four kinds. A second call for such a kind
 * changes the keys that it names. Files are not opened until vmm_start().
 *
 * On failure the VM is as it was. Returns -ENODEV for an unknown @kind and -ENOENT for an unknown
 * key. A bad or missing value, or one device too many, gives the errors of vmm_set_option().
 */
int vmm_add_device(struct vmm *vm, const char *kind, const char *const *settings); /* [set-up] */

/*
 * Store the keys "dir" and "guest" of the share at @index, which counts from 0. *@guest is NULL if
 * the guest has the directory at its real path on the host. The strings last as long as the VM.
 * Returns -ENOENT past the last share.
 */
int vmm_get_share(const struct vmm *vm, size_t index, const char **dir,
		  const char **guest); /* [set-up], or [shared] */

/*
 * The next five functions describe the option at @index, which counts from 0. Past the last option
 * they all return NULL. The order of the options can change between releases.
 *
 * This one returns the option's name.
 */
const char *vmm_option_name(size_t index); /* [any] */

/*
 * Returns what the option's value looks like, such as "FILE". That is NULL for a switch, and
 * "[=WORD]" for a switch that also takes WORD.
 */
const char *vmm_option_argument(size_t index); /* [any] */

/* Returns the option's default value, or NULL if it is unset or off by default. */
const char *vmm_option_default(size_t index); /* [any] */

/* Returns the option's help text. */
const char *vmm_option_help(size_t index); /* [any] */

/* Returns one word that the option shares with related ones, such as "devices". */
const char *vmm_option_topic(size_t index); /* [any] */

/*
 * Read @text, such as "500ms" or "1m30s", as the options read a duration, and store it in *@ns in
 * nanoseconds. A bare number is seconds. Returns -EINVAL if @text is not a duration, and -ERANGE if
 * it is too long a time.
 */
int vmm_parse_duration(const char *text, uint64_t *ns); /* [any] */

/*
 * Callbacks
 *
 * Callbacks are set on a new VM, and a NULL @callback removes one. They run inside vmm_start() or
 * on the VM's threads, perhaps several at once, and the guest waits for them. The log, pin and
 * metadata callbacks run under locks, so they may call only functions that are marked [any].
 */

enum vmm_log_level {
	VMM_LOG_WARNING = 1,
	VMM_LOG_INFO = 2
};

/* @message has the same form as that of vmm_error(), and @level says how serious it is. */
typedef void vmm_log_fn(void *opaque, enum vmm_log_level level, const char *message);
/* The guest has written the @size bytes at @data to its console. */
typedef void vmm_console_fn(void *opaque, const void *data, size_t size);

/* Give the VM's warnings and notes to @callback. Without a callback they are dropped. */
int vmm_set_log_callback(struct vmm *vm, vmm_log_fn *callback, void *opaque); /* [set-up] */

/* Give the console's output to @callback. The file of the option "console" gets it as well. */
int vmm_set_console_callback(struct vmm *vm, vmm_console_fn *callback, void *opaque); /* [set-up] */

/* Starting and stopping */

/*
 * Load the guest of a new VM, and run it on threads of its own. On failure the VM is still new, and
 * can be changed and started again. The error is -EINVAL if the options do not fit together, and
 * otherwise that of the step that failed, such as opening a file or /dev/kvm.
 *
 * The options "sandbox" and "user" take effect here. They act on the whole process and for good,
 * even if the start then fails. A sandboxed process can start no other VM. It can open no files
 * either, unless the option "sandbox-files" is set. See docs/security.md.
 */
int vmm_start(struct vmm *vm); /* [set-up] */

/* Ask a started VM to stop, as if its power were cut. This returns without waiting for the stop. */
int vmm_stop(struct vmm *vm); /* [any] */

/*
 * Ask the guest of a started VM to shut down, and return without waiting. The guest may ignore the
 * request, and a paused guest hears it when it is resumed. A guest that obeys ends with
 * VMM_STOP_POWEROFF or VMM_STOP_REBOOT. docs/devices.md says which drivers it needs. The built-in
 * init does not listen for the request, so use vmm_signal_command() for such a guest.
 */
int vmm_request_shutdown(struct vmm *vm); /* [shared] */

/*
 * Ask the guest to shut down as vmm_request_shutdown() does, and cut its power if it still runs
 * after the time in the option "grace". The power is cut at once if "grace" is 0, if the VM is
 * paused, or if this function has been called before.
 */
int vmm_stop_gracefully(struct vmm *vm); /* [shared] */

/* Wait until a started VM has stopped. Returns -ETIMEDOUT if it has not after @timeout_ms. */
int vmm_wait(struct vmm *vm, int timeout_ms); /* [waits] */

/* Returns a descriptor that polls as readable once the VM has stopped. Do not read or close it. */
int vmm_fd(const struct vmm *vm); /* [any] */

/*
 * Hold the vCPUs out of the guest, and wait until they all have left it. Devices finish the
 * requests that they have taken. The guest's clocks and the option "timeout" run on. If a new VM is
 * paused, it starts paused, before its first instruction.
 *
 * A vCPU can be slow to pause if it is in a callback. After @timeout_ms this returns -ETIMEDOUT,
 * but the pause still goes ahead. It returns -ESHUTDOWN once the VM is stopping.
 */
int vmm_pause(struct vmm *vm, int timeout_ms); /* [set-up], or [waits] */

/*
 * Let a paused VM run again. On arm64, after a pause of more than 10 s, this takes up to 0.4 s to
 * bring the guest's clock up to date in steps. Returns -ESHUTDOWN once the VM is stopping.
 */
int vmm_resume(struct vmm *vm); /* [set-up], or [shared] */

enum vmm_state {
	VMM_STATE_NEW = 0,
	VMM_STATE_RUNNING = 1,
	VMM_STATE_PAUSED = 2,
	VMM_STATE_STOPPED = 3
};

/* Returns the state that the VM is in now. */
enum vmm_state vmm_get_state(const struct vmm *vm); /* [any] */

/* Later releases may add reasons. */
enum vmm_stop_reason {
	VMM_STOP_NONE = 0, /* the VM has not stopped */
	VMM_STOP_POWEROFF = 1,
	VMM_STOP_REBOOT = 2,
	VMM_STOP_PANIC = 3,
	VMM_STOP_TIMEOUT = 4,	/* the time in the option "timeout" has run out */
	VMM_STOP_REQUESTED = 5, /* vmm_stop() was called, or "grace" has run out */
	VMM_STOP_ERROR = 6
};

/* Returns why the VM has stopped, or VMM_STOP_NONE if it has not. */
enum vmm_stop_reason vmm_get_stop_reason(const struct vmm *vm); /* [any] */

/*
 * If the VM has stopped with VMM_STOP_ERROR, this returns a message like those of vmm_error(),
 * which lasts as long as the VM. Otherwise it returns NULL.
 */
const char *vmm_get_stop_error(const struct vmm *vm); /* [any] */

/* Returns the name of @reason, such as "poweroff". */
const char *vmm_stop_reason_name(enum vmm_stop_reason reason); /* [any] */

/* Snapshots */

/*
 * Save a started VM in the file @path. Its RAM goes into the file @memory_path, or into @path too
 * if @memory_path is NULL. The guest stands still while RAM is copied, and is then running or
 * paused as it was before. @note is text of your own, such as the state of your devices, and may be
 * NULL.
 *
 * The contents of the writable disks are kept beside the RAM, so the snapshot can be restored
 * whatever the guest writes later. Unless the file system can share their blocks, they are copied
 * while the guest stands still. Every disk is read once, for a checksum.
 *
 * To go on from the snapshot, set the option "restore" of a new VM, and start that VM. See
 * docs/snapshots.md.
 *
 * On failure the files are as they were, and the VM goes on. Besides the errors of writing a file,
 * there are these:
 *
 *	-ETIMEDOUT   the vCPUs did not stand still within @timeout_ms
 *	-ESHUTDOWN   the VM is stopping
 *	-ENOTSUP     the VM has a share or the built-in init, which cannot be saved
 *	-EPERM       the VM has the option "sandbox" without "sandbox-files"
 *	-EBUSY       a path names a file that is in use, such as one of the VM's disks
 *	-E2BIG       @note is longer than 1 MiB
 */
int vmm_save_snapshot(struct vmm *vm, const char *path, const char *memory_path, const char *note,
		      int timeout_ms); /* [waits] */

/*
 * Save a VM as vmm_save_snapshot() does, with the same arguments and errors, but keep only the
 * checksums of its disks. Pause the VM first. Then stop it, or copy its disks before it goes on,
 * since a restore refuses a disk that holds anything else.
 */
int vmm_save_snapshot_without_disks(struct vmm *vm, const char *path, const char *memory_path,
				    const char *note, int timeout_ms); /* [waits] */

enum vmm_snapshot_flag {
	VMM_SNAPSHOT_DIFF = 1,	 /* write only the pages that have changed */
	VMM_SNAPSHOT_NO_SYNC = 2 /* do not wait for the storage */
};

/*
 * Save a VM as vmm_save_snapshot_without_disks() does, in the two files that Firecracker's tools
 * expect. @flags is a sum of enum vmm_snapshot_flag.
 *
 * With VMM_SNAPSHOT_DIFF, @memory_path gets the pages that have changed since the last snapshot in
 * two files, or else since the start, and holes for the others. If it is a file of the size of the
 * RAM already, the pages are merged into it. The option "track-dirty-pages" makes this quick.
 *
 * A file that is merged into, has another hard link or is a mount point is written in place. A
 * lack of space leaves it as it was, but a crash or a failure of the storage does not. See
 * docs/snapshots.md. Returns -EINVAL for an unknown flag, and for a diff in one file.
 */
int vmm_save_snapshot_pair(struct vmm *vm, const char *path, const char *memory_path,
			   const char *note, unsigned int flags, int timeout_ms); /* [waits] */

/*
 * Check the snapshot in the file @path, and store a copy of its note in *@note, which you free().
 * *@note is NULL if the snapshot has no note, and on failure. This fails if the file cannot be
 * read, is damaged, or comes from a later release.
 */
int vmm_read_snapshot_note(const char *path, char **note); /* [any] */

/* The console, and commands */

/*
 * Type the @size bytes at @data on the console of a started VM. Returns how many of them there was
 * room for, which may be 0.
 */
int vmm_console_input(struct vmm *vm, const void *data, size_t size); /* [shared] */

/*
 * Set the command that a new VM runs. @argv ends with NULL. Without a command, the guest runs a
 * shell.
 *
 * A command needs the option "builtin-init", which is off unless you set it. The guest then sees
 * the host's files, or those of the option "root", and runs the command in this process's working
 * directory. The VM stops with VMM_STOP_POWEROFF when the command has ended and its output is
 * written. See docs/commands.md.
 *
 * The files that the command writes under its working directory are kept in the option "out", or
 * else in a new directory. The option "discard" throws them away.
 */
int vmm_set_command(struct vmm *vm, const char *const *argv); /* [set-up] */

/*
 * Make the descriptors @in, @out and @err the standard streams of a new VM's command. A descriptor
 * of -1 stands for /dev/null, which is the default. Returns -EBADF if a descriptor is not open.
 * vmm_start() duplicates the descriptors, and never changes their flags or modes.
 *
 * For each descriptor that is a terminal, the command gets a terminal with the same modes and size.
 * If @in is a terminal, make it raw after the start. If @out is one as well, turn its OPOST off.
 *
 * A guest without the built-in init writes its console to @out, unless the option "console" is set.
 */
int vmm_set_streams(struct vmm *vm, int in, int out, int err); /* [set-up] */

/*
 * Send @signal to the command of a started VM. SIGHUP, SIGINT, SIGQUIT and SIGTERM go to the
 * command's process group. After one of these four, the VM waits only a limited time for a guest
 * that hangs, or for output that nobody reads.
 *
 * Returns -ENOENT if the guest does not have the built-in init, -ESRCH if the command has not
 * started yet, and -EINVAL if there is no such signal.
 */
int vmm_signal_command(struct vmm *vm, int signal); /* [shared] */

/*
 * Tell the command that its terminal now has @rows and @columns. Returns -ENOENT if the guest does
 * not have the built-in init, and -ERANGE if either number is above 65535.
 */
int vmm_resize_terminal(struct vmm *vm, unsigned int rows, unsigned int columns); /* [shared] */

/*
 * Returns the command's status, in the form that waitpid() gives. Returns -ENOENT if the guest does
 * not have the built-in init, -ESRCH until the command starts, and -EINPROGRESS until it ends.
 */
int vmm_get_command_status(struct vmm *vm); /* [shared] */

/*
 * Returns the directory that the command's files have been kept in, or NULL if none were. The
 * string lasts as long as the VM.
 */
const char *vmm_get_kept_directory(struct vmm *vm); /* [shared] */

/*
 * Returns the newest profile of perf's that the command has left in that directory or in the option
 * "out", as a path inside it. Returns NULL if there is none, or until the command has ended. The
 * guest chooses this text, and the string lasts as long as the VM.
 */
const char *vmm_get_kept_profile(struct vmm *vm); /* [shared] */

/*
 * Further commands
 *
 * A guest with the built-in init and the option "exec" can run commands beside its own. The VM
 * hands out a ticket for each, and whoever holds the ticket runs the command: this process, or
 * another that has got the descriptor over a Unix socket. That process needs new threads, so it
 * cannot be in the sandbox. Only one thread at a time may use a handle. See docs/commands.md.
 */
struct vmm_exec;

/*
 * Returns a ticket, which is a descriptor that you close. In the sandbox this needs the option
 * "sandbox-files". The errors are:
 *
 *	-ENOENT      the guest does not have the built-in init
 *	-EPERM       the VM lacks one of those two options
 *	-EMFILE      32 tickets are in use
 *	-ESHUTDOWN   the VM has stopped
 */
int vmm_open_exec(struct vmm *vm); /* [waits] */

/*
 * Use up @ticket to run @argv, and store a handle in *@exec, which is NULL on failure. The command
 * starts in the directory and with the environment of the guest's own, once that has started.
 *
 * If @argv is NULL or empty, a shell runs. Each string of @env, which may be NULL too, is as a
 * value of the option "env". Both lists end with NULL. The three @streams are as those of
 * vmm_set_streams(). Returns -EPROTO if another release of the library has issued the ticket.
 */
int vmm_exec_create(struct vmm_exec **exec, int ticket, const char *const *argv,
		    const char *const *env, const int streams[3]); /* [any] */

/*
 * Serve the command until it has ended and its output is written, and return its status in the form
 * that waitpid() gives. Returns -ETIMEDOUT if that is not so after @timeout_ms, -ECONNRESET if the
 * guest ends first, and -EIO if the guest or one of the streams fails.
 */
int vmm_exec_wait(struct vmm_exec *exec, int timeout_ms); /* [any] */

/* Returns a descriptor that polls as readable when vmm_exec_wait() has work. Do not close it. */
int vmm_exec_fd(const struct vmm_exec *exec); /* [any] */

/*
 * These two are as vmm_signal_command() and vmm_resize_terminal(). A @signal of 0 only asks whether
 * vmm_exec_wait() has seen the command start.
 */
int vmm_exec_signal(struct vmm_exec *exec, int signal);				     /* [any] */
int vmm_exec_resize(struct vmm_exec *exec, unsigned int rows, unsigned int columns); /* [any] */

/* Free @exec, which may be NULL. A command that still runs gets SIGHUP, and loses its streams. */
void vmm_exec_destroy(struct vmm_exec *exec); /* [last] */

/* Counters */

/*
 * Returns the name of the counter at @index, such as "pin.peak_bytes". @index counts from 0, and
 * the name is NULL past the last counter.
 */
const char *vmm_counter_name(size_t index); /* [any] */

/*
 * Store the counter @name in *@value. Returns -ENOENT if there is no such counter.
 *
 * A counter such as "disk.read_bytes" is the sum over all devices of its kind. One device's share
 * is called "disk0.read_bytes". The guest's own figures, such as "memory.free_memory", give
 * -ENODATA until the guest has reported them. vmm_counter_name() lists neither the shares nor those
 * figures. See docs/devices.md.
 */
int vmm_get_counter(struct vmm *vm, const char *name, uint64_t *value); /* [shared] */

enum vmm_vcpu_field {
	VMM_VCPU_THREAD = 0, /* the ID of the vCPU's thread, as from gettid() */
	VMM_VCPU_CPU_NS = 1, /* that thread's CPU time, inside the guest and outside */
	VMM_VCPU_HAS_PMU = 2 /* 1 if the guest can use the host's performance counters */
};

/*
 * Store @field of the vCPU at @index of a started VM in *@value. @index counts from 0. Returns
 * -ENOENT past the last vCPU, and -EINVAL for a field that this release does not know.
 * VMM_VCPU_CPU_NS gives -ESHUTDOWN once the VM is stopping.
 */
int vmm_get_vcpu(struct vmm *vm, size_t index, enum vmm_vcpu_field field,
		 uint64_t *value); /* [shared] */

/* KVM's running total @name, such as "exits", has reached @value. */
typedef void vmm_kvm_stat_fn(void *opaque, const char *name, uint64_t value);

/*
 * Call @callback, on this thread, for each running total that KVM keeps for the vCPU at @index. The
 * names are the host kernel's, and depend on its version and architecture. Returns -ENOENT past the
 * last vCPU, and -ENOTSUP on a host before Linux 5.14.
 *
 * The first call holds the vCPUs still for a moment. It returns -ETIMEDOUT if they do not stand
 * still within 5 s, and -ESHUTDOWN if the VM is stopping.
 */
int vmm_list_kvm_stats(struct vmm *vm, size_t index, vmm_kvm_stat_fn *callback,
		       void *opaque); /* [waits] */

/* Devices while the VM runs */

/*
 * Change @setting of @device to @value, in a started VM. The devices of a kind count from 0, in the
 * order in which they were added. These settings can change:
 *
 *	"disk0"     "file" is a path, taken as it is; "bytes" and "ops" are each a RATE
 *	"net0"      "rx-bytes", "rx-ops", "tx-bytes" and "tx-ops" are each a RATE
 *	"pmem0"     "bytes" and "ops" are each a RATE
 *	"rng"       "bytes" and "ops" are each a RATE
 *	"balloon"   "size" and "stats" are as the options "balloon-size" and "balloon-stats";
 *	            "hint" is "run", "hold" or "stop", for free page hinting
 *	"hotmem"    "size" is as the option "hotmem-size"
 *
 * A RATE is AMOUNT/DURATION[+BURST], such as "1048576/100ms+0", or "0" for no limit. See
 * docs/limits.md. For a new "file", the call waits for the requests that are in flight, and then
 * tells the guest the new size. In the sandbox that needs the option "sandbox-files".
 *
 * On failure nothing has changed. Besides the errors of opening a file, there are these:
 *
 *	-ENODEV            the VM has no such @device
 *	-ENOENT            the device has no such @setting, or that setting cannot change
 *	-EINVAL, -ERANGE   @value is missing, malformed or out of range
 *	-ETIMEDOUT         the disk's old file has not finished its requests within 10 s
 */
int vmm_update_device(struct vmm *vm, const char *device, const char *setting,
		      const char *value); /* [waits] */

/*
 * Add a disk, a pmem or a tap to a started VM that has the option "hotplug". @device is the name
 * that it gets, such as "disk1", and the devices of its kind from there on move up by one.
 * @settings are those of vmm_add_device(). The guest finds the device when it next scans its PCI
 * bus. In the sandbox this needs the option "sandbox-files". See docs/devices.md.
 *
 * On failure nothing has changed. Besides the errors of vmm_add_device() and of opening a file,
 * there are these:
 *
 *	-ENOTSUP     the VM has no "hotplug" or no PCI, or the kind cannot come and go
 *	-ENODEV      @device is not the name of a device, nor of the next one of a kind
 *	-ETIMEDOUT   the vCPUs did not stand still within 5 s
 *	-ESHUTDOWN   the VM is stopping
 */
int vmm_plug_device(struct vmm *vm, const char *device, const char *const *settings); /* [waits] */

/*
 * Remove @device from such a VM, and close its file. The later devices of its kind move down by
 * one. The guest should have removed it from its PCI bus first. If its driver still has a disk or a
 * pmem that it can write to, this returns -EBUSY, unless @force is other than 0. The other errors
 * are those of vmm_plug_device().
 */
int vmm_unplug_device(struct vmm *vm, const char *device, int force); /* [waits] */

#define VMM_METADATA_MAX_RECEIVED 8192

/*
 * The @size bytes at @received are all that one connection has sent and that no earlier call has
 * used. There are at most VMM_METADATA_MAX_RECEIVED of them. Return how many you have used. Return
 * 0 to wait for more, if there is room for more, or -1 to close the connection. To answer, point
 * *@reply at memory from malloc(), which the library frees, and store its size in *@reply_size.
 */
typedef int vmm_metadata_fn(void *opaque, const char *received, size_t size, char **reply,
			    size_t *reply_size);

/*
 * Let @callback serve the guest's TCP connections to port 80 of the address in a network
 * interface's key "metadata". See docs/metadata.md.
 */
int vmm_set_metadata_callback(struct vmm *vm, vmm_metadata_fn *callback,
			      void *opaque); /* [set-up] */

/* Guest memory, and devices of your own */

/*
 * These two copy @size bytes between @data and the RAM of a started VM, at the guest-physical
 * @address. They work even after the VM has stopped. Unless the VM is paused, the guest can change
 * the bytes during the copy. They return -EFAULT unless one part of RAM holds all the bytes.
 */
int vmm_read_memory(struct vmm *vm, uint64_t address, void *data, size_t size); /* [shared] */
int vmm_write_memory(struct vmm *vm, uint64_t address, const void *data,
		     size_t size); /* [shared] */

/*
 * Store the guest-physical start and the length of one part of a started VM's RAM in *@address and
 * *@size. @index counts from 0, in the order of the addresses. Returns -ENOENT past the last part.
 */
int vmm_get_ram(struct vmm *vm, size_t index, uint64_t *address, uint64_t *size); /* [shared] */

/*
 * The guest reads or writes @size bytes, from 1 to 8, at @offset into your device. The value that
 * you return, and the @value that it writes, are those bytes as a little-endian number.
 */
typedef uint64_t vmm_mmio_read_fn(void *opaque, uint64_t offset, unsigned int size);
typedef void vmm_mmio_write_fn(void *opaque, uint64_t offset, unsigned int size, uint64_t value);

/*
 * Store the start and the length of the MMIO window in *@address and *@size. That is the range of
 * guest-physical addresses that is kept for your devices. It depends on the architecture.
 */
void vmm_get_mmio_window(uint64_t *address, uint64_t *size); /* [any] */

/*
 * Give a new VM a device of @size bytes at @address. If @on_read is NULL the device reads as 0, and
 * if @on_write is NULL it ignores writes. The guest's firmware tables do not describe the device.
 *
 * Returns -EINVAL if the device is empty or not inside the MMIO window, -EEXIST if it overlaps
 * another, and -ENOSPC if the VM has 32 such devices already.
 */
int vmm_add_mmio(struct vmm *vm, uint64_t address, uint64_t size, vmm_mmio_read_fn *on_read,
		 vmm_mmio_write_fn *on_write, void *opaque); /* [set-up] */

/*
 * Give a new VM an interrupt line for your devices, and return the number that the guest knows it
 * by: an INTID of the GIC, from 96 up, or a pin of the I/O APIC, from 23 down. Returns -ENOSPC if
 * the VM has 8 already. So does vmm_start(), if the virtio devices need that pin.
 */
int vmm_add_interrupt(struct vmm *vm); /* [set-up] */

/*
 * Raise the line @number of a started VM if @level is not 0, and otherwise lower it. For an edge,
 * do both. Returns -ENOENT unless vmm_add_interrupt() has returned @number.
 */
int vmm_set_interrupt(struct vmm *vm, int number, int level); /* [shared] */

/*
 * Looking into a guest
 *
 * These need a started VM, which may have stopped since. One that runs stands still for the call,
 * so pause it if several calls must agree. @vcpu counts from 0. Besides their own errors they
 * return -ENOENT if there is no such @vcpu, -ESHUTDOWN while the VM is on its way to a stop, and
 * -ETIMEDOUT if the vCPUs have not stood still within 5 s. See docs/debugging.md.
 */

/* Returns the name of the register at @index, such as "pc" or "rip", or NULL past the last. */
const char *vmm_register_name(size_t index); /* [any] */

/* Returns how many bytes the register @name has, which is at most 16, or 0 if there is none. */
size_t vmm_register_size(const char *name); /* [any] */

/*
 * These two copy the register @name to or from the little-endian number of @size bytes at @value.
 * They return -ENOENT if there is no such register, and -EINVAL if it is wider than @size or KVM
 * refuses the value. In the sandbox, a change gives -EPERM without vmm_enable_debug().
 */
int vmm_get_register(struct vmm *vm, size_t vcpu, const char *name, void *value,
		     size_t size); /* [waits] */
int vmm_set_register(struct vmm *vm, size_t vcpu, const char *name, const void *value,
		     size_t size); /* [waits] */

/*
 * Translate the virtual @address as @vcpu would, whatever the page's permissions, and store the
 * result, which vmm_read_memory() takes, in *@physical. Returns -EFAULT if it leads to no RAM.
 */
int vmm_translate(struct vmm *vm, size_t vcpu, uint64_t address, uint64_t *physical); /* [waits] */

/*
 * Store the virtual address at which the guest's Linux starts in *@start, and how far KASLR has
 * moved it in *@offset. Returns -ENODATA if that is not known, as early in a boot.
 */
int vmm_find_kernel(struct vmm *vm, uint64_t *start, uint64_t *offset); /* [waits] */

/*
 * Write the guest's RAM and registers to the file @path, as an ELF core. The guest stands still
 * while RAM is copied. On failure the file is as it was. The errors are those of
 * vmm_save_snapshot(), but any VM can be dumped.
 */
int vmm_save_dump(struct vmm *vm, const char *path, int timeout_ms); /* [waits] */

/*
 * Send a break and then @key, a letter or a digit, on the serial console. Linux takes that for
 * SysRq. Returns -EINVAL for a @key that does not print, and -EAGAIN if 16 keys are waiting.
 */
int vmm_send_sysrq(struct vmm *vm, char key); /* [shared] */

/* Send @vcpu a non-maskable interrupt. On arm64 that is an SError, at which Linux panics. */
int vmm_send_nmi(struct vmm *vm, size_t vcpu); /* [waits] */

/*
 * Debugging
 *
 * When one vCPU stops for the debugger, all do. The VM then counts as paused, but it is
 * vmm_debug_resume() that ends this pause, and vmm_resume() does not. The functions after the first
 * return -EINVAL if that was not called, and -ESHUTDOWN once the VM is stopping. They also have the
 * errors of the section above.
 */

/*
 * Give a new VM a debugger. It will stop before its first instruction, and when its guest panics.
 * Unless the option "cmdline" is set, Linux is told to do without what hinders a debugger.
 */
int vmm_enable_debug(struct vmm *vm); /* [set-up] */

enum vmm_breakpoint {
	VMM_BREAK_SOFTWARE =
		0, /* a trap in memory; or if the address is not mapped, the next kind */
	VMM_BREAK_HARDWARE = 1,
	VMM_WATCH_WRITE = 2, /* these stop before the access on arm64, and after it on x86-64 */
	VMM_WATCH_READ = 3,
	VMM_WATCH_ACCESS = 4
};

/*
 * Stop any vCPU that executes the virtual @address, or that uses any of the @size bytes there.
 * Only a watchpoint has a @size. A software breakpoint goes where the tables of @vcpu lead now.
 * To add one that exists changes nothing. The errors are:
 *
 *	-EINVAL    @kind is unknown, @size is 0, or no instruction can start at @address
 *	-ENOSPC    the CPU has too few debug registers, or the VM has 1,024 breakpoints
 *	-ENOTSUP   @kind is VMM_WATCH_READ, on x86-64
 */
int vmm_add_breakpoint(struct vmm *vm, size_t vcpu, enum vmm_breakpoint kind, uint64_t address,
		       uint64_t size); /* [waits] */

/* Remove a breakpoint or a watchpoint. Returns -ENOENT unless it was added with these values. */
int vmm_remove_breakpoint(struct vmm *vm, enum vmm_breakpoint kind, uint64_t address,
			  uint64_t size); /* [waits] */

/* Remove them all. */
int vmm_clear_breakpoints(struct vmm *vm); /* [waits] */

/* Later releases may add events. */
enum vmm_debug_event {
	VMM_DEBUG_BREAKPOINT = 1,
	VMM_DEBUG_WATCHPOINT = 2,
	VMM_DEBUG_STEP = 3,
	VMM_DEBUG_INTERRUPT = 4, /* by vmm_debug_interrupt(), or at the start */
	VMM_DEBUG_PANIC = 5	 /* the VM stops when you resume it */
};

/*
 * Wait until the guest has stopped for the debugger, and return why, as an enum vmm_debug_event.
 * Store which vCPU it was in *@vcpu. For a breakpoint or a watchpoint, also store what it was added
 * with in *@kind and *@address, either of which may be NULL. Returns -ETIMEDOUT if the guest still
 * runs after @timeout_ms. Until the next resume, memory shows none of the software breakpoints.
 */
int vmm_debug_wait(struct vmm *vm, size_t *vcpu, enum vmm_breakpoint *kind, uint64_t *address,
		   int timeout_ms); /* [waits] */

/*
 * Returns a descriptor that polls as readable while the guest is stopped for the debugger, or -1 if
 * the VM has none. Do not read or close it.
 */
int vmm_debug_fd(const struct vmm *vm); /* [any] */

/* Ask the guest to stop for the debugger, and return without waiting. */
int vmm_debug_interrupt(struct vmm *vm); /* [shared] */

#define VMM_RESUME_STEP	 1U /* @vcpu executes one instruction, and takes no interrupt before it */
#define VMM_RESUME_ALONE 2U /* the other vCPUs stay where they are */

/*
 * Let the guest go on, as @flags say, and return without waiting. A vCPU that is at a breakpoint
 * meets it again at once. To get past it, remove it, step that vCPU alone, and add it again.
 */
int vmm_debug_resume(struct vmm *vm, size_t vcpu, unsigned int flags); /* [waits] */

/* Running a guest again and again from one point. See docs/rewind.md. */

/*
 * Give a new VM a doorbell, which is a register of 8 bytes at @address. The guest rings by writing
 * to it, and that pauses the VM. The errors are those of vmm_add_mmio().
 */
int vmm_add_doorbell(struct vmm *vm, uint64_t address); /* [set-up] */

/*
 * Let the guest run until it rings its doorbell, and leave the VM paused. Returns 0, and stores
 * what the guest wrote in *@value unless @value is NULL. Returns -ETIMEDOUT if the guest has not
 * rung after @timeout_ms, and -ESHUTDOWN once the VM is stopping.
 *
 * If the VM has a checkpoint, a guest that ends is paused too. This then returns its
 * vmm_stop_reason, which is positive, and vmm_error() explains a VMM_STOP_ERROR. The VM stops if
 * you resume it without a rewind.
 */
int vmm_run_to_doorbell(struct vmm *vm, uint64_t *value, int timeout_ms); /* [waits] */

/*
 * Make a new VM log the pages that it writes, as vmm_checkpoint() and vmm_rewind() need. All of its
 * disks have to be read-only.
 */
int vmm_enable_rewind(struct vmm *vm); /* [set-up] */

/*
 * Remember the state of a started VM as its checkpoint, which replaces any earlier one. The VM is
 * then running or paused as it was before. Returns -EINVAL if vmm_enable_rewind() was not called,
 * and -ESHUTDOWN if the guest has ended. On failure the earlier checkpoint is kept.
 */
int vmm_checkpoint(struct vmm *vm); /* [waits] */

/*
 * Put the VM back to its checkpoint. It is then running or paused as it was before this call.
 * Returns how many pages of 4 KiB had to be put back, -ENOENT if there is no checkpoint, and
 * -ESHUTDOWN once the VM is stopping. If the rewind fails halfway, the VM stops with
 * VMM_STOP_ERROR.
 */
int vmm_rewind(struct vmm *vm); /* [waits] */

/*
 * Pins
 *
 * A pin is the window of one profiling buffer, with the page tables above it. SPE has one pin for
 * each vCPU, and PEBS has two. There are none if the option "pin" is "all" or "off". A handle is
 * valid only inside the callback that gets it.
 */
struct vmm_pin;

enum vmm_pin_field {
	VMM_PIN_VCPU = 0,	    /* the index of the vCPU that the buffer belongs to */
	VMM_PIN_ADDRESS = 1,	    /* the guest-virtual start of the window */
	VMM_PIN_SIZE = 2,	    /* the length of the window */
	VMM_PIN_BYTES = 3,	    /* host memory; a page that two pins share counts in both */
	VMM_PIN_PREVIOUS_BYTES = 4, /* VMM_PIN_BYTES at this pin's previous event */
	VMM_PIN_ACTIVE = 5	    /* 1 while the guest has the buffer enabled */
};

/* Returns @field of @pin, or 0 for a field that this release does not know. */
uint64_t vmm_pin_get(const struct vmm_pin *pin, enum vmm_pin_field field); /* [any] */

typedef int vmm_pin_fn(void *opaque, const struct vmm_pin *pin);

/*
 * Call @callback, on this thread, for each pin of a started VM. If @callback returns other than 0,
 * this stops and returns that value.
 */
int vmm_list_pins(struct vmm *vm, vmm_pin_fn *callback, void *opaque); /* [shared] */

/* Later releases may add events. After a release or a refusal, VMM_PIN_BYTES is 0. */
enum vmm_pin_event {
	VMM_PIN_EVENT_PIN = 1,
	VMM_PIN_EVENT_SLIDE = 2,
	VMM_PIN_EVENT_RELEASE = 3,
	VMM_PIN_EVENT_REFUSAL = 4
};

/* @event has just happened to @pin. */
typedef void vmm_pin_event_fn(void *opaque, enum vmm_pin_event event, const struct vmm_pin *pin);

/*
 * Tell @callback of each change to a pin, once the change is made. The last events come before the
 * VM counts as stopped.
 */
int vmm_set_pin_event_callback(struct vmm *vm, vmm_pin_event_fn *callback,
			       void *opaque); /* [set-up] */

/*
 * Ask @callback before each pin or slide that the VM's own budget allows. It returns 0 to agree. If
 * it disagrees, or the host cannot pin that much, it is asked again about a window of half the
 * size, down to 64 KiB. After that the guest is refused. The pin's next event tells the outcome.
 * @callback is not asked when the guest enables a buffer that is pinned already.
 */
int vmm_set_pin_policy_callback(struct vmm *vm, vmm_pin_fn *callback, void *opaque); /* [set-up] */

/*
 * Samples
 *
 * A sample is what one vCPU was doing at one moment. Taking samples needs no PMU, no privilege and
 * nothing in the guest. A handle is valid only inside the callback that gets it, which runs on that
 * vCPU's thread. The library keeps no samples. See docs/profiling.md.
 */
struct vmm_sample;

typedef void vmm_sample_fn(void *opaque, const struct vmm_sample *sample);

#define VMM_SAMPLE_MAX_HERTZ 1000

/* Give each sample to @callback. This costs nothing until a frequency is set. */
int vmm_set_sample_callback(struct vmm *vm, vmm_sample_fn *callback, void *opaque); /* [set-up] */

/*
 * Sample each vCPU @hertz times a second, except while the VM is paused. A @hertz of 0 ends the
 * sampling, but a sample that is being taken still arrives. Returns -ERANGE if @hertz is above
 * VMM_SAMPLE_MAX_HERTZ, and -ENOENT if the VM has no sample callback.
 */
int vmm_set_sample_frequency(struct vmm *vm, unsigned int hertz); /* [set-up], or [shared] */

/*
 * Unless @on is 0, also sample a vCPU whenever a descriptor sends SIGURG to its thread. To sample
 * on a hardware event, open a perf event with exclude_host on VMM_VCPU_THREAD, and give it O_ASYNC,
 * F_SETSIG and F_SETOWN_EX. Another process may do that. Returns -ENOENT if the VM has no sample
 * callback.
 */
int vmm_set_sample_on_signal(struct vmm *vm, int on); /* [set-up], or [shared] */

enum vmm_sample_mode {
	VMM_SAMPLE_MODE_USER = 0,
	VMM_SAMPLE_MODE_KERNEL = 1,
	VMM_SAMPLE_MODE_IDLE = 2 /* the vCPU waits for an interrupt, or is powered off */
};

enum vmm_sample_field {
	VMM_SAMPLE_VCPU = 0,	      /* the index of the vCPU */
	VMM_SAMPLE_MODE = 1,	      /* an enum vmm_sample_mode */
	VMM_SAMPLE_ADDRESS_SPACE = 2, /* the address in CR3 or TTBR0_EL1 */
	/*
	 * The return address in LR or at the top of the stack, or 0. If the sampled function has
	 * made no frame, the stack lacks its caller, and this address names that caller. Ignore it
	 * if it lies in the sampled function itself.
	 */
	VMM_SAMPLE_LINK = 3,
	VMM_SAMPLE_MACHINE = 4, /* the EM_* of <elf.h> for the code that runs, such as EM_386 */
	VMM_SAMPLE_PAGING = 5,	/* CR4 or TCR_EL1, for vmm_walk_tables() */
	/*
	 * The virtual address in VBAR_EL1, or that of x86-64's handler of page faults, or 0. It
	 * leads to the guest's kernel even while a program runs.
	 */
	VMM_SAMPLE_VECTORS = 6
};

/* Returns @field of @sample, or 0 for a field that this release does not know. */
uint64_t vmm_sample_get(const struct vmm_sample *sample, enum vmm_sample_field field); /* [any] */

/*
 * Point *@addresses at the stack of @sample: first the PC, then the return addresses that frame
 * pointers lead to. Returns how many addresses there are, which is at least 1.
 */
size_t vmm_sample_stack(const struct vmm_sample *sample, const uint64_t **addresses); /* [any] */

/*
 * Translate the virtual @address as the vCPU of @sample would, and store the result, which
 * vmm_read_memory() takes, in *@physical. Returns -EFAULT if the guest has no RAM at @address.
 */
int vmm_sample_translate(const struct vmm_sample *sample, uint64_t address,
			 uint64_t *physical); /* [any] */

/*
 * Store a general register of @sample in *@value. @number is the register's in DWARF: 0 to 15 on
 * x86-64, and 0 to 31 on arm64, where 31 is the stack pointer. Returns -ENOENT for any other.
 */
int vmm_sample_register(const struct vmm_sample *sample, unsigned int number,
			uint64_t *value); /* [any] */

/*
 * Translate the virtual @address through the 64-bit page tables of a started VM whose top level is
 * at the guest-physical address @table, and store the result in *@physical. @paging says what
 * format they have, as VMM_SAMPLE_PAGING gives it. No vCPU has to be using them, and none is held
 * up. Returns -EFAULT if they do not lead to RAM.
 */
int vmm_walk_tables(struct vmm *vm, uint64_t paging, uint64_t table, uint64_t address,
		    uint64_t *physical); /* [shared] */

/*
 * Checking the host
 *
 * A check says what this host can do, as `vmm check` prints it. It is a list of findings, such as
 * "host.kvm", "kernel.spe" and "perf.mem". Releases may add findings, and not every host has each.
 */
struct vmm_check;

enum vmm_check_status {
	VMM_CHECK_UNKNOWN = 0,
	VMM_CHECK_NO = 1,
	VMM_CHECK_LIMITED = 2,
	VMM_CHECK_YES = 3
};

/*
 * Examine the host and the file @kernel, which may be NULL, and store the findings in *@check. This
 * creates VMs and starts helper programs, but runs no guest. Whatever is wrong with the host is a
 * finding, so the only error is -ENOMEM.
 */
int vmm_check_create(struct vmm_check **check, const char *kernel); /* [any] */

/* Free @check, and with it the strings that its findings have returned. @check may be NULL. */
void vmm_check_destroy(struct vmm_check *check); /* [last] */

/*
 * The next four functions describe the finding at @index of @check, which counts from 0.
 *
 * This one returns the finding's name, or NULL past the last finding.
 */
const char *vmm_check_name(const struct vmm_check *check, size_t index); /* [any] */

/* Returns whether the thing that the finding is about works. */
enum vmm_check_status vmm_check_status(const struct vmm_check *check, size_t index); /* [any] */

/* Returns what was found. The text can quote file names as they are. */
const char *vmm_check_detail(const struct vmm_check *check, size_t index); /* [any] */

/* Returns what to do about the finding, or NULL if there is nothing to do. */
const char *vmm_check_cure(const struct vmm_check *check, size_t index); /* [any] */

/* Returns the name of @status, such as "limited". */
const char *vmm_check_status_name(enum vmm_check_status status); /* [any] */

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
