/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Structs that are filled from text. A table of keys describes the members of one struct: the
 * options of a VM, or the settings of a device. Text is parsed once, when a key is set.
 *
 * Every comma list has the same grammar:
 *
 *	[NAME[,--],]KEY[=VALUE],KEY[=VALUE]...
 *
 * Keys ignore case and surrounding blanks. A switch is true without a value. Only some lists begin
 * with a NAME, which is a path and so may contain commas; ",--" says exactly where it ends.
 */
#ifndef BASE_KEYS_H
#define BASE_KEYS_H

#include "base/error.h"

struct key;
struct key_printer;

/* values.h has the common types. All but @parse may be missing. */
struct value_type {
	size_t size;
	/* On failure @member is as it was. */
	int (*parse)(const struct key *key, void *member, const char *text, struct error *err);
	/* Call key_print() with each text that @parse needs to give an empty member this value. */
	void (*print)(const struct key *key, const void *member, struct key_printer *printer);
	uint64_t (*number)(const void *member);
	/* Give @member its own copy of what it points to. Without memory, empty it and fail. */
	bool (*duplicate)(void *member);
	void (*free)(void *member);
};

enum key_flag {
	KEY_SAVED = 1 << 0,   /* a snapshot keeps it */
	KEY_SHAPES = 1 << 1,  /* it shapes the machine, so a restore refuses another value */
	KEY_BOOTS = 1 << 2,   /* the guest read it when it booted, so a restore ignores another */
	KEY_LIVE = 1 << 3,    /* it can change while the guest runs */
	KEY_IMPLIES = 1 << 4, /* unless it is set to 0, the guest gets the device that it is for */
	KEY_READS = 1 << 5,   /* it is the path of something that the VM reads */
	KEY_WRITES = 1 << 6,  /* it is the path of something that the VM writes */
	KEY_IS_DIRECTORY = 1 << 7, /* that path is a directory's */
	KEY_IS_SOCKET = 1 << 8,	   /* that path is a socket's */
	KEY_OUTPUT = 1 << 9,	   /* that path may be "-", for standard output */
};

/* A table ends with a key whose name is NULL. */
struct key {
	const char *name;
	/* What its value looks like. NULL for a switch, and in [] if it may be left out. */
	const char *argument;
	const struct value_type *type;
	size_t offset;
	unsigned int flags;
	const char *fallback; /* the default, or NULL for zeroes */
	uint64_t min, max;    /* of a count or a size */
	/* A key with a help text is an option. It is called @option, or @name without that. */
	const char *option, *topic, *help;
};

static inline bool key_needs_value(const struct key *key)
{
	return key->argument && key->argument[0] != '[';
}

/* The key that is called @name, whatever its case and surrounding blanks, or NULL. */
const struct key *keys_find(const struct key *keys, const char *name);
/* Give a zeroed struct its defaults. This allocates nothing. */
void keys_init(const struct key *keys, void *values);
/* Finish a copy that was made byte by byte. Even after a failure it is safe to free. */
int keys_duplicate(const struct key *keys, void *values, struct error *err);
void keys_free(const struct key *keys, void *values);

/* Parse @text, which is "true" if it is NULL. On failure @values is as it was. */
int key_set(const struct key *key, void *values, const char *text, struct error *err);
/* Replace one member of @to with a copy of that of @from. */
int key_copy(const struct key *key, void *to, const void *from, struct error *err);
/* Exchange one member between two structs. This cannot fail. */
void key_swap(const struct key *key, void *first, void *second);
/* Only for a key whose type has a number. */
uint64_t key_number(const struct key *key, const void *values);
/* The path of a key with KEY_READS or KEY_WRITES. NULL if it names none, or has neither flag. */
const char *key_path(const struct key *key, const void *values);

struct key_printer {
	int (*add)(struct key_printer *printer, const char *text);
	const struct key *key; /* that is being printed */
	int error;	       /* the first one */
};

void key_print(struct key_printer *printer, const char *fmt, ...) printf_like(2, 3);
/* Print the values of the keys that have KEY_SAVED. Returns printer->error. */
int keys_print_saved(const struct key *keys, const void *values, struct key_printer *printer);

/* Find the key @name, and check that @value, which may be NULL, is there if it has to be. */
int keys_lookup(const struct key *keys, const char *name, const char *value, const struct key **key,
		struct error *err);

/* Find the key @name in the same way, and set it. */
int keys_set(const struct key *keys, void *values, const char *name, const char *value,
	     struct error *err);

typedef int list_item_fn(void *opaque, const char *name, const char *value, struct error *err);

/* Call @take for each KEY[=VALUE] of @list, with NULL for no value. Empty items are skipped. */
int list_parse(const char *list, list_item_fn *take, void *opaque, struct error *err);
/*
 * The length of the NAME at the start of @list. The keys begin at *@rest. From the right, all that
 * can be one of @keys is, each member once, unless only a longer name satisfies @exists. That may
 * be NULL. Returns -ENOMEM without memory.
 */
ssize_t list_find_name(const char *list, const struct key *keys, bool (*exists)(const char *name),
		       const char **rest);

#endif
