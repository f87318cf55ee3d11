// SPDX-License-Identifier: Apache-2.0
/*
 * The VM's side of `vmm tasks`. As for a profile, the request's connection becomes the stream of
 * vmm/profiler/stream.h, and it is the client that parses the guest's tables.
 */
#include "vmm/cli/firecracker/api.h"
#include "vmm/profiler/feed.h"
#include "vmm/profiler/standstill.h"

#define MAX_READERS 4

struct reader {
	struct vmm *vm;
	struct feed *feed; /* NULL if this place is free */
	struct linux_layout layout;
	bool has_layout;
};

struct task_readers {
	struct reader list[MAX_READERS];
	size_t next; /* it makes way for a new one, if it is still there */
};

static void answer(void *opaque, const struct stream_request *request, struct buffer *answer)
{
	struct reader *reader = opaque;

	if (request->type == REQUEST_LAYOUT) {
		reader->layout = request->layout;
		reader->has_layout = true;
	} else if (request->type == REQUEST_SAMPLES) {
		standstill_sample(reader->vm, reader->has_layout ? &reader->layout : NULL, answer);
	}
}

static void forget(void *opaque)
{
	*(struct reader *)opaque = (struct reader){ 0 };
}

static void connect_reader(struct api *api, int fd)
{
	struct reader *reader = &api->task_readers->list[api->task_readers->next++ % MAX_READERS];
	const struct feed_handler handler = { answer, forget, reader };

	feed_close(reader->feed);
	reader->vm = api->run->vm;
	reader->feed = feed_create(reader->vm, &api->run->loop, fd, &handler);
}

static int put_tasks(struct request *request)
{
	struct api *api = request->api;
	json_object *reply;

	api->task_readers = api->task_readers ?: calloc(1, sizeof(*api->task_readers));
	if (!api->task_readers)
		return refuse(request, "out of memory");
	reply = json_object_new_object();
	json_set_number(reply, "stream", STREAM_VERSION);
	if (reply_json(request, reply))
		return REFUSED;
	request->reply.take_over = connect_reader;
	return 0;
}

static void close_readers(struct api *api)
{
	for (size_t i = 0; api->task_readers && i < MAX_READERS; i++)
		feed_close(api->task_readers->list[i].feed);
	free(api->task_readers);
}

static const struct route routes[] = {
	{ "PUT", "/tasks", AFTER_BOOT, put_tasks },
	{ NULL },
};

const struct route_group task_routes = { routes, .close = close_readers };
