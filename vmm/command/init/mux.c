// SPDX-License-Identifier: Apache-2.0
/*
 * Each end may send MUX_WINDOW bytes on a channel before the other gives it credit for more. So
 * there is always room for what the link brings, and a reader that stalls holds up no other
 * channel. A channel is free again once each end has sent MUX_CLOSE.
 *
 * The guest is hostile. A frame that breaks these rules ends all sessions, and nothing else.
 */
#include "vmm/command/init/mux.h"

#include <pthread.h>
#include <sys/socket.h>

#define NR_CHANNELS (MUX_MAX_SESSIONS * NR_PORTS)
/* How often the link is read before the loop's other sources get their turn */
#define MAX_READS 32

struct watched {
	struct loop_source source;
	uint32_t events;
};

struct channel {
	struct mux *mux;
	struct watched socket; /* its fd is -1 once it is closed */
	bool owes_open, owes_close, awaits_close;
	uint32_t credit;      /* how much this end may send */
	uint32_t owed_credit; /* for what has left the buffer */
	uint8_t *buffer;      /* MUX_WINDOW bytes, of which some have yet to go into the socket */
	uint32_t start, end;
};

struct mux {
	pthread_mutex_t lock;
	struct loop *loop;
	struct watched link;
	mux_open_fn *on_open;
	bool has_stopped;

	struct mux_frame frame; /* that is coming in; its size is what is left of its data */
	size_t frame_size;	/* how much of that struct has come */
	uint8_t out[MUX_WINDOW];
	size_t out_size;

	struct channel channels[NR_CHANNELS];
};

static bool is_in_use(const struct channel *channel)
{
	return channel->owes_close || channel->awaits_close;
}

static bool watch(struct mux *mux, struct watched *watched, uint32_t events)
{
	if (events != watched->events && loop_watch(mux->loop, &watched->source, events) < 0)
		return false;
	watched->events = events;
	return true;
}

static void close_socket(struct channel *channel)
{
	watch(channel->mux, &channel->socket, 0);
	close_fd(&channel->socket.source.fd);
}

static void free_buffer(struct channel *channel)
{
	free(channel->buffer);
	channel->buffer = NULL;
}

static void stop(struct mux *mux)
{
	mux->has_stopped = true;
	watch(mux, &mux->link, 0);
	for (size_t i = NR_CHANNELS; i-- > 0;) {
		close_socket(&mux->channels[i]);
		free_buffer(&mux->channels[i]);
	}
}

