// SPDX-License-Identifier: Apache-2.0
/* The bodies of replies. */
#include <stdlib.h>
#include <string.h>

#include "vmm/cli/firecracker/api.h"
#include "vmm/cli/http/http.h"

#define JSON_TYPE "application/json"

int refuse_if_failed(struct request *request, int result)
{
	return result < 0 ? refuse(request, "%s", vmm_error()) : 0;
}

int reply_data(struct request *request, const char *type, void *data, size_t size)
{
	request->reply = (struct reply){ HTTP_OK, type, data, size };
	return 0;
}

static char *format_and_drop(json_object *value)
{
	const char *text = json_format(value, false);
	char *copy = text ? strdup(text) : NULL;

	json_object_put(value);
	return copy;
}

int reply_json(struct request *request, json_object *value)
{
	char *text = format_and_drop(value);

	return text ? reply_data(request, JSON_TYPE, text, strlen(text)) :
		      refuse(request, "out of memory");
}

FILE *reply_stream(struct request *request, const char *type)
{
	reply_data(request, type, NULL, 0);
	request->stream = open_memstream(&request->reply.body, &request->reply.size);
	if (!request->stream)
		refuse(request, "out of memory");
	return request->stream;
}

void reply_fault(struct reply *reply, int status, const char *message)
{
	json_object *fault = json_object_new_object();

	json_set_text(fault, "fault_message", message);
	free(reply->body);
	*reply = (struct reply){ status, JSON_TYPE, format_and_drop(fault) };
	reply->size = reply->body ? strlen(reply->body) : 0;
}

void reply_finish(struct request *request, int result)
{
	if (request->stream) {
		bool failed = ferror(request->stream);

		if ((fclose(request->stream) != 0 || failed) && result == 0)
			result = refuse(request, "out of memory");
		request->stream = NULL;
	}
	if (result != 0)
		reply_fault(&request->reply, request->refusal_status ?: HTTP_BAD_REQUEST,
			    request->fault.text);
	else if (!request->reply.status)
		request->reply.status = HTTP_NO_CONTENT;
}
