// SPDX-License-Identifier: Apache-2.0
/* Names for a guest that is not understood: from lists of symbols, and by a program's code. */
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "fake_linux.h"
#include "unit.h"

#define LINKED UINT64_C(0xffffffff81000000)
#define SLIDE  UINT64_C(0x1e00000)

#define MAP                                 \
	"ffffffff81000000 T _stext\n"       \
	"ffffffff81000000 T startup\n"      \
	"ffffffff81000100 t helper\n"       \
	"ffffffff81000200 D data\n"         \
	"ffffffff82000040 D linux_banner\n" \
	"ffffffff83000000 T _einittext\n"   \
	"ffffffffc0000000 t probe\t[driver]\n"

static struct analysis *analysis;

static int set_up(void **state)
{
	analysis = fake_analysis(NULL);
	return 0;
}

static int tear_down(void **state)
{
	analysis_free(analysis);
	return 0;
}

static struct error err;

/* These return NULL, or the message. */
static const char *read_bytes(const void *bytes, size_t size, struct place how)
{
	auto_close int fd = memfd_create("symbols", 0);

	require(write(fd, bytes, size) == (ssize_t)size);
	how.name = (char[]){ "map" };
	how.fd = fd;
	return symbols_read(&analysis->symbols, &how, NO_PLACE, &err) < 0 ? err.text : NULL;
}

static const char *read_symbols(const char *text, struct place how)
{
	return read_bytes(text, strlen(text), how);
}

static void assert_refused(const char *text, const char *cause)
{
	assert_contains(read_symbols(text, (struct place){ 0 }) ?: "accepted", cause);
}

static void add(enum vmm_sample_mode mode, const struct chain_entry *chain, size_t depth,
		uint64_t link)
{
	const struct sample_record sample = { .mode = (uint8_t)mode, .link = { link } };
	struct buffer batch = { 0 };

	record_add(&batch, RECORD_CHAIN, chain, depth * sizeof(*chain));
	record_add(&batch, RECORD_SAMPLE, &sample, sizeof(sample));
	analysis_count(analysis, &batch);
	buffer_free(&batch);
}

static void add_kernel(uint64_t address)
{
	add(VMM_SAMPLE_MODE_KERNEL, &(struct chain_entry){ address }, 1, 0);
}

static void assert_folded(const char *expected)
{
	auto_free char *text = fake_finish(analysis, profile_write_folded);

	assert_string_equal(text, expected);
}

static void add_kernel_samples(uint64_t slide)
{
	analysis->kernel.banners =
		(struct banners){ { LINKED + 0x1234, 0xffffffff82000040 + slide }, 2 };
	add_kernel(LINKED + slide + 0xff);
	add_kernel(LINKED + slide + 0x100);
	add_kernel(LINKED + slide + 0x1ff);
	add_kernel(0xffffffffc0000010 + slide);
}

static void kallsyms_of_this_boot_names_modules(void **state)
{
	assert_null(read_symbols(MAP, (struct place){ 0 }));
	add_kernel_samples(0);
	add_kernel(LINKED + 0x200);
	assert_folded("[kernel];startup 1\n[kernel];helper 2\n[kernel];probe 1\n"
		      "[kernel];0xffffffff81000200 1\n");
}

static void the_banner_gives_the_kaslr_offset(void **state)
{
	assert_null(read_symbols(MAP, (struct place){ 0 }));
	add_kernel_samples(SLIDE);
	assert_folded("[kernel];startup 1\n[kernel];helper 2\n[kernel];0xffffffffc1e00010 1\n");
}

static void the_map_of_another_kernel_names_nothing_unless_told_to(void **state)
{
	assert_null(read_symbols(MAP, (struct place){ 0 }));
	analysis->kernel.banners = (struct banners){ { 0xffffffff82000080 }, 1 };
	add_kernel(LINKED + 0x100);
	assert_folded("[kernel];0xffffffff81000100 1\n");
	tear_down(state);
	set_up(state);
	assert_null(read_symbols(MAP, (struct place){ .has_offset = true, .offset = 0x100 }));
	add_kernel(LINKED + 0x100);
	assert_folded("[kernel];startup 1\n");
}

