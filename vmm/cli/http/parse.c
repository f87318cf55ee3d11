// SPDX-License-Identifier: Apache-2.0
/*
 * json-c keeps no positions. It silently keeps the last of two members with one name, cuts a name
 * at a NUL, clamps large integers, and passes on numbers such as NaN that are not JSON. So a second
 * pass goes over the text that it has accepted.
 */
#include "vmm/cli/http/parse.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define MAX_DEPTH 128

struct level {
	bool is_object;
	size_t index;
	size_t path_size;   /* of the container */
	json_object *names; /* its members so far */
};

struct walk {
	const char *at;
	char path[FAULT_FIELD_SIZE];
	struct level levels[MAX_DEPTH + 1];
	size_t depth;
	const char *wanted, *found; /* a field, and the best place for it so far */
	const char *problem;	    /* why it has stopped */
};

static unsigned int line_at(const char *text, const char *place)
{
	unsigned int line = 1;

	for (; text < place; text++)
		line += *text == '\n';
	return line;
}

/* To the next thing that is not space, a comment, a comma or a colon */
static const char *skip_filler(const char *at)
{
	for (;;) {
		at += strspn(at, " \t\r\n\v\f,:");
		if (strncmp(at, "//", 2) == 0)
			at = strchrnul(at, '\n');
		else if (strncmp(at, "/*", 2) == 0)
			at = strstr(at + 2, "*/") ? strstr(at + 2, "*/") + 2 : strchr(at, '\0');
		else
			return at;
	}
}

static const char *skip_scalar(const char *at)
{
	char quote = *at++;

	if (quote != '"' && quote != '\'')
		return at + strcspn(at, " \t\r\n,]}/");
	while (*at && *at != quote)
		at += at[0] == '\\' && at[1] ? 2 : 1;
	return *at ? at + 1 : at;
}

static bool skip_digits(const char **at)
{
	size_t count = strspn(*at, "0123456789");

	*at += count;
	return count;
}

/* What is wrong with the scalar from @start to @end, or NULL */
static const char *check_scalar(const char *start, const char *end)
{
	const char *at = start + (*start == '-');
	bool valid = (at[0] != '0' || !strspn(at + 1, "0123456789")) && skip_digits(&at);

	if (strchr("\"'tTfF", *start) || strncasecmp(start, "null", strlen("null")) == 0)
		return NULL;
	if (valid && at == end) {
		errno = 0;
		if (*start == '-')
			strtoll(start, NULL, 10);
		else
			strtoull(start, NULL, 10);
		return errno ? "the number does not fit in 64 bits\nput it in quotes" : NULL;
	}
	if (*at == '.') {
		at++;
		valid &= skip_digits(&at);
	}
	if (*at == 'e' || *at == 'E') {
		at += at[1] == '+' || at[1] == '-' ? 2 : 1;
		valid &= skip_digits(&at);
	}
	return valid && at == end ? NULL : "JSON has no such number\nwrite it like 12 or 0.5";
}

static void read_name(struct walk *walk, struct level *level)
{
	const char *end = skip_scalar(walk->at);
	json_tokener *tokener = json_tokener_new();
	auto_json json_object *string =
		tokener ? json_tokener_parse_ex(tokener, walk->at, (int)(end - walk->at)) : NULL;
	const char *name = json_object_get_string(string) ?: "";

	snprintf(walk->path + level->path_size, sizeof(walk->path) - level->path_size, "%s%s",
		 level->path_size ? "." : "", name);
	if (strlen(name) != (size_t)json_object_get_string_len(string))
		walk->problem = "the name has a NUL in it";
	else if (json_object_object_get_ex(level->names, name, NULL))
		walk->problem = "it is given twice\nkeep one";
	if (level->names)
		json_object_object_add(level->names, name, NULL);
	if (!walk->problem)
		walk->at = skip_filler(end);
	if (tokener)
		json_tokener_free(tokener);
}

