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
 * A VM is new, then running or paused, then stopped. A function that returns int gives a negative
 * errno on failure, and vmm_error() explains it. One that needs a new VM fails with -EBUSY later;
 * one that needs a started VM fails with -ESRCH earlier.
 *
 * A stopped VM has no pins, no I/O in flight and no open connections. It keeps its RAM, the locks
 * on its disks, its sockets and its helper programs until vmm_destroy().
 *
 * The library never exits, prints unasked or installs a signal handler, and a process may have
 * many VMs. Its threads block all asynchronous signals, and send each other SIGURG.
 *
 * Each function has a mark that says which threads may call it:
 *
 *	[any]      any thread at any time, even a callback of any kind
 *	[set-up]   one thread at a time, on a new VM
 *	[shared]   any thread once vmm_start() has returned, and console, MMIO, sample callbacks
 *	[waits]    any thread once vmm_start() has returned, but no callback of that VM: -EDEADLK
 *	[last]     no other call on that handle may overlap or follow it; no callback may make it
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

/* Such as "1.0.0". */
const char *vmm_version(void); /* [any] */

/*
 * Why the last call on this thread failed. The first line says what failed and why; a second may
 * say what to do. There is no final newline. It can quote file names and values as they are.
 */
const char *vmm_error(void); /* [any] */

/* On failure *@vm is NULL. */
int vmm_create(struct vmm **vm); /* [any] */
/* Stop the VM if it runs, wait for that, and free it. Harmless on NULL. */
void vmm_destroy(struct vmm *vm); /* [last] */

/*
 * Set an option of a new VM. Names and values are those of `vmm run`, without the dashes. A switch
 * takes "true", "false", or NULL for true. An unknown name gives -ENOENT.
 * "pin-limit", "balloon-size" and "balloon-stats" can be changed on a started VM too, though not
 * the last to or from 0. A lower "pin-limit" has taken effect when the call returns.
 */
int vmm_set_option(struct vmm *vm, const char *name,
		   const char *value); /* [set-up], or as above [shared] */
/*
 * An option as a number: 0 or 1 for a switch, a count, bytes, nanoseconds, or for one of "a|b|c"
 * its place from 0. "pebs" is 2 for the model. Other options give -EINVAL. A started VM has the
 * values that it started with, and those that they imply.
 */
int vmm_get_option(const struct vmm *vm, const char *name,
		   uint64_t *value); /* [set-up], or [shared] */

/*
 * Give a new VM a device. @kind is the name of its option, such as "disk". @settings has a key, its
 * value, the next key and so on, and ends with a NULL key. Values are taken as they are.
 */
int vmm_add_device(struct vmm *vm, const char *kind, const char *const *settings); /* [set-up] */

/* The options, from @index 0 until the name is NULL. The order can change between releases. */
const char *vmm_option_name(size_t index); /* [any] */
/* Its value, such as "FILE"; NULL for a switch, or "[=WORD]" for one that also takes that. */
const char *vmm_option_argument(size_t index); /* [any] */
/* NULL if it is unset or off by default. */
const char *vmm_option_default(size_t index); /* [any] */
const char *vmm_option_help(size_t index);    /* [any] */
/* One word that it shares with related options, such as "devices". */
const char *vmm_option_topic(size_t index); /* [any] */
/* Read a duration as the options do, such as "500ms" or "1m30s". A bare number is seconds. */
int vmm_parse_duration(const char *text, uint64_t *ns); /* [any] */

enum vmm_log_level {
	VMM_LOG_WARNING = 1,
	VMM_LOG_INFO = 2
};

/*
 * Callbacks are set on a new VM. They run inside vmm_start() or on the VM's threads, perhaps
 * several at once, and the guest waits for them. The log and pin callbacks run under locks, so
 * they may call only what is marked [any].
 */
typedef void vmm_log_fn(void *opaque, enum vmm_log_level level, const char *message);
typedef void vmm_console_fn(void *opaque, const void *data, size_t size);

int vmm_set_log_callback(struct vmm *vm, vmm_log_fn *callback, void *opaque); /* [set-up] */
/* It gets the console's output, as does the file of the option "console". */
int vmm_set_console_callback(struct vmm *vm, vmm_console_fn *callback, void *opaque); /* [set-up] */

