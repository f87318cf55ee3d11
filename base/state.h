/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A machine's state as bytes. One function describes each part, field by field, and serves for
 * both saving and loading. docs/snapshots.md has the format, which is frozen: a later release adds
 * fields at the end of a section, or sections at the end of another, behind state_has_more().
 *
 * What is loaded is hostile. The first error is kept, and after it nothing is read or written, so
 * a description checks what it has loaded, and acts on it only if state_is_loaded().
 */
#ifndef BASE_STATE_H
#define BASE_STATE_H

#include "base/error.h"

#define STATE_MAX_DEPTH	 4
#define STATE_MAX_SIZE	 (256 * MiB)
#define STATE_MAX_STRING MiB

enum state_mode {
	STATE_SAVE,
	STATE_RESTORE, /* into a machine that has never run, perhaps on another host */
	STATE_REWIND,  /* into the machine that it was saved from */
};

/* Starts zeroed. The owner frees @bytes. */
struct state_buffer {
	uint8_t *bytes;
	size_t size, capacity;
};

struct state_io {
	enum state_mode mode;
	struct state_buffer *out;
	const uint8_t *in;
	size_t offset; /* in @in */

	/* The open sections, inside the whole at 0 */
	struct {
		const char *tag;
		size_t edge; /* where it starts when saving, and ends when loading */
	} sections[STATE_MAX_DEPTH + 1];
	unsigned int depth;

	int error;
	struct error *err;
};

/* Saving appends to @out. */
struct state_io state_saver(struct state_buffer *out, struct error *err);
struct state_io state_loader(const void *bytes, size_t size, enum state_mode mode,
			     struct error *err);
/* Returns the first error. It is one if bytes are left. */
int state_finish(struct state_io *io);

/* Whether to fetch values for saving, and whether to put those just loaded to use. */
static inline bool state_is_saving(const struct state_io *io)
{
	return io->mode == STATE_SAVE && !io->error;
}

static inline bool state_is_loaded(const struct state_io *io)
{
	return io->mode != STATE_SAVE && !io->error;
}

/* Keep the result of a call that has filled io->err. Returns whether all is still well. */
bool state_keep(struct state_io *io, int result);
/* Unless it has failed already, fail with this message. */
void state_fail(struct state_io *io, int code, const char *fmt, ...) printf_like(3, 4);
/* Fail unless @valid, which holds for all that vmm saves. Returns whether all is still well. */
bool state_check(struct state_io *io, bool valid);

/* @tag has four characters. */
void state_begin(struct state_io *io, const char *tag);
void state_end(struct state_io *io);
/* False if the section comes from a release that had no more to put in it. */
bool state_has_more(const struct state_io *io);

/* For what has a layout that is not ours to change, such as KVM's structures. */
void state_bytes(struct state_io *io, void *bytes, size_t size);
void state_bool(struct state_io *io, bool *value);
/* A number of things, of which there can be @max. Returns it, or 0 after an error. */
size_t state_count(struct state_io *io, size_t count, size_t max);
/* An empty one is NULL. Loading frees what was there, and allocates. */
void state_string(struct state_io *io, char **string);

static inline void state_u8(struct state_io *io, uint8_t *value)
{
	state_bytes(io, value, sizeof(*value));
}

static inline void state_u16(struct state_io *io, uint16_t *value)
{
	state_bytes(io, value, sizeof(*value));
}

static inline void state_u32(struct state_io *io, uint32_t *value)
{
	state_bytes(io, value, sizeof(*value));
}

static inline void state_u64(struct state_io *io, uint64_t *value)
{
	state_bytes(io, value, sizeof(*value));
}

/* For what is not simply stored: save @value in @size bytes, or return the one that was saved. */
uint64_t state_value(struct state_io *io, size_t size, uint64_t value);

#endif
