// SPDX-License-Identifier: Apache-2.0
/* vmm with no subcommand: Firecracker's command line. */
#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/loop.h"
#include "vmm/cli/firecracker/config_file.h"
#include "vmm/cli/flags.h"
#include "vmm/cli/help.h"
#include "vmm/cli/report.h"
#include "vmm/cli/settings.h"
#include "vmm/cli/subcommands.h"
#include "vmm/cli/suggest.h"
#include "vmm/cli/watch.h"

#define DEFAULT_SOCKET "/run/firecracker.socket"
/* For an operator whose clients choose the command line. In a jail it is the jail's. */
#define OPTIONS_FILE  "/etc/vmm/options.json"
#define ID_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-"
#define MAX_ID	      64
#define MAX_LIMIT     (1024 * MiB)
#define BOOT_IS_DONE  123
#define SEE_HELP      "vmm help firecracker lists the options"

enum flag_index {
	ID,
	NO_API,
	METADATA,
	LOG_PATH,
	LEVEL,
	MODULE,
	SHOW_LEVEL,
	SHOW_LOG_ORIGIN,
	METRICS_PATH,
	BOOT_TIMER,
	ENABLE_PCI,
	NO_SECCOMP,
	MAX_PAYLOAD,
	MAX_METADATA,
	START_TIME,
	START_CPU_TIME,
	PARENT_CPU_TIME,
	NR_FLAGS
};

/* generate.py reads this for the man page and the completion. */
/* clang-format off */
static const struct flag flags[NR_FLAGS] = {
	[ID] = { "id", "ID", "The instance's name: up to 64 letters, digits and hyphens." },
	[NO_API] = { "no-api", NULL, "Have no socket. It needs --config-file." },
	[METADATA] = { "metadata", "FILE", "Start the metadata service with this JSON." },
	[LOG_PATH] = { "log-path", "FILE", "Add the log to this file or named pipe." },
	[LEVEL] = { "level", "off|error|warning|info|debug|trace", "How much to log." },
	[MODULE] = { "module", "vmm|api_server", "Log only this part." },
	[SHOW_LEVEL] = { "show-level", NULL, "Put the level in each line of the log." },
	[SHOW_LOG_ORIGIN] = { "show-log-origin", NULL, "Put the module there." },
	[METRICS_PATH] = { "metrics-path", "FILE", "Add metrics to this file or named pipe." },
	[BOOT_TIMER] = { "boot-timer", NULL, "Log the time when the guest says that it is up." },
	[ENABLE_PCI] = { "enable-pci", NULL, "Put the devices on PCI, not MMIO." },
	[NO_SECCOMP] = { "no-seccomp", NULL, "The same as --sandbox=false." },
	[MAX_PAYLOAD] = { "http-api-max-payload-size", "BYTES",
			  "The limit on a request's body, which is otherwise 51200." },
	[MAX_METADATA] = { "mmds-size-limit", "BYTES",
			   "The limit on the metadata, which is otherwise that on a body." },
	[START_TIME] = { "start-time-us", "N", "From the jailer, for the metrics." },
	[START_CPU_TIME] = { "start-time-cpu-us", "N", "Likewise." },
	[PARENT_CPU_TIME] = { "parent-cpu-time-us", "N", "Likewise." },
};
/* clang-format on */

#define FOR_RUN "write vmm run before the options, or describe the guest in --config-file"

static const struct {
	const char *name, *instead;
} refused[] = {
	{ "seccomp-filter", "leave it out: vmm makes a filter for the devices that the guest has" },
	{ "snapshot-version", "vmm's snapshots have a format of their own" },
	{ "describe-snapshot", "vmm's snapshots have a format of their own" },
	{ "kernel", FOR_RUN },
	{ "initrd", FOR_RUN },
	{ "cmdline", FOR_RUN },
	{ "cpus", FOR_RUN },
	{ "memory", FOR_RUN },
	{ "disk", FOR_RUN },
	{ "net", FOR_RUN },
	{ "vsock", FOR_RUN },
	{ "restore", FOR_RUN },
};

