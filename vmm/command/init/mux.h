/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Carries the ports of every `vmm exec` over one port of the console. The library runs one end of
 * it and the built-in init the other, and each gives its users sockets.
 */
#ifndef VMM_COMMAND_INIT_MUX_H
#define VMM_COMMAND_INIT_MUX_H

#include "base/loop.h"
#include "vmm/command/init/protocol.h"

#define MUX_MAX_SESSIONS 32
#define MUX_WINDOW	 (64 * KiB)

enum mux_frame_type {
	MUX_OPEN = 1, /* the NR_PORTS channels from this one on; only the host sends it */
	MUX_DATA,     /* @size bytes follow */
	MUX_CREDIT,   /* the sender has room for @size more bytes */
	MUX_CLOSE,    /* the sender has no more for the channel, and wants no more */
};

struct mux_frame {
	uint16_t type, channel;
	uint32_t size;
};

struct mux;

/* The other end has opened a session. The callee takes @sockets, and may not call the mux. */
typedef void mux_open_fn(int sockets[NR_PORTS]);

/* @link does not block, and stays the caller's. @on_open is NULL on the host. */
int mux_create(struct mux **mux, struct loop *loop, int link, mux_open_fn *on_open,
	       struct error *err);
/* From any thread: open a session, and fill @sockets with its ports. They do not block. */
int mux_open(struct mux *mux, int sockets[NR_PORTS], struct error *err);
/* Close every session, its PORT_CONTROL first, and open no more. These two are harmless on NULL. */
void mux_stop(struct mux *mux);
void mux_destroy(struct mux *mux);

#endif
