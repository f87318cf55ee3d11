/* SPDX-License-Identifier: Apache-2.0 */
/* The subcommands. Each gets the words after its name, knows --help, and returns the exit status.
 */
#ifndef VMM_CLI_SUBCOMMANDS_H
#define VMM_CLI_SUBCOMMANDS_H

#include "vmm/cli/suggest.h"

struct subcommand {
	const char *name, *synopsis, *summary;
	int (*run)(char **argv);
};

/* NULL past the last one. */
const struct subcommand *subcommand_at(size_t index);
void suggest_subcommand(struct suggestion *suggestion, const char *typed);

int command_check(char **argv);
int command_dump(char **argv);
int command_exec(char **argv);
int command_pins(char **argv);
int command_profile(char **argv);
int command_run(char **argv);
int command_send(char **argv);
int command_set(char **argv);
int command_snapshot(char **argv);
int command_stat(char **argv);
int command_tasks(char **argv);
/* With no subcommand, @argv follows the program's name. */
int command_firecracker(char **argv);

#endif
