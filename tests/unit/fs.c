// SPDX-License-Identifier: Apache-2.0
/* virtio-fs with the system's virtiofsd, spoken to in FUSE, and with daemons that misbehave. */
#include "devices/virtio/fs.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/fuse.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/file.h"
#include "devices/virtio/vhost_user.h"
#include "driver.h"
#include "vmm/shares.h"

#define PATIENCE_MS 20000
#define NOBODY	    65534

static char directory[] = "/tmp/vmm-fs:a,b-XXXXXX";
static struct error err, loss;

static void on_lost(void *opaque, const struct error *why)
{
	loss = *why;
}

static int create(struct driver *driver, const char *path, bool writable, int timeout_ms)
{
	struct virtio_fs_options options = { path, "tag", writable, timeout_ms, on_lost };

	loss.text[0] = '\0';
	return virtio_fs_create(&driver->device, &driver->host, &options, &err);
}

/* Returns the daemon's error. @reply has room for 256 bytes. */
static int ask(struct driver *driver, uint32_t opcode, uint64_t node, const void *body,
	       uint32_t size, void **reply)
{
	struct fuse_in_header *in = driver_alloc(driver, sizeof(*in) + size);
	struct fuse_out_header *out = driver_alloc(driver, sizeof(*out) + 256);
	struct driver_buffer buffers[] = { { in, (uint32_t)sizeof(*in) + size },
					   { out, sizeof(*out) + 256, true } };

	*in = (struct fuse_in_header){ buffers[0].size, opcode, driver->next_free, node };
	memcpy(in + 1, body, size);
	driver_submit(driver, 1, buffers, 2);
	driver_wait(driver, 1);
	if (reply)
		*reply = out + 1;
	return out->error;
}

static void mount_it(struct driver *driver)
{
	struct fuse_init_in init = { 7, 31 };

	driver_start(driver, 0);
	assert_int_equal(ask(driver, FUSE_INIT, 0, &init, sizeof(init), NULL), 0);
}

static void share(struct driver *driver, const char *path, bool writable, int timeout_ms)
{
	int ret = create(driver, path, writable, timeout_ms);

	if (ret < 0 && strstr(err.text, "user namespace"))
		skip();
	if (ret < 0)
		fail_msg("%s", err.text);
	mount_it(driver);
}

/* 0 if there is none */
static uint64_t look_up(struct driver *driver, uint64_t node, const char *name)
{
	void *entry;

	if (ask(driver, FUSE_LOOKUP, node, name, (uint32_t)strlen(name) + 1, &entry) < 0)
		return 0;
	return ((struct fuse_entry_out *)entry)->nodeid;
}

static int make_directory(struct driver *driver, uint64_t node)
{
	struct {
		struct fuse_mkdir_in in;
		char name[8];
	} request = { { 0755 }, "made" };

	return ask(driver, FUSE_MKDIR, node, &request, sizeof(request.in) + 5, NULL);
}

static pid_t daemon_pid(void)
{
	char line[64];

	assert_int_equal(file_read_line(line, sizeof(line), "/proc/thread-self/children"), 0);
	return (pid_t)strtol(line, NULL, 10);
}

static void await_loss(struct driver *driver)
{
	for (int i = 0; i < PATIENCE_MS / 10 && !loss.text[0]; i++)
		driver_run(driver, 10);
}

static void test_writable(void **state)
{
	struct stat status;

	share(*state, directory, true, PATIENCE_MS);
	assert_int_equal(make_directory(*state, FUSE_ROOT_ID), 0);
	assert_int_equal(stat("made", &status), 0);
	assert_int_equal(rmdir("made"), 0);
	assert_int_equal(status.st_uid, geteuid());
	assert_int_equal(status.st_gid, getegid());
	assert_int_equal(look_up(*state, look_up(*state, FUSE_ROOT_ID, ".."), directory + 5), 0);
}

static void test_read_only(void **state)
{
	share(*state, directory, false, PATIENCE_MS);
	assert_int_equal(make_directory(*state, FUSE_ROOT_ID), -EROFS);
}

static void test_root(void **state)
{
	struct driver *driver = *state;
	uint64_t shm;

	share(driver, "/", false, PATIENCE_MS);
	shm = look_up(driver, look_up(driver, FUSE_ROOT_ID, "dev"), "shm");
	assert_int_not_equal(shm, 0);
	assert_int_equal(make_directory(driver, shm), -EROFS);
	assert_int_equal(look_up(driver, look_up(driver, FUSE_ROOT_ID, "proc"), "version"), 0);
}

