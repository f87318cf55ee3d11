// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/signals.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/util.h"

static bool is_ignored(int signal)
{
	struct sigaction old;

	return sigaction(signal, NULL, &old) == 0 && old.sa_handler == SIG_IGN;
}

int signals_take(const int *signals, sigset_t *old_mask)
{
	sigset_t set;

	sigemptyset(&set);
	for (; *signals; signals++) {
		if (!is_ignored(*signals))
			sigaddset(&set, *signals);
	}
	sigprocmask(SIG_BLOCK, &set, old_mask);
	return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

int signals_next(int fd)
{
	struct signalfd_siginfo info;

	return read(fd, &info, sizeof(info)) == sizeof(info) ? (int)info.ssi_signo : 0;
}

void signals_give_back(int fd, const sigset_t *old_mask)
{
	close(fd);
	sigprocmask(SIG_SETMASK, old_mask, NULL);
}

void signals_catch_endings(const struct sigaction *action)
{
	static const int signals[] = { SIGHUP, SIGINT, SIGTERM, SIGXCPU, SIGXFSZ };

	for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
		if (!is_ignored(signals[i]))
			sigaction(signals[i], action, NULL);
	}
}
