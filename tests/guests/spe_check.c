// SPDX-License-Identifier: Apache-2.0
/*
 * Checks a recording inside the guest, whose console is too slow to carry it out. Unlike perf, it
 * counts what does not decode instead of skipping it.
 */
#include <inttypes.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "workload.h"

#define PERF_RECORD_AUXTRACE 71
#define PERF_DATA_SECTION    40 /* in the file's header: offset, then size */

#define HEADER_END	   0x01
#define HEADER_CONTEXT_EL1 0x64
#define HEADER_TIMESTAMP   0x71
#define HEADER_PC	   0xb0

struct tally {
	uint32_t pid;
	uint64_t records, malformed, hot, cold, wrong_pid, truncated;
	uint64_t cpus; /* a bit for each on which hot() ran */
};

static uint64_t load(const uint8_t *bytes, size_t size)
{
	uint64_t value = 0;

	memcpy(&value, bytes, size);
	return value;
}

static bool is_known(uint8_t header)
{
	return header == HEADER_TIMESTAMP || (header & 0xcf) == 0x42 || (header & 0xcf) == 0x43 ||
	       (header & 0xfc) == 0x64 || (header & 0xfc) == 0x48 || (header & 0xf8) == 0xb0 ||
	       (header & 0xf8) == 0x98;
}

static void decode(struct tally *tally, const uint8_t *data, size_t size)
{
	uint64_t pc = 0, context = UINT64_MAX;
	bool open = false;

	for (size_t at = 0; at < size;) {
		uint8_t header = data[at++];
		size_t length = header > HEADER_END ? 1U << (header >> 4 & 3) : 0;

		if (!header)
			continue;
		if ((length && !is_known(header)) || length > size - at ||
		    open == (header == HEADER_PC)) {
			tally->malformed++;
			return;
		}
		if (header == HEADER_PC) {
			pc = load(data + at, 7);
			context = UINT64_MAX;
		} else if (header == HEADER_CONTEXT_EL1) {
			context = load(data + at, length);
		}
		at += length;

		open = header != HEADER_END && header != HEADER_TIMESTAMP;
		if (!open) {
			tally->records++;
			tally->hot += is_in_hot(pc);
			tally->cold += is_in_cold(pc);
			tally->wrong_pid +=
				(is_in_hot(pc) || is_in_cold(pc)) && context != tally->pid;
		}
	}
	tally->malformed += open;
}

static bool read_event(struct tally *tally, FILE *file)
{
	struct perf_event_header header;
	uint8_t body[UINT16_MAX];

	if (fread(&header, sizeof(header), 1, file) != 1 || header.size < sizeof(header) ||
	    fread(body, 1, header.size - sizeof(header), file) != header.size - sizeof(header))
		return false;
	if (header.type == PERF_RECORD_AUX && (load(body + 16, 8) & PERF_AUX_FLAG_TRUNCATED))
		tally->truncated++;
	if (header.type == PERF_RECORD_AUXTRACE) {
		size_t size = load(body, 8);
		uint8_t *data = malloc(size);
		bool whole = data && fread(data, 1, size, file) == size;
		uint64_t hot_before = tally->hot;

		if (whole)
			decode(tally, data, size);
		if (tally->hot > hot_before)
			tally->cpus |= UINT64_C(1) << load(body + 32, 4) % 64;
		free(data);
		return whole;
	}
	return true;
}

int spe_check(const char *path, uint32_t pid)
{
	struct tally tally = { .pid = pid };
	FILE *file = fopen(path, "rb");
	long section[2];
	bool ok;

	if (!file) {
		perror(path);
		return 1;
	}
	ok = fseek(file, PERF_DATA_SECTION, SEEK_SET) == 0 &&
	     fread(section, sizeof(section), 1, file) == 1 &&
	     fseek(file, section[0], SEEK_SET) == 0;
	while (ok && ftell(file) < section[0] + section[1])
		ok = read_event(&tally, file);
	fclose(file);
	if (!ok) {
		fprintf(stderr, "%s is cut short\n", path);
		return 1;
	}
	printf("{\"records\":%" PRIu64 ",\"malformed\":%" PRIu64 ",\"hot\":%" PRIu64
	       ",\"cold\":%" PRIu64 ",\"wrong_pid\":%" PRIu64 ",\"truncated\":%" PRIu64
	       ",\"cpus\":%d}\n",
	       tally.records, tally.malformed, tally.hot, tally.cold, tally.wrong_pid,
	       tally.truncated, __builtin_popcountll(tally.cpus));
	return 0;
}
