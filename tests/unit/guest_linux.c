// SPDX-License-Identifier: Apache-2.0
/* Reading a guest's Linux, and what a hostile one can cost. */
#include "fake_linux.h"
#include "unit.h"

#define USER_STACK   "server;main;a script;server+0x1100"
#define KERNEL_STACK "entry_[k];sys_poll_[k];driver_poll_[k]"
#define WHOLE_STACK  USER_STACK ";" KERNEL_STACK

static struct fake_linux fake;
static struct analysis *analysis;
static struct capture capture;

static void survey(void)
{
	const struct kernel_hint hint = fake_hint();

	analysis = fake_analysis(&fake);
	linux_survey(&analysis->kernel, &hint);
}

static int set_up(void **state)
{
	fake_linux_build(&fake, 1);
	return 0;
}

static int tear_down(void **state)
{
	analysis_free(analysis);
	analysis = NULL;
	buffer_free(&capture.records);
	capture = (struct capture){ 0 };
	return 0;
}

static void sample(void)
{
	fake_sample(&fake, analysis, &capture);
}

static void assert_folded(const char *expected)
{
	auto_free char *folded = fake_finish(analysis, profile_write_folded);

	assert_string_equal(folded, expected);
}

static uint64_t swap(uint64_t object, const char *type, const char *name, uint64_t value)
{
	uint64_t address = fake_member(&fake, object, type, name);
	uint64_t old = load_le(fake.ram + (address - FAKE_BASE), 8);

	fake_put(&fake, address, value);
	return old;
}

static void a_sample_is_whole_wherever_the_members_are(void **state)
{
	for (unsigned int padding = 0; padding < 9; padding += 4) {
		fake_linux_build(&fake, padding);
		survey();
		assert_int_equal(analysis->kernel.state, LINUX_UNDERSTOOD);
		sample();
		assert_folded(WHOLE_STACK " 1\n");
		tear_down(state);
	}
}

static void mappings_are_listed_again_only_when_they_change(void **state)
{
	size_t first, second;

	survey();
	sample();
	first = capture.records.size;
	sample();
	second = capture.records.size;
	assert_true(second < first);
	swap(fake.mm, "mm_struct", "exec_vm", 7);
	sample();
	assert_int_equal(capture.records.size, first);
	assert_folded(WHOLE_STACK " 3\n");
}

static void a_tree_that_is_a_cycle_costs_only_its_sample(void **state)
{
	uint64_t slots = fake_member(&fake, fake.tree_root, "maple_arange_64", "slot");
	uint8_t sound[256];

	survey();
	memcpy(sound, fake.ram + (fake.tree_root - FAKE_BASE), sizeof(sound));
	for (uint64_t i = 0; i < 10; i++)
		fake_put(&fake, slots + 8 * i, fake.tree_root | 3 << 3);
	fake.nr_reads = 0;
	sample();
	assert_in_range(fake.nr_reads, 1, 1000);
	memcpy(fake.ram + (fake.tree_root - FAKE_BASE), sound, sizeof(sound));
	sample();
	assert_folded("server;" KERNEL_STACK " 1\n" WHOLE_STACK " 1\n");
}

static void a_path_or_a_list_of_modules_that_is_a_cycle_ends(void **state)
{
	uint64_t parent = swap(fake.dentry, "dentry", "d_parent", 0);

	swap(fake.dentry, "dentry", "d_parent", parent);
	swap(parent, "dentry", "d_parent", fake.dentry);
	swap(fake.module, "module", "list", fake_member(&fake, fake.module, "module", "list"));
	survey();
	fake.nr_reads = 0;
	sample();
	assert_in_range(fake.nr_reads, 1024, 10000);
	assert_folded(WHOLE_STACK " 1\n");
}

static void a_task_that_cannot_be_read_keeps_its_pc(void **state)
{
	survey();
	swap(fake.runqueue, "rq", "curr", 8);
	sample();
	assert_folded("[unknown];driver_poll_[k] 1\n");
}

static void false_btf_leaves_the_kernel_its_names(void **state)
{
	struct symbol_match match;
	auto_free char *summary = NULL;

	memcpy(memmem(fake.ram + (fake.btf - FAKE_BASE), fake.btf_size, "vm_pgoff", 8), "x", 1);
	survey();
	assert_int_equal(analysis->kernel.state, LINUX_NAMED);
	require(linux_name(&analysis->kernel, fake_hint().virtual, &match));
	assert_string_equal(match.name, "entry");
	summary = fake_finish(analysis, profile_write_summary);
	assert_contains(summary, "its BTF lacks vm_area_struct.vm_pgoff");
	tear_down(state);

	fake_put(&fake, fake.btf, 0);
	survey();
	assert_contains(analysis->kernel.obstacle, "BTF is damaged");
}

static void the_names_of_a_guest_stay_text(void **state)
{
	uint64_t leader = swap(fake.task, "task_struct", "group_leader", fake.task);

	assert_int_not_equal(leader, fake.task);
	memcpy(fake.ram + (fake_member(&fake, fake.task, "task_struct", "comm") - FAKE_BASE),
	       "\033[2J;\n0123456789!", 16);
	swap(fake.task, "task_struct", "mm", 0);
	survey();
	sample();
	assert_folded("\\x1b[2J\\x3b\\x0a012345678;" KERNEL_STACK " 1\n");
}

