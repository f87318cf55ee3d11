// SPDX-License-Identifier: Apache-2.0
/*
 * The gzipped protocol buffer of pprof's profile.proto. Writing one takes only two wire types, so
 * it needs no library. Each function is also a location, with the same ID.
 */
#define ZLIB_CONST
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "vmm/profiler/profile.h"

#define MAX_VARINT 10
#define MAPPING	   1

/* clang-format off */
enum { WIRE_VARINT = 0, WIRE_BYTES = 2 };
enum {
	PROFILE_SAMPLE_TYPE = 1, PROFILE_SAMPLE, PROFILE_MAPPING, PROFILE_LOCATION,
	PROFILE_FUNCTION, PROFILE_STRING, PROFILE_TIME_NANOS = 9, PROFILE_DURATION_NANOS,
	PROFILE_PERIOD_TYPE, PROFILE_PERIOD,
};
enum { VALUE_TYPE_TYPE = 1, VALUE_TYPE_UNIT };
enum { SAMPLE_LOCATION_ID = 1, SAMPLE_VALUE, SAMPLE_LABEL };
enum { LABEL_KEY = 1, LABEL_STR };
enum { MAPPING_ID = 1, MAPPING_FILENAME = 5, MAPPING_HAS_FUNCTIONS = 7 };
enum { LOCATION_ID = 1, LOCATION_MAPPING_ID, LOCATION_LINE = 4 };
enum { LINE_FUNCTION_ID = 1 };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_SYSTEM_NAME, FUNCTION_FILENAME };
/* clang-format on */

/* Large enough for the deepest stack, and for the longest name. */
struct message {
	size_t size;
	uint8_t bytes[MAX_NAME + (STACK_MAX_DEPTH + 32) * (1 + MAX_VARINT)];
};

struct writer {
	FILE *out;
	z_stream gzip;
	struct table strings;
	bool failed;
};

static void put_varint(struct message *message, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		message->bytes[message->size++] = (uint8_t)(value | 0x80);
	message->bytes[message->size++] = (uint8_t)value;
}

static void put_number(struct message *message, unsigned int field, uint64_t value)
{
	put_varint(message, field << 3 | WIRE_VARINT);
	put_varint(message, value);
}

static void put_bytes(struct message *message, unsigned int field, const void *bytes, size_t size)
{
	put_varint(message, field << 3 | WIRE_BYTES);
	put_varint(message, size);
	memcpy(message->bytes + message->size, bytes, size);
	message->size += size;
}

static void put_string(struct writer *writer, struct message *message, unsigned int field,
		       const char *text)
{
	int index = table_add(&writer->strings, text, strlen(text));

	writer->failed |= index < 0;
	put_number(message, field, (uint32_t)index);
}

static void compress_out(struct writer *writer, const struct message *message, int flush)
{
	uint8_t chunk[4096];

	writer->gzip.next_in = message->bytes;
	writer->gzip.avail_in = (unsigned int)message->size;
	do {
		writer->gzip.next_out = chunk;
		writer->gzip.avail_out = sizeof(chunk);
		deflate(&writer->gzip, flush);
		fwrite(chunk, 1, sizeof(chunk) - writer->gzip.avail_out, writer->out);
	} while (!writer->gzip.avail_out);
}

/* Write a field of the profile itself. */
static void emit(struct writer *writer, unsigned int field, const void *bytes, size_t size)
{
	struct message message = { 0 };

	put_bytes(&message, field, bytes, size);
	compress_out(writer, &message, Z_NO_FLUSH);
}

static void emit_type(struct writer *writer, unsigned int field, const char *type, const char *unit)
{
	struct message message = { 0 };

	put_string(writer, &message, VALUE_TYPE_TYPE, type);
	put_string(writer, &message, VALUE_TYPE_UNIT, unit);
	emit(writer, field, message.bytes, message.size);
}

static void put_label(struct writer *writer, struct message *sample, const char *key,
		      const char *value)
{
	struct message label = { 0 };

	put_string(writer, &label, LABEL_KEY, key);
	put_string(writer, &label, LABEL_STR, value);
	put_bytes(sample, SAMPLE_LABEL, label.bytes, label.size);
}

