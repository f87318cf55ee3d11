// SPDX-License-Identifier: Apache-2.0
/* GET /metrics: every counter of the library, in the text format of Prometheus. */
#include <inttypes.h>
#include <string.h>

#include "vmm/cli/firecracker/api.h"

static bool ends_with(const char *text, const char *end)
{
	return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

/* Amounts of memory go up and down. The bytes that a device has moved, and all else, only grow. */
static bool is_gauge(const char *counter)
{
	static const char *const groups[] = { "pin.", "host_pin.", "balloon.", "hotmem." };

	for (size_t i = 0; i < ARRAY_SIZE(groups); i++) {
		if (strncmp(counter, groups[i], strlen(groups[i])) == 0)
			return ends_with(counter, "bytes");
	}
	return false;
}

static void print_counter(FILE *out, const char *counter, uint64_t value)
{
	bool is_time = ends_with(counter, "_ns");
	int length = (int)(strlen(counter) - (is_time ? strlen("_ns") : 0));
	char name[96];

	snprintf(name, sizeof(name), "vmm_%.*s%s%s", length, counter, is_time ? "_seconds" : "",
		 is_gauge(counter) ? "" : "_total");
	for (char *dot = name; (dot = strchr(dot, '.'));)
		*dot = '_';
	fprintf(out, "# HELP %s The counter %s.\n# TYPE %s %s\n%s ", name, counter, name,
		is_gauge(counter) ? "gauge" : "counter", name);
	if (is_time)
		fprintf(out, "%" PRIu64 ".%09" PRIu64 "\n", value / 1000000000, value % 1000000000);
	else if (value == UINT64_MAX)
		fputs("+Inf\n", out);
	else
		fprintf(out, "%" PRIu64 "\n", value);
}

static void print_gauge(FILE *out, const char *name, const char *help, uint64_t value)
{
	fprintf(out, "# HELP %s %s\n# TYPE %s gauge\n%s %" PRIu64 "\n", name, help, name, name,
		value);
}

static int get_metrics(struct request *request)
{
	FILE *out =
		api_refresh(request) ? NULL : reply_stream(request, "text/plain; version=0.0.4");
	const char *counter;

	if (!out)
		return REFUSED;
	/* An ID has nothing in it that a label would have to escape. */
	fprintf(out,
		"# HELP vmm_info The instance.\n# TYPE vmm_info gauge\n"
		"vmm_info{id=\"%s\",version=\"%s\"} 1\n",
		request->api->id, vmm_version());
	print_gauge(out, "vmm_running", "1 if the guest has booted and is not paused.",
		    vmm_get_state(request->vm) == VMM_STATE_RUNNING);
	print_gauge(out, "vmm_vcpus", "The number of vCPUs.", api_option(request, "cpus"));
	print_gauge(out, "vmm_memory_bytes", "Guest RAM.", api_option(request, "memory"));
	for (size_t i = 0; (counter = vmm_counter_name(i)); i++)
		print_counter(out, counter, api_counter(request->api, counter));
	return 0;
}

static const struct route routes[] = {
	{ "GET", "/metrics", ANY_TIME, get_metrics },
	{ NULL },
};

const struct route_group prometheus_routes = { routes };
