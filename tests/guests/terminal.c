// SPDX-License-Identifier: Apache-2.0
/*
 * lab-terminal ACTION COMMAND...: runs COMMAND on a new terminal, waits until it has made that raw,
 * and acts. Then it prints how the command ended, whether the terminal is as it was, and what the
 * command wrote. ACTION is a signal's number, "suspend", or "keys=TEXT".
 */
#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utmp.h>

static struct termios original;

static bool is_original(int terminal)
{
	struct termios now;

	return tcgetattr(terminal, &now) == 0 && now.c_iflag == original.c_iflag &&
	       now.c_oflag == original.c_oflag && now.c_cflag == original.c_cflag &&
	       now.c_lflag == original.c_lflag && !memcmp(now.c_cc, original.c_cc, VEOL2);
}

static void wait_until_raw(int terminal)
{
	for (int tries = 0; is_original(terminal) && tries < 3000; tries++)
		usleep(10000);
	printf("raw=%d ", !is_original(terminal));
}

int main(int argc, char **argv)
{
	int master, terminal, status;
	char output[4096];
	ssize_t length;
	pid_t child;

	if (argc < 3 || openpty(&master, &terminal, NULL, NULL, NULL) < 0 ||
	    tcgetattr(terminal, &original) < 0)
		return 2;
	child = fork();
	if (child <= 0) {
		if (child == 0 && login_tty(terminal) == 0)
			execvp(argv[2], argv + 2);
		return 2;
	}

	wait_until_raw(terminal);
	if (strncmp(argv[1], "keys=", strlen("keys=")) == 0) {
		dprintf(master, "%s", argv[1] + strlen("keys="));
	} else if (strcmp(argv[1], "suspend") == 0) {
		kill(child, SIGTSTP);
		waitpid(child, &status, WUNTRACED);
		printf("suspended=%d restored=%d ", WIFSTOPPED(status), is_original(terminal));
		kill(child, SIGCONT);
		wait_until_raw(terminal);
		kill(child, SIGTERM);
	} else {
		kill(child, (int)strtol(argv[1], NULL, 10));
	}

	waitpid(child, &status, 0);
	printf("%s=%d restored=%d\n", WIFEXITED(status) ? "exit" : "signal",
	       WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status), is_original(terminal));
	fcntl(master, F_SETFL, O_NONBLOCK);
	length = read(master, output, sizeof(output));
	fwrite(output, 1, length > 0 ? (size_t)length : 0, stdout);
	return 0;
}
