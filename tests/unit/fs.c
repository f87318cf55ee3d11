// SPDX-License-Identifier: Apache-2.0
/* virtio-fs with the system's virtiofsd, spoken to in FUSE, and with daemons that misbehave. */
#include "devices/virtio/fs.h"

#include <fcntl.h>
#include <ftw.h>
#include <grp.h>
#include <linux/fuse.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/file.h"
#include "devices/virtio/vhost_user.h"
#include "driver.h"

#define PATIENCE_MS 20000
#define NOBODY	    65534

static char directory[] = "/tmp/vmm-fs:a,b-XXXXXX";
static struct error err, loss;

static const char *new_directory;
static bool (*syncing)(void *opaque, uint64_t number);
static struct loop_source interrupt;

static void on_lost(void *opaque, const struct error *why)
{
	loss = *why;
}

/* It comes from the device's thread, and wakes the driver's loop. */
static void raise_interrupt(struct virtio_transport *transport, uint16_t queue)
{
	event_signal(interrupt.fd);
}

static void on_interrupt(void *opaque)
{
	event_clear(interrupt.fd);
}

static int create(struct driver *driver, const char *path, bool writable, int timeout_ms)
{
	struct virtio_fs_options options = { path,    "tag", writable,	    timeout_ms,
					     on_lost, NULL,  new_directory, !strcmp(path, "/"),
					     syncing };

	loss.text[0] = '\0';
	new_directory = NULL;
	syncing = NULL;
	driver->transport.interrupt = raise_interrupt;
	require(loop_add(&driver->loop, &interrupt, &err) == 0);
	return virtio_fs_create(&driver->device, &driver->host, &options, &err);
}

#define REPLY_SIZE 4096

static struct fuse_out_header *submit(struct driver *driver, uint32_t opcode, uint64_t node,
				      const void *body, uint32_t size)
{
	struct fuse_in_header *in = driver_alloc(driver, sizeof(*in) + size);
	struct fuse_out_header *out = driver_alloc(driver, sizeof(*out) + REPLY_SIZE);
	struct driver_buffer buffers[] = { { in, (uint32_t)sizeof(*in) + size },
					   { out, sizeof(*out) + REPLY_SIZE, true } };

	*in = (struct fuse_in_header){ buffers[0].size, opcode, driver->next_free, node };
	memcpy(in + 1, body, size);
	driver_submit(driver, 1, buffers, 2);
	return out;
}

/* Returns the guest's error. */
static int ask(struct driver *driver, uint32_t opcode, uint64_t node, const void *body,
	       uint32_t size, void **reply)
{
	struct fuse_out_header *out = submit(driver, opcode, node, body, size);

	driver_wait(driver, 1);
	if (reply)
		*reply = out + 1;
	return out->error;
}

/* The same, for @arguments that are followed by one name or two. */
static int ask_names(struct driver *driver, uint32_t opcode, uint64_t node, const void *arguments,
		     size_t size, const char *first, const char *second)
{
	char body[512], *end = stpcpy(mempcpy(body, arguments, size), first) + 1;

	if (second)
		end = stpcpy(end, second) + 1;
	return ask(driver, opcode, node, body, (uint32_t)(end - body), NULL);
}

static void mount_it(struct driver *driver)
{
	struct fuse_init_in init = { 7, 31 };

	driver_start(driver, 0);
	assert_int_equal(ask(driver, FUSE_INIT, 0, &init, sizeof(init), NULL), 0);
}

static void skip_or_fail(void)
{
	print_message("%s\n", err.text);
	if (strstr(err.text, "user namespace"))
		skip();
	fail();
}

static void share(struct driver *driver, const char *path, bool writable, int timeout_ms)
{
	if (create(driver, path, writable, timeout_ms) < 0)
		skip_or_fail();
	mount_it(driver);
}

/* Its node is 0 if there is none. */
static struct fuse_entry_out walk(struct driver *driver, const char *path)
{
	struct fuse_entry_out entry = { FUSE_ROOT_ID };
	char copy[128], *rest = copy;
	void *reply;

