// SPDX-License-Identifier: Apache-2.0
/* `vmm snapshot`: asks a running VM to save itself. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "vmm/cli/flags.h"
#include "vmm/cli/http/client.h"
#include "vmm/cli/report.h"
#include "vmm/cli/subcommands.h"

/* The VM has a working directory of its own. NULL, with errno, on failure. */
static char *absolute_path(const char *path)
{
	char *directory, *result;

	if (*path == '/')
		return strdup(path);
	directory = getcwd(NULL, 0);
	if (!directory || asprintf(&result, "%s/%s", directory, path) < 0)
		result = NULL;
	free(directory);
	return result;
}

int command_snapshot(char **argv)
{
	static const struct usage usage = {
		"snapshot", "--api-sock PATH [--stop] [--disks keep|leave] FILE",
		"Save a VM in one file, which vmm run --restore starts again. The guest stands still "
		"while its memory and its writable disks are copied, and then goes on.",
		"vmm snapshot --api-sock vm.sock warm.snap\nvmm run --restore warm.snap"
	};
	const char *socket = NULL, *file = NULL, *stop = NULL, *disks = NULL;
	const struct flag flags[] = {
		SOCKET_FLAG(&socket),
		{ "stop", NULL, "Stop the VM afterwards, so that its disks stay as they are.",
		  &stop },
		{ "disks", "keep|leave",
		  "Keep the contents of the writable disks in the file, or leave them out, so that "
		  "a restore needs the disks as they are now. The default is keep, or leave with --stop.",
		  &disks },
		{ "", "FILE", "Where it goes. What is there is replaced only when it is whole.",
		  &file, true },
		{ NULL },
	};
	int status = parse_flags(&usage, flags, argv);
	json_object *body;
	char *path;

	if (status != GO_ON)
		return status;
	if (disks && strcmp(disks, "keep") != 0 && strcmp(disks, "leave") != 0)
		return fail("--disks: there is no choice '%.64s'\nchoose keep or leave", disks);
	path = absolute_path(file);
	if (!path)
		return fail("cannot tell where %s is: %s\ngive its whole path", file,
			    strerror(errno));
	body = json_object_new_object();
	json_set_text(body, "path", path);
	json_set_bool(body, "stop", stop != NULL);
	if (disks)
		json_set_bool(body, "keep_disks", strcmp(disks, "keep") == 0);
	if (strcmp(json_get_text(body, "path") ?: path, path) != 0)
		status = fail("%s is not UTF-8, which the API needs\nchoose another name", path);
	else
		status = client_json(socket, "PUT", "/snapshot", body, NULL);
	json_object_put(body);
	free(path);
	return status;
}
