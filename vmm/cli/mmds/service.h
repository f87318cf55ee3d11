/* SPDX-License-Identifier: Apache-2.0 */
/* The HTTP server that the guest talks to. It is a function of bytes, on the VM's own thread. */
#ifndef VMM_CLI_MMDS_SERVICE_H
#define VMM_CLI_MMDS_SERVICE_H

#include "vmm/cli/mmds/store.h"
#include "vmm/cli/mmds/tokens.h"

struct mmds {
	struct store store;
	/* These two do not change once the guest runs. */
	bool needs_token; /* version 2 */
	bool only_imds;	  /* whatever the request accepts */
	struct tokens tokens;
	_Atomic uint64_t nr_without_token, nr_bad_tokens; /* among the GETs, in either version */
};

/* NULL with no memory. */
struct mmds *mmds_create(void);
/* Harmless on NULL. */
void mmds_destroy(struct mmds *mmds);

/* A vmm_metadata_fn, for a struct mmds. */
int mmds_serve(void *mmds, const char *received, size_t size, char **reply, size_t *reply_size);

#endif