/*
 * Load the guest and run it on threads of its own. On failure the VM is still new.
 *
 * The options "sandbox" and "user" act here, on the whole process and for good, even if the start
 * then fails. A sandboxed process can start no other VM. See docs/security.md.
 */
int vmm_start(struct vmm *vm); /* [set-up] */
/* Ask a started VM to stop, as if its power were cut, and return at once. */
int vmm_stop(struct vmm *vm); /* [any] */
/*
 * Ask the guest of a started VM to shut down, and return at once. It may ignore that, and one that
 * is paused hears it later. It ends as VMM_STOP_POWEROFF or VMM_STOP_REBOOT. docs/devices.md says
 * what a guest needs; the built-in init does not listen, so signal its command instead.
 */
int vmm_request_shutdown(struct vmm *vm); /* [shared] */
/*
 * The same, but after the option "grace" it is stopped as by vmm_stop(). It is at once if that is
 * 0, if it is paused, or on a second call.
 */
int vmm_stop_gracefully(struct vmm *vm); /* [shared] */
/* Wait until a started VM has stopped: 0, or -ETIMEDOUT after @timeout_ms unless that is -1. */
int vmm_wait(struct vmm *vm, int timeout_ms); /* [waits] */
/* A descriptor that polls as readable once the VM has stopped. Do not read or close it. */
int vmm_fd(const struct vmm *vm); /* [any] */

/*
 * Hold the vCPUs out of the guest, and wait until they all are. One that is in a callback or waits
 * for the console's reader takes longer: after @timeout_ms, unless that is -1, this gives
 * -ETIMEDOUT and the pause goes ahead. Devices finish the requests that they have, and clocks and
 * "timeout" run on. A new VM that is paused starts paused, before its first instruction. Both give
 * -ESHUTDOWN once the VM is stopping.
 */
int vmm_pause(struct vmm *vm, int timeout_ms); /* [set-up], or [waits] */
int vmm_resume(struct vmm *vm);		       /* [set-up], or [shared] */

enum vmm_state {
	VMM_STATE_NEW = 0,
	VMM_STATE_RUNNING = 1,
	VMM_STATE_PAUSED = 2,
	VMM_STATE_STOPPED = 3
};

enum vmm_state vmm_get_state(const struct vmm *vm); /* [any] */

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

enum vmm_stop_reason vmm_get_stop_reason(const struct vmm *vm); /* [any] */
/* For VMM_STOP_ERROR, a message like those of vmm_error(); otherwise NULL. */
const char *vmm_get_stop_error(const struct vmm *vm); /* [any] */
/* Such as "poweroff". */
const char *vmm_stop_reason_name(enum vmm_stop_reason reason); /* [any] */

/*
 * Save a started VM in the file @path, and its RAM there too unless @memory_path names another.
 * The guest stands still while RAM is copied, and is then running or paused as before. @timeout_ms
 * is as for vmm_pause(), but nothing goes ahead after it. On failure the files are as they were.
 * @note, which may be NULL, is text of your own, such as the state of your devices.
 *
 * The contents of the writable disks are kept beside the RAM, so the snapshot can be restored
 * whatever the guest writes later. Unless the file system can share their blocks, they are copied
 * while the guest stands still. Every disk is read once, for a checksum.
 *
 * To go on from it, set the option "restore" of a new VM and start that. See docs/snapshots.md.
 */
int vmm_save_snapshot(struct vmm *vm, const char *path, const char *memory_path, const char *note,
		      int timeout_ms); /* [waits] */
/*
 * The same, but only the checksums of the disks are kept. Pause the VM first, and stop it or copy
 * its disks before it goes on: a restore refuses a disk that holds anything else.
 */
int vmm_save_snapshot_without_disks(struct vmm *vm, const char *path, const char *memory_path,
				    const char *note, int timeout_ms); /* [waits] */
/* Check the file, and fetch its note. You free *@note, which is NULL if there is none. */
int vmm_read_snapshot_note(const char *path, char **note); /* [any] */

/* Type on the console of a started VM. Returns how many bytes there was room for. */
int vmm_console_input(struct vmm *vm, const void *data, size_t size); /* [shared] */

