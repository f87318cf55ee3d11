// SPDX-License-Identifier: Apache-2.0
#include "vmm/snapshot/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/random.h>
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
	    header->contents_size > MAX_CONTENTS ||
	    (header->contents_offset &&
	     header->contents_offset != align_up(state_end_offset(header), SNAPSHOT_ALIGNMENT)))
		return damaged("its header makes no sense", err);
	return check_length(size,
			    header->contents_offset ?
				    contents_end_offset(header) + sizeof(*header) :
				    state_end_offset(header),
			    err);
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

int snapshot_check_end(const struct snapshot_reader *reader, struct error *err)
{
	const struct snapshot_header *header = &reader->header;
	struct snapshot_header copy;
	int ret = read_part(reader->memory.part.fd, &copy, sizeof(copy),
			    contents_end_offset(header), err);

	if (ret < 0 || memcmp(&copy, header, sizeof(copy)) == 0)
		return ret;
	if (header->contents_offset || copy.checksum != header_checksum(&copy))
		return damaged("its end is missing", err);
	return error_set(
		err, -EBADMSG,
		"it belongs to another snapshot\nname the two files that were written together");
}

int snapshot_open_memory(struct snapshot_reader *reader, const char *path, struct error *err)
{
	const struct snapshot_header *header = &reader->header;
	uint64_t size = 0;
	int ret;

	reader->memory.part.offset = header->contents_offset;
	reader->memory.part.size = header->contents_size;
	if (!path && !header->contents_offset)
		return error_set(
			err, -EINVAL,
			"its memory is in a file of its own\nname that with --restore-memory");
	if (!path) {
		reader->memory.part.fd = take_fd(&reader->fd);
		return snapshot_check_end(reader, err);
	}
	ret = reader->memory.part.fd = open_regular(path, &size, err);
	if (ret >= 0)
		ret = check_length(size, contents_end_offset(header) + sizeof(*header), err) ?:
			      snapshot_check_end(reader, err);
	return ret < 0 ? error_wrap(err, ret, "its memory, %s", path) : 0;
}

void snapshot_close(struct snapshot_reader *reader)
{
	close_fd(&reader->fd);
	close_fd(&reader->memory.part.fd);
	free(reader->state);
	reader->state = NULL;
}

int snapshot_create(struct snapshot_writer *writer, const char *path, const char *memory_path,
		    struct error *err)
{
	int ret = atomic_file_open(&writer->state, path, err);

	writer->memory = ATOMIC_FILE_INIT;
	if (ret < 0 || !memory_path)
		return ret;
	ret = atomic_file_open(&writer->memory, memory_path, err);
	if (ret == 0 && atomic_file_is_same(&writer->state, &writer->memory))
		atomic_file_close(&writer->memory);
	return ret;
}

int snapshot_advise(int result, struct error *err)
{
	if (result == -ENOSPC || result == -EDQUOT)
		return error_hint(err, result, "free some space, or choose another place");
	if (result == -EFBIG)
		return error_hint(err, result, "raise ulimit -f, or choose another file system");
	return result;
}

static int check_written(int result, const struct atomic_file *file, struct error *err)
{
	return result < 0 ? snapshot_advise(error_code(err, result, "cannot write %s", file->path),
					    err) :
			    0;
}

static const struct atomic_file *contents_file(const struct snapshot_writer *writer)
{
	return writer->memory.fd < 0 ? &writer->state : &writer->memory;
}

int snapshot_lay_out(struct snapshot_writer *writer, uint64_t state_size, uint64_t contents_size,
		     struct error *err)
{
	const struct atomic_file *file = contents_file(writer);
	struct snapshot_header *header = &writer->header;
	int ret;

	*header = (struct snapshot_header){ .state_size = state_size,
					    .contents_size = contents_size };
	if (file == &writer->state)
		header->contents_offset = align_up(state_end_offset(header), SNAPSHOT_ALIGNMENT);
	ret = check_written(sparse_set_size(writer->state.fd, state_end_offset(header)),
			    &writer->state, err);
	if (ret < 0)
		return ret;
	return check_written(
		sparse_set_size(file->fd, contents_end_offset(header) + sizeof(*header)), file,
		err);
}

struct file_part snapshot_part(const struct snapshot_writer *writer, uint64_t offset, uint64_t size)
{
	return (struct file_part){ contents_file(writer)->fd,
				   writer->header.contents_offset + offset, size };
}

int snapshot_write_memory(const struct snapshot_writer *writer, const struct guest_memory *memory,
			  struct error *err)
{
	const struct file_part part = snapshot_part(writer, 0, memory->size);

	return check_written(memory_image_write(&part, memory), contents_file(writer), err);
}

int snapshot_write_state(struct snapshot_writer *writer, uint32_t architecture, const void *state,
			 struct error *err)
{
	const struct atomic_file *file = contents_file(writer);
	struct snapshot_header *header = &writer->header;
	int ret;

	memcpy(header->magic, MAGIC, sizeof(header->magic));
	header->version = SNAPSHOT_VERSION;
	header->architecture = architecture;
	header->state_checksum = checksum(state, header->state_size);
	if (getentropy(header->id, sizeof(header->id)) < 0)
		return error_errno(err, "cannot get random numbers");
	header->checksum = header_checksum(header);

	ret = file_write_at(writer->state.fd, header, sizeof(*header), 0);
	if (ret == 0)
		ret = file_write_at(writer->state.fd, state, header->state_size, sizeof(*header));
	if (ret < 0)
		return check_written(ret, &writer->state, err);
	ret = file_write_at(file->fd, header, sizeof(*header), contents_end_offset(header));
	return check_written(ret, file, err);
}

int snapshot_commit(struct snapshot_writer *writer, struct error *err)
{
	bool apart = writer->memory.fd >= 0;
	int ret = apart ? atomic_file_prepare(&writer->memory, err) : 0;

	ret = ret ?: atomic_file_prepare(&writer->state, err);
	if (ret == 0 && apart)
		ret = atomic_file_commit(&writer->memory, err);
	return snapshot_advise(ret ?: atomic_file_commit(&writer->state, err), err);
}

void snapshot_discard(struct snapshot_writer *writer)
{
	atomic_file_close(&writer->memory);
	atomic_file_close(&writer->state);
}