	snprintf(copy, sizeof(copy), "%s", path);
	for (char *name; *path && (name = strsep(&rest, "/"));) {
		if (ask(driver, FUSE_LOOKUP, entry.nodeid, name, (uint32_t)strlen(name) + 1,
			&reply) < 0)
			return (struct fuse_entry_out){ 0 };
		entry = *(struct fuse_entry_out *)reply;
	}
	return entry;
}

static uint64_t node_at(struct driver *driver, const char *path)
{
	return walk(driver, path).nodeid;
}

static int make_directory(struct driver *driver, uint64_t node)
{
	struct fuse_mkdir_in in = { 0755 };

	return ask_names(driver, FUSE_MKDIR, node, &in, sizeof(in), "made", NULL);
}

static int64_t inode_of(struct driver *driver, uint64_t node)
{
	struct fuse_getattr_in in = { 0 };
	void *reply;
	int ret = ask(driver, FUSE_GETATTR, node, &in, sizeof(in), &reply);

	return ret < 0 ? ret : (int64_t)((struct fuse_attr_out *)reply)->attr.ino;
}

static uint64_t open_node(struct driver *driver, uint32_t opcode, uint64_t node, uint32_t flags)
{
	struct fuse_open_in in = { flags };
	void *reply;

	assert_int_equal(ask(driver, opcode, node, &in, sizeof(in), &reply), 0);
	return ((struct fuse_open_out *)reply)->fh;
}

static int move(struct driver *driver, const char *from, const char *name, const char *to)
{
	uint64_t source = node_at(driver, from);
	struct fuse_rename_in in = { node_at(driver, to) };

	return ask_names(driver, FUSE_RENAME, source, &in, sizeof(in), name, name);
}

static struct stat on_host(const char *path)
{
	struct stat status;

	assert_int_equal(lstat(path, &status), 0);
	return status;
}

static void touch(const char *path)
{
	assert_int_equal(mknod(path, S_IFREG | 0644, 0), 0);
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
	assert_int_equal(node_at(*state, ".."), 0);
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
	shm = node_at(driver, "dev/shm");
	assert_int_not_equal(shm, 0);
	assert_int_equal(make_directory(driver, shm), -EROFS);
	assert_int_equal(node_at(driver, "proc/version"), 0);
	/* Unless we are root, the host would refuse this flag for that file. */
	open_node(driver, FUSE_OPEN, node_at(driver, "etc/passwd"), O_RDONLY | O_NOATIME);
}

static void test_reset(void **state)
{
	struct driver *driver = *state;

	share(driver, directory, false, PATIENCE_MS);
	for (int i = 0; i < 20; i++)
		mount_it(driver);
	assert_int_equal(make_directory(driver, FUSE_ROOT_ID), -EROFS);
	assert_string_equal(loss.text, "");
}

static void test_killed_daemon(void **state)
{
	share(*state, directory, false, PATIENCE_MS);
	kill(daemon_pid(), SIGKILL);
	await_loss(*state);
	assert_contains(loss.text, "virtiofsd was killed by signal 9");
}

static void stop_daemon(void)
{
	pid_t pid = daemon_pid();

	kill(pid, SIGSTOP);
	waitpid(pid, NULL, WUNTRACED);
}

static bool has_taken(struct driver *driver, uint16_t nr_requests)
{
	bool taken;

	pthread_mutex_lock(&driver->device->lock);
	taken = driver->device->queues[1].state.next_avail == nr_requests;
	pthread_mutex_unlock(&driver->device->lock);
	return taken;
}

static void test_late_answer_after_reset(void **state)
{
	struct driver *driver = *state;
	struct fuse_out_header *out;

	share(driver, directory, false, PATIENCE_MS);
	stop_daemon();
	out = submit(driver, FUSE_STATFS, FUSE_ROOT_ID, "", 0);
	for (int i = 0; i < PATIENCE_MS && !has_taken(driver, 2); i++)
		driver_run(driver, 1);
	require(has_taken(driver, 2));
	driver_write(driver, VIRTIO_REG_STATUS, 0);
	kill(daemon_pid(), SIGCONT);
	mount_it(driver);
	assert_int_equal(out->len, 0);
}

