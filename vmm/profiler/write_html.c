// SPDX-License-Identifier: Apache-2.0
/* page.html, with the profile as JSON in the place of its marker. */
#include <inttypes.h>
#include <string.h>

#include "vmm/profiler/profile.h"

#define MARKER "@PROFILE@"

extern const char profile_page[], profile_page_end[];

/* Names have no control characters. Without a "<", none can end the script element either. */
static void write_string(const char *text, FILE *out)
{
	putc('"', out);
	for (; *text; text++) {
		if (strchr("\"\\<>&", *text))
			fprintf(out, "\\u%04x", *text);
		else
			putc(*text, out);
	}
	putc('"', out);
}

static void write_functions(const struct table *functions, FILE *out)
{
	for (uint32_t i = 0; i < functions->count; i++) {
		fputs(i ? ",\n[" : "[", out);
		write_string(function_at(functions, i).name, out);
		putc(',', out);
		write_string(function_at(functions, i).file, out);
		putc(']', out);
	}
}

/* Each is its count, its mode, and its functions from the root. */
static void write_paths(const struct table *paths, FILE *out)
{
	for (uint32_t i = 0; i < paths->count; i++) {
		const struct stack *path = table_key(paths, i);

		fprintf(out, "%s[%" PRIu64 ",%u", i ? ",\n" : "",
			*(uint64_t *)table_value(paths, i), path->mode);
		for (size_t frame = path->depth; frame--;)
			fprintf(out, ",%u", path->frames[frame]);
		putc(']', out);
	}
}

static void write_timeline(const struct timeline *timeline, FILE *out)
{
	fprintf(out, "{\"duration_ns\":%" PRIu64 ",\"interval_ns\":%" PRIu64, timeline->duration_ns,
		timeline->interval_ns);
	for (enum track track = 0; track < NR_TRACKS; track++) {
		fprintf(out, ",\"%s\":[", track_name(track));
		for (size_t i = 0; i < timeline->length; i++)
			fprintf(out, "%s%" PRIu64, i ? "," : "", timeline->tracks[track][i]);
		putc(']', out);
	}
	putc('}', out);
}

bool profile_write_html(const struct profile *profile, FILE *out)
{
	const struct recording *recording = profile->recording;
	size_t size = (uintptr_t)profile_page_end - (uintptr_t)profile_page;
	const char *marker = memmem(profile_page, size, MARKER, strlen(MARKER));
	size_t before = (size_t)(marker - profile_page);

	fwrite(profile_page, 1, before, out);
	fprintf(out,
		"{\"frequency\":%u,\"start_time_ms\":%" PRIu64 ",\n\"timeline\":", recording->hertz,
		recording->start_time_ns / 1000000);
	write_timeline(&recording->timeline, out);
	fputs(",\n\"functions\":[", out);
	write_functions(&profile->functions, out);
	fputs("],\n\"paths\":[", out);
	write_paths(&profile->paths, out);
	fputs("]}", out);
	fwrite(marker + strlen(MARKER), 1, size - before - strlen(MARKER), out);
	return true;
}
