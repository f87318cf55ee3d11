// SPDX-License-Identifier: Apache-2.0
/* Counting samples in bounded memory, what the text formats say of them, and SPE's records. */
#include <inttypes.h>

#include "unit.h"
#include "vmm/profiler/memory_view.h"
#include "vmm/profiler/spe_decoder.h"

#define NEOVERSE_N1 0x414fd0c1
#define AMPERE1A    0xc00fac40

static struct profile profile;
static char *text;

static int set_up(void **state)
{
	profile_init(&profile);
	profile.hertz = 100;
	return 0;
}

static int tear_down(void **state)
{
	profile_free(&profile);
	free(text);
	text = NULL;
	return 0;
}

static const char *written(profile_writer *writer)
{
	size_t size;
	FILE *out;

	free(text);
	out = open_memstream(&text, &size);
	require(out && writer(&profile, out) && fclose(out) == 0);
	return text;
}

static const char *finished(profile_writer *writer)
{
	require(profile_finish(&profile));
	return written(writer);
}

static void add(const char *process, const struct profile_frame *frames, size_t depth)
{
	profile_add(&profile,
		    &(struct profile_sample){ .mode = frames->is_kernel ? VMM_SAMPLE_MODE_KERNEL :
									  VMM_SAMPLE_MODE_USER,
					      .process = process,
					      .frames = frames,
					      .depth = depth });
}

static void roots_are_processes_or_else_modes(void **state)
{
	const struct profile_frame frames[] = { { 1, .function = "vfs_read", .is_kernel = true },
						{ 2, .function = "read" },
						{ 3, .function = "main" } };

	add("cat", frames, 3);
	add("cat", frames + 1, 2);
	add(NULL, frames, 1);
	add(NULL, frames + 2, 1);
	add("", frames + 2, 1);
	add("a;b\n", frames + 2, 1);
	profile_add(&profile, &(struct profile_sample){ .mode = VMM_SAMPLE_MODE_IDLE,
							.process = "swapper/0" });
	assert_string_equal(finished(profile_write_folded),
			    "cat;main;read;vfs_read_[k] 1\ncat;main;read 1\n[kernel];vfs_read 1\n"
			    "[user];main 1\n[unnamed];main 1\na\\x3bb\\x0a;main 1\n[idle] 1\n");
}

static void what_has_no_name_is_the_same_wherever_it_is_loaded(void **state)
{
	for (uint64_t base = 0x10000; base <= 0x30000; base += 0x10000) {
		const struct profile_mapping mapping = { base, base + 0x4000, 0x2000,
							 "/lib/libz.so",
							 .package = "zlib1g-dbgsym" };

		add("gzip",
		    &(struct profile_frame){ base + 0x100 + base / 0x10000, &mapping,
					     .function_start = base + 0x100 },
		    1);
	}
	add("gzip", &(struct profile_frame){ 0x777 }, 1);
	assert_string_equal(finished(profile_write_folded),
			    "gzip;libz.so+0x2100 3\ngzip;0x777 1\n");
	assert_contains(written(profile_write_summary),
			"100.0% of the busy samples have no name\n"
			" 75.0%  in /lib/libz.so: install zlib1g-dbgsym\n"
			" 25.0%  outside any known file: give");
}

static void a_file_that_is_known_only_by_its_code_has_no_name_either(void **state)
{
	const struct profile_mapping stripped = { .path = "zstd" };

	add(NULL, &(struct profile_frame){ 0x1000, &stripped }, 1);
	add(NULL, &(struct profile_frame){ 0x2000, &stripped }, 1);
	assert_string_equal(finished(profile_write_folded), "[user];[zstd] 2\n");
	assert_contains(written(profile_write_summary),
			"100.0% of the busy samples have no name\n"
			"100.0%  in zstd: give a build of it that is not stripped");
}

static const struct profile_mapping kernel = { .path = "kernel" };

static void name_kernel(void *opaque, struct profile_frame *frame)
{
	frame->mapping = &kernel;
	frame->function = "clear_page";
}

