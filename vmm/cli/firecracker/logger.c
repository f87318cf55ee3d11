// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/firecracker/logger.h"

#include <stdarg.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/loop.h"
#include "base/text.h"
#include "vmm/cli/firecracker/api.h"
#include "vmm/cli/firecracker/sink.h"

/* With its head, a line stays within what a pipe takes whole. */
#define MESSAGE_SIZE 2048

static const char *const level_names[] = { "OFF", "ERROR", "WARN", "INFO", "DEBUG", "TRACE" };

static struct sink sink = SINK_INIT;
static struct logger_settings {
	enum logger_level level;
	bool show_level, show_origin;
	const char *id, *module;
} settings = { LOGGER_INFO };

bool logger_is_open(void)
{
	return sink.fd >= 0;
}

bool logger_wants(enum logger_level level, const char *module)
{
	return level <= settings.level &&
	       (!settings.module || strncmp(module, settings.module, strlen(settings.module)) == 0);
}

uint64_t logger_missed(void)
{
	return sink.missed;
}

static size_t format_head(char *line, size_t size, enum logger_level level, const char *module)
{
	uint64_t now = clock_read_ns(CLOCK_REALTIME);
	time_t seconds = (time_t)(now / NS_PER_SEC);
	struct tm time;
	size_t used = strftime(line, size, "%FT%T", localtime_r(&seconds, &time));

	return used + (size_t)snprintf(
			      line + used, size - used, ".%09ld [%.64s:%s%s%s%s%s] ",
			      (long)(now % NS_PER_SEC), settings.id,
			      gettid() == getpid() ? "main" : "vm", settings.show_level ? ":" : "",
			      settings.show_level ? level_names[level] : "",
			      settings.show_origin ? ":" : "", settings.show_origin ? module : "");
}

void logger_write(enum logger_level level, const char *module, const char *fmt, ...)
{
	char message[MESSAGE_SIZE], line[MESSAGE_SIZE];
	va_list args;
	size_t head;

	if (!logger_is_open() || !logger_wants(level, module))
		return;
	head = format_head(line, sizeof(line), level, module);
	va_start(args, fmt);
	vsnprintf(message, sizeof(message), fmt, args);
	va_end(args);
	/* It can quote a client, who must not forge a line or drive a terminal. */
	for (char *at = message; (at = strchr(at, '\n'));)
		*at = ';';
	text_escape(line + head, sizeof(line) - head, message, "");
	sink_write(&sink, line);
}

static const struct field logger_fields[] = {
	{ "log_path", FIELD_TEXT },	   { "level", FIELD_TEXT },  { "show_level", FIELD_BOOL },
	{ "show_log_origin", FIELD_BOOL }, { "module", FIELD_TEXT }, { NULL },
};

static int find_level(const char *name)
{
	for (size_t level = 0; level < ARRAY_SIZE(level_names); level++) {
		if (strcasecmp(name, level_names[level]) == 0)
			return (int)level;
	}
	return strcasecmp(name, "Warning") == 0 ? LOGGER_WARNING : -1;
}

/* Fields that are left out keep their values. */
static int put_logger(struct request *request)
{
	const char *path = json_get_text(request->body, "log_path");
	const char *level = json_get_text(request->body, "level");
	auto_json json_object *logger = json_object_new_object();
	struct error err;

	if (level && find_level(level) < 0)
		return refuse_field(request, "level",
				    "\"%.64s\" is not one of Off|Error|Warning|Info|Debug|Trace",
				    level);
	if (path && sink_open(&sink, path, "the log", &err) < 0)
		return refuse_field(request, "log_path", "%s", err.text);
	json_update(logger, json_get(request->api->config, "logger"));
	json_update(logger, request->body);
	settings = (struct logger_settings){
		.level = (enum logger_level)find_level(json_get_text(logger, "level") ?: "Info"),
		.show_level = json_get_bool(logger, "show_level"),
		.show_origin = json_get_bool(logger, "show_log_origin"),
		.id = request->api->id,
	};
	if (api_store(request, "logger", logger))
		return REFUSED;
	settings.module = json_get_text(logger, "module");
	return 0;
}

static void close_logger(struct api *api)
{
	sink_close(&sink);
	settings = (struct logger_settings){ LOGGER_INFO };
}

static const struct route routes[] = {
	{ "PUT", "/logger", BEFORE_BOOT, put_logger, logger_fields, "logger" },
	{ NULL },
};

const struct route_group logger_routes = { routes, .close = close_logger };
