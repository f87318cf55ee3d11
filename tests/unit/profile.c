// SPDX-License-Identifier: Apache-2.0
/* Counting samples in bounded memory, and finding their names. */
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "unit.h"
#include "vmm/cli/profile/recording_json.h"
#include "vmm/profiler/guest_kernel.h"
#include "vmm/profiler/recording_count.h"
#include "vmm/profiler/symbols.h"
#include "vmm/profiler/text.h"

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

static struct recording recording;
static struct symbols symbols;

static int set_up(void **state)
{
	recording_init(&recording);
	recording.hertz = 99;
	symbols_init(&symbols);
	return 0;
}

static int tear_down(void **state)
{
	recording_free(&recording);
	symbols_free(&symbols);
	return 0;
}

static struct error err;

/* These return NULL, or the message. */
static const char *read_bytes(const void *bytes, size_t size, struct symbol_file how)
{
	auto_close int fd = memfd_create("symbols", 0);

	require(write(fd, bytes, size) == (ssize_t)size);
	how.path = (char[]){ "map" };
	return symbols_read(&symbols, fd, how, &err) < 0 ? err.text : NULL;
}

static const char *read_symbols(const char *text, struct symbol_file how)
{
	return read_bytes(text, strlen(text), how);
}

static void assert_refused(const char *text, const char *cause)
{
	assert_contains(read_symbols(text, (struct symbol_file){ 0 }) ?: "accepted", cause);
}

static void add(const struct place *places, uint16_t depth, bool has_link)
{
	struct stack stack = { .depth = depth, .mode = places->kernel, .has_link = has_link };

	recording_add(&recording, &stack, places, 1);
}

static void add_kernel(uint64_t address)
{
	add(&(struct place){ address, .kernel = true }, 1, false);
}

static void assert_folded(const char *expected)
{
	char text[1024] = "";
	FILE *out = fmemopen(text, sizeof(text), "w");
	struct profile profile;

	symbols_name(&symbols, &recording);
	require(profile_build(&profile, &recording) && profile_write_folded(&profile, out));
	fclose(out);
	profile_free(&profile);
	assert_string_equal(text, expected);
}

static void add_kernel_samples(uint64_t slide)
{
	recording.banners = (struct banners){ { LINKED + 0x1234, 0xffffffff82000040 + slide }, 2 };
	add_kernel(LINKED + slide + 0xff);
	add_kernel(LINKED + slide + 0x100);
	add_kernel(LINKED + slide + 0x1ff);
	add_kernel(0xffffffffc0000010 + slide);
}

static void kallsyms_of_this_boot_names_modules(void **state)
{
	assert_null(read_symbols(MAP, (struct symbol_file){ 0 }));
	add_kernel_samples(0);
	add_kernel(LINKED + 0x200);
	assert_folded("[kernel];startup 1\n[kernel];helper 2\n[kernel];probe 1\n"
		      "[kernel];0xffffffff81000200 1\n");
}

static void the_banner_gives_the_kaslr_offset(void **state)
{
	assert_null(read_symbols(MAP, (struct symbol_file){ 0 }));
	add_kernel_samples(SLIDE);
	assert_folded("[kernel];startup 1\n[kernel];helper 2\n[kernel];0xffffffffc1e00010 1\n");
}

static void the_map_of_another_kernel_names_nothing_unless_told_to(void **state)
{
	assert_null(read_symbols(MAP, (struct symbol_file){ 0 }));
	recording.banners = (struct banners){ { 0xffffffff82000080 }, 1 };
	add_kernel(LINKED + 0x100);
	assert_folded("[kernel];0xffffffff81000100 1\n");
	assert_null(read_symbols(MAP, (struct symbol_file){ .has_offset = true, .offset = 0x100 }));
	assert_folded("[kernel];startup 1\n");
}

static void a_map_reads_as_people_save_it(void **state)
{
	assert_null(read_symbols("\xef\xbb\xbf"
				 "0x1000 T first  \r\n\r\n# cat /proc/kallsyms\n"
				 "         U undefined\n  2000\tt\tstd::f(int, char [3])\r"
				 "3000 t last    [driver]",
				 (struct symbol_file){ 0 }));
	for (uint64_t address = 0x1000; address <= 0x3000; address += 0x1000)
		add_kernel(address);
	assert_folded("[kernel];first 1\n[kernel];std::f(int, char [3]) 1\n[kernel];last 1\n");
}

static void useless_maps_are_explained(void **state)
{
	const struct symbol_file how = { 0 };

	assert_contains(read_symbols("ffffffffffffffff B The real System.map is in the "
				     "linux-image-<version>-dbg package\n",
				     how),
			"stub");
	assert_contains(read_symbols("0000000000000000 T _stext\n", how), "kptr_restrict");
	assert_contains(read_symbols("", how), "no functions");
	assert_contains(read_bytes("MZ\0", 4, how), "neither ELF nor");
	assert_int_equal(symbols_add(&symbols, "/dev/null,offset=up", &err), -EINVAL);
	assert_contains(err.text, "hexadecimal");
}

