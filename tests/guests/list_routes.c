// SPDX-License-Identifier: Apache-2.0
/* Prints the command's table of routes as JSON, with each body in the terms of OpenAPI. */
#include <string.h>

#include "vmm/cli/firecracker/api.h"

static json_object *describe_object(const struct field *fields);

/* NOLINTBEGIN(misc-no-recursion) */
static json_object *describe_field(const struct field *field)
{
	static const char *const types[FIELD_ANY + 1] = {
		[FIELD_BOOL] = "boolean", [FIELD_NUMBER] = "integer", [FIELD_TEXT] = "string",
		[FIELD_TEXTS] = "array",  [FIELD_OBJECTS] = "array",
	};
	json_object *schema;

	if (field->type == FIELD_OBJECT)
		return describe_object(field->members);
	schema = json_object_new_object();
	if (types[field->type])
		json_set_text(schema, "type", types[field->type]);
	if (field->type == FIELD_NUMBER)
		json_set(schema, "minimum", json_object_new_int64(field->min));
	if (field->max)
		json_set(schema, "maximum", json_object_new_int64(field->max));
	if (field->choices)
		json_set_text(schema, "enum", field->choices);
	return schema;
}

static json_object *describe_object(const struct field *fields)
{
	json_object *schema = json_object_new_object();

	for (; fields && fields->name; fields++)
		json_set_bool(json_set(schema, fields->name, describe_field(fields)), "is required",
			      fields->need == REQUIRED);
	return schema;
}
/* NOLINTEND(misc-no-recursion) */

int main(void)
{
	static const char *const times[] = {
		[BEFORE_BOOT] = "before boot", [AFTER_BOOT] = "after boot"
	};
	auto_json json_object *routes = json_object_new_object();
	const struct route *route;

	for (size_t i = 0; (route = route_at(i)); i++) {
		json_object *entry;
		char name[128];

		snprintf(name, sizeof(name), "%s %s", route->method, route->path);
		entry = json_set(routes, name, json_object_new_object());
		json_set_text(entry, "time", times[route->time]);
		json_set_text(entry, "key", route->key);
		json_set(entry, "fields", describe_object(route->fields));
	}
	return puts(json_format(routes, true)) < 0;
}
