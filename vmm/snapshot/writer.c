// SPDX-License-Identifier: Apache-2.0
#include "vmm/snapshot/writer.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/file.h"
#include "vmm/snapshot/fingerprint.h"

int snapshot_advise(int result, struct error *err)
{
	if (result == -ENOSPC || result == -EDQUOT)
		return error_hint(err, result, "free some space, or choose another place");
	if (result == -EFBIG)
		return error_hint(err, result, "raise ulimit -f, or choose another file system");
	return result;
}

static int check_written(int result, const struct target *file, struct error *err)
{
	return result < 0 ? snapshot_advise(error_code(err, result, "cannot write %s", file->path),
					    err) :
			    0;
}

/* A clone keeps the file that it has mapped, and so a new one takes over the name if it can. */
static int open_target(struct snapshot_writer *writer, struct target *target, const char *path,
		       bool wants_old, struct error *err)
{
	const struct target_status status = target_examine(path);
	/* The other names of a pair must go on matching each other. */
	const bool follows_links = status.is_linked && !writer->leaves_links;
	int ret;

	if (!writer->plan.may_overwrite || !(wants_old || follows_links || status.is_fixed))
		return target_replace(target, path, err);
	ret = target_overwrite(target, path, err);
	if (ret != -ETXTBSY || status.is_fixed)
		return ret;
	writer->leaves_links |= status.is_linked;
	return target_replace(target, path, err);
}

static int open_memory(struct snapshot_writer *writer, struct error *err)
{
	struct snapshot_plan *plan = &writer->plan;
	const struct target_status state = target_examine(plan->path);
	const struct target_status memory = target_examine(plan->memory_path);
	int ret;

	if (state.inode && state.inode == memory.inode && state.device == memory.device)
		plan->may_overwrite = false;
	writer->merges = plan->is_diff && memory.size == plan->memory_size;
	ret = open_target(writer, &writer->memory, plan->memory_path, writer->merges, err);
	if (ret < 0 || !writer->merges || writer->memory.in_place)
		return ret;
	return check_written(target_copy_old(&writer->memory, plan->memory_size), &writer->memory,
			     err);
}

int snapshot_create(struct snapshot_writer *writer, const struct snapshot_plan *plan,
		    struct error *err)
{
	int ret;

	writer->plan = *plan;
	ret = plan->memory_path ? open_memory(writer, err) : 0;
	if (ret == 0)
		ret = open_target(writer, &writer->state, plan->path, false, err);
	if (ret == 0 && snapshot_is_pair(writer) && !writer->state.in_place &&
	    !writer->memory.in_place &&
	    atomic_file_is_same(&writer->state.replacement, &writer->memory.replacement))
		target_close(&writer->memory);
	return ret;
}

/* One that is written in place gets its size with its contents. */
static int make_room(const struct target *target, uint64_t size)
{
	return target->in_place ? sparse_check_size(size) : sparse_set_size(target->fd, size);
}

int snapshot_lay_out(struct snapshot_writer *writer, uint64_t state_size, uint64_t end,
		     struct error *err)
{
	struct snapshot_header *header = &writer->header;
	const uint64_t head_size = sizeof(*header) + state_size;
	int ret;

	*header = (struct snapshot_header){ .state_size = state_size, .contents_size = end };
	if (snapshot_is_pair(writer)) {
		header->flags = SNAPSHOT_RAW_MEMORY;
		header->contents_size -= writer->plan.memory_size;
	}
	if (header->contents_size)
		header->contents_offset = align_up(head_size, SNAPSHOT_ALIGNMENT);

	ret = make_room(&writer->state, snapshot_file_size(header));
	if (ret == 0)
		ret = target_reserve(&writer->state, (struct extent){ 0, head_size });
	if (ret < 0 || !snapshot_is_pair(writer))
		return check_written(ret, &writer->state, err);
	return check_written(make_room(&writer->memory, writer->plan.memory_size), &writer->memory,
			     err);
}

struct file_part snapshot_part(const struct snapshot_writer *writer, uint64_t offset, uint64_t size)
{
	const uint64_t apart = snapshot_is_pair(writer) ? writer->plan.memory_size : 0;

	if (offset < apart)
		return (struct file_part){ writer->memory.fd, offset, size };
	return (struct file_part){ writer->state.fd,
				   writer->header.contents_offset + offset - apart, size };
}

static int reserve_pages(const struct target *target, const struct page_set *pages)
{
	page_set_for_each_run (run, pages) {
		int ret = target_reserve(target, run);

		if (ret < 0)
			return ret;
	}
	return 0;
}

/* To empty the file would give up the space that has been reserved, so that is the last resort. */
static int clear_other_pages(const struct target *target, const struct page_set *pages)
{
	for (uint64_t at = 0; at < target->old_size;) {
		const struct extent run = page_set_next_run(pages, at);
		const uint64_t end = run.size ? run.start : target->old_size;

		if (end > at && fallocate(target->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
					  (off_t)at, (off_t)(end - at)) < 0)
			return sparse_set_size(target->fd, 0);
		at = end + run.size;
	}
	return 0;
}

