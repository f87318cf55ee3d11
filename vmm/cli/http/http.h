/* SPDX-License-Identifier: Apache-2.0 */
/*
 * HTTP/1.x as bytes, for the API's server, its client and the guest's metadata service. It knows no
 * socket, and nothing else knows the parser behind it.
 */
#ifndef VMM_CLI_HTTP_HTTP_H
#define VMM_CLI_HTTP_HTTP_H

#include "base/util.h"

#define HTTP_MAX_HEAD 8192 /* the first line and the headers */

enum http_status {
	HTTP_CONTINUE = 100,
	HTTP_OK = 200,
	HTTP_NO_CONTENT = 204,
	HTTP_BAD_REQUEST = 400,
	HTTP_UNAUTHORIZED = 401,
	HTTP_NOT_FOUND = 404,
	HTTP_METHOD_NOT_ALLOWED = 405,
	HTTP_REQUEST_TIMEOUT = 408,
	HTTP_PAYLOAD_TOO_LARGE = 413,
	HTTP_INTERNAL_SERVER_ERROR = 500,
	HTTP_NOT_IMPLEMENTED = 501,
	HTTP_SERVICE_UNAVAILABLE = 503,
};

enum http_progress {
	HTTP_NOT_BEGUN,
	HTTP_PARTIAL,
	HTTP_COMPLETE,
	HTTP_MALFORMED,
};

/* One request or reply, read from bytes as they come. Set the first three, and zero the rest. */
struct http_message {
	bool is_reply;
	size_t max_target, max_body;

	enum http_progress progress;
	bool wants_continue; /* the client waits for a 100 before it sends the body */
	char problem[160];   /* if it is malformed */

	/* Once it is complete */
	const char *method, *target; /* of a request */
	int status;		     /* of a reply */
	char *body;		     /* NULL if it is empty; otherwise a NUL follows it */
	size_t body_size;
	bool keep_alive;

	struct http_parser *parser;
};

/* Call this until @message is complete or malformed. Returns how many of the bytes it has used. */
size_t http_read(struct http_message *message, const char *data, size_t size);
/* Free what @message holds, and make it ready for the next one. */
void http_reset(struct http_message *message);

/* The value of the last header called @name in a complete @message, or NULL. */
const char *http_header(const struct http_message *message, const char *name);
/* What follows the host, in a @target that names one. */
const char *http_path(const char *target);

/* What goes before the body of a reply */
struct http_head {
	char text[256];
};

/* @header is one more whole line, or "". */
struct http_head http_reply_head(int status, const char *type, size_t body_size, bool keep_alive,
				 const char *header);
/* The only request of its connection, for the caller to free. NULL with no memory. */
char *http_make_request(const char *method, const char *path, const char *body);
/* Such as "Not Found" */
const char *http_status_text(int status);

#endif
