/* SPDX-License-Identifier: Apache-2.0 */
/* The files that a guest has mapped, and the search for what each of them holds. */
#ifndef VMM_PROFILER_GUEST_FILES_H
#define VMM_PROFILER_GUEST_FILES_H

#include "vmm/profiler/object.h"
#include "vmm/profiler/opener.h"
#include "vmm/profiler/stream.h"

struct guest_file {
	struct build_id id;
	uint64_t cache, size;
	bool is_vdso, is_searched, is_downloaded;
	struct object object;
	char *host_path; /* of the same file, if the host has it */
	struct debug_package package;
	char path[];
};

/* The guest's page cache, as link_read_file() reads it. */
struct file_reader {
	bool (*read)(void *opaque, uint64_t cache, uint64_t offset, void *to, size_t size);
	void *opaque;
};

/* Set the first five, and zero the rest. */
struct guest_files {
	struct file_reader reader;
	const struct linux_kernel *kernel;
	int opener; /* its socket, or -1 */
	bool wants_lines;
	bool *used_places; /* set for each place that has helped */

	struct table all; /* of pointers */
	size_t bytes, nr_downloads;
	bool is_full;	   /* some files have no names, for lack of memory */
	char trouble[128]; /* why debuginfod cannot be asked */
};

/* The same file always gives the same result, which stays in place. NULL if there are too many. */
struct guest_file *guest_files_add(struct guest_files *files, const struct mapping_record *mapping);
/* The first call for a file searches the host and the guest for it. The result may be empty. */
const struct object *guest_files_object(struct guest_files *files, struct guest_file *file);
/* The object of the file with @id, after debuginfod has been asked for its names. Or NULL. */
const struct object *guest_files_download(struct guest_files *files, const struct build_id *id);
void guest_files_free(struct guest_files *files);

/* A copy from malloc() of a file's first @size bytes, with zeros for what is absent; or NULL. */
uint8_t *file_reader_copy(const struct file_reader *reader, uint64_t cache, size_t size);

#endif
