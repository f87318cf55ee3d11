// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/link.h"

static bool check(struct link *link, bool is_alive)
{
	if (!is_alive)
		close_fd(&link->fd);
	return is_alive;
}

static bool ask(struct link *link, const struct stream_request *request, uint64_t *size)
{
	return check(link, stream_send(link->fd, request, sizeof(*request)) &&
				   stream_receive(link->fd, size, sizeof(*size)));
}

/* For a request whose answer has @size bytes, or none. */
static bool fetch(struct link *link, const struct stream_request *request, void *to, size_t size)
{
	uint64_t answered;

	return ask(link, request, &answered) && answered &&
	       check(link, answered == size && stream_receive(link->fd, to, size));
}

static bool translate(void *link, struct paging paging, uint64_t address, uint64_t *physical)
{
	const struct stream_request request = { REQUEST_TRANSLATE, address, .paging = paging };

	return fetch(link, &request, physical, sizeof(*physical));
}

static bool read_ram(void *link, uint64_t physical, void *to, size_t size)
{
	return fetch(link, &(struct stream_request){ REQUEST_READ, physical, size }, to, size);
}

struct guest_access link_access(struct link *link)
{
	return (struct guest_access){ translate, read_ram, link };
}

bool link_read_file(void *link, uint64_t cache, uint64_t offset, void *to, size_t size)
{
	return fetch(link, &(struct stream_request){ REQUEST_READ_FILE, offset, size, cache }, to,
		     size);
}

void link_send_layout(struct link *link, const struct linux_layout *layout)
{
	fetch(link, &(struct stream_request){ REQUEST_LAYOUT, .layout = *layout }, NULL, 0);
}

void link_begin(struct link *link)
{
	fetch(link, &(struct stream_request){ REQUEST_BEGIN }, NULL, 0);
}

bool link_take_samples(struct link *link, bool stop, struct buffer *batch)
{
	const struct stream_request request = { stop ? REQUEST_LAST_SAMPLES : REQUEST_SAMPLES };
	uint64_t size;

	batch->size = 0;
	return ask(link, &request, &size) &&
	       check(link, size <= STREAM_MAX_BATCH + MiB && buffer_extend(batch, size) &&
				   stream_receive(link->fd, batch->bytes, size));
}
