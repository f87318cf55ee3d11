// SPDX-License-Identifier: Apache-2.0
/* `vmm check`: prints the library's findings, for people or as JSON. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "vmm/cli/help.h"
#include "vmm/cli/http/json.h"
#include "vmm/cli/report.h"
#include "vmm/cli/subcommands.h"
#include "vmm/cli/suggest.h"
#include "vmm/vmm.h"

#define STATUS_CANNOT_RUN 1
#define SEE_HELP	  "vmm check --help lists the options"

/* A finding can quote the kernel's file, which is the guest's to choose. */
static void print_escaped(const char *text, int column)
{
	char escaped[TEXT_ESCAPED_SIZE(sizeof(struct error))];

	text_escape(escaped, sizeof(escaped), text, "");
	print_wrapped(escaped, column);
	putchar('\n');
}

static void print_text(const struct vmm_check *check)
{
	const char *name, *previous = NULL;

	for (size_t i = 0; (name = vmm_check_name(check, i)); previous = name, i++) {
		const char *cure = vmm_check_cure(check, i);
		int column;

		if (previous && strncmp(name, previous, strcspn(name, ".")) != 0)
			putchar('\n');
		column =
			printf("%-17s %s", name, vmm_check_status_name(vmm_check_status(check, i)));
		print_escaped(vmm_check_detail(check, i), column);
		if (cure)
			print_escaped(cure, printf("%17s cure:", ""));
	}
}

static bool print_json(const struct vmm_check *check)
{
	auto_json json_object *all = json_object_new_object();

	for (size_t i = 0; vmm_check_name(check, i); i++) {
		json_object *one =
			json_set(all, vmm_check_name(check, i), json_object_new_object());

		json_set_text(one, "status", vmm_check_status_name(vmm_check_status(check, i)));
		json_set_text(one, "detail", vmm_check_detail(check, i));
		json_set_text(one, "cure", vmm_check_cure(check, i));
	}
	return json_print(all, true);
}

static bool can_run(const struct vmm_check *check)
{
	const char *name;

	for (size_t i = 0; (name = vmm_check_name(check, i)); i++) {
		if (vmm_check_status(check, i) == VMM_CHECK_NO &&
		    (strcmp(name, "host.kvm") == 0 || strcmp(name, "kernel.file") == 0 ||
		     strcmp(name, "kernel.boot") == 0))
			return false;
	}
	return true;
}

static const char *option_name(size_t index)
{
	static const char *const names[] = { "json", "kernel", "help", NULL };

	return names[index];
}

int command_check(char **argv)
{
	const char *kernel = NULL;
	struct vmm_check *check;
	bool json = false;
	int status;

	for (; *argv; argv++) {
		if (asks_for_help(*argv))
			return print_check_help();
		if (strcmp(*argv, "--json") == 0)
			json = true;
		else if (strncmp(*argv, "--kernel=", strlen("--kernel=")) == 0)
			kernel = strchr(*argv, '=') + 1;
		else if (strcmp(*argv, "--kernel") != 0)
			return fail("'%.64s' is not an option\n%s" SEE_HELP, *argv,
				    did_you_mean(*argv, "--", option_name).text);
		else if (!(kernel = *++argv) || strncmp(kernel, "--", 2) == 0)
			return fail("--kernel needs a value\nwrite --kernel FILE");
	}

	if (vmm_check_create(&check, kernel) < 0)
		return fail("%s", vmm_error());
	status = can_run(check) ? 0 : STATUS_CANNOT_RUN;
	if (!json)
		print_text(check);
	else if (!print_json(check))
		status = fail("out of memory");
	vmm_check_destroy(check);
	return finish_output() ?: status;
}
