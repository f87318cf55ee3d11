// SPDX-License-Identifier: Apache-2.0
/*
 * Writes profiles whose content is known, for perf, pprof and a browser to read. Their user frames
 * are in this program's own code, so that those tools have a file to look into.
 *
 *   known-profile KIND      write p.data, p.pb.gz, p.folded and p.html, and the summary.
 *                           The kinds are timer, memory, long-memory, jit and empty.
 *   known-profile decode    print the SPE records that come on stdin
 */
#include <inttypes.h>
#include <link.h>

#include "vmm/profiler/profile.h"
#include "vmm/profiler/spe_decoder.h"

#define KERNEL UINT64_C(0xffff800080010000)

static struct profile profile;
static struct profile_mapping self = { .path = "/opt/app" };
static const struct profile_mapping kernel = { .path = "kernel" }, ext4 = { .path = "ext4" };

/* Each returns its own line. */
#define FUNCTION(name)                                       \
	static __attribute__((noinline)) uint32_t name(void) \
	{                                                    \
		return __LINE__;                             \
	}
FUNCTION(serve)
FUNCTION(hot)
FUNCTION(cold)
FUNCTION(chase)
FUNCTION(bump)

#define FRAME(name)                                                                            \
	((struct profile_frame){ (uintptr_t)(name), &self, #name, (uintptr_t)(name), __FILE__, \
				 name() })

static void find_build_id(const char *notes, size_t size)
{
	for (const char *next = notes; next < notes + size;) {
		const ElfW(Nhdr) *note = (const void *)next;
		const char *content = next + sizeof(*note) + align_up(note->n_namesz, 4);

		if (note->n_type == NT_GNU_BUILD_ID && note->n_descsz == sizeof(self.build_id))
			memcpy(self.build_id, content, self.build_id_size = sizeof(self.build_id));
		next = content + align_up(note->n_descsz, 4);
	}
}

static int find_self(struct dl_phdr_info *info, size_t size, void *opaque)
{
	for (const ElfW(Phdr) *it = info->dlpi_phdr; it < info->dlpi_phdr + info->dlpi_phnum;
	     it++) {
		if (it->p_type == PT_NOTE)
			find_build_id((const char *)info->dlpi_addr + it->p_vaddr, it->p_memsz);
		if (it->p_type == PT_LOAD && (it->p_flags & PF_X)) {
			self.start = info->dlpi_addr + it->p_vaddr;
			self.end = self.start + it->p_memsz;
			self.offset = it->p_offset;
		}
	}
	return 1;
}

/* All have the same size, which perf must not take for the same function. */
static struct profile_frame in_kernel(const struct profile_mapping *mapping, const char *name,
				      uint64_t index)
{
	return (struct profile_frame){ KERNEL + index * 0x100 + 0x10, mapping, name,
				       KERNEL + index * 0x100, .is_kernel = true };
}

/* Each process has the program at another address. */
static void add(struct profile_sample sample, struct profile_frame *frames, size_t depth)
{
	uint64_t shift = (uint64_t)sample.pid << 24;
	struct profile_mapping moved = self;

	moved.start += shift;
	moved.end += shift;
	for (size_t i = 0; i < depth; i++) {
		if (frames[i].mapping != &self)
			continue;
		frames[i].mapping = &moved;
		frames[i].address += shift;
		frames[i].function_start += shift;
	}
	sample.mode = frames->is_kernel ? VMM_SAMPLE_MODE_KERNEL : VMM_SAMPLE_MODE_USER;
	sample.frames = frames;
	sample.depth = depth;
	profile_add(&profile, &sample);
}

#define ADD(sample, ...)                                     \
	add(sample, (struct profile_frame[]){ __VA_ARGS__ }, \
	    sizeof((struct profile_frame[]){ __VA_ARGS__ }) / sizeof(struct profile_frame))

/* For 10 s, vCPU 0 runs two servers. vCPU 1 is idle for 5 s, and then runs a tool. */
static void add_timer_samples(void)
{
	/* The host has another file at this path. */
	static const struct profile_mapping stripped = { 0x400000, 0x500000, 0, "/proc/self/exe" };

	profile.hertz = 100;
	profile.lost = 7;
	for (uint32_t i = 0; i < 1000; i++) {
		struct profile_sample server = { .time_ns = 10 * NS_PER_MS * i,
						 .pid = i % 4 ? 100 : 101,
						 .tid = i % 4 ? 102 : 101,
						 .process = "server",
						 .thread = i % 4 ? "worker" : "server" };
		struct profile_sample tool = {
			server.time_ns, .vcpu = 1,	   .pid = 200,
			.tid = 200,	.process = "tool", .thread = "tool"
		};

		if (i % 10 < 6)
			ADD(server, FRAME(hot), FRAME(serve));
		else if (i % 10 < 7)
			ADD(server, in_kernel(&kernel, "vfs_read", 1), FRAME(serve));
		else
			ADD(server, in_kernel(&kernel, "copy_page", 0),
			    in_kernel(&ext4, "ext4_read", 2), in_kernel(&kernel, "vfs_read", 1),
			    FRAME(serve));
		if (i < 500)
			profile_add(&profile,
				    &(struct profile_sample){ server.time_ns, .vcpu = 1,
							      .mode = VMM_SAMPLE_MODE_IDLE });
		else if (i % 5 < 3)
			ADD(tool, FRAME(cold));
		else
			ADD(tool, { 0x440000 + i % 2, &stripped, .function_start = 0x440000 });
	}
	timeline_advance(&profile.timeline, 10 * NS_PER_SEC);
}

