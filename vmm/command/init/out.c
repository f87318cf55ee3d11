// SPDX-License-Identifier: Apache-2.0
/* Puts into --out what perf needs, on the host, to name the guest's symbols. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "vmm/command/init/init.h"

/* perf keeps a copy of each binary that it has profiled here, under $HOME. */
#define BUILD_ID_CACHE ".debug"

void out_prepare(const char *out)
{
	char kept[PATH_MAX], used[PATH_MAX];

	snprintf(kept, sizeof(kept), "%s/" BUILD_ID_CACHE, out);
	snprintf(used, sizeof(used), "%s/" BUILD_ID_CACHE, getenv("HOME") ?: "");
	if (mkdir(kept, 0755) < 0 && errno != EEXIST)
		fail("--out: the guest cannot write to %s: %m\nchoose a directory of your own",
		     out);
	mkdir(used, 0755);
	if (mount(kept, used, NULL, MS_BIND, NULL) < 0)
		warning("--out will lack perf's build-id cache: the guest cannot use %s: %m", used);
}

/* The kernel gives a page at a time, and each write is a trip to the host. */
static bool copy(FILE *from, FILE *to)
{
	static char buffer[256 * KiB];
	size_t size;

	while ((size = fread(buffer, 1, sizeof(buffer), from))) {
		if (fwrite(buffer, 1, size, to) != size)
			return false;
	}
	return !ferror(from);
}

/* After the command, so that it has the modules and BPF programs that the command loaded. */
bool out_save(const char *out)
{
	FILE *from = fopen("/proc/kallsyms", "re"), *to;
	char path[PATH_MAX];
	bool saved;

	if (!from) {
		warning("--out will lack the kernel's symbols: build it with CONFIG_KALLSYMS");
		return true;
	}
	snprintf(path, sizeof(path), "%s/kallsyms", out);
	to = fopen(path, "we");
	saved = to && copy(from, to);
	if (to && fclose(to) != 0)
		saved = false;
	if (!saved)
		warning("--out: the guest cannot write %s: %m", path);
	fclose(from);
	return saved;
}
