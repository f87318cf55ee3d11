// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/text.h"

#include <stdio.h>
#include <string.h>

#define ESCAPE_SIZE 4

static bool is_harmless(uint32_t c)
{
	bool control = c < 0x20 || (c >= 0x7f && c < 0xa0);
	bool separator_or_bidi = (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
	bool not_a_character = (c >= 0xd800 && c <= 0xdfff) || c > 0x10ffff;

	return !control && !separator_or_bidi && !not_a_character && c != ';';
}

/* The size of the character at @bytes if it may stay, or 0. The C library would need a locale. */
static size_t harmless_size(const uint8_t *bytes)
{
	static const uint32_t least[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	size_t size = (size_t)__builtin_clz(~((uint32_t)bytes[0] << 24));
	uint32_t c = bytes[0] & (0x7fU >> size);

	if (size == 0)
		return is_harmless(c);
	if (size == 1 || size > 4)
		return 0;
	for (size_t i = 1; i < size; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		c = c << 6 | (bytes[i] & 0x3f);
	}
	return c >= least[size] && is_harmless(c) ? size : 0;
}

struct text as_short_text(const char *name, size_t max_size)
{
	const uint8_t *next = (const uint8_t *)name;
	struct text result = { "" };
	size_t used = 0;

	while (*next) {
		size_t size = harmless_size(next);

		if (used + (size ?: ESCAPE_SIZE) > max_size)
			break;
		if (size)
			memcpy(result.text + used, next, size);
		else
			snprintf(result.text + used, ESCAPE_SIZE + 1, "\\x%02x", *next);
		used += size ?: ESCAPE_SIZE;
		next += size ?: 1;
	}
	return result;
}
