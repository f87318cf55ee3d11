// SPDX-License-Identifier: Apache-2.0
/* The command that reads, on the host, a profile that the guest has left in --out. */
#include "vmm/cli/perf_hint.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "vmm/cli/report.h"

static bool has(const char *directory, const char *name)
{
	char path[PATH_MAX];

	return snprintf(path, sizeof(path), "%s/%s", directory, name) < PATH_MAX &&
	       access(path, F_OK) == 0;
}

static void quote_for_shell(char *quoted, const char *text)
{
	for (; *text; text++) {
		if (isascii(*text) && !isalnum(*text) && !strchr("+,-./:@_", *text))
			*quoted++ = '\\';
		*quoted++ = *text;
	}
	*quoted = '\0';
}

void suggest_perf_report(const char *out)
{
	bool usual_name = has(out, "perf.data");
	char quoted[2 * PATH_MAX];
	size_t length;

	if (strlen(out) >= PATH_MAX || (!usual_name && !has(out, ".debug/.build-id")))
		return;
	quote_for_shell(quoted, out);
	for (length = strlen(quoted); length && quoted[length - 1] == '/'; length--)
		quoted[length - 1] = '\0';
	report("to read the profile: perf --buildid-dir %s/.debug report --kallsyms %s/kallsyms "
	       "-i %s/%s",
	       quoted, quoted, quoted, usual_name ? "perf.data" : "FILE");
}
