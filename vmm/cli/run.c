// SPDX-License-Identifier: Apache-2.0
/* `vmm run`: turns its arguments into the library's options. */
#include "vmm/cli/run.h"

#include <signal.h>
#include <string.h>

#include "vmm/cli/dump.h"
#include "vmm/cli/firecracker/config_file.h"
#include "vmm/cli/flags.h"
#include "vmm/cli/gdb/server.h"
#include "vmm/cli/help.h"
#include "vmm/cli/notify.h"
#include "vmm/cli/perf_hint.h"
#include "vmm/cli/profile/profiler.h"
#include "vmm/cli/report.h"
#include "vmm/cli/settings.h"
#include "vmm/cli/start_limit.h"
#include "vmm/cli/subcommands.h"
#include "vmm/cli/suggest.h"
#include "vmm/cli/watch.h"

#define SEE_HELP "vmm run --help lists the options"

/* These return GO_ON or an exit status. */
static int parse_command(struct run *run, char **argv)
{
	if (!*argv)
		return fail("there is no command after --\nname one, or leave -- out for a shell");
	run->command = (const char *const *)argv;
	return vmm_set_command(run->vm, run->command) < 0 ? fail("%s", vmm_error()) : GO_ON;
}

static int parse_option(struct run *run, char ***argv)
{
	const char *word = **argv;
	int length = (int)strcspn(word, "=");

	if (asks_for_help(word))
		return print_run_help();
	for (size_t i = 0; run_option_name(i); i++) {
		if (is_flag(word, run_option_name(i)))
			return run_take_option(run, i, argv);
	}
	if (strncmp(word, "--", 2) == 0 && length > 2 && length <= 64)
		return fail("there is no option %.*s\n%s" SEE_HELP, length, word,
			    did_you_mean(word, "--", run_option_name).text);
	return fail("'%.64s' is not an option\n%s" SEE_HELP, word,
		    did_you_mean(word, "--", run_option_name).text);
}

static int parse_arguments(struct run *run, char **argv)
{
	for (; *argv; argv++) {
		int status;

		if (strcmp(*argv, "--") == 0)
			return parse_command(run, argv + 1);
		status = parse_option(run, &argv);
		if (status != GO_ON)
			return status;
	}
	return GO_ON;
}

static int open_api(struct run *run)
{
	const char *file = run_setting(run, "config-file");
	int status = file || run_setting(run, "api-sock") ? api_create(run) : 0;

	if (status == 0 && file)
		status = config_load_file(run->api, CONFIG_MACHINE, file) ?:
				 api_prepare_boot(run->api);
	if (status == 0 && run_setting(run, "api-sock"))
		status = api_listen(run->api, run_setting(run, "api-sock"));
	return status;
}

const char *run_prepare(struct run *run, struct error *err)
{
	const char *problem = profiler_prepare(run);

	if (!problem && (dump_prepare(run, err) < 0 || gdb_server_open(run, err) < 0))
		return err->text;
	return problem;
}

static int start_now(struct run *run)
{
	struct error err;
	const char *problem = run_prepare(run, &err);

	if (problem)
		return fail("%s", problem);
	return vmm_start(run->vm) < 0 ? fail("%s", vmm_error()) : 0;
}

int run_begin(struct run *run)
{
	struct error err;

	if (loop_create(&run->loop, &err) < 0)
		return fail("%s", err.text);
	return run_renew_vm(run) < 0 ? fail("%s", vmm_error()) : GO_ON;
}

int run_start(struct run *run)
{
	int status;

	if (run->is_firecracker && !run_setting(run, "config-file")) {
		notify("READY=1");
		status = api_await_boot(run->api);
	} else {
		start_limit_begin(run->vm);
		status = start_now(run);
		start_limit_end();
	}
	status = status ?: profiler_begin(run);
	api_note_state(run->api);
	return status;
}

int run_finish(struct run *run, int status)
{
	gdb_server_close(run, status);
	dump_finish(run);
	if (profiler_finish(run))
		status = STATUS_FAILURE;
	if (run->vm)
		report_profile_losses(run->vm);
	api_note_state(run->api);
	vmm_destroy(run->vm);
	run->vm = NULL;
	profiler_destroy(run);
	api_destroy(run->api);
	run_forget(run, NULL);
	loop_destroy(&run->loop);

	/* Die of the signal, so that a shell loop around us sees it and stops too. */
	if (run->fatal_signal)
		raise(run->fatal_signal);
	return status;
}

int command_run(char **argv)
{
	struct run run = { 0 };
	int status = run_begin(&run);

	if (status == GO_ON)
		status = parse_arguments(&run, argv);
	if (status == GO_ON)
		status = open_api(&run) ?: watch_vm(&run);
	return run_finish(&run, status);
}