/*
 * With the option "builtin-init", which is off unless you set it, the guest sees the host's files
 * and runs a command in this process's directory. The VM stops with VMM_STOP_POWEROFF when that has
 * ended and its output is written. See docs/commands.md.
 *
 * Set the command of a new VM. @argv ends with NULL, and is copied. Without one it is a shell.
 */
int vmm_set_command(struct vmm *vm, const char *const *argv); /* [set-up] */
/*
 * Set its standard streams; each is -1, for /dev/null, until then. vmm_start() copies the
 * descriptors, and never changes their flags or modes. The command gets a terminal, with the same
 * modes and size, for those that are one. Make @in raw after the start if it is one, and turn OPOST
 * off too if @out also is.
 * A guest without the built-in init writes its console to @out, unless the option "console" is set.
 */
int vmm_set_streams(struct vmm *vm, int in, int out, int err); /* [set-up] */

/*
 * These three give -ENOENT without the built-in init. Signal the command: -ESRCH until it starts.
 * SIGHUP, SIGINT, SIGQUIT and SIGTERM go to its process group, and limit the wait for a guest that
 * hangs or for output that nobody reads.
 */
int vmm_signal_command(struct vmm *vm, int signal);				  /* [shared] */
int vmm_resize_terminal(struct vmm *vm, unsigned int rows, unsigned int columns); /* [shared] */
/* Its status as from waitpid(); or -ESRCH until it starts, and -EINPROGRESS until it ends. */
int vmm_get_command_status(struct vmm *vm); /* [shared] */

/* The counters, such as "pin.peak_bytes", from @index 0 until the name is NULL. */
const char *vmm_counter_name(size_t index); /* [any] */
/*
 * An unknown name gives -ENOENT. Those like "disk.read_bytes" and "net.rx_bytes" are sums; one
 * device's share is "disk0.read_bytes". The guest's own figures, such as "memory.free_memory", are
 * not listed, and give -ENODATA unless it has reported them. See docs/devices.md.
 */
int vmm_get_counter(struct vmm *vm, const char *name, uint64_t *value); /* [shared] */

enum vmm_vcpu_field {
	VMM_VCPU_THREAD = 0, /* the ID of its thread, as from gettid() */
	VMM_VCPU_CPU_NS = 1, /* that thread's, in the guest and out; -ESHUTDOWN once it stops */
	VMM_VCPU_HAS_PMU = 2 /* 1 if the guest can use the host's performance counters */
};

/* The vCPUs of a started VM, from @index 0 until -ENOENT. */
int vmm_get_vcpu(struct vmm *vm, size_t index, enum vmm_vcpu_field field,
		 uint64_t *value); /* [shared] */

typedef void vmm_kvm_stat_fn(void *opaque, const char *name, uint64_t value);

/*
 * Call @callback here for each running total that KVM keeps for a vCPU, such as "exits". The names
 * are the host kernel's, and depend on its version and architecture. -ENOTSUP before Linux 5.14.
 * The first call holds the vCPUs still for a moment, and fails as vmm_pause() does, after 5 s.
 */
int vmm_list_kvm_stats(struct vmm *vm, size_t index, vmm_kvm_stat_fn *callback,
		       void *opaque); /* [waits] */

/*
 * Change one setting of a device in a started VM. Devices count from 0 in the order of their
 * options, and one that is not there gives -ENODEV. On failure nothing has changed.
 *
 *	"disk0"   "file", a path as it is; "bytes" and "ops", a RATE
 *	"net0"    "rx-bytes", "rx-ops", "tx-bytes" and "tx-ops", a RATE
 *	"rng"     "bytes" and "ops", a RATE
 *
 * A RATE is AMOUNT/DURATION[+BURST], such as "1048576/100ms+0", or "0" for no limit. See
 * docs/limits.md. A new "file" waits for the requests in flight, and the guest hears of its size.
 */
int vmm_update_device(struct vmm *vm, const char *device, const char *setting,
		      const char *value); /* [waits] */

#define VMM_METADATA_MAX_RECEIVED 8192

/*
 * Serve the guest's TCP connections to port 80 of the address in a "net" option's ",metadata".
 * @received is all that one connection has sent and no call has used. Return how many bytes you
 * have used, 0 to wait for more if there is room, or -1 to close the connection. To answer, set
 * *@reply to memory from malloc(), which the library frees. The callback runs under a lock, so it
 * may call only what is marked [any]. See docs/metadata.md.
 */
