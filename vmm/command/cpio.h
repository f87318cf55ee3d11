/* SPDX-License-Identifier: Apache-2.0 */
/* Writes a newc archive, the format of an initramfs, in memory. */
#ifndef VMM_COMMAND_CPIO_H
#define VMM_COMMAND_CPIO_H

#include "base/file.h"

/* Starts zeroed. Everything in it belongs to root. */
struct cpio {
	struct file_data file; /* the caller unloads it */
	size_t capacity;
	unsigned int nr_entries;
};

/* @mode includes the file's type. A directory must come before what is in it. */
int cpio_add(struct cpio *cpio, const char *name, uint32_t mode, const void *data, size_t size,
	     struct error *err);
int cpio_add_character_device(struct cpio *cpio, const char *name, unsigned int major,
			      unsigned int minor, struct error *err);
int cpio_finish(struct cpio *cpio, struct error *err);

#endif
