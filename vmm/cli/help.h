/* SPDX-License-Identifier: Apache-2.0 */
/* --help and --version. */
#ifndef VMM_CLI_HELP_H
#define VMM_CLI_HELP_H

#include <stdbool.h>

/* These return the exit status. */
int print_help(void);
int print_run_help(void);
int print_firecracker_help(void);
int print_version(void);
int finish_output(void);
bool asks_for_help(const char *word);
/* Print @text word by word in the right-hand column, from @column. Returns where it ends. */
int print_wrapped(const char *text, int column);

#endif
