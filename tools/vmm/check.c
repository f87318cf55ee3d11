// SPDX-License-Identifier: Apache-2.0
/* `vmm check`: prints the library's findings, for people or as JSON. */
#include <json-c/json.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

#define STATUS_CANNOT_RUN 1
#define SEE_HELP	  "vmm check --help lists the options"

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
		print_wrapped(vmm_check_detail(check, i), column);
		putchar('\n');
		if (cure) {
			print_wrapped(cure, printf("%17s cure:", ""));
			putchar('\n');
		}
	}
}

/* How many bytes the character at @text has, or 0 if it is not UTF-8. */
static size_t character_size(const unsigned char *text)
{
	size_t size = text[0] < 0x80 ? 1 : text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
	unsigned char low = text[0] == 0xe0 ? 0xa0 : text[0] == 0xf0 ? 0x90 : 0x80;
	unsigned char high = text[0] == 0xed ? 0x9f : text[0] == 0xf4 ? 0x8f : 0xbf;

	if (size > 1 && (text[0] < 0xc2 || text[0] > 0xf4))
		return 0;
	for (size_t i = 1; i < size; i++, low = 0x80, high = 0xbf) {
		if (text[i] < low || text[i] > high)
			return 0;
	}
	return size;
}

/* json-c passes on any bytes, but JSON is UTF-8, and a file's name need not be. */
static bool add_text(json_object *object, const char *key, const char *text)
{
	char *copy = text ? strdup(text) : NULL;
	json_object *string;

	for (char *at = copy; at && *at;) {
		size_t size = character_size((const unsigned char *)at);

		if (!size)
			*at = '?';
		at += size;
	}
	string = copy ? json_object_new_string(copy) : NULL;
	free(copy);
	return (string || !text) && json_object_object_add(object, key, string) == 0;
}

static bool print_json(const struct vmm_check *check)
{
	json_object *all = json_object_new_object();
	const char *text = NULL;
	bool ok = all;

	for (size_t i = 0; ok && vmm_check_name(check, i); i++) {
		json_object *one = json_object_new_object();

		ok = one && json_object_object_add(all, vmm_check_name(check, i), one) == 0 &&
		     add_text(one, "status", vmm_check_status_name(vmm_check_status(check, i))) &&
		     add_text(one, "detail", vmm_check_detail(check, i)) &&
		     add_text(one, "cure", vmm_check_cure(check, i));
	}
	if (ok)
		text = json_object_to_json_string_ext(all, JSON_C_TO_STRING_PRETTY |
								   JSON_C_TO_STRING_SPACED |
								   JSON_C_TO_STRING_NOSLASHESCAPE);
	if (text)
		puts(text);
	json_object_put(all);
	return text;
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
		if (strcmp(*argv, "--help") == 0 || strcmp(*argv, "-h") == 0)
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
