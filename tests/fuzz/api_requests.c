// SPDX-License-Identifier: Apache-2.0
/* HTTP requests to the API's socket, and the routes behind it */
#include <poll.h>
#include <sys/socket.h>

#include "api.h"
#include "base/listener.h"
#include "vmm/cli/http/http.h"

struct client {
	int fd;
	struct http_message reply;
	bool has_ended;
	bool may_have_no_body; /* a reply to HEAD cannot be read without knowing that it is one */
};

static void check_replies(struct http_message *reply, const char *data, size_t size)
{
	for (size_t used = 0; used < size;) {
		used += http_read(reply, data + used, size - used);
		fuzz_require(reply->progress != HTTP_MALFORMED);
		if (reply->progress != HTTP_COMPLETE)
			continue;
		fuzz_require(reply->status == HTTP_CONTINUE || reply->status == HTTP_OK ||
			     reply->status == HTTP_NO_CONTENT ||
			     reply->status == HTTP_BAD_REQUEST ||
			     reply->status == HTTP_REQUEST_TIMEOUT ||
			     reply->status == HTTP_PAYLOAD_TOO_LARGE);
		http_reset(reply);
	}
}

static void take_replies(struct client *client)
{
	char data[4096];
	ssize_t got;

	while ((got = recv(client->fd, data, sizeof(data), 0)) > 0) {
		if (!client->may_have_no_body)
			check_replies(&client->reply, data, (size_t)got);
	}
	client->has_ended = got == 0;
}

static void serve_until_quiet(struct api *api, struct client *client)
{
	struct loop *loop = &api->run->loop;
	struct error err;

	while (poll(&(struct pollfd){ loop->epoll_fd, POLLIN, 0 }, 1, 0) > 0) {
		fuzz_require(loop_dispatch_one(loop, 0, &err) == 0);
		take_replies(client);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct client client = { .reply = { .is_reply = true, .max_body = SIZE_MAX },
				 .may_have_no_body = memmem(data, size, "HEAD", 4) };
	struct fuzz_input input = { data, size };
	/* From its length, so that a seed is plain HTTP */
	size_t piece = size % 4 ? 4096 : 1 + size % 61;
	struct run run;

	fuzz_api_begin(&run, true);
	fuzz_require(api_listen(run.api, FUZZ_SOCKET) == 0);
	client.fd = listener_connect(FUZZ_SOCKET);
	fuzz_require(client.fd >= 0);
	while (input.size) {
		struct fuzz_input part = fuzz_take(&input, piece);

		send(client.fd, part.data, part.size, MSG_NOSIGNAL);
		serve_until_quiet(run.api, &client);
	}
	shutdown(client.fd, SHUT_WR);
	serve_until_quiet(run.api, &client);
	fuzz_require(client.has_ended && client.reply.progress == HTTP_NOT_BEGUN);
	close(client.fd);
	fuzz_api_end(&run);
	return 0;
}
