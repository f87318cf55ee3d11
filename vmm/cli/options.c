// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/options.h"

#include "base/util.h"
#include "vmm/vmm.h"

/* generate.py reads both tables, for the man page and the completion. */
const struct topic run_topics[] = {
	{ "everyday", "Everyday options" },
	{ "command", "Running a command" },
	{ "outside", "Profiling from outside the guest" },
	{ "inside", "Letting the guest profile itself" },
	{ "pins", "Memory that is pinned for SPE and PEBS" },
	{ "debugging", "Debugging the guest" },
	{ "devices", "Other devices" },
	{ "machine", "The machine and its boot" },
	{ "snapshots", "Restoring a snapshot" },
	{ "process", "The vmm process" },
	{ NULL },
};

/* clang-format off */
static const struct run_option own_options[] = {
	{ "profile", "FILE", .topic = "outside",
	  .help = "Sample the guest's stacks, and write them here when it stops: a flame graph if "
		  "this ends with .html; or .data for perf, .pb.gz for pprof, or .folded." },
	{ "profile-frequency", "HZ", .fallback = "99", .topic = "outside",
	  .help = "Samples of each vCPU in a second." },
	{ "profile-event", "EVENT", .topic = "outside",
	  .help = "Sample on this event of the host's hardware, and not on a timer: cycles, "
		  "cache-misses, r11, or arm_spe/load_filter=1,period=4096/." },
	{ "symbols", "FILE[,offset=HEX]", .topic = "outside",
	  .help = "Take names for --profile from a copy of the guest's files, a program, a debug file, "
		  "vmlinux, System.map, kallsyms or perf-PID.map. May be repeated. Those of the kernel "
		  "and of COMMAND are found without it." },
	{ "gdb", "PATH|PORT", .topic = "debugging",
	  .help = "Wait for gdb before the first instruction, on this Unix socket or port of "
		  "loopback; 0 is any port. A panic stops in the debugger. Implies --sandbox-files." },
	{ "dump", "FILE", .topic = "debugging",
	  .help = "If the guest panics, write its memory and registers here, as an ELF core for gdb, "
		  "drgn or crash. Implies --sandbox-files." },
	{ "api-sock", "PATH", .topic = "process",
	  .help = "Serve the HTTP API on this Unix socket, for vmm stat, vmm snapshot and the like. "
		  "Implies --sandbox-files." },
	{ "config-file", "FILE", .topic = "process",
	  .help = "Read the guest from this JSON, in Firecracker's format. Its member \"options\" "
		  "can hold any of these options, and the command line wins over it." },
};
/* clang-format on */

struct run_option run_option_at(size_t index)
{
	struct run_option option = { 0 };

	if (index < ARRAY_SIZE(own_options)) {
		option = own_options[index];
		option.is_own = true;
		return option;
	}
	index -= ARRAY_SIZE(own_options);
	return (struct run_option){ vmm_option_name(index), vmm_option_argument(index),
				    vmm_option_default(index), vmm_option_topic(index),
				    vmm_option_help(index) };
}

struct run_option run_option_find(const char *name)
{
	size_t index = 0;

	while (run_option_name(index) && strcmp(run_option_name(index), name) != 0)
		index++;
	return run_option_at(index);
}

const char *run_option_name(size_t index)
{
	return index < ARRAY_SIZE(own_options) ? own_options[index].name :
						 vmm_option_name(index - ARRAY_SIZE(own_options));
}