/* The loop reads the source without the lock, so all of that but its fd stays as it is. */
static int open_channel(struct channel *channel, int *other_end)
{
	int ends[2];

	channel->credit = MUX_WINDOW;
	channel->owed_credit = channel->start = channel->end = 0;
	channel->buffer = malloc(MUX_WINDOW);
	if (!channel->buffer ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
		return last_errno();
	channel->socket.source.fd = ends[0];
	*other_end = ends[1];
	return 0;
}

/* On failure the channels are closed, and not yet in use. */
static int open_session(struct channel *channels, int sockets[NR_PORTS])
{
	int ret = 0;

	for (int port = 0; port < NR_PORTS; port++) {
		sockets[port] = -1;
		if (ret == 0)
			ret = open_channel(&channels[port], &sockets[port]);
	}
	for (int port = 0; ret < 0 && port < NR_PORTS; port++) {
		close_fd(&sockets[port]);
		close_socket(&channels[port]);
		free_buffer(&channels[port]);
	}
	return ret;
}

static void mark_in_use(struct channel *channels)
{
	for (int port = 0; port < NR_PORTS; port++)
		channels[port].owes_close = channels[port].awaits_close = true;
}

static bool is_session_free(const struct channel *channels)
{
	for (int port = 0; port < NR_PORTS; port++) {
		if (is_in_use(&channels[port]))
			return false;
	}
	return true;
}

/* What a socket no longer takes is dropped. */
static void deliver(struct channel *channel)
{
	int fd = channel->socket.source.fd;
	uint32_t size = channel->end - channel->start;

	if (size && fd >= 0) {
		ssize_t sent = send(fd, channel->buffer + channel->start, size, MSG_NOSIGNAL);

		if (sent >= 0 || errno == EAGAIN)
			size = sent < 0 ? 0 : (uint32_t)sent;
	}
	channel->start += size;
	if (channel->start < channel->end)
		return;
	channel->owed_credit += channel->end;
	channel->start = channel->end = 0;
	if (!channel->awaits_close)
		close_socket(channel);
}

/* These return false for a frame that breaks the rules. */
static bool accept_session(struct mux *mux, struct channel *channels)
{
	int sockets[NR_PORTS];

	if (!mux->on_open || mux->frame.channel % NR_PORTS || !is_session_free(channels))
		return false;
	if (open_session(channels, sockets) == 0)
		mux->on_open(sockets);
	mark_in_use(channels);
	return true;
}

static bool take_frame(struct mux *mux)
{
	const struct mux_frame *frame = &mux->frame;
	struct channel *channel;

	if (frame->channel >= NR_CHANNELS)
		return false;
	channel = &mux->channels[frame->channel];
	if (frame->type == MUX_OPEN)
		return accept_session(mux, channel);
	if (!channel->awaits_close)
		return false;

	switch (frame->type) {
	case MUX_DATA:
		return frame->size &&
		       frame->size <= MUX_WINDOW - channel->end - channel->owed_credit;
	case MUX_CREDIT:
		if (frame->size > MUX_WINDOW - channel->credit)
			return false;
		channel->credit += frame->size;
		return true;
	case MUX_CLOSE:
		channel->awaits_close = false;
		deliver(channel);
		return true;
	default:
		return false;
	}
}

/* These three return what read() did, or 0 if the link is of no more use. */
static ssize_t read_header(struct mux *mux)
{
	ssize_t got = read(mux->link.source.fd, (uint8_t *)&mux->frame + mux->frame_size,
			   sizeof(mux->frame) - mux->frame_size);

	mux->frame_size += got > 0 ? (size_t)got : 0;
	if (mux->frame_size < sizeof(mux->frame))
		return got;
	if (mux->frame.type != MUX_DATA)
		mux->frame_size = 0;
	return take_frame(mux) ? got : 0;
}

static ssize_t read_data(struct mux *mux)
{
	struct channel *channel = &mux->channels[mux->frame.channel];
	uint8_t unwanted[4 * KiB];
	bool is_wanted = channel->buffer;
	ssize_t got =
		read(mux->link.source.fd, is_wanted ? channel->buffer + channel->end : unwanted,
		     min_u64(mux->frame.size, is_wanted ? MUX_WINDOW : sizeof(unwanted)));

	if (got <= 0)
		return got;
	mux->frame.size -= (uint32_t)got;
	if (!mux->frame.size)
		mux->frame_size = 0;
	if (is_wanted) {
		channel->end += (uint32_t)got;
		deliver(channel);
	}
	return got;
}

static ssize_t read_link(struct mux *mux)
{
	return mux->frame_size < sizeof(mux->frame) ? read_header(mux) : read_data(mux);
}

static size_t room_for_data(const struct mux *mux)
{
	return sizeof(mux->out) -
	       min_u64(mux->out_size + sizeof(struct mux_frame), sizeof(mux->out));
}

static bool put_frame(struct channel *channel, enum mux_frame_type type, uint32_t size)
{
	struct mux *mux = channel->mux;
	const struct mux_frame frame = { type, (uint16_t)(channel - mux->channels), size };

	if (!room_for_data(mux))
		return false;
	memcpy(mux->out + mux->out_size, &frame, sizeof(frame));
	mux->out_size += sizeof(frame);
	return true;
}

/* A channel takes only half of the room, so that those after it in this round get some too. */
static void collect(struct channel *channel)
{
	struct mux *mux = channel->mux;
	size_t size = min_u64(channel->credit, room_for_data(mux) / 2);
	ssize_t got;

	if (!size || channel->socket.source.fd < 0 || !channel->awaits_close)
		return;
	got = read(channel->socket.source.fd, mux->out + mux->out_size + sizeof(struct mux_frame),
		   size);
	if (got > 0) {
		put_frame(channel, MUX_DATA, (uint32_t)got);
		mux->out_size += (size_t)got;
		channel->credit -= (uint32_t)got;
	} else if (got == 0 || errno != EAGAIN) {
		close_socket(channel);
	}
}

/* Returns false if there was no room for all that @channel owes the other end. */
static bool pay_debts(struct channel *channel)
{
	if (channel->owes_open && !put_frame(channel, MUX_OPEN, 0))
		return false;
	channel->owes_open = false;
	if (channel->socket.source.fd >= 0) {
		if (channel->owed_credit && !put_frame(channel, MUX_CREDIT, channel->owed_credit))
			return false;
		channel->owed_credit = 0;
	} else if (channel->owes_close) {
		if (!put_frame(channel, MUX_CLOSE, 0))
			return false;
		channel->owes_close = false;
		free_buffer(channel);
	}
	return true;
}

static bool write_link(struct mux *mux)
{
	ssize_t written = mux->out_size ? write(mux->link.source.fd, mux->out, mux->out_size) : 0;

	if (written < 0)
		return errno == EAGAIN;
	mux->out_size -= (size_t)written;
	memmove(mux->out, mux->out + written, mux->out_size);
	return true;
}

/* Send what is due, and wait for whatever lets more be done. */
static void settle(struct mux *mux)
{
	bool has_paid = true, is_idle, ok;

	for (size_t i = 0; has_paid && i < NR_CHANNELS; i++)
		has_paid = pay_debts(&mux->channels[i]);
	ok = write_link(mux);
	is_idle = has_paid && !mux->out_size;
	ok = ok && watch(mux, &mux->link, is_idle ? EPOLLIN : EPOLLIN | EPOLLOUT);

	for (size_t i = 0; ok && i < NR_CHANNELS; i++) {
		struct channel *channel = &mux->channels[i];
		uint32_t events = channel->start < channel->end ? EPOLLOUT : 0;

		if (is_idle && channel->credit && channel->awaits_close)
			events |= EPOLLIN;
		if (channel->socket.source.fd >= 0)
			ok = watch(mux, &channel->socket, events);
	}
	if (!ok)
		stop(mux);
}

static void on_socket(void *opaque)
{
	struct channel *channel = opaque;
	struct mux *mux = channel->mux;

	pthread_mutex_lock(&mux->lock);
	/* A call that was on its way can find the channel closed, or open for another session. */
	if (channel->socket.events) {
		deliver(channel);
		collect(channel);
		settle(mux);
	}
	pthread_mutex_unlock(&mux->lock);
}

static void on_link(void *opaque)
{
	struct mux *mux = opaque;
	ssize_t got = 1;

	pthread_mutex_lock(&mux->lock);
	for (int i = 0; !mux->has_stopped && got > 0 && i < MAX_READS; i++)
		got = read_link(mux);
	if (mux->has_stopped || got == 0 || (got < 0 && errno != EAGAIN))
		stop(mux);
	else
		settle(mux);
	pthread_mutex_unlock(&mux->lock);
}

int mux_create(struct mux **result, struct loop *loop, int link, mux_open_fn *on_open,
	       struct error *err)
{
	struct mux *mux = calloc(1, sizeof(*mux));

	*result = mux;
	if (!mux)
		return error_no_memory(err);
	pthread_mutex_init(&mux->lock, NULL);
	mux->loop = loop;
	mux->link = (struct watched){ { link, on_link, mux }, EPOLLIN };
	mux->on_open = on_open;
	for (size_t i = 0; i < NR_CHANNELS; i++)
		mux->channels[i] =
			(struct channel){ mux, { { -1, on_socket, &mux->channels[i] } } };
	return loop_add(loop, &mux->link.source, err);
}

static int open_locked(struct mux *mux, int sockets[NR_PORTS], struct error *err)
{
	struct channel *channels = mux->channels;
	int ret;

	if (mux->has_stopped)
		return error_set(err, -ESHUTDOWN, "the guest takes no more commands");
	while (!is_session_free(channels)) {
		channels += NR_PORTS;
		if (channels == mux->channels + NR_CHANNELS)
			return error_set(err, -EMFILE,
					 "the guest is running %d further commands, the limit\n"
					 "wait until one has ended",
					 MUX_MAX_SESSIONS);
	}
	/* The loop's thread does the rest. */
	ret = watch(mux, &mux->link, EPOLLIN | EPOLLOUT) ? open_session(channels, sockets) :
							   -ENOMEM;
	if (ret < 0)
		return error_code(err, ret, "cannot create the command's sockets");
	mark_in_use(channels);
	channels->owes_open = true;
	return 0;
}

int mux_open(struct mux *mux, int sockets[NR_PORTS], struct error *err)
{
	int ret;

	pthread_mutex_lock(&mux->lock);
	ret = open_locked(mux, sockets, err);
	pthread_mutex_unlock(&mux->lock);
	return ret;
}

void mux_stop(struct mux *mux)
{
	if (!mux)
		return;
	pthread_mutex_lock(&mux->lock);
	stop(mux);
	pthread_mutex_unlock(&mux->lock);
}

void mux_destroy(struct mux *mux)
{
	mux_stop(mux);
	free(mux);
}
