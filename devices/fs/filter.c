// SPDX-License-Identifier: Apache-2.0
/*
 * The server does the work and the host's kernel confines it. What neither can do is done here, on
 * a copy of the request that the guest can no longer change: node IDs and inode numbers are
 * translated (nodes.c), links are kept inside the share (links.c), no file is given a
 * set-user-ID or set-group-ID bit, and no named pipe is made. Requests that are not in the table
 * below never reach the server. Among them are those for extended attributes, and so for file
 * capabilities.
 */
#include "devices/fs/filter.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "devices/fs/links.h"

/* That of Linux 5.4, the first with virtio-fs. Older ones lay their requests out differently. */
#define MIN_MINOR_VERSION 31

/*
 * The virtiofsd in Rust keeps 609 for itself. The rest is for a page of READDIRPLUS, and for the
 * search for links in a tree.
 */
#define SPARE_DESCRIPTORS 768
#define MAX_LISTING	  (4 * KiB)

/*
 * Whoever opened a named pipe on the host would wait for ever. So the host stores one as a socket
 * with this bit, which fails to open at once. The guest's kernel needs no more than the name.
 */
#define PIPE_MARK S_ISVTX

#define MAX_PINS 4 /* an exchange has two directories and two files */

struct request {
	struct fs_filter *filter;
	struct fs_nodes *nodes;
	struct fs_server *server;

	struct fuse_in_header *header;
	void *arguments;
	char *names[2];
	char *rest, *end; /* what follows the names */

	struct fs_node *node;
	struct fs_node *destination, *moved, *exchanged; /* of a rename */
	struct fs_node *pins[MAX_PINS];
	size_t nr_pins;

	void *result;
	size_t result_size;
};

struct operation {
	bool known;
	uint8_t nr_names;     /* after the arguments */
	size_t argument_size; /* the least */
	size_t result_size;   /* the least */
	/* These return 0, or the negative errno that the guest gets. Either may be NULL. */
	int (*prepare)(struct request *request);
	int (*finish)(struct request *request); /* only if the server has succeeded */
};

/* Pin the node with the guest's ID *@id until the request ends, and put the server's ID there. */
static int translate(struct request *request, uint64_t *id, struct fs_node **result)
{
	struct fs_node *node = fs_nodes_find(request->nodes, *id);
	int ret = node ? fs_node_pin(request->nodes, node) : -ESTALE;

	if (ret < 0)
		return ret;
	request->pins[request->nr_pins++] = node;
	*id = node->server_id;
	*result = node;
	return 0;
}

/* The server drops its nodes too. */
static int end_session(struct request *request)
{
	fs_nodes_reset(request->nodes);
	return 0;
}

static int prepare_init(struct request *request)
{
	struct fuse_init_in *init = request->arguments;

	if (init->major != FUSE_KERNEL_VERSION || init->minor < MIN_MINOR_VERSION)
		return -EPROTO;
	/* The first would have "." and ".." looked up. */
	init->flags &= ~(uint32_t)FUSE_EXPORT_SUPPORT;
	init->flags |= FUSE_SUBMOUNTS;
	return end_session(request);
}

static void disguise(const struct request *request, const struct fs_node *node,
		     struct fuse_attr *attr)
{
	attr->ino ^= node->salt;
	if (S_ISSOCK(attr->mode) && (attr->mode & PIPE_MARK))
		attr->mode = S_IFIFO | (attr->mode & ACCESSPERMS);
	if (request->filter->one_device)
		attr->flags &= ~(uint32_t)FUSE_ATTR_SUBMOUNT;
}

static int finish_attributes(struct request *request)
{
	disguise(request, request->node, &((struct fuse_attr_out *)request->result)->attr);
	return 0;
}

/* Make @entry, which is for @name in the request's directory, the guest's. */
static int hand_out(struct request *request, const char *name, struct fuse_entry_out *entry,
		    bool opened)
{
	struct fuse_entry_out copy = *entry;
	struct fs_node *node;

	if (!copy.nodeid)
		return 0;
	entry->nodeid = 0;
	node = fs_nodes_enter(request->nodes, request->node, name, &copy);
	if (!node)
		return -ENFILE;
	node->lookups++;
	if (opened)
		fs_node_opened(request->nodes, node);
	entry->nodeid = node->id;
	disguise(request, node, &entry->attr);
	fs_node_unpin(request->nodes, node);
	return 0;
}

static int finish_entry(struct request *request)
{
	return hand_out(request, request->names[0], request->result,
			request->header->opcode == FUSE_CREATE);
}

static int prepare_listing(struct request *request)
{
	struct fuse_read_in *read = request->arguments;

	read->size = (uint32_t)min_u64(read->size, MAX_LISTING);
	return 0;
}

