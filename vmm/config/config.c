// SPDX-License-Identifier: Apache-2.0
/* Finds options, and sets, reads and copies a configuration. It knows no option by its name. */
#include <ctype.h>

#include "vmm/config/options.h"

#define FILE_FLAGS (KEY_READS | KEY_WRITES | KEY_IS_DIRECTORY | KEY_IS_SOCKET)

static struct option option_of_key(const struct device_kind *kind, const struct key *key)
{
	return (struct option){
		key->option ?: key->name,
		key->argument,
		key->fallback,
		key->topic,
		key->help,
		kind,
		key,
	};
}

static struct option option_of_kind(const struct device_kind *kind)
{
	const struct key *key = !kind->repeats && kind->argument ? kind->keys : NULL;

	return (struct option){
		kind->name, kind->argument, NULL, kind->topic, kind->help, kind, key
	};
}

/* Count *@index down over those of @keys that are options. */
static bool find_among(const struct device_kind *kind, const struct key *keys, size_t *index,
		       struct option *option)
{
	for (const struct key *key = keys; key->name; key++) {
		if (key->help && (*index)-- == 0) {
			*option = option_of_key(kind, key);
			return true;
		}
	}
	return false;
}

bool option_at(size_t index, struct option *option)
{
	if (find_among(NULL, config_keys, &index, option))
		return true;
	for (const struct device_kind *const *kind = device_kinds; *kind; kind++) {
		*option = option_of_kind(*kind);
		if (index-- == 0 || find_among(*kind, (*kind)->keys, &index, option))
			return true;
	}
	return false;
}

int option_find(const char *name, struct option *option, struct error *err)
{
	for (size_t i = 0; option_at(i, option); i++) {
		if (strcmp(option->name, name) == 0)
			return 0;
	}
	return error_set(err, -ENOENT, "there is no option --%.64s", name);
}

int option_check_value(const struct option *option, const char *value, struct error *err)
{
	if (value || !option->argument || option->argument[0] == '[')
		return 0;
	return error_set(err, -EINVAL, "--%s needs a value\nwrite --%s %s", option->name,
			 option->name, option->argument);
}

const struct device_kind *device_kind_find(const char *name, size_t length)
{
	for (const struct device_kind *const *kind = device_kinds; *kind; kind++) {
		if (strlen((*kind)->name) == length && strncmp((*kind)->name, name, length) == 0)
			return *kind;
	}
	return NULL;
}

const struct device_kind *device_name_parse(const char *name, size_t length, size_t *index)
{
	size_t start = length;

	while (start && isdigit((unsigned char)name[start - 1]))
		start--;
	/* Each device has one name, so "disk01" is none. */
	if (length - start > 1 && name[start] == '0')
		return NULL;
	*index = start < length ? strtoul(name + start, NULL, 10) : 0;
	return device_kind_find(name, start);
}

void config_init(struct vm_config *config)
{
	*config = (struct vm_config){ 0 };
	keys_init(config_keys, config);
}

int config_copy(struct vm_config *copy, const struct vm_config *config, struct error *err)
{
	struct device_spec **end = &copy->devices;
	bool whole;

	*copy = *config;
	copy->devices = NULL;
	whole = keys_duplicate(config_keys, copy, err) == 0;
	whole &= value_duplicate_list(&copy->command);
	for (const struct device_spec *spec = config->devices; whole && spec; spec = spec->next) {
		*end = device_spec_copy(spec);
		whole = *end;
		if (whole)
			end = &(*end)->next;
	}
	return whole ? 0 : error_no_memory(err);
}

void config_free(struct vm_config *config)
{
	while (config->devices) {
		struct device_spec *spec = config->devices;

		config->devices = spec->next;
		device_spec_free(spec);
	}
	keys_free(config_keys, config);
	value_free_list(&config->command);
	*config = (struct vm_config){ 0 };
}

struct device_spec *config_find_spec(const struct vm_config *config, const struct device_kind *kind)
{
	struct device_spec *spec = config->devices;

	while (spec && spec->kind != kind)
		spec = spec->next;
	return spec;
}

void config_adopt_device(struct vm_config *config, struct device_spec *spec)
{
	struct device_spec **link = &config->devices;

	while (*link && (spec->kind->repeats || (*link)->kind != spec->kind))
		link = &(*link)->next;
	spec->next = *link ? (*link)->next : NULL;
	device_spec_free(*link);
	*link = spec;
}

/* A change is made to a draft, which replaces the device only if all of the change succeeds. */
static struct device_spec *begin_draft(const struct vm_config *config,
				       const struct device_kind *kind)
{
	const struct device_spec *present = kind->repeats ? NULL : config_find_spec(config, kind);

	return present ? device_spec_copy(present) : device_spec_create(kind);
}

static int end_draft(struct vm_config *config, struct device_spec *draft, int result,
		     struct error *err)
{
	const struct device_kind *kind = draft->kind;

