// SPDX-License-Identifier: Apache-2.0
/* Finding a program's files, unwinding by them and naming. This process stands in for the guest. */
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/helper.h"
#include "unit.h"
#include "vmm/profiler/analysis.h"
#include "vmm/profiler/confine.h"
#include "vmm/profiler/demangle.h"
#include "vmm/profiler/unwind_program.h"

#ifndef LIBRARY
#define LIBRARY "libprofiled.so"
#endif

static char directory[32];
static struct places places;
static struct helper opener;
static int sockets[2];
static struct analysis *analysis;
static struct error err;

/* The guest's page cache has one file, with the pages whose bits are set. */
static struct file_data cached;
static uint64_t cached_pages;

static bool read_cached(void *opaque, uint64_t cache, uint64_t offset, void *to, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((uint8_t *)to)[i] =
			offset + i < cached.size && (cached_pages >> (offset + i) / 4096 % 64 & 1) ?
				cached.bytes[offset + i] :
				0;
	return cached_pages;
}

static void shell(const char *command)
{
	char line[PATH_MAX];

	snprintf(line, sizeof(line), "set -e; LIBRARY='%s'; %s", LIBRARY, command);
	require(system(line) == 0); /* NOLINT(cert-env33-c) */
}

static int set_up(void **state)
{
	strcpy(directory, "/tmp/vmm-names-XXXXXX");
	require(mkdtemp(directory) && chdir(directory) == 0);
	shell("mkdir -p root/lib; cp $LIBRARY full; objcopy --only-keep-debug full debug;"
	      "objcopy --strip-all full root/lib/stripped");
	setenv("DEBUGINFOD_URLS", "", 1);
	cached_pages = 0;
	return 0;
}

static void stop(void)
{
	helper_stop(&opener);
	if (analysis)
		close(sockets[0]);
	analysis_free(analysis);
	analysis = NULL;
	places_free(&places);
	file_unload(&cached);
	cached = (struct file_data){ 0 };
}

static int tear_down(void **state)
{
	stop();
	shell("rm -r \"$PWD\"");
	return chdir("/");
}

static int serve(const void *unused)
{
	opener_serve(sockets[1], &places);
	return 0;
}

/* @symbols and @root may be NULL. */
static void start(const char *symbols, const char *root)
{
	int kept[3];

	require(!symbols || places_add(&places, symbols, &err) == 0);
	if (root)
		places_add_tree(&places, "/", root);
	require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) == 0);
	kept[0] = sockets[1];
	kept[2] = places.has_gate ? places.gate : -1;
	kept[1] = symbols ? places.all[0].fd : -1;
	require(helper_start(&opener,
			     &(struct helper_command){ "opener", (const char *[]){ "opener", NULL },
						       .main = serve, .kept = kept, .nr_kept = 3 },
			     &err) == 0);
	close(sockets[1]);
	require(analysis_create(&analysis,
				&(struct analysis_inputs){
					.reader = { read_cached }, sockets[0], &places, true },
				&err) == 0);
	analysis->profile.hertz = 99;
}

static uint64_t offset_of(const char *function)
{
	struct object object = { 0 };
	uint64_t address;

	require(object_add(&object, (struct elf_file){ .fd = open("full", O_RDONLY) }));
	address = symtab_address(&object.symtab, function);
	object_free(&object);
	return address; /* which is its offset in the file, too */
}

/* The frame at @into in @function, for a guest that has the host's @file at @path. */
static struct profile_frame name(const char *file, const char *path, const char *function,
				 uint64_t into)
{
	const uint64_t base = 0x7f0000000000;
	struct mapping_record record = { base, base + MiB, .cache = 1, .kind = MAPPING_FILE };
	struct process *process =
		processes_enter(&analysis->processes, &(struct process_record){ 1 });

	file_unload(&cached);
	require(file_load(&cached, file, GiB, &err) == 0);
	record.file_size = cached.size;
	build_id_read(&record.id, cached.bytes, cached.size);
	snprintf(record.path, sizeof(record.path), "%s", path);
	process_map(process, (struct code_mapping){ record.start, record.end, 0,
						    guest_files_add(&analysis->files, &record) });
	analysis->list.depth = 0;
	frames_add_program(analysis, process, base + offset_of(function) + into, 0);
	return analysis->list.frames[0];
}

static struct profile_frame name_hidden(void)
{
	return name("root/lib/stripped", "/lib/stripped", "hidden", 1);
}

