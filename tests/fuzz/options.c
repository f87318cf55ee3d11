// SPDX-License-Identifier: Apache-2.0
/*
 * The option table, units, and the values of --disk, --net, --share and --pmu-allow. It checks
 * that a refusal says why and changes nothing, and that what is accepted is within its limits.
 *
 * The input is lines such as "memory=1G", each ended by a NUL. A name may also be one byte, which
 * is its place in the table. Paths are only looked up, and only below a scratch directory.
 */
#include "vmm/config/options.h"

#include <arpa/inet.h>

#include "arch/common/cmdline.h"
#include "arch/x86/pmu_filter.h"
#include "base/units.h"
#include "devices/disk/kind.h"
#include "devices/net/kind.h"
#include "devices/virtio/balloon.h"
#include "fuzz.h"
#include "scratch.h"
#include "vmm/shares.h"
#include "vmm/snapshot/saved_config.h"

#define UNTOUCHED UINT64_C(0x5a5a5a5a5a5a5a5a)

/* Run a parser with a blank message. A refusal has to leave one. */
#define accepts(err, call)                                               \
	({                                                               \
		int ret_ = ((err)->text[0] = '\0', (call));              \
		fuzz_require(ret_ == 0 || (ret_ < 0 && (err)->text[0])); \
		ret_ == 0;                                               \
	})

static void check_numbers(const char *text)
{
	uint64_t count = UNTOUCHED, size = UNTOUCHED, ns = UNTOUCHED, again;
	bool is_count;
	struct error err;

	is_count = accepts(&err, parse_count(text, &count, &err));
	fuzz_require(count == (is_count ? strtoull(text, NULL, 10) : UNTOUCHED));

	if (accepts(&err, parse_size(text, 1, &size, &err))) {
		fuzz_require(!is_count || size == count);
		fuzz_require(parse_size(size_text(size).text, 1, &again, &err) == 0 &&
			     again == size);
	} else {
		fuzz_require(!is_count && size == UNTOUCHED);
	}
	if (accepts(&err, parse_duration(text, &ns, &err)))
		fuzz_require(ns <= INT64_MAX && (!is_count || ns / NS_PER_SEC == count));
	else
		fuzz_require(ns == UNTOUCHED);
}

static void check_rates(const char *text)
{
	struct limits limits = { 0 };
	struct error err;
	bool accepted = accepts(&err, limits_parse(&limits, text, &err));

	/* A bucket that never fills would stop its device for good. */
	for (size_t i = 0; i < NR_LIMIT_KINDS; i++)
		fuzz_require(!limits.rates[i].size || (accepted && limits.rates[i].refill_ns));
}

static void check_cmdline(const char *line)
{
	size_t length = cmdline_kernel_length(line);

	fuzz_require(length <= strlen(line));
	fuzz_require(!line[length] || strncmp(line + length, "--", 2) == 0);
	fuzz_require(!cmdline_has(line, "root=") || memmem(line, length, "root=", strlen("root=")));
	fuzz_require(!cmdline_has(line, "ro") || memmem(line, length, "ro", strlen("ro")));
}

static void check_cpus(const cpu_set_t *cpus)
{
	struct unit_text text = cpu_list_text(cpus);
	struct error err;
	cpu_set_t again;

	if (strlen(text.text) < sizeof(text.text) - 1)
		fuzz_require(parse_cpu_list(text.text, &again, &err) == 0 &&
			     CPU_EQUAL(&again, cpus));
}

/* The path in a value is the start of it, so this keeps that inside. NULL if nothing can. */
static char *confine(const char *text)
{
	char *path;

	if (strstr(text, ".."))
		return NULL;
	fuzz_require(asprintf(&path, "%s%s", scratch_path("").text, text) > 0);
	return path;
}

static void check_disk(const struct blk_config *config, const char *whole)
{
	const char *suffixes;

	fuzz_require(strncmp(whole, config->disk.path, strlen(config->disk.path)) == 0);
	suffixes = whole + strlen(config->disk.path);
	fuzz_require(!*suffixes || *suffixes == ',');
	fuzz_require(!config->disk.read_only || strcasestr(suffixes, "ro") ||
		     strcasestr(suffixes, "rw"));
	fuzz_require(!config->disk.raw || strcasestr(suffixes, "raw"));
	fuzz_require(strstr(suffixes, config->serial));
	fuzz_require(!config->unsafe || strcasestr(suffixes, "unsafe"));
	fuzz_require(!config->root || !strpbrk(config->root, " \t\n\""));
}

static void check_share(const struct share *given, const char *text)
{
	struct share share;
	struct error err;

	if (!accepts(&err, share_resolve(&share, given, 0, &err)))
		return;
	fuzz_require(share.host_path[0] == '/' && share.guest_path[0] == '/');
	fuzz_require(!share.writable || strcasestr(text, "rw") || strchr(text, '='));
	share_free(&share);
}

static void check_net(const struct net_spec *given, const char *value)
{
	const struct net_spec spec = *given;

	fuzz_require(spec.kind != NET_NONE && spec.nr_queues <= NET_MAX_QUEUES);
	fuzz_require(spec.kind != NET_FD || spec.nr_queues);
	fuzz_require((spec.kind == NET_TAP) == (strlen(spec.tap) > 0));
	fuzz_require(spec.kind == NET_USER || (!spec.nr_forwards && !spec.host_loopback));
	fuzz_require(!spec.host_loopback || strcasestr(value, "host-loopback"));
	fuzz_require(!spec.has_mac || !(spec.mac[0] & 1));
	for (size_t i = 0; i < spec.nr_forwards; i++) {
		const struct net_forward *forward = &spec.forwards[i];

		fuzz_require(forward->host_port && forward->guest_port);
		/* No port is open to the network unless the user has written the address. */
		fuzz_require(forward->address.s_addr == htonl(INADDR_LOOPBACK) ||
			     strstr(value, inet_ntoa(forward->address)));
	}
}