	if (result == 0 && draft->is_on && kind->check)
		result = kind->check(draft->values, err);
	if (result == 0 && config_count_devices(config, kind) == MACHINE_MAX_VIRTIO)
		result = error_set(err, -ENOSPC,
				   "a guest can have at most %d virtio devices\nleave some out",
				   MACHINE_MAX_VIRTIO);
	if (result == 0)
		config_adopt_device(config, draft);
	else
		device_spec_free(draft);
	return result;
}

static int set_device_option(struct vm_config *config, const struct option *option,
			     const char *value, struct error *err)
{
	struct device_spec *draft = begin_draft(config, option->kind);
	int ret;

	if (!draft)
		return error_no_memory(err);
	if (option->key)
		return end_draft(config, draft, device_spec_set_key(draft, option->key, value, err),
				 err);
	draft->is_on = draft->is_on_chosen = true;
	if (option->kind->repeats)
		ret = device_spec_parse(draft, value, err);
	else
		ret = switch_type.parse(NULL, &draft->is_on, value ?: "true", err);
	return end_draft(config, draft, ret, err);
}

int config_set(struct vm_config *config, const char *name, const char *value, struct error *err)
{
	struct option option;
	int ret = option_find(name, &option, err);

	if (ret == 0)
		ret = option_check_value(&option, value, err);
	if (ret < 0)
		return ret;
	ret = option.kind ? set_device_option(config, &option, value, err) :
			    key_set(option.key, config, value, err);
	if (ret < 0 && option.kind && option.kind->repeats && *value)
		return error_wrap(err, ret, "--%s %.80s", name, value);
	if (ret < 0)
		return error_wrap(err, ret, "--%s", name);
	if (!option.kind)
		config->given[option.key - config_keys] = true;
	return 0;
}

int config_add_device(struct vm_config *config, const char *name, const char *const *settings,
		      struct error *err)
{
	const struct device_kind *kind = device_kind_find(name, strlen(name));
	struct device_spec *draft;
	int ret = 0;

	if (!kind) {
		error_format(err, "there is no kind of device '%.64s'\nchoose among ", name);
		for (size_t i = 0; device_kinds[i]; i++)
			error_append(err, "%s%s", i ? ", " : "", device_kinds[i]->name);
		return -ENODEV;
	}
	draft = begin_draft(config, kind);
	if (!draft)
		return error_no_memory(err);
	draft->is_on = draft->is_on_chosen = true;
	for (; ret == 0 && settings && settings[0]; settings += 2)
		ret = device_spec_set(draft, settings[0], settings[1], err);
	ret = end_draft(config, draft, ret, err);
	return ret < 0 ? error_wrap(err, ret, "%s", kind->name) : 0;
}

int config_set_command(struct vm_config *config, const char *const *argv, struct error *err)
{
	struct string_list command = { 0 };
	int ret = 0;

	for (; ret == 0 && argv && *argv; argv++)
		ret = string_list_add(&command, *argv, err);
	value_free_list(ret < 0 ? &command : &config->command);
	if (ret == 0)
		config->command = command;
	return ret;
}

int config_get(const struct vm_config *config, const char *name, uint64_t *value, struct error *err)
{
	struct device_spec *draft;
	struct option option;
	int ret = option_find(name, &option, err);

	if (ret < 0)
		return ret;
	if (option.key ? !option.key->type->number : option.kind->repeats)
		return error_set(err, -EINVAL, "--%s is not a number", name);
	if (!option.kind) {
		*value = key_number(option.key, config);
		return 0;
	}
	/* A draft has the defaults of a device that nobody has mentioned. */
	draft = begin_draft(config, option.kind);
	if (!draft)
		return error_no_memory(err);
	*value = option.key ? key_number(option.key, draft->values) : draft->is_on;
	device_spec_free(draft);
	return 0;
}

bool config_has(const struct vm_config *config, const char *name)
{
	return config->given[keys_find(config_keys, name) - config_keys];
}

void *config_device(const struct vm_config *config, const struct device_kind *kind, size_t index)
{
	const struct device_spec *spec = device_spec_at(config->devices, kind, index);

	return spec ? spec->values : NULL;
}

size_t config_count_devices(const struct vm_config *config, const struct device_kind *kind)
{
	size_t count = 0;

	while (config_device(config, kind, count))
		count++;
	return count;
}

static int visit_files(const struct device_kind *kind, const struct key *keys, const void *values,
		       config_file_fn *visit, void *opaque, struct error *err)
{
	int ret = 0;

	for (const struct key *key = keys; ret == 0 && key->name; key++) {
		struct config_file file = { key_path(key, values), kind ? kind->name : key->name,
					    kind, key->flags & FILE_FLAGS };

		if (kind && kind->is_writable && kind->is_writable(values))
			file.flags |= KEY_WRITES;
		if (file.path)
			ret = visit(opaque, &file, err);
	}
	return ret;
}

int config_for_each_file(const struct vm_config *config, config_file_fn *visit, void *opaque,
			 struct error *err)
{
	int ret = visit_files(NULL, config_keys, config, visit, opaque, err);

	for (const struct device_spec *spec = config->devices; ret == 0 && spec;
	     spec = spec->next) {
		if (spec->is_on)
			ret = visit_files(spec->kind, spec->kind->keys, spec->values, visit, opaque,
					  err);
	}
	return ret;
}
