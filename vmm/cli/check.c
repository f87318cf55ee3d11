// SPDX-License-Identifier: Apache-2.0
/* `vmm check`: prints the library's findings, for people or as JSON. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "vmm/cli/flags.h"
#include "vmm/cli/help.h"
#include "vmm/cli/http/json.h"
#include "vmm/cli/report.h"
#include "vmm/cli/subcommands.h"
#include "vmm/vmm.h"

#define STATUS_CANNOT_RUN 1

static const struct usage usage = {
	"check",
	"[--json] [--kernel FILE]",
	"Tell what this host can do, the cause and the cure of what it cannot, and\n"
	"whether perf stat, record, mem and c2c will work in a guest.\n"
	"\n"
	"Exit status: 0 if a guest can run, 1 if none can, 125 when vmm fails.",
	"  vmm check --kernel /boot/vmlinuz-$(uname -r)\n"
	"  vmm check --json | jq -r '.\"perf.mem\".status'",
};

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

int command_check(char **argv)
{
	const char *kernel = NULL, *json = NULL;
	const struct flag flags[] = {
		{ "kernel", "FILE", "Also tell what this kernel lacks.", &kernel },
		{ "json", NULL, "Print one JSON object.", &json },
		{ NULL },
	};
	int status = parse_flags(&usage, flags, argv);
	struct vmm_check *check;

	if (status != GO_ON)
		return status;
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