static void test_hung_daemon_at_exit(void **state)
{
	struct driver *driver = *state;

	share(driver, directory, false, INT32_MAX);
	stop_daemon();
	submit(driver, FUSE_STATFS, FUSE_ROOT_ID, "", 0);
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
		int fds[2];

		assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
		assert_int_equal(write(fds[1], cases[i].words, cases[i].size), cases[i].size);
		assert_int_equal(vhost_user_greet(&(struct vhost_user){ fds[0], 10, -1 }),
				 cases[i].result);
		close(fds[0]);
		close(fds[1]);
	}
}

static void test_new_directory_is_made_when_mounted(void **state)
{
	struct driver *driver = *state;

	new_directory = "new";
	if (create(driver, directory, true, PATIENCE_MS) < 0)
		skip_or_fail();
	driver_start(driver, 0);
	assert_int_equal(access("new", F_OK), -1);
	mount_it(driver);
	assert_int_equal(make_directory(driver, FUSE_ROOT_ID), 0);
	assert_int_equal(on_host("new/made").st_uid, geteuid());
}

static void test_files_that_differ_have_different_numbers(void **state)
{
	static const char *const paths[] = { "a", "b", "c", "a/r", "b/r", "a/mounted" };
	struct driver *driver = *state;
	uint64_t inodes[ARRAY_SIZE(paths)];

	if (unshare(CLONE_NEWNS) < 0) {
		print_message("only root can mount file systems\n");
		skip();
	}
	require(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
	for (size_t i = 0; i < 3; i++)
		require(mkdir(paths[i], 0755) == 0 && mount("-", paths[i], "tmpfs", 0, NULL) == 0);
	touch("a/r");
	touch("b/r");
	touch("c/r");
	touch("a/mounted");
	require(link("a/r", "a/same") == 0 && mount("c/r", "a/mounted", NULL, MS_BIND, NULL) == 0);
	require(on_host("a/r").st_ino == on_host("b/r").st_ino);
	require(on_host("a/r").st_ino == on_host("a/mounted").st_ino);

	share(driver, directory, false, PATIENCE_MS);
	for (size_t i = 0; i < 3; i++)
		umount2(paths[i], MNT_DETACH);
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		struct fuse_entry_out entry = walk(driver, paths[i]);

		inodes[i] = entry.attr.ino;
		assert_int_equal(inode_of(driver, entry.nodeid), inodes[i]);
		assert_int_equal(walk(driver, paths[i]).attr.ino, inodes[i]);
		for (size_t j = 0; j < i; j++)
			assert_int_not_equal(inodes[i], inodes[j]);
	}
	assert_int_equal(walk(driver, "a/same").attr.ino, walk(driver, "a/r").attr.ino);
}

static void test_no_file_gains_privilege(void **state)
{
	struct driver *driver = *state;
	struct fuse_create_in create = { O_RDWR | O_CREAT, S_IFREG | 06755 };
	struct fuse_mknod_in regular = { S_IFREG | 06755 }, whiteout = { S_IFCHR };
	struct fuse_setattr_in chmod_in = { .valid = FATTR_MODE, .mode = S_IFDIR | 06755 };
	struct fuse_write_in write = { .size = 2 };

	touch("old");
	require(chmod("old", 06755) == 0 && mkdir("directory", 0755) == 0);
	share(driver, directory, true, PATIENCE_MS);
	require(ask_names(driver, FUSE_CREATE, FUSE_ROOT_ID, &create, sizeof(create), "created",
			  NULL) == 0);
	require(ask_names(driver, FUSE_MKNOD, FUSE_ROOT_ID, &regular, sizeof(regular), "made",
			  NULL) == 0);
	assert_int_equal(on_host("created").st_mode & ALLPERMS, 0755);
	assert_int_equal(on_host("made").st_mode & ALLPERMS, 0755);

	require(ask(driver, FUSE_SETATTR, node_at(driver, "made"), &chmod_in, sizeof(chmod_in),
		    NULL) == 0);
	assert_int_equal(on_host("made").st_mode & ALLPERMS, 0755);

	/* A directory may have the bits, but not pass them to a file through its handle. */
	chmod_in.valid |= FATTR_FH;
	chmod_in.fh = open_node(driver, FUSE_OPEN, node_at(driver, "made"), O_RDWR);
	require(ask(driver, FUSE_SETATTR, node_at(driver, "directory"), &chmod_in, sizeof(chmod_in),
		    NULL) == 0);
	assert_int_equal(on_host("made").st_mode & ALLPERMS, 0755);
	assert_true(on_host("directory").st_mode & S_ISGID);

	write.fh = open_node(driver, FUSE_OPEN, node_at(driver, "old"), O_RDWR);
	require(ask_names(driver, FUSE_WRITE, node_at(driver, "old"), &write, sizeof(write), "x",
			  NULL) == 0);
	assert_int_equal(on_host("old").st_mode & ALLPERMS, 0755);

	assert_int_equal(ask_names(driver, FUSE_MKNOD, FUSE_ROOT_ID, &whiteout, sizeof(whiteout),
				   "device", NULL),
			 -EPERM);
	assert_int_equal(ask(driver, FUSE_SETXATTR, node_at(driver, "made"), "", 0, NULL), -ENOSYS);
}

