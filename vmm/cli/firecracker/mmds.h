/* SPDX-License-Identifier: Apache-2.0 */
/* What the rest of the API needs from the routes of the metadata service. */
#ifndef VMM_CLI_FIRECRACKER_MMDS_H
#define VMM_CLI_FIRECRACKER_MMDS_H

#include "vmm/cli/firecracker/api.h"

/* Let the service, which is made if need be, answer for the new VM. False with no memory. */
bool mmds_attach(struct api *api);
/* The address at which the interface @id serves the metadata, or NULL. */
const char *mmds_address(const struct api *api, const char *id);
/* The interface @id has gone. */
void mmds_forget_interface(struct api *api, const char *id);

#endif
