// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/watch.h"

#include "vmm/cli/notify.h"
#include "vmm/cli/report.h"
#include "vmm/cli/signals.h"
#include "vmm/cli/terminal.h"

struct watch {
	const struct watcher *watcher;
	struct loop_source stop, signals;
	bool has_stopped;
};

static void on_stop(void *opaque)
{
	struct watch *watch = opaque;

	watch->has_stopped = true;
}

static void on_signal(void *opaque)
{
	const struct watch *watch = opaque;
	int signal = signals_next(watch->signals.fd);

	if (signal)
		watch->watcher->on_signal(watch->watcher->opaque, signal);
}

static int serve(struct loop *loop, struct watch *watch, struct error *err)
{
	const struct watcher *watcher = watch->watcher;
	int ret = loop_add(loop, &watch->stop, err);

	if (ret == 0)
		ret = loop_add(loop, &watch->signals, err);
	if (ret == 0)
		notify("READY=1");
	while (ret == 0 && !watch->has_stopped)
		ret = loop_dispatch_one(loop, watcher->prepare(watcher->opaque), err);
	/* A signal that came with the stop would otherwise end us before the outputs are written.
	 */
	on_signal(watch);
	loop_watch(loop, &watch->stop, 0);
	loop_watch(loop, &watch->signals, 0);
	return ret;
}

int watch_until_stopped(struct run *run, const struct watcher *watcher)
{
	sigset_t old_mask;
	struct watch watch = {
		.watcher = watcher,
		.stop = { vmm_fd(run->vm), on_stop, &watch },
		.signals = { signals_take(watcher->signals, &old_mask), on_signal, &watch },
	};
	struct error err;
	int ret = watch.signals.fd < 0 ? error_errno(&err, "cannot watch for signals") :
					 serve(&run->loop, &watch, &err);

	terminal_restore();
	signals_give_back(watch.signals.fd, &old_mask);
	return ret < 0 ? fail("%s", err.text) : 0;
}
