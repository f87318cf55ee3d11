// SPDX-License-Identifier: Apache-2.0
#include "arch/x86/bzimage.h"

#include "arch/common/kernel_file.h"
#include "arch/x86/elf.h"
#include "arch/x86/layout.h"
#include "base/decompress.h"

#define SETUP_SECTS	 0x1f1
#define SYSSIZE		 0x1f4
#define JUMP_DISTANCE	 0x201 /* from the end of the jump to the end of the header */
#define JUMP_END	 0x202
#define VERSION		 0x206
#define KERNEL_ALIGNMENT 0x230
#define XLOADFLAGS	 0x236
#define PAYLOAD_OFFSET	 0x248
#define PAYLOAD_LENGTH	 0x24c
#define PREF_ADDRESS	 0x258
#define INIT_SIZE	 0x260

#define VERSION_XLOADFLAGS 0x20c
#define XLF_KERNEL_64	   BIT(0)
#define XLF_5LEVEL_ENABLED BIT(6)

#define SECTOR_SIZE	    512
#define DEFAULT_SETUP_SECTS 4
#define PARAGRAPH_SIZE	    16
#define ENTRY_64	    0x200

/* Replace @image with the ELF file in its payload. Whatever is unusual is left to the guest. */
static int unpack(struct x86_image *image, const char *name, const uint8_t *header,
		  struct error *err)
{
	const struct x86_segment *packed = &image->segments[0];
	uint64_t offset = load_le(header + PAYLOAD_OFFSET, 4);
	uint64_t length = load_le(header + PAYLOAD_LENGTH, 4);
	auto_unload struct file_data elf = { 0 };
	struct x86_image inner = {
		.alignment = load_le(header + KERNEL_ALIGNMENT, 4),
		.la57 = load_le(header + XLOADFLAGS, 2) & XLF_5LEVEL_ENABLED,
	};
	struct error unusual;
	int ret;

	if (offset + length > packed->file_size || !can_decompress(packed->bytes + offset, length))
		return 0;
	ret = kernel_decompress(&elf, name, packed->bytes + offset, length, err);
	if (ret < 0)
		return ret;

	if (kernel_identify(elf.bytes, elf.size) != KERNEL_X86_ELF ||
	    elf_parse(&inner, name, elf.bytes, elf.size, false, &unusual) < 0 ||
	    elf_file_end(elf.bytes) > elf.size || !inner.alignment || inner.alignment % (2 * MiB) ||
	    !relocations_parse(&inner.relocations, elf.bytes + elf_file_end(elf.bytes),
			       elf.size - elf_file_end(elf.bytes), inner.start, inner.end))
		return 0;
	inner.unpacked = elf;
	elf = (struct file_data){ 0 };
	*image = inner;
	return 0;
}

int bzimage_parse(struct x86_image *image, const char *name, const uint8_t *bytes, size_t size,
		  struct error *err)
{
	uint64_t setup_size = ((bytes[SETUP_SECTS] ?: DEFAULT_SETUP_SECTS) + 1U) * SECTOR_SIZE;
	/* The size is rounded up to paragraphs, and the file need not be. */
	uint64_t code_size = max_u64(load_le(bytes + SYSSIZE, 4), 1) * PARAGRAPH_SIZE;
	uint64_t least = setup_size + max_u64(code_size - PARAGRAPH_SIZE, ENTRY_64) + 1;
	struct x86_segment code;
	int ret;

	if (size < least)
		return kernel_cut_short(name, size, least, err);
	if (load_le(bytes + VERSION, 2) < VERSION_XLOADFLAGS ||
	    !(load_le(bytes + XLOADFLAGS, 2) & XLF_KERNEL_64))
		return error_set(err, -ENOEXEC,
				 "cannot boot %s: it is a bzImage with no 64-bit entry\n"
				 "give --kernel an x86-64 kernel, of Linux 3.8 or later",
				 name);

	code = (struct x86_segment){
		.gpa = max_u64(load_le(bytes + PREF_ADDRESS, 8), BIOS_END),
		.bytes = bytes + setup_size,
		.file_size = size - setup_size,
		.size = max_u64(load_le(bytes + INIT_SIZE, 4), size - setup_size),
	};
	image->entry = code.gpa + ENTRY_64;
	ret = x86_image_add_segment(image, name, code, err);
	ret = ret ?: unpack(image, name, bytes, err);

	image->setup_header = bytes + SETUP_HEADER_START;
	image->setup_header_size =
		min_u64(JUMP_END + bytes[JUMP_DISTANCE], SETUP_HEADER_LIMIT) - SETUP_HEADER_START;
	return ret;
}
