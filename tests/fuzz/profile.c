// SPDX-License-Identifier: Apache-2.0
/* SPE's records, and samples with any names and addresses, up to every format of the profile. */
#include "vmm/profiler/profile.h"

#include "fuzz.h"
#include "vmm/profiler/spe_decoder.h"

#define MAX_SAMPLES 64
#define NR_NAMES    6
#define NR_MAPPINGS 3
#define NEOVERSE_N1 0x414fd0c1

struct scene {
	struct profile profile;
	char names[NR_NAMES][32];
	struct profile_mapping mappings[NR_MAPPINGS];
	uint64_t nr_added;
};

struct output {
	char *bytes;
	size_t size;
};

static const char *draw_name(struct scene *scene, struct fuzz_input *input)
{
	uint64_t index = fuzz_below(input, NR_NAMES + 1);

	return index ? scene->names[index - 1] : NULL;
}

/* Near one of a few places, so that addresses meet each other, and the ends of the space. */
static uint64_t draw_address(struct fuzz_input *input)
{
	static const uint64_t bases[] = { 0, 0x10000, 0xff00000000000000, 0xffff800000000000 };
	uint64_t base = fuzz_pick(input, bases);

	return base + (uint64_t)(int8_t)fuzz_u8(input) * (base == 0x10000 ? 8 : 1);
}

static void draw_scene(struct scene *scene, struct fuzz_input *input)
{
	uint8_t flags = fuzz_u8(input);

	profile_init(&scene->profile);
	scene->profile.max_kept = flags & 1 ? 4 : 1000;
	scene->profile.max_bytes = flags & 2 ? 4 * KiB : MiB;
	scene->profile.has_no_stacks = flags & 4;
	scene->profile.hertz = flags & 8 ? 0 : 99;
	for (size_t i = 0; i < NR_NAMES; i++)
		fuzz_fill(input, scene->names[i], fuzz_below(input, sizeof(scene->names[i])));
	for (struct profile_mapping *it = scene->mappings; it < scene->mappings + NR_MAPPINGS;
	     it++) {
		it->start = draw_address(input);
		it->end = draw_address(input);
		it->offset = draw_address(input);
		it->path = draw_name(scene, input);
		it->host_path = draw_name(scene, input);
		it->package = draw_name(scene, input);
		it->build_id_size = fuzz_u8(input);
	}
}

static void draw_names(struct scene *scene, struct fuzz_input *input, struct profile_frame *frame)
{
	frame->function = draw_name(scene, input);
	frame->function_start = draw_address(input);
	frame->source_file = draw_name(scene, input);
	frame->line = fuzz_u8(input);
}

static void draw_sample(struct scene *scene, struct fuzz_input *input)
{
	struct profile_frame frames[PROFILE_MAX_DEPTH + 1] = { 0 };
	struct profile_sample sample = { .frames = frames, .depth = fuzz_below(input, 5) };
	uint8_t bits = fuzz_u8(input);

	for (struct profile_frame *frame = frames; frame < frames + sample.depth; frame++) {
		uint8_t flags = fuzz_u8(input);

		frame->address = draw_address(input);
		frame->mapping = flags % 4 < NR_MAPPINGS ? &scene->mappings[flags % 4] : NULL;
		frame->is_kernel = flags & 4;
		draw_names(scene, input, frame);
	}
	for (; bits == 0xff && sample.depth >= 2 && sample.depth < ARRAY_SIZE(frames);
	     sample.depth++)
		frames[sample.depth] = frames[sample.depth - 2];
	sample.time_ns = BIT(fuzz_below(input, 64));
	sample.mode = (enum vmm_sample_mode)fuzz_below(input, PROFILE_NR_MODES);
	sample.vcpu = bits & 3;
	sample.pid = bits >> 2 & 3;
	sample.tid = bits >> 4 & 3;
	sample.process = draw_name(scene, input);
	sample.thread = draw_name(scene, input);
	sample.access.kind = (enum access_kind)fuzz_below(input, 3);
	sample.access.source = (enum access_source)fuzz_below(input, NR_SOURCES);
	sample.access.latency = fuzz_u8(input);
	sample.access.address = draw_address(input);
	sample.access.object = draw_name(scene, input);
	profile_add(&scene->profile, &sample);
	scene->nr_added++;
}

struct late_names {
	struct scene *scene;
	struct fuzz_input *input;
};

static void name_late(void *opaque, struct profile_frame *frame)
{
	const struct late_names *late = opaque;

	draw_names(late->scene, late->input, frame);
}

