/* SPDX-License-Identifier: Apache-2.0 */
/* Reading a kernel's command line as Linux does. A line may be NULL. */
#ifndef ARCH_COMMON_CMDLINE_H
#define ARCH_COMMON_CMDLINE_H

#include "base/util.h"

/* The length of the kernel's part. The rest begins with "--", and is for init. */
size_t cmdline_kernel_length(const char *line);
/* Whether the kernel's part has @word or, if that ends with '=', a word that begins with it. */
bool cmdline_has(const char *line, const char *word);
/* The value of the first word there that begins with @key, such as "root=", and its size. */
const char *cmdline_next_value(const char *line, const char *key, size_t *size);

#endif