static void a_stripped_file_keeps_a_functions_samples_together(void **state)
{
	struct profile_frame frame;

	start(NULL, "root");
	assert_string_equal(name("root/lib/stripped", "/lib/stripped", "exported", 1).function,
			    "exported");
	frame = name_hidden();
	assert_null(frame.function);
	assert_int_equal(frame.function_start, frame.address - 1);
	assert_contains(frame.mapping->host_path, "/root/lib/stripped");
}

static void the_package_to_install_comes_from_dpkg(void **state)
{
	shell("mkdir -p root/var/lib/dpkg/info; echo /usr/lib/stripped >root/var/lib/dpkg/info/libs1:arm64.list");
	start(NULL, "root");
	assert_string_equal(name_hidden().mapping->package, "libs1-dbgsym");
}

static void a_debug_file_gives_names_and_lines_wherever_it_is(void **state)
{
	static const char *const arguments[] = { "debug", ".", NULL };

	for (size_t i = 0; i < ARRAY_SIZE(arguments); i++) {
		struct profile_frame frame;

		if (!arguments[i])
			shell("id=$(readelf -n debug 2>&1 | sed -n 's/.*Build ID: \\(..\\)/\\1\\//p');"
			      "install -D debug root/usr/lib/debug/.build-id/$id.debug");
		start(arguments[i], "root");
		frame = name_hidden();
		assert_string_equal(frame.function, "hidden");
		assert_contains(frame.source_file, "profiled/library.c");
		assert_in_range(frame.line, 5, 8);
		assert_true(!arguments[i] || analysis->used_places[0]);
		stop();
	}
}

static void lines_come_from_compressed_strings_but_not_from_unterminated_ones(void **state)
{
	static const struct {
		const char *command;
		bool has_lines;
	} cases[] = {
		{ "objcopy --compress-debug-sections=zlib debug changed", true },
		{ "objcopy --compress-debug-sections=zlib-gnu debug changed", true },
		{ "objcopy --dump-section .debug_str=strings debug changed; printf x >>strings;"
		  "objcopy --update-section .debug_str=strings changed",
		  false },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct profile_frame frame;

		shell(cases[i].command);
		start("changed", "root");
		frame = name_hidden();
		assert_string_equal(frame.function, "hidden");
		assert_int_equal(frame.line != 0, cases[i].has_lines);
		stop();
	}
}

static void debuginfod_is_asked_only_if_it_is_named(void **state)
{
	char server[64];

	if (!dlopen("libdebuginfod.so.1", RTLD_LAZY)) {
		print_message("there is no libdebuginfod1\n");
		skip();
	}
	shell("install -D debug buildid/$(readelf -n debug 2>&1 | sed -n 's/.*Build ID: //p')/debuginfo");
	setenv("DEBUGINFOD_CACHE_PATH", "cache", 1);
	snprintf(server, sizeof(server), "file://%s", directory);
	for (int is_named = 0; is_named < 2; is_named++) {
		struct profile_frame frame;

		setenv("DEBUGINFOD_URLS", is_named ? server : "", 1);
		start(NULL, "root");
		frame = name_hidden();
		frames_name_late(analysis, &frame);
		assert_string_equal(frame.function ?: "", is_named ? "hidden" : "");
		assert_int_equal(access("cache", F_OK) == 0, is_named);
		stop();
	}
}

static void a_file_of_another_build_gives_no_name_and_says_so(void **state)
{
	shell("objcopy --remove-section=.note.gnu.build-id full root/lib/other");
	start("root/lib/other", "root");
	assert_null(name("root/lib/stripped", "/lib/other", "exported", 1).function);
	profile_add(&analysis->profile, &(struct profile_sample){ 0 });
	analysis_finish(analysis);
	assert_contains(analysis->profile.notes, "--symbols root/lib/other gave no name");
}

static void without_a_build_id_a_file_is_known_by_its_code(void **state)
{
	shell("objcopy --remove-section=.note.gnu.build-id full plain; objcopy --strip-all plain guest");
	cached_pages = UINT64_MAX;
	for (int is_changed = 0; is_changed < 2; is_changed++) {
		auto_close int fd = open("guest", O_RDWR);

		require(!is_changed || pwrite(fd, "?", 1, (off_t)offset_of("exported")) == 1);
		start("plain", NULL);
		assert_string_equal(name("guest", "/guest", "hidden", 1).function ?: "",
				    is_changed ? "" : "hidden");
		stop();
	}
}