static void hash_record(void *opaque, const struct spe_record *record)
{
	const uint64_t fields[] = { record->pc,		  record->el,	       record->operation,
				    record->events,	  record->latency,     record->target,
				    record->data_address, record->context_el1, record->timestamp };
	uint64_t *hash = opaque;

	*hash = hash_bytes(fields, sizeof(fields), *hash);
}

static void add_record(void *opaque, const struct spe_record *record)
{
	const struct profile_frame frame = { record->pc, .is_kernel = record->el };
	struct scene *scene = opaque;

	profile_add(&scene->profile,
		    &(struct profile_sample){ record->timestamp, .vcpu = record->context_el2,
					      .tid = record->context_el1, .frames = &frame,
					      .depth = 1,
					      .access = spe_access(record, NEOVERSE_N1) });
	scene->nr_added++;
}

/* However the bytes are cut, they are the same records. */
static void decode(struct scene *scene, struct fuzz_input input)
{
	struct spe_decoder whole = { 0 }, pieces = { 0 };
	uint64_t whole_hash = 0, pieces_hash = 0;

	spe_decode(&(struct spe_decoder){ 0 }, input.data, input.size, add_record, scene);
	spe_decode(&whole, input.data, input.size, hash_record, &whole_hash);
	while (input.size) {
		struct fuzz_input piece = fuzz_take(&input, 1 + input.data[0] % 13);

		spe_decode(&pieces, piece.data, piece.size, hash_record, &pieces_hash);
	}
	fuzz_require(whole_hash == pieces_hash && whole.damaged == pieces.damaged);
}

static struct output written(const struct profile *profile, profile_writer *write)
{
	struct output output = { 0 };
	FILE *out = open_memstream(&output.bytes, &output.size);

	fuzz_require(out && write(profile, out) && fclose(out) == 0);
	return output;
}

static size_t count_markup(const struct profile *profile)
{
	auto_free char *page = written(profile, profile_write_html).bytes;
	size_t count = 0;

	for (const char *c = page; (c = strchr(c, '<')); c++)
		count++;
	return count;
}

/* A name that began a line of its own would add a number, or leave a line without one. */
static void check_folded(const struct scene *scene)
{
	auto_free char *text = written(&scene->profile, profile_write_folded).bytes;
	uint64_t samples = 0;

	for (char *rest = text; *rest;) {
		const char *space = strrchr(strsep(&rest, "\n"), ' ');

		fuzz_require(space && rest && space[1] > '0' && space[1] <= '9');
		samples += strtoull(space, NULL, 10);
	}
	fuzz_require(samples == scene->nr_added);
}

/* The records fill the data section exactly. */
static void check_perf(const struct profile *profile)
{
	const struct output file = written(profile, profile_write_perf);
	uint64_t at = load_le(file.bytes + 40, 8), end = at + load_le(file.bytes + 48, 8);

	fuzz_require(end < file.size);
	while (at < end) {
		uint64_t size = load_le(file.bytes + at + 6, 2);

		fuzz_require(size && size % 8 == 0);
		at += size;
	}
	fuzz_require(at == end);
	free(file.bytes);
}

static void check_summary(const struct profile *profile)
{
	auto_free char *text = written(profile, profile_write_summary).bytes;

	fuzz_require(strlen(text) < PROFILE_SUMMARY_SIZE);
	for (const char *c = text; *c; c++)
		fuzz_require((uint8_t)*c >= ' ' || *c == '\n');
}

/* The first byte is the number of drawn samples. With none, the rest is a stream of records. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct fuzz_input input = { data, size }, none = { 0 };
	uint64_t count = fuzz_below(&input, MAX_SAMPLES);
	struct scene scene = { 0 };
	struct profile empty;

	draw_scene(&scene, count ? &input : &none);
	while (count-- && input.size > 64)
		draw_sample(&scene, &input);
	decode(&scene, input);
	profile_name_rest(&scene.profile, name_late, &(struct late_names){ &scene, &input });
	profile_init(&empty);
	fuzz_require(profile_finish(&scene.profile) && profile_finish(&empty));

	check_folded(&scene);
	check_perf(&scene.profile);
	check_summary(&scene.profile);
	free(written(&scene.profile, profile_write_pprof).bytes);
	fuzz_require(count_markup(&scene.profile) == count_markup(&empty));
	profile_free(&scene.profile);
	return 0;
}
