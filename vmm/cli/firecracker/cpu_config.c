// SPDX-License-Identifier: Apache-2.0
/* /cpu-config: a CPU template of the client's own. */
#include <string.h>

#include "vmm/cli/firecracker/api.h"

static const struct field register_fields[] = {
	{ "register", FIELD_TEXT, REQUIRED, .choices = "eax|ebx|ecx|edx" },
	{ "bitmap", FIELD_TEXT, REQUIRED },
	{ NULL },
};

static const struct field leaf_fields[] = {
	{ "leaf", FIELD_TEXT, REQUIRED },
	{ "subleaf", FIELD_TEXT, REQUIRED },
	{ "flags", FIELD_NUMBER, .max = UINT32_MAX }, /* the host's stay */
	{ "modifiers", FIELD_OBJECTS, REQUIRED, .members = register_fields },
	{ NULL },
};

static const struct field address_fields[] = {
	{ "addr", FIELD_TEXT, REQUIRED },
	{ "bitmap", FIELD_TEXT, REQUIRED },
	{ NULL },
};

static const struct field feature_fields[] = {
	{ "index", FIELD_NUMBER, REQUIRED },
	{ "bitmap", FIELD_TEXT, REQUIRED },
	{ NULL },
};

static const struct field template_fields[] = {
	{ "kvm_capabilities", FIELD_TEXTS },
	{ "cpuid_modifiers", FIELD_OBJECTS, .members = leaf_fields },
	{ "msr_modifiers", FIELD_OBJECTS, .members = address_fields },
	{ "vcpu_features", FIELD_OBJECTS, .members = feature_fields },
	{ "reg_modifiers", FIELD_OBJECTS, .members = address_fields },
	{ NULL },
};

/* Give the VM the change @place=@value, which comes from the list @field. */
static int add_change(struct request *request, const char *field, const char *place,
		      const char *value)
{
	auto_free char *text = NULL;

	if (asprintf(&text, "%s=%s", place, value) < 0) {
		text = NULL;
		return refuse(request, "out of memory");
	}
	/* To the option, a comma would begin another change. */
	if (strchr(text, ','))
		return refuse_field(request, field, "a number or a bitmap has a comma in it");
	return api_set_option(request, field, "cpu-template", text);
}

static int add_capability(struct request *request, const char *field, json_object *item)
{
	const char *number = json_object_get_string(item);

	/* This form waives one of Firecracker's own demands, and vmm makes only those that it must.
	 */
	if (number[0] == '!' && number[1] && !number[1 + strspn(number + 1, "0123456789")])
		return 0;
	return add_change(request, field, "needs", number);
}

static int add_leaf(struct request *request, const char *field, json_object *item)
{
	json_object *modifier;
	int ret = 0;

	for (size_t i = 0; ret == 0 && (modifier = json_at(json_get(item, "modifiers"), i)); i++) {
		char place[192];

		snprintf(place, sizeof(place), "cpuid:%.80s:%.80s:%s", json_get_text(item, "leaf"),
			 json_get_text(item, "subleaf"), json_get_text(modifier, "register"));
		ret = add_change(request, field, place, json_get_text(modifier, "bitmap"));
	}
	return ret;
}

/* The lists are called msr_modifiers and reg_modifiers, and their changes msr and reg. */
static int add_address(struct request *request, const char *field, json_object *item)
{
	char place[96];

	snprintf(place, sizeof(place), "%.3s:%.80s", field, json_get_text(item, "addr"));
	return add_change(request, field, place, json_get_text(item, "bitmap"));
}

static int add_features(struct request *request, const char *field, json_object *item)
{
	if (json_get_number(item, "index"))
		return refuse_field(request, field, "KVM's features are all at index 0");
	return add_change(request, field, "features", json_get_text(item, "bitmap"));
}

static int apply(struct request *request, const json_object *template)
{
	/* In the order of template_fields */
	static int (*const adders[])(struct request *, const char *, json_object *) = {
		add_capability, add_leaf, add_address, add_features, add_address,
	};
	int ret = template ? api_set_option(request, NULL, "cpu-template", "none") : 0;

	for (size_t list = 0; list < ARRAY_SIZE(adders); list++) {
		const char *field = template_fields[list].name;
		json_object *item;

		for (size_t i = 0; ret == 0 && (item = json_at(json_get(template, field), i)); i++)
			ret = adders[list](request, field, item);
	}
	return ret;
}

/* Of a name in /machine-config and a template here, the later one wins. */
static int put_cpu_config(struct request *request)
{
	json_object *machine = json_get(request->api->config, "machine-config");

	if (apply(request, request->body) || api_keep(request))
		return REFUSED;
	if (machine)
		json_object_object_del(machine, "cpu_template");
	return 0;
}

static int configure(struct request *request)
{
	return apply(request, json_get(request->api->config, "cpu-config"));
}

static const struct route routes[] = {
	{ "PUT", "/cpu-config", BEFORE_BOOT, put_cpu_config, template_fields, "cpu-config" },
	{ NULL },
};

const struct route_group cpu_config_routes = { routes, configure, .is_in_snapshots = true };