/* Nothing in the old file changes until there is space for all of the new. */
static int begin_in_place(struct snapshot_writer *writer, const struct page_set *pages)
{
	struct target *target = &writer->memory;
	int ret = target->old_size ? reserve_pages(target, pages) : 0;

	if (ret < 0)
		return ret;
	target->is_overwritten = true;
	fingerprint_label(target->fd, 0);
	ret = writer->merges ? 0 : clear_other_pages(target, pages);
	return ret < 0 ? ret : sparse_set_size(target->fd, writer->plan.memory_size);
}

/*
 * A merge copies whatever the file system calls data. If its blocks are large, or it has no holes,
 * that is more than the pages of the diff, and the rest must not be zeroes.
 */
static int fill_extents(const struct file_part *part, const struct guest_memory *memory,
			const struct page_set *written)
{
	struct extent data = { 0 };
	struct page_set rest;
	struct error unused;
	int ret = page_set_create(&rest, part->size, &unused);

	if (ret < 0)
		return ret;
	while ((data = sparse_next_data(part, data.start + data.size)).size) {
		for (uint64_t at = data.start; at < data.start + data.size;
		     at += PAGE_SET_PAGE_SIZE) {
			if (!page_set_has(written, at))
				page_set_add(&rest, at, PAGE_SET_PAGE_SIZE);
		}
	}
	ret = memory_image_write_pages(part, memory, &rest);
	page_set_destroy(&rest);
	return ret;
}

/* The file that is merged into may itself be a diff, and is too large to be searched like that. */
static void widen_to_blocks(const struct file_part *part, struct page_set *pages)
{
	struct stat status;
	uint64_t block;

	if (fstat(part->fd, &status) < 0 || (uint64_t)status.st_blksize <= PAGE_SET_PAGE_SIZE)
		return;
	block = align_up((uint64_t)status.st_blksize, PAGE_SET_PAGE_SIZE);
	page_set_for_each_run (run, pages) {
		uint64_t start = run.start / block * block;
		uint64_t end = (run.start + run.size + block - 1) / block * block;

		page_set_add(pages, start, min_u64(end, part->size) - start);
	}
}

int snapshot_write_memory(struct snapshot_writer *writer, const struct guest_memory *memory,
			  struct page_set *pages, struct error *err)
{
	const struct file_part part = snapshot_part(writer, 0, memory->size);
	int ret;

	if (writer->merges)
		widen_to_blocks(&part, pages);
	ret = writer->memory.in_place ? begin_in_place(writer, pages) : 0;
	if (ret == 0)
		ret = memory_image_write_pages(&part, memory, pages);
	if (ret == 0 && writer->plan.is_diff && !writer->merges)
		ret = fill_extents(&part, memory, pages);
	return check_written(ret, snapshot_is_pair(writer) ? &writer->memory : &writer->state, err);
}

static int write_state(struct snapshot_writer *writer, const void *state)
{
	const struct snapshot_header *header = &writer->header;
	const uint64_t size = snapshot_file_size(header);
	struct target *target = &writer->state;
	int ret;

	target->is_overwritten = true;
	ret = file_write_at(target->fd, header, sizeof(*header), 0);
	if (ret == 0)
		ret = file_write_at(target->fd, state, header->state_size, sizeof(*header));
	if (ret == 0 && header->contents_offset)
		ret = file_write_at(target->fd, header, sizeof(*header), size - sizeof(*header));
	return ret == 0 && target->in_place ? sparse_set_size(target->fd, size) : ret;
}

static int prepare(const struct snapshot_writer *writer, struct target *target, struct error *err)
{
	return snapshot_advise(target_prepare(target, !writer->plan.skips_sync, err), err);
}

int snapshot_commit(struct snapshot_writer *writer, uint32_t architecture, const void *state,
		    struct error *err)
{
	struct snapshot_header *header = &writer->header;
	int ret;

	header->architecture = (uint16_t)architecture;
	if (getentropy(header->id, sizeof(header->id)) < 0)
		return error_errno(err, "cannot get random numbers");
	snapshot_seal(header, state);

	ret = snapshot_is_pair(writer) ? prepare(writer, &writer->memory, err) : 0;
	if (ret == 0)
		ret = check_written(write_state(writer, state), &writer->state, err);
	if (ret == 0)
		ret = prepare(writer, &writer->state, err);
	if (ret == 0 && snapshot_is_pair(writer))
		ret = target_commit(&writer->memory, err);
	return ret < 0 ? ret : target_commit(&writer->state, err);
}

void snapshot_discard(struct snapshot_writer *writer)
{
	target_close(&writer->memory);
	target_close(&writer->state);
}
