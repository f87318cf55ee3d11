// SPDX-License-Identifier: Apache-2.0
/* The command line, and the cycle of waiting, reading and printing. */
#include "vmm/cli/stat/stat.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/loop.h"
#include "vmm/cli/flags.h"
#include "vmm/cli/help.h"
#include "vmm/cli/http/client.h"
#include "vmm/cli/report.h"
#include "vmm/cli/signals.h"
#include "vmm/cli/subcommands.h"
#include "vmm/vmm.h"

#define DEFAULT_EVENTS "cycles:G,cycles:H,instructions:G,instructions:H,context-switches"
#define SHORTEST_NS    (NS_PER_SEC / 100)

struct session {
	const char *socket;
	bool json, own_events;
	uint64_t interval_ns, duration_ns;
	struct event_list list;

	struct target target;
	json_object *totals; /* at the last reading */
	uint64_t read_ns;
	json_object *notes;
	size_t nr_told;

	struct loop loop;
	struct loop_source timer, signals, vm_end;
	bool is_due, is_over;
};

static const struct usage usage = {
	"stat",
	"--api-sock PATH [OPTION]...",
	"Count what a running VM does, from outside: CPU time and perf events in the\n"
	"guest and in the host, exits by reason, device traffic and pins.",
	"  vmm stat --api-sock vm.sock\n"
	"  vmm stat --api-sock vm.sock -e cycles:G,cycles:H,cycles --duration 10s\n"
	"  vmm stat --api-sock vm.sock --interval 1s --json",
};

static int parse_time(const char *flag, const char *text, uint64_t *ns)
{
	if (!text)
		return 0;
	if (vmm_parse_duration(text, ns) < 0)
		return fail("--%s: %s", flag, vmm_error());
	return *ns < SHORTEST_NS ? fail("--%s is too short\nuse 10ms or more", flag) : 0;
}

static int take_events(struct session *session, const char **lists)
{
	session->own_events = *lists;
	for (; *lists; lists++) {
		if (events_parse(&session->list, *lists))
			return STATUS_FAILURE;
	}
	return session->own_events ? 0 : events_parse(&session->list, DEFAULT_EVENTS);
}

static int parse_arguments(struct session *session, char **argv)
{
	const char *duration = NULL, *interval = NULL, *json = NULL;
	auto_free const char **events = room_for_words(argv);
	const struct flag flags[] = {
		SOCKET_FLAG(&session->socket),
		{ "event", "EVENTS",
		  "Or -e. A list of perf's generic events, raw ones like r11, or PMU/TERMS/. "
		  "With :G one counts only in the guest, and with :H only in the host. May be repeated. "
		  "Default: cycles and instructions on each side, and context-switches.",
		  events, .repeats = true, .letter = 'e' },
		{ "duration", "DURATION",
		  "How long to count, unless Ctrl-C or the VM's end comes first. "
		  "Default: 1s, or no limit with --interval.",
		  &duration },
		{ "interval", "DURATION", "Print the counts this often.", &interval },
		{ "json", NULL, "Print a line of JSON in the place of each table.", &json },
		{ NULL },
	};
	int status = events ? parse_flags(&usage, flags, argv) : fail("out of memory");

	if (status != GO_ON)
		return status;
	if (take_events(session, events))
		return STATUS_FAILURE;
	session->json = json;
	session->interval_ns = INT64_MAX;
	session->duration_ns = interval ? INT64_MAX : NS_PER_SEC;
	return parse_time("duration", duration, &session->duration_ns)	       ?:
		       parse_time("interval", interval, &session->interval_ns) ?:
										 GO_ON;
}

/* Each is made once. */
static void note(struct session *session, const char *text)
{
	for (size_t i = 0; json_at(session->notes, i); i++) {
		if (strcmp(json_object_get_string(json_at(session->notes, i)), text) == 0)
			return;
	}
	json_append(session->notes, json_new_text(text));
}

