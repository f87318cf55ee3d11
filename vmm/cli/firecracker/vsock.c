// SPDX-License-Identifier: Apache-2.0
/* /vsock. */
#include <string.h>
#include <sys/un.h>

#include "vmm/cli/firecracker/api.h"

/* The lower addresses are the host's. Clients that leave it unset send 0. */
#define FIRST_CID 3

static const struct field vsock_fields[] = {
	{ "guest_cid", FIELD_NUMBER, REQUIRED, .max = UINT32_MAX - 1 },
	{ "uds_path", FIELD_TEXT, REQUIRED },
	{ "vsock_id", FIELD_TEXT }, /* a label, in Firecracker too */
	{ NULL },
};

static int configure_vsock(struct request *request, json_object *vsock)
{
	return api_pass_field(request, vsock, "uds_path", "vsock") ?:
		       api_pass_field(request, vsock, "guest_cid", "vsock-cid");
}

static int put_vsock(struct request *request)
{
	const size_t limit = sizeof(((struct sockaddr_un *)NULL)->sun_path) - 1;

	if (strlen(json_get_text(request->body, "uds_path")) > limit)
		return refuse_field(request, "uds_path",
				    "a socket's path can have at most %zu bytes\n"
				    "use a shorter one, which may be relative",
				    limit);
	if (json_get_number(request->body, "guest_cid") < FIRST_CID)
		json_set_number(request->body, "guest_cid", FIRST_CID);
	return configure_vsock(request, request->body) ?: api_keep(request);
}

static int configure(struct request *request)
{
	return configure_vsock(request, json_get(request->api->config, "vsock"));
}

static const struct route routes[] = {
	{ "PUT", "/vsock", BEFORE_BOOT, put_vsock, vsock_fields, "vsock" },
	{ NULL },
};

const struct route_group vsock_routes = { routes, configure, .is_in_snapshots = true };
