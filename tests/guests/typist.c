// SPDX-License-Identifier: Apache-2.0
/*
 * lab-typist STEP... -- COMMAND...: runs COMMAND on a terminal of 24 rows and 80 columns, copies
 * what it shows to stdout, and ends with its status as a shell would give it. A step is
 * "wait=TEXT", "keys=TEXT" or "rows=N".
 */
#include <pty.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* With no @text, until the end. */
static void show_until(int master, const char *text)
{
	size_t matched = 0;
	char c;

	while ((!text || text[matched]) && read(master, &c, 1) == 1) {
		putchar(c);
		if (text)
			matched = c == text[matched] ? matched + 1 : c == text[0];
	}
}

static bool is_step(const char *step, const char *kind)
{
	return strncmp(step, kind, strlen(kind)) == 0;
}

int main(int argc, char **argv)
{
	struct winsize window = { .ws_row = 24, .ws_col = 80 };
	int master, status, last = 1;
	pid_t child;

	while (last < argc && strcmp(argv[last], "--") != 0)
		last++;
	if (last + 1 >= argc)
		return 2;
	child = forkpty(&master, NULL, NULL, &window);
	if (child <= 0) {
		if (child == 0)
			execvp(argv[last + 1], argv + last + 1);
		return 2;
	}

	for (int i = 1; i < last; i++) {
		const char *value = strchrnul(argv[i], '=') + 1;

		if (is_step(argv[i], "wait=")) {
			show_until(master, value);
		} else if (is_step(argv[i], "keys=")) {
			dprintf(master, "%s", value);
		} else if (is_step(argv[i], "rows=")) {
			window.ws_row = (unsigned short)strtoul(value, NULL, 10);
			ioctl(master, TIOCSWINSZ, &window);
		}
	}
	show_until(master, NULL);
	waitpid(child, &status, 0);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
