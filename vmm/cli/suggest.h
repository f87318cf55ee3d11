/* SPDX-License-Identifier: Apache-2.0 */
/* Guessing what a mistyped name was meant to be. */
#ifndef VMM_CLI_SUGGEST_H
#define VMM_CLI_SUGGEST_H

#include <stddef.h>

struct suggestion {
	char text[96];
	size_t merit;
};

/* "did you mean PREFIXNAME? " for the name that is likeliest, or "" if none is close. */
struct suggestion did_you_mean(const char *typed, const char *prefix,
			       const char *(*name_at)(size_t index));
/* The same, a name at a time. @suggestion starts zeroed. */
void suggestion_consider(struct suggestion *suggestion, const char *typed, const char *prefix,
			 const char *name);

#endif
