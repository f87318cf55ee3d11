/* SPDX-License-Identifier: Apache-2.0 */
/* What the command adds to json-c. */
#ifndef VMM_CLI_HTTP_JSON_H
#define VMM_CLI_HTTP_JSON_H

#include <json-c/json.h>
#include <stdbool.h>
#include <stdint.h>

static inline void json_drop(json_object **object)
{
	json_object_put(*object);
}

#define auto_json __attribute__((cleanup(json_drop)))

/*
 * These take over @value, and return it. With no memory for it or for its container they return
 * NULL, which the next call accepts: build a whole document, then ask json_format() for it.
 */
json_object *json_set(json_object *object, const char *key, json_object *value);
json_object *json_append(json_object *array, json_object *value);
/* A string, with "?" for each byte that is not UTF-8. */
json_object *json_new_text(const char *text);
/* A NULL @text is null. */
void json_set_text(json_object *object, const char *key, const char *text);
void json_set_number(json_object *object, const char *key, uint64_t number);
void json_set_bool(json_object *object, const char *key, bool value);
/* Give @object the members of @changes. */
void json_update(json_object *object, json_object *changes);

/* Text that lasts as long as @value; NULL if memory has run out since the last call. */
const char *json_format(json_object *value, bool pretty);
/* The same on stdout, with \uNNNN for what could drive a terminal. False with no memory. */
bool json_print(json_object *value, bool pretty);

/* NULL, 0 or false if there is no such member, or no @object. */
json_object *json_get(const json_object *object, const char *key);
const char *json_get_text(const json_object *object, const char *key);
uint64_t json_get_number(const json_object *object, const char *key);
bool json_get_bool(const json_object *object, const char *key);
/* NULL past the end, or if @array is none. */
json_object *json_at(const json_object *array, size_t index);

#endif