/* One thread chases pointers, and two more count in neighbouring words. */
static void add_memory_samples(void)
{
	strcpy(profile.event, "arm_spe/period=4096/");
	profile.has_no_stacks = true;
	profile.machine = "aarch64";
	for (uint32_t i = 0; i < 1000; i++) {
		struct profile_sample sample = { NS_PER_MS * i,	   4096,
						 .pid = 100,	   .tid = 100,
						 .process = "app", .thread = "app" };

		ADD(sample, FRAME(serve));
		sample.access = (struct profile_access){
			ACCESS_LOAD, i % 10 ? SOURCE_DRAM : SOURCE_L2, i % 10 ? 330 : 30,
			.address = 0x10000000 + i * 4160, .object = "[heap]"
		};
		ADD(sample, FRAME(chase));
		sample.access =
			(struct profile_access){ ACCESS_LOAD, SOURCE_L1, 10, .address = 0x7000 };
		ADD(sample, FRAME(hot));
		sample.vcpu = i % 2;
		sample.tid = 101 + i % 2;
		sample.access =
			(struct profile_access){ ACCESS_LOAD, SOURCE_PEER, 90,
						 .address = 0x5040 + i % 2 * 8,
						 .object = i % 2 ? "counters+0x8" : "counters" };
		ADD(sample, FRAME(bump));
		sample.access.kind = ACCESS_STORE;
		sample.access.source = SOURCE_BEYOND_L1;
		ADD(sample, FRAME(bump));
	}
}

/* Nine loads in ten are one instruction's. The rest are of a thousand others, and are rare. */
static void add_too_many_memory_samples(void)
{
	strcpy(profile.event, "arm_spe/period=4096/");
	profile.has_no_stacks = true;
	profile.max_kept = 1000;
	for (uint32_t i = 0; i < 20000; i++) {
		const struct profile_sample sample = {
			NS_PER_MS * i,
			4096,
			.pid = 100,
			.tid = 100,
			.process = "app",
			.access = { ACCESS_LOAD, i % 10 ? SOURCE_DRAM : SOURCE_L2, 100, .address = 8 }
		};

		if (i % 10)
			ADD(sample, FRAME(chase));
		else
			ADD(sample, { 0x1000 + i / 20 });
	}
}

/* A JIT has code on both sides of the program, and calls it. Its names are of Rust's kind. */
static void add_jit_samples(void)
{
	static const struct profile_mapping low = { 0x10000, 0x20000, 0x10000,
						    "/tmp/perf-100.map" };
	static const struct profile_mapping high = { BIT(47), BIT(48), BIT(47),
						     "/tmp/perf-100.map" };

	profile.hertz = 100;
	for (uint32_t i = 0; i < 100; i++) {
		const struct profile_sample sample = { 10 * NS_PER_MS * i, .pid = 100,
						       .tid = 100 + i % 2, .process = "node" };
		const struct profile_frame below = { low.start, &low, "<Low as Drop>::drop" };
		const struct profile_frame above = { high.start, &high, "<High as Drop>::drop" };

		if (i % 5 < 3)
			ADD(sample, FRAME(hot), below, above);
		else
			ADD(sample, i % 5 == 3 ? below : above);
	}
}

static void print_record(void *opaque, const struct spe_record *record)
{
	printf("%" PRIu64 " %u %u %" PRIu64 " %u %u %u %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64
	       " %u %u %" PRIu64 "\n",
	       record->pc, record->el, record->operation, record->events, record->latency,
	       record->issue_latency, record->translation_latency, record->target,
	       record->data_address, record->data_physical, record->source, record->context_el1,
	       record->context_el2, record->timestamp);
}

static int decode(void)
{
	struct spe_decoder decoder = { 0 };
	char bytes[61];
	size_t size;

	while ((size = fread(bytes, 1, sizeof(bytes), stdin)))
		spe_decode(&decoder, bytes, size, print_record, NULL);
	return decoder.damaged != 0;
}

static bool write_file(const char *path, profile_writer *writer)
{
	FILE *out = fopen(path, "w");
	bool ok = out && writer(&profile, out);

	return out && fclose(out) == 0 && ok;
}

int main(int argc, char **argv)
{
	auto_free char *path = realpath("/proc/self/exe", NULL);
	bool ok;

	if (argc != 2)
		return 2;
	if (strcmp(argv[1], "decode") == 0)
		return decode();
	self.host_path = path;
	dl_iterate_phdr(find_self, NULL);
	profile_init(&profile);
	if (strcmp(argv[1], "timer") == 0)
		add_timer_samples();
	else if (strcmp(argv[1], "memory") == 0)
		add_memory_samples();
	else if (strcmp(argv[1], "long-memory") == 0)
		add_too_many_memory_samples();
	else if (strcmp(argv[1], "jit") == 0)
		add_jit_samples();
	ok = profile_finish(&profile) && write_file("p.data", profile_write_perf) &&
	     write_file("p.pb.gz", profile_write_pprof) &&
	     write_file("p.folded", profile_write_folded) &&
	     write_file("p.html", profile_write_html) && profile_write_summary(&profile, stdout);
	profile_free(&profile);
	return !ok;
}