/* Step over a member's name and a scalar, or into a container. */
static void visit(struct walk *walk)
{
	struct level *level = walk->depth ? &walk->levels[walk->depth - 1] : NULL;
	const char *start = walk->at;
	size_t size;

	if (level && level->is_object)
		read_name(walk, level);
	else if (level)
		snprintf(walk->path + level->path_size, sizeof(walk->path) - level->path_size,
			 "[%zu]", level->index++);
	size = strlen(walk->path);
	if (!level ||
	    (strncmp(walk->wanted, walk->path, size) == 0 && strchr(".[", walk->wanted[size])))
		walk->found = start;
	if (walk->problem || !*walk->at)
		return;
	if ((*walk->at == '{' || *walk->at == '[') && walk->depth <= MAX_DEPTH) {
		bool is_object = *walk->at++ == '{';

		walk->levels[walk->depth++] =
			(struct level){ is_object, 0, size,
					is_object ? json_object_new_object() : NULL };
	} else {
		const char *end = skip_scalar(walk->at);

		walk->problem = check_scalar(walk->at, end);
		walk->at = end;
	}
}

static void walk_text(struct walk *walk)
{
	while (!walk->problem && *(walk->at = skip_filler(walk->at))) {
		if (walk->depth && (*walk->at == '}' || *walk->at == ']')) {
			json_object_put(walk->levels[--walk->depth].names);
			walk->at++;
		} else {
			visit(walk);
		}
	}
	while (walk->depth)
		json_object_put(walk->levels[--walk->depth].names);
}

unsigned int parse_find_line(const char *text, const char *field)
{
	struct walk walk = { .at = text, .wanted = field, .found = text };

	walk_text(&walk);
	return line_at(text, walk.found);
}

/* The json-c of Debian 13 refuses valid characters when it is asked to check this. */
static int check_encoding(const char *text, size_t size, struct fault *fault)
{
	uint32_t character;

	for (size_t at = 0, length; at < size; at += length) {
		length = text[at] ? text_next_character(text + at, &character) : 1;
		if (!length) {
			fault_set(fault, NULL, "this is not valid JSON: invalid utf-8 string");
			fault->line = line_at(text, text + at);
			return REFUSED;
		}
	}
	return 0;
}

static int check_syntax(const char *text, size_t size, int flags, json_object **value,
			struct fault *fault)
{
	json_tokener *tokener = size < INT_MAX ? json_tokener_new_ex(MAX_DEPTH) : NULL;
	enum json_tokener_error error;
	size_t end;

	if (!tokener)
		return fault_set(fault, NULL, "out of memory");
	json_tokener_set_flags(tokener, flags);
	*value = json_tokener_parse_ex(tokener, text, (int)size + 1);
	error = json_tokener_get_error(tokener);
	end = json_tokener_get_parse_end(tokener);
	json_tokener_free(tokener);
	if (error == json_tokener_success && end >= size)
		return 0;
	fault_set(fault, NULL, "this is not valid JSON: %s",
		  error == json_tokener_success ? "more follows its end" :
						  json_tokener_error_desc(error));
	fault->line = line_at(text, text + (end < size ? end : size));
	return REFUSED;
}

/* Debian 13's strict mode takes bytes beyond ASCII for controls, so it sees none of them. */
static int check_strictly(const char *text, size_t size, struct fault *fault)
{
	auto_json json_object *unused = NULL;
	char *copy = calloc(size + 1, 1);
	int ret;

	if (!copy)
		return fault_set(fault, NULL, "out of memory");
	memcpy(copy, text, size);
	for (size_t i = 0; i < size; i++) {
		if ((unsigned char)copy[i] >= 0x80)
			copy[i] = '?';
	}
	ret = check_syntax(copy, size, JSON_TOKENER_STRICT, &unused, fault);
	free(copy);
	return ret;
}

int parse_json(const char *text, size_t size, enum json_dialect dialect, json_object **value,
	       struct fault *fault)
{
	struct walk walk = { .at = text, .wanted = "" };

	*value = NULL;
	if (check_encoding(text, size, fault) == 0 &&
	    (dialect != JSON_STRICT || check_strictly(text, size, fault) == 0) &&
	    check_syntax(text, size, 0, value, fault) == 0) {
		walk_text(&walk);
		if (!walk.problem)
			return 0;
		fault_set(fault, *walk.path ? walk.path : NULL, "%s", walk.problem);
		fault->line = line_at(text, walk.at);
	}
	json_object_put(*value);
	*value = NULL;
	return REFUSED;
}
