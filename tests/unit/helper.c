// SPDX-License-Identifier: Apache-2.0
#include "base/helper.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "unit.h"

#define PATIENCE_MS 20000

static struct error err;

static int start_shell(struct helper *helper, const char *script, struct helper_command command)
{
	command.path = "/bin/sh";
	command.argv = (const char *[]){ "sh", "-c", script, NULL };
	return helper_start(helper, &command, &err);
}

static const char *outcome(const char *script, struct helper_command command)
{
	struct helper helper;

	assert_int_equal(start_shell(&helper, script, command), 0);
	assert_true(helper_wait(&helper, PATIENCE_MS));
	helper_explain(&helper, &err);
	helper_stop(&helper);
	helper_stop(&helper);
	return err.text;
}

static void test_find(void **state)
{
	char path[PATH_MAX];

	assert_true(helper_find(path, "sh", NULL));
	assert_false(helper_find(path, "bin/sh", NULL));
	assert_true(helper_find(path, "bin/sh", (const char *[]){ "/none", "/", NULL }));
	assert_false(helper_find(path, "bin", (const char *[]){ "/", NULL }));
}

static void test_gets_only_its_fds(void **state)
{
	auto_close int stray = open("/dev/null", O_RDONLY);
	auto_close int zero = open("/dev/zero", O_RDONLY), full = open("/dev/full", O_RDONLY);
	auto_close int high = fcntl(stray, F_DUPFD, 9);

	assert_true(high >= 9);
	assert_string_equal(outcome("cat; cd /proc/$$/fd; ls; readlink 3 4; exit 3",
				    (struct helper_command){ .fds = { full, zero }, .nr_fds = 2 }),
			    "sh exited with status 3: 0 1 2 3 4 /dev/full /dev/zero");
}

static void test_signals_and_session(void **state)
{
	struct helper helper;

	signal(SIGUSR1, SIG_IGN);
	assert_string_equal(outcome("kill -USR1 $$", (struct helper_command){ 0 }),
			    "sh was killed by signal 10");
	assert_int_equal(start_shell(&helper, "sleep 100", (struct helper_command){ 0 }), 0);
	assert_int_equal(getsid(helper.pid), helper.pid);
	helper_stop(&helper);
	assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
}

static void test_output_never_blocks(void **state)
{
	assert_contains(outcome("yes | head -c 1000000 >&2; exit 4", (struct helper_command){ 0 }),
			"status 4: ");
	assert_contains(outcome("printf 'a\\033[2J'", (struct helper_command){ 0 }), ": a?[2J");
}

static const char *refuse(const void *opaque)
{
	errno = EPERM;
	return "cannot do it";
}

static void test_failed_start(void **state)
{
	struct helper_command missing = { "/none", (const char *[]){ "none", NULL } };
	struct helper helper;

	assert_int_equal(helper_start(&helper, &missing, &err), -ENOENT);
	assert_int_equal(start_shell(&helper, "", (struct helper_command){ .set_up = refuse }),
			 -EPERM);
	assert_string_equal(err.text,
			    "cannot start /bin/sh: cannot do it: operation not permitted");
	assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
}

/* As passt does, if it is root. */
static const char *change_user(const void *opaque)
{
	return geteuid() == 0 && syscall(SYS_setuid, 65534) < 0 ? "cannot change user" : NULL;
}

static void *start_and_leave(void *fd)
{
	static struct helper helper;

	/* The second is the time in which the end of this thread must not kill the helper. */
	start_shell(&helper, "(sleep 1; echo >&3; sleep 100) & wait",
		    (struct helper_command){ .fds = { *(int *)fd }, 1, change_user });
	return NULL;
}

static void test_outlives_its_thread_but_not_its_process(void **state)
{
	struct pollfd end = { .events = POLLIN };
	pthread_t thread;
	int fds[2];
	pid_t owner;
	char byte;

	assert_int_equal(pipe(fds), 0);
	owner = fork();
	if (owner == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		pthread_create(&thread, NULL, start_and_leave, &fds[1]);
		pthread_join(thread, NULL);
		close(fds[1]);
		pause();
	}
	close(fds[1]);
	end.fd = fds[0];
	assert_int_equal(read(end.fd, &byte, 1), 1);
	assert_int_equal(poll(&end, 1, 0), 0);
	kill(owner, SIGKILL);
	waitpid(owner, NULL, 0);
	assert_int_equal(poll(&end, 1, PATIENCE_MS), 1);
	assert_int_equal(read(end.fd, &byte, 1), 0);
	close(end.fd);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_find),
		cmocka_unit_test(test_gets_only_its_fds),
		cmocka_unit_test(test_signals_and_session),
		cmocka_unit_test(test_output_never_blocks),
		cmocka_unit_test(test_failed_start),
		cmocka_unit_test(test_outlives_its_thread_but_not_its_process),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