static void a_kernel_function_is_one_before_and_after_it_has_its_name(void **state)
{
	add(NULL, &(struct profile_frame){ 0x1000, .is_kernel = true }, 1);
	add(NULL, &(struct profile_frame){ 0x1000, &kernel, "clear_page", .is_kernel = true }, 1);
	profile_name_rest(&profile, name_kernel, NULL);
	assert_contains(finished(profile_write_summary), "100.0%  kernel  clear_page");
}

static void notes_that_have_no_room_are_counted(void **state)
{
	add("sh", &(struct profile_frame){ 1, .function = "f" }, 1);
	for (int i = 0; i < 10; i++)
		profile_note(&profile, "%098d.", i);
	assert_contains(finished(profile_write_summary),
			"6.\nthere is no room for 3 more such lines");
}

static void name_jit(void *opaque, struct profile_frame *frame)
{
	if (strcmp(frame->mapping->path, "/tmp/perf-7.map") == 0 && frame->address < 0x5100)
		frame->function = "fib";
}

static void names_can_come_late(void **state)
{
	const struct profile_mapping jit = { 0x5000, 0x6000, 0x5000, "/tmp/perf-7.map" };

	for (uint64_t address = 0x5000; address <= 0x5100; address += 0x80)
		add("node", &(struct profile_frame){ address, &jit }, 1);
	profile_name_rest(&profile, name_jit, NULL);
	assert_string_equal(finished(profile_write_folded),
			    "node;fib 2\nnode;perf-7.map+0x5100 1\n");
}

static void events_count_by_their_weight(void **state)
{
	strcpy(profile.event, "cycles");
	profile.lost = 1;
	profile.throttled = 2;
	profile_note(&profile, "a note\033");
	for (uint32_t i = 0; i < 3; i++)
		profile_add(&profile, &(struct profile_sample){ .weight = i ? 100 : 800,
								.pid = i + 1,
								.process = i ? "often" : "heavy",
								.depth = 1,
								.frames = &(struct profile_frame){
									1, .function = "f" } });
	assert_string_equal(finished(profile_write_folded), "heavy;f 800\noften;f 200\n");
	assert_contains(written(profile_write_summary), "3 samples of cycles in");
	assert_contains(text, "\n 80.0%  heavy (PID 1)\n 20.0%  often (2 processes)\n");
	assert_contains(text, "\n1 sample was lost (25.0%)");
	assert_contains(text, "throttled the event 2 times");
	assert_contains(text, "\na note\\x1b");
}

static uint64_t kept_samples(void)
{
	uint64_t samples = 0;

	for (size_t i = 0; i < profile.nr_kept; i++)
		samples += profile.kept[i].samples;
	return samples;
}

static void a_guest_in_which_all_is_new_fills_no_more_than_the_limit(void **state)
{
	uint64_t seed = 1;

	profile.max_bytes = 1 << 20;
	profile.max_kept = 1000;
	for (uint32_t i = 0; i < 20000; i++) {
		char name[32];
		const struct profile_mapping mapping = { 0, UINT64_MAX, .path = name };
		struct profile_frame frames[8];

		snprintf(name, sizeof(name), "%" PRIx64, random_next(&seed));
		for (size_t j = 0; j < ARRAY_SIZE(frames); j++)
			frames[j] = (struct profile_frame){ random_next(&seed), &mapping };
		profile_add(&profile,
			    &(struct profile_sample){ i, .pid = i, .tid = i, .process = name,
						      .thread = name, .frames = frames,
						      .depth = ARRAY_SIZE(frames),
						      .access.object = name + 1 });
	}
	assert_in_range(profile_bytes(&profile), 7 << 17, 9 << 17);
	assert_in_range(profile.shortened, 19000, 19900);
	assert_contains(finished(profile_write_summary), "stacks were cut short");
	assert_in_range(profile.nr_kept, 1000, 5000);
	assert_int_equal(kept_samples(), 20000);
}

