/* SPDX-License-Identifier: Apache-2.0 */
/* An x86 kernel file, reduced to what goes where. It points into the file's bytes. */
#ifndef ARCH_X86_IMAGE_H
#define ARCH_X86_IMAGE_H

#include "arch/x86/kaslr.h"
#include "base/file.h"
#include "base/memory.h"

#define X86_MAX_SEGMENTS 16

/* Offsets in a bzImage, which are also those in the zero page */
#define SETUP_HEADER_START 0x1f1
#define SETUP_HEADER_LIMIT 0x290

struct x86_segment {
	uint64_t gpa;
	const uint8_t *bytes;
	uint64_t file_size;
	uint64_t size; /* in memory, where zeroes follow the bytes */
};

struct x86_image {
	struct x86_segment segments[X86_MAX_SEGMENTS];
	size_t nr_segments;
	uint64_t start, end; /* of all that the kernel uses at first; below LOW_RAM_END */
	uint64_t entry;
	bool pvh, multiboot; /* with neither, the entry is Linux's 64-bit one */

	/* Only from a bzImage */
	const uint8_t *setup_header;
	size_t setup_header_size;

	/* Only if that was unpacked here, which leaves to us what its own unpacker does */
	struct file_data unpacked;
	struct relocations relocations;
	uint64_t alignment;
	bool la57; /* it can run with five levels of page tables */
};

/* Check the @size bytes of the file @name. Free the image, even after a failure. */
int x86_image_parse(struct x86_image *image, const char *name, const uint8_t *bytes, size_t size,
		    struct error *err);
void x86_image_free(struct x86_image *image);

/* Copy the kernel into zeroed RAM, moved by @shift. Returns 0 or -EFAULT. */
must_check int x86_image_load(const struct x86_image *image, const struct guest_memory *memory,
			      struct kaslr_shift shift);

/* For the parsers of the formats, which fill a zeroed image. */
int x86_image_add_segment(struct x86_image *image, const char *name, struct x86_segment segment,
			  struct error *err);

#endif