static void test_a_pipe_is_one_only_to_the_guest(void **state)
{
	struct driver *driver = *state;
	struct fuse_mknod_in make_pipe = { S_IFIFO | 0644 }, make_socket = { S_IFSOCK | 01644 };
	struct fuse_setattr_in chmod_in = { .valid = FATTR_MODE, .mode = S_IFIFO | 0600 };

	share(driver, directory, true, PATIENCE_MS);
	require(ask_names(driver, FUSE_MKNOD, FUSE_ROOT_ID, &make_pipe, sizeof(make_pipe), "pipe",
			  NULL) == 0);
	require(ask_names(driver, FUSE_MKNOD, FUSE_ROOT_ID, &make_socket, sizeof(make_socket),
			  "socket", NULL) == 0);
	require(ask(driver, FUSE_SETATTR, node_at(driver, "pipe"), &chmod_in, sizeof(chmod_in),
		    NULL) == 0);
	assert_int_equal(walk(driver, "pipe").attr.mode, S_IFIFO | 0600);
	assert_int_equal(walk(driver, "socket").attr.mode, S_IFSOCK | 0644);
	assert_int_equal(open("pipe", O_RDONLY | O_NONBLOCK), -1);
	assert_int_equal(errno, ENXIO);
}

static bool hold_first_sync(void *opaque, uint64_t number)
{
	return number == 1;
}

static void test_a_sync_waits_while_other_requests_are_served(void **state)
{
	struct driver *driver = *state;
	struct fuse_syncfs_in in = { 0 };
	const struct vring_used *used;

	syncing = hold_first_sync;
	share(driver, directory, false, PATIENCE_MS);
	used = driver->device->queues[1].used;
	submit(driver, FUSE_SYNCFS, FUSE_ROOT_ID, &in, sizeof(in));
	assert_true(inode_of(driver, FUSE_ROOT_ID) > 0);
	assert_int_equal(used->idx, 2);
	virtio_fs_finish_syncs(driver->device, 7);
	assert_int_equal(used->idx, 3);
	driver_wait(driver, 1);
	assert_int_equal(ask(driver, FUSE_SYNCFS, FUSE_ROOT_ID, &in, sizeof(in), NULL), 0);
}

/* Make the link @place/link, which the guest reads back unchanged and the host as @stored. */
static void assert_link(struct driver *driver, const char *place, const char *target,
			const char *stored)
{
	char path[64], text[128] = "";
	void *reply;

	snprintf(path, sizeof(path), "%s/link", place);
	unlink(path);
	require(ask_names(driver, FUSE_SYMLINK, node_at(driver, place), "", 0, "link", target) ==
		0);
	require(readlink(path, text, sizeof(text) - 1) > 0);
	assert_string_equal(text, stored);
	require(ask(driver, FUSE_READLINK, node_at(driver, path), "", 0, &reply) == 0);
	assert_string_equal(reply, target);
}

