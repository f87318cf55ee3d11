// SPDX-License-Identifier: Apache-2.0
/* `vmm pins`: what a running VM has pinned. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/units.h"
#include "vmm/cli/flags.h"
#include "vmm/cli/help.h"
#include "vmm/cli/http/client.h"
#include "vmm/cli/report.h"
#include "vmm/cli/subcommands.h"

static const struct usage usage = {
	"pins",
	"--api-sock PATH [--json]",
	"Show the windows of profiling buffers that a running VM has pinned. Each holds\n"
	"its own pages and the page tables above them.",
	"  vmm pins --api-sock vm.sock\n"
	"  vmm pins --api-sock vm.sock --json | jq .bytes",
};

/* Exact, and as the options take it */
static struct unit_text size_in(const json_object *object, const char *key)
{
	if (!json_get(object, key))
		return (struct unit_text){ "unlimited" };
	return size_text(json_get_number(object, key));
}

static void print_table(const json_object *pins)
{
	const json_object *list = json_get(pins, "pins"), *host = json_get(pins, "host"), *pin;

	if (!json_get_bool(pins, "has_buffers")) {
		puts("The guest has neither SPE nor PEBS, so it has nothing to pin.");
		return;
	}
	printf("%4s  %-18s  %8s  %8s  %s\n", "VCPU", "ADDRESS", "WINDOW", "PINNED", "STATE");
	for (size_t i = 0; (pin = json_at(list, i)); i++)
		printf("%4" PRIu64 "  0x%016llx  %8s  %8s  %s\n", json_get_number(pin, "vcpu"),
		       strtoull(json_get_text(pin, "address") ?: "", NULL, 16),
		       size_in(pin, "size").text, size_in(pin, "bytes").text,
		       json_get_bool(pin, "active") ? "active" : "idle");
	printf("\nThis VM:  %s pinned, limit %s, peak %s, refusals %" PRIu64 "\n",
	       size_in(pins, "bytes").text, size_in(pins, "limit_bytes").text,
	       size_in(pins, "peak_bytes").text, json_get_number(pins, "refusals"));
	if (host)
		printf("The host: %s pinned, limit %s\n", size_in(host, "bytes").text,
		       size_in(host, "limit_bytes").text);
}

int command_pins(char **argv)
{
	const char *socket = NULL, *json = NULL;
	const struct flag flags[] = {
		SOCKET_FLAG(&socket),
		{ "json", NULL, "Print one JSON object.", &json },
		{ NULL },
	};
	auto_json json_object *pins = NULL;
	int status = parse_flags(&usage, flags, argv);

	if (status != GO_ON)
		return status;
	if (client_json(socket, "GET", "/pins", NULL, &pins))
		return STATUS_FAILURE;
	if (!json)
		print_table(pins);
	else if (!json_print(pins, true))
		return fail("out of memory");
	return finish_output();
}
