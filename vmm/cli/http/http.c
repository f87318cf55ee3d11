// SPDX-License-Identifier: Apache-2.0
/* llhttp hands over each part in as many pieces as it came in, and sets no limits of its own. */
#include "vmm/cli/http/http.h"

#include <llhttp.h>
#include <stdio.h>

#define STOP (-1)
#define reject(message, ...) \
	(snprintf((message)->problem, sizeof((message)->problem), __VA_ARGS__), STOP)

struct http_parser {
	llhttp_t llhttp;
	size_t head_bytes; /* that llhttp has been given */
	bool has_head;
	/* The target of a request, then "NAME:VALUE" for each header, and a NUL after each */
	char fields[HTTP_MAX_HEAD];
	size_t fields_size, first_header;
};

static int reject_head(struct http_message *message)
{
	return reject(message, "the headers are larger than the limit of %d bytes", HTTP_MAX_HEAD);
}

static int reject_body(struct http_message *message)
{
	return reject(message, "the body is larger than the limit of %zu bytes", message->max_body);
}

static int on_begin(llhttp_t *llhttp)
{
	struct http_message *message = llhttp->data;

	message->progress = HTTP_PARTIAL;
	return 0;
}

/* The headers that follow a chunked body are dropped. */
static int on_field(llhttp_t *llhttp, const char *data, size_t size)
{
	struct http_message *message = llhttp->data;
	struct http_parser *parser = message->parser;

	if (parser->has_head)
		return 0;
	if (size > sizeof(parser->fields) - parser->fields_size)
		return reject_head(message);
	memcpy(parser->fields + parser->fields_size, data, size);
	parser->fields_size += size;
	return 0;
}

static int on_target(llhttp_t *llhttp, const char *data, size_t size)
{
	struct http_message *message = llhttp->data;

	if (message->parser->fields_size + size > message->max_target)
		return reject(message, "the path is longer than the limit of %zu bytes",
			      message->max_target);
	return on_field(llhttp, data, size);
}

static int on_target_end(llhttp_t *llhttp)
{
	const struct http_message *message = llhttp->data;

	message->parser->first_header = message->parser->fields_size + 1;
	return on_field(llhttp, "", 1);
}

static int on_name_end(llhttp_t *llhttp)
{
	return on_field(llhttp, ":", 1);
}

static int on_value_end(llhttp_t *llhttp)
{
	struct http_parser *parser = ((const struct http_message *)llhttp->data)->parser;

	/* The colon stops this. */
	while (parser->fields[parser->fields_size - 1] == ' ' ||
	       parser->fields[parser->fields_size - 1] == '\t')
		parser->fields_size--;
	return on_field(llhttp, "", 1);
}

static int on_head_end(llhttp_t *llhttp)
{
	struct http_message *message = llhttp->data;

	message->parser->has_head = true;
	if (llhttp->http_major != 1)
		return reject(message, "only HTTP/1.0 and HTTP/1.1 are spoken here");
	if ((llhttp->flags & F_CONTENT_LENGTH) && llhttp->content_length > message->max_body)
		return reject_body(message);
	message->wants_continue =
		strcasecmp(http_header(message, "Expect") ?: "", "100-continue") == 0;
	return 0;
}

static int on_body(llhttp_t *llhttp, const char *data, size_t size)
{
	struct http_message *message = llhttp->data;
	char *body;

	if (size > message->max_body - message->body_size)
		return reject_body(message);
	if (!size)
		return 0;
	body = realloc(message->body, message->body_size + size + 1);
	if (!body)
		return reject(message, "out of memory");
	memcpy(body + message->body_size, data, size);
	message->body = body;
	message->body_size += size;
	body[message->body_size] = '\0';
	return 0;
}

static int on_end(llhttp_t *llhttp)
{
	struct http_message *message = llhttp->data;

	message->progress = HTTP_COMPLETE;
	message->keep_alive = llhttp_should_keep_alive(llhttp);
	if (message->is_reply) {
		message->status = llhttp->status_code;
	} else {
		message->method = llhttp_method_name(llhttp->method);
		message->target = message->parser->fields;
	}
	/* What follows is the next message's. */
	return HPE_PAUSED;
}

