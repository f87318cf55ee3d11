/* SPDX-License-Identifier: Apache-2.0 */
/* Tells kinds of kernel file apart by their content, and takes their compression off. */
#ifndef ARCH_COMMON_KERNEL_FILE_H
#define ARCH_COMMON_KERNEL_FILE_H

#include "base/file.h"

#define KERNEL_MAX_SIZE (2 * GiB)

enum kernel_format {
	KERNEL_UNKNOWN,
	KERNEL_ARM64_IMAGE,
	KERNEL_ARM64_ELF,
	KERNEL_X86_BZIMAGE,
	KERNEL_X86_ELF,
	KERNEL_I386_ELF,
	KERNEL_OTHER_ELF,
	KERNEL_RISCV_IMAGE,
	KERNEL_ARM32_ZIMAGE,
	KERNEL_ARM64_FLAT,
	KERNEL_MULTIBOOT, /* and not an ELF file */
	/* The rest are wrappers. */
	KERNEL_EFI_ZBOOT,
	KERNEL_UNIFIED,
	KERNEL_COMPRESSED,
};

/* What a unified kernel image holds besides its kernel. It starts zeroed. */
struct kernel_extras {
	struct file_data initrd;
	char arguments[2048];
};

enum kernel_format kernel_identify(const uint8_t *bytes, size_t size);
/* "an x86 bzImage" */
const char *kernel_format_name(enum kernel_format format);

/* Refuse the file @name, which has @size bytes and whose headers speak of @least. */
int kernel_cut_short(const char *name, size_t size, uint64_t least, struct error *err);
/* Refuse it because, as @why says, "its header has an impossible size". */
int kernel_damaged(const char *name, const char *why, struct error *err);

/* Decompress @size bytes of the file @name into a new @plain, unless they are a bomb. */
int kernel_decompress(struct file_data *plain, const char *name, const uint8_t *bytes, size_t size,
		      struct error *err);
/*
 * Replace @kernel with what is inside its wrappers, if it has any. @extras may be NULL. The caller
 * unloads its initrd, even after a failure.
 */
int kernel_unwrap(struct file_data *kernel, struct kernel_extras *extras, const char *name,
		  struct error *err);
/* Load and unwrap. The caller unloads @kernel, even after a failure. */
int kernel_file_load(struct file_data *kernel, struct kernel_extras *extras, const char *path,
		     struct error *err);

/* As `uname -r` prints it. */
struct kernel_release {
	char text[65];
};

/* Find the release of an unwrapped kernel, in a bzImage's header or the banner. False if not Linux.
 */
bool kernel_find_release(const uint8_t *bytes, size_t size, struct kernel_release *release);

#endif
