// SPDX-License-Identifier: Apache-2.0
#include "base/keys.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/units.h"

#define END_OF_NAME ",--"

static void *member_of(const struct key *key, const void *values)
{
	return (char *)values + key->offset;
}

const struct key *keys_find(const struct key *keys, const char *name)
{
	for (const struct key *key = keys; key->name; key++) {
		if (text_is(name, key->name))
			return key;
	}
	return NULL;
}

void keys_init(const struct key *keys, void *values)
{
	struct error unused;

	for (const struct key *key = keys; key->name; key++) {
		if (key->fallback)
			key_set(key, values, key->fallback, &unused);
	}
}

int keys_duplicate(const struct key *keys, void *values, struct error *err)
{
	bool whole = true;

	/* This goes on after a failure, so that nothing is left that the original owns. */
	for (const struct key *key = keys; key->name; key++) {
		if (key->type->duplicate)
			whole &= key->type->duplicate(member_of(key, values));
	}
	return whole ? 0 : error_no_memory(err);
}

void keys_free(const struct key *keys, void *values)
{
	for (const struct key *key = keys; key->name; key++) {
		if (key->type->free)
			key->type->free(member_of(key, values));
	}
}

int key_set(const struct key *key, void *values, const char *text, struct error *err)
{
	return key->type->parse(key, member_of(key, values), text ?: "true", err);
}

int key_copy(const struct key *key, void *to, const void *from, struct error *err)
{
	const struct value_type *type = key->type;
	void *member = member_of(key, to);

	if (type->free)
		type->free(member);
	memcpy(member, member_of(key, from), type->size);
	return !type->duplicate || type->duplicate(member) ? 0 : error_no_memory(err);
}

void key_swap(const struct key *key, void *first, void *second)
{
	char *a = member_of(key, first), *b = member_of(key, second);

	for (size_t i = 0; i < key->type->size; i++) {
		char byte = a[i];

		a[i] = b[i];
		b[i] = byte;
	}
}

uint64_t key_number(const struct key *key, const void *values)
{
	return key->type->number(member_of(key, values));
}

const char *key_path(const struct key *key, const void *values)
{
	const char *path;

	if (!(key->flags & (KEY_READS | KEY_WRITES)))
		return NULL;
	path = *(const char **)member_of(key, values);
	return path && (key->flags & KEY_OUTPUT) && strcmp(path, "-") == 0 ? NULL : path;
}

void key_print(struct key_printer *printer, const char *fmt, ...)
{
	va_list arguments;
	char *text;
	int length;

	if (printer->error)
		return;
	va_start(arguments, fmt);
	length = vasprintf(&text, fmt, arguments);
	va_end(arguments);
	if (length < 0) {
		printer->error = -ENOMEM;
		return;
	}
	printer->error = printer->add(printer, text);
	free(text);
}

int keys_print_saved(const struct key *keys, const void *values, struct key_printer *printer)
{
	for (const struct key *key = keys; key->name; key++) {
		printer->key = key;
		if ((key->flags & KEY_SAVED) && key->type->print)
			key->type->print(key, member_of(key, values), printer);
	}
	return printer->error;
}

int keys_lookup(const struct key *keys, const char *name, const char *value, const struct key **key,
		struct error *err)
{
	*key = keys_find(keys, name);
	if (!*key) {
		error_format(err, "there is no setting '%.64s'\nchoose among ", name);
		for (const struct key *other = keys; other->name; other++)
			error_append(err, "%s%s", other == keys ? "" : ", ", other->name);
		return -ENOENT;
	}
	if (key_needs_value(*key) && (!value || !*value))
		return error_set(err, -EINVAL, "%s needs a value\nwrite it like %s=%s",
				 (*key)->name, (*key)->name, (*key)->argument);
	return 0;
}

int keys_set(const struct key *keys, void *values, const char *name, const char *value,
	     struct error *err)
{
	const struct key *key;
	int ret = keys_lookup(keys, name, value, &key, err);

	return ret < 0 ? ret : key_set(key, values, value, err);
}

int list_parse(const char *list, list_item_fn *take, void *opaque, struct error *err)
{
	char *copy = strdup(list), *rest = copy;
	int ret = copy ? 0 : error_no_memory(err);

	while (ret == 0 && rest) {
		char *value = strsep(&rest, ",");
		const char *name = strsep(&value, "=");

		if (value || !text_is(name, ""))
			ret = take(opaque, name, value, err);
	}
	free(copy);
	/* To a caller, -ENOENT would say that the option with this list does not exist. */
	return ret == -ENOENT ? -EINVAL : ret;
}

/*
 * Whether @item is a key for a member that is not in @taken yet. Each counts once, so "a,ro,rw" is
 * a way to name the file "a,ro".
 */
static bool take_item(const struct key *keys, char *item, uint64_t *taken)
{
	const struct key *key = keys_find(keys, strsep(&item, "="));

	if (!key || (*taken & BIT(key - keys)) || (!item && key_needs_value(key)))
		return false;
	for (const struct key *other = keys; other->name; other++) {
		if (other->offset == key->offset)
			*taken |= BIT(other - keys);
	}
	return true;
}

ssize_t list_find_name(const char *list, const struct key *keys, bool (*exists)(const char *name),
		       const char **rest)
{
	char *name = strdup(list);
	ssize_t length, shortest_there = -1;
	uint64_t taken = 0;

	if (!name)
		return -ENOMEM;
	for (;;) {
		char *comma = strrchr(name, ',');

		length = (ssize_t)strlen(name);
		if (comma && strcmp(comma, END_OF_NAME) == 0) {
			*rest = list + length;
			length = comma - name;
			free(name);
			return length;
		}
		if (exists && exists(name))
			shortest_there = length;
		if (!comma || !take_item(keys, comma + 1, &taken))
			break;
		*comma = '\0';
	}
	free(name);
	if (shortest_there >= 0)
		length = shortest_there;
	*rest = list + length;
	return length;
}
