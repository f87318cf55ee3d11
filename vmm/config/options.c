// SPDX-License-Identifier: Apache-2.0
#include "vmm/config/options.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/units.h"
#include "vmm/config/profile_token.h"

#define MAX_CPUS   4096
#define MAX_MEMORY (64 * TiB)

struct option {
	struct option_info info;
	/* Parse @text into the member at @field, or leave it alone and fail. */
	int (*set)(void *field, const char *text, struct error *err);
	size_t offset;
};

static int replace_string(char **field, char *string, struct error *err)
{
	if (!string)
		return error_no_memory(err);
	free(*field);
	*field = string;
	return 0;
}

static int set_path(void *field, const char *text, struct error *err)
{
	if (!*text)
		return error_set(err, -EINVAL, "the name is empty");
	return replace_string(field, strdup(text), err);
}

static int set_text(void *field, const char *text, struct error *err)
{
	return replace_string(field, strdup(text), err);
}

/* Given again, it adds to what is there. */
static int add_words(void *field, const char *text, struct error *err)
{
	const char *before = *(char **)field;
	char *joined;

	if (asprintf(&joined, "%s%s%s", before ?: "", before ? " " : "", text) < 0)
		return error_no_memory(err);
	return replace_string(field, joined, err);
}

static int append_string(struct string_list *list, const char *text, struct error *err)
{
	char **items = reallocarray(list->items, list->count + 1, sizeof(*items));

	if (!items)
		return error_no_memory(err);
	list->items = items;
	items[list->count] = strdup(text);
	if (!items[list->count])
		return error_no_memory(err);
	list->count++;
	return 0;
}

static int add_item(void *field, const char *text, struct error *err)
{
	if (!*text)
		return error_set(err, -EINVAL, "the value is empty");
	return append_string(field, text, err);
}

static int add_variable(void *field, const char *text, struct error *err)
{
	if (!*text || *text == '=')
		return error_set(err, -EINVAL,
				 "the variable has no name\nwrite NAME=VALUE, or NAME");
	return append_string(field, text, err);
}

static void free_list(struct string_list *list)
{
	while (list->count)
		free(list->items[--list->count]);
	free(list->items);
}

static int set_switch(void *field, const char *text, struct error *err)
{
	return parse_bool(text, field, err);
}

static int set_cpu_list(void *field, const char *text, struct error *err)
{
	return parse_cpu_list(text, field, err);
}

static int set_duration(void *field, const char *text, struct error *err)
{
	return parse_duration(text, field, err);
}

static int set_cpus(void *field, const char *text, struct error *err)
{
	uint64_t count;
	int ret = parse_count(text, &count, err);

	if (ret < 0)
		return ret;
	if (count < 1 || count > MAX_CPUS)
		return error_set(err, -ERANGE, "%" PRIu64 " is not between 1 and %d", count,
				 MAX_CPUS);
	*(uint64_t *)field = count;
	return 0;
}

static int set_size(void *field, const char *text, uint64_t bare_unit, uint64_t min, uint64_t max,
		    struct error *err)
{
	uint64_t size;
	int ret = parse_size(text, bare_unit, &size, err);

	if (ret < 0)
		return ret;
	if (size < min || size > max)
		return error_set(err, -ERANGE, "%s is not between %s and %s", size_text(size).text,
				 size_text(min).text, size_text(max).text);
	*(uint64_t *)field = size;
	return 0;
}

static int set_memory(void *field, const char *text, struct error *err)
{
	uint64_t *size = field;
	int ret = set_size(size, text, MiB, 2 * MiB, MAX_MEMORY, err);

	*size = align_up(*size, 2 * MiB);
	return ret;
}

static int set_pin_limit(void *field, const char *text, struct error *err)
{
	if (!text_is(text, "unlimited"))
		return parse_size(text, 1, field, err);
	*(uint64_t *)field = PIN_UNLIMITED;
	return 0;
}

static int set_pin_window(void *field, const char *text, struct error *err)
{
	return set_size(field, text, 1, PIN_MIN_WINDOW, PIN_MAX_WINDOW, err);
}

/* The index of @text in @choices, which is like "a|b|c". */
static int parse_choice(const char *text, const char *choices, struct error *err)
{
	const char *choice = choices;

	for (int index = 0; *choice; index++) {
		char word[32];
		size_t length = strcspn(choice, "|");

		snprintf(word, sizeof(word), "%.*s", (int)length, choice);
		if (text_is(text, word))
			return index;
		choice += length + (choice[length] == '|');
	}
	return error_set(err, -EINVAL, "'%.64s' is not one of %s", text, choices);
}

