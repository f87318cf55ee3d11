// SPDX-License-Identifier: Apache-2.0
#include "vmm/snapshot/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/file.h"

#define MAGIC	     "VMMSNAP\n"
#define MAX_CONTENTS (1024 * TiB)

#define COPY_AGAIN "copy it again, or take the snapshot again"

_Static_assert(sizeof(struct snapshot_header) == 64, "the header has no padding");

static uint32_t checksum(const void *bytes, size_t size)
{
	return (uint32_t)crc32_z(0, bytes, size);
}

static uint32_t header_checksum(const struct snapshot_header *header)
{
	return checksum(header, offsetof(struct snapshot_header, checksum));
}

static uint64_t state_end_offset(const struct snapshot_header *header)
{
	return sizeof(*header) + header->state_size;
}

/* A copy of the header follows it. */
static uint64_t contents_end_offset(const struct snapshot_header *header)
{
	return header->contents_offset + header->contents_size;
}

uint64_t snapshot_file_size(const struct snapshot_header *header)
{
	return header->contents_offset ? contents_end_offset(header) + sizeof(*header) :
					 state_end_offset(header);
}

void snapshot_seal(struct snapshot_header *header, const void *state)
{
	memcpy(header->magic, MAGIC, sizeof(header->magic));
	header->version = SNAPSHOT_VERSION;
	header->state_checksum = checksum(state, header->state_size);
	header->checksum = header_checksum(header);
}

/* Returns a descriptor. A FIFO would wait without O_NONBLOCK. */
static int open_regular(const char *path, uint64_t *size, struct error *err)
{
	auto_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0) {
		int ret = error_errno(err, "cannot open it");

		return error_hint(err, ret, "name a snapshot that you can read");
	}
	if (!S_ISREG(status.st_mode))
		return error_set(
			err, -EINVAL,
			"it is not a regular file\nits memory is mapped, so put it in one");
	*size = (uint64_t)status.st_size;
	return take_fd(&fd);
}

static int read_part(int fd, void *bytes, size_t size, uint64_t offset, struct error *err)
{
	int ret = file_read_at(fd, bytes, size, offset);

	return ret < 0 ? error_code(err, ret, "cannot read it") : 0;
}

static int check_length(uint64_t size, uint64_t expected, struct error *err)
{
	if (size == expected)
		return 0;
	return error_set(err, -EBADMSG,
			 "it %s: it has %" PRIu64 " bytes, not %" PRIu64 "\n" COPY_AGAIN,
			 size < expected ? "is cut short" : "is too long", size, expected);
}

static int damaged(const char *part, struct error *err)
{
	return error_set(err, -EBADMSG, "it is damaged: %s\n" COPY_AGAIN, part);
}

static int check_header(const struct snapshot_header *header, uint64_t size, struct error *err)
{
	bool is_whole = header->checksum == header_checksum(header);

	if (!size || memcmp(header->magic, MAGIC, min_u64(size, sizeof(header->magic))) != 0)
		return error_set(err, -EMEDIUMTYPE,
				 "it is %s\nname a file that vmm snapshot wrote; those of other "
				 "monitors do not work",
				 size ? "not a snapshot of vmm's" : "empty");
	if (size < sizeof(*header))
		return error_set(err, -EBADMSG, "it is cut short, inside its header\n" COPY_AGAIN);
	if (header->version > SNAPSHOT_VERSION)
		return error_set(err, -EPROTONOSUPPORT,
				 "it is %sof the newer version %u, and this vmm reads up to %u\n"
				 "use the release that wrote it, or a later one",
				 is_whole ? "" : "damaged, or ", header->version, SNAPSHOT_VERSION);
	if (!is_whole)
		return damaged("its header has the wrong checksum", err);
	if (!header->version || !header->state_size || header->state_size > STATE_MAX_SIZE ||
	    header->contents_size > MAX_CONTENTS || (header->flags & ~SNAPSHOT_RAW_MEMORY) ||
	    (header->contents_offset &&
	     header->contents_offset != align_up(state_end_offset(header), SNAPSHOT_ALIGNMENT)))
		return damaged("its header makes no sense", err);
	return check_length(size, snapshot_file_size(header), err);
}

