// SPDX-License-Identifier: Apache-2.0
/* `vmm exec`. The answer carries a ticket, and the client does the rest. */
#include <errno.h>

#include "vmm/cli/firecracker/api.h"

static int open_exec(struct request *request)
{
	int ticket = vmm_open_exec(request->vm);

	if (ticket == -ENOENT)
		return refuse(request, "the guest runs its own init, which takes no commands\n"
				       "use its console, or ssh through --net or --vsock");
	if (refuse_if_failed(request, ticket))
		return REFUSED;
	request->reply.has_descriptor = true;
	request->reply.descriptor = ticket;
	return 0;
}

static const struct route routes[] = {
	{ "PUT", "/exec", AFTER_BOOT, open_exec },
	{ NULL },
};

const struct route_group exec_routes = { routes };
