// SPDX-License-Identifier: Apache-2.0
/* The table of subcommands. */
#include "vmm/cli/subcommands.h"

#include "base/util.h"
#include "vmm/cli/suggest.h"

static const struct subcommand subcommands[] = {
	{ "run", "--kernel FILE [OPTION]... [-- COMMAND...]", "run a guest", command_run },
	{ "exec", "--api-sock PATH [-- COMMAND...]", "run more in a guest", command_exec },
	{ "check", "[--json] [--kernel FILE]", "see what works here", command_check },
	{ "stat", "--api-sock PATH [OPTION]...", "count what a VM does", command_stat },
	{ "profile", "--api-sock PATH [OPTION]... FILE", "sample a running VM", command_profile },
	{ "pins", "--api-sock PATH [--json]", "see what a VM has pinned", command_pins },
	{ "set", "--api-sock PATH [OPTION]...", "change a running VM", command_set },
	{ "snapshot", "--api-sock PATH [--stop] FILE", "save a running VM", command_snapshot },
	{ "tasks", "--api-sock PATH [--json]", "list a guest's threads", command_tasks },
	{ "dump", "--api-sock PATH FILE", "write a guest's core", command_dump },
	{ "send", "--api-sock PATH sysrq-KEY|nmi", "interrupt a guest's kernel", command_send },
};

const struct subcommand *subcommand_at(size_t index)
{
	return index < ARRAY_SIZE(subcommands) ? &subcommands[index] : NULL;
}

void suggest_subcommand(struct suggestion *suggestion, const char *typed)
{
	for (size_t i = 0; i < ARRAY_SIZE(subcommands); i++)
		suggestion_consider(suggestion, typed, "vmm ", subcommands[i].name);
	suggestion_consider(suggestion, typed, "vmm ", "help");
	suggestion_consider(suggestion, typed, "vmm ", "version");
}
