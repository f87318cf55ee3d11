// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/http/schema.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "vmm/cli/suggest.h"

const struct field any_json[] = { { NULL } };

int fault_set(struct fault *fault, const char *field, const char *fmt, ...)
{
	va_list args;

	*fault = (struct fault){ 0 };
	va_start(args, fmt);
	vsnprintf(fault->text, sizeof(fault->text), fmt, args);
	va_end(args);
	return field ? fault_nest(fault, field) : REFUSED;
}

int fault_nest(struct fault *fault, const char *outer)
{
	const struct fault inner = *fault;

	/* What does not fit is cut off. */
	if (snprintf(fault->field, sizeof(fault->field), "%s%s%s", outer, *inner.field ? "." : "",
		     inner.field) < 0 ||
	    snprintf(fault->text, sizeof(fault->text), "%.*s%s%s", FAULT_FIELD_SIZE, outer,
		     *inner.field ? "." : ": ", inner.text) < 0)
		*fault = inner;
	return REFUSED;
}

static bool is_among(const char *word, const char *choices)
{
	for (size_t size; choices && *choices; choices += size + (choices[size] == '|')) {
		size = strcspn(choices, "|");
		if (strlen(word) == size && strncmp(word, choices, size) == 0)
			return true;
	}
	return false;
}

static const char *as_typed(json_object *value)
{
	return json_object_to_json_string_ext(value, JSON_C_TO_STRING_NOSLASHESCAPE) ?: "";
}

static int mismatch(struct fault *fault, json_object *value, const char *expected)
{
	return fault_set(fault, NULL, "%.64s is not %s", as_typed(value), expected);
}

static int check_number(const struct field *field, json_object *value, struct fault *fault)
{
	int64_t number = json_object_get_int64(value), max = field->max ?: INT64_MAX;

	if (!json_object_is_type(value, json_type_int))
		return mismatch(fault, value, "a whole number");
	if (number < field->min || number > max)
		return fault_set(fault, NULL, "%s is not between %" PRId64 " and %" PRId64,
				 as_typed(value), field->min, max);
	return 0;
}

static int check_text(const struct field *field, json_object *value, struct fault *fault)
{
	const char *text = json_object_get_string(value);

	if (!json_object_is_type(value, json_type_string))
		return mismatch(fault, value, "text in quotes");
	if (strlen(text) != (size_t)json_object_get_string_len(value))
		return fault_set(fault, NULL, "the text has a NUL in it");
	if (field->choices && !is_among(text, field->choices))
		return fault_set(fault, NULL, "%.64s is not one of %s", as_typed(value),
				 field->choices);
	return 0;
}

static int check_scalar(const struct field *field, json_object *value, struct fault *fault)
{
	if (json_object_is_type(value, json_type_string))
		return check_text(field, value, fault);
	if (json_object_is_type(value, json_type_int) ||
	    json_object_is_type(value, json_type_boolean))
		return 0;
	return mismatch(fault, value, "text, a whole number, true or false");
}

/* NOLINTBEGIN(misc-no-recursion): it goes as deep as the description, whatever the input. */
static int check_list(const struct field *field, json_object *value, struct fault *fault)
{
	int ret = 0;

	if (!json_object_is_type(value, json_type_array))
		return mismatch(fault, value, "a list");
	for (size_t i = 0; ret == 0 && i < json_object_array_length(value); i++)
		ret = field->members ? schema_check(field->members, json_at(value, i), fault) :
				       check_text(field, json_at(value, i), fault);
	return ret;
}

int schema_check_value(const struct field *field, json_object *value, struct fault *fault)
{
	switch (field->type) {
	case FIELD_BOOL:
		return json_object_is_type(value, json_type_boolean) ?
			       0 :
			       mismatch(fault, value, "true or false");
	case FIELD_NUMBER:
		return check_number(field, value, fault);
	case FIELD_TEXT:
		return check_text(field, value, fault);
	case FIELD_TEXTS:
	case FIELD_OBJECTS:
		return check_list(field, value, fault);
	case FIELD_SCALAR:
		return check_scalar(field, value, fault);
	case FIELD_OBJECT:
		return schema_check(field->members, value, fault);
	default:
		return 0;
	}
}

static int check_field(const struct field *field, json_object *object, struct fault *fault)
{
	json_object *value = json_get(object, field->name);

	if (!value) {
		json_object_object_del(object, field->name);
		return field->need == REQUIRED ? fault_set(fault, field->name, "it is missing") : 0;
	}
	if (schema_check_value(field, value, fault))
		return fault_nest(fault, field->name);
	return 0;
}

static int check_name(const struct field *fields, const char *name, struct fault *fault)
{
	struct suggestion suggestion = { "" };

	for (; fields->name; fields++) {
		if (strcmp(fields->name, name) == 0)
			return 0;
		suggestion_consider(&suggestion, name, "", fields->name);
	}
	return fault_set(fault, *name ? name : "\"\"",
			 "there is no such field\n%sopenapi.yaml lists the fields",
			 suggestion.text);
}

int schema_check(const struct field *fields, json_object *object, struct fault *fault)
{
	struct json_object_iter member;

	if (fields == any_json)
		return 0;
	if (!json_object_is_type(object, json_type_object))
		return mismatch(fault, object, "an object");
	json_object_object_foreachC (object, member) {
		if (check_name(fields, member.key, fault))
			return REFUSED;
	}
	for (; fields->name; fields++) {
		if (check_field(fields, object, fault))
			return REFUSED;
	}
	return 0;
}
/* NOLINTEND(misc-no-recursion) */