static void a_file_that_the_host_lacks_is_read_from_the_guest(void **state)
{
	cached_pages = UINT64_MAX;
	start(NULL, NULL);
	assert_string_equal(name("full", "/tmp/a.out", "hidden", 1).function, "hidden");
	assert_null(analysis->list.frames[0].mapping->host_path);
}

/* What a vCPU makes of this process's own code, had it been loaded at another address. */
static struct profile_frame name_by_code(const void *code)
{
	uintptr_t address = (uintptr_t)code;
	uint8_t block[CODE_BLOCK_SIZE];

	memcpy(block, (const void *)align_down(address, sizeof(block)), sizeof(block));
	analysis->list.depth = 0;
	frames_add_by_code(analysis,
			   (struct chain_entry){ address + MiB, code_hash(block, address) });
	return analysis->list.frames[0];
}

static void a_command_is_guessed_and_known_by_its_code_only_within_a_tree(void **state)
{
	char script[PATH_MAX];

	snprintf(script, sizeof(script), "echo \"#!$(readlink /proc/%d/exe) -v\" >script",
		 getpid());
	shell(script);
	for (int has_host = 0; has_host < 2; has_host++) {
		places.command = (const char *[]){ "no such word;./script", NULL };
		places.directory = directory;
		start(NULL, has_host ? "/" : "root");
		assert_string_equal(name_by_code(set_up).function ?: "", has_host ? "set_up" : "");
		assert_string_equal(name_by_code(dlsym(RTLD_DEFAULT, "elf_version")).function ?: "",
				    has_host ? "elf_version" : "");
		stop();
	}
}

static bool can_open(const char *path)
{
	struct opener_request request = { OPEN_MATCH };
	struct opener_answer answer;
	auto_close int fd = -1;

	snprintf(request.path, sizeof(request.path), "%s", path);
	fd = opener_ask(sockets[0], &request, &answer);
	return fd >= 0;
}

static void a_guests_path_opens_only_elf_files_inside_its_tree(void **state)
{
	shell("ln -s ../full root/up; ln -s $PWD/full root/out; ln -s /lib/stripped root/in;"
	      "mkfifo root/pipe; seq 100 >root/text; cmp root/up full; cmp root/out full");
	start(NULL, "root");
	assert_true(can_open("/lib/stripped") && can_open("/in"));
	assert_false(can_open("/../full") || can_open("../full") || can_open("/up") ||
		     can_open("/out") || can_open("/pipe") || can_open("/text"));
	stop();
	start(NULL, NULL);
	assert_false(can_open(LIBRARY));
	stop();
	places = (struct places){ .has_gate = true, .gate = event_create(&err) };
	start(NULL, "/");
	assert_false(can_open(LIBRARY));
	event_signal(places.gate);
	assert_true(can_open(LIBRARY));
}

