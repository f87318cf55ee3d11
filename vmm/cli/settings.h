/* SPDX-License-Identifier: Apache-2.0 */
/* The options as the user gave them, kept so that a fresh VM can be given them again. */
#ifndef VMM_CLI_SETTINGS_H
#define VMM_CLI_SETTINGS_H

#include "vmm/cli/options.h"
#include "vmm/cli/run.h"

struct setting {
	struct setting *next;
	const char *value;
	char name[];
};

/* Put a VM with no settings in the place of run->vm. These two fail as vmm.h does. */
int run_renew_vm(struct run *run);
int run_apply_settings(struct run *run);
/* Tell run->vm what it has to know of one option of `vmm run`. It fails as vmm.h does. */
int run_set_option(struct run *run, const char *name, const char *value);
/* The log callback of those VMs. @run is a struct run. */
void run_log(void *run, enum vmm_log_level level, const char *message);
/* Set and remember the option at @index, from the flag at *@argv. GO_ON, or an exit status. */
int run_take_option(struct run *run, size_t index, char ***argv);
/* False with no memory. */
bool run_remember(struct run *run, const char *name, const char *value);
/* All of them, if @name is NULL. */
void run_forget(struct run *run, const char *name);
/* The last value that it was given, or NULL. */
const char *run_setting(const struct run *run, const char *name);
/* vmm_error(), without the option's name before it. */
const char *option_error(const char *name);

#endif
