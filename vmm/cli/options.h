/* SPDX-License-Identifier: Apache-2.0 */
/* The options of `vmm run`: the library's, and those that the command carries out itself. */
#ifndef VMM_CLI_OPTIONS_H
#define VMM_CLI_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>

/* The members are as vmm_option_name() and its like give them. */
struct run_option {
	const char *name, *argument, *fallback, *topic, *help;
	bool is_own; /* the command carries it out, and the library has not heard of it */
};

/* Its name is NULL past the last one, or if none has that name. */
struct run_option run_option_at(size_t index);
struct run_option run_option_find(const char *name);
const char *run_option_name(size_t index);

/* The topics in the order of --help, until one has no name. */
struct topic {
	const char *name, *heading;
};

extern const struct topic run_topics[];

#endif
