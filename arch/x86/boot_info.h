/* SPDX-License-Identifier: Apache-2.0 */
/* What a kernel is told at its entry: Linux's zero page, or the information of PVH or Multiboot. */
#ifndef ARCH_X86_BOOT_INFO_H
#define ARCH_X86_BOOT_INFO_H

#include "arch/x86/image.h"

#define BOOT_INFO_SIZE 4096

struct boot_info {
	uint64_t ram_size;
	struct guest_range initrd;
	bool randomised; /* KASLR has been done for the kernel */
};

/* Where @ram_size bytes of RAM go. Returns the number of ranges. */
size_t ram_layout(uint64_t ram_size, struct guest_range layout[GUEST_MEMORY_MAX_REGIONS]);

/* Fill the BOOT_INFO_SIZE bytes that the guest sees at BOOT_INFO, as @image's entry wants them. */
void boot_info_build(const struct boot_info *info, const struct x86_image *image, uint8_t *page);

#endif
