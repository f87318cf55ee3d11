// SPDX-License-Identifier: Apache-2.0
/*
 * A saved configuration is pairs of a name and a value. A name is one of these:
 *
 *	memory       an option, with its value as on the command line
 *	disk0        the next device of a kind, with no value
 *	disk0.file   one key of a device
 *
 * Devices are written key by key, so that a path needs no quoting. Version 1 of the format has them
 * as options, followed by the keys that were changed while the guest ran.
 */
#include "vmm/snapshot/saved_config.h"

#include <stdio.h>

struct describer {
	struct key_printer printer;
	struct settings *settings;
	char device[32]; /* empty for the VM's own keys */
	struct error *err;
};

static int add_value(struct key_printer *printer, const char *text)
{
	struct describer *self = container_of(printer, struct describer, printer);
	char name[96];

	snprintf(name, sizeof(name), "%s%s%s", self->device, *self->device ? "." : "",
		 printer->key->name);
	return settings_add(self->settings, name, text, self->err);
}

static int describe_kind(struct describer *self, const struct vm_config *config,
			 const struct device_kind *kind)
{
	const void *values;
	int ret = 0;

	for (size_t i = 0; ret == 0 && (values = config_device(config, kind, i)); i++) {
		snprintf(self->device, sizeof(self->device), "%s%zu", kind->name, i);
		ret = settings_add(self->settings, self->device, "", self->err);
		if (ret == 0)
			ret = keys_print_saved(kind->keys, values, &self->printer);
	}
	return ret;
}

/* Defaults are written too, since a later release might change them. */
int saved_config_describe(struct saved_config *saved, const struct vm_config *config,
			  struct error *err)
{
	struct describer self = { { add_value }, &saved->settings, "", err };
	int ret = keys_print_saved(config_keys, config, &self.printer);

	for (const struct device_kind *const *kind = device_kinds; ret == 0 && *kind; kind++)
		ret = describe_kind(&self, config, *kind);
	return ret < 0 ? error_no_memory(err) : 0;
}

/* A snapshot has no say in how its process runs, or in what that writes. */
static bool is_saved(const char *name)
{
	size_t length = strcspn(name, "."), index;
	const struct device_kind *kind = device_name_parse(name, length, &index);
	struct option option = { .kind = kind };
	struct error unused;

	if (kind && name[length]) {
		option.key = keys_find(kind->keys, name + length + 1);
		if (!option.key)
			return false;
	} else if (!kind && option_find(name, &option, &unused) < 0) {
		return false;
	}
	return (!option.kind || option.kind->is_saved) &&
	       (!option.key || (option.key->flags & KEY_SAVED));
}

static void snapshot_digests(struct saved_config *saved, struct state_io *io)
{
	state_bool(io, &saved->is_diff);
	fingerprint_snapshot(&saved->fingerprint, io);
	state_u64(io, &saved->memory_digest);
	for (struct saved_disk *disk = saved->disks; disk < saved->disks + saved->nr_disks;
	     disk++) {
		state_u64(io, &disk->stamp.status_changed_ns);
		state_u64(io, &disk->size);
		state_u64(io, &disk->digest);
		state_u64(io, &disk->kept_at);
	}
}

void saved_config_snapshot(struct saved_config *saved, struct state_io *io)
{
	state_begin(io, "CONF");
	settings_snapshot(&saved->settings, io);
	for (size_t i = 0; i < saved->settings.count; i++)
		state_check(io, is_saved(saved->settings.items[i].name));
	saved->nr_disks = state_count(io, saved->nr_disks, ARRAY_SIZE(saved->disks));
	for (size_t i = 0; i < saved->nr_disks; i++) {
		state_u64(io, &saved->disks[i].stamp.device);
		state_u64(io, &saved->disks[i].stamp.inode);
		state_u64(io, &saved->disks[i].stamp.modified_ns);
	}
	state_string(io, &saved->note);
	saved->has_digests = state_has_more(io);
	if (saved->has_digests)
		snapshot_digests(saved, io);
	state_end(io);
}

void saved_config_free(struct saved_config *saved)
{
	settings_truncate(&saved->settings, 0);
	free(saved->note);
	saved->note = NULL;
}

static int refuse_pair(const struct option_value *pair, struct error *err)
{
	return error_set(err, -EBADMSG,
			 "its setting %.64s is for no device\ntake the snapshot again", pair->name);
}

static int load_device(struct vm_config *config, const struct device_kind *kind, struct error *err)
{
	struct device_spec *spec = device_spec_create(kind);

	if (!spec)
		return error_no_memory(err);
	spec->is_on = true;
	config_adopt_device(config, spec);
	return 0;
}

static int load_pair(struct vm_config *config, const struct option_value *pair, struct error *err)
{
	size_t length = strcspn(pair->name, "."), index;
	const struct device_kind *kind = device_name_parse(pair->name, length, &index);
	struct device_spec *spec;

	if (!kind || strcmp(pair->name, kind->name) == 0)
		return config_set(config, pair->name, pair->value, err);
	if (!pair->name[length])
		return index < MACHINE_MAX_VIRTIO && index == config_count_devices(config, kind) ?
			       load_device(config, kind, err) :
			       refuse_pair(pair, err);
	spec = device_spec_at(config->devices, kind, index);
	return spec ? device_spec_set(spec, pair->name + length + 1, pair->value, err) :
		      refuse_pair(pair, err);
}

