// SPDX-License-Identifier: Apache-2.0
/* The main thread while the built-in init runs a command: signals, the terminal and the status. */
#include <errno.h>

#include "vmm/cli/attachment.h"
#include "vmm/cli/console_tail.h"
#include "vmm/cli/perf_hint.h"
#include "vmm/cli/report.h"
#include "vmm/cli/settings.h"
#include "vmm/cli/watch.h"

static bool has_started(void *vm)
{
	return vmm_get_command_status(vm) != -ESRCH;
}

static int pass_signal(void *vm, int signal)
{
	return vmm_signal_command(vm, signal);
}

static int resize(void *vm, unsigned int rows, unsigned int columns)
{
	return vmm_resize_terminal(vm, rows, columns);
}

static void handle_signal(void *opaque, int signal)
{
	struct attachment *attachment = opaque;

	attachment_take_signal(attachment, signal);
	if (attachment->early_signal)
		vmm_stop(attachment->command);
}

static int prepare_to_wait(void *attachment)
{
	return attachment_prepare(attachment);
}

static int guest_died(const struct run *run, int status)
{
	bool panic = vmm_get_stop_reason(run->vm) == VMM_STOP_PANIC;

	report("the guest %s before the command %s\n%s", panic ? "panicked" : "stopped",
	       status == -ESRCH ? "started" : "ended",
	       console_tail_is_empty() ? "--append loglevel=7 --console FILE shows what it did" :
					 "its console ended with:");
	console_tail_show();
	return STATUS_FAILURE;
}

static int exit_status(const struct attachment *attachment, struct run *run)
{
	enum vmm_stop_reason reason = vmm_get_stop_reason(run->vm);
	int status = vmm_get_command_status(run->vm);

	run->fatal_signal = attachment->early_signal;
	if (reason != VMM_STOP_POWEROFF && reason != VMM_STOP_REBOOT && reason != VMM_STOP_PANIC)
		return stop_status(run);
	if (status < 0 || reason != VMM_STOP_POWEROFF)
		return guest_died(run, status);
	return attachment_exit_status(attachment, status, &run->fatal_signal);
}

static void report_files(const struct run *run)
{
	const char *kept = vmm_get_kept_directory(run->vm);
	const char *out = kept ?: run_setting(run, "out");

	if (!out || !report_has_room())
		return;
	if (kept)
		report("the command's files are in %s%s", kept,
		       vmm_get_command_status(run->vm) < 0 ?
			       ", less what it wrote after the guest last saved or synced them" :
			       "");
	suggest_perf_report(run->vm, out);
}

int watch_command(struct run *run)
{
	static const struct attachment_ops ops = { has_started, pass_signal, resize };
	struct attachment attachment;
	const struct watcher watcher = { attachment_signals, handle_signal, prepare_to_wait,
					 &attachment };

	attachment_init(&attachment, &ops, run->vm);
	if (watch_until_stopped(run, &watcher))
		return STATUS_FAILURE;
	report_files(run);
	return exit_status(&attachment, run);
}
