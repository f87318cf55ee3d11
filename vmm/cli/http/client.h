/* SPDX-License-Identifier: Apache-2.0 */
/* One request to a running VM, for the subcommands. */
#ifndef VMM_CLI_HTTP_CLIENT_H
#define VMM_CLI_HTTP_CLIENT_H

#include "vmm/cli/http/json.h"

struct answer {
	json_object *body; /* NULL unless it is a success in JSON; the caller drops it */
	char error[1280];  /* what failed and what to do, for report() */
};

/* Name @file in @body, so that the VM finds it. It reports a failure and returns an exit status. */
int client_set_path(json_object *body, const char *key, const char *file);

/*
 * Send @body, which may be NULL, and wait for the answer. Returns 0 for a status of success,
 * -EINVAL if the VM refuses, -ESRCH if no VM is there or it has gone, or another negative errno.
 * A GET gives up after 30 s of silence; other requests wait for as long as they take.
 */
int client_call(const char *socket, const char *method, const char *path, json_object *body,
		struct answer *answer);
/* The same, for a route that takes its connection over. In the place of 0, it returns that. */
int client_take_over(const char *socket, const char *method, const char *path, json_object *body,
		     struct answer *answer);
/* As client_call(), but it reports a failure and returns an exit status. @result may be NULL. */
int client_json(const char *socket, const char *method, const char *path, json_object *body,
		json_object **result);
/* Returns the descriptor that comes with the answer, or reports a failure and returns -1. */
int client_descriptor(const char *socket, const char *method, const char *path);

#endif
