// SPDX-License-Identifier: Apache-2.0
/* The vmm command: a client of libvmm like any other. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

/* If one were closed, the next file opened would take its number and get the console's output. */
static bool reserve_standard_fds(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		if (fcntl(fd, F_GETFD) < 0 && errno == EBADF && open("/dev/null", O_RDWR) != fd)
			return false;
	}
	return true;
}

static bool is(const char *word, const char *a, const char *b, const char *c)
{
	return strcmp(word, a) == 0 || strcmp(word, b) == 0 || strcmp(word, c) == 0;
}

static const char *command_name(size_t index)
{
	static const char *const names[] = { "run", "check", "help", "version", NULL };

	return names[index];
}

static int help(const char *command)
{
	if (command && strcmp(command, "run") == 0)
		return print_run_help();
	return command && strcmp(command, "check") == 0 ? print_check_help() : print_help();
}

int main(int argc, char **argv)
{
	if (!reserve_standard_fds())
		return STATUS_FAILURE;
	if (argc < 2)
		return fail("there is nothing to do\ntry vmm run --kernel FILE, or vmm --help");
	if (strcmp(argv[1], "run") == 0)
		return command_run(argv + 2);
	if (strcmp(argv[1], "check") == 0)
		return command_check(argv + 2);
	if (is(argv[1], "help", "--help", "-h"))
		return help(argv[2]);
	if (is(argv[1], "version", "--version", "-V"))
		return print_version();
	return fail("there is no command '%s'\n%stry vmm run --kernel FILE, or vmm --help", argv[1],
		    did_you_mean(argv[1], "vmm ", command_name).text);
}
