// SPDX-License-Identifier: Apache-2.0
/* `vmm run`: turns its arguments into the library's options. */
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

#define SEE_HELP "vmm run --help lists the options"

enum {
	GO_ON = -1
};

bool option_needs_value(size_t index)
{
	return vmm_option_argument(index) && vmm_option_argument(index)[0] != '[';
}

static bool takes_value(const char *name)
{
	for (size_t i = 0; vmm_option_name(i); i++) {
		if (strcmp(vmm_option_name(i), name) == 0)
			return option_needs_value(i);
	}
	return false;
}

/* These two return GO_ON or an exit status. */
static int parse_command(struct run *run, char **argv)
{
	if (!*argv)
		return fail("there is no command after --\nname one, or leave -- out for a shell");
	run->has_command = true;
	return vmm_set_command(run->vm, (const char *const *)argv) < 0 ? fail("%s", vmm_error()) :
									 GO_ON;
}

static int parse_arguments(struct run *run, char **argv)
{
	for (; *argv; argv++) {
		char name[64];
		const char *value = strchr(*argv, '=');
		size_t length = strcspn(*argv, "=");
		int ret;

		if (strcmp(*argv, "--help") == 0 || strcmp(*argv, "-h") == 0)
			return print_run_help();
		if (strcmp(*argv, "--") == 0)
			return parse_command(run, argv + 1);
		if (strncmp(*argv, "--", 2) != 0 || length == 2 || length - 2 >= sizeof(name))
			return fail("'%.64s' is not an option\n%s" SEE_HELP, *argv,
				    did_you_mean(*argv, "--", vmm_option_name).text);
		memcpy(name, *argv + 2, length - 2);
		name[length - 2] = '\0';

		/* In "--kernel --spe" the value was forgotten. --kernel=--spe names such a file. */
		if (value)
			value++;
		else if (takes_value(name) && argv[1] &&
			 (strncmp(argv[1], "--", 2) != 0 || strcmp(name, "append") == 0))
			value = *++argv;

		ret = vmm_set_option(run->vm, name, value);
		if (ret == -ENOENT)
			return fail("%s\n%s" SEE_HELP, vmm_error(),
				    did_you_mean(name, "--", vmm_option_name).text);
		if (ret < 0)
			return fail("%s", vmm_error());
		if (strcmp(name, "console") == 0)
			run->interactive = value && strcmp(value, "-") == 0;
		if (strcmp(name, "out") == 0)
			run->out = value;
	}
	return GO_ON;
}

static void on_log(void *opaque, enum vmm_log_level level, const char *message)
{
	/* The guest waits for this, and cannot be stopped meanwhile. */
	if (report_has_room())
		report("%s%s", level == VMM_LOG_WARNING ? "warning: " : "", message);
}

int command_run(char **argv)
{
	struct run run = { .interactive = true };
	int status;

	if (vmm_create(&run.vm) < 0 || vmm_set_log_callback(run.vm, on_log, NULL) < 0 ||
	    vmm_set_console_callback(run.vm, console_tail_add, NULL) < 0 ||
	    vmm_set_streams(run.vm, STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO) < 0 ||
	    vmm_set_option(run.vm, "builtin-init", "auto") < 0 ||
	    vmm_set_option(run.vm, "sandbox", NULL) < 0)
		status = fail("%s", vmm_error());
	else
		status = parse_arguments(&run, argv);
	if (status == GO_ON)
		status = supervise(&run);
	vmm_destroy(run.vm);

	/* Die of the signal, so that a shell loop around us sees it and stops too. */
	if (run.fatal_signal)
		raise(run.fatal_signal);
	return status;
}
