// SPDX-License-Identifier: Apache-2.0
/*
 * Preloaded into vmm, this plays a bug that lets a guest run code there. On SIGUSR2 it does what
 * $INTRUDE names, to files that the test has made, prints the result, and ends the process. SIGTRAP
 * has the same effect, and reaches the VM's own threads too.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char *deed;

static long intrude(void)
{
	uint8_t parameters[256] = { 0 };

	if (strcmp(deed, "exec") == 0)
		return execl("/bin/sh", "sh", "-c", "echo done", NULL);
	if (strcmp(deed, "io_uring") == 0)
		return syscall(SYS_io_uring_setup, 1, parameters);
	if (strcmp(deed, "ioctl") == 0)
		return ioctl(STDOUT_FILENO, FIOCLEX);
	if (strcmp(deed, "code") == 0)
		return mmap(NULL, 1, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED ?
			       -1 :
			       0;
	if (strcmp(deed, "socket") == 0)
		return socket(AF_INET, SOCK_STREAM, 0);
	if (strcmp(deed, "open") == 0)
		return open("victim", O_RDONLY);
	if (strcmp(deed, "rename") == 0)
		return rename("victim", "moved");
	return unlink("victim");
}

static void on_signal(int signal)
{
	dprintf(STDOUT_FILENO, "%s\n", intrude() < 0 ? strerrorname_np(errno) : "done");
	_exit(0);
}

static __attribute__((constructor)) void set_up(void)
{
	deed = getenv("INTRUDE") ?: "";
	sigaction(SIGUSR2, &(struct sigaction){ .sa_handler = on_signal }, NULL);
	sigaction(SIGTRAP, &(struct sigaction){ .sa_handler = on_signal }, NULL);
}
