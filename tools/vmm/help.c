// SPDX-License-Identifier: Apache-2.0
/* --help and --version. The options come from the library's table. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "cli.h"

#define HELP_COLUMN 27
#define HELP_WIDTH  80

static int finish_output(void)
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

int print_help(void)
{
	puts("vmm: the microVM monitor that you can profile in\n"
	     "\n"
	     "  vmm run --kernel FILE [OPTION]...   run a guest\n"
	     "  vmm run --help                      list its options\n"
	     "  vmm --version");
	return finish_output();
}

/* Print @text word by word in the help column, from @column. Returns where it ends. */
static int print_wrapped(const char *text, int column)
{
	while (*text) {
		int length = (int)strcspn(text, " ");

		if (column + 1 + length > HELP_WIDTH) {
			putchar('\n');
			column = 0;
		}
		column += printf("%*s%.*s", column < HELP_COLUMN ? HELP_COLUMN - column : 1, "",
				 length, text);
		text += length;
		text += strspn(text, " ");
	}
	return column;
}

int print_run_help(void)
{
	puts("Usage: vmm run --kernel FILE [OPTION]...\n");
	for (size_t i = 0; vmm_option_name(i); i++) {
		int column = printf("  --%s%s%s", vmm_option_name(i),
				    option_needs_value(i) ? " " : "", vmm_option_argument(i) ?: "");

		column = print_wrapped(vmm_option_help(i), column);
		if (vmm_option_default(i))
			print_wrapped(vmm_option_default(i), print_wrapped("Default:", column));
		putchar('\n');
	}
	puts("\n"
	     "Sizes are like 64K, 512M or 1.5G, and durations like 500ms, 2s or 5m.\n"
	     "The console is standard input and output. On a terminal, Ctrl-A x quits.\n"
	     "\n"
	     "Exit status: 0 when the guest powers off or reboots, 124 after --timeout,\n"
	     "125 when the guest panics or vmm fails.\n"
	     "\n"
	     "Example:\n"
	     "  vmm run --kernel Image --initrd initrd.img --cpus 4 --memory 2G --spe");
	return finish_output();
}
