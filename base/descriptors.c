// SPDX-License-Identifier: Apache-2.0
#include "base/descriptors.h"

#include <assert.h>
#include <sys/socket.h>

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(DESCRIPTORS_MAX * sizeof(int))];
};

ssize_t descriptors_send(int socket, struct iovec *parts, size_t nr_parts, const int *fds,
			 size_t nr_fds)
{
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = nr_parts };
	union control control = { .bytes = { 0 } };

	assert(nr_fds <= DESCRIPTORS_MAX);
	if (nr_fds) {
		control.header =
			(struct cmsghdr){ CMSG_LEN(nr_fds * sizeof(int)), SOL_SOCKET, SCM_RIGHTS };
		memcpy(control.bytes + CMSG_LEN(0), fds, nr_fds * sizeof(int));
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(nr_fds * sizeof(int));
	}
	return sendmsg(socket, &message, MSG_NOSIGNAL);
}

static void adopt(int fd, int *fds, size_t nr_fds)
{
	for (size_t i = 0; i < nr_fds; i++) {
		if (fds[i] < 0)
			fds[i] = take_fd(&fd);
	}
	close_fd(&fd);
}

ssize_t descriptors_receive(int socket, void *data, size_t size, int *fds, size_t nr_fds)
{
	union control control = { .bytes = { 0 } };
	struct msghdr message = { .msg_iov = &(struct iovec){ data, size },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	ssize_t got = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);

	if (got < 0 || control.header.cmsg_level != SOL_SOCKET ||
	    control.header.cmsg_type != SCM_RIGHTS)
		return got;
	for (size_t at = CMSG_LEN(0); at < control.header.cmsg_len; at += sizeof(int))
		adopt((int)load_le(control.bytes + at, sizeof(int)), fds, nr_fds);
	return got;
}