static void a_map_reads_as_people_save_it(void **state)
{
	assert_null(read_symbols("\xef\xbb\xbf"
				 "0x1000 T first  \r\n\r\n# cat /proc/kallsyms\n"
				 "         U undefined\n  2000\tt\tstd::f(int, char [3])\r"
				 "3000 t last    [driver]",
				 (struct place){ 0 }));
	for (uint64_t address = 0x1000; address <= 0x3000; address += 0x1000)
		add_kernel(address);
	assert_folded("[kernel];first 1\n[kernel];std::f(int, char [3]) 1\n[kernel];last 1\n");
}

static void useless_maps_are_explained(void **state)
{
	const struct place how = { 0 };

	assert_contains(read_symbols("ffffffffffffffff B The real System.map is in the "
				     "linux-image-<version>-dbg package\n",
				     how),
			"stub");
	assert_contains(read_symbols("0000000000000000 T _stext\n", how), "kptr_restrict");
	assert_contains(read_symbols("", how), "no functions");
	assert_contains(read_bytes("MZ\0", 4, how), "neither ELF nor");
	assert_int_equal(places_add(&(struct places){ 0 }, "/dev/null,offset=up", &err), -EINVAL);
	assert_contains(err.text, "hexadecimal");
}

static void the_sizes_and_places_that_nm_adds_are_understood(void **state)
{
	assert_null(read_symbols("00001000 00000010 T sized\t/src/a.c:3\n00002000 t label\n",
				 (struct place){ 0 }));
	add_kernel(0x100f);
	add_kernel(0x1010);
	add_kernel(0x2010);
	assert_folded("[kernel];sized 1\n[kernel];0x1010 1\n[kernel];label 1\n");
}

static void other_columns_are_refused(void **state)
{
	char decimal[1024] = "";

	assert_refused("00001000 T a\n00002000 1f T b\n", "line 2 is not ADDRESS TYPE NAME");
	assert_refused("00001000 T a\n1.2E+15 T b\n", "line 2 is not");
	assert_refused("00001000,T,a\n", "line 1 is not");
	assert_refused("     1\t00001000 T a\n", "line 1 and most others are not");
	assert_refused("main T 1000 10\nadd T 2000 10\n",
		       "line 2 and most others have more columns");
	assert_refused("00001000 g     F .text\t00000010 main\n"
		       "00002000 l     F .text\t00000010 helper\n"
		       "00003000  w      .data\t00000000 data_start\n",
		       "more columns");
	assert_refused("00001000 T a 16\n00002000 T b 32\n", "more columns");
	for (int i = 0; i < 40; i++)
		sprintf(strchr(decimal, '\0'), "%016d T f\n", 4096 + 16 * i);
	assert_refused(decimal, "not hexadecimal");
}

static void a_map_that_is_cut_anywhere_is_refused(void **state)
{
	size_t whole = (size_t)(strstr(MAP, "ffffffffc") - MAP);

	for (size_t size = 0; size < strlen(MAP) - 1; size++) {
		/* Between the kernel and its modules, nothing shows that more was to come. */
		if (size != whole && !read_bytes(MAP, size, (struct place){ 0 }))
			fail_msg("the first %zu bytes pass for a whole file", size);
	}
	assert_refused("1000 T first\n2000 T sec", "line 2, its last, has no end");
	assert_refused("3000 T a\n1000 T b\n2000 D c", "has no end");
	assert_refused("1000 T _stext\n2000 T second\n", "cut short");
	assert_null(
		read_symbols("1000 T _stext\n2000 T _einittext\n3000 B _end", (struct place){ 0 }));
	assert_null(read_symbols("1000 T first\n/ # ", (struct place){ 0 }));
}

static void a_program_that_is_cut_short_is_not_called_stripped(void **state)
{
	auto_unload struct file_data self = { 0 };

	require(file_load(&self, "/proc/self/exe", GiB, &err) == 0);
	assert_contains(read_bytes(self.bytes, 20, (struct place){ 0 }), "cut short");
	assert_contains(read_bytes(self.bytes, self.size - 1, (struct place){ 0 }), "cut short");
}