static void check_events(const char *value)
{
	struct scratch_path root = scratch_path("");
	const struct host_pmu pmu = { root.text, "cpu" };
	struct pmu_events events;
	struct pmu_filter filter;
	struct error err;

	if (!accepts(&err, host_pmu_parse_events(&pmu, value, &events, &err)))
		return;
	fuzz_require(events.count >= 1 && events.count <= PMU_MAX_EVENT_RANGES);
	for (size_t i = 0; i < events.count; i++)
		fuzz_require(events.ranges[i].first <= events.ranges[i].last);
	if (accepts(&err, pmu_filter_build(&filter, &events, &err)))
		fuzz_require(filter.nr_events <= PMU_FILTER_MAX_EVENTS);
}

static const void *newest(const struct vm_config *config, const struct device_kind *kind)
{
	return config_device(config, kind, config_count_devices(config, kind) - 1);
}

static void check_value(const struct vm_config *config, const char *name, const char *value)
{
	if (strcmp(name, "disk") == 0)
		check_disk(newest(config, &disk_kind), value);
	else if (strcmp(name, "share") == 0)
		check_share(newest(config, &share_kind), value);
	else if (strcmp(name, "net") == 0)
		check_net(newest(config, &net_kind), value);
	else if (strcmp(name, "pmu-allow") == 0)
		check_events(value);
	else if (strcmp(name, "affinity") == 0)
		check_cpus(&config->machine.affinity);
	else if (strcmp(name, "append") == 0)
		check_cmdline(value);
}

static void set(struct vm_config *config, char *line)
{
	const char *name = strsep(&line, "=");
	uint8_t before[sizeof(*config)];
	auto_free char *path = NULL;
	struct option option;
	uint64_t number;
	struct error err;

	if (strlen(name) == 1 && option_at((uint8_t)name[0] - 1U, &option))
		name = option.name;
	if (line && (strcmp(name, "disk") == 0 || strcmp(name, "share") == 0)) {
		line = path = confine(line);
		if (!path)
			return;
	}
	memcpy(before, config, sizeof(before));
	if (!accepts(&err, config_set(config, name, line, &err)))
		fuzz_require(memcmp(before, (const uint8_t *)config, sizeof(before)) == 0);
	else if (line)
		check_value(config, name, line);
	(void)accepts(&err, config_get(config, name, &number, &err));
	if (line) {
		check_numbers(line);
		check_rates(line);
	}
}

static void check_limits(const struct machine_config *machine)
{
	fuzz_require(machine->cpus >= 1 && machine->memory && machine->memory % (2 * MiB) == 0);
	fuzz_require(machine->pin.window >= PIN_MIN_WINDOW &&
		     machine->pin.window <= PIN_MAX_WINDOW);
}

/* What a snapshot's text says must read back as the same values, and so as the same text. */
static void check_round_trip(const struct vm_config *config)
{
	struct saved_config first = { 0 }, second = { 0 };
	struct vm_config restored;
	struct error err;

	config_init(&restored);
	fuzz_require(saved_config_describe(&first, config, &err) == 0);
	if (!config_device(config, &share_kind, 0) && !config->allowed_profiles) {
		fuzz_require(saved_config_merge(&first, &restored, &err) == 0);
		fuzz_require(saved_config_describe(&second, &restored, &err) == 0);
		fuzz_require(first.settings.count == second.settings.count);
	}
	for (size_t i = 0; i < second.settings.count; i++)
		fuzz_require(
			!strcmp(first.settings.items[i].value, second.settings.items[i].value));
	config_free(&restored);
	saved_config_free(&first);
	saved_config_free(&second);
}

/* Whoever writes the kernel's arguments must not get more than the operator has given. */
static void finish(struct vm_config *config)
{
	const struct machine_config before = config->machine, *after = &config->machine;
	const struct balloon_spec *balloon = config_device(config, &balloon_kind, 0);
	struct error err;

	if (!accepts(&err, config_finish(config, &err)))
		return;
	fuzz_require(after->kernel || config->restore);
	fuzz_require(!balloon || balloon->size < after->memory);
	check_round_trip(config);
	if (config->allowed_profiles)
		return;
	fuzz_require(after->spe == before.spe && after->pebs == before.pebs);
	fuzz_require(!after->pmu || before.pmu || before.pmu_allow || before.spe || before.pebs);
}

static void set_up(void)
{
	scratch_create("a", NULL);
	scratch_create("a:b", NULL);
	scratch_create("f", "");
	scratch_create("f,ro", "");
	scratch_create("cpu", NULL);
	scratch_create("cpu/events", NULL);
	scratch_create("cpu/events/cpu-cycles", "event=0x3c\n");
	scratch_create("cpu/events/ref", "event=0x00,umask=0x03\n");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct fuzz_input input = { data, size };
	struct vm_config config;
	static bool ready;

	if (!ready)
		set_up();
	ready = true;
	config_init(&config);
	while (input.size) {
		struct fuzz_input part =
			fuzz_take(&input, strnlen((const char *)input.data, input.size) + 1);
		char *line = strndup((const char *)part.data, part.size);

		fuzz_require(line);
		set(&config, line);
		free(line);
		check_limits(&config.machine);
	}
	finish(&config);
	config_free(&config);
	return 0;
}
