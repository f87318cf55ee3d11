// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/mmds/service.h"

#include <ctype.h>
#include <errno.h>
#include <http_parser.h>
#include <stdlib.h>
#include <string.h>

#include "base/loop.h"
#include "vmm/vmm.h"

#define TOKEN_PATH "/latest/api/token"
#define CLOSE	   (-1)

struct span {
	const char *at; /* NULL for a header that is not there */
	size_t size;
};

struct question {
	bool is_complete, keep_alive;
	struct span target, name; /* of the header that is being read */
	struct span accept, token, forwarded_for, ttl, ttl_name;
};

struct response {
	FILE *body;
	bool is_json;
	char header[64]; /* one more, or empty */
};

static bool is(struct span span, const char *word)
{
	return span.size == strlen(word) && strncasecmp(span.at, word, span.size) == 0;
}

/* The parser gets all of a request at once, so it does not hand these over in pieces. */
static int on_target(http_parser *parser, const char *at, size_t size)
{
	((struct question *)parser->data)->target = (struct span){ at, size };
	return 0;
}

static int on_name(http_parser *parser, const char *at, size_t size)
{
	((struct question *)parser->data)->name = (struct span){ at, size };
	return 0;
}

static int on_value(http_parser *parser, const char *at, size_t size)
{
	struct question *question = parser->data;
	struct span name = question->name, value = { at, size };

	while (value.size && isblank((unsigned char)at[value.size - 1]))
		value.size--;
	if (is(name, "Accept")) {
		question->accept = value;
	} else if (is(name, "X-Forwarded-For")) {
		question->forwarded_for = value;
	} else if (is(name, "X-metadata-token") || is(name, "X-aws-ec2-metadata-token")) {
		question->token = value;
	} else if (is(name, "X-metadata-token-ttl-seconds") ||
		   is(name, "X-aws-ec2-metadata-token-ttl-seconds")) {
		question->ttl = value;
		question->ttl_name = name;
	}
	return 0;
}

static int on_end(http_parser *parser)
{
	struct question *question = parser->data;

	question->is_complete = true;
	question->keep_alive = http_should_keep_alive(parser);
	/* What follows is the next request's. */
	http_parser_pause(parser, 1);
	return 0;
}

/* The target's path as a JSON pointer: no host, no slash at its end, and no two together. */
static void read_path(struct span target, char path[VMM_METADATA_MAX_RECEIVED + 1])
{
	const char *at = target.at, *end = at + target.size;
	const char *host = *at == '/' ? NULL : memmem(at, target.size, "://", 3);

	if (host)
		at = memchr(host + 3, '/', (size_t)(end - host - 3)) ?: end;
	for (; at < end; at++) {
		if (*at != '/' || (at + 1 < end && at[1] != '/'))
			*path++ = *at;
	}
	*path = '\0';
}

static uint64_t now_ms(void)
{
	return clock_now_ns() / NS_PER_MS;
}

static enum http_status say(struct response *response, enum http_status status, const char *text)
{
	fputs(text, response->body);
	return status;
}

static enum http_status not_found(struct response *response, const char *path)
{
	fprintf(response->body, "Resource not found: %s.", *path ? path : "/");
	return HTTP_STATUS_NOT_FOUND;
}

static enum http_status get(struct mmds *mmds, const struct question *question, const char *path,
			    struct response *response)
{
	const struct span token = question->token, accept = question->accept;
	bool as_json =
		!mmds->only_imds && accept.at &&
		memmem(accept.at, accept.size, "application/json", strlen("application/json"));
	int ret;

	if (mmds->needs_token && !token.at)
		return say(response, HTTP_STATUS_UNAUTHORIZED,
			   "No MMDS token provided. Get one with PUT " TOKEN_PATH
			   ", and send it as X-metadata-token.");
	if (mmds->needs_token && !token_is_valid(&mmds->tokens, token.at, token.size, now_ms()))
		return say(response, HTTP_STATUS_UNAUTHORIZED, "MMDS token not valid.");

	ret = store_print(&mmds->store, path, as_json ? STORE_JSON : STORE_IMDS, response->body);
	if (ret == -ENOENT)
		return not_found(response, path);
	if (ret == -ENOTSUP)
		return say(response, HTTP_STATUS_NOT_IMPLEMENTED,
			   "Cannot retrieve value. The value has an unsupported type.");
	response->is_json = as_json;
	return ret < 0 ? HTTP_STATUS_INTERNAL_SERVER_ERROR : HTTP_STATUS_OK;
}

