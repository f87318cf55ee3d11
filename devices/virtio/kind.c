// SPDX-License-Identifier: Apache-2.0
#include "devices/virtio/kind.h"

static struct device_spec *allocate(const struct device_kind *kind)
{
	const size_t offset = align_up(sizeof(struct device_spec), _Alignof(max_align_t));
	struct device_spec *spec = calloc(1, offset + kind->size);

	if (spec) {
		spec->kind = kind;
		spec->values = (char *)spec + offset;
	}
	return spec;
}

struct device_spec *device_spec_create(const struct device_kind *kind)
{
	struct device_spec *spec = allocate(kind);

	if (spec)
		keys_init(kind->keys, spec->values);
	return spec;
}

struct device_spec *device_spec_copy(const struct device_spec *spec)
{
	struct device_spec *copy = allocate(spec->kind);
	struct error unused;

	if (!copy)
		return NULL;
	copy->is_on = spec->is_on;
	copy->is_on_chosen = spec->is_on_chosen;
	copy->given = spec->given;
	memcpy(copy->values, spec->values, spec->kind->size);
	if (keys_duplicate(spec->kind->keys, copy->values, &unused) == 0)
		return copy;
	device_spec_free(copy);
	return NULL;
}

void device_spec_free(struct device_spec *spec)
{
	if (spec)
		keys_free(spec->kind->keys, spec->values);
	free(spec);
}

int device_spec_set_key(struct device_spec *spec, const struct key *key, const char *value,
			struct error *err)
{
	int ret = key_set(key, spec->values, value, err);

	if (ret < 0)
		return ret;
	spec->given |= BIT(key - spec->kind->keys);
	if ((key->flags & KEY_IMPLIES) && (!key->type->number || key_number(key, spec->values)))
		spec->is_on = spec->is_on_chosen = true;
	return 0;
}

int device_spec_set(void *opaque, const char *name, const char *value, struct error *err)
{
	struct device_spec *spec = opaque;
	const struct key *key;
	int ret = keys_lookup(spec->kind->keys, name, value, &key, err);

	return ret < 0 ? ret : device_spec_set_key(spec, key, value, err);
}

int device_spec_parse(struct device_spec *spec, const char *list, struct error *err)
{
	int ret = spec->kind->parse_name ? spec->kind->parse_name(spec, &list, err) : 0;

	return ret < 0 ? ret : list_parse(list, device_spec_set, spec, err);
}

static bool file_exists(const char *path)
{
	return access(path, F_OK) == 0;
}

int device_spec_parse_file(struct device_spec *spec, const char **list, struct error *err)
{
	const struct key *keys = spec->kind->keys;
	const char *start = *list;
	ssize_t length = list_find_name(start, keys + 1, file_exists, list);
	char *path = length < 0 ? NULL : strndup(start, (size_t)length);
	int ret = path ? device_spec_set_key(spec, keys, path, err) : error_no_memory(err);

	free(path);
	return ret;
}

bool device_spec_has(const struct device_spec *spec, const struct key *key)
{
	return spec->given & BIT(key - spec->kind->keys);
}

struct device_spec *device_spec_at(const struct device_spec *specs, const struct device_kind *kind,
				   size_t index)
{
	for (const struct device_spec *spec = specs; spec; spec = spec->next) {
		if (spec->kind == kind && spec->is_on && index-- == 0)
			return (struct device_spec *)spec;
	}
	return NULL;
}