static void a_link_counts_only_from_another_function(void **state)
{
	assert_null(read_symbols("1000 T leaf\n2000 T caller\n3000 T main\n", (struct place){ 0 }));
	for (uint64_t link = 0x800; link < 0x3000; link += 0x1000)
		add(VMM_SAMPLE_MODE_KERNEL, (struct chain_entry[]){ { 0x1000 }, { 0x3000 } }, 2,
		    link);
	assert_folded("[kernel];main;leaf 2\n[kernel];main;caller;leaf 1\n");
}

static void a_jits_map_reads_as_people_save_it(void **state)
{
	static const char text[] =
		"\xef\xbb\xbf"
		"0x1000 0x10 first one\r\nnothing\r\n2000\t10\tsecond\r\n3000 10 cu";
	auto_close int fd = memfd_create("map", 0);
	struct symbol_match match;

	assert_int_equal(jits_read(&analysis->jits, 6, fd, 0, &err), -EINVAL);
	require(write(fd, text, strlen(text)) > 0 &&
		jits_read(&analysis->jits, 7, fd, 0, &err) == 0);
	require(jits_name(&analysis->jits, 7, 0x100f, &match));
	assert_string_equal(match.name, "first one");
	assert_true(jits_name(&analysis->jits, 7, 0x2000, &match));
	assert_false(jits_name(&analysis->jits, 7, 0x1010, &match) ||
		     jits_name(&analysis->jits, 7, 0x3000, &match) ||
		     jits_name(&analysis->jits, 8, 0x1000, &match));
}

static void the_timeline_widens_and_keeps_its_totals(void **state)
{
	struct timeline *timeline = &analysis->profile.timeline;
	uint64_t slides = 0;

	for (uint64_t second = 0; second < 100000; second++) {
		timeline_advance(timeline, second * NS_PER_SEC);
		timeline_count(timeline, TRACK_SLIDES);
		timeline_set_pinned(timeline, second == 50000 ? 9 : 1);
	}
	assert_in_range(timeline->length, TIMELINE_INTERVALS / 2, TIMELINE_INTERVALS);
	for (size_t i = 0; i < timeline->length; i++) {
		bool has_peak = i == 50000 * NS_PER_SEC / timeline->interval_ns;

		slides += timeline->tracks[TRACK_SLIDES][i];
		assert_int_equal(timeline->tracks[TRACK_PINNED_BYTES][i], has_peak ? 9 : 1);
	}
	assert_int_equal(slides, 100000);
}

static void ignore(void *opaque, const struct vmm_sample *sample)
{
}

static void the_library_refuses_what_it_cannot_honour(void **state)
{
	struct vmm *vm;

	require(vmm_create(&vm) == 0);
	assert_int_equal(vmm_set_sample_frequency(vm, 99), -ENOENT);
	assert_int_equal(vmm_set_option(vm, "profile", "p"), -ENOENT);
	assert_int_equal(vmm_set_sample_callback(vm, ignore, NULL), 0);
	assert_int_equal(vmm_set_sample_frequency(vm, VMM_SAMPLE_MAX_HERTZ + 1), -ERANGE);
	assert_int_equal(vmm_set_sample_frequency(vm, VMM_SAMPLE_MAX_HERTZ), 0);
	vmm_destroy(vm);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(kallsyms_of_this_boot_names_modules),
		TEST(the_banner_gives_the_kaslr_offset),
		TEST(the_map_of_another_kernel_names_nothing_unless_told_to),
		TEST(a_map_reads_as_people_save_it),
		TEST(useless_maps_are_explained),
		TEST(the_sizes_and_places_that_nm_adds_are_understood),
		TEST(other_columns_are_refused),
		TEST(a_map_that_is_cut_anywhere_is_refused),
		TEST(a_program_that_is_cut_short_is_not_called_stripped),
		TEST(a_link_counts_only_from_another_function),
		TEST(a_jits_map_reads_as_people_save_it),
		TEST(the_timeline_widens_and_keeps_its_totals),
		TEST(the_library_refuses_what_it_cannot_honour),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