typedef int vmm_metadata_fn(void *opaque, const char *received, size_t size, char **reply,
			    size_t *reply_size);

int vmm_set_metadata_callback(struct vmm *vm, vmm_metadata_fn *callback,
			      void *opaque); /* [set-up] */

/*
 * The RAM of a started VM, by guest-physical address, even after it has stopped. Unless it is
 * paused the guest can change it during the copy. -EFAULT unless one part of RAM holds all the
 * bytes.
 */
int vmm_read_memory(struct vmm *vm, uint64_t address, void *data, size_t size); /* [shared] */
int vmm_write_memory(struct vmm *vm, uint64_t address, const void *data,
		     size_t size); /* [shared] */
/* The parts of RAM, upward from @index 0 until -ENOENT. */
int vmm_get_ram(struct vmm *vm, size_t index, uint64_t *address, uint64_t *size); /* [shared] */

/* An access of 1 to 8 bytes, at @offset into a device. Values are little-endian. */
typedef uint64_t vmm_mmio_read_fn(void *opaque, uint64_t offset, unsigned int size);
typedef void vmm_mmio_write_fn(void *opaque, uint64_t offset, unsigned int size, uint64_t value);

/* The guest-physical addresses that are kept for your devices. They depend on the architecture. */
void vmm_get_mmio_window(uint64_t *address, uint64_t *size); /* [any] */
/*
 * Give a new VM a device inside that window; at most 32. Without a callback, it reads as 0 or
 * ignores writes. The guest's firmware tables do not describe it, and it has no interrupt.
 */
int vmm_add_mmio(struct vmm *vm, uint64_t address, uint64_t size, vmm_mmio_read_fn *on_read,
		 vmm_mmio_write_fn *on_write, void *opaque); /* [set-up] */

/*
 * For harnesses that run a guest again and again from one point. See docs/rewind.md.
 *
 * Give a new VM a doorbell: a register of 8 bytes, placed as by vmm_add_mmio(). A write pauses it.
 */
int vmm_add_doorbell(struct vmm *vm, uint64_t address); /* [set-up] */
/*
 * Let the guest run until it rings, and leave it paused. Returns 0, with what it wrote in *@value
 * unless that is NULL; or -ETIMEDOUT after @timeout_ms unless that is -1. If there is a checkpoint,
 * a guest that ends is paused too, and this returns its vmm_stop_reason, with vmm_error() for
 * VMM_STOP_ERROR. It then stops if it is resumed without a rewind. -ESHUTDOWN once the VM stops.
 */
int vmm_run_to_doorbell(struct vmm *vm, uint64_t *value, int timeout_ms); /* [waits] */

/* Log the pages that a new VM writes, for the next two. Its disks have to be read-only. */
int vmm_enable_rewind(struct vmm *vm); /* [set-up] */
/* Remember the VM as it is, in the place of the last checkpoint. It stays running, or paused. */
int vmm_checkpoint(struct vmm *vm); /* [waits] */
/* Put it back, likewise. Returns how many pages of 4 KiB that changed. A failure can stop it. */
int vmm_rewind(struct vmm *vm); /* [waits] */

/*
 * A pin is the window of one profiling buffer, with the page tables above it. SPE has one for each
 * vCPU, and PEBS two. With the option "pin" at "all" or "off" there are none. The handle is valid
 * only inside the callback that gets it.
 */
struct vmm_pin;

enum vmm_pin_field {
	VMM_PIN_VCPU = 0,
	VMM_PIN_ADDRESS = 1, /* guest-virtual */
	VMM_PIN_SIZE = 2,
	VMM_PIN_BYTES = 3,	    /* of host memory; a page that two pins share counts in both */
	VMM_PIN_PREVIOUS_BYTES = 4, /* the same at its last event, which these replace */
	VMM_PIN_ACTIVE = 5	    /* 1 while the guest has the buffer enabled */
};

/* 0 for a field that this release does not know. */
uint64_t vmm_pin_get(const struct vmm_pin *pin, enum vmm_pin_field field); /* [any] */

typedef int vmm_pin_fn(void *opaque, const struct vmm_pin *pin);

/* Call @callback here for each pin of a started VM, until it returns other than 0. Returns that. */
int vmm_list_pins(struct vmm *vm, vmm_pin_fn *callback, void *opaque); /* [shared] */