/* Every sample is of a new process, which must not take the room of the stacks. */
static void a_long_profile_has_exact_totals_and_fair_times(void **state)
{
	uint64_t early = 0;

	profile.max_bytes = 1 << 18;
	profile.max_kept = 2000;
	for (uint32_t i = 0; i < 100000; i++) {
		const struct profile_frame frames[] = {
			{ 1, .function = i == 99998 ? "rare" :
					 i % 4	    ? "hot" :
						      "cold" },
			{ 2, .function = "main" },
		};

		profile_add(&profile, &(struct profile_sample){ i * NS_PER_MS, .pid = i, .tid = i,
								.process = "cc", .frames = frames,
								.depth = 2 });
	}
	assert_string_equal(finished(profile_write_folded),
			    "cc;main;cold 25000\ncc;main;hot 74999\ncc;main;rare 1\n");
	assert_in_range(profile.nr_kept, 2000, 2001);
	assert_int_equal(kept_samples(), 100000);
	for (size_t i = 0; i < profile.nr_kept; i++)
		early += profile.kept[i].time_ns < 30 * NS_PER_SEC ? profile.kept[i].samples : 0;
	assert_in_range(early, 27000, 33000);
}

/* Each stack is new, and a third of them are under parse() only in the second half of the run. */
static void stacks_that_do_not_fit_leave_the_shares_true(void **state)
{
	uint64_t seed = 1, parse = 0;

	profile.max_bytes = 1 << 19;
	for (uint32_t i = 0; i < 30000; i++) {
		bool is_parsing = i >= 15000 && random_below(&seed, 3) == 0;
		const struct profile_frame frames[] = {
			{ 100 + i, .function = "leaf" },
			{ 1, .function = is_parsing ? "parse" : "emit" },
		};

		add(i % 10 ? "cc" : "as", frames, 2);
	}
	assert_contains(finished(profile_write_summary), " 90.0%  cc\n 10.0%  as\n");
	assert_contains(text, "estimates");
	assert_int_equal(profile.shortened, 0);
	assert_int_equal(kept_samples(), 30000);
	for (const char *at = written(profile_write_folded); (at = strstr(at, ";parse;leaf "));
	     at++)
		parse += strtoull(strchr(at, ' '), NULL, 10);
	assert_in_range(parse, 4000, 6000);
}

static void add_access(uint32_t vcpu, uint32_t pid, uint32_t tid, enum access_kind kind,
		       uint64_t address, uint64_t physical)
{
	profile_add(&profile, &(struct profile_sample){
				      .vcpu = vcpu,
				      .pid = pid,
				      .tid = tid,
				      .process = "app",
				      .access = { kind, SOURCE_L1, (uint32_t)(address >> 12),
						  .address = address, .physical = physical } });
}

static void only_a_line_that_is_written_and_shared_is_contended(void **state)
{
	auto_free struct memory_view *view = NULL;

	for (uint32_t i = 0; i < 2; i++) {
		add_access(i, 1, 1 + i, ACCESS_LOAD, 0x9000, 0);		/* only read */
		add_access(i, 1, 1, ACCESS_STORE, 0x8000, 0);			/* a thread moves */
		add_access(0, 1, 1 + i, ACCESS_STORE, 0x7000, 0);		/* one vCPU */
		add_access(i, 1 + i, 1 + i, ACCESS_STORE, 0x6000, 0);		/* two processes */
		add_access(i, 1, 1 + i, ACCESS_STORE, 0x5038 + 8 * i, 0);	/* two lines */
		add_access(i, 1, 1 + i, ACCESS_STORE, 0x4000 + 8 * i, 0);	/* false sharing */
		add_access(i, 1, 1 + i, ACCESS_STORE, 0x3010, 0);		/* true sharing */
		add_access(i, 1 + i, 1 + i, ACCESS_STORE, 0x1000 << i, 0xa000); /* shared memory */
	}
	require(profile_finish(&profile) && (view = memory_view_create(&profile)));
	assert_int_equal(view->nr_lines, 3);
	assert_int_equal(view->lines[0].address, 0x4000);
	assert_false(view->lines[0].is_shared);
	assert_int_equal(view->lines[0].nr_vcpus, 2);
	assert_int_equal(view->lines[1].address, 0x3000);
	assert_true(view->lines[1].is_shared);
	assert_int_equal(view->lines[1].offsets[0x10].stores, 2);
	assert_int_equal(view->lines[2].stores, 2);
}