static void the_sizes_and_places_that_nm_adds_are_understood(void **state)
{
	assert_null(read_symbols("00001000 00000010 T sized\t/src/a.c:3\n00002000 t label\n",
				 (struct symbol_file){ 0 }));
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
		if (size != whole && !read_bytes(MAP, size, (struct symbol_file){ 0 }))
			fail_msg("the first %zu bytes pass for a whole file", size);
	}
	assert_refused("1000 T first\n2000 T sec", "line 2, its last, has no end");
	assert_refused("3000 T a\n1000 T b\n2000 D c", "has no end");
	assert_refused("1000 T _stext\n2000 T second\n", "cut short");
	assert_null(read_symbols("1000 T _stext\n2000 T _einittext\n3000 B _end",
				 (struct symbol_file){ 0 }));
	assert_null(read_symbols("1000 T first\n/ # ", (struct symbol_file){ 0 }));
}

static void a_program_that_is_cut_short_is_not_called_stripped(void **state)
{
	auto_unload struct file_data self = { 0 };

	require(file_load(&self, "/proc/self/exe", GiB, &err) == 0);
	assert_contains(read_bytes(self.bytes, 20, (struct symbol_file){ 0 }), "cut short");
	assert_contains(read_bytes(self.bytes, self.size - 1, (struct symbol_file){ 0 }),
			"cut short");
}

/* What the recorder makes of this process's own code, had it been loaded at another address. */
static struct place place_of(const void *code, uint64_t moved_by)
{
	uintptr_t address = (uintptr_t)code;
	uint8_t block[CODE_BLOCK_SIZE];

	memcpy(block, (const void *)(address - address % CODE_BLOCK_SIZE), sizeof(block));
	return (struct place){ address + moved_by, code_hash(block, address) };
}

static void programs_and_their_libraries_are_found_by_their_code(void **state)
{
	const void *library = dlsym(RTLD_DEFAULT, "elf_version");

	symbols_add_command(&symbols, (const char *[]){ "no such word;/proc/self/exe -v", NULL });
	for (uint64_t moved_by = 0; moved_by < 3 << 20; moved_by += 1 << 20)
		add((struct place[]){ place_of(library, moved_by), place_of(set_up, moved_by) }, 2,
		    false);
	add(&(struct place){ (uintptr_t)0x1000, .code = 1 }, 1, false);
	assert_int_equal(recording.stacks.count, 2);
	assert_folded("[user];set_up;elf_version 3\n[user];0x1000 1\n");
}

static void a_link_counts_only_from_another_function(void **state)
{
	assert_null(read_symbols("1000 T leaf\n2000 T caller\n3000 T main\n",
				 (struct symbol_file){ 0 }));
	for (uint64_t link = 0x800; link < 0x3000; link += 0x1000)
		add((struct place[]){ { 0x1000, .kernel = true },
				      { link, .kernel = true },
				      { 0x3000, .kernel = true } },
		    3, true);
	assert_folded("[kernel];main;leaf 2\n[kernel];main;caller;leaf 1\n");
}

#define NR_SYMBOLS 600

struct image {
	uint8_t bytes[16384];
	size_t size;
};

static void put(struct image *image, size_t size, uint64_t value)
{
	memcpy(image->bytes + image->size, &value, size);
	image->size += size;
}

static void align(struct image *image)
{
	image->size += -image->size % 8;
}

static void put_offsets(struct image *image, bool absolute_percpu)
{
	for (uint32_t i = 0; i < NR_SYMBOLS; i++)
		put(image, 4, absolute_percpu && i ? ~(i * 16) : i * 16);
	put(image, 8, LINKED + SLIDE);
}

/* Symbol N is "fn_N", 16 bytes after the last. Token 1 is "fn_", and the fifth name is long. */
static void build_kallsyms(struct image *image, bool old_order, bool absolute_percpu)
{
	size_t markers[3], index[256], start;

	*image = (struct image){ .size = 64 };
	if (old_order)
		put_offsets(image, absolute_percpu);
	put(image, 8, NR_SYMBOLS);
	start = image->size;
	for (size_t i = 0; i < NR_SYMBOLS; i++) {
		size_t lead = i == 5 ? 2 : 1;
		int length = sprintf((char *)image->bytes + image->size + lead, "T\1%0*zu",
				     i == 5 ? 130 : 1, i);

		if (i % 256 == 0)
			markers[i / 256] = image->size - start;
		put(image, lead, (size_t)length | (i == 5 ? 0x100 : 0));
		image->size += (size_t)length;
	}
	align(image);
	for (size_t i = 0; i < 3; i++)
		put(image, 4, markers[i]);
	image->size += old_order ? 3 * NR_SYMBOLS : 0;
	align(image);
	start = image->size;
	for (size_t i = 0; i < 256; i++) {
		index[i] = image->size - start;
		put(image, i < 2 ? 4 : 2, i < 2 ? 0x5f6e66 : i);
	}
	align(image);
	for (size_t i = 0; i < 256; i++)
		put(image, 2, index[i]);
	if (!old_order)
		put_offsets(image, absolute_percpu);
}