static void emit_sample(struct writer *writer, const struct stack *stack, uint64_t count,
			uint64_t period_ns)
{
	struct message sample = { 0 };
	char number[32];

	for (size_t i = 0; i < stack->depth; i++)
		put_number(&sample, SAMPLE_LOCATION_ID, stack->frames[i] + 1);
	put_number(&sample, SAMPLE_VALUE, count);
	put_number(&sample, SAMPLE_VALUE, count * period_ns);
	put_label(writer, &sample, "mode", track_name(stack->mode));
	/* As strings, since pprof drops a numeric label of 0. */
	snprintf(number, sizeof(number), "%u", stack->vcpu);
	put_label(writer, &sample, "vcpu", number);
	snprintf(number, sizeof(number), "%#llx", (unsigned long long)stack->address_space);
	if (stack->address_space)
		put_label(writer, &sample, "address_space", number);
	emit(writer, PROFILE_SAMPLE, sample.bytes, sample.size);
}

static void emit_function(struct writer *writer, uint64_t id, struct function function)
{
	struct message message = { 0 }, line = { 0 };

	put_number(&message, FUNCTION_ID, id);
	put_string(writer, &message, FUNCTION_NAME, function.name);
	put_string(writer, &message, FUNCTION_SYSTEM_NAME, function.name);
	put_string(writer, &message, FUNCTION_FILENAME, function.file);
	emit(writer, PROFILE_FUNCTION, message.bytes, message.size);

	message.size = 0;
	put_number(&line, LINE_FUNCTION_ID, id);
	put_number(&message, LOCATION_ID, id);
	put_number(&message, LOCATION_MAPPING_ID, MAPPING);
	put_bytes(&message, LOCATION_LINE, line.bytes, line.size);
	emit(writer, PROFILE_LOCATION, message.bytes, message.size);
}

/* It keeps pprof from looking for a program to take names from. */
static void emit_mapping(struct writer *writer)
{
	struct message message = { 0 };

	put_number(&message, MAPPING_ID, MAPPING);
	put_string(writer, &message, MAPPING_FILENAME, "[guest]");
	put_number(&message, MAPPING_HAS_FUNCTIONS, true);
	emit(writer, PROFILE_MAPPING, message.bytes, message.size);
}

bool profile_write_pprof(const struct profile *profile, FILE *out)
{
	const struct recording *recording = profile->recording;
	uint64_t period_ns = NS_PER_SEC / recording->hertz;
	struct writer writer = { .out = out };
	struct message rest = { 0 };

	/* 16 more bits of window ask for a gzip header. */
	if (deflateInit2(&writer.gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + 16,
			 MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
		return false;
	writer.failed = table_add(&writer.strings, "", 0) < 0;
	emit_type(&writer, PROFILE_SAMPLE_TYPE, "samples", "count");
	emit_type(&writer, PROFILE_SAMPLE_TYPE, "cpu", "nanoseconds");
	emit_type(&writer, PROFILE_PERIOD_TYPE, "cpu", "nanoseconds");
	emit_mapping(&writer);
	for (uint32_t i = 0; i < profile->stacks.count; i++)
		emit_sample(&writer, table_key(&profile->stacks, i),
			    *(uint64_t *)table_value(&profile->stacks, i), period_ns);
	for (uint32_t i = 0; i < profile->functions.count; i++)
		emit_function(&writer, i + 1, function_at(&profile->functions, i));
	for (uint32_t i = 0; i < writer.strings.count; i++) {
		const char *text = table_key(&writer.strings, i);

		emit(&writer, PROFILE_STRING, text, strlen(text));
	}
	put_number(&rest, PROFILE_TIME_NANOS, recording->start_time_ns);
	put_number(&rest, PROFILE_DURATION_NANOS, recording->timeline.duration_ns);
	put_number(&rest, PROFILE_PERIOD, period_ns);
	compress_out(&writer, &rest, Z_FINISH);

	deflateEnd(&writer.gzip);
	table_clear(&writer.strings);
	return !writer.failed;
}
