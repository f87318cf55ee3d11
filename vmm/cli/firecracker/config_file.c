// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/firecracker/config_file.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "vmm/cli/firecracker/devices.h"
#include "vmm/cli/http/parse.h"
#include "vmm/cli/report.h"
#include "vmm/cli/settings.h"
#include "vmm/cli/suggest.h"

#define OPTIONS_KEY "options"
#define MAX_VALUES  1024

static int call(struct api *api, const struct route *route, const char *id, json_object *body,
		struct fault *fault)
{
	struct request request = { .api = api, .route = route, .id = id, .body = body };
	int ret = routes_call(&request);

	*fault = request.fault;
	return ret;
}

static int load_list(struct api *api, const struct route *route, json_object *list,
		     struct fault *fault)
{
	const char *brace = strchr(route->path, '{');
	char id_key[32], place[FAULT_FIELD_SIZE];

	if (!json_object_is_type(list, json_type_array))
		return fault_set(fault, route->key, "it is not a list\nput [ ] around it");
	snprintf(id_key, sizeof(id_key), "%.*s", (int)strcspn(brace + 1, "}"), brace + 1);
	for (size_t i = 0; i < json_object_array_length(list); i++) {
		const char *id = json_get_text(json_at(list, i), id_key) ?: "";

		snprintf(place, sizeof(place), "%s[%zu]", route->key, i);
		/* A second request would replace the first. In a file that is a slip. */
		if (device_find(json_get(api->config, route->key), id_key, id) >= 0)
			fault_set(fault, id_key, "an earlier one is '%.64s' too", id);
		else if (call(api, route, id, json_at(list, i), fault) == 0)
			continue;
		return fault_nest(fault, place);
	}
	return 0;
}

static int load_value(struct run *run, const char *name, json_object *value, struct fault *fault)
{
	static const struct field scalar = { "value", FIELD_SCALAR };

	if (schema_check_value(&scalar, value, fault))
		return fault_nest(fault, name);
	/* The library checks the others. */
	if (run_option_find(name).is_own && !*json_object_get_string(value))
		return fault_set(fault, name, "the value is empty");
	if (strcmp(name, "config-file") == 0)
		return fault_set(fault, name, "it can be given only on the command line of vmm");
	if (run_set_option(run, name, json_object_get_string(value)) < 0)
		return fault_set(fault, name, "%s", option_error(name));
	if (!run_remember(run, name, json_object_get_string(value)))
		return fault_set(fault, name, "out of memory");
	return 0;
}

static int load_option(struct run *run, const char *name, json_object *value, struct fault *fault)
{
	int ret = 0;

	if (!run_option_find(name).name)
		return fault_set(fault, *name ? name : "\"\"",
				 "there is no such option\n%svmm run --help lists them",
				 did_you_mean(name, "", run_option_name).text);
	if (!json_object_is_type(value, json_type_array))
		return value ? load_value(run, name, value, fault) : 0;
	if (json_object_array_length(value) > MAX_VALUES)
		return fault_set(fault, name, "an option can have at most %d values", MAX_VALUES);
	for (size_t i = 0; ret == 0 && i < json_object_array_length(value); i++)
		ret = load_value(run, name, json_at(value, i), fault);
	return ret;
}

static int load_options(struct api *api, json_object *options, struct fault *fault)
{
	if (!json_object_is_type(options, json_type_object))
		return fault_set(fault, NULL, "it is not an object\nwrite {\"NAME\": \"VALUE\"}");
	json_object_object_foreach (options, name, value) {
		if (load_option(api->run, name, value, fault))
			return REFUSED;
	}
	return 0;
}

static int check_key(const char *key, struct fault *fault)
{
	struct suggestion suggestion = { "" };
	const struct route *route;

	for (size_t i = 0; (route = route_at(i)); i++) {
		if (route->key && strcmp(route->key, key) == 0)
			return 0;
		if (route->key)
			suggestion_consider(&suggestion, key, "", route->key);
	}
	if (strcmp(key, OPTIONS_KEY) == 0)
		return 0;
	suggestion_consider(&suggestion, key, "", OPTIONS_KEY);
	return fault_set(fault, *key ? key : "\"\"", "there is no such member\n%s%s",
			 suggestion.text,
			 run_option_find(key).name ? "an option goes inside \"options\"" :
						     "fleets.md lists the members");
}