static int finish_listing(struct request *request)
{
	bool plus = request->header->opcode == FUSE_READDIRPLUS;
	char name[NAME_MAX + 1];
	struct fuse_dirent *dirent;
	size_t offset = 0;

	while ((dirent = fs_next_dirent(request->result, request->result_size, plus, &offset,
					name))) {
		struct fuse_entry_out *entry;

		dirent->ino ^= request->node->salt;
		if (dirent->type == DT_SOCK)
			dirent->type = DT_UNKNOWN;
		if (!plus)
			continue;
		/* An entry with no node is only a name to the guest. */
		entry = &container_of(dirent, struct fuse_direntplus, dirent)->entry_out;
		if (!fs_is_entry_name(name))
			entry->nodeid = 0;
		else if (hand_out(request, name, entry, false) == 0 && entry->nodeid)
			dirent->ino = entry->attr.ino;
	}
	return 0;
}

static uint32_t harmless_mode(uint32_t mode)
{
	return mode & ~(uint32_t)(S_ISUID | S_ISGID);
}

static uint32_t socket_mode(uint32_t mode)
{
	return S_IFSOCK | (mode & ACCESSPERMS) | (S_ISFIFO(mode) ? PIPE_MARK : 0);
}

/*
 * Overlayfs asks for O_NOATIME, which the host refuses for the files of other users. O_TMPFILE
 * would make a file with a mode that we have not seen.
 */
static uint32_t harmless_flags(uint32_t flags)
{
	return flags & ~(uint32_t)(O_NOATIME | (O_TMPFILE & ~O_DIRECTORY));
}

static int prepare_setattr(struct request *request)
{
	struct fuse_setattr_in *change = request->arguments;

	/* A directory's bits only choose the group of new files. A handle could be any file's. */
	if (request->node->type == S_IFDIR)
		change->valid &= ~(uint32_t)FATTR_FH;
	else if (request->node->type == S_IFSOCK)
		change->mode = socket_mode(change->mode);
	else
		change->mode = harmless_mode(change->mode);
	return 0;
}

static int prepare_mknod(struct request *request)
{
	struct fuse_mknod_in *make = request->arguments;

	if (S_ISFIFO(make->mode) || S_ISSOCK(make->mode))
		make->mode = socket_mode(make->mode);
	else if (S_ISREG(make->mode))
		make->mode = harmless_mode(make->mode);
	else
		return -EPERM;
	return 0;
}

static int prepare_create(struct request *request)
{
	struct fuse_create_in *create = request->arguments;

	create->mode = harmless_mode(create->mode);
	create->flags = harmless_flags(create->flags);
	return 0;
}

static int prepare_open(struct request *request)
{
	struct fuse_open_in *open = request->arguments;

	open->flags = harmless_flags(open->flags);
	return 0;
}

static int finish_open(struct request *request)
{
	fs_node_opened(request->nodes, request->node);
	return 0;
}

static int finish_release(struct request *request)
{
	fs_node_closed(request->nodes, request->node);
	return 0;
}

static int prepare_copy(struct request *request)
{
	struct fuse_copy_file_range_in *copy = request->arguments;

	return translate(request, &copy->nodeid_out, &request->destination);
}

static int prepare_symlink(struct request *request)
{
	char *target = request->rest, stored[PATH_MAX];
	char *after = memchr(target, '\0', (size_t)(request->end - target));
	size_t growth;
	int ret;

	if (!after)
		return -EINVAL;
	ret = fs_link_to_host(request->nodes, request->node, target, stored);
	if (ret < 0)
		return ret;
	growth = strlen(stored) - (size_t)(after - target);
	memmove(after + growth, after, (size_t)(request->end - after));
	memcpy(target, stored, strlen(stored) + 1);
	request->end += growth;
	return 0;
}

static int finish_readlink(struct request *request)
{
	request->result_size = fs_link_to_guest(request->result, request->result_size);
	return 0;
}

static int prepare_link(struct request *request)
{
	struct fuse_link_in *link = request->arguments;
	struct fs_node *file;
	int ret = translate(request, &link->oldnodeid, &file);

	if (ret < 0 || file->type != S_IFLNK)
		return ret;
	return fs_link_check_name(request->nodes, file, request->node);
}

/* Pin what is called @name in @from, and check that it may move into @to. */
static int prepare_move(struct request *request, struct fs_node *from, const char *name,
			struct fs_node *to, struct fs_node **result)
{
	struct fuse_entry_out entry;
	struct fs_node *node;
	int ret = fs_server_look_up(request->server, from->server_id, name, &entry);

