/* SPDX-License-Identifier: Apache-2.0 */
/* Events as perf spells them: "cycles:Gu", "r11", "cpu/event=0x3c,umask=1/u", "arm_spe//". */
#ifndef VMM_CLI_EVENTS_H
#define VMM_CLI_EVENTS_H

#include "base/perf_event.h"

#define EVENT_SEPARATORS ", \t\r\n"

/* The length of the first event of the list @text. A comma between slashes belongs to it. */
size_t event_length(const char *text);
/* Parse one event. The PMUs are those under @root, which is PERF_PMU_ROOT but in tests. */
int event_parse(struct perf_spec *event, const char *text, size_t length, const char *root,
		struct error *err);
/* The same for all of @text, which has to be an event that can sample a guest. */
int event_parse_for_profile(struct perf_spec *event, const char *text, const char *root,
			    struct error *err);

/* event_terms.c */

/* Apply @terms, such as "event=0x11,period=1000", of the PMU @pmu. That is NULL for "cycles//". */
int event_apply_terms(struct perf_spec *event, const char *root, const char *pmu, char *terms,
		      struct error *err);
/* Whether @text is r and up to 16 hexadecimal digits. If so, it sets @config. */
bool event_is_raw(const char *text, __u64 *config);

#endif
