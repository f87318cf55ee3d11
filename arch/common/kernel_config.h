/* SPDX-License-Identifier: Apache-2.0 */
/* A kernel's build configuration: finding it, and reading it. */
#ifndef ARCH_COMMON_KERNEL_CONFIG_H
#define ARCH_COMMON_KERNEL_CONFIG_H

#include <limits.h>

#include "base/file.h"

struct kernel_config {
	struct file_data text;
	char origin[PATH_MAX]; /* its file, or empty if it was inside the kernel */
};

/* Take it out of the bytes of an unpacked kernel that has CONFIG_IKCONFIG=y. */
bool kernel_config_extract(struct kernel_config *config, const struct file_data *kernel);
/*
 * Look for it near the file @kernel, in /boot and among the modules of @release. A file counts
 * only if it sets the symbol @architecture, and is not of another series, such as 6.1.
 */
bool kernel_config_find(struct kernel_config *config, const char *kernel, const char *release,
			const char *architecture);

/* 'y', 'm' or 'n', for the @length characters of @symbol, such as "VIRTIO_FS". */
char kernel_config_get(const struct kernel_config *config, const char *symbol, size_t length);

#endif