static void kallsyms_is_found_in_an_image(void **state)
{
	struct symtab symtab = { 0 };
	struct function function;
	struct image image;

	for (int kind = 0; kind < 4; kind++) {
		build_kallsyms(&image, kind & 1, kind & 2);
		assert_null(symtab_read_kallsyms(&symtab, image.bytes, image.size));
		require(symtab_find(&symtab, LINKED + SLIDE + 16 * 513 + 15, &function));
		assert_string_equal(function.name, "fn_513");
		require(symtab_find(&symtab, LINKED + SLIDE + 16 * 5, &function));
		assert_int_equal(strlen(function.name), 133);
		symtab_free(&symtab);
		assert_non_null(symtab_read_kallsyms(&symtab, image.bytes, image.size - 2));
	}
}

static void modules_do_not_win_the_vote_for_the_image(void **state)
{
	struct kernel_votes votes = { 0 };

	for (uint64_t i = 0; i < 100; i++) {
		kernel_vote(&votes, 0xffffffffc0000000, 0x5003000);
		kernel_vote(&votes, 0xffffffffc0000000, i << 21);
		kernel_vote(&votes, 0x100000, 0x100000);
		if (i % 2)
			kernel_vote(&votes, LINKED + 1000 - i, 0x40000000 + 1000 - i);
	}
	assert_int_equal(kernel_elect(&votes).virtual, LINKED + 901);
	assert_int_equal(kernel_elect(&votes).physical, 0x40000000 + 901);
}

static void memory_is_bounded_and_no_sample_is_lost(void **state)
{
	struct place places[STACK_MAX_DEPTH] = { 0 };
	struct profile profile;
	uint64_t seed = 1;

	recording.max_bytes = 1 << 20;
	for (int sample = 0; sample < 20000; sample++) {
		for (size_t i = 0; i < 20; i++)
			places[i].address = random_next(&seed);
		add(places, 20, false);
	}
	assert_in_range(table_bytes(&recording.places) + table_bytes(&recording.stacks), 1 << 20,
			5 << 18);
	assert_in_range(recording.shortened, 19000, 19900);
	require(profile_build(&profile, &recording));
	assert_int_equal(profile.samples[VMM_SAMPLE_MODE_USER], 20000);
	profile_free(&profile);
}

static void the_timeline_widens_and_keeps_its_totals(void **state)
{
	struct timeline *timeline = &recording.timeline;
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

static void batches_of_json_add_up(void **state)
{
	auto_json json_object *json = NULL;

	assert_null(read_symbols(MAP, (struct symbol_file){ 0 }));
	add_kernel_samples(SLIDE);
	symbols_name(&symbols, &recording);
	json = recording_to_json(&recording);
	tear_down(state);
	set_up(state);
	require(recording_add_json(&recording, json) && recording_add_json(&recording, json));
	assert_folded("[kernel];startup 2\n[kernel];helper 4\n[kernel];0xffffffffc1e00010 2\n");
	json_set(json, "places", json_object_new_array());
	assert_false(recording_add_json(&recording, json));
}

static void names_stay_text(void **state)
{
	assert_string_equal(as_text("größe<T>(\"a\") 日本").text, "größe<T>(\"a\") 日本");
	assert_string_equal(as_text("a;b\n\033[2J\x7f").text, "a\\x3bb\\x0a\\x1b[2J\\x7f");
	assert_string_equal(as_text("\xc2\x9b").text, "\\xc2\\x9b");	      /* CSI */
	assert_string_equal(as_text("\xe2\x80\xa8").text, "\\xe2\\x80\\xa8"); /* a line separator */
	assert_string_equal(as_text("\xc0\xbc\xff\xe6\x97").text, "\\xc0\\xbc\\xff\\xe6\\x97");
	assert_string_equal(as_short_text("größe", 3).text, "gr");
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
		TEST(programs_and_their_libraries_are_found_by_their_code),
		TEST(a_link_counts_only_from_another_function),
		TEST(kallsyms_is_found_in_an_image),
		TEST(modules_do_not_win_the_vote_for_the_image),
		TEST(memory_is_bounded_and_no_sample_is_lost),
		TEST(the_timeline_widens_and_keeps_its_totals),
		TEST(batches_of_json_add_up),
		TEST(names_stay_text),
		TEST(the_library_refuses_what_it_cannot_honour),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
