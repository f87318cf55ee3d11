// SPDX-License-Identifier: Apache-2.0
/*
 * A file of the host's is taken for a guest's if it has the same build ID, or without one the same
 * code. If the host has no such file, the guest's page cache has what was read of it, which for a
 * file that was written in the guest is all of it.
 */
#include "vmm/profiler/guest_files.h"

#include <stdio.h>

#define MAX_FILES      16384
#define MAX_IMAGE_SIZE (256 * MiB)
#define MAX_BYTES      GiB
#define MAX_DOWNLOADS  256

struct file_key {
	uint64_t cache, size;
	struct build_id id;
	char path[LINUX_MAX_PATH];
};

static struct guest_file **file_at(const struct guest_files *files, uint32_t index)
{
	return table_value(&files->all, index);
}

struct guest_file *guest_files_add(struct guest_files *files, const struct mapping_record *mapping)
{
	const char *path = mapping->kind == MAPPING_VDSO ? "[vdso]" : mapping->path;
	const size_t length = strlen(path), key_size = offsetof(struct file_key, path) + length;
	struct file_key key = { mapping->id.size ? 0 : mapping->cache, mapping->file_size,
				mapping->id };
	struct guest_file *file;
	int index;

	memcpy(key.path, path, length);
	files->all.value_size = sizeof(struct guest_file *);
	index = table_find(&files->all, &key, key_size);
	if (index < 0) {
		files->is_full |= files->all.count == MAX_FILES;
		file = files->all.count < MAX_FILES ? calloc(1, sizeof(*file) + length + 1) : NULL;
		index = file ? table_add(&files->all, &key, key_size) : -1;
		if (index < 0) {
			free(file);
			return NULL;
		}
		file->id = mapping->id;
		file->size = mapping->file_size;
		file->is_vdso = mapping->kind == MAPPING_VDSO;
		memcpy(file->path, path, length);
		*file_at(files, (uint32_t)index) = file;
	}
	file = *file_at(files, (uint32_t)index);
	file->cache = mapping->cache;
	return file;
}

uint8_t *file_reader_copy(const struct file_reader *reader, uint64_t cache, size_t size)
{
	uint8_t *copy = size && size <= MAX_IMAGE_SIZE ? calloc(1, size) : NULL;
	bool has_any = false;

	for (size_t done = 0; copy && done < size; done += STREAM_MAX_READ)
		has_any |= reader->read(reader->opaque, cache, done, copy + done,
					min_u64(size - done, STREAM_MAX_READ));
	if (has_any)
		return copy;
	free(copy);
	return NULL;
}

static struct elf_file copy_from_guest(const struct guest_files *files,
				       const struct guest_file *file)
{
	struct elf_file copy = { .fd = -1, .size = file->size };

	if (file->is_vdso)
		copy.bytes = linux_copy_vdso(files->kernel, &copy.size);
	else
		copy.bytes = file_reader_copy(&files->reader, file->cache, file->size);
	return copy;
}

static struct opener_request request_for(const struct guest_file *file,
					 enum opener_question question)
{
	struct opener_request request = { question, .id = file->id };

	snprintf(request.path, sizeof(request.path), "%s", file->path);
	return request;
}

static bool is_complete(const struct object *object)
{
	return object->code.elf && object->has_all_symbols &&
	       (object->lines || !object->wants_lines);
}

static void take_from_host(struct guest_files *files, struct guest_file *file, int fd,
			   const struct opener_answer *answer)
{
	bool had_code = file->object.code.elf;

	if (object_add(&file->object, (struct elf_file){ .fd = fd }) && answer->place != NO_PLACE)
		files->used_places[answer->place] = true;
	if (!had_code && file->object.code.elf)
		file->host_path = strdup(answer->text);
}

