// SPDX-License-Identifier: Apache-2.0
#include "base/values.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/units.h"

uint64_t value_number_bool(const void *member)
{
	return *(const bool *)member;
}

uint64_t value_number_enum(const void *member)
{
	return *(const unsigned int *)member;
}

uint64_t value_number_u64(const void *member)
{
	return *(const uint64_t *)member;
}

static int set_switch(const struct key *key, void *member, const char *text, struct error *err)
{
	return parse_bool(text, member, err);
}

void value_print_switch(const struct key *key, const void *member, struct key_printer *printer)
{
	key_print(printer, "%s", *(const bool *)member ? "true" : "false");
}

const struct value_type switch_type = { sizeof(bool), set_switch, value_print_switch,
					value_number_bool };

static int set_negation(const struct key *key, void *member, const char *text, struct error *err)
{
	bool value;
	int ret = parse_bool(text, &value, err);

	if (ret == 0)
		*(bool *)member = !value;
	return ret;
}

const struct value_type negation_type = { sizeof(bool), set_negation };

static int set_count(const struct key *key, void *member, const char *text, struct error *err)
{
	uint64_t count;
	int ret = parse_count(text, &count, err);

	if (ret < 0)
		return ret;
	if (count < key->min || count > key->max)
		return error_set(err, -ERANGE,
				 "%" PRIu64 " is not between %" PRIu64 " and %" PRIu64, count,
				 key->min, key->max);
	*(uint64_t *)member = count;
	return 0;
}

static void print_count(const struct key *key, const void *member, struct key_printer *printer)
{
	key_print(printer, "%" PRIu64, *(const uint64_t *)member);
}

const struct value_type count_type = { sizeof(uint64_t), set_count, print_count, value_number_u64 };

static int set_size(const struct key *key, uint64_t *member, const char *text, uint64_t bare_unit,
		    struct error *err)
{
	uint64_t size;
	int ret = parse_size(text, bare_unit, &size, err);

	if (ret < 0)
		return ret;
	if (size < key->min || size > key->max)
		return error_set(err, -ERANGE, "%s is not between %s and %s", size_text(size).text,
				 size_text(key->min).text, size_text(key->max).text);
	*member = size;
	return 0;
}

static int set_bytes(const struct key *key, void *member, const char *text, struct error *err)
{
	return set_size(key, member, text, 1, err);
}

static int set_mebibytes(const struct key *key, void *member, const char *text, struct error *err)
{
	return set_size(key, member, text, MiB, err);
}

/* There is always a unit, since a bare number may not be bytes. */
void value_print_size(const struct key *key, const void *member, struct key_printer *printer)
{
	uint64_t size = *(const uint64_t *)member;

	key_print(printer, "%s%s", size_text(size).text, size % KiB ? "B" : "");
}

const struct value_type size_type = { sizeof(uint64_t), set_bytes, value_print_size,
				      value_number_u64 };
const struct value_type mebibytes_type = { sizeof(uint64_t), set_mebibytes, value_print_size,
					   value_number_u64 };

static int set_duration(const struct key *key, void *member, const char *text, struct error *err)
{
	return parse_duration(text, member, err);
}

static void print_duration(const struct key *key, const void *member, struct key_printer *printer)
{
	key_print(printer, "%s", duration_text(*(const uint64_t *)member).text);
}

const struct value_type duration_type = { sizeof(uint64_t), set_duration, print_duration,
					  value_number_u64 };

/* The word at @index of "a|b|c", or an empty one past the last. */
static struct unit_text choice_at(const char *choices, unsigned int index)
{
	struct unit_text word;

	for (; index && *choices; choices++)
		index -= *choices == '|';
	snprintf(word.text, sizeof(word.text), "%.*s", (int)strcspn(choices, "|"), choices);
	return word;
}

static int set_choice(const struct key *key, void *member, const char *text, struct error *err)
{
	for (unsigned int index = 0; choice_at(key->argument, index).text[0]; index++) {
		if (text_is(text, choice_at(key->argument, index).text)) {
			*(unsigned int *)member = index;
			return 0;
		}
	}
	return error_set(err, -EINVAL, "'%.64s' is not one of %s", text, key->argument);
}

static void print_choice(const struct key *key, const void *member, struct key_printer *printer)
{
	key_print(printer, "%s", choice_at(key->argument, *(const unsigned int *)member).text);
}

const struct value_type choice_type = { sizeof(unsigned int), set_choice, print_choice,
					value_number_enum };

static int set_cpu_list(const struct key *key, void *member, const char *text, struct error *err)
{
	return parse_cpu_list(text, member, err);
}

const struct value_type cpu_list_type = { sizeof(cpu_set_t), set_cpu_list };

static int replace_text(char **member, char *text, struct error *err)
{
	if (!text)
		return error_no_memory(err);
	free(*member);
	*member = text;
	return 0;
}

static int set_text(const struct key *key, void *member, const char *text, struct error *err)
{
	return replace_text(member, strdup(text), err);
}

static int set_name(const struct key *key, void *member, const char *text, struct error *err)
{
	if (!*text)
		return error_set(err, -EINVAL, "the name is empty");
	return set_text(key, member, text, err);
}

static int add_words(const struct key *key, void *member, const char *text, struct error *err)
{
	const char *before = *(char **)member;
	char *joined;

	if (asprintf(&joined, "%s%s%s", before ?: "", before ? " " : "", text) < 0)
		return error_no_memory(err);
	return replace_text(member, joined, err);
}

void value_print_text(const struct key *key, const void *member, struct key_printer *printer)
{
	const char *text = *(const char *const *)member;

	if (text)
		key_print(printer, "%s", text);
}

bool value_duplicate_text(void *member)
{
	char **text = member;

	if (!*text)
		return true;
	*text = strdup(*text);
	return *text;
}

const struct value_type text_type = TEXT_TYPE(set_text);
const struct value_type name_type = TEXT_TYPE(set_name);
const struct value_type words_type = TEXT_TYPE(add_words);

int string_list_add(struct string_list *list, const char *text, struct error *err)
{
	char *copy = strdup(text);
	char **items = copy ? reallocarray(list->items, list->count + 1, sizeof(*items)) : NULL;

	if (!items) {
		free(copy);
		return error_no_memory(err);
	}
	items[list->count++] = copy;
	list->items = items;
	return 0;
}

static int add_name(const struct key *key, void *member, const char *text, struct error *err)
{
	if (!*text)
		return error_set(err, -EINVAL, "the value is empty");
	return string_list_add(member, text, err);
}

void value_free_list(void *member)
{
	struct string_list *list = member;

	while (list->count)
		free(list->items[--list->count]);
	free(list->items);
	list->items = NULL;
}

bool value_duplicate_list(void *member)
{
	struct string_list *list = member, original = *list;
	struct error unused;

	*list = (struct string_list){ 0 };
	for (size_t i = 0; i < original.count; i++) {
		if (string_list_add(list, original.items[i], &unused) < 0) {
			value_free_list(list);
			return false;
		}
	}
	return true;
}

const struct value_type names_type = { sizeof(struct string_list), add_name,
				       .duplicate = value_duplicate_list, .free = value_free_list };
