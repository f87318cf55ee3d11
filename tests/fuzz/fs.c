// SPDX-License-Identifier: Apache-2.0
/*
 * The filter of a share, between hostile FUSE requests and a server whose files keep changing.
 * The server sees only nodes that it holds and is told to forget no more than it gave out, and
 * never gets a set-user-ID file, a device node or an absolute link that the host could follow.
 */
#include <sys/stat.h>

#include "devices/fs/filter.h"
#include "values.h"

#define NR_FILES  16
#define MAX_NODES 12

static struct fs_buffers buffers;
static struct fuzz_input *input;
static uint64_t lookups[NR_FILES]; /* by the server's ID */

/* Some files share an inode number, as they do across file systems. */
static struct fuse_entry_out give_entry(void)
{
	static const uint32_t types[] = { S_IFREG, S_IFDIR, S_IFLNK };
	uint64_t id = FUSE_ROOT_ID + fuzz_below(input, NR_FILES - FUSE_ROOT_ID);

	lookups[id]++;
	return (struct fuse_entry_out){ id, .attr = { .ino = id / 2,
						      .mode = types[id % ARRAY_SIZE(types)],
						      .flags = id % 7 ? 0 : FUSE_ATTR_SUBMOUNT } };
}

static void check(const struct fuse_in_header *header)
{
	const void *body = header + 1;
	uint64_t id = header->nodeid;

	if (header->opcode == FUSE_INIT || header->opcode == FUSE_DESTROY)
		return;
	fuzz_require(id == FUSE_ROOT_ID || (id < NR_FILES && lookups[id]));
	if (header->opcode == FUSE_FORGET) {
		uint64_t count = ((const struct fuse_forget_in *)body)->nlookup;

		fuzz_require(count <= lookups[id]);
		lookups[id] -= count;
	} else if (header->opcode == FUSE_CREATE) {
		fuzz_require(!(((const struct fuse_create_in *)body)->mode & (S_ISUID | S_ISGID)));
	} else if (header->opcode == FUSE_MKNOD) {
		uint32_t mode = ((const struct fuse_mknod_in *)body)->mode;

		fuzz_require(!(mode & (S_ISUID | S_ISGID)) && (S_ISREG(mode) || S_ISSOCK(mode)));
	} else if (header->opcode == FUSE_SYMLINK) {
		const char *target = strchr(body, '\0') + 1;

		fuzz_require(*target != '/' ||
			     (strstr(target, "/dev/null/") == target && !strstr(target, "/..")));
	}
}

/* Returns the size of the result. */
static size_t answer(uint32_t opcode, uint8_t *result, size_t room)
{
	struct fuse_direntplus listed = { .dirent.namelen = 1 };

	switch (opcode) {
	case FUSE_LOOKUP:
	case FUSE_SYMLINK:
	case FUSE_MKNOD:
	case FUSE_MKDIR:
	case FUSE_LINK:
	case FUSE_CREATE:
		*(struct fuse_entry_out *)result = give_entry();
		return sizeof(struct fuse_entry_out) +
		       (opcode == FUSE_CREATE ? sizeof(struct fuse_open_out) : 0);
	case FUSE_READDIRPLUS:
		listed.entry_out = give_entry();
		*(uint8_t *)mempcpy(result, &listed, sizeof(listed)) = fuzz_u8(input);
		return min_u64(sizeof(listed) + sizeof(uint64_t), room);
	default:
		return take_bytes(input, result, room);
	}
}

static int exchange(struct fs_server *server, struct iovec request, struct iovec reply)
{
	const struct fuse_in_header *in = request.iov_base;
	struct fuse_out_header *out = reply.iov_base;

	check(in);
	if (!reply.iov_len)
		return 0;
	/* At the end of the input everything fails, so that each search ends. */
	*out = (struct fuse_out_header){ sizeof(*out), fuzz_u8(input) % 16 ? 0 : -ENOENT };
	if (!out->error)
		out->len += (uint32_t)answer(in->opcode, (uint8_t *)(out + 1),
					     reply.iov_len - sizeof(*out));
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct fuzz_input bytes = { data, size };
	struct fs_filter_options options = { MAX_NODES, 4U * fuzz_u8(&bytes), fuzz_bool(&bytes) };
	struct fs_server server = { &buffers, exchange };
	struct fs_filter filter;

	input = &bytes;
	memset(lookups, 0, sizeof(lookups));
	memset(buffers.reply, 0, FS_SMALL_MESSAGE);
	fs_filter_init(&filter, &server, &options);
	while (bytes.size) {
		struct fuse_in_header header = { .opcode = fuzz_u8(input) % 64 };
		size_t room = fuzz_u8(input) * 8U, length = sizeof(header);

		header.nodeid = fuzz_u8(input) % 32;
		length += take_bytes(input, mempcpy(buffers.request, &header, length), 128);
		fuzz_require(fs_filter_serve(&filter, length, room) <= room);
		fuzz_require(filter.nodes.nr_nodes <= MAX_NODES);
	}
	fs_filter_destroy(&filter);
	return 0;
}
