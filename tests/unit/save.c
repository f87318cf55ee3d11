// SPDX-License-Identifier: Apache-2.0
/* The built-in init's copy of the command's files, between two directories of this host. */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/loop.h"
#include "vmm/command/init/files.h"
/* After that, since cmocka has a macro with the name of init's fail(). */
#include "unit.h"

static char directory[32], warnings[4096];
static struct save_target target;
static struct ledger ledger;
static int work;

void warning(const char *fmt, ...)
{
	size_t used = strlen(warnings);
	va_list args;

	va_start(args, fmt);
	vsnprintf(warnings + used, sizeof(warnings) - used, fmt, args);
	va_end(args);
}

static void shell(const char *command)
{
	assert_int_equal(system(command), 0); /* NOLINT(cert-env33-c) */
}

/* Whatever is written after this has a later time than all before it. */
static struct timespec next_tick(void)
{
	uint64_t now_ns = clock_read_ns(CLOCK_REALTIME), tick_ns;

	while ((tick_ns = clock_read_ns(CLOCK_REALTIME_COARSE)) <= now_ns)
		sched_yield();
	return (struct timespec){ (time_t)(tick_ns / NS_PER_SEC), (long)(tick_ns % NS_PER_SEC) };
}

static bool save(enum save_effort effort)
{
	next_tick();
	return save_tree(&ledger, (struct save_request){ &target, effort, work, -1, target.top });
}

static int enter(void **state)
{
	snprintf(directory, sizeof(directory), "/tmp/unit-save-XXXXXX");
	require(mkdtemp(directory) && chdir(directory) == 0);
	shell("mkdir -p w o/d && echo older >o/d/f && echo symbols >o/kallsyms && echo mine >o/own");
	work = open_directory(AT_FDCWD, "w");
	target = (struct save_target){ open_directory(AT_FDCWD, "o"), next_tick(), "old" };
	*warnings = '\0';
	return 0;
}

static int leave(void **state)
{
	close_fd(&work);
	save(SAVE_QUIET);
	close(target.top);
	shell("chmod -R u+w . && rm -r \"$PWD\"");
	return chdir("/") < 0 || ledger.first || ledger.by_name;
}

static void an_older_file_is_moved_aside_with_its_symbols(void **state)
{
	shell("mkdir w/d && echo newer >w/d/f && echo other >w/kallsyms");
	assert_true(save(SAVE_QUIET) && save(SAVE_LAST));
	save_remove_symbols(&target, KERNEL_SYMBOLS);
	shell("cd o && [ \"$(cat d/f old/d/f old/kallsyms kallsyms.1 own | xargs)\" = "
	      "'newer older symbols other mine' ] && [ $(find . -type f | wc -l) = 5 ]");
	assert_contains(warnings, "such as d/f\nthey have been moved into its directory old");
}

static void the_copy_follows_the_work(void **state)
{
	shell("cd w && mkdir -p a/b d && echo 1 >a/b/gone && echo 2 >d/gone && echo 3 >kind && "
	      "echo 4 >grows && ln -s grows link && truncate -s 1M holes");
	assert_true(save(SAVE_QUIET));
	shell("cd o && [ \"$(cat a/b/gone d/gone kind link | xargs)\" = '1 2 3 4' ]");

	shell("cd w && rm -r a d kind && mkdir kind && echo 5 >kind/in && echo 6 >>grows && "
	      "chmod 500 kind");
	assert_true(save(SAVE_ALL));
	shell("cd o && [ \"$(cat kind/in link | xargs)\" = '5 4 6' ]");
	assert_true(save(SAVE_LAST));
	shell("cd o && [ \"$(find . | LC_ALL=C sort | xargs)\" = "
	      "'. ./d ./d/f ./grows ./holes ./kallsyms ./kind ./kind/in ./link ./own' ] && "
	      "[ $(stat -c %a kind) = 500 ] && [ $(stat -c %s holes) = 1048576 ]");
	assert_string_equal(warnings, "");
}

static void what_the_command_writes_there_itself_stays(void **state)
{
	shell("echo copy >w/changed && echo copy >w/removed");
	assert_true(save(SAVE_QUIET));
	shell("echo direct >o/changed && echo direct >o/removed && rm w/removed");
	assert_true(save(SAVE_LAST));
	shell("cd o && [ \"$(cat changed changed.1 removed | xargs)\" = 'direct copy direct' ]");
	assert_contains(warnings, "changed is kept as changed.1");
}

static void another_runs_unfinished_copy_is_left_alone(void **state)
{
	shell("echo 1 >w/f && echo theirs >o/.vmm.unfinished");
	assert_true(save(SAVE_QUIET));
	shell("echo 2 >w/f");
	assert_true(save(SAVE_ALL));
	shell("[ \"$(cat o/f o/.*.unfinished | xargs)\" = '2 theirs' ]");
}

static void a_copy_that_failed_is_made_later(void **state)
{
	struct rlimit usual;
	int next_fd = dup(work);

	/* That leaves descriptors for the listing and the source, but none for the copy. */
	shell("echo text >w/late");
	require(close(next_fd) == 0 && getrlimit(RLIMIT_NOFILE, &usual) == 0);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ (rlim_t)next_fd + 2, usual.rlim_max });
	assert_false(save(SAVE_QUIET));
	setrlimit(RLIMIT_NOFILE, &usual);
	assert_true(save(SAVE_LAST));
	shell("[ $(cat o/late) = text ]");
}

static void only_the_last_pass_copies_an_unchanged_file(void **state)
{
	auto_close int fd = openat(work, "mapped", O_RDWR | O_CREAT, 0600);
	struct stat first, second;
	char *bytes;

	require(ftruncate(fd, 1) == 0);
	bytes = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	require(bytes != MAP_FAILED);
	*bytes = 'a';
	require(save(SAVE_QUIET) && stat("o/mapped", &first) == 0);
	require(save(SAVE_ALL) && stat("o/mapped", &second) == 0);
	assert_false(time_is_before(first.st_ctim, second.st_ctim));

	*bytes = 'b';
	assert_true(save(SAVE_LAST));
	shell("[ $(cat o/mapped) = b ]");
	munmap(bytes, 1);
}

#define directory_test(test) cmocka_unit_test_setup_teardown(test, enter, leave)

int main(void)
{
	const struct CMUnitTest tests[] = {
		directory_test(an_older_file_is_moved_aside_with_its_symbols),
		directory_test(the_copy_follows_the_work),
		directory_test(what_the_command_writes_there_itself_stays),
		directory_test(another_runs_unfinished_copy_is_left_alone),
		directory_test(a_copy_that_failed_is_made_later),
		directory_test(only_the_last_pass_copies_an_unchanged_file),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
