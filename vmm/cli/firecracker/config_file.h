/* SPDX-License-Identifier: Apache-2.0 */
/* Configuration files: each member is the body of a request, or a list of them. */
#ifndef VMM_CLI_FIRECRACKER_CONFIG_FILE_H
#define VMM_CLI_FIRECRACKER_CONFIG_FILE_H

#include "vmm/cli/firecracker/api.h"

#define CONFIG_MAX_SIZE (1024 * 1024)

/*
 * The settings that the run has already win over those in the file. On failure fault->line is set,
 * and some of the file may have been taken.
 */
int config_load(struct api *api, enum config_kind kind, const char *text, struct fault *fault);
/* Returns 0, or reports and returns an exit status. */
int config_load_file(struct api *api, enum config_kind kind, const char *path);

#endif
