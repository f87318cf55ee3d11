// SPDX-License-Identifier: Apache-2.0
/*
 * The C library cannot do these conversions for us. Its iconv() loads a module for UTF-16 and its
 * mbrtowc() a locale for UTF-8, and neither is there in a jail, a static build or the sandbox.
 */
#include "base/text.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#define UTF8_MARK      "\xef\xbb\xbf"
#define HIGH_SURROGATE 0xd800U
#define LOW_SURROGATE  0xdc00U
#define LAST_SURROGATE 0xdfffU
#define FIRST_OF_PAIRS 0x10000U
#define LAST_CHARACTER 0x10ffffU
#define ESCAPE_SIZE    4

/* The first character that takes this many bytes of UTF-8 */
static const uint32_t first_of_size[] = { [2] = 0x80, [3] = 0x800, [4] = FIRST_OF_PAIRS };

static bool is_surrogate(uint32_t c)
{
	return c >= HIGH_SURROGATE && c <= LAST_SURROGATE;
}

static char *put_character(char *out, uint32_t c)
{
	unsigned int size = 1;

	while (size < 4 && c >= first_of_size[size + 1])
		size++;
	for (unsigned int i = size - 1; i > 0; i--, c >>= 6)
		out[i] = (char)(0x80 | (c & 0x3f));
	out[0] = (char)(size == 1 ? c : 0xff00U >> size | c);
	return out + size;
}

static uint32_t utf16_unit(const uint8_t *at, bool big_endian)
{
	return at[big_endian] | (uint32_t)at[!big_endian] << 8;
}

/* @bytes start with the mark. Returns the end of the UTF-8, or NULL if they are not UTF-16. */
static char *from_utf16(char *out, const uint8_t *bytes, size_t size)
{
	bool big_endian = bytes[0] == 0xfe;

	if (size % 2)
		return NULL;
	for (size_t i = 2; i < size; i += 2) {
		uint32_t c = utf16_unit(bytes + i, big_endian);
		uint32_t next = i + 2 < size ? utf16_unit(bytes + i + 2, big_endian) : 0;

		if (is_surrogate(c)) {
			if (c >= LOW_SURROGATE || next < LOW_SURROGATE || next > LAST_SURROGATE)
				return NULL;
			c = FIRST_OF_PAIRS + ((c - HIGH_SURROGATE) << 10 | (next - LOW_SURROGATE));
			i += 2;
		}
		out = put_character(out, c);
	}
	return out;
}

static void unify_line_ends(char *text)
{
	char *out = strchrnul(text, '\r');

	for (const char *in = out; *in; in++) {
		if (in[0] != '\r')
			*out++ = *in;
		else if (in[1] != '\n')
			*out++ = '\n';
	}
	*out = '\0';
}

static bool starts_with(const void *bytes, size_t size, const char *mark)
{
	return size >= strlen(mark) && memcmp(bytes, mark, strlen(mark)) == 0;
}

int text_decode(char **text, const void *bytes, size_t size, struct error *err)
{
	bool is_utf16 =
		starts_with(bytes, size, "\xff\xfe") || starts_with(bytes, size, "\xfe\xff");
	size_t mark = starts_with(bytes, size, UTF8_MARK) ? strlen(UTF8_MARK) : 0;
	char *start = malloc((is_utf16 ? size / 2 * 3 : size) + 1), *end = start;

	*text = NULL;
	if (!start)
		return error_no_memory(err);
	if (is_utf16)
		end = from_utf16(start, bytes, size);
	else if (size)
		end = mempcpy(start, (const char *)bytes + mark, size - mark);
	if (!end || memchr(start, '\0', (size_t)(end - start))) {
		free(start);
		return error_set(err, -EILSEQ,
				 "it is not text in UTF-8, or in UTF-16 with a byte order mark\n"
				 "save it as UTF-8");
	}
	*end = '\0';
	unify_line_ends(start);
	*text = start;
	return 0;
}

static int too_large(size_t max_size, struct error *err)
{
	return error_set(err, -EFBIG, "it is larger than the limit of %zu bytes", max_size);
}

int text_read_fd(char **text, int fd, size_t max_size, struct error *err)
{
	auto_free char *bytes = NULL;
	size_t size = 0, capacity = 0;
	struct stat file;
	ssize_t got;

	*text = NULL;
	if (fstat(fd, &file) < 0)
		return error_errno(err, "cannot read it");
	if (S_ISREG(file.st_mode) && (uint64_t)file.st_size > max_size)
		return too_large(max_size, err);
	do {
		if (size == capacity) {
			char *larger;

			capacity = min_u64(max_u64(2 * capacity, 4 * KiB), max_size + 1);
			larger = realloc(bytes, capacity);
			if (!larger)
				return error_no_memory(err);
			bytes = larger;
		}
		got = TEMP_FAILURE_RETRY(
			S_ISREG(file.st_mode) ?
				pread(fd, bytes + size, capacity - size, (off_t)size) :
				read(fd, bytes + size, capacity - size));
		if (got < 0)
			return error_errno(err, "cannot read it");
		size += (size_t)got;
	} while (got && size <= max_size);
	return got ? too_large(max_size, err) : text_decode(text, bytes, size, err);
}

int text_read(char **text, const char *path, size_t max_size, struct error *err)
{
	auto_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	int ret;

	*text = NULL;
	if (fd < 0)
		return error_errno(err, "cannot read %s", path);
	ret = text_read_fd(text, fd, max_size, err);
	return ret < 0 ? error_wrap(err, ret, "%s", path) : 0;
}

size_t text_next_character(const char *text, uint32_t *character)
{
	const uint8_t *bytes = (const uint8_t *)text;
	size_t size = (size_t)__builtin_clz(~((uint32_t)bytes[0] << 24));
	uint32_t c = bytes[0] & (0x7fU >> size);

	*character = c;
	if (size == 0)
		return 1;
	if (size == 1 || size > 4)
		return 0;
	for (size_t i = 1; i < size; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		c = c << 6 | (bytes[i] & 0x3f);
	}
	*character = c;
	return c >= first_of_size[size] && c <= LAST_CHARACTER && !is_surrogate(c) ? size : 0;
}

bool text_is_printable(uint32_t c)
{
	bool control = c < 0x20 || (c >= 0x7f && c < 0xa0);
	bool separator_or_bidi = (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);

	return !control && !separator_or_bidi;
}

size_t text_escape(char *out, size_t size, const char *text, const char *also)
{
	size_t used = 0;

	while (*text) {
		uint32_t c;
		size_t length = text_next_character(text, &c);
		bool stays = length && text_is_printable(c) && !strchr(also, *text);

		if (used + (stays ? length : ESCAPE_SIZE) >= size)
			break;
		if (stays)
			memcpy(out + used, text, length);
		else
			snprintf(out + used, ESCAPE_SIZE + 1, "\\x%02x", (unsigned char)*text);
		used += stays ? length : ESCAPE_SIZE;
		text += stays ? length : 1;
	}
	out[used] = '\0';
	return used;
}