int print_firecracker_help(void)
{
	puts("Usage: vmm [--api-sock PATH] [--config-file FILE] [OPTION]...\n"
	     "\n"
	     "Take Firecracker's place: wait for the requests that describe a guest and start\n"
	     "it, or boot the one in --config-file. The socket is " DEFAULT_SOCKET "\n"
	     "unless --api-sock names another.\n");
	for (size_t i = 0; i < NR_FLAGS; i++)
		print_flag(flags[i].name, flags[i].argument, flags[i].help, NULL);
	puts("\n"
	     "It also takes the options of vmm run that do not describe the guest, such as\n"
	     "--allow-profile and --pin-limit, from here or from " OPTIONS_FILE ".\n"
	     "\n"
	     "Examples:\n"
	     "  vmm --api-sock vm.sock --id vm1 --allow-profile pmu,spe --pin-limit 16M\n"
	     "  vmm --no-api --config-file vm.json");
	return finish_output();
}

/* Clients take the level of the API from the first line. */
static int print_versions(void)
{
	puts("Firecracker v" FIRECRACKER_VERSION
	     "\n\nThat is the level of the API. The program is:");
	return print_version();
}

static int parse_option(struct run *run, const char *values[NR_FLAGS], char ***argv)
{
	const char *word = **argv;
	struct suggestion suggestion = did_you_mean(word, "--", run_option_name);

	if (asks_for_help(word))
		return print_firecracker_help();
	if (strcmp(word, "--version") == 0)
		return print_versions();
	for (size_t i = 0; i < ARRAY_SIZE(refused); i++) {
		if (is_flag(word, refused[i].name))
			return fail("--%s is not supported here\n%s", refused[i].name,
				    refused[i].instead);
	}
	for (size_t i = 0; i < NR_FLAGS; i++) {
		if (is_flag(word, flags[i].name))
			return take_flag(&flags[i], argv, &values[i]);
		suggestion_consider(&suggestion, word, "--", flags[i].name);
	}
	for (size_t i = 0; run_option_name(i); i++) {
		if (is_flag(word, run_option_name(i)))
			return run_take_option(run, i, argv);
	}
	suggest_subcommand(&suggestion, word);
	return fail("'%.64s' is not an option\n%s" SEE_HELP, word, suggestion.text);
}

/* These return 0, or report and return an exit status. This leaves @number alone for no flag. */
static int read_number(const char *const values[NR_FLAGS], enum flag_index flag, uint64_t max,
		       uint64_t *number)
{
	const char *text = values[flag];

	if (!text)
		return 0;
	*number = strtoull(text, NULL, 10);
	if (text[strspn(text, "0123456789")] || *number > max)
		return fail("--%s: '%.64s' is not a number from 0 to %" PRIu64 "\n" SEE_HELP,
			    flags[flag].name, text, max);
	return 0;
}

static int set_limits(struct api *api, const char *const values[NR_FLAGS])
{
	uint64_t body = api->max_body, metadata;
	int status = read_number(values, MAX_PAYLOAD, MAX_LIMIT, &body);

	metadata = body;
	status = status ?: read_number(values, MAX_METADATA, MAX_LIMIT, &metadata);
	api->max_body = body;
	api->max_metadata = metadata;
	return status;
}

static uint64_t us_since(clockid_t clock, uint64_t start)
{
	uint64_t now = clock_read_ns(clock) / 1000;

	return now > start ? now - start : 0;
}

static int note_startup(struct api *api, const char *const values[NR_FLAGS])
{
	uint64_t start = UINT64_MAX, start_cpu = 0, parent_cpu = 0;
	int status = read_number(values, START_TIME, INT64_MAX, &start);

	status = status ?: read_number(values, START_CPU_TIME, INT64_MAX, &start_cpu);
	status = status ?: read_number(values, PARENT_CPU_TIME, INT64_MAX, &parent_cpu);
	api->startup_us = us_since(CLOCK_MONOTONIC, start);
	api->startup_cpu_us = us_since(CLOCK_PROCESS_CPUTIME_ID, start_cpu) + parent_cpu;
	return status;
}

static int set_id(struct api *api, const char *id)
{
	if (id && (id[strspn(id, ID_CHARACTERS)] || strlen(id) > MAX_ID))
		return fail("--id: '%.80s' is not an ID\nuse up to %d letters, digits and hyphens",
			    id, MAX_ID);
	api->id = id ?: api->id;
	return 0;
}

/* The flags from @first to @last stand for the fields of a PUT, with underscores for hyphens. */
static int submit_flags(struct api *api, const char *const values[NR_FLAGS], const char *path,
			enum flag_index first, enum flag_index last)
{
	auto_json json_object *body = json_object_new_object();
	struct fault fault;
	bool any = false;

