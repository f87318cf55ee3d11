/* SPDX-License-Identifier: Apache-2.0 */
/* A FUSE server that is asked one thing at a time, through buffers that the guest cannot reach. */
#ifndef DEVICES_FS_SERVER_H
#define DEVICES_FS_SERVER_H

#include <limits.h>
#include <linux/fuse.h>
#include <sys/uio.h>

#include "base/error.h"

/* Room for the headers, two names and the target of a link */
#define FS_SMALL_MESSAGE (8 * KiB)
/* The servers take 1 MiB in a write. Linux reads up to 256 pages, which can be of 64 KiB. */
#define FS_MAX_REQUEST (MiB + FS_SMALL_MESSAGE)
#define FS_MAX_REPLY   (16 * MiB + FS_SMALL_MESSAGE)

struct fs_buffers {
	/* For the guest's request, which can grow on its way, and the answer */
	_Alignas(uint64_t) uint8_t request[FS_MAX_REQUEST + FS_SMALL_MESSAGE];
	uint8_t reply[FS_MAX_REPLY];
	/* For the questions that we ask meanwhile */
	uint8_t question[FS_SMALL_MESSAGE], answer[FS_SMALL_MESSAGE];
};

struct fs_server {
	struct fs_buffers *buffers;
	/* Send @request, and wait until @reply has been filled. Both are in @buffers. */
	int (*exchange)(struct fs_server *server, struct iovec request, struct iovec reply);
	int failure; /* the first of exchange(), or -EPROTO; nothing is sent after it */
};

/* These return the size of what follows the header of the reply, or a negative errno. */

/* Send the @size bytes of buffers->request, with @room bytes of buffers->reply for the answer. */
int fs_server_pass(struct fs_server *server, size_t size, size_t room);
/* Ask a question of our own about the server's node @id. The answer is copied to @result. */
int fs_server_ask(struct fs_server *server, enum fuse_opcode opcode, uint64_t id,
		  struct iovec arguments, struct iovec result);

/* Returns 0 or a negative errno. The server keeps the node until each lookup is forgotten. */
int fs_server_look_up(struct fs_server *server, uint64_t directory, const char *name,
		      struct fuse_entry_out *entry);
void fs_server_forget(struct fs_server *server, uint64_t id, uint64_t lookups);

/*
 * Step through the @size bytes that answer READDIR, or READDIRPLUS if @plus. @offset starts at 0.
 * Returns the next whole entry, having copied its name to @name, or NULL.
 */
struct fuse_dirent *fs_next_dirent(uint8_t *bytes, size_t size, bool plus, size_t *offset,
				   char name[NAME_MAX + 1]);

/* Whether @name can only mean an entry of the directory that it is looked for in. */
bool fs_is_entry_name(const char *name);

#endif
