// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/mmds/service.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/loop.h"
#include "vmm/cli/http/http.h"
#include "vmm/vmm.h"

#define TOKEN_PATH	 "/latest/api/token"
#define TOKEN_HEADER	 "X-metadata-token"
#define AWS_TOKEN_HEADER "X-aws-ec2-metadata-token"
#define TTL		 "-ttl-seconds"
#define CLOSE		 (-1)

struct response {
	FILE *body;
	bool is_json;
	char header[64]; /* one more, or empty */
};

/* Clients spell the bytes beyond ASCII as %NN, as HTTP demands. Returns such a byte, or 0. */
static char escaped_byte(const char *at)
{
	unsigned long byte;

	if (at[0] != '%' || !isxdigit((unsigned char)at[1]) || !isxdigit((unsigned char)at[2]))
		return 0;
	byte = strtoul((char[]){ at[1], at[2], '\0' }, NULL, 16);
	return (char)(byte >= 0x80 ? byte : 0);
}

/* The target's path as a JSON pointer: no host, no slash at its end, and no two together. */
static void read_path(const char *target, char path[VMM_METADATA_MAX_RECEIVED + 1])
{
	for (const char *at = http_path(target); *at; at++) {
		if (escaped_byte(at)) {
			*path++ = escaped_byte(at);
			at += 2;
		} else if (*at != '/' || (at[1] && at[1] != '/')) {
			*path++ = *at;
		}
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
	return HTTP_NOT_FOUND;
}

static enum http_status get(struct mmds *mmds, const struct http_message *request, const char *path,
			    struct response *response)
{
	const char *token =
		http_header(request, TOKEN_HEADER) ?: http_header(request, AWS_TOKEN_HEADER);
	/* As in Firecracker, a list of several types gets plain text. */
	bool as_json = !mmds->only_imds &&
		       strcasecmp(http_header(request, "Accept") ?: "", "application/json") == 0;
	bool is_valid = token && token_is_valid(&mmds->tokens, token, strlen(token), now_ms());
	int ret;

	mmds->nr_without_token += !token;
	mmds->nr_bad_tokens += token && !is_valid;
	if (mmds->needs_token && !token)
		return say(response, HTTP_UNAUTHORIZED,
			   "No MMDS token provided. Get one with PUT " TOKEN_PATH
			   ", and send it as X-metadata-token.");
	if (mmds->needs_token && !is_valid)
		return say(response, HTTP_UNAUTHORIZED, "MMDS token not valid.");

	ret = store_print(&mmds->store, path, as_json ? STORE_JSON : STORE_IMDS, response->body);
	if (ret == -ENOENT)
		return not_found(response, path);
	if (ret == -ENOTSUP)
		return say(response, HTTP_NOT_IMPLEMENTED,
			   "Cannot retrieve value. The value has an unsupported type.");
	response->is_json = as_json;
	return ret < 0 ? HTTP_INTERNAL_SERVER_ERROR : HTTP_OK;
}

/* 0 unless it is a lifetime that a token can have. */
static unsigned int read_ttl(const char *text)
{
	unsigned long seconds = strtoul(text, NULL, 10);

	if (text[strspn(text, "0123456789")] || seconds > TOKEN_MAX_SECONDS)
		return 0;
	return (unsigned int)seconds;
}

static enum http_status put(struct mmds *mmds, const struct http_message *request, const char *path,
			    struct response *response)
{
	const char *name =
		http_header(request, TOKEN_HEADER TTL) ? TOKEN_HEADER TTL : AWS_TOKEN_HEADER TTL;
	unsigned int seconds = read_ttl(http_header(request, name) ?: "");
	char token[TOKEN_LENGTH + 1];

	/* A proxy in the guest must not hand tokens to the world. */
	if (http_header(request, "X-Forwarded-For"))
		return say(response, HTTP_BAD_REQUEST,
			   "A request with X-Forwarded-For gets no token.");
	if (strcmp(path, TOKEN_PATH) != 0)
		return not_found(response, path);
	if (!seconds) {
		fprintf(response->body,
			"Give the token's lifetime, from 1 to %d, as X-metadata-token-ttl-seconds.",
			TOKEN_MAX_SECONDS);
		return HTTP_BAD_REQUEST;
	}
	if (!token_issue(&mmds->tokens, seconds, now_ms(), token))
		return HTTP_INTERNAL_SERVER_ERROR;
	snprintf(response->header, sizeof(response->header), "%s: %u\r\n", name, seconds);
	return say(response, HTTP_OK, token);
}

static enum http_status respond(struct mmds *mmds, const struct http_message *request,
				struct response *response)
{
	char path[VMM_METADATA_MAX_RECEIVED + 1];

	if (request->progress == HTTP_MALFORMED)
		return say(response, HTTP_BAD_REQUEST, "This is not valid HTTP.");
	if (request->progress != HTTP_COMPLETE)
		return say(response, HTTP_PAYLOAD_TOO_LARGE, "The request is too long.");
	read_path(request->target, path);
	if (strcmp(request->method, "GET") == 0)
		return get(mmds, request, path, response);
	if (strcmp(request->method, "PUT") == 0)
		return put(mmds, request, path, response);
	snprintf(response->header, sizeof(response->header), "Allow: GET, PUT\r\n");
	if (strcmp(request->method, "PATCH") == 0 || strcmp(request->method, "DELETE") == 0)
		return say(response, HTTP_METHOD_NOT_ALLOWED, "Not allowed HTTP method.");
	return say(response, HTTP_NOT_IMPLEMENTED,
		   strcmp(request->method, "HEAD") == 0 ? "" : "This method is not implemented.");
}

/* NULL with no memory. */
static char *make_reply(struct mmds *mmds, const struct http_message *request, size_t *size)
{
	auto_free char *body = NULL;
	size_t body_size = 0;
	struct response response = { open_memstream(&body, &body_size) };
	struct http_head head;
	enum http_status status;
	char *reply;
	bool failed;

	if (!response.body)
		return NULL;
	status = respond(mmds, request, &response);
	failed = ferror(response.body);
	if (fclose(response.body) != 0 || failed)
		return NULL;
	head = http_reply_head((int)status, response.is_json ? "application/json" : "text/plain",
			       body_size, request->keep_alive, response.header);
	*size = strlen(head.text) + body_size;
	reply = malloc(*size);
	if (reply)
		memcpy(mempcpy(reply, head.text, strlen(head.text)), body, body_size);
	return reply;
}

int mmds_serve(void *mmds, const char *received, size_t size, char **reply, size_t *reply_size)
{
	/* What has been received is limited already. */
	struct http_message request = { .max_target = VMM_METADATA_MAX_RECEIVED,
					.max_body = SIZE_MAX };
	int used = (int)http_read(&request, received, size);

	if (request.progress <= HTTP_PARTIAL && size < VMM_METADATA_MAX_RECEIVED) {
		used = 0;
	} else {
		*reply = make_reply(mmds, &request, reply_size);
		used = *reply && request.keep_alive ? used : CLOSE;
	}
	http_reset(&request);
	return used;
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
