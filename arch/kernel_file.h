/* SPDX-License-Identifier: Apache-2.0 */
/* Tells kinds of kernel file apart by their content. */
#ifndef ARCH_KERNEL_FILE_H
#define ARCH_KERNEL_FILE_H

#include "base/file.h"

#define KERNEL_MAX_SIZE (2 * GiB)

enum kernel_format {
	KERNEL_UNKNOWN,
	KERNEL_ARM64_IMAGE,
	KERNEL_ARM64_ELF,
	KERNEL_X86_BZIMAGE,
	KERNEL_X86_ELF,
	KERNEL_OTHER_ELF,
	KERNEL_RISCV_IMAGE,
	KERNEL_ARM32_ZIMAGE,
	KERNEL_EFI_ZBOOT,
	KERNEL_GZIP,
	KERNEL_XZ,
	KERNEL_ZSTD,
};

enum kernel_format kernel_identify(const uint8_t *bytes, size_t size);
/* "an x86 bzImage" */
const char *kernel_format_name(enum kernel_format format);

int kernel_file_load(struct file_data *kernel, const char *path, struct error *err);

#endif
