// SPDX-License-Identifier: Apache-2.0
/*
 * PUT /metrics: a line of JSON each minute, on demand and at the end. It has those of Firecracker's
 * figures that we count too, under its names, and each is the increase since the line before.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/loop.h"
#include "vmm/cli/firecracker/api.h"
#include "vmm/cli/firecracker/logger.h"
#include "vmm/cli/firecracker/sink.h"

#define PERIOD_NS (60 * NS_PER_SEC)

struct metrics {
	struct api *api;
	struct sink sink;
	struct loop_source timer;
	json_object *written; /* the totals that earlier lines add up to */
};

struct figure {
	const char *name, *counter;
};

static const struct figure block_figures[] = {
	{ "read_count", "reads" },
	{ "read_bytes", "read_bytes" },
	{ "write_count", "writes" },
	{ "write_bytes", "write_bytes" },
	{ "flush_count", "flushes" },
	{ "execute_fails", "errors" },
	{ "rate_limiter_throttled_events", "throttles" },
	{ NULL },
};

static const struct figure net_figures[] = {
	{ "rx_packets_count", "rx_packets" },
	{ "rx_bytes_count", "rx_bytes" },
	{ "rx_rate_limiter_throttled", "rx_throttles" },
	{ "tx_packets_count", "tx_packets" },
	{ "tx_bytes_count", "tx_bytes" },
	{ "tx_rate_limiter_throttled", "tx_throttles" },
	{ NULL },
};

static const struct figure vsock_figures[] = {
	{ "rx_packets_count", "rx_packets" },
	{ "rx_bytes_count", "rx_bytes" },
	{ "tx_packets_count", "tx_packets" },
	{ "tx_bytes_count", "tx_bytes" },
	{ NULL },
};

static const struct figure entropy_figures[] = {
	{ "entropy_event_count", "requests" },
	{ "entropy_bytes", "bytes" },
	{ "entropy_rate_limiter_throttled", "throttles" },
	{ NULL },
};

static const struct kind {
	const char *name, *counters;
	const struct figure *figures;
	const char *list, *id; /* in the configuration, if there can be several */
} kinds[] = {
	{ "block", "disk", block_figures, "drives", "drive_id" },
	{ "net", "net", net_figures, "network-interfaces", "iface_id" },
	{ "vsock", "vsock", vsock_figures },
	{ "entropy", "rng", entropy_figures },
};

static json_object *read_figures(const struct api *api, const struct kind *kind, const char *device)
{
	json_object *group = json_object_new_object();

	for (const struct figure *figure = kind->figures; figure->name; figure++) {
		char counter[64];

		snprintf(counter, sizeof(counter), "%s.%s", device, figure->counter);
		json_set_number(group, figure->name, api_counter(api, counter));
	}
	return group;
}

static json_object *read_totals(const struct metrics *metrics)
{
	const struct api *api = metrics->api;
	json_object *totals = json_object_new_object(), *device, *logger;

	for (const struct kind *kind = kinds; kind < kinds + ARRAY_SIZE(kinds); kind++) {
		json_object *list = kind->list ? json_get(api->config, kind->list) : NULL;

		json_set(totals, kind->name, read_figures(api, kind, kind->counters));
		for (size_t i = 0; (device = json_at(list, i)); i++) {
			char name[256], counters[32];

			snprintf(name, sizeof(name), "%s_%s", kind->name,
				 json_get_text(device, kind->id));
			snprintf(counters, sizeof(counters), "%s%zu", kind->counters, i);
			json_set(totals, name, read_figures(api, kind, counters));
		}
	}
	logger = json_set(totals, "logger", json_object_new_object());
	json_set_number(logger, "missed_log_count", logger_missed());
	json_set_number(logger, "missed_metrics_count", metrics->sink.missed);
	return totals;
}

static json_object *subtract(json_object *now, const json_object *before)
{
	json_object *increases = json_object_new_object();

	json_object_object_foreach (now, name, value) {
		json_set_number(increases, name,
				json_object_get_uint64(value) - json_get_number(before, name));
	}
	return increases;
}

static json_object *make_line(const struct metrics *metrics, json_object *totals)
{
	json_object *line = json_object_new_object(), *server;

	json_set_number(line, "utc_timestamp_ms", clock_read_ns(CLOCK_REALTIME) / NS_PER_MS);
	server = json_set(line, "api_server", json_object_new_object());
	json_set_number(server, "process_startup_time_us", metrics->api->startup_us);
	json_set_number(server, "process_startup_time_cpu_us", metrics->api->startup_cpu_us);
	json_object_object_foreach (totals, name, group) {
		if (group)
			json_set(line, name, subtract(group, json_get(metrics->written, name)));
	}
	return line;
}

static bool write_line(struct metrics *metrics)
{
	auto_json json_object *totals = read_totals(metrics);
	auto_json json_object *line = totals ? make_line(metrics, totals) : NULL;
	const char *text = json_format(line, false);

	if (!text || !sink_write(&metrics->sink, text))
		return false;
	/* What a lost line had is in the next one. */
	json_object_put(metrics->written);
	metrics->written = json_object_get(totals);
	return true;
}

bool metrics_flush(struct api *api)
{
	return !api->metrics || write_line(api->metrics);
}

static void on_timer(void *opaque)
{
	struct metrics *metrics = opaque;

	timer_set(&metrics->timer, PERIOD_NS);
	if (api_has_booted(metrics->api))
		metrics_flush(metrics->api);
}

static void close_metrics(struct api *api)
{
	struct metrics *metrics = api->metrics;

	if (!metrics)
		return;
	loop_close(&api->run->loop, &metrics->timer);
	sink_close(&metrics->sink);
	json_object_put(metrics->written);
	free(metrics);
	api->metrics = NULL;
}

static const struct field metrics_fields[] = {
	{ "metrics_path", FIELD_TEXT, REQUIRED },
	{ NULL },
};

static int put_metrics(struct request *request)
{
	const char *path = json_get_text(request->body, "metrics_path");
	struct api *api = request->api;
	struct metrics *metrics;
	struct error err;

	if (api->metrics)
		return refuse_field(request, "metrics_path", "the metrics have a file already");
	metrics = api->metrics = malloc(sizeof(*metrics));
	if (!metrics)
		return refuse(request, "out of memory");
	*metrics = (struct metrics){ api, SINK_INIT, { -1, on_timer, metrics } };
	if (loop_add_timer(&api->run->loop, &metrics->timer, &err) < 0 ||
	    sink_open(&metrics->sink, path, "the metrics", &err) < 0) {
		close_metrics(api);
		return refuse_field(request, "metrics_path", "%s", err.text);
	}
	timer_set(&metrics->timer, PERIOD_NS);
	return api_keep(request);
}

static const struct route routes[] = {
	{ "PUT", "/metrics", BEFORE_BOOT, put_metrics, metrics_fields, "metrics" },
	{ NULL },
};

const struct route_group metrics_routes = { routes, .close = close_metrics };
