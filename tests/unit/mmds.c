// SPDX-License-Identifier: Apache-2.0
/* The metadata service: its data, its tokens, and its answers to a guest's requests. */
#include <errno.h>
#include <stdlib.h>

#include "unit.h"
#include "vmm.h"
#include "vmm/cli/mmds/service.h"

#define DATA \
	"{\"z\": {\"b\": \"x/y\\n\", \"a\": {}}, \"n\": 1.50, \"l\": [\"i\", null], \"a/b\": \"c\"}"
#define JSON  "Accept: application/json\r\n"
#define TTL   "X-metadata-token-ttl-seconds: "
#define TOKEN "/latest/api/token"

static int change(struct mmds *mmds, int (*how)(struct store *, json_object *, size_t),
		  const char *text, size_t limit)
{
	auto_json json_object *body = json_tokener_parse(text);

	return how(&mmds->store, body, limit);
}

static int set_up(void **state)
{
	*state = mmds_create();
	return !*state || change(*state, store_put, DATA, 1000);
}

static int tear_down(void **state)
{
	mmds_destroy(*state);
	return 0;
}

static char answer[1024];

static int serve(struct mmds *mmds, const char *request, size_t size)
{
	char *reply = NULL;
	size_t reply_size = 0;
	int used = mmds_serve(mmds, request, size, &reply, &reply_size);

	snprintf(answer, sizeof(answer), "%.*s", (int)reply_size, reply ?: "");
	free(reply);
	return used;
}

/* Returns the body. */
static const char *ask(struct mmds *mmds, const char *line, const char *headers, int status)
{
	char request[512];
	int size = snprintf(request, sizeof(request), "%s HTTP/1.1\r\n%s\r\n", line, headers);

	assert_int_equal(serve(mmds, request, (size_t)size), size);
	assert_int_equal(strtol(answer + strlen("HTTP/1.1"), NULL, 10), status);
	return strstr(answer, "\r\n\r\n") + 4;
}

static void paths_lead_to_text_or_json(void **state)
{
	struct mmds *mmds = *state;

	assert_string_equal(ask(mmds, "GET /", "", 200), "a/b\nl\nn\nz/");
	assert_string_equal(ask(mmds, "GET http://169.254.169.254//z//", "Accept: */*\r\n", 200),
			    "a/\nb");
	assert_string_equal(ask(mmds, "GET /z/b", "", 200), "x/y\n");
	assert_contains(answer, "text/plain\r\nContent-Length: 4\r\n");
	assert_string_equal(ask(mmds, "GET /a~1b", "", 200), "c");
	assert_string_equal(ask(mmds, "GET /l/0/", "", 200), "i");
	assert_string_equal(ask(mmds, "GET /z", JSON, 200), "{\"a\":{},\"b\":\"x/y\\n\"}");
	assert_contains(answer, "application/json");
	assert_string_equal(ask(mmds, "GET /n", JSON, 200), "1.50");
	assert_string_equal(ask(mmds, "GET /l/1", JSON, 200), "null");
	ask(mmds, "GET /n", "", 501);
	ask(mmds, "GET /l/2", JSON, 404);
	ask(mmds, "GET /l/4294967296", JSON, 404);
	ask(mmds, "GET /l/00", JSON, 404);
	ask(mmds, "GET /z/b/c", JSON, 404);
	ask(mmds, "PUT /z", TTL "1\r\n", 404);
	ask(mmds, "POST /z", "", 501);
	assert_string_equal(ask(mmds, "GET /z", "Accept: application/json, text/plain\r\n", 200),
			    "a/\nb");
	ask(mmds, "DELETE /z", "", 405);
	assert_contains(answer, "Allow: GET, PUT");
	mmds->only_imds = true;
	assert_string_equal(ask(mmds, "GET /z", JSON, 200), "a/\nb");
}

static void a_name_beyond_ascii_is_reached_as_clients_spell_it(void **state)
{
	assert_int_equal(change(*state, store_put, "{\"größe\": \"1\", \"5%25\": \"2\"}", 100), 0);
	assert_string_equal(ask(*state, "GET /gr%C3%B6%c3%9fe", "", 200), "1");
	assert_string_equal(ask(*state, "GET /5%25", "", 200), "2");
}

