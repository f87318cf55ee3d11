// SPDX-License-Identifier: Apache-2.0
/* `vmm tasks`: who waits for what in a guest. */
#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "vmm/cli/flags.h"
#include "vmm/cli/help.h"
#include "vmm/cli/http/client.h"
#include "vmm/cli/report.h"
#include "vmm/cli/subcommands.h"
#include "vmm/profiler/census.h"
#include "vmm/profiler/confine.h"

#define MAX_FRAME_SIZE 256

static const struct usage usage = {
	"tasks",
	"--api-sock PATH [--json]",
	"List the threads of a Linux guest, with their states and kernel stacks. They are\n"
	"read from its memory, so the guest may be hung or paused.",
	"vmm tasks --api-sock vm.sock\n"
	"vmm tasks --api-sock vm.sock --json | jq '.tasks[] | select(.state == \"D\")'",
};

struct frame {
	char text[MAX_FRAME_SIZE];
};

/* As the kernel prints it. Without @offset, just the function. */
static struct frame name_frame(struct linux_kernel *kernel, uint64_t address, bool offset)
{
	struct symbol_match match;
	struct frame frame;

	if (!linux_name(kernel, address, &match))
		snprintf(frame.text, sizeof(frame.text), "%#" PRIx64, address);
	else if (!offset)
		snprintf(frame.text, sizeof(frame.text), "%s", match.name);
	else
		snprintf(frame.text, sizeof(frame.text), "%.160s+0x%" PRIx64 "%s%.60s%s",
			 match.name, address - match.start, *match.module ? " [" : "", match.module,
			 *match.module ? "]" : "");
	return frame;
}

static void add_task(void *list, struct linux_kernel *kernel, const struct census_entry *entry)
{
	json_object *task = json_append(list, json_object_new_object()), *stack;

	json_set_number(task, "pid", entry->task.pid);
	json_set_number(task, "tid", entry->task.tid);
	json_set_number(task, "ppid", entry->parent);
	json_set_text(task, "name", entry->task.thread);
	json_set_text(task, "process", entry->task.process);
	json_set_text(task, "state", (const char[]){ entry->state, '\0' });
	/* A program that has ended has no memory either. */
	json_set_bool(task, "kernel_thread", !entry->task.mm && !strchr("ZX", entry->state));
	if (entry->vcpu >= 0) {
		json_set_number(task, "vcpu", (uint64_t)entry->vcpu);
		json_set_bool(task, "user_mode", entry->in_user_mode);
	}
	if (entry->waits_at)
		json_set_text(task, "waits_in", name_frame(kernel, entry->waits_at, false).text);
	stack = json_set(task, "stack", json_object_new_array());
	for (size_t i = 0; i < entry->chain.depth; i++)
		json_append(
			stack,
			json_new_text(name_frame(kernel, entry->chain.addresses[i], true).text));
}

/* The guest has chosen every name. */
static struct frame escape(const char *text)
{
	struct frame escaped = { 0 };

	text_escape(escaped.text, sizeof(escaped.text), text ?: "", "");
	return escaped;
}

static void print_task(const json_object *task)
{
	bool is_kernel = json_get_bool(task, "kernel_thread");
	const char *state = json_get_text(task, "state");
	char name[TEXT_ESCAPED_SIZE(LINUX_NAME_SIZE) + 2];
	json_object *frame;

	snprintf(name, sizeof(name), is_kernel ? "[%.60s]" : "%.60s",
		 escape(json_get_text(task, "name")).text);
	printf("%7" PRIu64 " %7" PRIu64 " %7" PRIu64 " %s %-17s ", json_get_number(task, "pid"),
	       json_get_number(task, "tid"), json_get_number(task, "ppid"), state, name);
	if (json_get(task, "vcpu"))
		printf("on vCPU %" PRIu64 "%s\n", json_get_number(task, "vcpu"),
		       json_get_bool(task, "user_mode") ? ", in user mode" : "");
	else
		puts(escape(json_get_text(task, "waits_in") ?: "-").text);
	/* Dozens of the kernel's own threads only wait for work. */
	if (is_kernel && strchr("SIP", *state))
		return;
	for (size_t i = 0; (frame = json_at(json_get(task, "stack"), i)); i++)
		printf("%28s%s\n", "", escape(json_object_get_string(frame)).text);
}

static int print_tasks(struct link *link, bool as_json)
{
	auto_json json_object *whole = json_object_new_object();
	json_object *list = json_set(whole, "tasks", json_object_new_array());
	struct error err;
	int ret = confine(NULL, NULL, &err) ?: census_take(link, add_task, list, &err);

	close_fd(&link->fd);
	if (ret < 0)
		return fail("cannot list the guest's tasks: %s", err.text);
	json_set_bool(whole, "complete", ret == 0);
	if (as_json ? !json_print(whole, true) : !json_format(whole, false))
		return fail("out of memory");
	if (!as_json) {
		printf("%7s %7s %7s S %-17s %s\n", "PID", "TID", "PPID", "NAME", "WAITS IN");
		for (size_t i = 0; json_at(list, i); i++)
			print_task(json_at(list, i));
	}
	if (ret > 0)
		report("warning: some tasks may be missing: the guest's list kept changing, or is "
		       "damaged\npause the guest, and try again");
	return finish_output();
}

int command_tasks(char **argv)
{
	const char *socket = NULL, *json = NULL;
	const struct flag flags[] = {
		SOCKET_FLAG(&socket),
		{ "json", NULL,
		  "Print one JSON object, with the stacks of idle kernel threads too.", &json },
		{ NULL },
	};
	int status = parse_flags(&usage, flags, argv);
	struct answer answer;
	struct link link;
	uint64_t version;

	if (status != GO_ON)
		return status;
	link.fd = client_take_over(socket, "PUT", "/tasks", NULL, &answer);
	if (link.fd < 0)
		return fail("%s", answer.error);
	version = json_get_number(answer.body, "stream");
	json_object_put(answer.body);
	if (version != STREAM_VERSION)
		return fail(
			"the VM is run by another release of vmm\nuse that release's vmm tasks");
	return print_tasks(&link, json);
}
