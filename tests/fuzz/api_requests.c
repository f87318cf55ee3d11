// SPDX-License-Identifier: Apache-2.0
/* HTTP requests to the API's socket, and the routes behind it */
#include <poll.h>
#include <sys/socket.h>

#include "api.h"
#include "base/listener.h"
#include "vmm/cli/http/http.h"

struct client {
	int fd;
	http_parser parser;
	bool in_reply, has_ended;
	bool may_have_no_body; /* a reply to HEAD cannot be read without knowing that it is one */
};

static int on_begin(http_parser *parser)
{
	((struct client *)parser->data)->in_reply = true;
	return 0;
}

static int on_end(http_parser *parser)
{
	unsigned int status = parser->status_code;

	fuzz_require(status == HTTP_STATUS_CONTINUE || status == HTTP_STATUS_OK ||
		     status == HTTP_STATUS_NO_CONTENT || status == HTTP_STATUS_BAD_REQUEST ||
		     status == HTTP_STATUS_REQUEST_TIMEOUT ||
		     status == HTTP_STATUS_PAYLOAD_TOO_LARGE);
	((struct client *)parser->data)->in_reply = false;
	return 0;
}

static void take_replies(struct client *client)
{
	static const http_parser_settings callbacks = { .on_message_begin = on_begin,
							.on_message_complete = on_end };
	char data[4096];
	ssize_t got;

	while ((got = recv(client->fd, data, sizeof(data), 0)) > 0)
		fuzz_require(client->may_have_no_body ||
			     http_parser_execute(&client->parser, &callbacks, data, (size_t)got) ==
				     (size_t)got);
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
	struct client client = { .parser.data = &client,
				 .may_have_no_body = memmem(data, size, "HEAD", 4) };
	struct fuzz_input input = { data, size };
	/* From its length, so that a seed is plain HTTP */
	size_t piece = size % 4 ? 4096 : 1 + size % 61;
	struct run run;

	fuzz_api_begin(&run, true);
	fuzz_require(api_listen(run.api, FUZZ_SOCKET) == 0);
	client.fd = listener_connect(FUZZ_SOCKET);
	fuzz_require(client.fd >= 0);
	http_parser_init(&client.parser, HTTP_RESPONSE);
	while (input.size) {
		struct fuzz_input part = fuzz_take(&input, piece);

		send(client.fd, part.data, part.size, MSG_NOSIGNAL);
		serve_until_quiet(run.api, &client);
	}
	shutdown(client.fd, SHUT_WR);
	serve_until_quiet(run.api, &client);
	fuzz_require(client.has_ended && !client.in_reply);
	close(client.fd);
	fuzz_api_end(&run);
	return 0;
}