static struct http_parser *create_parser(bool is_reply)
{
	static const llhttp_settings_t callbacks = {
		.on_message_begin = on_begin,
		.on_url = on_target,
		.on_url_complete = on_target_end,
		.on_header_field = on_field,
		.on_header_field_complete = on_name_end,
		.on_header_value = on_field,
		.on_header_value_complete = on_value_end,
		.on_headers_complete = on_head_end,
		.on_body = on_body,
		.on_message_complete = on_end,
	};
	struct http_parser *parser = calloc(1, sizeof(*parser));

	if (parser)
		llhttp_init(&parser->llhttp, is_reply ? HTTP_RESPONSE : HTTP_REQUEST, &callbacks);
	return parser;
}

/* Returns how many of the bytes it has used. */
static size_t read_piece(struct http_message *message, const char *data, size_t size)
{
	struct http_parser *parser = message->parser;
	llhttp_t *llhttp = &parser->llhttp;

	if (!parser->has_head) {
		size = min_u64(size, HTTP_MAX_HEAD - parser->head_bytes);
		parser->head_bytes += size;
	}
	llhttp->data = message;
	if (!size)
		(void)reject_head(message);
	else if (llhttp_execute(llhttp, data, size) == HPE_OK)
		return size;
	else if (message->progress == HTTP_COMPLETE)
		return (size_t)(llhttp_get_error_pos(llhttp) - data);
	else if (!message->problem[0])
		(void)reject(message, "this is not valid HTTP: %s",
			     llhttp_get_error_reason(llhttp));
	message->progress = HTTP_MALFORMED;
	return size;
}

size_t http_read(struct http_message *message, const char *data, size_t size)
{
	size_t used = 0;

	if (!message->parser && !(message->parser = create_parser(message->is_reply))) {
		(void)reject(message, "out of memory");
		message->progress = HTTP_MALFORMED;
	}
	while (used < size && message->progress <= HTTP_PARTIAL)
		used += read_piece(message, data + used, size - used);
	return used;
}

void http_reset(struct http_message *message)
{
	free(message->parser);
	free(message->body);
	*message =
		(struct http_message){ message->is_reply, message->max_target, message->max_body };
}

const char *http_header(const struct http_message *message, const char *name)
{
	const struct http_parser *parser = message->parser;
	size_t size = strlen(name);
	const char *value = NULL;

	for (const char *field = parser->fields + parser->first_header;
	     field < parser->fields + parser->fields_size; field += strlen(field) + 1) {
		if (strncasecmp(field, name, size) == 0 && field[size] == ':')
			value = field + size + 1;
	}
	return value;
}

const char *http_path(const char *target)
{
	const char *host = *target == '/' ? NULL : strstr(target, "://");

	return host ? strchrnul(host + strlen("://"), '/') : target;
}

struct http_head http_reply_head(int status, const char *type, size_t body_size, bool keep_alive,
				 const char *header)
{
	char content[112] = "";
	struct http_head head;

	if (status != HTTP_NO_CONTENT)
		snprintf(content, sizeof(content), "Content-Type: %.48s\r\nContent-Length: %zu\r\n",
			 type, body_size);
	snprintf(head.text, sizeof(head.text), "HTTP/1.1 %d %s\r\n%sConnection: %s\r\n%.64s\r\n",
		 status, http_status_text(status), content, keep_alive ? "keep-alive" : "close",
		 header);
	return head;
}

char *http_make_request(const char *method, const char *path, const char *body)
{
	char *text;

	if (asprintf(&text,
		     "%s %s HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
		     "Content-Length: %zu\r\n\r\n%s",
		     method, path, strlen(body), body) < 0)
		return NULL;
	return text;
}

const char *http_status_text(int status)
{
	switch (status) {
	case HTTP_OK:
		return "OK";
	case HTTP_NO_CONTENT:
		return "No Content";
	case HTTP_BAD_REQUEST:
		return "Bad Request";
	case HTTP_UNAUTHORIZED:
		return "Unauthorized";
	case HTTP_NOT_FOUND:
		return "Not Found";
	case HTTP_METHOD_NOT_ALLOWED:
		return "Method Not Allowed";
	case HTTP_REQUEST_TIMEOUT:
		return "Request Timeout";
	case HTTP_PAYLOAD_TOO_LARGE:
		return "Payload Too Large";
	case HTTP_NOT_IMPLEMENTED:
		return "Not Implemented";
	case HTTP_SERVICE_UNAVAILABLE:
		return "Service Unavailable";
	default:
		return "Error";
	}
}
