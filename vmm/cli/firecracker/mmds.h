/* SPDX-License-Identifier: Apache-2.0 */
/* What the rest of the API needs from the routes of the metadata service. */
#ifndef VMM_CLI_FIRECRACKER_MMDS_H
#define VMM_CLI_FIRECRACKER_MMDS_H

#include "vmm/cli/firecracker/api.h"

/* Let the service, which is made if need be, answer for the new VM. False with no memory. */
bool mmds_attach(struct api *api);
/* Write ",metadata=ADDRESS" if the interface with this ID is to reach the service. */
void mmds_print_setting(FILE *out, const struct api *api, const char *id);

#endif
