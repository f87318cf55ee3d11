// SPDX-License-Identifier: Apache-2.0
/* Perf events on the vCPUs' threads. */
#include "vmm/cli/events.h"
#include "vmm/cli/report.h"
#include "vmm/cli/stat/stat.h"

static int add_event(struct event_list *list, const char *text, size_t length)
{
	struct perf_spec *spec;
	struct error err;

	if (list->count == MAX_EVENTS)
		return fail("there are more than %d events\ncount some in another run", MAX_EVENTS);
	spec = &list->events[list->count++].spec;
	if (event_parse(spec, text, length, PERF_PMU_ROOT, &err) < 0)
		return fail("%s", err.text);
	if (spec->is_spe)
		return fail("SPE takes samples, and counts nothing\nuse vmm profile -e %s",
			    spec->name);
	/* Some of the events in sysfs come with a period. */
	spec->attr.sample_period = 0;
	spec->attr.freq = 0;
	spec->attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	return 0;
}

int events_parse(struct event_list *list, const char *text)
{
	size_t before = list->count;

	while (*(text += strspn(text, EVENT_SEPARATORS))) {
		size_t length = event_length(text);

		if (add_event(list, text, length))
			return STATUS_FAILURE;
		text += length;
	}
	return list->count > before ? 0 : fail("the list of events is empty\ntry --event cycles:G");
}

static int open_counters(struct event *event, const struct target *target, struct error *why)
{
	event->counters = calloc(target->nr_vcpus, sizeof(*event->counters));
	if (!event->counters)
		return error_no_memory(why);
	for (; event->nr_counters < target->nr_vcpus; event->nr_counters++) {
		int fd = perf_open(&event->spec, target->threads[event->nr_counters], why);

		if (fd < 0)
			return fd;
		event->counters[event->nr_counters].fd = fd;
	}
	return 0;
}

bool event_open(struct event *event, const struct target *target, struct error *why)
{
	if (!target->threads) {
		error_format(why, THREADS_OUT_OF_SIGHT);
		return false;
	}
	if (open_counters(event, target, why) == 0)
		return true;
	event_close(event);
	return false;
}

void event_close(struct event *event)
{
	while (event->nr_counters)
		close(event->counters[--event->nr_counters].fd);
	free(event->counters);
	event->counters = NULL;
}

bool event_read(struct event *event, json_object *counts)
{
	uint64_t enabled_ns = 0, running_ns = 0;
	json_object *entry = json_append(counts, json_object_new_object());
	double estimate = 0;

	for (size_t i = 0; i < event->nr_counters; i++) {
		struct counter *counter = &event->counters[i];
		struct count before = counter->last, now;

		if (read(counter->fd, &now, sizeof(now)) != sizeof(now))
			continue;
		counter->last = now;
		enabled_ns += now.enabled_ns - before.enabled_ns;
		running_ns += now.running_ns - before.running_ns;
		if (now.running_ns > before.running_ns)
			estimate += (double)(now.value - before.value) *
				    ((double)(now.enabled_ns - before.enabled_ns) /
				     (double)(now.running_ns - before.running_ns));
	}
	json_set_text(entry, "name", event->spec.name);
	if (running_ns || !enabled_ns)
		json_set_number(entry, "count", (uint64_t)estimate);
	else
		json_set_text(entry, "count", NULL);
	json_set_number(entry, "enabled_ns", enabled_ns);
	json_set_number(entry, "running_ns", running_ns);
	return running_ns < enabled_ns;
}
