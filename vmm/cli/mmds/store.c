// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/mmds/store.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define FLAGS JSON_C_TO_STRING_NOSLASHESCAPE

/* The parser limits the depth of all that recurses here. */
/* NOLINTBEGIN(misc-no-recursion) */

static bool is_object(const json_object *value)
{
	return json_object_is_type(value, json_type_object);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool copy_sorted(json_object *value, json_object **copy);

static bool copy_members(json_object *object, json_object *copy)
{
	const char **names = calloc((size_t)json_object_object_length(object) + 1, sizeof(*names));
	size_t count = 0;
	bool ok = true;

	if (!names)
		return false;
	json_object_object_foreach (object, name, unused)
		names[count++] = name;
	qsort(names, count, sizeof(*names), compare_names);
	for (size_t i = 0; ok && i < count; i++) {
		json_object *member;

		ok = copy_sorted(json_get(object, names[i]), &member) &&
		     json_object_object_add(copy, names[i], member) == 0;
		if (!ok)
			json_object_put(member);
	}
	free(names);
	return ok;
}

static bool copy_items(const json_object *array, json_object *copy)
{
	for (size_t i = 0; i < json_object_array_length(array); i++) {
		json_object *item;

		if (!copy_sorted(json_at(array, i), &item) ||
		    json_object_array_add(copy, item) < 0) {
			json_object_put(item);
			return false;
		}
	}
	return true;
}

/* False with no memory. *@copy is the caller's even then. */
static bool copy_sorted(json_object *value, json_object **copy)
{
	*copy = NULL;
	if (is_object(value))
		return (*copy = json_object_new_object()) && copy_members(value, *copy);
	if (json_object_is_type(value, json_type_array))
		return (*copy = json_object_new_array()) && copy_items(value, *copy);
	return !value || json_object_deep_copy(value, copy, NULL) == 0;
}

/* Takes over *@target and replaces it. False with no memory. */
static bool merge(json_object **target, json_object *patch)
{
	if (!is_object(patch) || !is_object(*target)) {
		json_object_put(*target);
		*target = is_object(patch) ? json_object_new_object() : json_object_get(patch);
	}
	if (!is_object(patch) || !*target)
		return *target || !patch;
	json_object_object_foreach (patch, name, change) {
		json_object *member = json_object_get(json_get(*target, name));

		json_object_object_del(*target, name);
		if (!merge(&member, change) ||
		    (member && json_object_object_add(*target, name, member) < 0)) {
			json_object_put(member);
			return false;
		}
	}
	return true;
}

/* NOLINTEND(misc-no-recursion) */

void store_free(struct store *store)
{
	json_object_put(store->data);
}

int store_put(struct store *store, json_object *data, size_t limit)
{
	auto_json json_object *copy = NULL;
	json_object *old;
	size_t size;

	if (!copy_sorted(data, &copy) || !json_object_to_json_string_length(copy, FLAGS, &size))
		return -ENOMEM;
	if (size > limit)
		return -EFBIG;
	pthread_mutex_lock(&store->lock);
	old = store->data;
	store->data = copy;
	pthread_mutex_unlock(&store->lock);
	copy = old;
	store->has_been_put = true;
	return 0;
}

int store_patch(struct store *store, json_object *patch, size_t limit)
{
	auto_json json_object *copy = NULL;
	bool ok;

	if (!store->has_been_put)
		return -ENODATA;
	pthread_mutex_lock(&store->lock);
	ok = copy_sorted(store->data, &copy);
	pthread_mutex_unlock(&store->lock);
	return ok && merge(&copy, patch) ? store_put(store, copy, limit) : -ENOMEM;
}

static int print_imds(json_object *value, FILE *out)
{
	const char *separator = "";

	if (json_object_is_type(value, json_type_string)) {
		fwrite(json_object_get_string(value), 1, (size_t)json_object_get_string_len(value),
		       out);
		return 0;
	}
	if (!is_object(value))
		return -ENOTSUP;
	json_object_object_foreach (value, name, member) {
		fprintf(out, "%s%s%s", separator, name, is_object(member) ? "/" : "");
		separator = "\n";
	}
	return 0;
}

static int print_json(json_object *value, FILE *out)
{
	const char *text = json_object_to_json_string_ext(value, FLAGS);

	if (!text)
		return -ENOMEM;
	fputs(text, out);
	return 0;
}

/* The member or item that one part of a pointer names. It undoes the escapes in place. */
static bool step_into(json_object **value, char *name)
{
	size_t digits = strspn(name, "0123456789"), index = strtoull(name, NULL, 10);

	if (json_object_is_type(*value, json_type_array)) {
		if (!digits || name[digits] || (digits > 1 && *name == '0') ||
		    index >= json_object_array_length(*value))
			return false;
		*value = json_at(*value, index);
		return true;
	}
	for (char *from = name, *to = name; (*to = *from++); to++) {
		if (*to == '~' && (*from == '0' || *from == '1'))
			*to = *from++ == '0' ? '~' : '/';
	}
	return json_object_object_get_ex(*value, name, value);
}

/* json_pointer_get() loses nulls in arrays, and lets a large index wrap. */
static int follow(json_object **value, const char *pointer)
{
	char *copy = strdup(pointer), *rest = copy;
	int ret = !copy ? -ENOMEM : *strsep(&rest, "/") ? -ENOENT : 0;

	while (ret == 0 && rest)
		ret = step_into(value, strsep(&rest, "/")) ? 0 : -ENOENT;
	free(copy);
	return ret;
}

int store_print(struct store *store, const char *pointer, enum store_format format, FILE *out)
{
	json_object *value;
	int ret;

	pthread_mutex_lock(&store->lock);
	value = store->data;
	ret = follow(&value, pointer);
	if (ret == 0)
		ret = format == STORE_JSON ? print_json(value, out) : print_imds(value, out);
	pthread_mutex_unlock(&store->lock);
	return ret;
}
