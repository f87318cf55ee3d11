// SPDX-License-Identifier: Apache-2.0
/* The HTTP adapter gives the same message however its bytes are cut up, and keeps its limits. */
#include "vmm/cli/http/http.h"

#include <stdio.h>

#include "unit.h"

static struct http_message message;

static int tear_down(void **state)
{
	http_reset(&message);
	return 0;
}

static size_t read_in_pieces(const char *text, size_t piece)
{
	size_t size = strlen(text), used = 0;

	http_reset(&message);
	message.max_target = 16;
	message.max_body = 8;
	while (used < size && message.progress <= HTTP_PARTIAL)
		used += http_read(&message, text + used, min_u64(piece, size - used));
	return used;
}

static void a_request_is_the_same_in_any_pieces(void **state)
{
	static const char text[] = "PUT /a/b HTTP/1.1\r\nEmpty:\r\nname: old\r\nNAME:  a: b \t\r\n"
				   "Expect: 100-Continue\r\nTransfer-Encoding: chunked\r\n\r\n"
				   "2\r\nab\r\n3;x=y\r\ncde\r\n0\r\nName: late\r\n\r\nGET";

	for (size_t piece = 1; piece <= sizeof(text); piece++) {
		assert_int_equal(read_in_pieces(text, piece), strlen(text) - strlen("GET"));
		assert_int_equal(message.progress, HTTP_COMPLETE);
		assert_string_equal(message.method, "PUT");
		assert_string_equal(message.target, "/a/b");
		assert_string_equal(message.body, "abcde");
		assert_string_equal(http_header(&message, "Name"), "a: b");
		assert_string_equal(http_header(&message, "empty"), "");
		assert_null(http_header(&message, "Nam"));
		assert_true(message.keep_alive && message.wants_continue);
	}
}

static void an_offer_to_change_protocols_is_ignored(void **state)
{
	read_in_pieces("PUT / HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n"
		       "Content-Length: 2\r\n\r\n{}",
		       100);
	assert_int_equal(message.progress, HTTP_COMPLETE);
	assert_string_equal(message.body, "{}");
}

static void what_is_wrong_is_named(void **state)
{
	static const char *const cases[][2] = {
		{ "GET /0123456789abcdef HTTP/1.1\r\n\r\n", "limit of 16" },
		{ "PUT / HTTP/1.1\r\nContent-Length: 9\r\n\r\n", "limit of 8" },
		{ "PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n9\r\n123456789",
		  "limit of 8" },
		{ "GET / HTTP/2.0\r\n\r\n", "HTTP/1.1" },
		{ "GET / HTTP/1.1\r\nA: b\rC: d\r\n\r\n", "not valid HTTP" },
		{ "PUT / HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n",
		  "not valid HTTP" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		for (size_t piece = 1; piece < 200; piece += 99) {
			read_in_pieces(cases[i][0], piece);
			assert_int_equal(message.progress, HTTP_MALFORMED);
			assert_contains(message.problem, cases[i][1]);
		}
	}
}

static void the_head_may_be_as_long_as_its_limit(void **state)
{
	static const char format[] = "PUT / HTTP/1.1\r\nContent-Length: 2\r\nA: %0*d\r\n\r\n%s";
	int room = HTTP_MAX_HEAD - snprintf(NULL, 0, format, 1, 0, "") + 1;
	char text[2 * HTTP_MAX_HEAD];

	snprintf(text, sizeof(text), format, room, 0, "{}");
	read_in_pieces(text, sizeof(text));
	assert_int_equal(message.progress, HTTP_COMPLETE);
	snprintf(text, sizeof(text), format, room + 1, 0, "{}");
	read_in_pieces(text, sizeof(text));
	assert_contains(message.problem, "limit of 8192");
}

static void a_reply_reads_as_it_was_written(void **state)
{
	message.is_reply = true;
	read_in_pieces(http_reply_head(HTTP_NOT_FOUND, "a/b", 1, false, "C: d\r\n").text, 7);
	assert_int_equal(message.progress, HTTP_PARTIAL);
	assert_int_equal(http_read(&message, "xy", 2), 1);
	assert_int_equal(message.status, HTTP_NOT_FOUND);
	assert_string_equal(http_header(&message, "Content-Type"), "a/b");
	assert_string_equal(http_header(&message, "C"), "d");
	assert_false(message.keep_alive);
	read_in_pieces(http_reply_head(HTTP_NO_CONTENT, NULL, 0, true, "").text, 7);
	assert_true(message.progress == HTTP_COMPLETE && message.keep_alive && !message.body);
	message.is_reply = false;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_request_is_the_same_in_any_pieces),
		cmocka_unit_test(an_offer_to_change_protocols_is_ignored),
		cmocka_unit_test(what_is_wrong_is_named),
		cmocka_unit_test(the_head_may_be_as_long_as_its_limit),
		cmocka_unit_test(a_reply_reads_as_it_was_written),
	};

	return cmocka_run_group_tests(tests, NULL, tear_down);
}
