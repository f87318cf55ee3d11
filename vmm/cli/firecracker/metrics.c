// SPDX-License-Identifier: Apache-2.0
/*
 * PUT /metrics: a line of JSON each minute, on demand and at the end. It has those of Firecracker's
 * figures that we count too, under its names. Most are the increase since the line before.
 */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/loop.h"
#include "vmm/cli/firecracker/api.h"
#include "vmm/cli/firecracker/logger.h"
#include "vmm/cli/firecracker/metrics_figures.h"
#include "vmm/cli/firecracker/sink.h"
#include "vmm/cli/mmds/service.h"

#define PERIOD_NS (60 * NS_PER_SEC)

struct metrics {
	struct api *api;
	struct sink sink;
	struct loop_source timer;
	json_object *written; /* the totals that earlier lines add up to */
};

/* A counter that the VM lacks is left out, rather than made up. */
static void set_figure(const struct api *api, json_object *to, const char *name, const char *device,
		       const char *counter, const char *suffix)
{
	char whole[64];
	uint64_t value;

	snprintf(whole, sizeof(whole), "%s.%s%s", device, counter, suffix);
	if (vmm_get_counter(api->run->vm, whole, &value) == 0)
		json_set_number(to, name, strstr(name, "_us") ? value / 1000 : value);
}

static json_object *read_figures(const struct api *api, const struct figure_group *group,
				 const char *device)
{
	json_object *figures = json_object_new_object();

	for (const struct figure *figure = group->figures; figure->name; figure++) {
		json_object *latency;

		if (!figure->is_latency) {
			set_figure(api, figures, figure->name, device, figure->counter, "");
			continue;
		}
		latency = json_set(figures, figure->name, json_object_new_object());
		set_figure(api, latency, "min_us", device, figure->counter, "_min_ns");
		set_figure(api, latency, "max_us", device, figure->counter, "_max_ns");
		set_figure(api, latency, "sum_us", device, figure->counter, "_sum_ns");
	}
	return figures;
}

struct group_name {
	char text[256];
};

static struct group_name name_of_device(const struct figure_group *group, const char *id)
{
	struct group_name name;

	snprintf(name.text, sizeof(name.text), "%s_%s", group->name, id);
	return name;
}

static void read_group(const struct api *api, const struct figure_group *group, json_object *totals)
{
	json_object *list = group->list ? json_get(api->config, group->list) : NULL, *device;
	auto_json json_object *sums = read_figures(api, group, group->counters);

	if (sums && json_object_object_length(sums))
		json_set(totals, group->name, json_object_get(sums));
	for (size_t i = 0; (device = json_at(list, i)); i++) {
		const struct figure_group *own =
			json_get(device, "socket") ? &vhost_user_group : group;
		char counters[32];

		snprintf(counters, sizeof(counters), "%s%zu", group->counters, i);
		json_set(totals, name_of_device(own, json_get_text(device, group->id_key)).text,
			 read_figures(api, own, counters));
	}
}

/* What the command counts itself */
static void read_own(const struct metrics *metrics, json_object *totals)
{
	const struct api *api = metrics->api;
	json_object *logger = json_set(totals, "logger", json_object_new_object());
	json_object *signals = json_set(totals, "signals", json_object_new_object());
	json_object *mmds = json_get(totals, "mmds");

	json_set_number(logger, "missed_log_count", logger_missed());
	json_set_number(logger, "missed_metrics_count", metrics->sink.missed);
	json_set_number(mmds, "rx_no_token", api->mmds->nr_without_token);
	json_set_number(mmds, "rx_invalid_token", api->mmds->nr_bad_tokens);
	json_set_number(signals, "sighup", api->run->fatal_signal == SIGHUP);
	json_set_number(signals, "sigxcpu", api->run->fatal_signal == SIGXCPU);
	json_set_number(signals, "sigxfsz", api->run->fatal_signal == SIGXFSZ);
}

/* NOLINTBEGIN(misc-no-recursion): the figures are nested three deep. */
static json_object *subtract(json_object *now, const json_object *before)
{
	json_object *increases = json_object_new_object();

	json_object_object_foreach (now, name, value) {
		bool is_level = strstr(name, "_us") && strcmp(name, "sum_us") != 0;

		if (json_object_is_type(value, json_type_object))
			json_set(increases, name, subtract(value, json_get(before, name)));
		else
			json_set_number(increases, name,
					json_object_get_uint64(value) -
						(is_level ? 0 : json_get_number(before, name)));
	}
	return increases;
}
/* NOLINTEND(misc-no-recursion) */

/* The members of a line that are not increases */
static json_object *begin_line(const struct api *api)
{
	const json_object *config = json_get(api->config, "metrics");
	json_object *line = json_object_new_object(), *server;

	json_set_number(line, "utc_timestamp_ms", clock_read_ns(CLOCK_REALTIME) / NS_PER_MS);
	if (json_get_bool(config, "emit_id"))
		json_set_text(line, "id", api->id);
	if (json_get(config, "properties"))
		json_set(line, "properties", json_object_get(json_get(config, "properties")));
	server = json_set(line, "api_server", json_object_new_object());
	json_set_number(server, "process_startup_time_us", api->startup_us);
	json_set_number(server, "process_startup_time_cpu_us", api->startup_cpu_us);
	return line;
}

static bool write_line(struct metrics *metrics)
{
	auto_json json_object *line = begin_line(metrics->api), *totals = json_object_new_object();
	auto_json json_object *increases = NULL;
	const char *text;

	if (!totals)
		return false;
	for (const struct figure_group *group = figure_groups; group->name; group++)
		read_group(metrics->api, group, totals);
	read_own(metrics, totals);
	requests_describe(metrics->api, totals, line);
	increases = subtract(totals, metrics->written);
	json_update(line, increases);
	text = json_format(line, false);
	if (!text || !sink_write(&metrics->sink, text))
		return false;
	/* What a lost line had is in the next one. */
	json_object_put(metrics->written);
	metrics->written = json_object_get(totals);
	return true;
}

void metrics_forget(struct api *api, const char *list, const char *id)
{
	json_object *written = api->metrics ? api->metrics->written : NULL;

	for (const struct figure_group *group = figure_groups; written && group->name; group++) {
		if (group->list && strcmp(group->list, list) == 0)
			json_object_object_del(written, name_of_device(group, id).text);
	}
	if (written && strcmp(list, "drives") == 0)
		json_object_object_del(written, name_of_device(&vhost_user_group, id).text);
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
	{ "emit_id", FIELD_BOOL },
	{ "properties", FIELD_OBJECT, .members = any_json },
	{ NULL },
};

static int check_properties(struct request *request)
{
	json_object *properties = json_get(request->body, "properties");

	if (!properties)
		return 0;
	if (!json_object_is_type(properties, json_type_object))
		return refuse_field(request, "properties", "it is not an object");
	json_object_object_foreach (properties, name, value) {
		if (!json_object_is_type(value, json_type_string))
			return refuse_field(request, "properties", "'%.64s' is not text in quotes",
					    name);
	}
	return 0;
}

static int put_metrics(struct request *request)
{
	const char *path = json_get_text(request->body, "metrics_path");
	struct api *api = request->api;
	struct metrics *metrics;
	struct error err;

	if (check_properties(request))
		return REFUSED;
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

static int configure(struct request *request)
{
	return request->api->metrics ? api_set_option(request, NULL, "latencies", "true") : 0;
}

static const struct route routes[] = {
	{ "PUT", "/metrics", BEFORE_BOOT, put_metrics, metrics_fields, "metrics" },
	{ NULL },
};

const struct route_group metrics_routes = { routes, configure, close_metrics };
