/* SPDX-License-Identifier: Apache-2.0 */
/* Reads one HTTP request from bytes as they come. It knows no socket. */
#ifndef VMM_CLI_HTTP_HTTP_H
#define VMM_CLI_HTTP_HTTP_H

#include <http_parser.h>
#include <stdbool.h>

#define REQUEST_MAX_HEAD   8192
#define REQUEST_MAX_TARGET 512
#define REQUEST_MAX_BODY   51200 /* unless --http-api-max-payload-size says otherwise */

enum http_progress {
	REQUEST_NOT_BEGUN,
	REQUEST_PARTIAL,
	REQUEST_COMPLETE,
	REQUEST_MALFORMED,
};

struct http_reader {
	enum http_progress progress;
	bool wants_continue; /* the client waits for a 100 before it sends the body */
	char problem[160];   /* if it is malformed */

	/* If it is complete */
	const char *method;
	char target[REQUEST_MAX_TARGET + 1];
	char *body; /* NULL if it is empty */
	size_t body_size;
	bool keep_alive;

	http_parser parser;
	size_t max_body;
	char header[sizeof("expect:100-continue") + 1]; /* the start of the current one */
	bool in_value;
};

/* @reader is zeroed, or has been used. Resetting it frees the body. */
void http_reader_reset(struct http_reader *reader, size_t max_body);
/* Returns how many bytes belong to this request. */
size_t http_reader_feed(struct http_reader *reader, const char *data, size_t size);

#endif
