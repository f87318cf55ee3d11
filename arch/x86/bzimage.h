/* SPDX-License-Identifier: Apache-2.0 */
/* Linux's bzImage, as in its Documentation/arch/x86/boot.rst. */
#ifndef ARCH_X86_BZIMAGE_H
#define ARCH_X86_BZIMAGE_H

#include "arch/x86/image.h"

/*
 * @bytes are KERNEL_X86_BZIMAGE. The image is the kernel inside if that can be unpacked and
 * relocated here, and otherwise the code that does so in the guest.
 */
int bzimage_parse(struct x86_image *image, const char *name, const uint8_t *bytes, size_t size,
		  struct error *err);

#endif
