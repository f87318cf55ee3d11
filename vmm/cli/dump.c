// SPDX-License-Identifier: Apache-2.0
/* `vmm dump`, which asks a running VM for a core, and the --dump of `vmm run`. */
#include "vmm/cli/dump.h"

#include <fcntl.h>

#include "base/atomic_file.h"
#include "base/claim.h"
#include "vmm/cli/flags.h"
#include "vmm/cli/http/client.h"
#include "vmm/cli/report.h"
#include "vmm/cli/settings.h"
#include "vmm/cli/subcommands.h"

int command_dump(char **argv)
{
	static const struct usage usage = {
		"dump", "--api-sock PATH FILE",
		"Write a guest's memory and registers as an ELF core, for gdb, drgn or crash.\n"
		"The guest stands still while its memory is copied, and then goes on.",
		"vmm dump --api-sock vm.sock vmcore\ndrgn -c vmcore -s vmlinux"
	};
	const char *socket = NULL, *file = NULL;
	const struct flag flags[] = {
		SOCKET_FLAG(&socket),
		{ "", "FILE", "Where it goes. What is there is replaced only when it is whole.",
		  &file, true },
		{ NULL },
	};
	int status = parse_flags(&usage, flags, argv);
	auto_json json_object *body = NULL;

	if (status != GO_ON)
		return status;
	body = json_object_new_object();
	return client_set_path(body, "path", file) ?:
						     client_json(socket, "PUT", "/dump", body, NULL);
}

static void drop_claim(struct run *run)
{
	claim_abandon(run->dump_claim);
	run->dump_claim = NULL;
}

int dump_prepare(struct run *run, struct error *err)
{
	const struct claim_request request = { run_setting(run, "dump"), "--dump", CLAIM_WRITE };
	struct atomic_file trial;
	int ret;

	drop_claim(run);
	if (!request.path)
		return 0;
	ret = atomic_file_open(&trial, request.path, err);
	atomic_file_close(&trial);
	if (ret < 0 && !strchr(err->text, '\n'))
		error_append(err, "\nput it in a directory that you can write to");
	if (ret == 0)
		ret = claim_output(&run->dump_claim, request, O_WRONLY, err);
	if (ret < 0)
		return error_wrap(err, ret, "--dump");
	close(ret);
	return 0;
}

void dump_finish(struct run *run)
{
	const char *path = run_setting(run, "dump");

	drop_claim(run);
	if (!path || !run->vm || vmm_get_stop_reason(run->vm) != VMM_STOP_PANIC)
		return;
	if (vmm_save_dump(run->vm, path, -1) < 0)
		report("%s", vmm_error());
	else
		report("the guest's core is in %s", path);
}
