// SPDX-License-Identifier: Apache-2.0
/* The names of perf events, and what sysfs says of a PMU's terms and events. */
#include "vmm/cli/events.h"

#include "fuzz.h"
#include "scratch.h"

static void create_pmu(void)
{
	static bool exists;

	if (exists)
		return;
	exists = true;
	scratch_create("cpu", NULL);
	scratch_create("cpu/format", NULL);
	scratch_create("cpu/events", NULL);
	scratch_create("cpu/type", "4");
	scratch_create("cpu/format/event", "config:0-7,32-35");
}

/* The input has three lines: the event, the format of cpu's term "f", and its event "e". */
static void parse(char *rest)
{
	const char *text = strsep(&rest, "\n"), *format = strsep(&rest, "\n");
	struct error err = { "" };
	struct perf_spec event;

	create_pmu();
	scratch_create("cpu/format/f", format ?: "");
	scratch_create("cpu/events/e", rest ?: "");
	fuzz_require(event_length(text) <= strlen(text));
	if (event_parse_for_profile(&event, text, scratch_path("").text, &err) < 0) {
		fuzz_require(strchr(err.text, '\n'));
		return;
	}
	fuzz_require(strnlen(event.name, sizeof(event.name)) < sizeof(event.name));
	fuzz_require(!event.attr.exclude_guest);
	fuzz_require(event.attr.exclude_host || event.attr.type == PERF_TYPE_SOFTWARE);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *input = fuzz_string(&(struct fuzz_input){ data, size });

	parse(input);
	free(input);
	return 0;
}
