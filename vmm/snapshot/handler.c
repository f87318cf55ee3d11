// SPDX-License-Identifier: Apache-2.0
#include "vmm/snapshot/handler.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "vmm/snapshot/userfault.h"

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77 /* Linux 6.5 */
#endif

#define TICK_MS 1000
/* How many ticks a fault may go unread: while the VM runs, and once it is to stop */
#define PATIENCE      30
#define STOP_PATIENCE 2

int handler_create(struct fault_handler **result, struct vmm *vm, const char *path,
		   struct error *err)
{
	struct epoll_event edge = { EPOLLIN | EPOLLET };
	struct fault_handler *handler = malloc(sizeof(*handler));
	int ret = 0;

	if (!handler)
		return error_no_memory(err);
	*handler = (struct fault_handler){ .vm = vm,
					   .path = path,
					   .userfault = userfault_open(err),
					   .connection = -1,
					   .process = -1,
					   .new_faults = epoll_create1(EPOLL_CLOEXEC),
					   .empty_file = memfd_create("lost", MFD_CLOEXEC),
					   .ending = event_create(err) };
	if (handler->userfault < 0)
		ret = handler->userfault;
	else if (handler->new_faults < 0 || handler->empty_file < 0 || handler->ending < 0 ||
		 epoll_ctl(handler->new_faults, EPOLL_CTL_ADD, handler->userfault, &edge) < 0)
		ret = error_errno(err, "cannot watch its page-fault handler");
	if (ret < 0)
		handler_destroy(handler);
	else
		*result = handler;
	return ret;
}

static void end_thread(struct fault_handler *handler)
{
	if (!handler->has_thread)
		return;
	event_signal(handler->ending);
	pthread_join(handler->thread, NULL);
	event_clear(handler->ending);
	handler->has_thread = false;
}

void handler_destroy(struct fault_handler *handler)
{
	if (!handler)
		return;
	end_thread(handler);
	/* Closing the VM waits for the pages that KVM has asked for in the background. */
	if (handler->vm->machine.memory.is_served)
		userfault_take_back(handler->userfault, &handler->vm->machine.memory);
	close_fd(&handler->userfault);
	close_fd(&handler->connection);
	close_fd(&handler->process);
	close_fd(&handler->new_faults);
	close_fd(&handler->empty_file);
	close_fd(&handler->ending);
	free(handler);
}

/* The process's number is 0 if it is outside our PID namespace, as under the jailer. */
static int open_peer(int connection)
{
	struct ucred peer = { 0 };
	socklen_t size = sizeof(int);
	int fd;

	if (getsockopt(connection, SOL_SOCKET, SO_PEERPIDFD, &fd, &size) == 0)
		return fd;
	size = sizeof(peer);
	getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size);
	return peer.pid ? (int)syscall(SYS_pidfd_open, peer.pid, 0) : -1;
}

/*
 * Whether a fault is unread, and none has come since the last call. A vCPU that has been kicked may
 * repeat its fault all the time, so new ones mean nothing while a stop waits for the vCPUs.
 */
static bool is_stalled(const struct fault_handler *handler)
{
	const bool awaits_vcpus = run_state_is_stopping(&handler->vm->run) && !handler->vm->stop_ns;
	struct pollfd unread = { handler->userfault, POLLIN };
	struct epoll_event edge;

	if (!awaits_vcpus && epoll_wait(handler->new_faults, &edge, 1, 0) != 0)
		return false;
	return poll(&unread, 1, awaits_vcpus ? TICK_MS : 0) > 0 && (unread.revents & POLLIN);
}

/* Returns what has become of the handler, or NULL if the thread is to end. */
static const char *await_loss(const struct fault_handler *handler)
{
	enum {
		ENDING,
		CLOSED,
		EXITED,
		STOPPING,
		COUNT
	};
	struct pollfd signs[COUNT] = {
		[ENDING] = { handler->ending, POLLIN },
		[CLOSED] = { handler->connection, 0 },
		[EXITED] = { handler->process, POLLIN },
		[STOPPING] = { handler->vm->run.stopping_event, POLLIN },
	};
	bool seen[COUNT] = { false };
	unsigned int stalled = 0;

	while (!seen[ENDING]) {
		if (seen[CLOSED] && seen[EXITED])
			return "has ended";
		if (stalled >= (seen[STOPPING] ? STOP_PATIENCE : PATIENCE))
			return "has closed its connection and answers no more";
		if (poll(signs, COUNT, seen[CLOSED] || seen[STOPPING] ? TICK_MS : -1) == 0)
			stalled = is_stalled(handler) ? stalled + 1 : 0;
		for (size_t i = 0; i < COUNT; i++) {
			seen[i] |= signs[i].revents != 0;
			if (seen[i])
				signs[i].fd = -1;
		}
	}
	return NULL;
}

static int describe_loss(const struct fault_handler *handler, const char *fate, struct error *err)
{
	return error_set(err, -EPIPE,
			 "the page-fault handler at %s %s, so the guest has lost its memory\n"
			 "find out why in the handler's log, and restore the snapshot again",
			 handler->path, fate);
}

/* Nothing of the guest's leaves the process before it starts, so zeroes do no harm. */
static void *watch_start(void *opaque)
{
	struct fault_handler *handler = opaque;

	handler->is_lost = await_loss(handler);
	if (handler->is_lost)
		userfault_take_back(handler->userfault, &handler->vm->machine.memory);
	return NULL;
}

static void *watch(void *opaque)
{
	struct fault_handler *handler = opaque;
	const struct guest_memory *memory = &handler->vm->machine.memory;
	struct pollfd events[] = { { handler->ending, POLLIN }, { handler->userfault, POLLIN } };
	const char *fate = await_loss(handler);
	struct error err;

	if (!fate)
		return NULL;
	describe_loss(handler, fate, &err);
	vm_request_stop(handler->vm, VMM_STOP_ERROR, &err);
	userfault_repeat_faults(handler->userfault, memory);
	while (!events[0].revents) {
		poll(events, ARRAY_SIZE(events), -1);
		userfault_fail_faults(handler->userfault, memory, handler->empty_file);
	}
	return NULL;
}

int handler_serve(void *opaque, struct guest_memory *memory, struct error *err)
{
	struct fault_handler *handler = opaque;
	int ret = userfault_hand_over(handler->userfault, memory, handler->path, err);

	if (ret < 0)
		return ret;
	handler->connection = ret;
	handler->process = open_peer(handler->connection);
	ret = thread_start_ungated(&handler->thread, "vmm-handler", watch_start, handler, err);
	handler->has_thread = ret == 0;
	/* Before Linux 6.5, io_uring fails where a pin would have to wait for a page. */
	if (ret == 0 && handler->vm->config.machine.pin.mode == PIN_ALL)
		madvise(memory->regions[0].host, memory->size, MADV_POPULATE_WRITE);
	return ret;
}

int handler_end_start(struct fault_handler *handler, int result, struct error *err)
{
	end_thread(handler);
	return handler->is_lost ? describe_loss(handler, "has gone", err) : result;
}

int handler_start_watch(struct fault_handler *handler, struct error *err)
{
	int ret = thread_start(&handler->thread, "vmm-handler", NULL, watch, handler, err);

	handler->has_thread = ret == 0;
	return ret;
}
