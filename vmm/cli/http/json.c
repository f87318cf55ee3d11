// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/http/json.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static _Thread_local bool out_of_memory;

static json_object *lose(json_object *value)
{
	json_object_put(value);
	out_of_memory = true;
	return NULL;
}

json_object *json_set(json_object *object, const char *key, json_object *value)
{
	if (!object || !value || json_object_object_add(object, key, value) < 0)
		return lose(value);
	return value;
}

json_object *json_append(json_object *array, json_object *value)
{
	return array && value && json_object_array_add(array, value) == 0 ? value : lose(value);
}

/* json-c passes on any bytes, but JSON is UTF-8, and a file's name need not be. */
json_object *json_new_text(const char *text)
{
	char *copy = strdup(text);
	json_object *string;

	for (char *at = copy; at && *at;) {
		uint32_t unused;
		size_t size = text_next_character(at, &unused);

		if (!size)
			*at = '?';
		at += size;
	}
	string = copy ? json_object_new_string(copy) : NULL;
	free(copy);
	return string;
}

void json_set_text(json_object *object, const char *key, const char *text)
{
	if (text)
		json_set(object, key, json_new_text(text));
	else if (!object || json_object_object_add(object, key, NULL) < 0)
		lose(NULL);
}

void json_set_number(json_object *object, const char *key, uint64_t number)
{
	json_set(object, key, json_object_new_uint64(number));
}

void json_set_bool(json_object *object, const char *key, bool value)
{
	json_set(object, key, json_object_new_boolean(value));
}

void json_update(json_object *object, json_object *changes)
{
	if (!changes)
		return;
	json_object_object_foreach (changes, key, value) {
		json_set(object, key, json_object_get(value));
	}
}

const char *json_format(json_object *value, bool pretty)
{
	int flags = pretty ? JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED : 0;
	bool whole = value && !out_of_memory;

	out_of_memory = false;
	return whole ? json_object_to_json_string_ext(value,
						      flags | JSON_C_TO_STRING_NOSLASHESCAPE) :
		       NULL;
}

bool json_print(json_object *value, bool pretty)
{
	const char *text = json_format(value, pretty);

	if (!text)
		return false;
	/* json-c has escaped the controls below a space. Those that remain are its own layout. */
	while (*text) {
		uint32_t c;
		size_t size = text_next_character(text, &c);

		if (size && (c < ' ' || text_is_printable(c)))
			fwrite(text, 1, size, stdout);
		else
			printf("\\u%04x", size ? c : '?');
		text += size ?: 1;
	}
	putchar('\n');
	return true;
}

json_object *json_get(const json_object *object, const char *key)
{
	return json_object_object_get(object, key);
}

const char *json_get_text(const json_object *object, const char *key)
{
	return json_object_get_string(json_get(object, key));
}

uint64_t json_get_number(const json_object *object, const char *key)
{
	return json_object_get_uint64(json_get(object, key));
}

bool json_get_bool(const json_object *object, const char *key)
{
	return json_object_get_boolean(json_get(object, key));
}

json_object *json_at(const json_object *array, size_t index)
{
	return json_object_is_type(array, json_type_array) ?
		       json_object_array_get_idx(array, index) :
		       NULL;
}
