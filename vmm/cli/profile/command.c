// SPDX-License-Identifier: Apache-2.0
/* `vmm profile`: the profile of a VM that is running. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/loop.h"
#include "vmm/cli/flags.h"
#include "vmm/cli/http/client.h"
#include "vmm/cli/profile/profiler.h"
#include "vmm/cli/report.h"
#include "vmm/cli/signals.h"
#include "vmm/cli/stat/stat.h"
#include "vmm/cli/subcommands.h"
#include "vmm/profiler/stream.h"

struct session {
	const char *socket;
	uint64_t duration_ns;
	struct profile_job job;
	struct target target; /* only with an event */
	const char *command[MAX_COMMAND_WORDS + 1];
};

static volatile sig_atomic_t interrupted;

/*
 * The first signal ends the profile. A later one ends us, even if the VM does not answer; but
 * timeout(1) sends each of its signals twice.
 */
static void on_signal(int number)
{
	static uint64_t first_ns;
	uint64_t now_ns = clock_now_ns();

	first_ns = first_ns ?: now_ns;
	interrupted = true;
	report_hurry();
	if (now_ns - first_ns >= NS_PER_SEC) {
		signal(number, SIG_DFL);
		raise(number);
	}
}

static void catch_signals(void)
{
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART };

	sigfillset(&action.sa_mask);
	signals_catch_endings(&action);
}

/* The VM has told us its kernel and its command, as they were typed in its directory. */
static void add_places_of_vm(struct session *session, json_object *vm)
{
	struct places *places = &session->job.places;
	json_object *tree;

	for (size_t i = 0; i < MAX_COMMAND_WORDS; i++)
		session->command[i] = json_object_get_string(json_at(json_get(vm, "command"), i));
	places->command = session->command;
	places->directory = json_get_text(vm, "directory");
	places_add_kernel(places, json_get_text(vm, "kernel"));
	for (size_t i = 0; (tree = json_at(json_get(vm, "trees"), i)); i++)
		places_add_tree(places, json_get_text(tree, "guest") ?: "",
				json_get_text(tree, "host"));
}

/* Until a signal, the end of the duration, or the end of the VM. */
static void follow(const struct session *session)
{
	struct pollfd news = { session->job.analyzer.control, POLLIN };
	uint64_t start = clock_now_ns(), passed;
	sigset_t all, usual;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &usual);
	while (!interrupted && !news.revents &&
	       (passed = clock_now_ns() - start) < session->duration_ns) {
		uint64_t left = min_u64(session->duration_ns - passed, 3600 * NS_PER_SEC);

		ppoll(&news, 1,
		      &(struct timespec){ (time_t)(left / NS_PER_SEC), (long)(left % NS_PER_SEC) },
		      &usual);
	}
	sigprocmask(SIG_SETMASK, &usual, NULL);
}

static int find_threads(struct session *session)
{
	auto_json json_object *totals = NULL;
	int status = client_json(session->socket, "GET", "/stat", NULL, &totals);

	if (status)
		return status;
	if (!json_at(json_get(totals, "vcpus"), 0))
		return fail("the VM at %s has ended\ngive the --api-sock of a VM that is running",
			    session->socket);
	target_find(&session->target, session->socket, json_get(totals, "vcpus"));
	if (!session->target.threads)
		return fail("cannot sample on %s: " THREADS_OUT_OF_SIGHT, session->job.event.name);
	return 0;
}

