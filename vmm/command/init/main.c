// SPDX-License-Identifier: Apache-2.0
/* The built-in init: makes the guest look like the host, and runs one command there. */
#include <stdio.h>
#include <sys/stat.h>

#include "vmm/command/init/init.h"

#define HOST_NAME "vmm"

/* A kernel without these settings has none of the restrictions either. */
static void allow_profiling(void)
{
	write_text("/proc/sys/kernel/perf_event_paranoid", "-1");
	write_text("/proc/sys/kernel/kptr_restrict", "0");
}

int main(int argc, char **argv)
{
	const struct job_header *job;

	if (argc == 1 + NR_PORTS && strcmp(argv[0], EXEC_NAME) == 0)
		exec_run(argv + 1);
	if (getpid() != 1) {
		fputs("this is the first process of vmm's guests, and of no other use\n", stderr);
		return 1;
	}
	umask(0);
	job = job_load();
	clearenv();
	job_set_variables();
	mount_early();
	drivers_start(job);
	mount_root(job);
	network_start();
	out_prepare(job);
	mount_seal(job);
	allow_profiling();
	if (sethostname(HOST_NAME, strlen(HOST_NAME)) < 0)
		warning("cannot name the guest: %m");
	command_run(job);
}
