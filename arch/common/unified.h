/* SPDX-License-Identifier: Apache-2.0 */
/* A unified kernel image: an EFI stub whose sections hold a kernel, its initrd and its arguments.
 */
#ifndef ARCH_COMMON_UNIFIED_H
#define ARCH_COMMON_UNIFIED_H

#include "arch/common/kernel_file.h"

bool unified_identify(const uint8_t *bytes, size_t size);
/* Copy the kernel out of @image, the file @name, and fill @extras unless that is NULL. */
int unified_split(struct file_data *kernel, struct kernel_extras *extras, const char *name,
		  const struct file_data *image, struct error *err);

#endif
