/* SPDX-License-Identifier: Apache-2.0 */
/* A further command in a guest that has the built-in init. exec.c also has vmm.h's side of it. */
#ifndef VMM_COMMAND_EXEC_H
#define VMM_COMMAND_EXEC_H

#include "vmm/command/init/mux.h"

/* Open a session of @mux. Returns a descriptor for vmm_exec_create(), or a negative errno. */
int exec_issue_ticket(struct mux *mux, struct error *err);

#endif
