// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/http/client.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "base/listener.h"
#include "vmm/cli/http/http.h"
#include "vmm/cli/report.h"

#define PATIENCE_MS 30000

/* The VM has a working directory of its own. NULL, with errno, on failure. */
static char *absolute_path(const char *path)
{
	char *directory, *result;

	if (*path == '/')
		return strdup(path);
	directory = getcwd(NULL, 0);
	if (!directory || asprintf(&result, "%s/%s", directory, path) < 0)
		result = NULL;
	free(directory);
	return result;
}

int client_set_path(json_object *body, const char *key, const char *file)
{
	char *path = absolute_path(file);
	int ret = 0;

	if (!path)
		return fail("cannot tell where %s is: %s\ngive its whole path", file,
			    strerror(errno));
	json_set_text(body, key, path);
	if (strcmp(json_get_text(body, key) ?: path, path) != 0)
		ret = fail("%s is not UTF-8, which the API needs\nchoose another name", path);
	free(path);
	return ret;
}

static int send_request(int fd, const char *method, const char *path, json_object *body)
{
	const char *json = body ? json_format(body, false) : "";
	auto_free char *text = json ? http_make_request(method, path, json) : NULL;
	size_t size;
	ssize_t taken = 0;

	if (!text)
		return -ENOMEM;
	size = strlen(text);
	/* If the server has hung up, its answer says why. */
	for (size_t sent = 0; sent < size && taken >= 0; sent += (size_t)taken)
		taken = send(fd, text + sent, size - sent, MSG_NOSIGNAL);
	return 0;
}

static int receive_reply(int fd, int timeout_ms, struct http_message *reply, int *passed)
{
	while (reply->progress <= HTTP_PARTIAL) {
		struct pollfd answer = { fd, POLLIN, 0 };
		long ready = TEMP_FAILURE_RETRY(poll(&answer, 1, timeout_ms));
		char data[16384];
		ssize_t got;

		if (ready <= 0)
			return ready ? last_errno() : -ETIMEDOUT;
		got = descriptors_receive(fd, data, sizeof(data), passed, 1);
		if (got <= 0)
			return -ECONNRESET;
		http_read(reply, data, (size_t)got);
	}
	return reply->progress == HTTP_COMPLETE ? 0 : -EPROTO;
}

static int exchange(int fd, const char *method, const char *path, json_object *body,
		    struct http_message *reply, int *passed)
{
	int ret = fd < 0 ? fd : send_request(fd, method, path, body);

	if (ret < 0)
		return ret;
	return receive_reply(fd, strcmp(method, "GET") == 0 ? PATIENCE_MS : -1, reply, passed);
}

static int explain_refusal(struct answer *answer, const struct http_message *reply)
{
	auto_json json_object *fault = json_tokener_parse(reply->body ?: "");

	snprintf(answer->error, sizeof(answer->error), "%s",
		 json_get_text(fault, "fault_message") ?: http_status_text(reply->status));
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

/* Returns the connection, or a negative errno. */
static int call(const char *socket, const char *method, const char *path, json_object *body,
		struct answer *answer, int *passed)
{
	struct http_message reply = { .is_reply = true, .max_body = SIZE_MAX };
	auto_close int fd = listener_connect_with(socket, 0);
	int ret = exchange(fd, method, path, body, &reply, passed);

	*answer = (struct answer){ 0 };
	if (ret < 0)
		ret = explain_failure(answer, socket, -ret);
	else if (reply.status / 100 != 2)
		ret = explain_refusal(answer, &reply);
	else if (reply.body)
		answer->body = json_tokener_parse(reply.body);
	http_reset(&reply);
	return ret < 0 ? ret : take_fd(&fd);
}

int client_take_over(const char *socket, const char *method, const char *path, json_object *body,
		     struct answer *answer)
{
	auto_close int unwanted = -1;

	return call(socket, method, path, body, answer, &unwanted);
}

int client_call(const char *socket, const char *method, const char *path, json_object *body,
		struct answer *answer)
{
	auto_close int fd = client_take_over(socket, method, path, body, answer);

	return fd < 0 ? fd : 0;
}

int client_descriptor(const char *socket, const char *method, const char *path)
{
	auto_close int passed = -1;
	struct answer answer;
	auto_close int fd = call(socket, method, path, NULL, &answer, &passed);

	if (fd < 0)
		report("%s", answer.error);
	else if (passed < 0)
		report("no descriptor came with the answer from %s\n"
		       "give the VM's own socket, and not one that forwards to it",
		       socket);
	json_object_put(answer.body);
	return take_fd(&passed);
}

int client_json(const char *socket, const char *method, const char *path, json_object *body,
		json_object **result)
{
	struct answer answer;

	if (client_call(socket, method, path, body, &answer) < 0)
		return fail("%s", answer.error);
	if (result)
		*result = answer.body;
	else
		json_object_put(answer.body);
	return result && !*result ? fail("the answer from %s is not JSON", socket) : 0;
}
