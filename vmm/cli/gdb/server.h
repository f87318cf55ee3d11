/* SPDX-License-Identifier: Apache-2.0 */
/* --gdb: a socket in the main thread's loop, for one debugger at a time. */
#ifndef VMM_CLI_GDB_SERVER_H
#define VMM_CLI_GDB_SERVER_H

#include "base/error.h"
#include "vmm/cli/run.h"

/* When run->vm is about to start. It does nothing without --gdb. */
int gdb_server_open(struct run *run, struct error *err);
/* Tell the debugger, if there is one, that vmm ends with @status. Harmless without a server. */
void gdb_server_close(struct run *run, int status);

#endif
