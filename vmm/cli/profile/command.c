// SPDX-License-Identifier: Apache-2.0
/* `vmm profile`: the profile of a VM that is running. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/loop.h"
#include "vmm/cli/flags.h"
#include "vmm/cli/http/client.h"
#include "vmm/cli/profile/profiler.h"
#include "vmm/cli/profile/recording_json.h"
#include "vmm/cli/report.h"
#include "vmm/cli/signals.h"
#include "vmm/cli/subcommands.h"

/* How often the samples are fetched, which is how many are lost when the VM ends. */
#define FETCH_NS (NS_PER_SEC / 4)

struct session {
	const char *socket;
	uint64_t id, duration_ns;
	struct profile_job job;
	struct recording recording;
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
static void add_files_of_vm(struct symbols *symbols, json_object *vm)
{
	const char *words[MAX_COMMAND_WORDS + 1] = { NULL };
	auto_close int here = open(".", O_PATH | O_CLOEXEC);

	for (size_t i = 0; i < MAX_COMMAND_WORDS; i++)
		words[i] = json_object_get_string(json_at(json_get(vm, "command"), i));
	if (here < 0)
		return;
	if (chdir(json_get_text(vm, "directory") ?: "") == 0) {
		symbols_add_kernel(symbols, json_get_text(vm, "kernel") ?: "");
		symbols_add_command(symbols, words);
	}
	if (fchdir(here) < 0)
		report("warning: cannot return to the working directory");
}

/* Returns as client_call() does. */
static int fetch(struct session *session, bool stop, struct answer *answer)
{
	auto_json json_object *request = json_object_new_object(), *reply = NULL;
	int ret;

	json_set_number(request, "id", session->id);
	json_set_bool(request, "stop", stop);
	ret = client_call(session->socket, "PATCH", "/profile", request, answer);
	if (ret < 0)
		return ret;
	reply = answer->body;
	if (recording_add_json(&session->recording, reply))
		return 0;
	snprintf(answer->error, sizeof(answer->error),
		 "the VM's answer is not a profile\nuse the same release of vmm for both");
	return -EPROTO;
}

/* Returns an exit status. Whatever it is, the samples so far are worth writing. */
static int follow(struct session *session)
{
	uint64_t start = clock_now_ns();
	struct answer answer;
	bool last = false;
	int ret = 0;

	while (!last && ret == 0) {
		uint64_t passed = min_u64(clock_now_ns() - start, session->duration_ns);
		uint64_t left = session->duration_ns - passed;

		if (!interrupted)
			nanosleep(&(struct timespec){ 0, (long)min_u64(left, FETCH_NS) }, NULL);
		last = interrupted || left <= FETCH_NS;
		ret = fetch(session, last, &answer);
	}
	if (ret == -ESRCH)
		report("the VM has ended, and the profile with it");
	return ret == 0 || ret == -ESRCH ? 0 : fail("%s", answer.error);
}

static int record(struct session *session)
{
	auto_json json_object *request = json_object_new_object(), *vm = NULL;
	int status;

	catch_signals();
	json_set_number(request, "frequency", session->job.hertz);
	status = client_json(session->socket, "PUT", "/profile", request, &vm);
	if (status)
		return status;
	session->id = json_get_number(vm, "id");
	session->recording.hertz = session->job.hertz;
	if (session->duration_ns == UINT64_MAX)
		report("sampling at %u Hz until Ctrl-C", session->job.hertz);
	status = follow(session);
	add_files_of_vm(&session->job.symbols, vm);
	if (!job_finish(&session->job, &session->recording))
		return fail("%s", session->job.error.text);
	return status;
}

/* @symbols has room for every word. Returns GO_ON or an exit status. */
static int parse_arguments(struct session *session, char **argv, const char **symbols)
{
	static const struct usage usage = {
		"profile", "--api-sock PATH [OPTION]... FILE",
		"Sample the stacks of a running VM from outside, write them to FILE, and print\n"
		"the top functions. The guest needs nothing installed.",
		"  vmm profile --api-sock vm.sock --duration 10s flames.html\n"
		"  vmm profile --api-sock vm.sock --symbols rootfs/usr/bin/app cpu.pb.gz"
	};
	const char *path = NULL, *duration = NULL, *frequency = NULL;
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
		{ "symbols", "FILE[,offset=HEX]",
		  "Take names from a program, a library, a directory of them, vmlinux, System.map "
		  "or kallsyms. May be repeated.",
		  symbols, .repeats = true },
		{ NULL },
	};
	struct profile_job *job = &session->job;
	int status = parse_flags(&usage, flags, argv);
	bool ok;

	if (status != GO_ON)
		return status;
	if (duration && vmm_parse_duration(duration, &session->duration_ns) < 0)
		return fail("--duration: %s", vmm_error());
	session->duration_ns = session->duration_ns ?: UINT64_MAX;
	ok = !frequency || job_set_frequency(job, "frequency", frequency);
	for (; ok && *symbols; symbols++)
		ok = job_add_symbols(job, *symbols);
	return ok && job_open(job, path) ? GO_ON : fail("%s", job->error.text);
}

int command_profile(char **argv)
{
	struct session session = { 0 };
	const char **symbols;
	size_t count = 0;
	int status;

	while (argv[count])
		count++;
	symbols = calloc(count + 1, sizeof(*symbols));
	if (!symbols)
		return fail("out of memory");
	job_init(&session.job);
	recording_init(&session.recording);
	status = parse_arguments(&session, argv, symbols);
	if (status == GO_ON)
		status = record(&session);
	recording_free(&session.recording);
	job_free(&session.job);
	free(symbols);
	return status;
}
