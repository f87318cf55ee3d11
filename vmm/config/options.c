// SPDX-License-Identifier: Apache-2.0
/* The options that are not a device's: a row for each, and the types that only they have. */
#include "vmm/config/options.h"

#include <stdio.h>

#include "base/units.h"
#include "vmm/config/profile_token.h"

#define MAX_CPUS   4096
#define MAX_MEMORY (64 * TiB)

static int set_memory(const struct key *key, void *member, const char *text, struct error *err)
{
	uint64_t *size = member;
	int ret = mebibytes_type.parse(key, size, text, err);

	*size = align_up(*size, 2 * MiB);
	return ret;
}

static int set_pin_limit(const struct key *key, void *member, const char *text, struct error *err)
{
	if (!text_is(text, "unlimited"))
		return parse_size(text, 1, member, err);
	*(uint64_t *)member = PIN_UNLIMITED;
	return 0;
}

/* The word in an argument such as "[=model]". */
static struct unit_text third_way(const struct key *key)
{
	struct unit_text word;

	snprintf(word.text, sizeof(word.text), "%.*s", (int)strlen(key->argument) - 3,
		 key->argument + 2);
	return word;
}

/* The member is an enum for off, on and that word, in this order. */
static int set_three_way(const struct key *key, void *member, const char *text, struct error *err)
{
	bool on;

	if (text_is(text, third_way(key).text))
		*(unsigned int *)member = 2;
	else if (parse_bool(text, &on, err) == 0)
		*(unsigned int *)member = on;
	else
		return error_set(err, -EINVAL, "'%.64s' is not %s, true or false", text,
				 third_way(key).text);
	return 0;
}

static void print_three_way(const struct key *key, const void *member, struct key_printer *printer)
{
	unsigned int value = *(const unsigned int *)member;

	if (value == 2)
		key_print(printer, "%s", third_way(key).text);
	else
		key_print(printer, "%s", value ? "true" : "false");
}

static int set_smt(const struct key *key, void *member, const char *text, struct error *err)
{
	bool on;
	int ret = parse_bool(text, &on, err);

	if (ret == 0 && on && !arch_has_smt)
		return error_set(err, -ENOTSUP, "only x86-64 guests can have it\nleave it out");
	if (ret == 0)
		*(bool *)member = on;
	return ret;
}

static int add_variable(const struct key *key, void *member, const char *text, struct error *err)
{
	if (!*text || *text == '=')
		return error_set(err, -EINVAL,
				 "the variable has no name\nwrite NAME=VALUE, or NAME");
	return string_list_add(member, text, err);
}

static int set_pmu_id(const struct key *key, void *member, const char *text, struct error *err)
{
	return host_pmu_parse_id(text, member, err);
}

static int set_profiles(const struct key *key, void *member, const char *text, struct error *err)
{
	return profile_kinds_parse(text, member, err);
}

/* A thread's name has 15 bytes, and the number of a vCPU up to 4. */
static int set_vcpu_name(const struct key *key, void *member, const char *text, struct error *err)
{
	if (strlen(text) > 11)
		return error_set(err, -EINVAL, "'%.64s' is too long\ngive it at most 11 bytes",
				 text);
	return name_type.parse(key, member, text, err);
}

static const struct value_type memory_type = { sizeof(uint64_t), set_memory, value_print_size,
					       value_number_u64 };
static const struct value_type pin_limit_type = { sizeof(uint64_t), set_pin_limit, value_print_size,
						  value_number_u64 };
static const struct value_type three_way_type = { sizeof(unsigned int), set_three_way,
						  print_three_way, value_number_enum };
static const struct value_type smt_type = { sizeof(bool), set_smt, value_print_switch,
					    value_number_bool };
static const struct value_type variables_type = { sizeof(struct string_list), add_variable,
						  .duplicate = value_duplicate_list,
						  .free = value_free_list };
static const struct value_type pmu_id_type = { sizeof(struct host_pmu_id), set_pmu_id };
static const struct value_type profiles_type = { sizeof(uint64_t), set_profiles };
static const struct value_type vcpu_name_type = TEXT_TYPE(set_vcpu_name);

