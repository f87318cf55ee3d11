// SPDX-License-Identifier: Apache-2.0
/* /balloon and its statistics. */
#include "vmm/cli/firecracker/api.h"
#include "vmm/cli/settings.h"

#define PAGE_BYTES 4096 /* in the balloon's protocol, on every host */
#define INTERVAL   "stats_polling_interval_s"

static const struct field balloon_fields[] = {
	{ "amount_mib", FIELD_NUMBER, REQUIRED, .max = INT32_MAX },
	{ "deflate_on_oom", FIELD_BOOL, REQUIRED },
	{ INTERVAL, FIELD_NUMBER, .max = UINT16_MAX },
	{ "free_page_reporting", FIELD_BOOL },
	{ "free_page_hinting", FIELD_BOOL },
	{ NULL },
};

static const struct field size_change[] = {
	{ "amount_mib", FIELD_NUMBER, REQUIRED, .max = INT32_MAX },
	{ NULL },
};

static const struct field interval_change[] = {
	{ INTERVAL, FIELD_NUMBER, REQUIRED, .max = UINT16_MAX },
	{ NULL },
};

static const struct field hinting_fields[] = {
	{ "acknowledge_on_stop", FIELD_BOOL },
	{ NULL },
};

static const struct field no_fields[] = { { NULL } };

static int configure(struct request *request)
{
	json_object *balloon = json_get(request->api->config, "balloon");
	int ret;

	if (!balloon)
		return 0;
	ret = api_set_option(request, NULL, "balloon", "true");
	ret = ret ?: api_set_option(request, NULL, "balloon-reporting", "false");
	ret = ret ?: api_pass_field(request, balloon, "free_page_reporting", "balloon-reporting");
	ret = ret ?: api_pass_field(request, balloon, "free_page_hinting", "balloon-hinting");
	ret = ret ?: api_pass_field(request, balloon, "deflate_on_oom", "balloon-deflate");
	ret = ret ?: api_pass_field(request, balloon, INTERVAL, "balloon-stats");
	return ret ?: api_pass_field(request, balloon, "amount_mib", "balloon-size");
}

static int put_balloon(struct request *request)
{
	if (api_refresh(request))
		return REFUSED;
	/* For `vmm run` a --memory is still to come, and the boot checks it. */
	if (request->api->run->is_firecracker &&
	    json_get_number(request->body, "amount_mib") >= api_option(request, "memory") / MiB)
		return refuse_field(request, "amount_mib", "that leaves the guest no memory");
	return api_keep(request);
}

static bool has_balloon(const struct request *request)
{
	return api_option(request, "balloon") || api_option(request, "balloon-size") ||
	       api_option(request, "balloon-stats");
}

static int require_balloon(struct request *request)
{
	if (api_refresh(request))
		return REFUSED;
	return has_balloon(request) ? 0 :
				      refuse(request, "the guest has no balloon\n"
						      "give it one before it boots: PUT /balloon, "
						      "or --balloon");
}

static json_object *describe_balloon(const struct request *request)
{
	const char *changed = run_setting(request->api->run, "balloon-stats");
	uint64_t size = api_option(request, "balloon-size");
	uint64_t interval = api_option(request, "balloon-stats");
	json_object *balloon = json_object_new_object();

	if (api_has_booted(request->api))
		size = api_counter(request->api, "balloon.target_bytes");
	if (changed)
		vmm_parse_duration(changed, &interval);
	json_set_number(balloon, "amount_mib", size / MiB);
	json_set_bool(balloon, "deflate_on_oom", api_option(request, "balloon-deflate"));
	json_set_number(balloon, INTERVAL, (interval + NS_PER_SEC - 1) / NS_PER_SEC);
	json_set_bool(balloon, "free_page_hinting", api_option(request, "balloon-hinting"));
	json_set_bool(balloon, "free_page_reporting", api_option(request, "balloon-reporting"));
	return balloon;
}

static int get_balloon(struct request *request)
{
	return require_balloon(request) ?: reply_json(request, describe_balloon(request));
}

