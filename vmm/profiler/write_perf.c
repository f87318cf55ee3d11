// SPDX-License-Identifier: Apache-2.0
/*
 * A perf.data, as if perf had recorded inside the guest. This file has the header and the features
 * around the records. Linux describes them in tools/perf/Documentation/perf.data-file-format.txt.
 */
#include "vmm/profiler/perf_file.h"

/* Every perf that is still in use knows this version of the structure. */
#define ATTR_SIZE PERF_ATTR_SIZE_VER5

#define MISC_BUILD_ID_SIZE (1 << 15)
#define HOST_PID	   (-1) /* as against that of a guest of `perf kvm` */

struct section {
	uint64_t offset, size;
};

struct file_header {
	char magic[8];
	uint64_t size, attr_size;
	struct section attrs, data, event_types;
	uint64_t features[4];
};

struct build_id_entry {
	struct perf_event_header header;
	int32_t pid;
	uint8_t build_id[PROFILE_MAX_BUILD_ID], size, reserved[3];
};

static void put_u32(struct perf_stream *stream, uint32_t value)
{
	perf_put(stream, &value, sizeof(value));
}

static void put_u64(struct perf_stream *stream, uint64_t value)
{
	perf_put(stream, &value, sizeof(value));
}

static void put_string(struct perf_stream *stream, const char *text)
{
	put_u32(stream, (uint32_t)perf_text_size(text));
	perf_put_text(stream, text);
}

/* Without sample_id_all, perf takes the records in the order of the file. */
static void put_attr(struct perf_stream *stream)
{
	const struct profile *profile = stream->profile;
	const struct perf_event_attr attr = {
		.type = *profile->event ? PERF_TYPE_RAW : PERF_TYPE_SOFTWARE,
		.size = ATTR_SIZE,
		.config = *profile->event ? 0 : PERF_COUNT_SW_CPU_CLOCK,
		.sample_freq = profile->hertz ?: 1,
		.sample_type = perf_sample_type(profile),
		.freq = profile->hertz != 0,
		.mmap = 1,
		.mmap2 = 1,
		.comm = 1,
		.ksymbol = 1,
	};

	perf_put(stream, &attr, ATTR_SIZE);
}

static void put_build_ids(struct perf_stream *stream)
{
	for (uint32_t id = 1; id <= stream->profile->modules.count; id++) {
		const struct code_module *module = module_of(stream->profile, id);
		const struct module_file file = module_file(stream->profile, id);
		struct build_id_entry entry = {
			.header.misc = PERF_RECORD_MISC_USER | MISC_BUILD_ID_SIZE,
			.header.size = (uint16_t)(sizeof(entry) + perf_text_size(file.name)),
			.pid = HOST_PID,
			.size = (uint8_t)module->build_id_size,
		};

		if (!module->build_id_size || !module->has_offsets)
			continue;
		memcpy(entry.build_id, module->build_id, sizeof(entry.build_id));
		perf_put(stream, &entry, sizeof(entry));
		perf_put_text(stream, file.name);
	}
}

static void put_version(struct perf_stream *stream)
{
	put_string(stream, "vmm " VMM_VERSION);
}

static void put_machine(struct perf_stream *stream)
{
	put_string(stream, stream->profile->machine);
}

static uint32_t nr_cpus(const struct profile *profile)
{
	return profile->nr_vcpus ?: 1;
}

/* Those that are there, and those that are online */
static void put_nr_cpus(struct perf_stream *stream)
{
	put_u32(stream, nr_cpus(stream->profile));
	put_u32(stream, nr_cpus(stream->profile));
}

static void put_command_line(struct perf_stream *stream)
{
	put_u32(stream, 1);
	put_string(stream, "vmm");
}

static void put_event_names(struct perf_stream *stream)
{
	put_u32(stream, 1); /* events */
	put_u32(stream, ATTR_SIZE);
	put_attr(stream);
	put_u32(stream, 1); /* IDs: perf matches a name to its event by the first */
	put_string(stream, *stream->profile->event ? stream->profile->event : "cpu-clock");
	put_u64(stream, 1);
}

/* `perf c2c` wants to know the nodes. There is one, with every vCPU and all memory. */
static void put_cpu_nodes(struct perf_stream *stream)
{
	char cpus[32];

	snprintf(cpus, sizeof(cpus), "0-%u", nr_cpus(stream->profile) - 1);
	put_u32(stream, 1); /* nodes */
	put_u32(stream, 0); /* its number */
	put_u64(stream, 0); /* its total memory */
	put_u64(stream, 0); /* and its free memory */
	put_string(stream, cpus);
}

static void put_memory_nodes(struct perf_stream *stream)
{
	put_u64(stream, 1);	  /* the version */
	put_u64(stream, BIT(56)); /* the size of a block */
	put_u64(stream, 1);	  /* nodes */
	put_u64(stream, 0);	  /* its number */
	put_u64(stream, 1);	  /* its blocks */
	put_u64(stream, 1);	  /* the bits in their bitmap */
	put_u64(stream, 1);	  /* and the bitmap */
}

/* In the order of their bits, which are perf's HEADER_* */
static const struct feature {
	unsigned int bit;
	void (*put)(struct perf_stream *stream);
} features[] = {
	{ 2, put_build_ids },  { 5, put_version },	 { 6, put_machine },
	{ 7, put_nr_cpus },    { 11, put_command_line }, { 12, put_event_names },
	{ 14, put_cpu_nodes }, { 22, put_memory_nodes },
};

static void put_features(struct perf_stream *stream)
{
	struct section section = { stream->size + ARRAY_SIZE(features) * sizeof(section) };

	for (size_t i = 0; i < ARRAY_SIZE(features); i++) {
		struct perf_stream trial = { stream->profile };

		features[i].put(&trial);
		section = (struct section){ section.offset + section.size, trial.size };
		perf_put(stream, &section, sizeof(section));
	}
	for (size_t i = 0; i < ARRAY_SIZE(features); i++)
		features[i].put(stream);
}

bool profile_write_perf(const struct profile *profile, FILE *out)
{
	struct perf_stream trial = { profile }, stream = { profile, out };
	const struct section ids = { sizeof(struct file_header), sizeof(uint64_t) };
	struct file_header header = { .size = sizeof(header),
				      .attr_size = ATTR_SIZE + sizeof(ids) };

	if (!perf_put_records(&trial))
		return false;
	memcpy(header.magic, "PERFILE2", sizeof(header.magic));
	header.attrs = (struct section){ ids.offset + ids.size, header.attr_size };
	header.data = (struct section){ header.attrs.offset + header.attrs.size, trial.size };
	for (size_t i = 0; i < ARRAY_SIZE(features); i++)
		header.features[0] |= BIT(features[i].bit);

	perf_put(&stream, &header, sizeof(header));
	put_u64(&stream, 1);
	put_attr(&stream);
	perf_put(&stream, &ids, sizeof(ids));
	if (!perf_put_records(&stream))
		return false;
	put_features(&stream);
	return true;
}
