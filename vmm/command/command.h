/* SPDX-License-Identifier: Apache-2.0 */
/* A VM's side of the command that its built-in init runs: the console, its files and its end. */
#ifndef VMM_COMMAND_COMMAND_H
#define VMM_COMMAND_COMMAND_H

#include <limits.h>

#include "base/error.h"
#include "vmm/command/out.h"

struct vmm;
struct command;

/* Set vm->command, add the virtio console, and fill @header and @input as streams_describe(). */
int command_create(struct vmm *vm, struct job_header *header, char input[PATH_MAX],
		   struct error *err);
/* Add the share of the guest's root. The guest's sync(2) reaches init through it. */
int command_share_root(struct command *command, const char *directory, struct error *err);
/* The place for what command_out_create() finds out. */
struct command_out *command_out(struct command *command);

/* These three are harmless on NULL. Start copying the streams. */
int command_start(struct command *command, struct error *err);
/* The guest has stopped: pass on what output there is room for. */
void command_stop(struct command *command);
/* After its device has been destroyed. */
void command_destroy(struct command *command);

/*
 * On the loop's thread, at the end of --timeout: have the guest end the command and save its files,
 * and then stop the VM. Returns false if @command is NULL or has not started.
 */
bool command_time_out(struct command *command);

/* From any thread; see vmm.h. */
int command_signal(struct command *command, int signal, struct error *err);
int command_resize(struct command *command, unsigned int rows, unsigned int columns,
		   struct error *err);
int command_status(struct command *command, struct error *err);
int command_open_exec(struct command *command, struct error *err);
const char *command_kept_directory(struct command *command);
const char *command_kept_profile(struct command *command);

#endif
