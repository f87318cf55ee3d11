// SPDX-License-Identifier: Apache-2.0
/* Routes for a guest that has gone wrong. */
#include <string.h>

#include "vmm/cli/firecracker/api.h"

#define PATIENCE_MS 10000

static const struct field dump_fields[] = {
	{ "path", FIELD_TEXT, REQUIRED },
	{ NULL },
};

static int put_dump(struct request *request)
{
	const char *path = json_get_text(request->body, "path");

	return refuse_if_failed(request, vmm_save_dump(request->vm, path, PATIENCE_MS));
}

static const struct field sysrq_fields[] = {
	{ "key", FIELD_TEXT, REQUIRED },
	{ NULL },
};

static int put_sysrq(struct request *request)
{
	const char *key = json_get_text(request->body, "key");

	if (strlen(key) != 1)
		return refuse_field(request, "key", "it is not one letter or digit");
	return refuse_if_failed(request, vmm_send_sysrq(request->vm, *key));
}

static const struct field nmi_fields[] = {
	{ "vcpu", FIELD_NUMBER },
	{ NULL },
};

static int put_nmi(struct request *request)
{
	return refuse_if_failed(request,
				vmm_send_nmi(request->vm, json_get_number(request->body, "vcpu")));
}

static const struct route routes[] = {
	{ "PUT", "/dump", AFTER_BOOT, put_dump, dump_fields },
	{ "PUT", "/sysrq", AFTER_BOOT, put_sysrq, sysrq_fields },
	{ "PUT", "/nmi", AFTER_BOOT, put_nmi, nmi_fields },
	{ NULL },
};

const struct route_group debug_routes = { routes };