int snapshot_open(struct snapshot_reader *reader, const char *path, struct error *err)
{
	struct snapshot_header *header = &reader->header;
	uint64_t size = 0;
	int ret;

	*reader = SNAPSHOT_READER_INIT;
	reader->fd = open_regular(path, &size, err);
	if (reader->fd < 0)
		return reader->fd;
	ret = read_part(reader->fd, header, min_u64(size, sizeof(*header)), 0, err);
	ret = ret ?: check_header(header, size, err);
	if (ret < 0)
		return ret;

	reader->state = malloc(header->state_size);
	if (!reader->state)
		return error_no_memory(err);
	ret = read_part(reader->fd, reader->state, header->state_size, sizeof(*header), err);
	if (ret == 0 && checksum(reader->state, header->state_size) != header->state_checksum)
		return damaged("its state has the wrong checksum", err);
	return ret;
}

static bool is_raw(const struct snapshot_reader *reader)
{
	return reader->header.flags & SNAPSHOT_RAW_MEMORY;
}

static int check_header_copy(const struct snapshot_header *header, int fd, struct error *err)
{
	struct snapshot_header copy;
	int ret = read_part(fd, &copy, sizeof(copy), contents_end_offset(header), err);

	if (ret < 0 || memcmp(&copy, header, sizeof(copy)) == 0)
		return ret;
	if (header->contents_offset || copy.checksum != header_checksum(&copy))
		return damaged("its end is missing", err);
	return error_set(
		err, -EBADMSG,
		"it belongs to another snapshot\nname the two files that were written together");
}

int snapshot_check_end(const struct snapshot_reader *reader, struct error *err)
{
	const struct file_part *memory = &reader->memory.part;
	struct stat status;

	if (!is_raw(reader))
		return check_header_copy(&reader->header, memory->fd, err);
	if (fstat(memory->fd, &status) < 0)
		return error_errno(err, "cannot read it");
	return check_length((uint64_t)status.st_size, memory->size, err);
}

int snapshot_open_memory(struct snapshot_reader *reader, const char *path, uint64_t memory_size,
			 struct error *err)
{
	const struct snapshot_header *header = &reader->header;
	struct file_part *memory = &reader->memory.part;
	uint64_t size = 0;
	int ret;

	memory->offset = is_raw(reader) ? 0 : header->contents_offset;
	memory->size = memory_size;
	if (!path && !memory->offset)
		return error_set(
			err, -EINVAL,
			"its memory is in a file of its own\nname that with --restore-memory");
	if (!path) {
		memory->fd = take_fd(&reader->fd);
		return snapshot_check_end(reader, err);
	}
	ret = memory->fd = open_regular(path, &size, err);
	if (ret >= 0 && !is_raw(reader))
		ret = check_length(size, contents_end_offset(header) + sizeof(*header), err);
	if (ret >= 0)
		ret = snapshot_check_end(reader, err);
	return ret < 0 ? error_wrap(err, ret, "its memory, %s", path) : 0;
}

struct file_part snapshot_kept(const struct snapshot_reader *reader, uint64_t offset, uint64_t size)
{
	const struct file_part *memory = &reader->memory.part;

	if (is_raw(reader))
		return (struct file_part){ reader->fd,
					   reader->header.contents_offset + offset - memory->size,
					   size };
	return (struct file_part){ memory->fd, memory->offset + offset, size };
}

void snapshot_close(struct snapshot_reader *reader)
{
	close_fd(&reader->fd);
	close_fd(&reader->memory.part.fd);
	free(reader->state);
	reader->state = NULL;
}
