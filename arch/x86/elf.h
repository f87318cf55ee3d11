/* SPDX-License-Identifier: Apache-2.0 */
/* x86 kernels in ELF files. Segments go to their physical addresses. */
#ifndef ARCH_X86_ELF_H
#define ARCH_X86_ELF_H

#include "arch/x86/image.h"

/*
 * @bytes are KERNEL_X86_ELF or KERNEL_I386_ELF. With @prefer_pvh, a PVH note wins over the entry
 * in the header.
 */
int elf_parse(struct x86_image *image, const char *name, const uint8_t *bytes, size_t size,
	      bool prefer_pvh, struct error *err);

/* Where the section headers of a KERNEL_X86_ELF end. Linux's build puts them last. */
uint64_t elf_file_end(const uint8_t *bytes);

#endif
