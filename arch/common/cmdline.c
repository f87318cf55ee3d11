// SPDX-License-Identifier: Apache-2.0
#include "arch/common/cmdline.h"

#include <ctype.h>

/* Move *@at to the next word, and return its length. It is 0 where the kernel's part ends. */
static size_t find_word(const char **at)
{
	bool quoted = false;
	size_t length = 0;

	while (isspace((unsigned char)**at))
		++*at;
	for (; (*at)[length] && (quoted || !isspace((unsigned char)(*at)[length])); length++)
		quoted ^= (*at)[length] == '"';
	return length == 2 && !strncmp(*at, "--", 2) ? 0 : length;
}

size_t cmdline_kernel_length(const char *line)
{
	const char *start = line ?: "", *at = start;

	for (size_t length; (length = find_word(&at));)
		at += length;
	return (size_t)(at - start);
}

bool cmdline_has(const char *line, const char *word)
{
	const char *at = line ?: "";
	size_t wanted = strlen(word);

	for (size_t length; (length = find_word(&at)); at += length) {
		size_t quote = *at == '"';

		if (!strncmp(at + quote, word, wanted) &&
		    (word[wanted - 1] == '=' || length == wanted + 2 * quote))
			return true;
	}
	return false;
}

const char *cmdline_next_value(const char *line, const char *key, size_t *size)
{
	const char *at = line ?: "";

	for (size_t length; (length = find_word(&at)); at += length) {
		const char *start = at + (*at == '"'), *end = at + length;

		if (strncmp(start, key, strlen(key)) != 0)
			continue;
		start += strlen(key);
		start += start < end && *start == '"';
		*size = (size_t)(end - start) - (start < end && end[-1] == '"');
		return start;
	}
	return NULL;
}