static int patch_size(struct request *request)
{
	return require_balloon(request) ?:
					  api_change_setting(request, "amount_mib", "balloon-size");
}

static int patch_interval(struct request *request)
{
	return require_balloon(request) ?: api_change_setting(request, INTERVAL, "balloon-stats");
}

static int get_statistics(struct request *request)
{
	static const char *const reported[] = {
		"swap_in",	    "swap_out",	   "major_faults",
		"minor_faults",	    "free_memory", "total_memory",
		"available_memory", "disk_caches", "hugetlb_allocations",
		"hugetlb_failures", "oom_kill",	   "alloc_stall",
		"async_scan",	    "direct_scan", "async_reclaim",
		"direct_reclaim",
	};
	uint64_t target = api_counter(request->api, "balloon.target_bytes");
	uint64_t actual = api_counter(request->api, "balloon.bytes");
	json_object *statistics;

	if (require_balloon(request))
		return REFUSED;
	if (!api_option(request, "balloon-stats"))
		return refuse(request, "the balloon has no statistics\nset " INTERVAL
				       " before the guest boots");
	statistics = json_object_new_object();
	json_set_number(statistics, "target_pages", target / PAGE_BYTES);
	json_set_number(statistics, "actual_pages", actual / PAGE_BYTES);
	json_set_number(statistics, "target_mib", target / MiB);
	json_set_number(statistics, "actual_mib", actual / MiB);
	for (size_t i = 0; i < ARRAY_SIZE(reported); i++) {
		char counter[32];
		uint64_t value;

		snprintf(counter, sizeof(counter), "memory.%s", reported[i]);
		if (vmm_get_counter(request->vm, counter, &value) == 0)
			json_set_number(statistics, reported[i], value);
	}
	return reply_json(request, statistics);
}

static int require_hinting(struct request *request)
{
	if (require_balloon(request))
		return REFUSED;
	return api_option(request, "balloon-hinting") ?
		       0 :
		       refuse(request, "the balloon has no free page hinting\n"
				       "set free_page_hinting before the guest boots");
}

static int hint(struct request *request, const char *command)
{
	return require_hinting(request) ?:
					  refuse_if_failed(request,
							   vmm_update_device(request->vm, "balloon", "hint", command));
}

static int start_hinting(struct request *request)
{
	const json_object *acknowledge = json_get(request->body, "acknowledge_on_stop");

	return hint(request, !acknowledge || json_object_get_boolean(acknowledge) ? "run" : "hold");
}

static int stop_hinting(struct request *request)
{
	return hint(request, "stop");
}

static int get_hinting(struct request *request)
{
	json_object *status;
	uint64_t answer;

	if (require_hinting(request))
		return REFUSED;
	status = json_object_new_object();
	json_set_number(status, "host_cmd", api_counter(request->api, "balloon.hint_command"));
	if (vmm_get_counter(request->vm, "balloon.hint_answer", &answer) == 0)
		json_set_number(status, "guest_cmd", answer);
	return reply_json(request, status);
}

static void describe(const struct request *request, json_object *config)
{
	if (has_balloon(request))
		json_set(config, "balloon", describe_balloon(request));
}

static const struct route routes[] = {
	{ "GET", "/balloon", ANY_TIME, get_balloon },
	{ "PUT", "/balloon", BEFORE_BOOT, put_balloon, balloon_fields, "balloon" },
	{ "PATCH", "/balloon", AFTER_BOOT, patch_size, size_change },
	{ "GET", "/balloon/statistics", AFTER_BOOT, get_statistics },
	{ "PATCH", "/balloon/statistics", AFTER_BOOT, patch_interval, interval_change },
	{ "PATCH", "/balloon/hinting/start", AFTER_BOOT, start_hinting, hinting_fields,
	  .may_lack_body = true },
	{ "PATCH", "/balloon/hinting/stop", AFTER_BOOT, stop_hinting, no_fields,
	  .may_lack_body = true },
	{ "GET", "/balloon/hinting/status", AFTER_BOOT, get_hinting },
	{ NULL },
};

const struct route_group balloon_routes = { routes, configure, .describe = describe,
					    .is_in_snapshots = true };