static int fail_without_vm(const struct session *session)
{
	return fail("the VM at %s has ended\ngive the --api-sock of a VM that is running",
		    session->socket);
}

/* Returns an exit status. If the VM has ended, *@totals is NULL, and that is no failure. */
static int fetch_totals(const struct session *session, json_object **totals)
{
	struct answer answer;
	int ret = client_call(session->socket, "GET", "/stat", NULL, &answer);

	*totals = NULL;
	if (ret < 0)
		return ret == -ESRCH && session->totals ? 0 : fail("%s", answer.error);
	*totals = answer.body;
	if (json_at(json_get(*totals, "vcpus"), 0))
		return 0;
	json_object_put(*totals);
	*totals = NULL;
	return session->totals ? 0 : fail_without_vm(session);
}

/* Each event takes a descriptor for each vCPU. */
static void raise_file_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

static const json_object *first_vcpu(const struct session *session)
{
	return json_at(json_get(session->totals, "vcpus"), 0);
}

static void note_distortions(struct session *session, const struct event *event)
{
	if (json_get_bool(first_vcpu(session), "has_pmu"))
		note(session, "the guest has a PMU, and its counters compete with these\n"
			      "while it counts too, either side can lose counts; use fewer events");
	if ((event->spec.attr.exclude_host || event->spec.attr.exclude_guest) &&
	    host_is_arm64_without_vhe())
		note(session,
		     "this host runs without VHE, so it has a small blind window at each entry and "
		     "exit\n:G and :H can add up to less than the unsplit count");
}

/* The user's own events must all be had. Of the default ones, we show those that can. */
static int open_events(struct session *session)
{
	struct event *event = session->list.events;
	struct error why, last = { "" };

	raise_file_limit();
	for (; event < session->list.events + session->list.count; event++) {
		char text[sizeof(event->spec.name) + sizeof(why.text) + 16];

		if (event_open(event, &session->target, &why)) {
			if (event->spec.attr.type != PERF_TYPE_SOFTWARE)
				note_distortions(session, event);
			continue;
		}
		snprintf(text, sizeof(text), "cannot count %.127s: %s", event->spec.name, why.text);
		if (session->own_events)
			return fail("%s", text);
		if (strcmp(why.text, last.text) != 0)
			note(session, text);
		last = why;
	}
	return 0;
}

/* Add to @summary all that has happened since the last call. Returns GO_ON while the VM runs. */
static int take_reading(struct session *session, json_object *summary)
{
	uint64_t before_ns = session->read_ns, guest_ns;
	json_object *totals, *counts;
	bool multiplexed = false;

	if (fetch_totals(session, &totals))
		return STATUS_FAILURE;
	session->read_ns = clock_now_ns();
	json_set_number(summary, "vcpus", session->target.nr_vcpus);
	json_set_number(summary, "elapsed_ns", session->read_ns - before_ns);
	counts = json_set(summary, "events", json_object_new_array());
	for (size_t i = 0; i < session->list.count; i++) {
		if (session->list.events[i].nr_counters)
			multiplexed |= event_read(&session->list.events[i], counts);
	}
	if (multiplexed && before_ns)
		note(session, "the counters were multiplexed, so their counts are estimates\n"
			      "count fewer events at a time for exact ones");
	if (!totals) {
		note(session,
		     "the VM has ended, and its own counts since the last reading with it");
		return 0;
	}
	if (target_guest_time(&session->target, &guest_ns))
		json_set_number(totals, "guest_ns", guest_ns);
	summary_add_changes(summary, session->totals, totals);
	json_object_put(session->totals);
	session->totals = totals;
	return GO_ON;
}

