// SPDX-License-Identifier: Apache-2.0
/* `vmm run`: turns its arguments into the library's options. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

#define LOG_PATIENCE_MS 2000
#define SEE_HELP	"vmm run --help lists the options"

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

/* Returns GO_ON or an exit status. */
static int parse_arguments(struct vmm *vm, char **argv, bool *interactive)
{
	for (; *argv; argv++) {
		char name[64];
		const char *value = strchr(*argv, '=');
		size_t length = strcspn(*argv, "=");
		int ret;

		if (strcmp(*argv, "--help") == 0 || strcmp(*argv, "-h") == 0)
			return print_run_help();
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

		ret = vmm_set_option(vm, name, value);
		if (ret == -ENOENT)
			return fail("%s\n%s" SEE_HELP, vmm_error(),
				    did_you_mean(name, "--", vmm_option_name).text);
		if (ret < 0)
			return fail("%s", vmm_error());
		if (strcmp(name, "console") == 0)
			*interactive = value && strcmp(value, "-") == 0;
	}
	return GO_ON;
}

static void on_log(void *opaque, enum vmm_log_level level, const char *message)
{
	struct pollfd out = { STDERR_FILENO, POLLOUT, 0 };

	/* The guest waits for this, and cannot be stopped meanwhile. */
	if (poll(&out, 1, LOG_PATIENCE_MS) > 0)
		report("%s%s", level == VMM_LOG_WARNING ? "warning: " : "", message);
}

int command_run(char **argv)
{
	bool interactive = true;
	int fatal_signal = 0, status;
	struct vmm *vm;

	if (vmm_create(&vm) < 0 || vmm_set_log_callback(vm, on_log, NULL) < 0 ||
	    vmm_set_option(vm, "console", "-") < 0)
		status = fail("%s", vmm_error());
	else
		status = parse_arguments(vm, argv, &interactive);
	if (status == GO_ON)
		status = supervise(vm, interactive, &fatal_signal);
	vmm_destroy(vm);

	/* Die of the signal, so that a shell loop around us sees it and stops too. */
	if (fatal_signal)
		raise(fatal_signal);
	return status;
}