static void search_by_code(struct guest_files *files, struct guest_file *file, struct elf_file copy)
{
	struct opener_request request = request_for(file, OPEN_MATCH);
	struct opener_answer answer;

	while (!file->id.size && !is_complete(&file->object)) {
		auto_close int fd = opener_ask(files->opener, &request, &answer);

		if (fd < 0)
			return;
		if (!object_code_matches(fd, copy.bytes, copy.size))
			continue;
		build_id_of_file(&file->id, fd);
		take_from_host(files, file, take_fd(&fd), &answer);
	}
}

static void search_by_id(struct guest_files *files, struct guest_file *file)
{
	struct opener_request request = request_for(file, OPEN_MATCH);
	struct opener_answer answer;
	int fd;

	while (!is_complete(&file->object) &&
	       (fd = opener_ask(files->opener, &request, &answer)) >= 0)
		take_from_host(files, file, fd, &answer);
}

/* By now the guest may have another file in the same place. */
static bool is_still_there(const struct guest_file *file, struct elf_file copy)
{
	struct build_id id;

	return copy.bytes && build_id_read(&id, copy.bytes, min_u64(copy.size, ELF_HEAD_SIZE)) &&
	       build_id_equals(&id, &file->id);
}

static void name_package(const struct guest_files *files, struct guest_file *file)
{
	struct opener_request request = request_for(file, OPEN_PACKAGE);
	struct opener_answer answer;

	opener_ask(files->opener, &request, &answer);
	snprintf(file->package.name, sizeof(file->package.name), "%.71s", answer.text);
}

static void search(struct guest_files *files, struct guest_file *file)
{
	struct elf_file copy = { 0 };

	file->object.wants_lines = files->wants_lines;
	if (!file->id.size)
		copy = copy_from_guest(files, file);
	if (copy.bytes && file->is_vdso)
		build_id_read(&file->id, copy.bytes, copy.size);
	else if (copy.bytes)
		search_by_code(files, file, copy);
	if (file->id.size)
		search_by_id(files, file);
	if (!file->object.code.elf && !copy.bytes && file->id.size)
		copy = copy_from_guest(files, file);
	if (!file->object.code.elf && is_still_there(file, copy))
		object_add(&file->object, copy);
	else
		free(copy.bytes);
	if (!file->object.has_all_symbols && !file->is_vdso)
		name_package(files, file);
}

const struct object *guest_files_object(struct guest_files *files, struct guest_file *file)
{
	if (file->is_searched)
		return &file->object;
	file->is_searched = true;
	if (files->bytes < MAX_BYTES)
		search(files, file);
	else
		files->is_full = true;
	files->bytes += object_bytes(&file->object);
	return &file->object;
}

static void download(struct guest_files *files, struct guest_file *file)
{
	struct opener_request request = request_for(file, OPEN_DOWNLOAD);
	struct opener_answer answer;
	auto_close int fd = opener_ask(files->opener, &request, &answer);
	struct build_id id;

	if (fd >= 0 && build_id_of_file(&id, fd) && build_id_equals(&id, &file->id))
		object_add(&file->object, (struct elf_file){ .fd = take_fd(&fd) });
	else if (*answer.text)
		snprintf(files->trouble, sizeof(files->trouble), "%.127s", answer.text);
}

const struct object *guest_files_download(struct guest_files *files, const struct build_id *id)
{
	for (uint32_t i = 0; id->size && i < files->all.count; i++) {
		struct guest_file *file = *file_at(files, i);

		if (!build_id_equals(&file->id, id) || !file->object.code.elf)
			continue;
		if (!file->is_downloaded && !file->object.has_all_symbols &&
		    files->nr_downloads++ < MAX_DOWNLOADS)
			download(files, file);
		file->is_downloaded = true;
		return &file->object;
	}
	return NULL;
}

void guest_files_free(struct guest_files *files)
{
	for (uint32_t i = 0; i < files->all.count; i++) {
		struct guest_file *file = *file_at(files, i);

		object_free(&file->object);
		free(file->host_path);
		free(file);
	}
	table_clear(&files->all);
}