static int print_summary(struct session *session, json_object *summary)
{
	int status;

	json_set(summary, "notes", json_object_get(session->notes));
	if (session->json ? !json_print(summary, false) : !json_format(summary, false))
		return fail("out of memory");
	if (!session->json)
		table_print(summary);
	status = finish_output();
	for (; !session->json && json_at(session->notes, session->nr_told); session->nr_told++)
		report("note: %s",
		       json_object_get_string(json_at(session->notes, session->nr_told)));
	return status;
}

static void on_timer(void *opaque)
{
	struct session *session = opaque;

	session->is_due = true;
}

static void on_end(void *opaque)
{
	struct session *session = opaque;

	session->is_over = true;
}

/* Returns false if a signal or the VM's end has cut it short. */
static bool wait_until(struct session *session, uint64_t deadline_ns)
{
	uint64_t now = clock_now_ns();
	struct error unused;

	timer_set(&session->timer, deadline_ns > now ? deadline_ns - now : 1);
	session->is_due = false;
	while (!session->is_due && !session->is_over) {
		if (loop_dispatch(&session->loop, -1, &unused) < 0)
			return false;
	}
	return !session->is_over;
}

static int watch(struct session *session)
{
	uint64_t start_ns = session->read_ns, due_ns = 0;
	int status = GO_ON;

	while (status == GO_ON) {
		auto_json json_object *summary = json_object_new_object();
		bool first = !due_ns, more;

		/* Keep to the beat, and drop the turns that we were too late for. */
		due_ns = ((clock_now_ns() - start_ns) / session->interval_ns + 1) *
			 session->interval_ns;
		more = due_ns < session->duration_ns;
		more &= wait_until(session, start_ns + (more ? due_ns : session->duration_ns));
		status = take_reading(session, summary);
		if (!first && !session->json)
			putchar('\n');
		if (status == STATUS_FAILURE || print_summary(session, summary))
			return STATUS_FAILURE;
		status = more ? status : 0;
	}
	return status;
}

static int start_watching(struct session *session, struct error *err)
{
	static const int signals[] = { SIGINT, SIGTERM, 0 };
	int ret = loop_create(&session->loop, err);

	if (ret == 0)
		ret = loop_add_timer(&session->loop, &session->timer, err);
	if (ret < 0)
		return ret;
	/* A VM that is out of our sight has no pidfd. Its end shows at the next reading. */
	session->vm_end.fd = (int)syscall(SYS_pidfd_open, session->target.pid, 0);
	loop_watch(&session->loop, &session->vm_end, EPOLLIN);
	session->signals.fd = signals_take(signals, NULL);
	return loop_add(&session->loop, &session->signals, err);
}

static int count(struct session *session)
{
	auto_json json_object *unused = json_object_new_object();
	struct error err;
	int status;

	if (fetch_totals(session, &session->totals))
		return STATUS_FAILURE;
	target_find(&session->target, session->socket, json_get(session->totals, "vcpus"));
	if (!json_get(json_get(first_vcpu(session), "kvm"), "exits"))
		note(session, "this KVM does not count exits\nuse Linux 5.14 or later");
	/* The first reading sets everything to 0 at the same moment. */
	status = open_events(session) ?: take_reading(session, unused);
	if (status != GO_ON)
		return status ?: fail_without_vm(session);

	return start_watching(session, &err) < 0 ? fail("%s", err.text) : watch(session);
}

int command_stat(char **argv)
{
	struct session session = {
		.notes = json_object_new_array(),
		.loop = { -1 },
		.timer = { -1, on_timer, &session },
		.signals = { -1, on_end, &session },
		.vm_end = { -1, on_end, &session },
	};
	int status = parse_arguments(&session, argv);

	if (status == GO_ON)
		status = count(&session);
	for (size_t i = 0; i < session.list.count; i++)
		event_close(&session.list.events[i]);
	close_fd(&session.timer.fd);
	close_fd(&session.signals.fd);
	close_fd(&session.vm_end.fd);
	loop_destroy(&session.loop);
	free(session.target.threads);
	json_object_put(session.totals);
	json_object_put(session.notes);
	return status;
}
