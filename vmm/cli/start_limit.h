/* SPDX-License-Identifier: Apache-2.0 */
/* Holds to --timeout a start that waits for ever, as for the other end of a named pipe. */
#ifndef VMM_CLI_START_LIMIT_H
#define VMM_CLI_START_LIMIT_H

#include "vmm/vmm.h"

/* Between these two, the process exits with STATUS_TIMEOUT soon after the timeout of @vm. */
void start_limit_begin(const struct vmm *vm);
void start_limit_end(void);

#endif
