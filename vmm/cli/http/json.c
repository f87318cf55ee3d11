// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/http/json.h"

#include <stdlib.h>
#include <string.h>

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

/* How many bytes the character at @text has, or 0 if it is not UTF-8. */
static size_t character_size(const unsigned char *text)
{
	size_t size = text[0] < 0x80 ? 1 : text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
	unsigned char low = text[0] == 0xe0 ? 0xa0 : text[0] == 0xf0 ? 0x90 : 0x80;
	unsigned char high = text[0] == 0xed ? 0x9f : text[0] == 0xf4 ? 0x8f : 0xbf;

	if (size > 1 && (text[0] < 0xc2 || text[0] > 0xf4))
		return 0;
	for (size_t i = 1; i < size; i++, low = 0x80, high = 0xbf) {
		if (text[i] < low || text[i] > high)
			return 0;
	}
	return size;
}

/* json-c passes on any bytes, but JSON is UTF-8, and a file's name need not be. */
json_object *json_new_text(const char *text)
{
	char *copy = strdup(text);
	json_object *string;

	for (char *at = copy; at && *at;) {
		size_t size = character_size((const unsigned char *)at);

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
