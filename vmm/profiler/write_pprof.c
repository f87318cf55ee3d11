// SPDX-License-Identifier: Apache-2.0
/*
 * The gzipped protocol buffer of pprof's profile.proto. Writing one takes only two wire types, so
 * it needs no library. Mappings and locations have the IDs that modules and locations have here.
 */
#define ZLIB_CONST
#include <inttypes.h>
#include <zlib.h>

#include "vmm/profiler/memory_view.h"

#define MAX_VARINT 10
#define MAX_LABELS 10

/* clang-format off */
enum { WIRE_VARINT = 0, WIRE_BYTES = 2 };
enum {
	PROFILE_SAMPLE_TYPE = 1, PROFILE_SAMPLE, PROFILE_MAPPING, PROFILE_LOCATION,
	PROFILE_FUNCTION, PROFILE_STRING, PROFILE_TIME_NANOS = 9, PROFILE_DURATION_NANOS,
	PROFILE_PERIOD_TYPE, PROFILE_PERIOD, PROFILE_DEFAULT_SAMPLE_TYPE = 14,
};
enum { VALUE_TYPE_TYPE = 1, VALUE_TYPE_UNIT };
enum { SAMPLE_LOCATION_ID = 1, SAMPLE_VALUE, SAMPLE_LABEL };
enum { LABEL_KEY = 1, LABEL_STR };
enum {
	MAPPING_ID = 1, MAPPING_START, MAPPING_LIMIT, MAPPING_OFFSET, MAPPING_FILENAME,
	MAPPING_BUILD_ID, MAPPING_HAS_FUNCTIONS, MAPPING_HAS_FILENAMES, MAPPING_HAS_LINE_NUMBERS,
};
enum { LOCATION_ID = 1, LOCATION_MAPPING_ID, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION_ID = 1, LINE_LINE };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_SYSTEM_NAME, FUNCTION_FILENAME };
/* clang-format on */

/* Large enough for the deepest stack, and for the longest name. */
struct message {
	size_t size;
	uint8_t bytes[(PROFILE_MAX_DEPTH + 4 * MAX_LABELS) * (1 + MAX_VARINT)];
};

/* pprof has no use for times, so the samples that differ in nothing else are one. */
struct row_key {
	uint32_t path, thread, vcpu;
};

struct row {
	uint64_t samples, weight, latency;
};