/* In the place of a CPU template, a file may have the name of another that holds it. */
static int load_member(struct api *api, const struct route *route, json_object *value,
		       struct fault *fault)
{
	const char *path = json_object_get_string(value);
	const struct claim_request request = { path, "the CPU template", CLAIM_READ };
	auto_json json_object *body = NULL;
	auto_free char *text = NULL;
	struct fault syntax;
	struct error err;

	if (strcmp(route->key, "cpu-config") != 0 || !json_object_is_type(value, json_type_string))
		return call(api, route, NULL, value, fault);
	claim_release(api->file_claims[CONFIG_CPU]);
	if (claim_input(&api->file_claims[CONFIG_CPU], request, &err) < 0 ||
	    text_read(&text, path, CONFIG_MAX_SIZE, &err) < 0)
		return fault_set(fault, NULL, "%s", err.text);
	if (parse_json(text, strlen(text), JSON_BY_HAND, &body, &syntax))
		return fault_set(fault, NULL, "%s:%u: %s", path, syntax.line, syntax.text);
	return call(api, route, NULL, body, fault);
}

static int load_machine(struct api *api, json_object *file, struct fault *fault)
{
	json_object *options = json_get(file, OPTIONS_KEY);
	const struct route *route;

	if (!json_object_is_type(file, json_type_object))
		return fault_set(fault, NULL, "it is not an object\nput { } around its members");
	json_object_object_foreach (file, key, unused) {
		if (check_key(key, fault))
			return REFUSED;
	}
	if (options && load_options(api, options, fault))
		return fault_nest(fault, OPTIONS_KEY);
	for (size_t i = 0; (route = route_at(i)); i++) {
		json_object *value = route->key ? json_get(file, route->key) : NULL;

		if (value && strchr(route->path, '{') && load_list(api, route, value, fault))
			return REFUSED;
		if (value && !strchr(route->path, '{') && load_member(api, route, value, fault))
			return fault_nest(fault, route->key);
	}
	return 0;
}

static int load_metadata(struct api *api, json_object *file, struct fault *fault)
{
	return routes_submit(api, "/mmds", file, fault);
}

int config_load(struct api *api, enum config_kind kind, const char *text, struct fault *fault)
{
	static int (*const loaders[])(struct api *, json_object *, struct fault *) = {
		[CONFIG_MACHINE] = load_machine,
		[CONFIG_OPTIONS] = load_options,
		[CONFIG_METADATA] = load_metadata,
	};
	struct setting *stronger = api->run->settings, **end = &api->run->settings;
	auto_json json_object *file = NULL;
	int ret;

	api->run->settings = NULL;
	ret = parse_json(text, strlen(text), JSON_BY_HAND, &file, fault);
	if (ret == 0)
		ret = loaders[kind](api, file, fault);
	if (ret && !fault->line)
		fault->line = parse_find_line(text, fault->field);
	while (*end)
		end = &(*end)->next;
	*end = stronger;
	return ret;
}

int config_load_file(struct api *api, enum config_kind kind, const char *path)
{
	static const char *const roles[NR_CONFIG_KINDS] = {
		[CONFIG_MACHINE] = "--config-file",
		[CONFIG_OPTIONS] = "the host's options",
		[CONFIG_METADATA] = "--metadata",
	};
	const struct claim_request request = { path, roles[kind], CLAIM_READ };
	size_t limit = CONFIG_MAX_SIZE + (kind == CONFIG_METADATA ? api->max_metadata : 0);
	auto_free char *text = NULL;
	struct fault fault;
	struct error err;

	if (claim_input(&api->file_claims[kind], request, &err) < 0)
		return fail("%s", err.text);
	if (text_read(&text, path, limit, &err) < 0)
		return fail("%s%s", err.text,
			    strchr(err.text, '\n') ? "" : "\nname a file of JSON");
	if (config_load(api, kind, text, &fault))
		return fail("%s:%u: %s", path, fault.line, fault.text);
	return 0;
}
