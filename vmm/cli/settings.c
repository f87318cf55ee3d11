// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/settings.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "vmm/cli/console_tail.h"
#include "vmm/cli/firecracker/logger.h"
#include "vmm/cli/flags.h"
#include "vmm/cli/profile/profiler.h"
#include "vmm/cli/report.h"

/* Kata finds the threads to which it applies a pod's limits by this name. */
#define FIRECRACKER_VCPU_NAME "fc_vcpu "

/* What an option of the command stands for in the library, unless the user says otherwise */
static const struct {
	const char *given, *implied, *value;
} implications[] = {
	{ "api-sock", "sandbox-files", "true" },
	{ "api-sock", "exec", "true" },
	{ "gdb", "sandbox-files", "true" },
	{ "dump", "sandbox-files", "true" },
	/* Whoever brings a whole command line has a guest that was made for Firecracker. */
	{ "cmdline", "keyboard", "true" },
	{ "cmdline", "vcpu-name", FIRECRACKER_VCPU_NAME },
};

/* The defaults that differ in Firecracker's place */
static const struct {
	const char *name, *value;
} as_firecracker[] = {
	{ "vcpu-name", FIRECRACKER_VCPU_NAME },
	/* Its clients stop a VM with SIGTERM, and may never read its standard output. */
	{ "grace", "0" },
	{ "console-drop", "true" },
};

void run_log(void *run, enum vmm_log_level level, const char *message)
{
	enum logger_level rank = level == VMM_LOG_WARNING ? LOGGER_WARNING : LOGGER_INFO;

	logger_write(rank, MODULE_VM, "%s", message);
	/* The guest waits for this, and cannot be stopped meanwhile. */
	if (!logger_is_open() && logger_wants(rank, MODULE_VM) && report_has_room())
		report("%s%s", level == VMM_LOG_WARNING ? "warning: " : "", message);
}

int run_renew_vm(struct run *run)
{
	struct vmm *vm;
	int ret = vmm_create(&vm);

	ret = ret ?: vmm_set_log_callback(vm, run_log, run);
	ret = ret ?: vmm_set_console_callback(vm, console_tail_add, NULL);
	ret = ret ?: vmm_set_streams(vm, STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO);
	ret = ret ?: vmm_set_option(vm, "builtin-init", run->is_firecracker ? "false" : "auto");
	ret = ret ?: vmm_set_option(vm, "sandbox", NULL);
	for (size_t i = 0; ret == 0 && run->is_firecracker && i < ARRAY_SIZE(as_firecracker); i++)
		ret = vmm_set_option(vm, as_firecracker[i].name, as_firecracker[i].value);
	vmm_destroy(ret < 0 ? vm : run->vm);
	if (ret < 0)
		return ret;
	profiler_destroy(run);
	run->vm = vm;
	return 0;
}

int run_set_option(struct run *run, const char *name, const char *value)
{
	int ret = run_option_find(name).is_own ? 0 : vmm_set_option(run->vm, name, value);

	for (size_t i = 0; ret == 0 && i < ARRAY_SIZE(implications); i++) {
		if (strcmp(implications[i].given, name) == 0 &&
		    !run_setting(run, implications[i].implied))
			ret = vmm_set_option(run->vm, implications[i].implied,
					     implications[i].value);
	}
	return ret;
}

int run_apply_settings(struct run *run)
{
	int ret = run->command ? vmm_set_command(run->vm, run->command) : 0;

	for (const struct setting *setting = run->settings; ret == 0 && setting;
	     setting = setting->next)
		ret = run_set_option(run, setting->name, setting->value);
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

const char *option_error(const char *name)
{
	const char *text = vmm_error(), *end = strstr(text, ": ");

	return end == text + strlen("--") + strlen(name) ? end + strlen(": ") : text;
}

int run_take_option(struct run *run, size_t index, char ***argv)
{
	const struct run_option option = run_option_at(index);
	const char *name = option.name;
	/* A value that is optional is given only after "=". */
	bool needs_value = option.argument && option.argument[0] != '[';
	const char *value = take_value(argv, needs_value);

	if (strcmp(name, "config-file") == 0 && run_setting(run, name))
		return fail("--%s is given twice\nkeep one", name);
	if (option.is_own && needs_value && (!value || !*value))
		return fail("--%s needs a value\nwrite --%s %s", name, name, option.argument);
	if (run_set_option(run, name, value) < 0)
		return fail("%s", vmm_error());
	return run_remember(run, name, value ?: "true") ? GO_ON : fail("out of memory");
}