	if (ret < 0)
		return ret;
	node = fs_nodes_enter(request->nodes, from, name, &entry);
	if (!node)
		return -ENFILE;
	request->pins[request->nr_pins++] = node;
	*result = node;
	if (node->type == S_IFLNK)
		return fs_link_check_name(request->nodes, node, to);
	if (node->type == S_IFDIR)
		return fs_link_check_tree(request->nodes, node, from, to);
	return 0;
}

static int prepare_rename(struct request *request)
{
	struct fuse_rename_in *rename = request->arguments;
	int ret = translate(request, &rename->newdir, &request->destination);

	if (ret < 0)
		return ret;
	return prepare_move(request, request->node, request->names[0], request->destination,
			    &request->moved);
}

/* A whiteout is a device node. */
static int prepare_rename2(struct request *request)
{
	uint32_t flags = ((struct fuse_rename2_in *)request->arguments)->flags;
	int ret;

	if (flags & ~(uint32_t)(RENAME_NOREPLACE | RENAME_EXCHANGE))
		return -EINVAL;
	ret = prepare_rename(request);
	if (ret < 0 || !(flags & RENAME_EXCHANGE))
		return ret;
	return prepare_move(request, request->destination, request->names[1], request->node,
			    &request->exchanged);
}

static int finish_rename(struct request *request)
{
	fs_node_move(request->nodes, request->moved, request->destination, request->names[1]);
	if (request->exchanged)
		fs_node_move(request->nodes, request->exchanged, request->node, request->names[0]);
	return 0;
}

#define IN(name)  sizeof(struct fuse_##name##_in)
#define OUT(name) sizeof(struct fuse_##name##_out)

/* clang-format off */
static const struct operation operations[] = {
	[FUSE_INIT]	       = { true, 0, 4 * sizeof(uint32_t), 0, prepare_init },
	[FUSE_DESTROY]	       = { true, 0, 0, 0, end_session },
	[FUSE_LOOKUP]	       = { true, 1, 0, OUT(entry), NULL, finish_entry },
	[FUSE_GETATTR]	       = { true, 0, IN(getattr), OUT(attr), NULL, finish_attributes },
	[FUSE_SETATTR]	       = { true, 0, IN(setattr), OUT(attr), prepare_setattr,
				   finish_attributes },
	[FUSE_READLINK]	       = { true, 0, 0, 0, NULL, finish_readlink },
	[FUSE_SYMLINK]	       = { true, 1, 0, OUT(entry), prepare_symlink, finish_entry },
	[FUSE_MKNOD]	       = { true, 1, IN(mknod), OUT(entry), prepare_mknod, finish_entry },
	[FUSE_MKDIR]	       = { true, 1, IN(mkdir), OUT(entry), NULL, finish_entry },
	[FUSE_LINK]	       = { true, 1, IN(link), OUT(entry), prepare_link, finish_entry },
	[FUSE_CREATE]	       = { true, 1, IN(create), OUT(entry) + OUT(open), prepare_create,
				   finish_entry },
	[FUSE_UNLINK]	       = { true, 1 },
	[FUSE_RMDIR]	       = { true, 1 },
	[FUSE_RENAME]	       = { true, 2, IN(rename), 0, prepare_rename, finish_rename },
	[FUSE_RENAME2]	       = { true, 2, IN(rename2), 0, prepare_rename2, finish_rename },
	[FUSE_OPEN]	       = { true, 0, IN(open), OUT(open), prepare_open, finish_open },
	[FUSE_OPENDIR]	       = { true, 0, IN(open), OUT(open), prepare_open, finish_open },
	[FUSE_RELEASE]	       = { true, 0, IN(release), 0, NULL, finish_release },
	[FUSE_RELEASEDIR]      = { true, 0, IN(release), 0, NULL, finish_release },
	[FUSE_READDIR]	       = { true, 0, IN(read), 0, prepare_listing, finish_listing },
	[FUSE_READDIRPLUS]     = { true, 0, IN(read), 0, prepare_listing, finish_listing },
	[FUSE_COPY_FILE_RANGE] = { true, 0, IN(copy_file_range), 0, prepare_copy },
	[FUSE_READ]	       = { true, 0, IN(read) },
	[FUSE_WRITE]	       = { true, 0, IN(write) },
	[FUSE_FALLOCATE]       = { true, 0, IN(fallocate) },
	[FUSE_LSEEK]	       = { true, 0, IN(lseek) },
	[FUSE_FLUSH]	       = { true, 0, IN(flush) },
	[FUSE_FSYNC]	       = { true, 0, IN(fsync) },
	[FUSE_FSYNCDIR]	       = { true, 0, IN(fsync) },
	[FUSE_ACCESS]	       = { true, 0, IN(access) },
	[FUSE_STATFS]	       = { true },
	[FUSE_SYNCFS]	       = { true },
};
/* clang-format on */

