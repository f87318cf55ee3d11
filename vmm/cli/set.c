// SPDX-License-Identifier: Apache-2.0
/* `vmm set`: changes a running VM. */
#include "vmm/cli/flags.h"
#include "vmm/cli/http/client.h"
#include "vmm/cli/report.h"
#include "vmm/cli/subcommands.h"
#include "vmm/vmm.h"

static const struct usage usage = {
	"set",
	"--api-sock PATH [--pin-limit SIZE] [--balloon-size SIZE]",
	"Change a VM while it runs.",
	"  Let a guest that was booted with --spe --pin-limit 0 profile, then end that:\n"
	"    vmm set --api-sock vm.sock --pin-limit 16M\n"
	"    vmm set --api-sock vm.sock --pin-limit 0",
};

/* As `vmm run` would read them, so that a mistake in either changes nothing. */
static int read_sizes(const char *pin_limit, const char *balloon_size, uint64_t *balloon_bytes)
{
	struct vmm *vm;
	int ret = vmm_create(&vm);

	if (ret == 0 && pin_limit)
		ret = vmm_set_option(vm, "pin-limit", pin_limit);
	if (ret == 0 && balloon_size)
		ret = vmm_set_option(vm, "balloon-size", balloon_size);
	ret = ret ?: vmm_get_option(vm, "balloon-size", balloon_bytes);
	vmm_destroy(vm);
	return ret < 0 ? fail("%s", vmm_error()) : 0;
}

static int patch(const char *socket, const char *path, const char *field, json_object *value)
{
	auto_json json_object *body = json_object_new_object();

	if (!json_set(body, field, value))
		return fail("out of memory");
	return client_json(socket, "PATCH", path, body, NULL);
}

int command_set(char **argv)
{
	const char *socket = NULL, *pin_limit = NULL, *balloon_size = NULL;
	const struct flag flags[] = {
		SOCKET_FLAG(&socket),
		{ "pin-limit", "SIZE",
		  "Pin at most this much, or unlimited. What is over is released at once.",
		  &pin_limit },
		{ "balloon-size", "SIZE",
		  "Ask the guest to do without this much, in whole MiB. A bare number is MiB.",
		  &balloon_size },
		{ NULL },
	};
	int status = parse_flags(&usage, flags, argv);
	uint64_t balloon_bytes = 0;

	if (status != GO_ON)
		return status;
	if (!pin_limit && !balloon_size)
		return fail("there is nothing to set\nadd --pin-limit SIZE or --balloon-size SIZE");
	status = read_sizes(pin_limit, balloon_size, &balloon_bytes);
	if (status == 0 && pin_limit)
		status = patch(socket, "/profiling", "pin_limit", json_new_text(pin_limit));
	if (status == 0 && balloon_size)
		status = patch(socket, "/balloon", "amount_mib",
			       json_object_new_uint64((balloon_bytes + MiB - 1) / MiB));
	return status;
}
