/* SPDX-License-Identifier: Apache-2.0 */
/* --dump: a core of the guest if it panics. */
#ifndef VMM_CLI_DUMP_H
#define VMM_CLI_DUMP_H

#include "base/error.h"
#include "vmm/cli/run.h"

/* When run->vm is about to start: see that the file can be written, and keep others off it. */
int dump_prepare(struct run *run, struct error *err);
/* Write it if the guest has panicked, and say how that went. Harmless without --dump. */
void dump_finish(struct run *run);

#endif