static void a_patch_merges_or_changes_nothing(void **state)
{
	const char *patch =
		"{\"z\": {\"b\": null, \"c\": [null]}, \"n\": {\"d\": 1, \"e\": null}, \"l\": null, \"a/b\": null}";
	const char *merged = "{\"n\":{\"d\":1},\"z\":{\"a\":{},\"c\":[null]}}";
	struct store empty = STORE_INIT;

	assert_int_equal(store_patch(&empty, NULL, 100), -ENODATA);
	assert_int_equal(change(*state, store_patch, patch, strlen(merged) - 1), -EFBIG);
	ask(*state, "GET /z/b", "", 200);
	assert_int_equal(change(*state, store_patch, patch, strlen(merged)), 0);
	assert_string_equal(ask(*state, "GET /", JSON, 200), merged);
	assert_int_equal(change(*state, store_patch, "\"all\"", 100), 0);
	assert_string_equal(ask(*state, "GET /", "", 200), "all");
}

static void version_2_wants_a_token(void **state)
{
	static const char *const refused[] = { "",
					       TTL "0\r\n",
					       TTL "21601\r\n",
					       TTL "4294967297\r\n",
					       TTL "1s\r\n",
					       TTL "60\r\nx-forwarded-for: a\r\n",
					       TTL "60\r\nX-Forwarded-For:\r\n" };
	struct mmds *mmds = *state;
	char header[128];

	ask(mmds, "GET /", "X-metadata-token: any\r\n", 200);
	mmds->needs_token = true;
	ask(mmds, "GET /", "X-metadata-token: any\r\n", 401);
	ask(mmds, "GET /", "", 401);
	for (size_t i = 0; i < sizeof(refused) / sizeof(refused[0]); i++)
		ask(mmds, "PUT " TOKEN, refused[i], 400);
	snprintf(header, sizeof(header), "x-aws-ec2-metadata-token: %.48s \r\n",
		 ask(mmds, "PUT " TOKEN, "X-aws-ec2-metadata-token-ttl-seconds: 21600\r\n", 200));
	assert_contains(answer, "X-aws-ec2-metadata-token-ttl-seconds: 21600\r\n");
	ask(mmds, "GET /", header, 200);
}

static void a_token_lasts_for_its_time_whatever_else_is_issued(void **state)
{
	struct tokens *tokens = &((struct mmds *)*state)->tokens, others = { 0 };
	char first[TOKEN_LENGTH + 1], token[TOKEN_LENGTH + 1];
	const uint64_t start = 123456, end = start + 1000 * TOKEN_MAX_SECONDS;

	require(token_issue(tokens, TOKEN_MAX_SECONDS, start, first));
	require(token_issue(&others, TOKEN_MAX_SECONDS, start, token));
	free(others.secrets);
	assert_false(token_is_valid(tokens, token, TOKEN_LENGTH, start));
	for (uint64_t now = start; now < end; now += 700) {
		require(token_issue(tokens, TOKEN_MAX_SECONDS, now, token));
		require(token_issue(tokens, 1, now, token));
		assert_true(token_is_valid(tokens, token, TOKEN_LENGTH, now + 999));
		assert_false(token_is_valid(tokens, token, TOKEN_LENGTH, now + 1000));
	}
	assert_true(token_is_valid(tokens, first, TOKEN_LENGTH, end - 1));
	assert_false(token_is_valid(tokens, first, TOKEN_LENGTH, end));
	memcpy(token + 16, first + 16, TOKEN_LENGTH - 16);
	token[11] = 'f';
	assert_false(token_is_valid(tokens, token, TOKEN_LENGTH, end));
}

static void a_connection_waits_goes_on_or_closes(void **state)
{
	static const char two[] = "GET /z/b HTTP/1.1\r\n\r\nGET /z/b HTTP/1.0\r\n\r\n";
	const size_t half = strlen(two) / 2;
	char *endless = malloc(VMM_METADATA_MAX_RECEIVED);

	require(endless);
	assert_int_equal(serve(*state, two, half - 1), 0);
	assert_string_equal(answer, "");
	assert_int_equal(serve(*state, two, strlen(two)), half);
	assert_int_equal(serve(*state, two + half, half), -1);
	assert_contains(answer, "Connection: close\r\n\r\nx/y");
	assert_int_equal(serve(*state, "\x16\3\1", 3), -1);
	assert_contains(answer, " 400 ");
	memcpy(memset(endless, 'a', VMM_METADATA_MAX_RECEIVED), two, strlen("GET /"));
	assert_int_equal(serve(*state, endless, VMM_METADATA_MAX_RECEIVED), -1);
	assert_contains(answer, " 413 ");
	free(endless);
}

#define mmds_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		mmds_test(paths_lead_to_text_or_json),
		mmds_test(a_name_beyond_ascii_is_reached_as_clients_spell_it),
		mmds_test(a_patch_merges_or_changes_nothing),
		mmds_test(version_2_wants_a_token),
		mmds_test(a_token_lasts_for_its_time_whatever_else_is_issued),
		mmds_test(a_connection_waits_goes_on_or_closes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
