// SPDX-License-Identifier: Apache-2.0
#include "arch/x86/image.h"

#include <inttypes.h>

#include "arch/common/bare_metal.h"
#include "arch/common/kernel_file.h"
#include "arch/x86/bzimage.h"
#include "arch/x86/elf.h"
#include "arch/x86/layout.h"
#include "arch/x86/multiboot.h"

int x86_image_add_segment(struct x86_image *image, const char *name, struct x86_segment segment,
			  struct error *err)
{
	uint64_t start = segment.gpa, end = start + segment.size;

	if (segment.file_size > segment.size || end < start)
		return kernel_damaged(name, "a segment has an impossible size", err);
	if (start < BOOT_DATA_END || end > LOW_RAM_END ||
	    (start < MPTABLE_BASE + MPTABLE_SIZE && end > ACPI_BASE))
		return error_set(err, -ENOEXEC,
				 "cannot boot %s: it wants the memory from %#" PRIx64
				 " to %#" PRIx64 ", which is not free\n"
				 "give --kernel a kernel that is linked between 1M and 3G",
				 name, start, end);
	if (image->nr_segments == X86_MAX_SEGMENTS)
		return error_set(err, -ENOEXEC,
				 "cannot boot %s: it has more than %d segments\n"
				 "link it with fewer",
				 name, X86_MAX_SEGMENTS);

	image->start = image->nr_segments ? min_u64(image->start, start) : start;
	image->end = max_u64(image->end, end);
	image->segments[image->nr_segments++] = segment;
	return 0;
}

/* A kernel that offers both entries gets PVH, which also tells it where the ACPI tables are. */
static int parse_elf(struct x86_image *image, const char *name, const uint8_t *bytes, size_t size,
		     struct error *err)
{
	int ret = elf_parse(image, name, bytes, size, true, err);

	if (image->pvh || !multiboot_find_header(bytes, size))
		return ret;
	return multiboot_parse(image, name, bytes, size, err);
}

int x86_image_parse(struct x86_image *image, const char *name, const uint8_t *bytes, size_t size,
		    struct error *err)
{
	enum kernel_format format = kernel_identify(bytes, size);

	*image = (struct x86_image){ 0 };
	switch (format) {
	case KERNEL_X86_BZIMAGE:
		return bzimage_parse(image, name, bytes, size, err);
	case KERNEL_X86_ELF:
	case KERNEL_I386_ELF:
		return parse_elf(image, name, bytes, size, err);
	case KERNEL_MULTIBOOT:
		return multiboot_parse(image, name, bytes, size, err);
	default:
		return error_set(err, -ENOEXEC,
				 "cannot boot %s on x86-64: it is %s\n"
				 "give --kernel an x86-64 kernel: vmlinux or bzImage from a build, "
				 "or vmlinuz from an amd64 package",
				 name, kernel_format_name(format));
	}
}

void x86_image_free(struct x86_image *image)
{
	file_unload(&image->unpacked);
}

int x86_image_load(const struct x86_image *image, const struct guest_memory *memory,
		   struct kaslr_shift shift)
{
	uint8_t *kernel = guest_memory_writable(memory, image->start + shift.physical,
						image->end - image->start);

	if (!kernel)
		return -EFAULT;
	for (size_t i = 0; i < image->nr_segments; i++) {
		const struct x86_segment *segment = &image->segments[i];

		memcpy(kernel + (segment->gpa - image->start), segment->bytes, segment->file_size);
	}
	if (shift.virtual)
		relocations_apply(&image->relocations, kernel, image->start, shift.virtual);
	return 0;
}
