/* SPDX-License-Identifier: Apache-2.0 */
/* Text: reading it from a file that a person has saved, and making it safe to show. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include "base/error.h"

/*
 * Read all of @path, which may be a pipe, into a string that the caller frees. The file is UTF-8,
 * or UTF-16 with a byte order mark, and may have any line ends. The string is UTF-8 with no mark,
 * and its lines end with "\n".
 *
 * Returns -EFBIG for more than @max_size bytes, -EILSEQ if they are not text, or another -errno.
 */
int text_read(char **text, const char *path, size_t max_size, struct error *err);
/*
 * The same for a file that is open. A regular file is read from its start, and its offset stays, so
 * threads can share it. The message calls the file "it".
 */
int text_read_fd(char **text, int fd, size_t max_size, struct error *err);
/* The same for bytes that are in memory already. */
int text_decode(char **text, const void *bytes, size_t size, struct error *err);

/* How many bytes the first character of @text has, or 0 if that is not UTF-8. Sets @character. */
size_t text_next_character(const char *text, uint32_t *character);
/* False for what can drive a terminal, or break or reorder a line. */
bool text_is_printable(uint32_t character);

/* The room that text_escape() needs, at most, for a string in an array of @size bytes. */
#define TEXT_ESCAPED_SIZE(size) (4 * (size))

/*
 * Copy @text to @out, with \xNN for each byte that is not UTF-8, is part of a character that is
 * not printable, or is in @also. What does not fit in @size bytes is cut between two characters.
 * Returns the length of the result.
 */
size_t text_escape(char *out, size_t size, const char *text, const char *also);

#endif
