// SPDX-License-Identifier: Apache-2.0
#include "vmm/snapshot/lease.h"

#include <fcntl.h>
#include <signal.h>

#include "vmm/snapshot/state.h"

/* The library's threads block it, and a process that gets it before they exist ignores it. */
#define LEASE_SIGNAL KVM_KICK_SIGNAL
/* Linux lets the writer go on after fs.lease-break-time, which is 45 s by default. */
#define FREEZE_TIMEOUT_MS 10000

#define RENAME_INSTEAD "to replace a snapshot that is in use, write a new file and rename that"

static bool is_immutable(int fd)
{
	struct statx status;

	return statx(fd, "", AT_EMPTY_PATH, 0, &status) == 0 &&
	       (status.stx_attributes & STATX_ATTR_IMMUTABLE);
}

void lease_take(struct memory_lease *lease, struct memory_image *image, const char *path,
		const struct logger *log)
{
	const int fd = image->part.fd;
	const char *why;

	lease->image = image;
	lease->path = path;
	lease->is_held =
		fcntl(fd, F_SETSIG, LEASE_SIGNAL) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) == 0;
	if (errno == EACCES)
		why = "it belongs to another user";
	else if (errno == EAGAIN)
		why = "it is open for writing, here or on its server";
	else
		why = "its file system has no leases";
	lease->is_mapped = (lease->is_held || is_immutable(fd)) && fstat(fd, &lease->status) == 0;
	if (!lease->is_mapped)
		log_info(
			log,
			"the guest's memory is copied, since %s could change unnoticed: %s\n"
			"for clones to share it, give them a local file of their user's, or chattr +i it",
			path, why);
}

static bool is_unbroken(const struct memory_lease *lease)
{
	return fcntl(lease->image->part.fd, F_GETLEASE) == F_RDLCK;
}

/* Not the time of the last change of status, which a rename sets too. */
static bool looks_unchanged(const struct memory_lease *lease)
{
	const struct stat *then = &lease->status;
	struct stat now;

	return fstat(lease->image->part.fd, &now) == 0 && now.st_size == then->st_size &&
	       now.st_mtim.tv_sec == then->st_mtim.tv_sec &&
	       now.st_mtim.tv_nsec == then->st_mtim.tv_nsec;
}

static int has_changed(const struct memory_lease *lease, struct error *err)
{
	return error_set(
		err, -ESTALE,
		"%s, which holds the guest's memory, has changed under it\n" RENAME_INSTEAD,
		lease->path);
}

int lease_check(struct memory_lease *lease, struct error *err)
{
	bool is_intact;

	pthread_mutex_lock(&lease->lock);
	is_intact = !lease->is_mapped || is_unbroken(lease) || looks_unchanged(lease);
	pthread_mutex_unlock(&lease->lock);
	return is_intact ? 0 : has_changed(lease, err);
}

int lease_verify(struct memory_lease *lease, struct error *err)
{
	int ret = 0;

	pthread_mutex_lock(&lease->lock);
	if (lease->is_mapped && !lease->is_verified)
		ret = memory_image_verify(lease->image, err);
	lease->is_verified = ret == 0;
	pthread_mutex_unlock(&lease->lock);
	if (ret == 0)
		return 0;
	return lease_check(lease, err) ?:
		       error_wrap(err, ret, "the guest's memory comes from %s", lease->path);
}

/*
 * Giving the lease up succeeds only if Linux has not taken it away, which proves that no writer has
 * been let in. A process that has dropped its privileges may not ask, and closes the file instead.
 */
static int detach(struct memory_lease *lease, struct guest_memory *memory, struct error *err)
{
	int *fd = &lease->image->part.fd;
	int ret;

	pthread_mutex_lock(&lease->lock);
	ret = memory_image_detach(memory, lease->pagemap, err);
	if (ret == 0 && fcntl(*fd, F_SETLEASE, F_UNLCK) < 0 && !looks_unchanged(lease))
		ret = has_changed(lease, err);
	if (ret == 0) {
		lease->is_mapped = false;
		close_fd(fd);
	}
	pthread_mutex_unlock(&lease->lock);
	return ret;
}