/* In the order of their enums */
#define PIN_MODES  "on-demand|all|off"
#define TRANSPORTS "pci|mmio"
#define BACKINGS   "anonymous|memfd|hugetlb"

static int set_pin_mode(void *field, const char *text, struct error *err)
{
	int index = parse_choice(text, PIN_MODES, err);

	if (index >= 0)
		*(enum pin_mode *)field = (enum pin_mode)index;
	return index;
}

static int set_transport(void *field, const char *text, struct error *err)
{
	struct vm_config *config = container_of(field, struct vm_config, machine.transport);
	int index = parse_choice(text, TRANSPORTS, err);

	if (index >= 0) {
		config->machine.transport = (enum virtio_transport_kind)index;
		config->transport_chosen = true;
	}
	return index;
}

static int set_backing(void *field, const char *text, struct error *err)
{
	struct vm_config *config = container_of(field, struct vm_config, machine.backing);
	int index = parse_choice(text, BACKINGS, err);

	if (index >= 0) {
		config->machine.backing = (enum memory_backing)index;
		config->backing_chosen = true;
	}
	return index;
}

static int set_balloon_size(void *field, const char *text, struct error *err)
{
	return set_size(field, text, MiB, 0, MAX_MEMORY, err);
}

/* The lower ones are the host's, and the highest means any. */
static int set_cid(void *field, const char *text, struct error *err)
{
	uint64_t cid;
	int ret = parse_count(text, &cid, err);

	if (ret < 0)
		return ret;
	if (cid < 3 || cid >= UINT32_MAX)
		return error_set(err, -ERANGE, "%" PRIu64 " is not between 3 and %u", cid,
				 UINT32_MAX - 1);
	*(uint32_t *)field = (uint32_t)cid;
	return 0;
}

static int set_rng_limits(void *field, const char *text, struct error *err)
{
	int ret = limits_parse(field, text, err);

	container_of(field, struct vm_config, rng_limits)->rng |= ret == 0;
	return ret;
}

static int set_pebs(void *field, const char *text, struct error *err)
{
	bool on;

	if (text_is(text, "model"))
		*(enum pebs_mode *)field = PEBS_MODEL;
	else if (parse_bool(text, &on, err) == 0)
		*(enum pebs_mode *)field = on ? PEBS_HARDWARE : PEBS_OFF;
	else
		return error_set(err, -EINVAL, "'%.64s' is not model, true or false", text);
	return 0;
}

static int set_builtin_init(void *field, const char *text, struct error *err)
{
	bool on;

	if (text_is(text, "auto"))
		*(enum builtin_init *)field = BUILTIN_INIT_AUTO;
	else if (parse_bool(text, &on, err) == 0)
		*(enum builtin_init *)field = on ? BUILTIN_INIT_ON : BUILTIN_INIT_OFF;
	else
		return error_set(err, -EINVAL, "'%.64s' is not auto, true or false", text);
	return 0;
}

static int set_smt(void *field, const char *text, struct error *err)
{
	bool on;
	int ret = parse_bool(text, &on, err);

	if (ret == 0 && on && !arch_has_smt)
		return error_set(err, -ENOTSUP, "only x86-64 guests can have it\nleave it out");
	if (ret == 0)
		*(bool *)field = on;
	return ret;
}

static int set_pmu_id(void *field, const char *text, struct error *err)
{
	return host_pmu_parse_id(text, field, err);
}

static int set_profile_kinds(void *field, const char *text, struct error *err)
{
	return profile_kinds_parse(text, field, err);
}

static int only_for_the_command(void *field, const char *text, struct error *err)
{
	return error_set(err, -ENOTSUP, "it can be given only on the command line of vmm");
}

#define FIELD(member) offsetof(struct vm_config, member)