/* 0 unless it is a lifetime that a token can have. */
static unsigned int read_ttl(struct span text)
{
	unsigned int seconds = 0;

	for (size_t i = 0; i < text.size && seconds <= TOKEN_MAX_SECONDS; i++) {
		if (!isdigit((unsigned char)text.at[i]))
			return 0;
		seconds = 10 * seconds + (unsigned int)(text.at[i] - '0');
	}
	return seconds <= TOKEN_MAX_SECONDS ? seconds : 0;
}

static enum http_status put(struct mmds *mmds, const struct question *question, const char *path,
			    struct response *response)
{
	unsigned int seconds = read_ttl(question->ttl);
	char token[TOKEN_LENGTH + 1];

	/* A proxy in the guest must not hand tokens to the world. */
	if (question->forwarded_for.at)
		return say(response, HTTP_STATUS_BAD_REQUEST,
			   "A request with X-Forwarded-For gets no token.");
	if (strcmp(path, TOKEN_PATH) != 0)
		return not_found(response, path);
	if (!seconds) {
		fprintf(response->body,
			"Give the token's lifetime, from 1 to %d, as X-metadata-token-ttl-seconds.",
			TOKEN_MAX_SECONDS);
		return HTTP_STATUS_BAD_REQUEST;
	}
	if (!token_issue(&mmds->tokens, seconds, now_ms(), token))
		return HTTP_STATUS_INTERNAL_SERVER_ERROR;
	snprintf(response->header, sizeof(response->header), "%.*s: %u\r\n",
		 (int)question->ttl_name.size, question->ttl_name.at, seconds);
	return say(response, HTTP_STATUS_OK, token);
}

static enum http_status respond(struct mmds *mmds, const http_parser *parser,
				struct response *response)
{
	const struct question *question = parser->data;
	char path[VMM_METADATA_MAX_RECEIVED + 1];

	if (!question->is_complete && HTTP_PARSER_ERRNO(parser) == HPE_OK)
		return say(response, HTTP_STATUS_PAYLOAD_TOO_LARGE, "The request is too long.");
	if (!question->is_complete || !question->target.size)
		return say(response, HTTP_STATUS_BAD_REQUEST, "This is not valid HTTP.");
	read_path(question->target, path);
	if (parser->method == HTTP_GET)
		return get(mmds, question, path, response);
	if (parser->method == HTTP_PUT)
		return put(mmds, question, path, response);
	snprintf(response->header, sizeof(response->header), "Allow: GET, PUT\r\n");
	return say(response, HTTP_STATUS_METHOD_NOT_ALLOWED,
		   parser->method == HTTP_HEAD ? "" : "Not allowed HTTP method.");
}

/* NULL with no memory. */
static char *make_reply(struct mmds *mmds, const http_parser *parser, size_t *size)
{
	const struct question *question = parser->data;
	char *body = NULL, *reply = NULL, head[256];
	size_t body_size = 0, head_size;
	struct response response = { open_memstream(&body, &body_size) };
	enum http_status status;
	bool failed;

	if (!response.body)
		return NULL;
	status = respond(mmds, parser, &response);
	failed = ferror(response.body);
	if (fclose(response.body) == 0 && !failed) {
		head_size = (size_t)snprintf(
			head, sizeof(head),
			"HTTP/1.1 %d %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\nConnection: %s\r\n%s\r\n",
			status, http_status_str(status),
			response.is_json ? "application/json" : "text/plain", body_size,
			question->keep_alive ? "keep-alive" : "close", response.header);
		*size = head_size + body_size;
		reply = malloc(*size);
		if (reply)
			memcpy(mempcpy(reply, head, head_size), body, body_size);
	}
	free(body);
	return reply;
}

int mmds_serve(void *mmds, const char *received, size_t size, char **reply, size_t *reply_size)
{
	static const http_parser_settings callbacks = {
		.on_url = on_target,
		.on_header_field = on_name,
		.on_header_value = on_value,
		.on_message_complete = on_end,
	};
	struct question question = { 0 };
	http_parser parser = { .data = &question };
	size_t used;

	http_parser_init(&parser, HTTP_REQUEST);
	used = http_parser_execute(&parser, &callbacks, received, size);
	if (!question.is_complete && HTTP_PARSER_ERRNO(&parser) == HPE_OK &&
	    size < VMM_METADATA_MAX_RECEIVED)
		return 0;
	*reply = make_reply(mmds, &parser, reply_size);
	return *reply && question.keep_alive ? (int)used : CLOSE;
}

struct mmds *mmds_create(void)
{
	struct mmds *mmds = malloc(sizeof(*mmds));

	if (mmds)
		*mmds = (struct mmds){ STORE_INIT };
	return mmds;
}

void mmds_destroy(struct mmds *mmds)
{
	if (!mmds)
		return;
	store_free(&mmds->store);
	free(mmds->tokens.secrets);
	free(mmds);
}