#define AT(member) offsetof(struct vm_config, member)
#define SHAPE	   (KEY_SAVED | KEY_SHAPES)

/*
 * The man page and the completion are made from this text, so names, arguments, defaults, topics
 * and help texts are plain strings. The words of a choice are in the order of its enum.
 */
/* clang-format off */
const struct key config_keys[] = {
	{ "kernel", "FILE", &name_type, AT(machine.kernel), KEY_READS,
	  .topic = "everyday", .help = "The guest's kernel." },
	{ "initrd", "FILE", &name_type, AT(machine.initrd), KEY_READS,
	  .topic = "everyday", .help = "The guest's initial RAM disk." },
	{ "append", "TEXT", &words_type, AT(machine.append), KEY_SAVED | KEY_BOOTS,
	  .topic = "everyday", .help = "Add to the kernel's command line. May be repeated." },
	{ "cpus", "N", &count_type, AT(machine.cpus), SHAPE, .fallback = "1",
	  .min = 1, .max = MAX_CPUS,
	  .topic = "everyday", .help = "The number of vCPUs." },
	{ "memory", "SIZE", &memory_type, AT(machine.memory), SHAPE, .fallback = "512M",
	  .min = 2 * MiB, .max = MAX_MEMORY,
	  .topic = "everyday", .help = "Guest RAM, rounded up to 2M. A bare number is MiB." },
	{ "timeout", "DURATION", &duration_type, AT(timeout_ns),
	  .topic = "everyday",
	  .help = "Stop the guest after this long, counting its start; 0 is never. COMMAND first "
		  "gets SIGTERM and --grace, and its files are kept." },

	{ "root", "DIR", &name_type, AT(root), KEY_READS | KEY_IS_DIRECTORY,
	  .topic = "command",
	  .help = "Run COMMAND in this tree, such as an unpacked container image, and not among the "
		  "host's files. The tree is under a writable layer, and is never changed." },
	{ "out", "DIR", &name_type, AT(out), KEY_WRITES | KEY_IS_DIRECTORY,
	  .topic = "command",
	  .help = "Keep here what COMMAND writes under its working directory, and the symbols that "
		  "perf report needs. COMMAND can also write here itself. Without this, a new "
		  "directory is made if there is something to keep." },
	{ "discard", NULL, &switch_type, AT(discard),
	  .topic = "command",
	  .help = "Throw away what COMMAND writes under its working directory." },
	{ "env", "NAME[=VALUE]", &variables_type, AT(env),
	  .topic = "command",
	  .help = "Set a variable for COMMAND, or pass yours on. May be repeated." },
	{ "modules", "DIR", &name_type, AT(modules), KEY_READS | KEY_IS_DIRECTORY,
	  .topic = "command",
	  .help = "The kernel's modules or its build tree, if they are not in lib/modules near the "
		  "kernel or on the host." },
	{ "exec", NULL, &switch_type, AT(exec),
	  .topic = "command",
	  .help = "Let vmm exec run further commands in a guest that has the built-in init. The vmm "
		  "command sets this for --api-sock." },
	{ "builtin-init", "[=auto]", &three_way_type, AT(builtin_init),
	  .topic = "command",
	  .help = "Share the host's files, read-only, and run COMMAND or a shell among them. "
		  "vmm run sets it to auto: for Linux with no --initrd, and with a COMMAND or no "
		  "--disk. =false leaves a kernel to its own initramfs." },

	{ "pmu", NULL, &switch_type, AT(machine.pmu), SHAPE,
	  .topic = "inside", .help = "Give the guest performance counters." },
	{ "spe", NULL, &switch_type, AT(machine.spe), SHAPE,
	  .topic = "inside",
	  .help = "Give the guest Arm's Statistical Profiling Extension. Implies --pmu." },
	{ "pebs", "[=model]", &three_way_type, AT(machine.pebs), SHAPE,
	  .topic = "inside",
	  .help = "Give the guest Intel's Processor Event-Based Sampling. Implies --pmu. "
		  "The model needs no hardware: it samples on a timer, whatever the event." },
	{ "pmu-allow", "EVENTS", &words_type, AT(machine.pmu_allow), KEY_SAVED,
	  .topic = "inside",
	  .help = "Let the guest count only these events: names, numbers or ranges, such as "
		  "cycles,0x20-0x2f. May be repeated. Implies --pmu." },
	{ "allow-profile", "pmu,spe,pebs,pebs-model", &profiles_type, AT(allowed_profiles),
	  .topic = "inside",
	  .help = "Which of these the kernel's arguments may turn on, with vmm.profile=spe and the "
		  "like." },
	{ "pmu-id", "TYPE[:CPULIST]", &pmu_id_type, AT(machine.pmu_id),
	  .topic = "inside",
	  .help = "On arm64 with no /sys, as in a jail: what the files type and cpus of the host's "
		  "PMU hold." },
	{ "spe-id", "TYPE[:CPULIST]", &pmu_id_type, AT(machine.spe_id),
	  .topic = "inside",
	  .help = "With no /sys: what the files type and cpumask of the host's SPE hold." },

	{ "pin", "on-demand|all|off", &choice_type, AT(machine.pin.mode), KEY_SAVED,
	  .fallback = "on-demand", .topic = "pins",
	  .help = "What to pin for profiling: a window of each buffer in use, all RAM, or nothing." },
	{ "pin-limit", "SIZE", &pin_limit_type, AT(machine.pin.limit), KEY_SAVED | KEY_LIVE,
	  .fallback = "unlimited", .topic = "pins",
	  .help = "Pin at most this much in all. The locked-memory limit applies as well." },
	{ "pin-window", "SIZE", &size_type, AT(machine.pin.window), KEY_SAVED, .fallback = "2M",
	  .min = PIN_MIN_WINDOW, .max = PIN_MAX_WINDOW,
	  .topic = "pins", .help = "Pin at most this much of a vCPU's buffer at a time." },
	{ "pin-idle", "DURATION", &duration_type, AT(machine.pin.idle_ns), KEY_SAVED,
	  .fallback = "2s",
	  .topic = "pins", .help = "Release a window that has not been used for this long." },
	{ "host-pin-budget", "FILE", &name_type, AT(machine.host_pin_budget), KEY_READS,
	  .topic = "pins",
	  .help = "Share the size that this file holds with every VM that names it. Without this "
		  "option the file is /run/vmm/pin-budget, if that exists." },

	{ "cmdline", "TEXT", &text_type, AT(machine.cmdline), KEY_SAVED | KEY_BOOTS,
	  .topic = "machine",
	  .help = "The kernel's command line, in place of the default one and its root=. Only what "
		  "devices need is added. For guests that were made for Firecracker, the vmm "
		  "command then also sets --keyboard and --vcpu-name 'fc_vcpu '." },
	{ "keyboard", NULL, &switch_type, AT(machine.keyboard),
	  .topic = "machine",
	  .help = "On x86-64, list the keyboard in ACPI, so that the guest hears Ctrl-Alt-Del." },
	{ "smt", NULL, &smt_type, AT(machine.smt), SHAPE,
	  .topic = "machine", .help = "On x86-64, present the vCPUs as cores of two threads." },
	{ "cpu-template", "NAME|CHANGE", &cpu_template_type, AT(machine.cpu_template),
	  KEY_SAVED | KEY_BOOTS, .topic = "machine",
	  .help = "Show the guest a lesser CPU, so that its snapshots run on other models: C3, T2, "
		  "T2S, T2CL, T2A, V1N1, or a change such as cpuid:7:0:ebx=0b0xxxxx. May be repeated." },
	{ "affinity", "CPULIST", &cpu_list_type, AT(machine.affinity),
	  .topic = "machine", .help = "Run the vCPUs on these host CPUs, such as 0-3,8." },
	{ "vcpu-name", "PREFIX", &vcpu_name_type, AT(vcpu_name), KEY_SAVED,
	  .topic = "machine",
	  .help = "Name each vCPU's thread with this and its number, in place of vmm-vcpu." },
	{ "memory-backing", "anonymous|memfd|hugetlb", &choice_type, AT(machine.backing),
	  .topic = "machine",
	  .help = "What holds guest RAM. It is anonymous unless you say otherwise." },
	{ "transport", "pci|mmio", &choice_type, AT(machine.transport), SHAPE, .fallback = "pci",
	  .topic = "machine",
	  .help = "How the guest reaches its virtio devices. With pci=off on its command line the "
		  "default is mmio." },
	{ "hotplug", NULL, &switch_type, AT(machine.hotplug), SHAPE,
	  .topic = "machine",
	  .help = "Let the API add and remove disks, pmem and taps on PCI while the guest runs." },

	{ "restore", "FILE", &name_type, AT(restore), KEY_READS,
	  .topic = "snapshots",
	  .help = "Go on from this snapshot. It has the options that its guest had; those of the "
		  "host's side, such as --disk, can be given anew." },
	{ "restore-memory", "FILE", &name_type, AT(restore_memory), KEY_READS,
	  .topic = "snapshots", .help = "The snapshot's memory, if that has a file of its own." },
	{ "restore-handler", "SOCKET", &name_type, AT(restore_handler),
	  .topic = "snapshots",
	  .help = "In place of --restore-memory, let the userfaultfd handler that listens here "
		  "provide each page." },
	{ "track-dirty-pages", NULL, &switch_type, AT(machine.track_dirty),
	  .topic = "snapshots",
	  .help = "Log the pages that are written, so that a diff snapshot takes only their time." },
	{ "allow-changed-disks", NULL, &switch_type, AT(allow_changed_disks),
	  .topic = "snapshots",
	  .help = "Restore the snapshot even if a disk has been written to since. Snapshots "
		  "in two files then read no disk." },

	{ "console", "FILE", &name_type, AT(console), KEY_WRITES | KEY_OUTPUT,
	  .topic = "process", .help = "Write the guest's console here; - is standard output." },
	{ "console-drop", NULL, &switch_type, AT(console_drops),
	  .topic = "process",
	  .help = "Drop what the console's reader has no room for, rather than make the guest wait." },
	{ "console-limit", "RATE", &byte_rate_type, AT(console_limit),
	  .topic = "process", .help = "Drop what the guest writes to its console beyond this rate." },
	{ "latencies", NULL, &switch_type, AT(machine.timed),
	  .topic = "process",
	  .help = "Measure how long exits, disk requests and packets take, for the API's metrics." },
	{ "stats", "FILE", &name_type, AT(stats), KEY_WRITES | KEY_OUTPUT,
	  .topic = "process",
	  .help = "Write the counters here as JSON when the guest stops; - is standard output." },
	{ "grace", "DURATION", &duration_type, AT(grace_ns), .fallback = "10s",
	  .topic = "process",
	  .help = "On SIGTERM, give the guest this long to shut down before its power is cut. "
		  "COMMAND's processes have as long to end, after COMMAND or at --timeout." },
	{ "user", "NAME|UID:GID", &name_type, AT(user),
	  .topic = "process", .help = "If vmm is started as root, run as this user." },
	{ "sandbox", NULL, &switch_type, AT(sandbox),
	  .topic = "process",
	  .help = "Confine the whole process before the guest runs. The vmm command does, unless it "
		  "is given --sandbox=false." },
	{ "sandbox-files", NULL, &switch_type, AT(sandbox_files),
	  .topic = "process",
	  .help = "In the sandbox, let the program's own threads still open and create files, for "
		  "snapshots and new disks. The vmm command sets this for --api-sock." },
	{ NULL },
};
/* clang-format on */

_Static_assert(ARRAY_SIZE(config_keys) <= CONFIG_MAX_KEYS,
	       "a configuration can mark each as given");
