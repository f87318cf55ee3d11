/* SPDX-License-Identifier: Apache-2.0 */
/* The session tokens of MMDS version 2. They are told the time. */
#ifndef VMM_CLI_MMDS_TOKENS_H
#define VMM_CLI_MMDS_TOKENS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TOKEN_MAX_SECONDS 21600
#define TOKEN_LENGTH	  48

/* Starts zeroed. */
struct tokens {
	struct token_secret *secrets; /* the owner frees it */
	uint64_t start_ms;
};

/* Make one that is good for 1 to TOKEN_MAX_SECONDS. False with no memory or no random numbers. */
bool token_issue(struct tokens *tokens, unsigned int seconds, uint64_t now_ms,
		 char token[TOKEN_LENGTH + 1]);
bool token_is_valid(const struct tokens *tokens, const char *token, size_t length, uint64_t now_ms);

#endif