static void a_point_is_named_by_its_thread_alone(void **state)
{
	const struct profile_sample point = { .mode = VMM_SAMPLE_MODE_USER };
	char name[PROFILE_MAX_NAME + 1];

	survey();
	analysis_count_point(analysis, point, FAKE_TID, FAKE_PROGRAM + 4);
	analysis_count_point(analysis, point, FAKE_TID + 1, FAKE_PROGRAM + 4);
	assert_string_equal(analysis_name_data(analysis, FAKE_TID, FAKE_STACK + 8, name),
			    "[stack]");
	assert_string_equal(analysis_name_data(analysis, FAKE_TID, FAKE_JIT, name), "[anon]");
	assert_string_equal(analysis_name_data(analysis, 0, fake.btf + 8, name), "__start_BTF+0x8");
	assert_null(analysis_name_data(analysis, FAKE_TID, 1 << 30, name));
	assert_folded("server;main 1\n[unknown];0x401004 1\n");
}

static void processes_without_end_take_bounded_memory(void **state)
{
	survey();
	for (uint64_t pid = 100; pid < 100 + 2 * MAX_PROCESSES; pid++) {
		swap(fake.task, "task_struct", "tgid", pid);
		sample();
	}
	assert_int_equal(analysis->processes.count, MAX_PROCESSES);
	assert_int_equal(analysis->files.all.count, 1);
	assert_null(processes_find(&analysis->processes, 100 + MAX_PROCESSES - 1));
	assert_non_null(processes_find(&analysis->processes, 100 + MAX_PROCESSES));
}

static void a_mapping_replaces_what_it_overlaps(void **state)
{
	struct process process = { 0 };
	uint64_t seed = 1;

	for (int i = 0; i < 20000; i++) {
		uint64_t start = random_below(&seed, i < 10000 ? 1000 : 1000000);
		struct code_mapping mapping = { start, start + 1 + random_below(&seed, 20),
						(uint64_t)i };

		process_map(&process, mapping);
		assert_int_equal(process_find(&process, mapping.end - 1)->offset, i);
	}
	assert_int_equal(process.count, CAPTURE_MAX_MAPPINGS);
	for (size_t i = 1; i < process.count; i++)
		assert_true(process.mappings[i - 1].end <= process.mappings[i].start);
	free(process.mappings);
}

/* Symbol N is "fn_N", 16 bytes after the last. The fifth name is long. */
static void kallsyms_is_found_in_every_layout(void **state)
{
	static struct fake_symbol symbols[600];
	const uint64_t address = FAKE_BASE + MiB;
	struct symtab symtab = { 0 };
	struct symbol_match match;

	for (size_t i = 0; i < ARRAY_SIZE(symbols); i++) {
		symbols[i].address = FAKE_BASE + 16 * i;
		sprintf(symbols[i].name, "T\1%0*zu", i == 5 ? 130 : 1, i);
	}
	for (unsigned int kind = 0; kind < 5; kind++) {
		size_t size;

		memset(fake.ram, 0, sizeof(fake.ram));
		size = 64 + fake_kallsyms(fake.ram + 64, address + 64, symbols, ARRAY_SIZE(symbols),
					  kind / 2, kind % 2);
		assert_null(symtab_read_kallsyms(&symtab, fake.ram, size, address));
		require(symtab_find(&symtab, FAKE_BASE + 16 * 513 + 15, &match));
		assert_string_equal(match.name, "fn_513");
		require(symtab_find(&symtab, FAKE_BASE + 16 * 5, &match));
		assert_int_equal(strlen(match.name), 133);
		symtab_free(&symtab);
		assert_non_null(symtab_read_kallsyms(&symtab, fake.ram, size - 2, address));
	}
}

static void orc_of_an_unknown_numbering_is_not_used(void **state)
{
	uint8_t entry[ORC_ENTRY_SIZE] = { 16, 0, 0xf0, 0xff, 0, 2 };
	const struct orc_table table = { .entries = entry, .count = 1 };

	for (unsigned int registers = 0; registers < 256; registers++) {
		struct orc_format format = { 3 };

		entry[4] = (uint8_t)registers;
		orc_recognise(&format, &table);
		assert_int_equal(format.bases != NULL, registers == 0x15 || registers == 0x83);
	}
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_sample_is_whole_wherever_the_members_are),
		TEST(mappings_are_listed_again_only_when_they_change),
		TEST(a_tree_that_is_a_cycle_costs_only_its_sample),
		TEST(a_path_or_a_list_of_modules_that_is_a_cycle_ends),
		TEST(a_task_that_cannot_be_read_keeps_its_pc),
		TEST(false_btf_leaves_the_kernel_its_names),
		TEST(the_names_of_a_guest_stay_text),
		TEST(a_point_is_named_by_its_thread_alone),
		TEST(processes_without_end_take_bounded_memory),
		TEST(a_mapping_replaces_what_it_overlaps),
		TEST(kallsyms_is_found_in_every_layout),
		TEST(orc_of_an_unknown_numbering_is_not_used),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