static int load(struct vm_config *config, const struct settings *pairs, struct error *err)
{
	int ret = 0;

	/* Version 1 can have a changed limit before the option that adds its device. */
	for (int want_keys = 0; want_keys <= 1; want_keys++) {
		for (size_t i = 0; ret == 0 && i < pairs->count; i++) {
			if (!!strchr(pairs->items[i].name, '.') == want_keys)
				ret = load_pair(config, &pairs->items[i], err);
		}
	}
	for (const struct device_spec *spec = config->devices; ret == 0 && spec; spec = spec->next)
		ret = spec->is_on && spec->kind->check ? spec->kind->check(spec->values, err) : 0;
	return ret;
}

static int merge_keys(struct vm_config *config, const struct vm_config *original, struct error *err)
{
	int ret = 0;

	for (size_t i = 0; ret == 0 && config_keys[i].name; i++) {
		const struct key *key = &config_keys[i];

		if (!(key->flags & KEY_SAVED) || (config->given[i] && !(key->flags & KEY_BOOTS)))
			continue;
		ret = key_copy(key, config, original, err);
		config->given[i] = original->given[i];
	}
	return ret;
}

/* Put what the user has said of a device over @spec, which is a copy of the snapshot's. */
static int amend_device(struct device_spec *spec, const struct device_spec *given,
			struct error *err)
{
	int ret = 0;

	if (given->is_on_chosen)
		spec->is_on = given->is_on;
	spec->given = given->given;
	for (const struct key *key = spec->kind->keys; ret == 0 && key->name; key++) {
		if (device_spec_has(given, key))
			ret = key_copy(key, spec->values, given->values, err);
	}
	return ret;
}

/* Devices that repeat are all given anew, or none is. Of another, single keys can be. */
static int merge_kind(struct vm_config *config, const struct vm_config *original,
		      const struct device_kind *kind, struct error *err)
{
	const struct device_spec *given = config_find_spec(config, kind);
	int ret = 0;

	if (given && kind->repeats)
		return 0;
	for (const struct device_spec *old = original->devices; ret == 0 && old; old = old->next) {
		struct device_spec *spec;

		if (old->kind != kind)
			continue;
		spec = device_spec_copy(old);
		if (!spec)
			return error_no_memory(err);
		spec->given = 0;
		if (given)
			ret = amend_device(spec, given, err);
		config_adopt_device(config, spec);
	}
	return ret;
}

static int refuse_change(const char *option, struct error *err)
{
	return error_set(
		err, -EINVAL,
		"--%s is not as it was, and the guest's machine cannot change\nleave it out",
		option);
}

/* Backwards, since an option that implies another is listed after it, and is the one to name. */
static int compare_keys(const struct key *keys, const void *original, const void *now,
			struct error *err)
{
	const struct key *key = keys;

	while (key->name)
		key++;
	while (key != keys) {
		key--;
		if ((key->flags & KEY_SHAPES) && key_number(key, original) != key_number(key, now))
			return refuse_change(key->option ?: key->name, err);
	}
	return 0;
}

static int compare_kind(const struct vm_config *original, const struct vm_config *now,
			const struct device_kind *kind, struct error *err)
{
	size_t before = config_count_devices(original, kind);
	size_t count = config_count_devices(now, kind);
	int ret = 0;

	if (before != count && kind->repeats && kind->is_saved)
		return error_set(
			err, -EINVAL,
			"its guest has %zu of --%s, not %zu\ngive all of them, in order, or none",
			before, kind->name, count);
	if (before != count)
		return refuse_change(kind->name, err);
	for (size_t i = 0; ret == 0 && i < count; i++)
		ret = compare_keys(kind->keys, config_device(original, kind, i),
				   config_device(now, kind, i), err);
	return ret;
}

static int merge(struct vm_config *config, const struct vm_config *original, struct error *err)
{
	int ret = merge_keys(config, original, err);

	for (const struct device_kind *const *kind = device_kinds; ret == 0 && *kind; kind++)
		ret = merge_kind(config, original, *kind, err);
	if (ret == 0)
		ret = config_imply(config, err);
	for (const struct device_kind *const *kind = device_kinds; ret == 0 && *kind; kind++)
		ret = compare_kind(original, config, *kind, err);
	return ret < 0 ? ret : compare_keys(config_keys, original, config, err);
}

int saved_config_merge(const struct saved_config *saved, struct vm_config *config,
		       struct error *err)
{
	struct vm_config original;
	int ret;

	config_init(&original);
	ret = load(&original, &saved->settings, err);
	if (ret == 0)
		ret = config_imply(&original, err);
	if (ret == 0)
		ret = merge(config, &original, err);
	config_free(&original);
	return ret;
}
