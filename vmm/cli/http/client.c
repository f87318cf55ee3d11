// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/http/client.h"

#include <errno.h>
#include <http_parser.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/listener.h"
#include "vmm/cli/report.h"

#define PATIENCE_MS 30000

struct download {
	FILE *body;
	bool complete;
};

static int on_body(http_parser *parser, const char *data, size_t size)
{
	const struct download *download = parser->data;

	return fwrite(data, 1, size, download->body) == size ? 0 : -1;
}

static int on_end(http_parser *parser)
{
	struct download *download = parser->data;

	download->complete = true;
	return 0;
}

static int send_request(int fd, const char *method, const char *path, json_object *body)
{
	const char *json = body ? json_format(body, false) : "";
	char *text;
	int size = !json ? -1 :
			   asprintf(&text,
				    "%s %s HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
				    "Content-Length: %zu\r\n\r\n%s",
				    method, path, strlen(json), json);

	if (size < 0)
		return -ENOMEM;
	/* If the server has hung up, its answer says why. */
	for (ssize_t sent = 0, taken = 0; sent < size && taken >= 0; sent += taken)
		taken = send(fd, text + sent, (size_t)(size - sent), MSG_NOSIGNAL);
	free(text);
	return 0;
}

/* Returns the HTTP status, or a negative errno. */
static int receive_reply(int fd, int timeout_ms, FILE *body)
{
	static const http_parser_settings callbacks = { .on_body = on_body,
							.on_message_complete = on_end };
	struct download download = { body };
	http_parser parser = { .data = &download };

	http_parser_init(&parser, HTTP_RESPONSE);
	while (!download.complete) {
		struct pollfd answer = { fd, POLLIN, 0 };
		long ready = TEMP_FAILURE_RETRY(poll(&answer, 1, timeout_ms));
		char data[16384];
		ssize_t got;

		if (ready <= 0)
			return ready ? -errno : -ETIMEDOUT;
		got = read(fd, data, sizeof(data));
		if (got <= 0)
			return -ECONNRESET;
		if (http_parser_execute(&parser, &callbacks, data, (size_t)got) != (size_t)got)
			return ferror(body) ? -ENOMEM : -EPROTO;
	}
	return (int)parser.status_code;
}

static int exchange(int fd, const char *method, const char *path, json_object *body,
		    struct answer *answer)
{
	FILE *stream = open_memstream(&answer->body, &answer->size);
	int ret;

	if (!stream)
		return -ENOMEM;
	ret = send_request(fd, method, path, body);
	ret = ret ?: receive_reply(fd, strcmp(method, "GET") == 0 ? PATIENCE_MS : -1, stream);
	return fclose(stream) == 0 ? ret : -ENOMEM;
}

static int explain_refusal(struct answer *answer, int status)
{
	auto_json json_object *fault = json_tokener_parse(answer->body);

	snprintf(answer->error, sizeof(answer->error), "%s",
		 json_get_text(fault, "fault_message") ?:
							 http_status_str((enum http_status)status));
	return -EINVAL;
}

static int explain_failure(struct answer *answer, const char *socket, int error)
{
	bool gone = error == ENOENT || error == ECONNREFUSED || error == ECONNRESET;

	snprintf(answer->error, sizeof(answer->error), "no VM answers at %s: %s\n%s", socket,
		 strerror(error),
		 error == EACCES ? "the socket is private: be the user who started the VM" :
				   "give the --api-sock of a VM that is running");
	return gone ? -ESRCH : -error;
}

int client_call(const char *socket, const char *method, const char *path, json_object *body,
		struct answer *answer)
{
	int fd = listener_connect_with(socket, 0), ret = fd;

	*answer = (struct answer){ 0 };
	if (fd >= 0) {
		ret = exchange(fd, method, path, body, answer);
		close(fd);
	}
	if (ret / 100 == 2)
		return 0;
	ret = ret < 0 ? explain_failure(answer, socket, -ret) : explain_refusal(answer, ret);
	free(answer->body);
	answer->body = NULL;
	answer->size = 0;
	return ret;
}

int client_json(const char *socket, const char *method, const char *path, json_object *body,
		json_object **result)
{
	struct answer answer;

	if (client_call(socket, method, path, body, &answer) < 0)
		return fail("%s", answer.error);
	if (result)
		*result = json_tokener_parse(answer.body);
	free(answer.body);
	return result && !*result ? fail("the answer from %s is not JSON", socket) : 0;
}
