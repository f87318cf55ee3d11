// SPDX-License-Identifier: Apache-2.0
/* /machine-config and /boot-source. */
#include <string.h>

#include "vmm/cli/firecracker/api.h"
#include "vmm/cli/settings.h"

#define MAX_VCPUS 32

/* What Firecracker's guests get when they name no arguments */
#define DEFAULT_BOOT_ARGS                                                                  \
	"reboot=k panic=1 nomodule 8250.nr_uarts=0 i8042.noaux i8042.nomux i8042.dumbkbd " \
	"swiotlb=noforce"
#define DEFAULT_MEMORY "128M"

/* The position of "hugetlb" among the values of the option memory-backing */
#define BACKING_HUGETLB 2

/* clang-format off */
#define MACHINE_FIELDS(need) {								\
	{ "vcpu_count", FIELD_NUMBER, need, .min = 1, .max = MAX_VCPUS },		\
	{ "mem_size_mib", FIELD_NUMBER, need, .min = 2, .max = INT32_MAX },		\
	{ "smt", FIELD_BOOL },								\
	{ "huge_pages", FIELD_TEXT, .choices = "None|Transparent|2M" },			\
	{ "track_dirty_pages", FIELD_BOOL },						\
	{ "cpu_template", FIELD_TEXT, .choices = "None|C3|T2|T2S|T2CL|T2A|V1N1" },	\
	{ NULL } }
/* clang-format on */

static const struct field machine_fields[] = MACHINE_FIELDS(REQUIRED);
static const struct field machine_changes[] = MACHINE_FIELDS(OPTIONAL);

bool machine_wants_huge_pages(const json_object *machine)
{
	return strcmp(json_get_text(machine, "huge_pages") ?: "", "2M") == 0;
}

static int configure_machine(struct request *request, json_object *machine)
{
	int ret = api_pass_field(request, machine, "vcpu_count", "cpus");

	ret = ret ?: api_pass_field(request, machine, "mem_size_mib", "memory");
	ret = ret ?: api_pass_field(request, machine, "smt", "smt");
	ret = ret ?: api_pass_field(request, machine, "track_dirty_pages", "track-dirty-pages");
	ret = ret ?: api_set_option(request, NULL, "cpu-template", "none");
	ret = ret ?: api_pass_field(request, machine, "cpu_template", "cpu-template");
	if (ret == 0 && machine_wants_huge_pages(machine))
		ret = api_set_option(request, "huge_pages", "memory-backing", "hugetlb");
	return ret;
}

static int keep_machine(struct request *request, json_object *machine)
{
	json_object *balloon = json_get(request->api->config, "balloon");
	uint64_t cpus = json_get_number(machine, "vcpu_count");
	uint64_t memory = json_get_number(machine, "mem_size_mib");

	if (json_get_bool(machine, "smt") && cpus > 1 && cpus % 2)
		return refuse_field(request, "vcpu_count", "with smt it must be 1 or even");
	if (machine_wants_huge_pages(machine) && memory % 2)
		return refuse_field(request, "mem_size_mib", "with huge pages it must be even");
	if (memory && memory <= json_get_number(balloon, "amount_mib"))
		return refuse_field(request, "mem_size_mib", "the balloon would take all of it");
	if (configure_machine(request, machine) || api_store(request, "machine-config", machine))
		return REFUSED;
	/* Of a name and a template of the client's own, the later one wins. */
	if (json_get(request->body, "cpu_template"))
		json_object_object_del(request->api->config, "cpu-config");
	return 0;
}

static int put_machine(struct request *request)
{
	return keep_machine(request, request->body);
}

static int patch_machine(struct request *request)
{
	auto_json json_object *machine = json_object_new_object();

	if (json_object_object_length(request->body) == 0)
		return refuse(request, "the request changes nothing");
	json_update(machine, json_get(request->api->config, "machine-config"));
	json_update(machine, request->body);
	return keep_machine(request, machine);
}

static json_object *describe_machine(const struct request *request)
{
	json_object *machine = json_object_new_object();
	const json_object *given = json_get(request->api->config, "machine-config");
	const char *pages = json_get_text(given, "huge_pages");
	const char *template = json_get_text(given, "cpu_template");

	json_set_number(machine, "vcpu_count", api_option(request, "cpus"));
	json_set_number(machine, "mem_size_mib", api_option(request, "memory") / MiB);
	json_set_bool(machine, "smt", api_option(request, "smt"));
	json_set_bool(machine, "track_dirty_pages", api_option(request, "track-dirty-pages"));
	if (template && strcmp(template, "None") != 0)
		json_set_text(machine, "cpu_template", template);
	if (api_option(request, "memory-backing") == BACKING_HUGETLB)
		pages = "2M";
	else if (!pages || strcmp(pages, "2M") == 0)
		pages = "None";
	json_set_text(machine, "huge_pages", pages);
	return machine;
}

static int get_machine(struct request *request)
{
	return api_refresh(request) ?: reply_json(request, describe_machine(request));
}

static const struct field boot_fields[] = {
	{ "kernel_image_path", FIELD_TEXT, REQUIRED },
	{ "initrd_path", FIELD_TEXT },
	{ "boot_args", FIELD_TEXT },
	{ NULL },
};

/* The options that the fields of boot_fields stand for */
static const char *const boot_options[] = { "kernel", "initrd", "cmdline" };

static int put_boot_source(struct request *request)
{
	int ret = api_check_file(request, "kernel_image_path", false);

	ret = ret ?: api_check_file(request, "initrd_path", false);
	return ret ?: api_keep(request);
}

static int configure(struct request *request)
{
	json_object *boot = json_get(request->api->config, "boot-source");
	int ret = 0;

	if (request->api->run->is_firecracker) {
		ret = api_set_option(request, NULL, "cmdline", DEFAULT_BOOT_ARGS);
		ret = ret ?: api_set_option(request, NULL, "memory", DEFAULT_MEMORY);
	}
	/* With PCI the library chooses, since the arguments may still turn it off. */
	if (request->api->run->is_firecracker && !request->api->has_pci) {
		ret = ret ?: api_set_option(request, NULL, "transport", "mmio");
	}
	for (size_t i = 0; ret == 0 && i < ARRAY_SIZE(boot_options); i++)
		ret = api_pass_field(request, boot, boot_fields[i].name, boot_options[i]);
	return ret ?: configure_machine(request, json_get(request->api->config, "machine-config"));
}

static void describe(const struct request *request, json_object *config)
{
	json_object *boot = json_object_new_object();

	json_update(boot, json_get(config, "boot-source"));
	for (size_t i = 0; i < ARRAY_SIZE(boot_options); i++) {
		const char *value = run_setting(request->api->run, boot_options[i]);

		if (value)
			json_set_text(boot, boot_fields[i].name, value);
	}
	json_set(config, "boot-source", boot);
	json_set(config, "machine-config", describe_machine(request));
}

static const struct route routes[] = {
	{ "GET", "/machine-config", ANY_TIME, get_machine },
	{ "PUT", "/machine-config", BEFORE_BOOT, put_machine, machine_fields, "machine-config" },
	{ "PATCH", "/machine-config", BEFORE_BOOT, patch_machine, machine_changes },
	{ "PUT", "/boot-source", BEFORE_BOOT, put_boot_source, boot_fields, "boot-source" },
	{ NULL },
};

const struct route_group machine_routes = { routes, configure, .describe = describe,
					    .is_in_snapshots = true };
