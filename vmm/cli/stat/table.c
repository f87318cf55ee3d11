// SPDX-License-Identifier: Apache-2.0
/* A summary for people: a figure, its name, and its rate. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "vmm/cli/stat/stat.h"

#define FIGURE_WIDTH 18
#define NAME_WIDTH   26

struct text {
	char text[96];
};

/* The heading waits for the first row, so that an empty section has none. */
struct section {
	const char *heading;
	double seconds;
};

static struct text with_commas(uint64_t number)
{
	struct text result = { "" };
	char digits[24], *end = result.text;
	int count = snprintf(digits, sizeof(digits), "%" PRIu64, number);

	for (int i = 0; i < count; i++) {
		if (i && (count - i) % 3 == 0)
			*end++ = ',';
		*end++ = digits[i];
	}
	return result;
}

static void print_row(struct section *section, const char *figure, const char *name,
		      const char *remark)
{
	struct text shown;
	/* Names come through the socket, and must not drive the terminal. */
	int length = (int)text_escape(shown.text, sizeof(shown.text), name, "");

	if (section->heading)
		printf("\n%s\n", section->heading);
	section->heading = NULL;
	printf("%*s  %s", FIGURE_WIDTH, figure, shown.text);
	if (*remark)
		printf("%*s%s", length < NAME_WIDTH ? NAME_WIDTH - length : 1, "", remark);
	putchar('\n');
}

static struct text rate(const struct section *section, uint64_t count)
{
	struct text result = with_commas((uint64_t)((double)count / section->seconds + 0.5));

	memcpy(strchr(result.text, '\0'), "/s", sizeof("/s"));
	return result;
}

static void print_time(struct section *section, const char *name, json_object *ns)
{
	double seconds = (double)json_object_get_uint64(ns) / NS_PER_SEC;
	struct text figure, share;

	snprintf(figure.text, sizeof(figure.text), "%.1f ms", 1000 * seconds);
	snprintf(share.text, sizeof(share.text), "%.1f%% of a CPU",
		 100 * seconds / section->seconds);
	if (ns)
		print_row(section, figure.text, name, share.text);
}

static void print_event(struct section *section, const json_object *event)
{
	uint64_t count = json_get_number(event, "count");
	uint64_t enabled = json_get_number(event, "enabled_ns");
	uint64_t running = json_get_number(event, "running_ns");
	struct text remark = rate(section, count);

	if (running < enabled)
		snprintf(remark.text, sizeof(remark.text), "scaled from %" PRIu64 "%% of the time",
			 100 * running / enabled);
	if (json_get(event, "count"))
		print_row(section, with_commas(count).text, json_get_text(event, "name"),
			  remark.text);
	else
		print_row(section, "not counted", json_get_text(event, "name"), "");
}

/* Those that are 0 are left out. */
static void print_counts(struct section *section, const char *group, const json_object *counts)
{
	if (!counts)
		return;
	json_object_object_foreach (counts, member, value) {
		uint64_t count = json_object_get_uint64(value);
		struct text name;

		snprintf(name.text, sizeof(name.text), "%s%s%s", group, *group ? "." : "", member);
		if (count)
			print_row(section, with_commas(count).text, name.text,
				  counter_is_level(group, member) ? "" : rate(section, count).text);
	}
}

static void print_devices(struct section *section, const json_object *devices)
{
	if (!devices)
		return;
	json_object_object_foreach (devices, device, counts) {
		print_counts(section, device, counts);
	}
}

void table_print(const json_object *summary)
{
	const json_object *times = json_get(summary, "cpu_time");
	const json_object *events = json_get(summary, "events");
	uint64_t vcpus = json_get_number(summary, "vcpus");
	struct section section = { "CPU time",
				   (double)json_get_number(summary, "elapsed_ns") / NS_PER_SEC };

	printf("%" PRIu64 " vCPU%s, for %.3f s\n", vcpus, vcpus == 1 ? "" : "s", section.seconds);
	print_time(&section, "vCPUs", json_get(times, "vcpus_ns"));
	print_time(&section, "  in the guest", json_get(times, "guest_ns"));
	print_time(&section, "  in the host", json_get(times, "host_ns"));
	print_time(&section, "other threads", json_get(times, "other_threads_ns"));
	section.heading = "Events";
	for (size_t i = 0; json_at(events, i); i++)
		print_event(&section, json_at(events, i));
	section.heading = "Exits";
	print_counts(&section, "", json_get(summary, "exits"));
	section.heading = "Devices";
	print_devices(&section, json_get(summary, "devices"));
	section.heading = "Pins";
	print_counts(&section, "pin", json_get(summary, "pin"));
	print_counts(&section, "host_pin", json_get(summary, "host_pin"));
	print_counts(&section, "pebs", json_get(summary, "pebs"));
}
