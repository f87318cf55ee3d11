/* SPDX-License-Identifier: Apache-2.0 */
/* A file that the user named for output, which may be a pipe that nobody reads. */
#ifndef VMM_OUTPUT_H
#define VMM_OUTPUT_H

#include "base/error.h"

/*
 * Open @path, or standard output for "-", and return a descriptor. What the file holds stays
 * until output_empty(), so that a failed start destroys nothing.
 */
int output_open(const char *path, struct error *err);
int output_empty(int fd, const char *path, struct error *err);

/*
 * Write all of @data, waiting for room only until the event @give_up is signalled. Returns 0,
 * -EAGAIN if it gave up, or another negative errno.
 */
int output_write(int fd, const void *data, size_t size, int give_up);

#endif
