/* SPDX-License-Identifier: Apache-2.0 */
/* The host's side of a command that the built-in init runs: its streams, signals and status. */
#ifndef VMM_COMMAND_COMMAND_H
#define VMM_COMMAND_COMMAND_H

#include "base/error.h"
#include "vmm/command/init/protocol.h"

struct vmm;
struct command;

/* Set vm->command, add the virtio console, and describe the streams in @header. */
int command_create(struct vmm *vm, struct job_header *header, struct error *err);

/* These three are harmless on NULL. Start copying the streams. */
int command_start(struct command *command, struct error *err);
/* The guest has stopped: pass on what output there is room for. */
void command_stop(struct command *command);
/* After its device has been destroyed. */
void command_destroy(struct command *command);

/* From any thread; see vmm.h. */
int command_signal(struct command *command, int signal, struct error *err);
int command_resize(struct command *command, unsigned int rows, unsigned int columns,
		   struct error *err);
int command_status(struct command *command, struct error *err);

#endif
