/* SPDX-License-Identifier: Apache-2.0 */
/* The common types of keys, each with the C type of its member. */
#ifndef BASE_VALUES_H
#define BASE_VALUES_H

#include "base/keys.h"

struct string_list {
	char **items;
	size_t count;
};

extern const struct value_type switch_type;    /* bool */
extern const struct value_type negation_type;  /* bool, which it sets to the opposite */
extern const struct value_type count_type;     /* uint64_t, from key->min to key->max */
extern const struct value_type size_type;      /* the same in bytes */
extern const struct value_type mebibytes_type; /* the same, but a bare number is MiB */
extern const struct value_type duration_type;  /* uint64_t, in nanoseconds */
extern const struct value_type choice_type;    /* an enum: a place in key->argument, "a|b|c" */
extern const struct value_type cpu_list_type;  /* cpu_set_t */
extern const struct value_type text_type;      /* char *, which may be empty */
extern const struct value_type name_type;      /* char *, which may not: a path, for example */
extern const struct value_type words_type;     /* char *; each value is added after a blank */
extern const struct value_type names_type;     /* struct string_list; each value is added */

/* The parts of those types, from which others can be made. */
uint64_t value_number_bool(const void *member);
uint64_t value_number_enum(const void *member);
uint64_t value_number_u64(const void *member);
void value_print_switch(const struct key *key, const void *member, struct key_printer *printer);
void value_print_size(const struct key *key, const void *member, struct key_printer *printer);
void value_print_text(const struct key *key, const void *member, struct key_printer *printer);
bool value_duplicate_text(void *member);
bool value_duplicate_list(void *member);
void value_free_list(void *member);

/* A type for a char *, whose function @checked ends in text_type.parse(). */
#define TEXT_TYPE(checked)                                                             \
	{                                                                              \
		.size = sizeof(char *), .parse = (checked), .print = value_print_text, \
		.duplicate = value_duplicate_text, .free = free_indirect               \
	}

/* Add a copy of @text. */
int string_list_add(struct string_list *list, const char *text, struct error *err);

#endif
