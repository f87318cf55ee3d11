/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Errors that gain context on the way up. A function that fails returns a negative errno and
 * fills a struct error. The first line says what failed and why; a second says what to do.
 */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <errno.h>

#include "base/util.h"

struct error {
	char text[1024];
};

void error_format(struct error *err, const char *fmt, ...) printf_like(2, 3);
void error_prefix(struct error *err, const char *fmt, ...) printf_like(2, 3);
void error_append(struct error *err, const char *fmt, ...) printf_like(2, 3);
void error_format_code(struct error *err, int code, const char *fmt, ...) printf_like(3, 4);

/* The negative errno of the call that has just failed. */
static inline int last_errno(void)
{
	int code = -errno;

	return code < 0 ? code : -EIO;
}

/* Each of these evaluates to the negative errno, for the caller to return. */
#define error_set(err, code, ...)  (error_format(err, __VA_ARGS__), (code))
#define error_wrap(err, code, ...) (error_prefix(err, __VA_ARGS__), (code))
#define error_hint(err, code, ...) (error_append(err, "\n" __VA_ARGS__), (code))
#define error_no_memory(err)	   error_set(err, -ENOMEM, "out of memory")

/* "MESSAGE: what @code means" */
#define error_code(err, code, ...)                                \
	({                                                        \
		int error_code_ = (code);                         \
		error_format_code(err, error_code_, __VA_ARGS__); \
		error_code_;                                      \
	})
#define error_errno(err, ...) error_code(err, last_errno(), __VA_ARGS__)

#endif