static void readers_beside_one_writer_share_falsely(void **state)
{
	auto_free struct memory_view *view = NULL;

	add_access(0, 1, 1, ACCESS_LOAD, 0x4000, 0);
	add_access(1, 1, 2, ACCESS_LOAD, 0x4000, 0);
	add_access(2, 1, 3, ACCESS_STORE, 0x4008, 0);
	require(profile_finish(&profile) && (view = memory_view_create(&profile)));
	assert_int_equal(view->nr_lines, 1);
	assert_false(view->lines[0].is_shared);
}

static void a_load_has_no_object_unless_one_has_a_majority(void **state)
{
	static const char *const objects[] = { "[heap]", "[stack]", "[heap]", "[stack]", "flag" };
	auto_free struct memory_view *view = NULL;

	for (uint32_t i = 0; i < ARRAY_SIZE(objects); i++)
		profile_add(&profile, &(struct profile_sample){
					      .time_ns = i,
					      .access = { ACCESS_LOAD, SOURCE_L1, 1, .address = 8,
							  .object = objects[i] } });
	require(profile_finish(&profile) && (view = memory_view_create(&profile)));
	assert_int_equal(view->nr_sites, 1);
	assert_int_equal(view->sites[0].object, 0);
}

static void the_elements_of_an_array_are_one_object(void **state)
{
	for (uint32_t i = 0; i < 100; i++) {
		char object[32] = "flag";

		if (i % 10 < 6)
			snprintf(object, sizeof(object), "array+0x%x", 8 * i);
		profile_add(&profile,
			    &(struct profile_sample){ .access = { ACCESS_LOAD, SOURCE_L1, 4,
								  .address = 0x1000 + 8 * i,
								  .object = object } });
	}
	assert_contains(finished(profile_write_summary), "at 0x1000-0x1318, in array\n");
	assert_int_equal(profile.strings.count, 2);
}

static void the_longest_summary_fits(void **state)
{
	char name[2 * PROFILE_MAX_NAME] = "";

	memset(name, 'x', sizeof(name) - 1);
	snprintf(profile.event, sizeof(profile.event), "%.127s", name);
	profile.lost = profile.throttled = profile.shortened = UINT64_MAX / 2;
	profile.has_no_stacks = true;
	profile.max_kept = 500;
	profile_note(&profile, "%s", name);
	profile_note(&profile, "no room");
	for (uint32_t i = 0; i < 1000; i++) {
		const struct profile_mapping mapping = { 1, UINT64_MAX, 0, name, name };

		name[0] = (char)('a' + i % 20);
		profile_add(&profile,
			    &(struct profile_sample){
				    .vcpu = i % 7,
				    .pid = 1,
				    .tid = i,
				    .process = name,
				    .depth = 1,
				    .frames = &(struct profile_frame){ 1, &mapping,
								       i % 20 < 15 ? name : NULL, 0,
								       name, UINT32_MAX },
				    .access = { 1 + i / 3 % 2, i % NR_SOURCES, 1000,
						.address = BIT(63) + i % 256, .object = name } });
	}
	assert_in_range(strlen(finished(profile_write_summary)), 6000, PROFILE_SUMMARY_SIZE - 1);
}