static void test_no_link_leads_out(void **state)
{
	struct driver *driver = *state;
	struct fuse_rename2_in exchange = { .flags = RENAME_EXCHANGE };
	struct fuse_link_in hard;

	require(mkdir("a", 0755) == 0 && mkdir("a/b", 0755) == 0 && mkdir("a/b/c", 0755) == 0);
	share(driver, directory, true, PATIENCE_MS);
	assert_link(driver, "a", "/etc/passwd", "/dev/null/guest//etc/passwd");
	assert_link(driver, "a", "../../%x", "/dev/null/guest/%../%../%%x");
	assert_link(driver, "a", "b/../x", "/dev/null/guest/b/%../x");
	assert_link(driver, "a", "/dev/null/guest/x", "/dev/null/guest//dev/null/guest/x");
	assert_link(driver, "a", ".././b//.x", ".././b//.x");
	assert_link(driver, "a/b/c", "../../../x", "../../../x");

	assert_int_equal(move(driver, "a", "link", ""), -EXDEV);
	hard.oldnodeid = node_at(driver, "a/link");
	assert_int_equal(ask_names(driver, FUSE_LINK, FUSE_ROOT_ID, &hard, sizeof(hard), "x", NULL),
			 -EXDEV);
	touch("x");
	exchange.newdir = node_at(driver, "a");
	assert_int_equal(ask_names(driver, FUSE_RENAME2, FUSE_ROOT_ID, &exchange, sizeof(exchange),
				   "x", "link"),
			 -EXDEV);
	assert_int_equal(move(driver, "a", "b", ""), -EXDEV);

	assert_link(driver, "a/b/c", "../../x", "../../x");
	assert_int_equal(move(driver, "a", "b", ""), 0);
	assert_int_equal(move(driver, "a", "link", "b"), 0);
}

/* Nobody but root can raise the limit again, so this test is the last. */
static void test_more_files_than_descriptors(void **state)
{
	enum {
		LIMIT = 1024,
		COUNT = 1500
	};
	struct driver *driver = *state;
	struct fuse_entry_out entries[COUNT];
	struct fuse_read_in read = { .size = 1 };
	uint64_t opened;
	char path[32];

	require(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ LIMIT, LIMIT }) == 0);
	require(mkdir("a", 0755) == 0 && mkdir("a/b", 0755) == 0 && mkdir("to", 0755) == 0);
	touch("opened");
	share(driver, directory, true, PATIENCE_MS);
	opened = node_at(driver, "opened");
	read.fh = open_node(driver, FUSE_OPEN, opened, O_RDONLY);
	require(unlink("opened") == 0);
	for (int i = 0; i < COUNT; i++) {
		snprintf(path, sizeof(path), "a/b/%d", i);
		touch(path);
		entries[i] = walk(driver, path);
		assert_int_equal(entries[i].attr.ino, on_host(path).st_ino);
	}
	require(move(driver, "", "a", "to") == 0 && unlink("to/a/b/0") == 0);
	assert_int_equal(inode_of(driver, entries[0].nodeid), -ESTALE);
	for (int i = 1; i < COUNT; i++)
		assert_int_equal(inode_of(driver, entries[i].nodeid), entries[i].attr.ino);
	assert_int_equal(node_at(driver, "to/a/b/1"), entries[1].nodeid);
	assert_int_equal(ask(driver, FUSE_READ, opened, &read, sizeof(read), NULL), 0);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *where)
{
	return where->level ? remove(path) : 0;
}

static int tear_down(void **state)
{
	return driver_tear_down(state) || nftw(".", remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

#define fs_test(test) cmocka_unit_test_setup_teardown(test, driver_set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		fs_test(test_writable),
		fs_test(test_read_only),
		fs_test(test_root),
		fs_test(test_reset),
		fs_test(test_killed_daemon),
		fs_test(test_late_answer_after_reset),
		fs_test(test_hung_daemon_at_exit),
		cmocka_unit_test(test_bad_replies),
		fs_test(test_new_directory_is_made_when_mounted),
		fs_test(test_files_that_differ_have_different_numbers),
		fs_test(test_no_file_gains_privilege),
		fs_test(test_a_pipe_is_one_only_to_the_guest),
		fs_test(test_a_sync_waits_while_other_requests_are_served),
		fs_test(test_no_link_leads_out),
		fs_test(test_more_files_than_descriptors),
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
	umask(022);
	interrupt = (struct loop_source){ event_create(&err), on_interrupt };
	failed = cmocka_run_group_tests(tests, NULL, NULL);
	return rmdir(directory) < 0 || failed;
}
