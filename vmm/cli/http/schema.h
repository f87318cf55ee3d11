/* SPDX-License-Identifier: Apache-2.0 */
/* Describes the members of a JSON object, for requests and configuration files alike. */
#ifndef VMM_CLI_HTTP_SCHEMA_H
#define VMM_CLI_HTTP_SCHEMA_H

#include "vmm/cli/http/json.h"

#define REFUSED		 (-1)
#define FAULT_FIELD_SIZE 128

/* Why something is refused */
struct fault {
	char field[FAULT_FIELD_SIZE]; /* such as "rate_limiter.ops.size", or empty */
	char text[1024];	      /* starts with the field; a second line may say what to do */
	unsigned int line;	      /* of the input, if that is known */
};

/* Returns REFUSED. @field may be NULL. */
int fault_set(struct fault *fault, const char *field, const char *fmt, ...)
	__attribute__((format(printf, 3, 4)));
/* Say that the fault's field is inside @outer. Returns REFUSED. */
int fault_nest(struct fault *fault, const char *outer);

enum field_type {
	FIELD_BOOL,
	FIELD_NUMBER,  /* whole, from .min to .max */
	FIELD_TEXT,    /* with no NUL; one of .choices, if there are any */
	FIELD_TEXTS,   /* a list of those */
	FIELD_SCALAR,  /* text, a number or a boolean, as an option takes it */
	FIELD_OBJECT,  /* of .members */
	FIELD_OBJECTS, /* a list of those */
	FIELD_ANY,
};

enum field_need {
	OPTIONAL,
	REQUIRED,
};

/* A list of these ends with one that has no name. */
struct field {
	const char *name;
	enum field_type type;
	enum field_need need;
	int64_t min, max;    /* a .max of 0 is no limit */
	const char *choices; /* like "Sync|Async" */
	const struct field *members;
};

/* For a body that may be any JSON at all */
extern const struct field any_json[];

/* Members that are null count as left out, and are removed. Unknown ones are a fault. */
int schema_check(const struct field *fields, json_object *object, struct fault *fault);
int schema_check_value(const struct field *field, json_object *value, struct fault *fault);

#endif
