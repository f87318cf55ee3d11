// SPDX-License-Identifier: Apache-2.0
/* --help and --version. The options come from the library's table. */
#include "vmm/cli/help.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "vmm/cli/flags.h"
#include "vmm/cli/options.h"
#include "vmm/cli/report.h"
#include "vmm/cli/subcommands.h"
#include "vmm/vmm.h"

#define HELP_COLUMN    27
#define SUMMARY_COLUMN 54
#define HELP_WIDTH     80

#define RUN_EXAMPLES                                                                      \
	"Examples:\n"                                                                     \
	"  A shell on this kernel, among the host's files:\n"                             \
	"    vmm run --kernel Image\n"                                                    \
	"  A profile of a program, for perf report on the host:\n"                        \
	"    vmm run --kernel Image --spe --out o -- \\\n"                                \
	"        perf record -e arm_spe// ./app\n"                                        \
	"  A disk of its own, with a network and a writable directory:\n"                 \
	"    vmm run --kernel Image --initrd initrd.img --disk root.img --memory 2G \\\n" \
	"        --append root=/dev/vda --net user --share src,rw"

int finish_output(void)
{
	if (fflush(stdout) != 0)
		return fail("cannot write to standard output: %s", strerror(errno));
	return 0;
}

int print_version(void)
{
	printf("vmm %s\n", vmm_version());
	return finish_output();
}

bool asks_for_help(const char *word)
{
	return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

int print_help(void)
{
	const struct subcommand *command;

	puts("vmm: the microVM monitor that you can profile in\n");
	for (size_t i = 0; (command = subcommand_at(i)); i++) {
		int column = printf("  vmm %s %s", command->name, command->synopsis);

		if (column > SUMMARY_COLUMN - 2) {
			putchar('\n');
			column = 0;
		}
		printf("%*s%s\n", SUMMARY_COLUMN - column, "", command->summary);
	}
	puts("  vmm --api-sock PATH [OPTION]...                     take Firecracker's place\n"
	     "  vmm --version\n"
	     "\n"
	     "vmm run --help, vmm help firecracker and so on list the options; see man vmm.\n"
	     "\n" RUN_EXAMPLES);
	return finish_output();
}

int print_wrapped(const char *text, int column)
{
	while (*text) {
		int length = (int)strcspn(text, " ");

		if (column + 1 + length > HELP_WIDTH) {
			putchar('\n');
			column = 0;
		}
		column += printf("%*s", column < HELP_COLUMN ? HELP_COLUMN - column : 1, "");
		/* It can quote a file name, which must not drive the terminal. */
		for (; length--; text++, column++)
			putchar(iscntrl((unsigned char)*text) ? '?' : *text);
		text += strspn(text, " ");
	}
	return column;
}

static void print_topic(const struct topic *topic)
{
	printf("\n%s:\n", topic->heading);
	for (size_t i = 0; run_option_name(i); i++) {
		const struct run_option option = run_option_at(i);

		if (strcmp(option.topic, topic->name) == 0)
			print_flag(option.name, option.argument, option.help, option.fallback);
	}
}

int print_run_help(void)
{
	puts("Usage: vmm run --kernel FILE [OPTION]... [-- COMMAND...]");
	for (const struct topic *topic = run_topics; topic->name; topic++)
		print_topic(topic);
	puts("\n"
	     "An option that may be repeated adds up. Of any other, the last one wins.\n"
	     "Sizes are like 64K, 512M or 1.5G, and durations like 500ms, 2s or 5m.\n"
	     "A RATE is AMOUNT/DURATION[+BURST], such as 10M/1s.\n"
	     "In a comma list, ,-- after a FILE or DIR says that its name ends there.\n"
	     "The console is standard input and output. On a terminal, Ctrl-A x quits.\n"
	     "\n"
	     "Exit status: 0 when the guest powers off or reboots, 124 after --timeout,\n"
	     "125 when the guest panics or vmm fails. With COMMAND, its own status.\n"
	     "\n" RUN_EXAMPLES);
	return finish_output();
}
