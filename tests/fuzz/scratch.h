/* SPDX-License-Identifier: Apache-2.0 */
/* What a target may leave in the process and in the file system. */
#ifndef TESTS_FUZZ_SCRATCH_H
#define TESTS_FUZZ_SCRATCH_H

#include <limits.h>

#include "base/util.h"

struct scratch_path {
	char text[PATH_MAX];
};

/* @name in a directory of the process's own, which goes when it exits. "" is that directory. */
struct scratch_path scratch_path(const char *name);
/* Create the file @name there. With @text NULL, it is a directory. */
void scratch_create(const char *name, const char *text);

/* How many descriptors are open, of the low numbers that a leak would show among. */
unsigned int count_descriptors(void);

#endif
