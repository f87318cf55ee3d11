// SPDX-License-Identifier: Apache-2.0
/* `vmm send`: gets the attention of a guest's kernel. */
#include "base/units.h"
#include "vmm/cli/flags.h"
#include "vmm/cli/http/client.h"
#include "vmm/cli/report.h"
#include "vmm/cli/subcommands.h"

#define SYSRQ "sysrq-"

static const struct usage usage = {
	"send",
	"--api-sock PATH [--vcpu N] sysrq-KEY|nmi",
	"Press a SysRq key on a guest's serial console, or send it a non-maskable\n"
	"interrupt. The guest answers on its console. On arm64 the interrupt is an\n"
	"SError, at which Linux panics.",
	"vmm send --api-sock vm.sock sysrq-w\nvmm send --api-sock vm.sock nmi",
};

int command_send(char **argv)
{
	const char *socket = NULL, *vcpu = NULL, *what = NULL;
	const struct flag flags[] = {
		SOCKET_FLAG(&socket),
		{ "vcpu", "N", "Which vCPU gets the NMI. The default is 0.", &vcpu },
		{ "", "sysrq-KEY|nmi",
		  "Linux lists its keys for sysrq-h. It shows blocked tasks for w and the CPUs' "
		  "stacks for l, and panics for c.",
		  &what, true },
		{ NULL },
	};
	int status = parse_flags(&usage, flags, argv);
	auto_json json_object *body = NULL;
	uint64_t index = 0;
	struct error err;

	if (status != GO_ON)
		return status;
	body = json_object_new_object();
	if (text_is(what, "nmi")) {
		if (vcpu && parse_count(vcpu, &index, &err) < 0)
			return fail("--vcpu: %s", err.text);
		json_set_number(body, "vcpu", index);
		return client_json(socket, "PUT", "/nmi", body, NULL);
	}
	if (strncasecmp(what, SYSRQ, strlen(SYSRQ)) != 0 || strlen(what) != strlen(SYSRQ) + 1)
		return fail("cannot send '%.64s'\nsend nmi, or one key as in sysrq-w", what);
	if (vcpu)
		return fail("--vcpu is for nmi: the guest chooses who takes a key\nleave it out");
	json_set_text(body, "key", what + strlen(SYSRQ));
	return client_json(socket, "PUT", "/sysrq", body, NULL);
}