static bool has_pins(const struct machine *machine)
{
	return machine->pins && pin_pool_stats(machine->pins).bytes;
}

static bool is_cut(const struct memory_lease *lease)
{
	struct stat now;

	return fstat(lease->image->part.fd, &now) < 0 || now.st_size < lease->status.st_size;
}

/* The file has changed already if this process was stopped for all of the writer's wait. */
static int leave_file(struct memory_lease *lease, struct vmm *vm, struct error *err)
{
	int ret = is_cut(lease) ? has_changed(lease, err) : lease_verify(lease, err);

	if (ret < 0)
		return ret;
	if (has_pins(&vm->machine))
		return error_set(
			err, -EBUSY,
			"a program wants to write to %s, which holds the guest's memory, and "
			"pinned memory cannot move\n" RENAME_INSTEAD,
			lease->path);
	ret = detach(lease, &vm->machine.memory, err);
	if (ret < 0 && ret != -ESTALE)
		return error_wrap(err, ret, "a program wants to write to %s", lease->path);
	return ret;
}

/* After a failure the lease stays, and so the writer waits until the VM is gone. */
static void make_way(struct memory_lease *lease, struct vmm *vm)
{
	struct error err;

	if (vm_freeze(vm, FREEZE_TIMEOUT_MS, &err) < 0) {
		error_prefix(&err, "a program wants to write to %s, which holds the guest's memory",
			     lease->path);
		vm_request_stop(vm, VMM_STOP_ERROR, &err);
		return;
	}
	if (leave_file(lease, vm, &err) < 0)
		vm_request_stop(vm, VMM_STOP_ERROR, &err);
	else
		log_info(
			&vm->log,
			"a program has opened %s for writing, so the guest now has its own copy of its memory",
			lease->path);
	vm_thaw(vm);
}

static void *watch(void *opaque)
{
	struct memory_lease *lease = opaque;
	sigset_t signals;

	current_vm = lease->vm;
	sigemptyset(&signals);
	sigaddset(&signals, LEASE_SIGNAL);
	while (!lease->ending && is_unbroken(lease))
		sigwaitinfo(&signals, NULL);
	if (!lease->ending && lease->vm->run.started)
		make_way(lease, lease->vm);
	return NULL;
}

void lease_prepare_watch(struct memory_lease *lease)
{
	if (lease->is_held)
		lease->pagemap = memory_open_pagemap();
}

/* The thread cannot say so itself: it runs only in the sandbox, where it may not direct signals. */
static pid_t id_of(pthread_t thread)
{
	clockid_t clock = 0;

	pthread_getcpuclockid(thread, &clock);
	return ~(clock >> 3); /* CPUCLOCK_PID() of Linux's ABI */
}

int lease_start_watch(struct memory_lease *lease, struct vmm *vm, struct error *err)
{
	struct f_owner_ex owner = { F_OWNER_TID };
	int ret;

	if (!lease->is_held)
		return 0;
	lease->vm = vm;
	ret = thread_start(&lease->thread, "vmm-lease", NULL, watch, lease, err);
	if (ret < 0)
		return ret;
	lease->has_thread = true;
	owner.pid = id_of(lease->thread);
	if (fcntl(lease->image->part.fd, F_SETOWN_EX, &owner) < 0)
		return error_errno(err, "cannot watch %s", lease->path);
	return 0;
}

void lease_end_watch(struct memory_lease *lease)
{
	if (lease->has_thread) {
		lease->ending = true;
		pthread_kill(lease->thread, LEASE_SIGNAL);
		pthread_join(lease->thread, NULL);
	}
	lease->has_thread = false;
	close_fd(&lease->pagemap);
}
