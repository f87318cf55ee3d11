// SPDX-License-Identifier: Apache-2.0
/* `vmm snapshot`: asks a running VM to save itself. */
#include <string.h>

#include "vmm/cli/flags.h"
#include "vmm/cli/http/client.h"
#include "vmm/cli/report.h"
#include "vmm/cli/subcommands.h"

int command_snapshot(char **argv)
{
	static const struct usage usage = {
		"snapshot", "--api-sock PATH [--stop] [--disks keep|leave] FILE",
		"Save a VM in one file, which vmm run --restore starts again. The guest stands\n"
		"still while its memory and its writable disks are copied, and then goes on.",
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

	if (status != GO_ON)
		return status;
	if (disks && strcmp(disks, "keep") != 0 && strcmp(disks, "leave") != 0)
		return fail("--disks: there is no choice '%.64s'\nchoose keep or leave", disks);
	body = json_object_new_object();
	json_set_bool(body, "stop", stop != NULL);
	if (disks)
		json_set_bool(body, "keep_disks", strcmp(disks, "keep") == 0);
	status = client_set_path(body, "path", file) ?:
			 client_json(socket, "PUT", "/snapshot", body, NULL);
	json_object_put(body);
	return status;
}
