/* SPDX-License-Identifier: Apache-2.0 */
/* Kernels with a header of Multiboot 0.6.96. */
#ifndef ARCH_X86_MULTIBOOT_H
#define ARCH_X86_MULTIBOOT_H

#include "arch/x86/image.h"

/* In EAX at the entry */
#define MULTIBOOT_LOADER_MAGIC 0x2badb002

/* @bytes have the header. They are an x86 ELF file, or else KERNEL_MULTIBOOT. */
int multiboot_parse(struct x86_image *image, const char *name, const uint8_t *bytes, size_t size,
		    struct error *err);

#endif
