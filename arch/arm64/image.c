// SPDX-License-Identifier: Apache-2.0
#include "arch/arm64/image.h"

#include "arch/common/kernel_file.h"

#define HEADER_TEXT_OFFSET 0x08
#define HEADER_IMAGE_SIZE  0x10
#define HEADER_PE_OFFSET   0x3c
#define HEADER_SIZE	   0x40
/* Before Linux 3.17 image_size is 0, and text_offset is this in the kernel's byte order. */
#define OLD_TEXT_OFFSET 0x80000

#define PE_NUMBER_OF_SECTIONS	    6
#define PE_SIZE_OF_OPTIONAL_HEADER  20
#define PE_HEADER_SIZE		    24
#define SECTION_SIZE_OF_RAW_DATA    16
#define SECTION_POINTER_TO_RAW_DATA 20
#define SECTION_SIZE		    40

/* The Image header has no file size, but a kernel with an EFI stub lists its sections. */
static uint64_t least_file_size(const uint8_t *bytes, size_t size)
{
	uint64_t pe = load_le(bytes + HEADER_PE_OFFSET, 4), sections, end, least;

	if (memcmp(bytes, "MZ", 2) != 0 || !pe)
		return HEADER_SIZE + 4;
	if (size < pe + PE_HEADER_SIZE)
		return pe + PE_HEADER_SIZE;
	sections = pe + PE_HEADER_SIZE + load_le(bytes + pe + PE_SIZE_OF_OPTIONAL_HEADER, 2);
	end = sections + SECTION_SIZE * load_le(bytes + pe + PE_NUMBER_OF_SECTIONS, 2);
	if (size < end)
		return end;

	for (least = end; sections < end; sections += SECTION_SIZE) {
		const uint8_t *section = bytes + sections;

		least = max_u64(least, load_le(section + SECTION_POINTER_TO_RAW_DATA, 4) +
					       load_le(section + SECTION_SIZE_OF_RAW_DATA, 4));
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
