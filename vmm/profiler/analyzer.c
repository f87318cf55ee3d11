// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/analyzer.h"

#include <sys/prctl.h>
#include <sys/socket.h>

#include "vmm/profiler/confine.h"
#include "vmm/profiler/opener.h"
#include "vmm/profiler/stream.h"

#define EXIT_WAIT_MS 1000

struct child {
	const struct analyzer_plan *plan;
	int control, opener, events;
};

static int run_analyzer(const void *opaque)
{
	const struct child *child = opaque;

	return analyzer_main(child->plan, child->control, child->opener, child->events);
}

/* If it cannot become the user, neither can the analyzer, which says so. */
static int run_opener(const void *opaque)
{
	const struct child *child = opaque;
	struct error unused;

	prctl(PR_SET_NAME, "vmm-opener");
	if (confine_privileges(child->plan->user, &unused) < 0)
		return 1;
	opener_serve(child->opener, child->plan->places);
	return 0;
}

/* The child keeps its own descriptors, @stream, and the files that the places name. */
static int spawn(struct helper *helper, const char *name, int (*main)(const void *opaque),
		 struct child child, int stream, struct error *err)
{
	const struct places *places = child.plan->places;
	auto_free int *kept = calloc(places->count + 5, sizeof(*kept));
	struct helper_command command = { name, (const char *[]){ name, NULL }, .opaque = &child,
					  .main = main, .kept = kept };

	if (!kept)
		return error_no_memory(err);
	kept[command.nr_kept++] = child.control;
	kept[command.nr_kept++] = child.opener;
	kept[command.nr_kept++] = child.events;
	kept[command.nr_kept++] = stream;
	/* The analyzer, which has the stream, must not be able to set this. */
	kept[command.nr_kept++] = places->has_gate && stream < 0 ? places->gate : -1;
	for (size_t i = 0; i < places->count; i++)
		kept[command.nr_kept++] = places->all[i].fd;
	return helper_start(helper, &command, err);
}

static int explain_silence(struct analyzer *analyzer, struct error *err)
{
	helper_wait(&analyzer->process, EXIT_WAIT_MS);
	helper_explain(&analyzer->process, err);
	return error_wrap(err, -EPIPE, "cannot make the profile");
}

static bool receive_text(const struct analyzer *analyzer, uint64_t size, char *text, size_t room)
{
	bool is_whole = size < room && stream_receive(analyzer->control, text, size);

	text[is_whole ? size : 0] = '\0';
	return is_whole;
}

/* Take the analyzer's news until @wanted comes, and store the size of that in *@size. */
static int await(struct analyzer *analyzer, enum analyzer_news wanted, uint64_t *size,
		 struct error *err)
{
	struct analyzer_message message;

	/* Each kind comes once at most. */
	for (int i = 0;
	     i <= NEWS_PROFILE && stream_receive(analyzer->control, &message, sizeof(message));
	     i++) {
		*size = message.size;
		if (message.news == wanted)
			return 0;
		if (message.news == NEWS_FAILURE &&
		    receive_text(analyzer, message.size, err->text, sizeof(err->text)))
			return -EINVAL;
		if (message.news == NEWS_VM_ENDED)
			analyzer->has_vm_ended = true;
		else if (message.news != NEWS_SUMMARY ||
			 !receive_text(analyzer, message.size, analyzer->summary,
				       sizeof(analyzer->summary)))
			break;
	}
	return explain_silence(analyzer, err);
}

static int connect_pair(int type, int *first, int *second, struct error *err)
{
	int pair[2];

	if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, pair) < 0)
		return error_errno(err, "cannot create a socket for the profiler");
	*first = pair[0];
	*second = pair[1];
	return 0;
}

static int spawn_all(struct analyzer *analyzer, const struct analyzer_plan *plan, struct error *err)
{
	auto_close int ours = -1, theirs = -1, asker = -1, answerer = -1, events = -1;
	int ret = connect_pair(SOCK_STREAM, &ours, &theirs, err);

	if (ret == 0)
		ret = connect_pair(SOCK_SEQPACKET, &asker, &answerer, err);
	if (ret == 0)
		ret = spawn(&analyzer->opener, "the profiler's opener", run_opener,
			    (struct child){ plan, -1, answerer, -1 }, -1, err);
	if (ret == 0 && plan->event) {
		events = event_opener_start(
			&analyzer->events,
			&(struct event_plan){ plan->event, plan->hertz, plan->user }, err);
		ret = events < 0 ? events : 0;
	}
	if (ret == 0)
		ret = spawn(&analyzer->process, "the profiler's analyzer", run_analyzer,
			    (struct child){ plan, theirs, asker, events }, plan->stream, err);
	if (ret == 0)
		analyzer->control = take_fd(&ours);
	return ret;
}

int analyzer_start(struct analyzer *analyzer, const struct analyzer_plan *plan, struct error *err)
{
	int ret = spawn_all(analyzer, plan, err);
	uint64_t unused;

	return ret < 0 ? ret : await(analyzer, NEWS_READY, &unused, err);
}

void analyzer_stop(const struct analyzer *analyzer)
{
	send(analyzer->control, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
}

int analyzer_finish(struct analyzer *analyzer, struct destination *destination, struct error *err)
{
	uint64_t size;
	int ret = await(analyzer, NEWS_PROFILE, &size, err);

	return ret < 0 ? ret : destination_store(destination, analyzer->control, size, err);
}

void analyzer_free(struct analyzer *analyzer)
{
	if (analyzer->process.pid)
		close_fd(&analyzer->control);
	helper_stop(&analyzer->process);
	helper_stop(&analyzer->opener);
	event_opener_stop(&analyzer->events);
}