struct writer {
	const struct profile *profile;
	FILE *out;
	z_stream gzip;
	struct table strings;
	struct table functions; /* of a function and a source file each */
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

/* As a string, since pprof drops a numeric label of 0. */
static void put_numeric_label(struct writer *writer, struct message *sample, const char *key,
			      const char *format, uint64_t value)
{
	char text[32];

	snprintf(text, sizeof(text), format, value);
	put_label(writer, sample, key, text);
}

static void put_labels(struct writer *writer, struct message *sample, const struct row_key *key)
{
	const struct profile *profile = writer->profile;
	const struct counted_thread *thread = thread_of(profile, key->thread);
	const struct path *path = path_of(profile, key->path);

	put_label(writer, sample, "mode", track_name(path->mode));
	put_numeric_label(writer, sample, "vcpu", "%" PRIu64, key->vcpu);
	if (thread->address_space)
		put_numeric_label(writer, sample, "address_space", "0x%" PRIx64,
				  thread->address_space);
	if (path->process)
		put_label(writer, sample, "process", string_of(profile, path->process));
	if (thread->name)
		put_label(writer, sample, "thread", string_of(profile, thread->name));
	if (thread->tid) {
		put_numeric_label(writer, sample, "pid", "%" PRIu64, thread->pid);
		put_numeric_label(writer, sample, "tid", "%" PRIu64, thread->tid);
	}
	if (path->kind != ACCESS_NONE) {
		put_label(writer, sample, "access", path->kind == ACCESS_LOAD ? "load" : "store");
		put_label(writer, sample, "source", source_name(path->source));
	}
}

/* The modes have locations too, which come after those of the code. */
static uint64_t mode_location(const struct profile *profile, enum vmm_sample_mode mode)
{
	return profile->locations.count + 1 + mode;
}

static void emit_sample(struct writer *writer, const struct row_key *key, const struct row *row)
{
	const struct profile *profile = writer->profile;
	const struct path *path = path_of(profile, key->path);
	struct message sample = { 0 };

	for (uint32_t id = path->stack; id; id = stack_of(profile, id)->callers)
		put_number(&sample, SAMPLE_LOCATION_ID, stack_of(profile, id)->location);
	if (!path->process || !path->stack)
		put_number(&sample, SAMPLE_LOCATION_ID, mode_location(profile, path->mode));
	put_number(&sample, SAMPLE_VALUE, row->samples);
	put_number(&sample, SAMPLE_VALUE, row->weight);
	if (profile->nr_accesses)
		put_number(&sample, SAMPLE_VALUE, row->latency);
	put_labels(writer, &sample, key);
	emit(writer, PROFILE_SAMPLE, sample.bytes, sample.size);
}

static bool emit_samples(struct writer *writer)
{
	auto_table struct table rows = TABLE_OF(struct row);

	for (size_t i = 0; i < writer->profile->nr_kept; i++) {
		const struct kept_sample *kept = &writer->profile->kept[i];
		const struct row_key key = { kept->path, kept->thread, kept->vcpu };
		struct row *row = table_get(&rows, &key, sizeof(key));

		if (!row)
			return false;
		row->samples += kept->samples;
		row->weight += kept->weight;
		row->latency += kept->latency * kept->samples;
	}
	for (uint32_t i = 0; i < rows.count; i++)
		emit_sample(writer, table_key(&rows, i), table_value(&rows, i));
	return true;
}

/* pprof has the source file in the function, and not in the line. Returns the function's ID. */
static uint64_t emit_function(struct writer *writer, const char *name, uint32_t function,
			      uint32_t source_file)
{
	const uint32_t key[] = { function, source_file }, known = writer->functions.count;
	int index = table_add(&writer->functions, key, sizeof(key));
	struct message message = { 0 };

	writer->failed |= index < 0;
	if (writer->functions.count == known)
		return (uint64_t)index + 1;
	put_number(&message, FUNCTION_ID, writer->functions.count);
	/* Given the same as its system name, pprof would strip every <...> and (...) from it. */
	put_string(writer, &message, FUNCTION_NAME, name);
	put_string(writer, &message, FUNCTION_FILENAME, string_of(writer->profile, source_file));
	emit(writer, PROFILE_FUNCTION, message.bytes, message.size);
	return writer->functions.count;
}

static void emit_location(struct writer *writer, uint64_t id, uint32_t module, uint64_t address,
			  uint64_t function, uint32_t line_number)
{
	struct message message = { 0 }, line = { 0 };

	put_number(&line, LINE_FUNCTION_ID, function);
	put_number(&line, LINE_LINE, line_number);
	put_number(&message, LOCATION_ID, id);
	put_number(&message, LOCATION_MAPPING_ID, module ?: writer->profile->modules.count + 1);
	put_number(&message, LOCATION_ADDRESS, address);
	put_bytes(&message, LOCATION_LINE, line.bytes, line.size);
	emit(writer, PROFILE_LOCATION, message.bytes, message.size);
}

static void emit_locations(struct writer *writer)
{
	const struct profile *profile = writer->profile;

	for (uint32_t id = 1; id <= profile->locations.count; id++) {
		const struct location *location = location_of(profile, id);
		const struct counted_function *function = function_of(profile, location->function);

		emit_location(writer, id, function->module,
			      location->offset + placement_of(profile, 0, function->module).bias,
			      emit_function(writer, string_of(profile, function->name),
					    location->function, location->source_file),
			      location->line);
	}
	for (enum vmm_sample_mode mode = 0; mode < PROFILE_NR_MODES; mode++)
		emit_location(writer, mode_location(profile, mode), 0, 0,
			      emit_function(writer, root_name(profile, 0, mode),
					    profile->functions.count + 1 + mode, 0),
			      0);
}

/* Module 0 gets the last ID. It is for the code that is in no known file. */
static void emit_mapping(struct writer *writer, uint32_t id)
{
	const struct profile *profile = writer->profile;
	const struct code_module *module = module_of(profile, id);
	const struct placement at = placement_of(profile, 0, id);
	char build_id[2 * PROFILE_MAX_BUILD_ID + 1] = "";
	struct message message = { 0 };

	for (size_t i = 0; i < module->build_id_size; i++)
		sprintf(build_id + 2 * i, "%02x", module->build_id[i]);
	put_number(&message, MAPPING_ID, id ?: profile->modules.count + 1);
	put_number(&message, MAPPING_START, at.low + at.bias);
	put_number(&message, MAPPING_LIMIT, at.high + at.bias);
	put_number(&message, MAPPING_OFFSET, module->has_offsets ? at.low : 0);
	put_string(writer, &message, MAPPING_FILENAME,
		   id ? module_file(profile, id).name : "[guest]");
	put_string(writer, &message, MAPPING_BUILD_ID, build_id);
	/* These keep pprof from looking for the names again. */
	put_number(&message, MAPPING_HAS_FUNCTIONS, true);
	put_number(&message, MAPPING_HAS_FILENAMES, true);
	put_number(&message, MAPPING_HAS_LINE_NUMBERS, true);
	emit(writer, PROFILE_MAPPING, message.bytes, message.size);
}

/* pprof takes the first mapping for the main program, so that is the file with the most samples. */
static bool emit_mappings(struct writer *writer)
{
	const struct profile *profile = writer->profile;
	auto_table struct table weights = TABLE_OF(uint64_t);
	uint32_t first = 0, top;

	for (uint32_t id = 1; id <= profile->paths.count; id++) {
		uint32_t leaf = leaf_of(profile, path_of(profile, id));
		uint32_t module =
			leaf ? function_of(profile, location_of(profile, leaf)->function)->module :
			       0;
		uint64_t *weight = table_get(&weights, &module, sizeof(module));

		if (!weight)
			return false;
		*weight += module ? totals_of(profile, id)->weight : 0;
	}
	if (table_top(&weights, &top, 1))
		first = *(const uint32_t *)table_key(&weights, top);
	emit_mapping(writer, first);
	for (uint32_t id = 0; id <= profile->modules.count; id++) {
		if (id != first)
			emit_mapping(writer, id);
	}
	return true;
}

/* The strings come last, when all of them are known. */
static void emit_rest(struct writer *writer)
{
	const struct profile *profile = writer->profile;
	const char *type = *profile->event ? profile->event : "cpu";
	const char *unit = *profile->event ? "count" : "nanoseconds";
	uint64_t weight = 0;
	struct message rest = { 0 };

	for (size_t mode = 0; mode < PROFILE_NR_MODES; mode++)
		weight += profile->weights[mode];
	emit_type(writer, PROFILE_SAMPLE_TYPE, "samples", "count");
	emit_type(writer, PROFILE_SAMPLE_TYPE, type, unit);
	if (profile->nr_accesses)
		emit_type(writer, PROFILE_SAMPLE_TYPE, "latency", "cycles");
	emit_type(writer, PROFILE_PERIOD_TYPE, type, unit);
	put_string(writer, &rest, PROFILE_DEFAULT_SAMPLE_TYPE, type);
	put_number(&rest, PROFILE_TIME_NANOS, profile->start_time_ns);
	put_number(&rest, PROFILE_DURATION_NANOS, profile->timeline.duration_ns);
	put_number(&rest, PROFILE_PERIOD, weight / (profile->nr_samples ?: 1));
	for (uint32_t i = 0; i < writer->strings.count; i++) {
		const char *text = table_key(&writer->strings, i);

		emit(writer, PROFILE_STRING, text, strlen(text));
	}
	compress_out(writer, &rest, Z_FINISH);
}

bool profile_write_pprof(const struct profile *profile, FILE *out)
{
	struct writer writer = { profile, out };
	bool ok;

	/* 16 more bits of window ask for a gzip header. */
	if (deflateInit2(&writer.gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + 16,
			 MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
		return false;
	ok = table_add(&writer.strings, "", 0) == 0 && emit_mappings(&writer) &&
	     emit_samples(&writer);
	emit_locations(&writer);
	emit_rest(&writer);

	deflateEnd(&writer.gzip);
	table_clear(&writer.strings);
	table_clear(&writer.functions);
	return ok && !writer.failed;
}
