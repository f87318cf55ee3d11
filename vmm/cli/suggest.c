// SPDX-License-Identifier: Apache-2.0
/* "Did you mean", for a mistyped option or command. */
#include "vmm/cli/suggest.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define MAX_WORD 32

static size_t least(size_t a, size_t b)
{
	return a < b ? a : b;
}

/* How many letters to add, drop, change or swap with their neighbour. */
static size_t distance(const char *a, const char *b)
{
	size_t rows = strnlen(a, MAX_WORD), columns = strnlen(b, MAX_WORD);
	size_t cost[MAX_WORD + 1][MAX_WORD + 1];

	for (size_t i = 0; i <= rows; i++) {
		for (size_t j = 0; j <= columns; j++) {
			if (!i || !j) {
				cost[i][j] = i + j;
				continue;
			}
			cost[i][j] = least(least(cost[i - 1][j], cost[i][j - 1]) + 1,
					   cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				cost[i][j] = least(cost[i][j], cost[i - 2][j - 2] + 1);
		}
	}
	return cost[rows][columns];
}

/* What other monitors call our options */
static bool is_synonym(const char *word, const char *name)
{
	static const char *const pairs[][2] = {
		{ "smp", "cpus" },	   { "vcpus", "cpus" },	       { "m", "memory" },
		{ "ram", "memory" },	   { "boot-args", "cmdline" }, { "params", "append" },
		{ "initramfs", "initrd" }, { "drive", "disk" },	       { "volume", "share" },
		{ "serial", "console" },
	};

	for (size_t i = 0; i < sizeof(pairs) / sizeof(pairs[0]); i++) {
		if (strcmp(word, pairs[i][0]) == 0 && strcmp(name, pairs[i][1]) == 0)
			return true;
	}
	return false;
}

/* Lower is likelier, and SIZE_MAX is too far off to mention. */
static size_t score(const char *word, const char *name)
{
	size_t edits = distance(word, name), length = strlen(word),
	       shared = least(length, strlen(name));

	if (is_synonym(word, name))
		return 0;
	/* A word that is cut short is likelier than a wrong letter. */
	if (edits && length >= 3 && strncmp(word, name, length) == 0)
		return 1;
	if (edits <= (length + 1) / 3)
		return 2 * edits;
	return shared >= 3 && strncmp(word, name, shared) == 0 ? 3 : SIZE_MAX;
}

void suggestion_consider(struct suggestion *suggestion, const char *typed, const char *prefix,
			 const char *name)
{
	char word[MAX_WORD + 1] = "";
	size_t merit;

	typed += strspn(typed, "-");
	for (size_t i = 0; i < MAX_WORD && typed[i] && typed[i] != '='; i++)
		word[i] = (char)tolower((unsigned char)typed[i]);
	merit = SIZE_MAX - score(word, name);
	if (merit > suggestion->merit) {
		suggestion->merit = merit;
		snprintf(suggestion->text, sizeof(suggestion->text), "did you mean %s%s? ", prefix,
			 name);
	}
}

struct suggestion did_you_mean(const char *typed, const char *prefix,
			       const char *(*name_at)(size_t index))
{
	struct suggestion suggestion = { "" };

	for (size_t i = 0; name_at(i); i++)
		suggestion_consider(&suggestion, typed, prefix, name_at(i));
	return suggestion;
}