static int record(struct session *session)
{
	auto_json json_object *request = json_object_new_object(), *vm = NULL;
	struct profile_job *job = &session->job;
	auto_close int stream = -1;
	struct answer answer;
	bool is_written;

	if (job->has_event && find_threads(session))
		return STATUS_FAILURE;
	catch_signals();
	json_set_number(request, "frequency", job->hertz);
	json_set_bool(request, "on_signal", job_is_on_signal(job));
	stream = client_take_over(session->socket, "PUT", "/profile", request, &answer);
	if (stream < 0)
		return fail("%s", answer.error);
	vm = answer.body;
	if (json_get_number(vm, "stream") != STREAM_VERSION)
		return fail(
			"the VM's answer is not a profile\nuse the same release of vmm for both");
	add_places_of_vm(session, vm);
	if (!job_start(job, (struct analyzer_plan){ .stream = stream, .is_survey = true }))
		return fail("%s", job->error.text);
	close_fd(&stream);
	if (job->has_event && event_opener_open(&job->analyzer.events, session->target.threads,
						session->target.nr_vcpus, &job->error) < 0)
		return fail("%s", job->error.text);
	if (session->duration_ns == UINT64_MAX && job->has_event)
		report("sampling on %s until Ctrl-C", job->event.name);
	else if (session->duration_ns == UINT64_MAX)
		report("sampling at %u Hz until Ctrl-C", job->hertz);
	follow(session);
	analyzer_stop(&job->analyzer);
	is_written = job_finish(job);
	if (job->analyzer.has_vm_ended)
		report("the VM has ended, and the profile with it");
	return is_written ? 0 : fail("%s", job->error.text);
}

/* Returns GO_ON or an exit status. */
static int parse_arguments(struct session *session, char **argv)
{
	static const struct usage usage = {
		"profile", "--api-sock PATH [OPTION]... FILE",
		"Sample the stacks of a running VM from outside, write them to FILE, and print\n"
		"the top functions. The guest needs nothing installed.",
		"  vmm profile --api-sock vm.sock --duration 10s flames.html\n"
		"  vmm profile --api-sock vm.sock -e cache-misses misses.data\n"
		"  vmm profile --api-sock vm.sock --symbols rootfs cpu.pb.gz"
	};
	const char *path = NULL, *duration = NULL, *frequency = NULL;
	auto_free const char **symbols = room_for_words(argv), **events = room_for_words(argv);
	const struct flag flags[] = {
		{ "", "FILE",
		  "A flame graph if it ends with .html; or .data for perf, .pb.gz for pprof, or .folded.",
		  &path, true },
		SOCKET_FLAG(&session->socket),
		{ "duration", "DURATION", "Stop after this long, rather than at Ctrl-C.",
		  &duration },
		{ "frequency", "HZ",
		  "Samples of each vCPU in a second. Default: " TEXT_OF(DEFAULT_HERTZ),
		  &frequency },
		{ "event", "EVENT",
		  "Or -e. Sample on this event of the host's hardware, and not on a timer: cycles, "
		  "cache-misses, r11, or arm_spe/load_filter=1,period=4096/.",
		  events, .repeats = true, .letter = 'e' },
		{ "symbols", "FILE[,offset=HEX]",
		  "Take names from a copy of the guest's files, a program, a debug file, vmlinux, "
		  "System.map, kallsyms or perf-PID.map. May be repeated.",
		  symbols, .repeats = true },
		{ NULL },
	};
	struct profile_job *job = &session->job;
	int status = symbols && events ? parse_flags(&usage, flags, argv) : fail("out of memory");
	bool ok;

	if (status != GO_ON)
		return status;
	if (duration && vmm_parse_duration(duration, &session->duration_ns) < 0)
		return fail("--duration: %s", vmm_error());
	if (events[0] && events[1])
		return fail("a profile has one event\nmake a profile for each");
	session->duration_ns = session->duration_ns ?: UINT64_MAX;
	ok = !frequency || job_set_frequency(job, "frequency", frequency);
	ok = ok && (!*events || job_set_event(job, *events));
	for (size_t i = 0; ok && symbols[i]; i++)
		ok = job_add_symbols(job, symbols[i]);
	return ok && job_open(job, path) ? GO_ON : fail("%s", job->error.text);
}

int command_profile(char **argv)
{
	struct session session = { 0 };
	int status;

	job_init(&session.job);
	status = parse_arguments(&session, argv);
	if (status == GO_ON)
		status = record(&session);
	job_free(&session.job);
	free(session.target.threads);
	return status;
}