	for (enum flag_index i = first; i <= last; i++) {
		if (values[i])
			json_set(body, respell(flags[i].name, '-', '_').text,
				 flags[i].argument ? json_object_new_string(values[i]) :
						     json_object_new_boolean(true));
		any |= values[i] != NULL;
	}
	if (any && routes_submit(api, path, body, &fault))
		return fail("--%s%s", respell(fault.field, '_', '-').text,
			    fault.text + strlen(fault.field));
	return 0;
}

static void on_boot_timer(void *opaque, uint64_t offset, unsigned int size, uint64_t value)
{
	static atomic_flag has_fired = ATOMIC_FLAG_INIT;
	struct api *api = opaque;
	uint64_t us = api_counter(api, "run.elapsed_ns") / 1000;
	uint64_t cpu_us = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) / 1000;
	char message[160];

	if (size != 1 || value != BOOT_IS_DONE || atomic_flag_test_and_set(&has_fired))
		return;
	snprintf(message, sizeof(message),
		 "Guest-boot-time = %" PRIu64 " us %" PRIu64 " ms, %" PRIu64 " CPU us %" PRIu64
		 " CPU ms",
		 us, us / 1000, cpu_us, cpu_us / 1000);
	run_log(api->run, VMM_LOG_INFO, message);
}

static int add_boot_timer(struct request *request)
{
	uint64_t address, size;

	vmm_get_mmio_window(&address, &size);
	return refuse_if_failed(
		request, vmm_add_mmio(request->vm, address, 1, NULL, on_boot_timer, request->api));
}

static int remember(struct run *run, const char *name, const char *value)
{
	return run_remember(run, name, value) ? 0 : fail("out of memory");
}

/* Each file is weaker than what is read before it. */
static int read_files(struct api *api, const char *metadata)
{
	const char *config = run_setting(api->run, "config-file");
	int status = config ? config_load_file(api, CONFIG_MACHINE, config) : 0;

	if (status == 0 && (access(OPTIONS_FILE, F_OK) == 0 || errno != ENOENT))
		status = config_load_file(api, CONFIG_OPTIONS, OPTIONS_FILE);
	if (status == 0 && metadata)
		status = config_load_file(api, CONFIG_METADATA, metadata);
	return status;
}

/* The VM has to know, for its sandbox. */
static int choose_socket(struct run *run, bool wanted)
{
	if (!wanted)
		run_forget(run, "api-sock");
	else if (!run_setting(run, "api-sock"))
		return remember(run, "api-sock", DEFAULT_SOCKET);
	return 0;
}

static int set_up(struct run *run, const char *const values[NR_FLAGS])
{
	bool has_config = run_setting(run, "config-file");
	int status;

	if (values[NO_API] && !has_config)
		return fail("with --no-api nothing could start a guest\nadd --config-file FILE");
	if (api_create(run))
		return STATUS_FAILURE;
	run->api->add_devices = values[BOOT_TIMER] ? add_boot_timer : NULL;
	run->api->has_pci = values[ENABLE_PCI];
	status = set_id(run->api, values[ID]);
	status = status ?: set_limits(run->api, values);
	status = status ?: submit_flags(run->api, values, "/logger", LOG_PATH, SHOW_LOG_ORIGIN);
	status = status ?: submit_flags(run->api, values, "/metrics", METRICS_PATH, METRICS_PATH);
	if (status == 0 && values[NO_SECCOMP])
		status = remember(run, "sandbox", "false");
	status = status ?: read_files(run->api, values[METADATA]);
	status = status ?: choose_socket(run, !values[NO_API]);
	if (status == 0 && has_config)
		status = api_prepare_boot(run->api);
	if (status == 0 && !values[NO_API])
		status = api_listen(run->api, run_setting(run, "api-sock"));
	/* The start claims the guest's files, and so finds out whether the log is one of them. */
	if (status == 0 && !has_config)
		api_greet(run->api);
	return status ?: note_startup(run->api, values);
}

int command_firecracker(char **argv)
{
	const char *values[NR_FLAGS] = { 0 };
	struct run run = { .is_firecracker = true };
	int status = run_begin(&run);

	for (; status == GO_ON && *argv; argv++)
		status = parse_option(&run, values, &argv);
	if (status == GO_ON)
		status = set_up(&run, values) ?: watch_vm(&run);
	return run_finish(&run, status);
}
