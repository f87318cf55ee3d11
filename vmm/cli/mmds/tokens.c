// SPDX-License-Identifier: Apache-2.0
/*
 * A token is its time of expiry, and a random secret that all tokens which expire in that second
 * share. So a guest can have any number of them, none pushes another out, and whoever changes the
 * time in one gains less than a second.
 */
#include "vmm/cli/mmds/tokens.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#define NR_SECRETS  (TOKEN_MAX_SECONDS + 1)
#define TIME_LENGTH 16

struct token_secret {
	uint64_t second; /* 0 until it is used */
	uint64_t bits[2];
};

static struct token_secret *secret_for(const struct tokens *tokens, uint64_t expiry_ms)
{
	return &tokens->secrets[expiry_ms / 1000 % NR_SECRETS];
}

static void format(char token[TOKEN_LENGTH + 1], uint64_t expiry_ms,
		   const struct token_secret *secret)
{
	snprintf(token, TOKEN_LENGTH + 1, "%016" PRIx64 "%016" PRIx64 "%016" PRIx64, expiry_ms,
		 secret->bits[0], secret->bits[1]);
}

bool token_issue(struct tokens *tokens, unsigned int seconds, uint64_t now_ms,
		 char token[TOKEN_LENGTH + 1])
{
	struct token_secret *secret;
	uint64_t expiry_ms;

	/* Only the pages that are used cost anything. The times must not tell the host's uptime. */
	if (!tokens->secrets)
		*tokens = (struct tokens){ calloc(NR_SECRETS, sizeof(*secret)), now_ms };
	if (!tokens->secrets)
		return false;
	expiry_ms = now_ms - tokens->start_ms + seconds * UINT64_C(1000);
	secret = secret_for(tokens, expiry_ms);
	if (secret->second != expiry_ms / 1000 &&
	    getentropy(secret->bits, sizeof(secret->bits)) < 0)
		return false;
	secret->second = expiry_ms / 1000;
	format(token, expiry_ms, secret);
	return true;
}

bool token_is_valid(const struct tokens *tokens, const char *token, size_t length, uint64_t now_ms)
{
	char right[TOKEN_LENGTH + 1] = "";
	const struct token_secret *secret;
	uint64_t expiry_ms;
	int difference = 0;

	if (!tokens->secrets || length != TOKEN_LENGTH)
		return false;
	expiry_ms = strtoull(memcpy(right, token, TIME_LENGTH), NULL, 16);
	secret = secret_for(tokens, expiry_ms);
	if (!secret->second || secret->second != expiry_ms / 1000 ||
	    expiry_ms <= now_ms - tokens->start_ms)
		return false;
	format(right, expiry_ms, secret);
	/* In the same time, however much of it is right */
	for (size_t i = 0; i < TOKEN_LENGTH; i++)
		difference |= token[i] ^ right[i];
	return !difference;
}