static int parse(struct request *request, const struct operation *operation)
{
	char *next = request->arguments;

	if ((size_t)(request->end - next) < operation->argument_size)
		return -EINVAL;
	next += operation->argument_size;
	for (size_t i = 0; i < operation->nr_names; i++) {
		const char *nul = memchr(next, '\0', (size_t)(request->end - next));

		if (!nul || !fs_is_entry_name(next))
			return -EINVAL;
		if (nul - next > NAME_MAX)
			return -ENAMETOOLONG;
		request->names[i] = next;
		next += nul - next + 1;
	}
	request->rest = next;
	return 0;
}

/* @room is for the whole reply. */
static int perform(struct request *request, size_t room)
{
	struct fuse_in_header *header = request->header;
	const struct operation *operation;
	int ret;

	if (header->opcode >= ARRAY_SIZE(operations) || !operations[header->opcode].known)
		return -ENOSYS;
	operation = &operations[header->opcode];
	if (room < sizeof(struct fuse_out_header) + operation->result_size)
		return -EINVAL;

	ret = parse(request, operation);
	if (ret == 0 && header->opcode != FUSE_INIT && header->opcode != FUSE_DESTROY)
		ret = translate(request, &header->nodeid, &request->node);
	fs_nodes_trim(request->nodes);
	if (ret == 0 && operation->prepare)
		ret = operation->prepare(request);
	if (ret < 0)
		return ret;

	ret = fs_server_pass(request->server, (size_t)(request->end - (char *)header), room);
	if (ret < 0)
		return ret;
	request->result_size = (size_t)ret;
	if (request->result_size < operation->result_size)
		return -EIO;
	return operation->finish ? operation->finish(request) : 0;
}

static void forget(struct fs_nodes *nodes, uint64_t id, uint64_t lookups)
{
	struct fs_node *node = fs_nodes_find(nodes, id);

	if (node)
		fs_node_forget(nodes, node, lookups);
}

/* Returns whether the request is one of those that get no answer. */
static bool serve_silently(const struct request *request)
{
	size_t size = (size_t)(request->end - (char *)request->arguments);
	const struct fuse_forget_in *single = request->arguments;
	const struct fuse_batch_forget_in *batch = request->arguments;
	const struct fuse_forget_one *items = (const void *)(batch + 1);

	switch (request->header->opcode) {
	case FUSE_FORGET:
		if (size >= sizeof(*single))
			forget(request->nodes, request->header->nodeid, single->nlookup);
		return true;
	case FUSE_BATCH_FORGET:
		for (size_t i = 0; sizeof(*batch) + (i + 1) * sizeof(*items) <= size; i++) {
			if (i < batch->count)
				forget(request->nodes, items[i].nodeid, items[i].nlookup);
		}
		return true;
	default:
		return request->header->opcode == FUSE_INTERRUPT;
	}
}

size_t fs_filter_serve(struct fs_filter *filter, size_t size, size_t room)
{
	struct fs_buffers *buffers = filter->nodes.server->buffers;
	struct fuse_out_header reply = { sizeof(reply) };
	struct request request = {
		.filter = filter,
		.nodes = &filter->nodes,
		.server = filter->nodes.server,
		.header = (struct fuse_in_header *)buffers->request,
		.arguments = buffers->request + sizeof(struct fuse_in_header),
		.end = (char *)buffers->request + min_u64(size, FS_MAX_REQUEST),
		.result = buffers->reply + sizeof(reply),
	};

	if (size < sizeof(*request.header) || serve_silently(&request) || room < sizeof(reply))
		return 0;
	reply.unique = request.header->unique;
	reply.error =
		size > FS_MAX_REQUEST ? -EINVAL : perform(&request, min_u64(room, FS_MAX_REPLY));
	while (request.nr_pins)
		fs_node_unpin(request.nodes, request.pins[--request.nr_pins]);
	if (!reply.error)
		reply.len += (uint32_t)request.result_size;
	memcpy(buffers->reply, &reply, sizeof(reply));
	return reply.len;
}

void fs_filter_init(struct fs_filter *filter, struct fs_server *server,
		    const struct fs_filter_options *options)
{
	*filter = (struct fs_filter){
		.nodes.server = server,
		.nodes.max_nodes = options->max_nodes,
		.nodes.max_descriptors =
			max_u64(options->descriptor_limit, SPARE_DESCRIPTORS) - SPARE_DESCRIPTORS,
		.one_device = options->one_device,
	};
	fs_nodes_reset(&filter->nodes);
}

void fs_filter_destroy(struct fs_filter *filter)
{
	fs_nodes_reset(&filter->nodes);
}
