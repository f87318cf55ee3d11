/* SPDX-License-Identifier: Apache-2.0 */
/* Names come from the guest, and may be any bytes. */
#ifndef VMM_PROFILER_TEXT_H
#define VMM_PROFILER_TEXT_H

#include "base/text.h"
#include "vmm/profiler/recording.h"

struct text {
	char text[MAX_NAME + 1];
};

/*
 * @name as valid UTF-8 that cannot drive a terminal, reorder a line or split a folded stack. What
 * would is written as \xNN. It is cut between two characters if it has more than @max_size bytes.
 */
static inline struct text as_short_text(const char *name, size_t max_size)
{
	struct text result;

	result.text[0] = '\0';
	text_escape(result.text, max_size + 1, name, ";");
	return result;
}

static inline struct text as_text(const char *name)
{
	return as_short_text(name, MAX_NAME);
}

#endif
