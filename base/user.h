/* SPDX-License-Identifier: Apache-2.0 */
/* Giving up root, as --user asks. */
#ifndef BASE_USER_H
#define BASE_USER_H

#include "base/error.h"

/* Prepare, for capng_apply(), a set of those of the @count @capabilities that the thread has. */
int user_keep_only(const unsigned int *capabilities, size_t count, struct error *err);

/*
 * Become @name, which is NAME, UID or UID:GID, unless this process is that user already. The
 * calling thread keeps only the @count @capabilities.
 */
int user_become(const char *name, const unsigned int *capabilities, size_t count,
		struct error *err);

#endif
