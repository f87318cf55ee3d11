// SPDX-License-Identifier: Apache-2.0
#include "arch/arm64/image.h"

#include "arch/common/kernel_file.h"
#include "arch/common/pe.h"

#define HEADER_TEXT_OFFSET 0x08
#define HEADER_IMAGE_SIZE  0x10
#define HEADER_SIZE	   0x40
/* Before Linux 3.17 image_size is 0, and text_offset is this in the kernel's byte order. */
#define OLD_TEXT_OFFSET 0x80000

/* The Image header has no file size, but a kernel with an EFI stub lists its sections. */
static uint64_t least_file_size(const uint8_t *bytes, size_t size)
{
	struct pe_table table;
	uint64_t least = pe_find_table(&table, bytes, size) ?: HEADER_SIZE + 4;

	for (size_t i = 0; i < table.count; i++) {
		struct pe_section section = pe_section_at(&table, i);

		least = max_u64(least, section.offset + section.file_size);
	}
	return least;
}

static int wrong_format(const char *name, enum kernel_format format, struct error *err)
{
	return error_set(err, -ENOEXEC,
			 "cannot boot %s on arm64: it is %s\n"
			 "give --kernel an arm64 Image: arch/arm64/boot/Image from a build, or "
			 "vmlinuz from an arm64 package",
			 name, kernel_format_name(format));
}

int arm64_image_parse(struct arm64_image *image, const char *name, const uint8_t *bytes,
		      size_t size, struct error *err)
{
	enum kernel_format format = kernel_identify(bytes, size);
	uint64_t least;

	image->is_flat = format == KERNEL_ARM64_FLAT;
	if (image->is_flat) {
		image->text_offset = OLD_TEXT_OFFSET;
		image->size = size;
		return 0;
	}
	if (format != KERNEL_ARM64_IMAGE)
		return wrong_format(name, format, err);
	least = size < HEADER_SIZE ? HEADER_SIZE : least_file_size(bytes, size);
	if (size < least)
		return kernel_cut_short(name, size, least, err);

	image->size = load_le(bytes + HEADER_IMAGE_SIZE, 8);
	image->text_offset = image->size ? load_le(bytes + HEADER_TEXT_OFFSET, 8) : OLD_TEXT_OFFSET;
	image->size = max_u64(image->size, size);
	if (image->size > KERNEL_MAX_SIZE || image->text_offset > KERNEL_MAX_SIZE ||
	    image->text_offset % 4)
		return kernel_damaged(name, "its header has an impossible size or offset", err);
	return 0;
}
