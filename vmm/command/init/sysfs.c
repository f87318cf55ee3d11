// SPDX-License-Identifier: Apache-2.0
/*
 * An older perf, such as 6.1, refuses "perf mem" and "perf c2c" unless /sys/devices/arm_spe_0
 * exists, and a newer kernel, such as 6.12, keeps that directory under its platform device. The
 * command runs the host's perf on any kernel, so the two often meet. Nothing can be added to sysfs:
 * a tmpfs covers /sys/devices, and holds a link and a bind mount of everything that was there.
 */
#include "vmm/command/init/sysfs.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "vmm/command/init/init.h"

#define DEVICES	       "/sys/devices"
#define SPE_OLD_PLACE  DEVICES "/arm_spe_0"
#define SPE_FROM_THERE "../bus/event_source/devices/arm_spe_0"

/* Show the entry @name of the directory @covered in the tmpfs that is on top of it. */
static void uncover(int covered, const char *name)
{
	char source[PATH_MAX], path[PATH_MAX];

	snprintf(source, sizeof(source), "/proc/self/fd/%d/%s", covered, name);
	snprintf(path, sizeof(path), DEVICES "/%s", name);
	if (mkdir(path, 0755) < 0 || mount(source, path, NULL, MS_BIND, NULL) < 0)
		fail("the guest cannot mount %s: %m", path);
}

void sysfs_link_spe(void)
{
	const struct dirent *entry;
	DIR *covered;

	if (access(SPE_OLD_PLACE, F_OK) == 0)
		return;

	covered = opendir(DEVICES);
	if (!covered || mount("tmpfs", DEVICES, "tmpfs", 0, "mode=755") < 0)
		fail("the guest cannot mount a tmpfs on " DEVICES ": %m");
	while ((entry = readdir(covered))) {
		if (entry->d_name[0] != '.')
			uncover(dirfd(covered), entry->d_name);
	}
	closedir(covered);

	if (symlink(SPE_FROM_THERE, SPE_OLD_PLACE) < 0 ||
	    mount(NULL, DEVICES, NULL, MS_REMOUNT | MS_RDONLY, NULL) < 0)
		fail("the guest cannot make " SPE_OLD_PLACE ": %m");
}