/* clang-format off */
static const struct option options[] = {
	{ { "kernel", "FILE", NULL, "The guest's kernel." },
	  set_path, FIELD(machine.kernel) },
	{ { "initrd", "FILE", NULL, "Its initial RAM disk." },
	  set_path, FIELD(machine.initrd) },
	{ { "append", "TEXT", NULL, "Add to the kernel's command line. May be repeated." },
	  add_words, FIELD(machine.append) },
	{ { "cmdline", "TEXT", NULL,
	    "The kernel's command line, in place of the default one. Only what devices need is "
	    "added to it, and no disk is the root unless it has ,root." },
	  set_text, FIELD(machine.cmdline) },
	{ { "cpus", "N", "1", "The number of vCPUs." },
	  set_cpus, FIELD(machine.cpus) },
	{ { "smt", NULL, NULL, "On x86-64, present them as cores of two threads." },
	  set_smt, FIELD(machine.smt) },
	{ { "memory", "SIZE", "512M", "Guest RAM, rounded up to 2M. A bare number is MiB." },
	  set_memory, FIELD(machine.memory) },
	{ { "memory-backing", BACKINGS, NULL,
	    "What holds guest RAM. It is anonymous, or a memfd if a directory is shared." },
	  set_backing, FIELD(machine.backing) },
	{ { "affinity", "CPULIST", NULL, "Run the vCPUs on these host CPUs, such as 0-3,8." },
	  set_cpu_list, FIELD(machine.affinity) },
	{ { "pmu", NULL, NULL, "Give the guest performance counters." },
	  set_switch, FIELD(machine.pmu) },
	{ { "pmu-allow", "EVENTS", NULL,
	    "Let it count only these: names, numbers or ranges, such as cycles,0x20-0x2f. "
	    "May be repeated. Implies --pmu." },
	  add_words, FIELD(machine.pmu_allow) },
	{ { "spe", NULL, NULL, "Give the guest Arm's Statistical Profiling Extension. Implies --pmu." },
	  set_switch, FIELD(machine.spe) },
	{ { "pebs", "[=model]", NULL,
	    "Give the guest Intel's Processor Event-Based Sampling. Implies --pmu. "
	    "The model needs no hardware: it samples on a timer, whatever the event." },
	  set_pebs, FIELD(machine.pebs) },
	{ { "allow-profile", "pmu,spe,pebs,pebs-model", NULL,
	    "Which of these the kernel's arguments may turn on, with vmm.profile=spe and the like." },
	  set_profile_kinds, FIELD(allowed_profiles) },
	{ { "pmu-id", "TYPE[:CPULIST]", NULL,
	    "On arm64 with no /sys, as in a jail: the files type and cpus of the host's PMU." },
	  set_pmu_id, FIELD(machine.pmu_id) },
	{ { "spe-id", "TYPE[:CPULIST]", NULL, "Likewise, the files type and cpumask of its SPE." },
	  set_pmu_id, FIELD(machine.spe_id) },
	{ { "pin", PIN_MODES, "on-demand",
	    "What to pin for profiling: a window of each buffer in use, all RAM, or nothing." },
	  set_pin_mode, FIELD(machine.pin.mode) },
	{ { "pin-limit", "SIZE", "unlimited",
	    "Pin at most this much in all. The locked-memory limit applies as well." },
	  set_pin_limit, FIELD(machine.pin.limit) },
	{ { "pin-window", "SIZE", "2M", "Pin at most this much of a vCPU's buffer at a time." },
	  set_pin_window, FIELD(machine.pin.window) },
	{ { "pin-idle", "DURATION", "2s", "Release a window that has not been used for this long." },
	  set_duration, FIELD(machine.pin.idle_ns) },
	{ { "host-pin-budget", "FILE", NULL,
	    "Share the size that this file holds with every VM that names it. "
	    "Without this it is " HOST_BUDGET_DEFAULT_PATH ", if that exists." },
	  set_path, FIELD(machine.host_pin_budget) },
	{ { "disk", "FILE[,ro]", NULL,
	    "A raw disk image or a block device. May be repeated; the first is the root unless "
	    "--append has root=. Add ,serial=ID to name it, or ,raw to skip the check of its format. "
	    "It also takes ,root[=PARTUUID=ID] ,cache=writeback|unsafe ,io=uring|threads and the "
	    "limits ,bytes=RATE ,ops=RATE. A RATE is AMOUNT/DURATION[+BURST], such as 10M/1s. "
	    "After FILE,-- nothing is part of the name." },
	  add_item, FIELD(disks) },

	{ { "net", "user|tap=NAME|fd=N", NULL,
	    "A network interface. May be repeated. To user, which needs no privilege, add "
	    ",tcp=[ADDRESS:]HOSTPORT[:GUESTPORT] or ,udp=... to forward a port, and ,host-loopback "
	    "to let the guest reach the host's. Add ,queues=N to tap. Any takes ,mac=ADDRESS ,mtu=N "
	    ",metadata[=ADDRESS] for the API's metadata service, "
	    "and the limits ,rx-bytes=RATE ,rx-ops=RATE ,tx-bytes=RATE ,tx-ops=RATE." },
	  add_item, FIELD(nets) },

	{ { "vsock", "PATH", NULL, "A vsock device, reached through this Unix socket." },
	  set_path, FIELD(vsock) },
	{ { "vsock-cid", "N", "3", "The guest's address on it." },
	  set_cid, FIELD(vsock_cid) },

	{ { "share", "DIR[:GUESTPATH][,rw]", NULL,
	    "Share a directory, read-only unless rw is given. May be repeated." },
	  add_item, FIELD(shares) },

	{ { "builtin-init", "[=auto]", NULL,
	    "Share the host's files, read-only, and run COMMAND or a shell among them. "
	    "vmm run sets it to auto: for Linux with no --initrd, and with a COMMAND or no --disk. "
	    "=false leaves a kernel to its own initramfs." },
	  set_builtin_init, FIELD(builtin_init) },
	{ { "modules", "DIR", NULL,
	    "The kernel's modules or its build tree, if not in lib/modules near it or on the host." },
	  set_path, FIELD(modules) },
	{ { "env", "NAME[=VALUE]", NULL,
	    "Set a variable for COMMAND, or pass yours on. May be repeated." },
	  add_variable, FIELD(env) },
	{ { "out", "DIR", NULL,
	    "A directory that COMMAND can write to. It also gets the symbols that perf report needs." },
	  set_path, FIELD(out) },

	{ { "rng", NULL, NULL, "Give the guest the host's random numbers." },
	  set_switch, FIELD(rng) },
	{ { "rng-limit", "bytes=RATE[,ops=RATE]", NULL, "Limit how fast. Implies --rng." },
	  set_rng_limits, FIELD(rng_limits) },
	{ { "balloon", NULL, NULL, "Let the guest give its free memory back to the host." },
	  set_switch, FIELD(balloon) },
	{ { "balloon-size", "SIZE", "0",
	    "Ask it to do without this much. A bare number is MiB. Implies --balloon." },
	  set_balloon_size, FIELD(balloon_size) },
	{ { "balloon-stats", "DURATION", NULL,
	    "Ask it this often how it uses its memory; 0 is never. Implies --balloon." },
	  set_duration, FIELD(balloon_options.stats_period_ns) },
	{ { "balloon-deflate", "[=false]", "true",
	    "Let it take memory back from the balloon when it runs out." },
	  set_switch, FIELD(balloon_options.deflate_on_oom) },
	{ { "balloon-reporting", "[=false]", "true",
	    "Let it report its free memory, which the host then takes back." },
	  set_switch, FIELD(balloon_options.reporting) },
	{ { "transport", TRANSPORTS, "pci",
	    "How the guest reaches its virtio devices. With pci=off on its command line the default "
	    "is mmio." },
	  set_transport, FIELD(machine.transport) },
	{ { "restore", "FILE", NULL,
	    "Go on from this snapshot. It has the options that its guest had; those of the host's "
	    "side, such as --disk, can be given anew." },
	  set_path, FIELD(restore) },
	{ { "restore-memory", "FILE", NULL, "Its memory, if that has a file of its own." },
	  set_path, FIELD(restore_memory) },
	{ { "allow-changed-disks", NULL, NULL, "Restore it even if a disk has been written to since." },
	  set_switch, FIELD(allow_changed_disks) },
	{ { "console", "FILE", NULL, "Write the guest's console here; - is standard output." },
	  set_path, FIELD(console) },
	{ { "stats", "FILE", NULL, "Write the counters here as JSON when the guest stops; - likewise." },
	  set_path, FIELD(stats) },
	{ { "profile", "FILE", NULL,
	    "Let the command sample the guest's stacks, and write them here when it stops: "
	    "a flame graph if this ends with .html; or .pb.gz for pprof, or .folded." },
	  set_path, FIELD(profile) },
	{ { "profile-frequency", "HZ", NULL, "Samples of each vCPU in a second, if not 99." },
	  set_path, FIELD(profile_frequency) },
	{ { "symbols", "FILE[,offset=HEX]", NULL,
	    "Take names for --profile from a program, a library, a directory of them, vmlinux, "
	    "System.map or kallsyms. May be repeated. Those of the kernel and of COMMAND are "
	    "found without it." },
	  add_item, FIELD(symbols) },
	{ { "api-sock", "PATH", NULL,
	    "Let the command serve its HTTP API on this Unix socket. The sandbox then allows "
	    "files to be opened and created." },
	  set_path, FIELD(api_sock) },
	{ { "config-file", "FILE", NULL,
	    "Let the command read the guest from this JSON, in Firecracker's format. Its member "
	    "\"options\" can hold any of these, and the command line wins over it." },
	  only_for_the_command, 0 },
	{ { "sandbox", NULL, NULL,
	    "Confine the whole process before the guest runs. The command does, unless given "
	    "--sandbox=false." },
	  set_switch, FIELD(sandbox) },
	{ { "user", "NAME|UID:GID", NULL, "Started as root, run as this user." },
	  set_path, FIELD(user) },
	{ { "grace", "DURATION", "10s",
	    "On SIGTERM, give the guest this long to shut down before its power is cut." },
	  set_duration, FIELD(grace_ns) },
	{ { "timeout", "DURATION", NULL, "Stop the guest after this long; 0 is never." },
	  set_duration, FIELD(timeout_ns) },
};
/* clang-format on */

