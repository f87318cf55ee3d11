// SPDX-License-Identifier: Apache-2.0
/* The library's options as the user gave them, kept so that a fresh VM can be given them again. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

static void on_log(void *opaque, enum vmm_log_level level, const char *message)
{
	/* The guest waits for this, and cannot be stopped meanwhile. */
	if (report_has_room())
		report("%s%s", level == VMM_LOG_WARNING ? "warning: " : "", message);
}

int run_renew_vm(struct run *run)
{
	struct vmm *vm;
	int ret = vmm_create(&vm);

	ret = ret ?: vmm_set_log_callback(vm, on_log, run);
	ret = ret ?: vmm_set_console_callback(vm, console_tail_add, NULL);
	ret = ret ?: vmm_set_streams(vm, STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO);
	ret = ret ?: vmm_set_option(vm, "builtin-init", run->is_firecracker ? "false" : "auto");
	ret = ret ?: vmm_set_option(vm, "sandbox", NULL);
	vmm_destroy(ret < 0 ? vm : run->vm);
	if (ret == 0)
		run->vm = vm;
	return ret;
}

int run_apply_settings(struct run *run)
{
	int ret = run->command ? vmm_set_command(run->vm, run->command) : 0;

	for (const struct setting *setting = run->settings; ret == 0 && setting;
	     setting = setting->next)
		ret = vmm_set_option(run->vm, setting->name, setting->value);
	return ret;
}

bool run_remember(struct run *run, const char *name, const char *value)
{
	size_t name_size = strlen(name) + 1, value_size = strlen(value) + 1;
	struct setting *setting = malloc(sizeof(*setting) + name_size + value_size);
	struct setting **end = &run->settings;

	if (!setting)
		return false;
	setting->next = NULL;
	memcpy(setting->name, name, name_size);
	setting->value = memcpy(setting->name + name_size, value, value_size);
	while (*end)
		end = &(*end)->next;
	*end = setting;
	return true;
}

void run_forget(struct run *run, const char *name)
{
	for (struct setting **link = &run->settings, *setting; (setting = *link);) {
		if (name && strcmp(setting->name, name) != 0) {
			link = &setting->next;
		} else {
			*link = setting->next;
			free(setting);
		}
	}
}

const char *run_setting(const struct run *run, const char *name)
{
	const char *value = NULL;

	for (const struct setting *setting = run->settings; setting; setting = setting->next) {
		if (strcmp(setting->name, name) == 0)
			value = setting->value;
	}
	return value;
}

bool option_needs_value(size_t index)
{
	return vmm_option_argument(index) && vmm_option_argument(index)[0] != '[';
}

int run_take_option(struct run *run, size_t index, char ***argv)
{
	const char *name = vmm_option_name(index);
	const char *value = take_value(argv, option_needs_value(index));

	if (vmm_set_option(run->vm, name, value) < 0)
		return fail("%s", vmm_error());
	return run_remember(run, name, value ?: "true") ? GO_ON : fail("out of memory");
}
