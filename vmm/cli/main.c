// SPDX-License-Identifier: Apache-2.0
/* The vmm command: a client of libvmm like any other. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "vmm/cli/help.h"
#include "vmm/cli/report.h"
#include "vmm/cli/subcommands.h"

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

static const struct subcommand *find_subcommand(const char *name)
{
	const struct subcommand *subcommand;

	for (size_t i = 0; (subcommand = subcommand_at(i)); i++) {
		if (strcmp(subcommand->name, name) == 0)
			break;
	}
	return subcommand;
}

static int help(const char *name)
{
	char flag[] = "--help";

	if (name && strcmp(name, "firecracker") == 0)
		return print_firecracker_help();
	if (name && find_subcommand(name))
		return find_subcommand(name)->run((char *[]){ flag, NULL });
	return print_help();
}

static int no_such_command(const char *name)
{
	struct suggestion suggestion = { "" };

	suggest_subcommand(&suggestion, name);
	return fail("there is no command '%s'\n%stry vmm run --kernel FILE, or vmm --help", name,
		    suggestion.text);
}

/* A person wants to be told what to do. A program wants Firecracker, as does who asks by name. */
static int with_no_arguments(char **none)
{
	if (strstr(program_invocation_short_name, "firecracker"))
		return command_firecracker(none);
	if (isatty(STDIN_FILENO) || isatty(STDOUT_FILENO) || isatty(STDERR_FILENO))
		return fail("there is nothing to do\ntry vmm run --kernel FILE, or vmm --help");
	report("with no arguments, vmm waits for requests as Firecracker does\n"
	       "to run a guest yourself, try vmm run --kernel FILE, or vmm --help");
	return command_firecracker(none);
}

int main(int argc, char **argv)
{
	if (!reserve_standard_fds())
		return STATUS_FAILURE;
	if (argc < 2)
		return with_no_arguments(argv + argc);
	if (find_subcommand(argv[1]))
		return find_subcommand(argv[1])->run(argv + 2);
	if (is(argv[1], "help", "--help", "-h"))
		return help(argv[2]);
	if (strcmp(argv[1], "version") == 0 || strcmp(argv[1], "-V") == 0)
		return print_version();
	return argv[1][0] == '-' ? command_firecracker(argv + 1) : no_such_command(argv[1]);
}
