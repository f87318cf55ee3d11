/* SPDX-License-Identifier: Apache-2.0 */
/* A VM's options as pairs of text, which is how a snapshot has them. */
#ifndef VMM_CONFIG_SETTINGS_H
#define VMM_CONFIG_SETTINGS_H

#include "base/state.h"

struct option_value {
	char *name, *value;
};

/* Starts zeroed. */
struct settings {
	struct option_value *items;
	size_t count;
};

/* Both are copied. */
int settings_add(struct settings *settings, const char *name, const char *value, struct error *err);
/* Keep the first @count. */
void settings_truncate(struct settings *settings, size_t count);
/* To be loaded into, they must be empty. */
void settings_snapshot(struct settings *settings, struct state_io *io);

#endif
