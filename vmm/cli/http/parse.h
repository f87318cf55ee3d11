/* SPDX-License-Identifier: Apache-2.0 */
/* From text to JSON, with faults that say where. */
#ifndef VMM_CLI_HTTP_PARSE_H
#define VMM_CLI_HTTP_PARSE_H

#include "vmm/cli/http/schema.h"

enum json_dialect {
	JSON_STRICT,
	JSON_BY_HAND, /* with comments, and commas after the last item */
};

/* @text has a NUL after its @size bytes. What would not be kept as it is given is a fault. */
int parse_json(const char *text, size_t size, enum json_dialect dialect, json_object **value,
	       struct fault *fault);
/*
 * The line, from 1, of a field such as "drives[1].drive_id" in @text, which parse_json() has
 * accepted. If it is not there, that of the nearest field around it.
 */
unsigned int parse_find_line(const char *text, const char *field);

#endif
