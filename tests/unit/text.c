// SPDX-License-Identifier: Apache-2.0
/* Reading text as people save it, and showing text that a guest has chosen. */
#include "base/text.h"

#include <stdio.h>
#include <sys/mman.h>

#include "unit.h"

#define BYTES(literal) (literal), sizeof(literal) - 1

static struct error err;

/* A NULL @expected stands for bytes that are not text. */
static void assert_decoded(const char *bytes, size_t size, const char *expected)
{
	auto_free char *text = NULL;

	assert_int_equal(text_decode(&text, bytes, size, &err), expected ? 0 : -EILSEQ);
	if (expected)
		assert_string_equal(text, expected);
}

static void every_encoding_and_line_end_gives_the_same(void **state)
{
	const char *expected = "\né\n日😀\n";

	assert_decoded(BYTES("\xef\xbb\xbf\r\né\r日😀\n"), expected);
	assert_decoded(BYTES("\xff\xfe\r\0\n\0\xe9\0\n\0\xe5\x65\x3d\xd8\0\xde\r\0"), expected);
	assert_decoded(BYTES("\xfe\xff\0\n\0\xe9\0\r\x65\xe5\xd8\x3d\xde\0\0\n"), expected);
	assert_decoded(BYTES("\xff\xfe"), "");
	assert_decoded(NULL, 0, "");
}

static void what_is_not_text_is_refused(void **state)
{
	assert_decoded(BYTES("x\0y\0"), NULL);
	assert_decoded(BYTES("\xff\xfex\0y"), NULL);
	assert_decoded(BYTES("\xff\xfe\x3d\xd8"), NULL);
	assert_decoded(BYTES("\xff\xfe\0\xdex\0"), NULL);
	assert_decoded(BYTES("\xff\xfe\0\0x\0\0\0"), NULL); /* UTF-32 */
}

static void a_file_may_be_as_large_as_its_limit(void **state)
{
	auto_close int fd = memfd_create("text", 0);
	char *text;

	require(dprintf(fd, "%010000d", 0) == 10000);
	require(text_read_fd(&text, fd, 10000, &err) == 0);
	assert_int_equal(strlen(text), 10000);
	free(text);
	assert_int_equal(text_read_fd(&text, fd, 9999, &err), -EFBIG);
	assert_int_equal(text_read(&text, "/dev/zero", 9999, &err), -EFBIG);
	assert_string_equal(err.text, "/dev/zero: it is larger than the limit of 9999 bytes");
	assert_int_equal(text_read(&text, "/", 9999, &err), -EISDIR);
}

static void no_control_survives_escaping(void **state)
{
	char out[32], expected[32];

	for (unsigned int c = 1; c < 0xa0; c++) {
		if (c >= ' ' && c < 0x7f)
			continue;
		text_escape(out, sizeof(out), (char[]){ 'x', (char)c, '\0' }, "");
		snprintf(expected, sizeof(expected), "x\\x%02x", c);
		assert_string_equal(out, expected);
		text_escape(out, sizeof(out), (char[]){ '\xc2', (char)c, '\0' }, "");
		snprintf(expected, sizeof(expected), "\\xc2\\x%02x", c);
		assert_string_equal(out, expected);
	}
	text_escape(out, sizeof(out), "\xe0\x82\x9b", ""); /* CSI, spelled too long */
	assert_string_equal(out, "\\xe0\\x82\\x9b");
	assert_int_equal(text_escape(out, 9, "größe\n", ""), strlen("größe"));
	assert_string_equal(out, "größe");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_encoding_and_line_end_gives_the_same),
		cmocka_unit_test(what_is_not_text_is_refused),
		cmocka_unit_test(a_file_may_be_as_large_as_its_limit),
		cmocka_unit_test(no_control_survives_escaping),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