/* A load at EL1, with an address packet and a counter packet of kinds that are not known */
static const uint8_t load[] = {
	0xb0, 0x10, 0x32, 0x54, 0x76, 0x00, 0x80, 0xff, 0xa0, 0x00, 0x00, 0x64, 0x2a,
	0x00, 0x00, 0x00, 0x49, 0x00, 0x52, 0x3e, 0x03, 0x98, 0x2c, 0x01, 0x21, 0x98,
	0x71, 0x01, 0xb2, 0x08, 0x10, 0x00, 0x00, 0x00, 0x00, 0x00, 0x5a, 0x21, 0xb0,
	0x01, 0x01, 0x01, 0x01, 0x01, 0x01, 0x01, 0x01, 0x43, 0x09, 0x01,
};

static struct spe_record last;

static void count_record(void *count, const struct spe_record *record)
{
	last = *record;
	++*(int *)count;
}

static void a_record_may_be_cut_anywhere(void **state)
{
	for (size_t cut = 0; cut <= sizeof(load); cut++) {
		struct spe_decoder decoder = { 0 };
		int count = 0;

		spe_decode(&decoder, load, cut, count_record, &count);
		spe_decode(&decoder, load + cut, sizeof(load) - cut, count_record, &count);
		assert_int_equal(count, 1);
		assert_int_equal(decoder.damaged, 0);
		assert_int_equal(last.pc, 0xffff800076543210);
		assert_int_equal(last.el, 1);
		assert_int_equal(last.context_el1, 42);
		assert_int_equal(last.latency, 300);
		assert_int_equal(last.data_address, 0x1008);
	}
}

static void a_damaged_record_costs_only_itself(void **state)
{
	struct spe_decoder decoder = { 0 };
	int count = 0;

	/* No beginning; no end; a bad header; and a gap in the middle of a packet */
	spe_decode(&decoder, load + 11, sizeof(load) - 11, count_record, &count);
	spe_decode(&decoder, load, sizeof(load) - 1, count_record, &count);
	spe_decode(&decoder, load, sizeof(load) - 1, count_record, &count);
	spe_decode(&decoder, "\x02\x01", 2, count_record, &count);
	spe_decode(&decoder, load, 14, count_record, &count);
	spe_decoder_restart(&decoder);
	assert_int_equal(count, 0);
	spe_decode(&decoder, load, sizeof(load), count_record, &count);
	assert_int_equal(count, 1);
	assert_int_equal(decoder.damaged, 4);
}

static void a_data_source_means_what_its_core_says(void **state)
{
	struct spe_decoder decoder = { 0 };

	spe_decode(&decoder, load, sizeof(load), count_record, &(int){ 0 });
	assert_int_equal(spe_access(&last, NEOVERSE_N1).source, SOURCE_PEER);
	assert_int_equal(spe_access(&last, AMPERE1A).source, SOURCE_L2);
	assert_int_equal(spe_access(&last, 0).source, SOURCE_DRAM);
	assert_true(spe_access(&last, 0).has_missed_tlb);
	last.operation = SPE_OP_BRANCH;
	assert_int_equal(spe_access(&last, NEOVERSE_N1).kind, ACCESS_NONE);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(roots_are_processes_or_else_modes),
		TEST(what_has_no_name_is_the_same_wherever_it_is_loaded),
		TEST(a_file_that_is_known_only_by_its_code_has_no_name_either),
		TEST(a_kernel_function_is_one_before_and_after_it_has_its_name),
		TEST(notes_that_have_no_room_are_counted),
		TEST(names_can_come_late),
		TEST(events_count_by_their_weight),
		TEST(a_guest_in_which_all_is_new_fills_no_more_than_the_limit),
		TEST(a_long_profile_has_exact_totals_and_fair_times),
		TEST(stacks_that_do_not_fit_leave_the_shares_true),
		TEST(only_a_line_that_is_written_and_shared_is_contended),
		TEST(readers_beside_one_writer_share_falsely),
		TEST(a_load_has_no_object_unless_one_has_a_majority),
		TEST(the_elements_of_an_array_are_one_object),
		TEST(the_longest_summary_fits),
		TEST(a_record_may_be_cut_anywhere),
		TEST(a_damaged_record_costs_only_itself),
		TEST(a_data_source_means_what_its_core_says),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