const struct option_info *option_at(size_t index)
{
	return index < ARRAY_SIZE(options) ? &options[index].info : NULL;
}

static void *field_of(struct vm_config *config, const struct option *option)
{
	return (char *)config + option->offset;
}

void config_init(struct vm_config *config)
{
	struct error unused;

	*config = (struct vm_config){ 0 };
	for (const struct option *option = options; option < options + ARRAY_SIZE(options);
	     option++) {
		if (option->info.fallback)
			option->set(field_of(config, option), option->info.fallback, &unused);
	}
	config->transport_chosen = false;
}

void config_free(struct vm_config *config)
{
	for (const struct option *option = options; option < options + ARRAY_SIZE(options);
	     option++) {
		if (option->set == set_path || option->set == set_text || option->set == add_words)
			free_indirect(field_of(config, option));
		else if (option->set == add_item || option->set == add_variable)
			free_list(field_of(config, option));
	}
	free_list(&config->command);
}

int config_set_command(struct vm_config *config, const char *const *argv, struct error *err)
{
	struct string_list command = { 0 };
	int ret = 0;

	for (; ret == 0 && argv && *argv; argv++)
		ret = append_string(&command, *argv, err);
	free_list(ret < 0 ? &command : &config->command);
	if (ret == 0)
		config->command = command;
	return ret;
}