/* Later releases may add events. */
enum vmm_pin_event {
	VMM_PIN_EVENT_PIN = 1,
	VMM_PIN_EVENT_SLIDE = 2,
	VMM_PIN_EVENT_RELEASE = 3, /* after these two, VMM_PIN_BYTES is 0 */
	VMM_PIN_EVENT_REFUSAL = 4
};

typedef void vmm_pin_event_fn(void *opaque, enum vmm_pin_event event, const struct vmm_pin *pin);

/* It hears of each change once that is made. The last events come before the VM has stopped. */
int vmm_set_pin_event_callback(struct vmm *vm, vmm_pin_event_fn *callback,
			       void *opaque); /* [set-up] */
/*
 * It is asked before each pin or slide that the VM's own budget allows, and returns 0 to agree. If
 * it does not, or the host cannot, it is asked about half the size, down to 64 KiB; then the guest
 * is refused. The next event is the outcome. Enabling a buffer that is pinned already asks nobody.
 */
int vmm_set_pin_policy_callback(struct vmm *vm, vmm_pin_fn *callback, void *opaque); /* [set-up] */

/*
 * A sample is what one vCPU was doing at one moment. Taking them needs no PMU, no privilege and
 * nothing in the guest. The handle is valid only inside the callback that gets it, which runs on
 * that vCPU's thread. The library keeps no samples. See docs/profiling.md.
 */
struct vmm_sample;

typedef void vmm_sample_fn(void *opaque, const struct vmm_sample *sample);

#define VMM_SAMPLE_MAX_HERTZ 1000

/* It costs nothing until there is a frequency. */
int vmm_set_sample_callback(struct vmm *vm, vmm_sample_fn *callback, void *opaque); /* [set-up] */
/*
 * Sample each vCPU this often, except while the VM is paused. 0 stops that, but a sample that is
 * being taken still arrives. -ENOENT without a callback.
 */
int vmm_set_sample_frequency(struct vmm *vm, unsigned int hertz); /* [set-up], or [shared] */

enum vmm_sample_mode {
	VMM_SAMPLE_MODE_USER = 0,
	VMM_SAMPLE_MODE_KERNEL = 1,
	VMM_SAMPLE_MODE_IDLE = 2 /* it waits for an interrupt, or is powered off */
};

enum vmm_sample_field {
	VMM_SAMPLE_VCPU = 0,
	VMM_SAMPLE_MODE = 1,
	VMM_SAMPLE_ADDRESS_SPACE = 2, /* the address in CR3 or TTBR0_EL1 */
	/*
	 * A function that has made no frame leaves its caller out of the stack. This is that return
	 * address, from LR or the top of the stack, or 0. Ignore it if it is in the PC's function.
	 */
	VMM_SAMPLE_LINK = 3
};

/* 0 for a field that this release does not know. */
uint64_t vmm_sample_get(const struct vmm_sample *sample, enum vmm_sample_field field); /* [any] */
/* The PC, then the return addresses that frame pointers lead to. Returns how many: at least 1. */
size_t vmm_sample_stack(const struct vmm_sample *sample, const uint64_t **addresses); /* [any] */
/* Turn one of the vCPU's addresses into one for vmm_read_memory(), or give -EFAULT. */
int vmm_sample_translate(const struct vmm_sample *sample, uint64_t address,
			 uint64_t *physical); /* [any] */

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
int vmm_check_create(struct vmm_check **check, const char *kernel); /* [any] */
/* Harmless on NULL. It ends the life of the strings below. */
void vmm_check_destroy(struct vmm_check *check); /* [last] */

/* The findings, from @index 0 until the name is NULL. */
const char *vmm_check_name(const struct vmm_check *check, size_t index);	     /* [any] */
enum vmm_check_status vmm_check_status(const struct vmm_check *check, size_t index); /* [any] */
/* What was found. It can quote file names as they are. */
const char *vmm_check_detail(const struct vmm_check *check, size_t index); /* [any] */
/* What to do about it, or NULL. */
const char *vmm_check_cure(const struct vmm_check *check, size_t index); /* [any] */
/* Such as "limited". */
const char *vmm_check_status_name(enum vmm_check_status status); /* [any] */

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
