// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/http/http.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define STOP (-1)
#define reject(reader, ...) \
	(snprintf((reader)->problem, sizeof((reader)->problem), __VA_ARGS__), STOP)

/* Add as much as fits to the string in @buffer. Returns whether that was all. */
static bool append(char *buffer, size_t capacity, const char *data, size_t size)
{
	size_t used = strlen(buffer), room = capacity - 1 - used;

	*(char *)mempcpy(buffer + used, data, size < room ? size : room) = '\0';
	return size <= room;
}

static int on_begin(http_parser *parser)
{
	struct http_reader *reader = parser->data;

	reader->progress = REQUEST_PARTIAL;
	return 0;
}

static int on_target(http_parser *parser, const char *data, size_t size)
{
	struct http_reader *reader = parser->data;

	if (!append(reader->target, sizeof(reader->target), data, size))
		return reject(reader, "the path is longer than the limit of %d bytes",
			      REQUEST_MAX_TARGET);
	return 0;
}

static void end_header(struct http_reader *reader)
{
	reader->wants_continue |= strcasecmp(reader->header, "expect:100-continue") == 0;
	reader->header[0] = '\0';
	reader->in_value = false;
}

static int on_header_name(http_parser *parser, const char *data, size_t size)
{
	struct http_reader *reader = parser->data;

	if (reader->in_value)
		end_header(reader);
	append(reader->header, sizeof(reader->header), data, size);
	return 0;
}

static int on_header_value(http_parser *parser, const char *data, size_t size)
{
	struct http_reader *reader = parser->data;

	if (!reader->in_value)
		append(reader->header, sizeof(reader->header), ":", 1);
	reader->in_value = true;
	append(reader->header, sizeof(reader->header), data, size);
	return 0;
}

static int reject_body(struct http_reader *reader)
{
	return reject(reader, "the body is larger than the limit of %zu bytes", reader->max_body);
}

static int on_head_end(http_parser *parser)
{
	struct http_reader *reader = parser->data;

	end_header(reader);
	if (parser->http_major != 1)
		return reject(reader, "this server speaks only HTTP/1.0 and HTTP/1.1");
	if (parser->content_length != ULLONG_MAX && parser->content_length > reader->max_body)
		return reject_body(reader);
	return 0;
}

static int on_body(http_parser *parser, const char *data, size_t size)
{
	struct http_reader *reader = parser->data;
	char *body;

	if (size > reader->max_body - reader->body_size)
		return reject_body(reader);
	body = realloc(reader->body, reader->body_size + size + 1);
	if (!body)
		return reject(reader, "out of memory");
	memcpy(body + reader->body_size, data, size);
	reader->body = body;
	reader->body_size += size;
	body[reader->body_size] = '\0';
	return 0;
}

static int on_end(http_parser *parser)
{
	struct http_reader *reader = parser->data;

	reader->progress = REQUEST_COMPLETE;
	reader->method = http_method_str(parser->method);
	reader->keep_alive = http_should_keep_alive(parser);
	/* What follows is the next request's. */
	http_parser_pause(parser, 1);
	return 0;
}

/* Once, before any thread: the limit is global, and the metadata service parses on another. */
__attribute__((constructor)) static void limit_heads(void)
{
	http_parser_set_max_header_size(REQUEST_MAX_HEAD);
}

void http_reader_reset(struct http_reader *reader, size_t max_body)
{
	free(reader->body);
	*reader = (struct http_reader){ .max_body = max_body, .parser.data = reader };
	http_parser_init(&reader->parser, HTTP_REQUEST);
}

size_t http_reader_feed(struct http_reader *reader, const char *data, size_t size)
{
	static const http_parser_settings callbacks = {
		.on_message_begin = on_begin,
		.on_url = on_target,
		.on_header_field = on_header_name,
		.on_header_value = on_header_value,
		.on_headers_complete = on_head_end,
		.on_body = on_body,
		.on_message_complete = on_end,
	};
	size_t used = http_parser_execute(&reader->parser, &callbacks, data, size);
	enum http_errno error = HTTP_PARSER_ERRNO(&reader->parser);

	if (error == HPE_OK || error == HPE_PAUSED)
		return used;
	reader->progress = REQUEST_MALFORMED;
	if (error == HPE_HEADER_OVERFLOW)
		snprintf(reader->problem, sizeof(reader->problem),
			 "the headers are larger than the limit of %d bytes", REQUEST_MAX_HEAD);
	else if (!reader->problem[0])
		snprintf(reader->problem, sizeof(reader->problem), "this is not valid HTTP: %s",
			 http_errno_description(error));
	return used;
}
