// SPDX-License-Identifier: Apache-2.0
#include "devices/fs/server.h"

/* Linux refuses a reply with a larger error. */
#define MAX_ERRNO 511

static int exchange(struct fs_server *server, struct iovec request, struct iovec reply)
{
	struct fuse_out_header header = { 0 };

	((struct fuse_in_header *)request.iov_base)->len = (uint32_t)request.iov_len;
	/* A server that drops a request leaves this, and not an earlier answer. */
	if (reply.iov_len)
		memcpy(reply.iov_base, &(struct fuse_out_header){ sizeof(header), -EIO },
		       sizeof(header));
	if (!server->failure)
		server->failure = server->exchange(server, request, reply);
	if (server->failure || !reply.iov_len)
		return server->failure;

	memcpy(&header, reply.iov_base, sizeof(header));
	if (header.len < sizeof(header) || header.len > reply.iov_len || header.error > 0 ||
	    header.error < -MAX_ERRNO) {
		server->failure = -EPROTO;
		return server->failure;
	}
	return header.error ? header.error : (int)(header.len - sizeof(header));
}

int fs_server_pass(struct fs_server *server, size_t size, size_t room)
{
	return exchange(server, (struct iovec){ server->buffers->request, size },
			(struct iovec){ server->buffers->reply, room });
}

int fs_server_ask(struct fs_server *server, enum fuse_opcode opcode, uint64_t id,
		  struct iovec arguments, struct iovec result)
{
	const struct fuse_in_header header = { .opcode = opcode, .unique = 2, .nodeid = id };
	size_t room = opcode == FUSE_FORGET ? 0 : sizeof(struct fuse_out_header) + result.iov_len;
	struct fs_buffers *buffers = server->buffers;
	int ret;

	memcpy(buffers->question, &header, sizeof(header));
	if (arguments.iov_len)
		memcpy(buffers->question + sizeof(header), arguments.iov_base, arguments.iov_len);
	ret = exchange(server,
		       (struct iovec){ buffers->question, sizeof(header) + arguments.iov_len },
		       (struct iovec){ buffers->answer, room });
	if (ret > 0 && result.iov_base)
		memcpy(result.iov_base, buffers->answer + sizeof(struct fuse_out_header),
		       (size_t)ret);
	return ret;
}

int fs_server_look_up(struct fs_server *server, uint64_t directory, const char *name,
		      struct fuse_entry_out *entry)
{
	int ret = fs_server_ask(server, FUSE_LOOKUP, directory,
				(struct iovec){ (char *)name, strlen(name) + 1 },
				(struct iovec){ entry, sizeof(*entry) });

	if (ret < 0)
		return ret;
	return ret == sizeof(*entry) && entry->nodeid ? 0 : -ENOENT;
}

void fs_server_forget(struct fs_server *server, uint64_t id, uint64_t lookups)
{
	struct fuse_forget_in forget = { lookups };

	/* The root stays, and the servers differ in whether they count its lookups. */
	if (id != FUSE_ROOT_ID)
		fs_server_ask(server, FUSE_FORGET, id, (struct iovec){ &forget, sizeof(forget) },
			      (struct iovec){ 0 });
}

struct fuse_dirent *fs_next_dirent(uint8_t *bytes, size_t size, bool plus, size_t *offset,
				   char name[NAME_MAX + 1])
{
	size_t start = *offset + (plus ? offsetof(struct fuse_direntplus, dirent) : 0);
	struct fuse_dirent *dirent;
	uint32_t length;

	if (start + FUSE_NAME_OFFSET > size)
		return NULL;
	dirent = (struct fuse_dirent *)(bytes + start);
	length = dirent->namelen;
	if (length > size - start - FUSE_NAME_OFFSET)
		return NULL;
	*offset = start + FUSE_DIRENT_ALIGN(FUSE_NAME_OFFSET + length);
	/* Some file systems list names that are too long to look up. */
	*(char *)mempcpy(name, dirent->name, length > NAME_MAX ? 0 : length) = '\0';
	return dirent;
}

bool fs_is_entry_name(const char *name)
{
	return *name && !strchr(name, '/') && strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}
