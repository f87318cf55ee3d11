// SPDX-License-Identifier: Apache-2.0
#include "base/state.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>

#define TAG_SIZE 4

struct state_io state_saver(struct state_buffer *out, struct error *err)
{
	return (struct state_io){ .mode = STATE_SAVE, .out = out, .err = err };
}

struct state_io state_loader(const void *bytes, size_t size, enum state_mode mode,
			     struct error *err)
{
	return (struct state_io){ .mode = mode, .in = bytes, .sections[0].edge = size, .err = err };
}

bool state_keep(struct state_io *io, int result)
{
	if (result < 0 && !io->error)
		io->error = result;
	return !io->error;
}

void state_fail(struct state_io *io, int code, const char *fmt, ...)
{
	va_list args;

	if (io->error)
		return;
	va_start(args, fmt);
	vsnprintf(io->err->text, sizeof(io->err->text), fmt, args);
	va_end(args);
	io->error = code;
}

bool state_check(struct state_io *io, bool valid)
{
	if (!valid)
		state_fail(io, -EBADMSG, "its state is not valid%s%s\ntake the snapshot again",
			   io->depth ? " in the section " : "", io->sections[io->depth].tag ?: "");
	return !io->error;
}

static size_t bytes_left(const struct state_io *io)
{
	return io->sections[io->depth].edge - io->offset;
}

static void put(struct state_io *io, const void *bytes, size_t size)
{
	struct state_buffer *out = io->out;

	if (size > out->capacity - out->size) {
		size_t capacity = max_u64(2 * (out->size + size), 16 * KiB);
		uint8_t *larger = realloc(out->bytes, capacity);

		if (!larger) {
			state_keep(io, error_no_memory(io->err));
			return;
		}
		out->bytes = larger;
		out->capacity = capacity;
	}
	memcpy(out->bytes + out->size, bytes, size);
	out->size += size;
}

void state_bytes(struct state_io *io, void *bytes, size_t size)
{
	if (io->error || !size)
		return;
	if (io->mode == STATE_SAVE) {
		put(io, bytes, size);
	} else if (state_check(io, size <= bytes_left(io))) {
		memcpy(bytes, io->in + io->offset, size);
		io->offset += size;
	}
}

uint64_t state_value(struct state_io *io, size_t size, uint64_t value)
{
	state_bytes(io, &value, size);
	return load_le(&value, size);
}

void state_bool(struct state_io *io, bool *value)
{
	uint64_t byte = state_value(io, 1, *value);

	if (state_check(io, byte <= 1) && state_is_loaded(io))
		*value = byte;
}

size_t state_count(struct state_io *io, size_t count, size_t max)
{
	count = state_value(io, 4, count);
	return state_check(io, count <= max) ? count : 0;
}

void state_string(struct state_io *io, char **string)
{
	size_t length = state_count(io, *string ? strlen(*string) : 0, STATE_MAX_STRING);

	if (state_is_loaded(io)) {
		free(*string);
		*string = length ? calloc(length + 1, 1) : NULL;
		if (length && !*string)
			state_keep(io, error_no_memory(io->err));
	}
	if (*string) {
		state_bytes(io, *string, length);
		state_check(io, strlen(*string) == length);
	}
}

void state_begin(struct state_io *io, const char *tag)
{
	uint64_t wanted = load_le(tag, TAG_SIZE), found = state_value(io, TAG_SIZE, wanted);
	size_t size = state_value(io, 4, 0);
	bool fits = io->mode == STATE_SAVE || size <= bytes_left(io);

	assert(io->depth < STATE_MAX_DEPTH);
	io->sections[++io->depth].tag = tag;
	state_check(io, found == wanted && fits);
	io->sections[io->depth].edge = io->mode == STATE_SAVE ? io->out->size : io->offset + size;
}

void state_end(struct state_io *io)
{
	size_t edge = io->sections[io->depth].edge;

	if (state_is_saving(io))
		store_le(io->out->bytes + edge - 4, 4, io->out->size - edge);
	else
		state_check(io, io->offset == edge);
	io->depth--;
}

bool state_has_more(const struct state_io *io)
{
	return state_is_saving(io) || (state_is_loaded(io) && bytes_left(io));
}

int state_finish(struct state_io *io)
{
	state_check(io, io->mode == STATE_SAVE ? io->out->size <= STATE_MAX_SIZE : !bytes_left(io));
	return io->error;
}