static void test_reset(void **state)
{
	struct driver *driver = *state;

	share(driver, directory, false, PATIENCE_MS);
	for (int i = 0; i < 20; i++)
		mount_it(driver);
	driver->nr_interrupts = 0;
	assert_int_equal(look_up(driver, FUSE_ROOT_ID, "none"), 0);
	for (int i = 0; i < PATIENCE_MS / 10 && !driver->nr_interrupts; i++)
		driver_run(driver, 10);
	assert_int_not_equal(driver->nr_interrupts, 0);
	assert_string_equal(loss.text, "");
}

static void test_killed_daemon(void **state)
{
	share(*state, directory, false, PATIENCE_MS);
	kill(daemon_pid(), SIGKILL);
	await_loss(*state);
	assert_contains(loss.text, "virtiofsd was killed by signal 9");
	driver_start(*state, 0);
	assert_true(virtio_has_failed(((struct driver *)*state)->device));
}

static void stop_daemon(void)
{
	pid_t pid = daemon_pid();

	kill(pid, SIGSTOP);
	waitpid(pid, NULL, WUNTRACED);
}

static void test_hung_daemon_at_reset(void **state)
{
	share(*state, directory, false, 3000);
	stop_daemon();
	driver_write(*state, VIRTIO_REG_STATUS, 0);
	await_loss(*state);
	assert_contains(loss.text, "did not answer");
}

static void test_hung_daemon_at_exit(void **state)
{
	struct driver *driver = *state;

	share(driver, directory, false, INT32_MAX);
	stop_daemon();
	virtio_destroy(driver->device);
	driver->device = NULL;
	assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
}

static void test_bad_replies(void **state)
{
	static const struct {
		uint32_t words[5];
		uint32_t size;
		int result;
	} cases[] = {
		{ { 1, 5, 8, 0, 1 }, 20, 0 },	    { { 2, 5, 8, 0, 1 }, 20, -EPROTO },
		{ { 1, 1, 8, 0, 1 }, 20, -EPROTO }, { { 1, 5, ~0U, 0, 1 }, 20, -EPROTO },
		{ { 1, 5, 8, 0, 0 }, 20, -EPROTO }, { { 1, 5, 8, 0, 1 }, 19, -ETIMEDOUT },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint64_t features;
		int fds[2];

		assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
		assert_int_equal(write(fds[1], cases[i].words, cases[i].size), cases[i].size);
		assert_int_equal(vhost_user_greet(&(struct vhost_user){ fds[0], 10 }, &features),
				 cases[i].result);
		close(fds[0]);
		close(fds[1]);
	}
}

static void assert_parsed(const char *text, const char *guest_path, bool writable)
{
	struct share parsed;

	assert_int_equal(share_parse(&parsed, text, 7, &err), 0);
	assert_string_equal(parsed.host_path, directory);
	assert_string_equal(parsed.guest_path, guest_path);
	assert_string_equal(parsed.tag, "share7");
	assert_int_equal(parsed.writable, writable);
	share_free(&parsed);
}

static void assert_refused(const char *text, const char *why)
{
	struct share parsed;

	assert_true(share_parse(&parsed, text, 0, &err) < 0);
	assert_contains(err.text, why);
}

static void test_parse(void **state)
{
	char text[64];

	assert_parsed(".", directory, false);
	assert_parsed("./,rw", directory, true);
	assert_parsed(".:/mnt,ro", "/mnt", false);
	assert_parsed(".:/a:b:rw", "/a:b", true);
	assert_parsed(directory, directory, false);
	snprintf(text, sizeof(text), "%s:/mnt,rw", directory);
	assert_parsed(text, "/mnt", true);
	assert_refused("none:/mnt", "'none': no such file");
	assert_refused("/dev/null", "not a directory");
	assert_refused(".:mnt", "does not start with /");
	assert_refused(".:/mnt,wr", "'wr' is not rw or ro");
	assert_refused(":/mnt", "no such file");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		driver_test(test_writable),
		driver_test(test_read_only),
		driver_test(test_root),
		driver_test(test_reset),
		driver_test(test_killed_daemon),
		driver_test(test_hung_daemon_at_reset),
		driver_test(test_hung_daemon_at_exit),
		cmocka_unit_test(test_bad_replies),
		cmocka_unit_test(test_parse),
	};
	int failed;

	/* As root, run them again without privilege, and in a group as most users are. */
	if (geteuid() == 0 && fork() == 0) {
		if (setgroups(1, &(gid_t){ NOBODY - 1 }) < 0 || setgid(NOBODY) < 0 ||
		    setuid(NOBODY) < 0)
			_exit(1);
	} else if (geteuid() == 0 && (wait(&failed) < 0 || failed)) {
		return 1;
	}
	if (!mkdtemp(directory) || chdir(directory) < 0)
		return 1;
	failed = cmocka_run_group_tests(tests, NULL, NULL);
	return rmdir(directory) < 0 || failed;
}
