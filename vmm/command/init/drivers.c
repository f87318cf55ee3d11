// SPDX-License-Identifier: Apache-2.0
/* Loads the modules, and names the driver that is missing before anything waits for it. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "vmm/command/init/init.h"
#include "vmm/command/init/sysfs.h"

#define SPE_DEVICE "/sys/bus/event_source/devices/arm_spe_0"

/* The last line of the kernel's log that has @word, or @fallback. */
static const char *kernel_said(const char *word, const char *fallback)
{
	auto_close int log = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	static char said[256];
	char record[8192];
	ssize_t got;

	snprintf(said, sizeof(said), "%s", fallback);
	while (log >= 0 && (got = read(log, record, sizeof(record) - 1)) > 0) {
		const char *text;

		record[got] = '\0';
		record[strcspn(record, "\n")] = '\0';
		text = strchr(record, ';');
		/* The driver core's line, which follows, has only the errno. */
		if (text && strstr(text, word) && !strstr(text, "failed with error"))
			snprintf(said, sizeof(said), "%s", text + 1);
	}
	return said;
}

static void load_module(const char *path, const char *name)
{
	auto_close int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0 || (syscall(SYS_finit_module, fd, "", 0) < 0 && errno != EEXIST)) {
		const char *why = strerror(errno);

		fail("the guest's kernel refuses the module %s: %s\n"
		     "give --modules the modules that were built with this kernel",
		     name, kernel_said(name, why));
	}
	unlink(path);
}

static void check_spe(void)
{
	if (access(SPE_DEVICE, F_OK) < 0)
		fail("--spe: the guest has no SPE device: %s\n"
		     "its driver needs kpti=off, which --append must not undo",
		     kernel_said("arm_spe", "its driver found none"));
}

/* The console's drivers come first, so that the host can be told of trouble with the others. */
void drivers_start(const struct job_header *job)
{
	for (struct record record = { 0 }; job_next(&record);) {
		if (record.type == JOB_MODULE)
			load_module(record.first, record.second);
		if (record.type != JOB_DRIVER)
			continue;
		if (access(record.first, F_OK) < 0)
			fail("%s", record.second);
		if (strcmp(record.first, CONSOLE_DRIVER) == 0)
			host_connect();
	}
	if (job->spe) {
		check_spe();
		sysfs_link_spe();
	}
}
