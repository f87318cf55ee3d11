// SPDX-License-Identifier: Apache-2.0
/*
 * Stands in for an output of vmm's that is a regular file. It is a FUSE file system of one file,
 * which every kernel with virtio-fs can mount, and a thread of init passes its writes on.
 *
 * The host has a single descriptor. So a second open, as of /dev/stderr, neither empties the file
 * nor starts at its top: it goes on from the last write, and only its seeks count.
 */
#include <fcntl.h>
#include <linux/fuse.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "vmm/command/init/init.h"

#define MAX_WRITE     (128 * KiB)
#define MINOR_VERSION 31

struct output_file {
	int device, sink;
	uint64_t position, size;
	struct {
		struct fuse_in_header header;
		union {
			struct fuse_setattr_in setattr;
			struct fuse_release_in release;
			struct fuse_write_in write;
		};
		char room[MAX_WRITE + 4 * KiB];
	} request;
};

/* An open file. Its address is its number. */
struct handle {
	uint64_t offset; /* the kernel's, after the last write */
};

static struct handle *to_handle(uint64_t number)
{
	return (struct handle *)(uintptr_t)number; /* NOLINT(performance-no-int-to-ptr) */
}

static void reply(const struct output_file *file, int error, void *result, size_t size)
{
	struct fuse_out_header header = { (uint32_t)(sizeof(header) + size), error,
					  file->request.header.unique };

	/* It fails if the writer has been killed meanwhile. */
	if (writev(file->device, (struct iovec[]){ { &header, sizeof(header) }, { result, size } },
		   2) < 0)
		return;
}

static bool put(struct output_file *file, uint64_t offset, void *data, size_t size)
{
	struct file_write header = { offset, size };

	if (writev(file->sink, (struct iovec[]){ { &header, sizeof(header) }, { data, size } },
		   2) != (ssize_t)(sizeof(header) + size))
		return false;
	file->position = offset + size;
	file->size = max_u64(file->size, file->position);
	return true;
}

static void serve_write(struct output_file *file)
{
	struct fuse_write_in *write = &file->request.write;
	struct handle *handle = to_handle(write->fh);
	int64_t offset = (int64_t)(file->position + write->offset - handle->offset);

	if ((write->flags & O_APPEND) || write->offset == file->size || offset < 0)
		offset = (int64_t)file->size;
	handle->offset = write->offset + write->size;
	if (put(file, (uint64_t)offset, write + 1, write->size))
		reply(file, 0, &(struct fuse_write_out){ write->size },
		      sizeof(struct fuse_write_out));
	else
		reply(file, -EIO, NULL, 0);
}

static void serve_attributes(struct output_file *file)
{
	struct fuse_attr_out result = { .attr = { .ino = FUSE_ROOT_ID,
						  .size = file->size,
						  .mode = S_IFREG | 0666,
						  .nlink = 1 } };

	reply(file, 0, &result, sizeof(result));
}

/* A sparse copy ends by setting the size. */
static void serve_change(struct output_file *file)
{
	const struct fuse_setattr_in *change = &file->request.setattr;
	uint64_t position = file->position;

	if ((change->valid & FATTR_SIZE) && change->size > file->size)
		put(file, change->size - 1, &(char){ 0 }, 1);
	file->position = position;
	serve_attributes(file);
}

static void serve_open(struct output_file *file)
{
	struct fuse_open_out result = { (uintptr_t)calloc(1, sizeof(struct handle)),
					FOPEN_DIRECT_IO };

	reply(file, result.fh ? 0 : -ENOMEM, &result, result.fh ? sizeof(result) : 0);
}

static void serve(struct output_file *file)
{
	struct fuse_init_out init = { FUSE_KERNEL_VERSION, MINOR_VERSION, .max_write = MAX_WRITE };

	switch (file->request.header.opcode) {
	case FUSE_INIT:
		reply(file, 0, &init, sizeof(init));
		break;
	case FUSE_OPEN:
		serve_open(file);
		break;
	case FUSE_RELEASE:
		free(to_handle(file->request.release.fh));
		reply(file, 0, NULL, 0);
		break;
	case FUSE_WRITE:
		serve_write(file);
		break;
	case FUSE_GETATTR:
		serve_attributes(file);
		break;
	case FUSE_SETATTR:
		serve_change(file);
		break;
	case FUSE_STATFS:
		reply(file, 0, &(struct fuse_statfs_out){ 0 }, sizeof(struct fuse_statfs_out));
		break;
	case FUSE_IOCTL:
		reply(file, -ENOTTY, NULL, 0);
		break;
	case FUSE_FORGET:
	case FUSE_BATCH_FORGET:
		break;
	default:
		reply(file, -ENOSYS, NULL, 0);
	}
}

/* The file system is mounted in no place, so it ends with the last descriptor of its file. */
static void *output_file_main(void *opaque)
{
	struct output_file *file = opaque;

	for (;;) {
		if (read(file->device, &file->request, sizeof(file->request)) > 0)
			serve(file);
		else if (errno != EINTR && errno != ENOENT)
			break;
	}
	close(file->device);
	close(file->sink);
	free(file);
	return NULL;
}

int output_file_create(int sink, bool append)
{
	struct output_file *file = calloc(1, sizeof(*file));
	char device[32], path[32];
	const char *const options[] = { device,	      "rootmode=100666", "user_id=0",
					"group_id=0", "allow_other",	 NULL };
	auto_close int root = -1;
	pthread_t thread;
	int fd = -1;

	if (!file)
		fail("the guest has no memory for its output\nraise --memory");
	file->sink = sink;
	file->device = open("/dev/fuse", O_RDWR | O_CLOEXEC);
	snprintf(device, sizeof(device), "fd=%d", file->device);
	if (file->device >= 0)
		root = mount_detached("fuse", options);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", root);
	if (root >= 0 && (errno = pthread_create(&thread, NULL, output_file_main, file)) == 0)
		fd = open(path, O_WRONLY | O_CLOEXEC | (append ? O_APPEND : 0));
	if (fd < 0)
		fail("the guest cannot make a file for its output: %m\n"
		     "pass the output through a pipe, with cat");
	return fd;
}