int config_set(struct vm_config *config, const char *name, const char *value, struct error *err)
{
	for (const struct option *option = options; option < options + ARRAY_SIZE(options);
	     option++) {
		int ret;

		if (strcmp(option->info.name, name) != 0)
			continue;
		if (!value && option->info.argument && option->info.argument[0] != '[')
			return error_set(err, -EINVAL, "--%s needs a value\nwrite --%s %s", name,
					 name, option->info.argument);
		ret = option->set(field_of(config, option), value ?: "true", err);
		return ret < 0 ? error_wrap(err, ret, "--%s", name) : 0;
	}
	return error_set(err, -ENOENT, "there is no option --%.64s", name);
}

int config_get(const struct vm_config *config, const char *name, uint64_t *value, struct error *err)
{
	for (const struct option *option = options; option < options + ARRAY_SIZE(options);
	     option++) {
		const void *field = (const char *)config + option->offset;
		typeof(option->set) set = option->set;

		if (strcmp(option->info.name, name) != 0)
			continue;
		if (set == set_switch || set == set_smt)
			*value = *(const bool *)field;
		else if (set == set_pin_mode || set == set_transport || set == set_backing ||
			 set == set_pebs)
			*value = *(const unsigned int *)field;
		else if (set == set_cid)
			*value = *(const uint32_t *)field;
		else if (set == set_cpus || set == set_memory || set == set_pin_limit ||
			 set == set_pin_window || set == set_balloon_size || set == set_duration)
			*value = *(const uint64_t *)field;
		else
			return error_set(err, -EINVAL, "--%s is not a number", name);
		return 0;
	}
	return error_set(err, -ENOENT, "there is no option --%.64s", name);
}
