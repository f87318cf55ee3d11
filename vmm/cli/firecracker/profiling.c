// SPDX-License-Identifier: Apache-2.0
/* /profiling and /pins. The fields are the library's options, and take the same values. */
#include <inttypes.h>

#include "vmm/cli/firecracker/api.h"
#include "vmm/cli/flags.h"
#include "vmm/cli/settings.h"

/* The option pebs, as vmm_get_option() gives it */
#define PEBS_MODEL 2

static const struct field profiling_fields[] = {
	{ "pmu", FIELD_BOOL },
	{ "pmu_allow", FIELD_TEXT },
	{ "spe", FIELD_BOOL },
	{ "pebs", FIELD_SCALAR },
	{ "pin", FIELD_TEXT, .choices = "on-demand|all|off" },
	{ "pin_limit", FIELD_SCALAR },
	{ "pin_window", FIELD_SCALAR },
	{ "pin_idle", FIELD_SCALAR },
	{ NULL },
};

static const struct field limit_change[] = {
	{ "pin_limit", FIELD_SCALAR, REQUIRED },
	{ NULL },
};

static struct name option_of(const struct field *field)
{
	return respell(field->name, '_', '-');
}

/* All are tried before any is kept. */
static int put_profiling(struct request *request)
{
	const struct field *field;
	int ret = 0;

	for (field = profiling_fields; ret == 0 && field->name; field++)
		ret = api_pass_field(request, request->body, field->name, option_of(field).text);
	for (field = profiling_fields; ret == 0 && field->name; field++)
		ret = api_change_setting(request, field->name, option_of(field).text);
	return ret;
}

static int patch_profiling(struct request *request)
{
	return api_change_setting(request, "pin_limit", "pin-limit");
}

static const char *as_given(const struct run *run, const char *option)
{
	return run_setting(run, option) ?: run_option_find(option).fallback;
}

static int get_profiling(struct request *request)
{
	const struct run *run = request->api->run;
	json_object *profiling;
	uint64_t pebs, spe;

	if (api_refresh(request))
		return REFUSED;
	pebs = api_option(request, "pebs");
	spe = api_option(request, "spe");
	profiling = json_object_new_object();
	for (const struct field *field = profiling_fields; field->name; field++)
		json_set_text(profiling, field->name, as_given(run, option_of(field).text));
	/* These three can follow from each other, and from the kernel's arguments. */
	json_set_bool(profiling, "pmu",
		      api_option(request, "pmu") || spe || pebs || run_setting(run, "pmu-allow"));
	json_set_bool(profiling, "spe", spe);
	json_set(profiling, "pebs",
		 pebs == PEBS_MODEL ? json_new_text("model") : json_object_new_boolean(pebs != 0));
	return reply_json(request, profiling);
}

static int add_pin(void *list, const struct vmm_pin *pin)
{
	json_object *entry = json_append(list, json_object_new_object());
	char address[24];

	/* Many readers of JSON would round it as a number. */
	snprintf(address, sizeof(address), "0x%016" PRIx64, vmm_pin_get(pin, VMM_PIN_ADDRESS));
	json_set_number(entry, "vcpu", vmm_pin_get(pin, VMM_PIN_VCPU));
	json_set_text(entry, "address", address);
	json_set_number(entry, "size", vmm_pin_get(pin, VMM_PIN_SIZE));
	json_set_number(entry, "bytes", vmm_pin_get(pin, VMM_PIN_BYTES));
	json_set_bool(entry, "active", vmm_pin_get(pin, VMM_PIN_ACTIVE));
	return 0;
}

static void set_limit(json_object *object, const char *key, uint64_t limit)
{
	if (limit > INT64_MAX)
		json_set_text(object, key, NULL);
	else
		json_set_number(object, key, limit);
}

static int get_pins(struct request *request)
{
	const struct api *api = request->api;
	uint64_t host_limit = api_counter(api, "host_pin.limit_bytes");
	uint64_t host_bytes = api_counter(api, "host_pin.bytes");
	json_object *pins = json_object_new_object();

	json_set_bool(pins, "has_buffers",
		      api_option(request, "spe") || api_option(request, "pebs"));
	json_set_number(pins, "bytes", api_counter(api, "pin.bytes"));
	json_set_number(pins, "peak_bytes", api_counter(api, "pin.peak_bytes"));
	set_limit(pins, "limit_bytes", api_counter(api, "pin.limit_bytes"));
	json_set_number(pins, "refusals", api_counter(api, "pin.refusals"));
	if (host_limit || host_bytes) {
		json_object *host = json_set(pins, "host", json_object_new_object());

		json_set_number(host, "bytes", host_bytes);
		set_limit(host, "limit_bytes", host_limit);
	}
	vmm_list_pins(request->vm, add_pin, json_set(pins, "pins", json_object_new_array()));
	return reply_json(request, pins);
}

static const struct route routes[] = {
	{ "GET", "/profiling", ANY_TIME, get_profiling },
	{ "PUT", "/profiling", BEFORE_BOOT, put_profiling, profiling_fields, "profiling" },
	{ "PATCH", "/profiling", ANY_TIME, patch_profiling, limit_change },
	{ "GET", "/pins", AFTER_BOOT, get_pins },
	{ NULL },
};

const struct route_group profiling_routes = { routes };
