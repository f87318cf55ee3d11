/* SPDX-License-Identifier: Apache-2.0 */
/* Numbers, sizes, durations and CPU lists, as people type and read them. */
#ifndef BASE_UNITS_H
#define BASE_UNITS_H

#include <sched.h>

#include "base/error.h"

/* Each parser ignores case and surrounding blanks, and leaves its result alone on failure. */

/* Decimal digits. */
int parse_count(const char *text, uint64_t *count, struct error *err);
/* "512M", "512 MiB", "1.5g". Units are powers of 1024; a bare number counts @bare_unit bytes. */
int parse_size(const char *text, uint64_t bare_unit, uint64_t *bytes, struct error *err);
/* "500ms", "2s", "1.5 min", "1m30s". A bare number counts seconds. */
int parse_duration(const char *text, uint64_t *ns, struct error *err);
/* "true", "yes", "on", "1" and their opposites. */
int parse_bool(const char *text, bool *value, struct error *err);
/* "0-3,8", as in taskset -c and sysfs. */
int parse_cpu_list(const char *text, cpu_set_t *cpus, struct error *err);

/* Whether @text, without surrounding blanks and whatever its case, is @word. */
bool text_is(const char *text, const char *word);

/* Returned by value, so that size_text(n).text can be an argument. */
struct unit_text {
	char text[64];
};

/* The exact size in the largest unit that divides it, as parse_size() reads it: "2112K". */
struct unit_text size_text(uint64_t bytes);
/* The exact duration, as parse_duration() reads it: "1.500000000s". */
struct unit_text duration_text(uint64_t ns);
/* "0-3,8", cut short if it does not fit. */
struct unit_text cpu_list_text(const cpu_set_t *cpus);

#endif
