// SPDX-License-Identifier: Apache-2.0
/* The life of the analyzer: confine itself, follow the VM, and send its parent the profile. */
#include <poll.h>
#include <sys/prctl.h>

#include "vmm/profiler/analysis.h"
#include "vmm/profiler/analyzer.h"
#include "vmm/profiler/confine.h"
#include "vmm/profiler/link.h"

#define POLL_MS 50
/* A paused VM gives no samples, and its survey then waits until the profile has begun. */
#define SURVEY_POLL_MS 5
#define SURVEY_POLLS   40
#define SURVEY_SAMPLES 16

struct session {
	const struct analyzer_plan *plan;
	int control;
	struct link link;
	struct buffer batch;
	struct analysis *analysis;
	bool has_sent_layout;
	int events; /* the socket that they will come from, or -1 */
	bool has_failed;
	struct error failure;
};

static bool tell(const struct session *session, enum analyzer_news news, const char *text)
{
	const struct analyzer_message message = { news, strlen(text) };

	return stream_send(session->control, &message, sizeof(message)) &&
	       stream_send(session->control, text, message.size);
}

static bool is_told_to_stop(const struct session *session, int timeout_ms)
{
	return poll(&(struct pollfd){ session->control, POLLIN }, 1, timeout_ms) > 0;
}

/* False if they have come and cannot be taken. */
static bool take_events(struct session *session)
{
	int ret = session->events < 0 ? 0 :
					event_source_receive(&session->analysis->events,
							     session->events, &session->failure);

	if (ret)
		close_fd(&session->events);
	session->has_failed = ret < 0;
	return ret >= 0;
}

/* Returns how many samples have come. */
static size_t take_batch(struct session *session, bool stop)
{
	const struct linux_kernel *kernel = &session->analysis->kernel;
	size_t count;

	confine_watchdog();
	if (!link_take_samples(&session->link, stop, &session->batch))
		session->batch.size = 0;
	count = analysis_survey(session->analysis, &session->batch);
	if (kernel->state == LINUX_UNDERSTOOD && !session->has_sent_layout) {
		link_send_layout(&session->link, &kernel->view.layout);
		session->has_sent_layout = true;
	}
	return count;
}

static void survey(struct session *session)
{
	size_t count = 0;

	for (int i = 0; i < SURVEY_POLLS && count < SURVEY_SAMPLES &&
			session->analysis->kernel.state < LINUX_NAMED;
	     i++) {
		poll(NULL, 0, SURVEY_POLL_MS);
		count += take_batch(session, false);
	}
	link_begin(&session->link);
}

/* Returns whether it was told to stop, rather than left by the VM. */
static bool follow(struct session *session)
{
	bool stop = false;

	while (!stop && session->link.fd >= 0 && !session->analysis->status.is_last) {
		stop = is_told_to_stop(session, session->batch.size > MiB ? 0 : POLL_MS);
		if (stop)
			event_source_stop(&session->analysis->events);
		take_batch(session, stop);
		if (!take_events(session))
			return true;
		analysis_count(session->analysis, &session->batch);
		analysis_count_spe(session->analysis);
	}
	return stop && session->link.fd >= 0;
}

struct output {
	int fd; /* -1 only to count */
	uint64_t size;
};

static ssize_t write_output(void *opaque, const char *bytes, size_t size)
{
	struct output *output = opaque;

	confine_watchdog();
	output->size += size;
	return output->fd < 0 || stream_send(output->fd, bytes, size) ? (ssize_t)size : 0;
}

static bool write_to(const struct session *session, struct output *output)
{
	FILE *out = fopencookie(output, "w", (cookie_io_functions_t){ .write = write_output });
	bool is_whole =
		out && session->plan->write(&session->analysis->profile, out) && !ferror(out);

	return out && fclose(out) == 0 && is_whole;
}

/* A profile can be too large to hold, and the parent needs its size first. So it is written twice.
 */
static bool deliver(const struct session *session)
{
	struct profile *profile = &session->analysis->profile;
	char summary[PROFILE_SUMMARY_SIZE] = "";
	struct output output = { -1 };
	FILE *out;

	if (!profile_finish(profile) || !write_to(session, &output))
		return tell(session, NEWS_FAILURE, "cannot make the profile: out of memory");
	out = fmemopen(summary, sizeof(summary) - 1, "w");
	if (out) {
		profile_write_summary(profile, out);
		fclose(out);
	}
	return tell(session, NEWS_SUMMARY, summary) &&
	       stream_send(session->control,
			   &(struct analyzer_message){ NEWS_PROFILE, output.size },
			   sizeof(struct analyzer_message)) &&
	       write_to(session, &(struct output){ session->control });
}

int analyzer_main(const struct analyzer_plan *plan, int control, int opener, int events)
{
	struct session session = { plan, control, { plan->stream }, .events = events };
	const struct analysis_inputs inputs = {
		link_access(&session.link),
		{ link_read_file, &session.link },
		opener,
		plan->places,
		.wants_lines = plan->write == profile_write_pprof,
	};
	struct error err;

	prctl(PR_SET_NAME, "vmm-analyzer");
	if (confine(plan->user, plan->event ? event_source_calls : NULL, &err) < 0 ||
	    analysis_create(&session.analysis, &inputs, &err) < 0)
		return !tell(&session, NEWS_FAILURE, err.text);
	session.analysis->profile.hertz = plan->hertz;
	if (plan->event)
		analysis_expect_event(session.analysis, plan->event);
	if (plan->is_survey)
		survey(&session);
	tell(&session, NEWS_READY, "");
	if (!follow(&session))
		tell(&session, NEWS_VM_ENDED, "");
	if (session.has_failed)
		return !tell(&session, NEWS_FAILURE, session.failure.text);
	analysis_end_event(session.analysis);
	jits_read_all_again(&session.analysis->jits);
	close_fd(&session.link.fd);
	analysis_finish(session.analysis);
	if (!deliver(&session))
		return 1;
	/* If this end were closed with a word of the parent's unread, the parent's would be reset.
	 */
	poll(NULL, 0, -1);
	return 0;
}
