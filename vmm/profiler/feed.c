// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/feed.h"

#include <poll.h>
#include <sys/socket.h>

struct feed {
	struct guest_access access;
	struct feed_handler handler;
	struct loop *loop;
	struct loop_source source;
	uint32_t events; /* that the loop watches for */

	struct stream_request request;
	size_t received;
	bool is_answering;
	struct buffer answer;
	size_t sent; /* of its size and its bytes */
};

static bool translate(void *vm, struct paging paging, uint64_t address, uint64_t *physical)
{
	return vmm_walk_tables(vm, paging.control, paging.table, address, physical) == 0;
}

static bool read_ram(void *vm, uint64_t physical, void *to, size_t size)
{
	return vmm_read_memory(vm, physical, to, size) == 0;
}

struct guest_access feed_access(struct vmm *vm)
{
	return (struct guest_access){ translate, read_ram, vm };
}

static void answer_request(struct feed *feed)
{
	const struct stream_request *request = &feed->request;
	const struct guest_access *access = &feed->access;
	struct buffer *answer = &feed->answer;
	void *to;

	answer->size = 0;
	if (request->size > STREAM_MAX_READ)
		return;
	if (request->type == REQUEST_READ) {
		to = buffer_extend(answer, request->size);
		if (to && !access->read(access->opaque, request->address, to, request->size))
			answer->size = 0;
	} else if (request->type == REQUEST_TRANSLATE) {
		to = buffer_extend(answer, sizeof(uint64_t));
		if (to && !access->translate(access->opaque, request->paging, request->address, to))
			answer->size = 0;
	} else if (feed->handler.answer) {
		feed->handler.answer(feed->handler.opaque, request, answer);
	}
}

/* These three return false when the stream has ended. */
static bool receive_request(struct feed *feed)
{
	ssize_t got = recv(feed->source.fd, (uint8_t *)&feed->request + feed->received,
			   sizeof(feed->request) - feed->received, MSG_DONTWAIT);

	if (got <= 0)
		return got < 0 && (errno == EAGAIN || errno == EINTR);
	feed->received += (size_t)got;
	if (feed->received == sizeof(feed->request)) {
		answer_request(feed);
		feed->received = feed->sent = 0;
		feed->is_answering = true;
	}
	return true;
}

static bool send_answer(struct feed *feed)
{
	uint64_t size = feed->answer.size;
	size_t of_size = min_u64(feed->sent, sizeof(size)), of_bytes = feed->sent - of_size;
	struct iovec parts[] = {
		{ (uint8_t *)&size + of_size, sizeof(size) - of_size },
		{ size ? feed->answer.bytes + of_bytes : NULL, size - of_bytes },
	};
	ssize_t sent =
		sendmsg(feed->source.fd,
			&(struct msghdr){ .msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts) },
			MSG_DONTWAIT | MSG_NOSIGNAL);

	if (sent < 0)
		return errno == EAGAIN || errno == EINTR;
	feed->sent += (size_t)sent;
	feed->is_answering = feed->sent < sizeof(size) + size;
	return true;
}

static bool advance(struct feed *feed)
{
	return (feed->is_answering || receive_request(feed)) &&
	       (!feed->is_answering || send_answer(feed));
}

static bool watch(struct feed *feed)
{
	uint32_t before = feed->events;

	feed->events = feed->is_answering ? EPOLLOUT : EPOLLIN;
	return feed->events == before || loop_watch(feed->loop, &feed->source, feed->events) == 0;
}

static void on_ready(void *feed)
{
	if (!advance(feed) || !watch(feed))
		feed_close(feed);
}

struct feed *feed_create(struct vmm *vm, struct loop *loop, int fd,
			 const struct feed_handler *handler)
{
	struct feed *feed = malloc(sizeof(*feed));

	if (feed) {
		*feed = (struct feed){ feed_access(vm), .loop = loop,
				       .source = { fd, on_ready, feed } };
		if (handler)
			feed->handler = *handler;
		if (watch(feed))
			return feed;
	}
	close(fd);
	free(feed);
	return NULL;
}

void feed_finish(struct feed *feed, int timeout_ms)
{
	uint64_t start = clock_now_ns();

	while (feed && advance(feed)) {
		struct pollfd ready = { feed->source.fd, feed->is_answering ? POLLOUT : POLLIN };
		int64_t left = timeout_ms - (int64_t)((clock_now_ns() - start) / NS_PER_MS);

		if (timeout_ms >= 0 && left <= 0)
			break;
		poll(&ready, 1, timeout_ms < 0 ? -1 : (int)left);
	}
	feed_close(feed);
}

void feed_close(struct feed *feed)
{
	if (!feed)
		return;
	loop_close(feed->loop, &feed->source);
	if (feed->handler.closed)
		feed->handler.closed(feed->handler.opaque);
	buffer_free(&feed->answer);
	free(feed);
}
