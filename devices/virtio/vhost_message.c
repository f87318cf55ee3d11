// SPDX-License-Identifier: Apache-2.0
#include "devices/virtio/vhost_message.h"

#include <sys/socket.h>

#include "base/error.h"

int vhost_send(int socket, enum vhost_request request, struct iovec payload, const int *fds,
	       size_t nr_fds)
{
	struct vhost_header header = { request, VHOST_REQUEST_FLAGS, (uint32_t)payload.iov_len };
	struct iovec pieces[] = { { &header, sizeof(header) }, payload };
	struct msghdr message = { .msg_iov = pieces, .msg_iovlen = ARRAY_SIZE(pieces) };
	union {
		char space[CMSG_SPACE(VHOST_MAX_REGIONS * sizeof(int))];
		struct cmsghdr header;
	} control = { 0 };
	ssize_t sent;

	if (nr_fds) {
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(nr_fds * sizeof(int));
		control.header.cmsg_len = CMSG_LEN(nr_fds * sizeof(int));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(control.space + CMSG_LEN(0), fds, nr_fds * sizeof(int));
	}
	sent = sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
	if (sent < 0)
		return last_errno();
	return (size_t)sent == sizeof(header) + payload.iov_len ? 0 : -EAGAIN;
}
