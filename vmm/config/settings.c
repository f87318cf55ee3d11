// SPDX-License-Identifier: Apache-2.0
#include "vmm/config/settings.h"

#define MAX_SAVED 4096

int settings_add(struct settings *settings, const char *name, const char *value, struct error *err)
{
	struct option_value *items =
		reallocarray(settings->items, settings->count + 1, sizeof(*items));
	struct option_value *item;

	if (!items)
		return error_no_memory(err);
	settings->items = items;
	item = &items[settings->count++];
	*item = (struct option_value){ strdup(name), strdup(value) };
	if (item->name && item->value)
		return 0;
	settings_truncate(settings, settings->count - 1);
	return error_no_memory(err);
}

static void free_item(struct option_value *item)
{
	free(item->name);
	free(item->value);
}

void settings_truncate(struct settings *settings, size_t count)
{
	while (settings->count > count)
		free_item(&settings->items[--settings->count]);
	if (!count) {
		free(settings->items);
		settings->items = NULL;
	}
}

static bool snapshot_item(struct option_value *item, struct state_io *io)
{
	state_string(io, &item->name);
	state_string(io, &item->value);
	return state_check(io, item->name) && item->name;
}

void settings_snapshot(struct settings *settings, struct state_io *io)
{
	size_t count = state_count(io, settings->count, MAX_SAVED);

	for (size_t i = 0; i < count && state_is_saving(io); i++)
		snapshot_item(&settings->items[i], io);
	for (size_t i = 0; i < count && state_is_loaded(io); i++) {
		struct option_value item = { 0 };

		if (snapshot_item(&item, io))
			state_keep(io,
				   settings_add(settings, item.name, item.value ?: "", io->err));
		free_item(&item);
	}
}