/* Returns a bit for each thing that it could do. */
static int try_things(const void *is_confined)
{
	int pair[2];

	if (is_confined && confine(NULL, NULL, &err) < 0)
		return 255;
	return (open("full", O_RDONLY) >= 0) |
	       (socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0) << 1 |
	       (mmap(NULL, 1, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED) << 2 |
	       (kill(getpid(), 0) == 0) << 3 | (mkdir("new", 0700) == 0) << 4;
}

static void a_confined_process_reaches_nothing(void **state)
{
	for (int is_confined = 1; is_confined >= 0; is_confined--) {
		require(helper_start(&opener,
				     &(struct helper_command){ "it", (const char *[]){ "it", NULL },
							       .opaque = is_confined ? "" : NULL,
							       .main = try_things },
				     &err) == 0);
		require(helper_wait(&opener, 60000));
		helper_explain(&opener, &err);
		assert_string_equal(err.text, is_confined ? "it exited with status 0" :
							    "it exited with status 31");
		helper_stop(&opener);
	}
}

static int map_file(struct dl_phdr_info *info, size_t size, void *process)
{
	struct mapping_record record = { .kind = MAPPING_FILE };
	char path[PATH_MAX];
	auto_close int fd = -1;

	if (!realpath(*info->dlpi_name ? info->dlpi_name : "/proc/self/exe", path))
		return 0;
	fd = open(path, O_RDONLY);
	build_id_of_file(&record.id, fd);
	snprintf(record.path, sizeof(record.path), "%.1000s", path);
	for (const ElfW(Phdr) *at = info->dlpi_phdr; at < info->dlpi_phdr + info->dlpi_phnum;
	     at++) {
		if (at->p_type == PT_LOAD && (at->p_flags & PF_X))
			process_map(process, (struct code_mapping){
						     info->dlpi_addr + at->p_vaddr,
						     info->dlpi_addr + at->p_vaddr + at->p_memsz,
						     at->p_offset,
						     guest_files_add(&analysis->files, &record) });
	}
	return 0;
}

__attribute__((no_sanitize("address"))) static bool read_own(const void *bottom, uint64_t address,
							     uint64_t *word)
{
	if (address - (uintptr_t)bottom > MiB)
		return false;
	*word = *(const uint64_t *)address;
	return true;
}

static char own_stack[8192];

/* Its caller's frame is stable while it runs, and is where the unwinding starts. */
__attribute__((noinline)) static void unwind_caller(void)
{
	struct process *process =
		processes_enter(&analysis->processes, &(struct process_record){ 1 });
	struct registers registers = { (uintptr_t)__builtin_return_address(0) };
	const char *record = __builtin_frame_address(0);
	struct program_stack program = { &analysis->files, process, { read_own, record } };
	struct call_chain chain = { 0 };

	dl_iterate_phdr(map_file, process);
	program.machine =
		guest_files_object(&analysis->files, process_find(process, registers.pc)->file)
			->machine;
	program.control = 16; /* on arm64, addresses of 48 bits */
	register_set(&registers, frame_pointer(program.machine), load_le(record, 8));
	register_set(&registers, stack_pointer(program.machine), (uintptr_t)__builtin_dwarf_cfa());
	unwind_program(&program, registers, &chain);
	for (size_t i = 0; i < chain.depth; i++)
		frames_add_program(analysis, process, chain.addresses[i], 0);
	for (size_t i = 0; i < chain.depth; i++)
		sprintf(strchr(own_stack, '\0'), "%.100s<",
			analysis->list.frames[i].function ?: "");
}

static void on_signal(int number)
{
	unwind_caller();
	signal(number, SIG_IGN);
}

static int raise_signal(int unused)
{
	return raise(SIGUSR1) + 1;
}

static void a_stack_is_unwound_through_libraries_and_a_signal(void **state)
{
	void *library = dlopen(LIBRARY, RTLD_NOW);
	int (*exported)(int (*callback)(int)) = dlsym(library, "exported");

	start(NULL, "/");
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal }, NULL);
	exported(raise_signal);
	assert_true(strstr(own_stack, "on_signal<") == own_stack);
	assert_contains(own_stack, "<raise_signal<hidden<exported<a_stack_is_unwound");
	assert_contains(own_stack, "<main<");
	assert_string_equal(strstr(own_stack, "<_start<") ?: own_stack, "<_start<");
}

static void assert_demangled(const char *symbol, const char *expected)
{
	char text[48];

	demangle(symbol, text, sizeof(text));
	assert_string_equal(text, expected);
}

static void cpp_and_rust_are_demangled(void **state)
{
	char bomb[512] = "_Z1fI1AIiiE";

	assert_demangled("_ZN4shop5ShelfIjE4tidyEj", "shop::Shelf<unsigned int>::tidy");
	assert_demangled("_Znwm@plt", "operator new@plt");
	assert_demangled("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write");
	assert_demangled("_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar");
	assert_demangled("_Zebra", "_Zebra");
	/* Each argument is the last one twice over. */
	for (int i = 1; i < 36; i++) {
		char last = (char)(i < 10 ? '0' + i : 'A' + i - 10);

		sprintf(strchr(bomb, '\0'), "S0_IS%c_S%c_E", last, last);
	}
	sprintf(strchr(bomb, '\0'), "Evv");
	assert_demangled(bomb, "f<A<int, int>, A<A<int, int>, A<int, int> >, A<");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_stripped_file_keeps_a_functions_samples_together),
		TEST(the_package_to_install_comes_from_dpkg),
		TEST(a_debug_file_gives_names_and_lines_wherever_it_is),
		TEST(lines_come_from_compressed_strings_but_not_from_unterminated_ones),
		TEST(debuginfod_is_asked_only_if_it_is_named),
		TEST(a_file_of_another_build_gives_no_name_and_says_so),
		TEST(without_a_build_id_a_file_is_known_by_its_code),
		TEST(a_file_that_the_host_lacks_is_read_from_the_guest),
		TEST(a_command_is_guessed_and_known_by_its_code_only_within_a_tree),
		TEST(a_guests_path_opens_only_elf_files_inside_its_tree),
		TEST(a_confined_process_reaches_nothing),
		TEST(a_stack_is_unwound_through_libraries_and_a_signal),
		cmocka_unit_test(cpp_and_rust_are_demangled),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
