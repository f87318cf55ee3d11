// SPDX-License-Identifier: Apache-2.0
/* `vmm exec`: runs another command in a guest that has the built-in init. */
#include <errno.h>
#include <poll.h>

#include "vmm/cli/attachment.h"
#include "vmm/cli/flags.h"
#include "vmm/cli/http/client.h"
#include "vmm/cli/report.h"
#include "vmm/cli/signals.h"
#include "vmm/cli/subcommands.h"
#include "vmm/cli/terminal.h"
#include "vmm/vmm.h"

static const struct usage usage = {
	"exec",
	"--api-sock PATH [--env NAME[=VALUE]]... [-- COMMAND...]",
	"Run COMMAND, or a shell, in a guest that has the built-in init. It starts in\n"
	"the directory and with the environment of the guest's own command, and gets\n"
	"your streams and signals. The exit status is COMMAND's.",
	"  vmm run --kernel Image --api-sock vm.sock -- ./server &\n"
	"  vmm exec --api-sock vm.sock -- cat /proc/meminfo\n"
	"  vmm exec --api-sock vm.sock",
};

static bool has_started(void *exec)
{
	return vmm_exec_signal(exec, 0) == 0;
}

static int pass_signal(void *exec, int signal)
{
	return vmm_exec_signal(exec, signal);
}

static int resize(void *exec, unsigned int rows, unsigned int columns)
{
	return vmm_exec_resize(exec, rows, columns);
}

/* Returns as vmm_exec_wait() does, and -ETIMEDOUT after a signal that found no command. */
static int serve(struct vmm_exec *exec, struct attachment *attachment, int signals)
{
	struct pollfd fds[] = { { vmm_exec_fd(exec), POLLIN, 0 }, { signals, POLLIN, 0 } };
	int ret = -ETIMEDOUT;

	while (ret == -ETIMEDOUT && !attachment->early_signal) {
		int signal;

		poll(fds, ARRAY_SIZE(fds), attachment_prepare(attachment));
		/* This comes first, since the command's start may be what a signal answers. */
		ret = vmm_exec_wait(exec, 0);
		signal = signals_next(signals);
		if (signal && ret == -ETIMEDOUT)
			attachment_take_signal(attachment, signal);
	}
	return ret;
}

static int run_attached(struct vmm_exec *exec, int *fatal_signal)
{
	static const struct attachment_ops ops = { has_started, pass_signal, resize };
	struct attachment attachment;
	sigset_t old_mask;
	int signals = signals_take(attachment_signals, &old_mask), ret;

	if (signals < 0)
		return fail("cannot watch for signals: %s", strerror(errno));
	attachment_init(&attachment, &ops, exec);
	ret = serve(exec, &attachment, signals);
	terminal_restore();
	signals_give_back(signals, &old_mask);

	if (attachment.early_signal) {
		*fatal_signal = attachment.early_signal;
		return 128 + attachment.early_signal;
	}
	return ret < 0 ? fail("%s", vmm_error()) :
			 attachment_exit_status(&attachment, ret, fatal_signal);
}

static int run(const char *socket, char **command, const char **env)
{
	static const int streams[] = { STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO };
	auto_close int ticket = client_descriptor(socket, "PUT", "/exec");
	int status, fatal_signal = 0;
	struct vmm_exec *exec;

	if (ticket < 0)
		return STATUS_FAILURE;
	if (vmm_exec_create(&exec, ticket, (const char *const *)command, env, streams) < 0)
		return fail("%s", vmm_error());
	status = run_attached(exec, &fatal_signal);
	vmm_exec_destroy(exec);
	if (fatal_signal)
		raise(fatal_signal);
	return status;
}

static int parse_and_run(char **options, char **command, const char **env)
{
	const char *socket = NULL;
	const struct flag flags[] = {
		SOCKET_FLAG(&socket),
		{ "env", "NAME[=VALUE]",
		  "Set a variable for COMMAND, or pass yours on. May be repeated.", env,
		  .repeats = true },
		{ NULL },
	};
	int status = parse_flags(&usage, flags, options);

	if (status != GO_ON)
		return status;
	if (command && !*command)
		return fail("there is no command after --\nname one, or leave -- out for a shell");
	return run(socket, command, env);
}

int command_exec(char **argv)
{
	auto_free const char **env = NULL;
	char **command = NULL;
	size_t count = 0;

	while (argv[count] && strcmp(argv[count], "--") != 0)
		count++;
	if (argv[count]) {
		argv[count] = NULL;
		command = argv + count + 1;
	}
	env = calloc(count + 1, sizeof(*env));
	return env ? parse_and_run(argv, command, env) : fail("out of memory");
}
