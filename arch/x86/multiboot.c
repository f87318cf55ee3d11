// SPDX-License-Identifier: Apache-2.0
#include "arch/x86/multiboot.h"

#include <inttypes.h>

#include "arch/common/bare_metal.h"
#include "arch/common/kernel_file.h"
#include "arch/x86/elf.h"

#define HEADER_FLAGS	     4
#define HEADER_HEADER_ADDR   12
#define HEADER_LOAD_ADDR     16
#define HEADER_LOAD_END_ADDR 20
#define HEADER_BSS_END_ADDR  24
#define HEADER_ENTRY_ADDR    28
#define HEADER_SIZE	     32

/* Bits 0 to 2 ask for aligned modules, a memory map and a video mode, of which there is none. */
#define FLAGS_UNKNOWN_DEMANDS GENMASK(15, 3)
#define FLAGS_HAS_ADDRESSES   BIT(16)

/* The header is @offset bytes into the file, and says where it and the bytes around it go. */
static int parse_addresses(struct x86_image *image, const char *name, const uint8_t *bytes,
			   size_t size, uint64_t offset, struct error *err)
{
	const uint8_t *header = bytes + offset;
	uint64_t start = load_le(header + HEADER_LOAD_ADDR, 4);
	uint64_t end = load_le(header + HEADER_LOAD_END_ADDR, 4);
	uint64_t bss_end = load_le(header + HEADER_BSS_END_ADDR, 4);
	uint64_t lead = load_le(header + HEADER_HEADER_ADDR, 4) - start;
	struct x86_segment segment = { .gpa = start };

	if (lead > offset || (end && end < start))
		return kernel_damaged(name, "its Multiboot header has an impossible address", err);
	offset -= lead;
	segment.bytes = bytes + offset;
	segment.file_size = end ? end - start : size - offset;
	segment.size = bss_end ? bss_end - start : segment.file_size;
	if (offset + segment.file_size > size)
		return kernel_cut_short(name, size, offset + segment.file_size, err);

	image->entry = load_le(header + HEADER_ENTRY_ADDR, 4);
	if (image->entry - start >= segment.file_size)
		return kernel_damaged(name, "its entry point is outside its code", err);
	return x86_image_add_segment(image, name, segment, err);
}

int multiboot_parse(struct x86_image *image, const char *name, const uint8_t *bytes, size_t size,
		    struct error *err)
{
	const uint8_t *header = multiboot_find_header(bytes, size);
	uint64_t flags = load_le(header + HEADER_FLAGS, 4), offset = (uint64_t)(header - bytes);

	if (flags & FLAGS_UNKNOWN_DEMANDS)
		return error_set(
			err, -ENOEXEC,
			"cannot boot %s: its Multiboot header has the unknown flags %#" PRIx64
			"\nbuild it for Multiboot 0.6.96",
			name, flags & FLAGS_UNKNOWN_DEMANDS);
	*image = (struct x86_image){ .multiboot = true };
	if (flags & FLAGS_HAS_ADDRESSES) {
		if (offset + HEADER_SIZE > size)
			return kernel_cut_short(name, size, offset + HEADER_SIZE, err);
		return parse_addresses(image, name, bytes, size, offset, err);
	}
	if (kernel_identify(bytes, size) == KERNEL_MULTIBOOT)
		return kernel_damaged(name, "it is no ELF file, and has no load address", err);
	return elf_parse(image, name, bytes, size, false, err);
}
