/* SPDX-License-Identifier: Apache-2.0 */
/* The last words of a guest's kernel, kept in case it dies. */
#ifndef VMM_CLI_CONSOLE_TAIL_H
#define VMM_CLI_CONSOLE_TAIL_H

#include <stdbool.h>
#include <stddef.h>

/* A console callback. */
void console_tail_add(void *opaque, const void *data, size_t size);
bool console_tail_is_empty(void);
void console_tail_show(void);

#endif
