// SPDX-License-Identifier: Apache-2.0
/* The front end of a vhost-user disk, against qemu-storage-daemon and a back end that misbehaves.
 */
#include "devices/virtio/vhost_blk.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/listener.h"
#include "devices/virtio/vhost_message.h"
#include "driver.h"

#define SECTOR 512

static const struct blk_config config = { .disk.path = "vhost.sock", .vhost_user = true };
static struct error err;
static char directory[] = "/tmp/vhost-XXXXXX";

/* The daemon inherits a socket that listens already, so there is nothing to wait for. */
static pid_t start_daemon(struct listener *listener)
{
	char export[128];
	const char *argv[] = { "qemu-storage-daemon",
			       "--blockdev",
			       "file,node-name=d,filename=image",
			       "--export",
			       export,
			       NULL };
	pid_t pid;

	require(listener_open(listener, config.disk.path, &err) == 0 &&
		fcntl(listener->fd, F_SETFD, 0) == 0);
	snprintf(export, sizeof(export),
		 "vhost-user-blk,id=e,node-name=d,writable=on,addr.type=fd,addr.str=%d",
		 listener->fd);
	return posix_spawnp(&pid, argv[0], NULL, NULL, (char **)argv, environ) == 0 ? pid : -1;
}

static uint8_t transfer(struct driver *driver, uint32_t type, void *data)
{
	struct virtio_blk_outhdr *header = driver_alloc(driver, sizeof(*header));
	uint8_t *status = driver_alloc(driver, 1);
	const struct driver_buffer buffers[] = { { header, sizeof(*header) },
						 { data, SECTOR, type == VIRTIO_BLK_T_IN },
						 { status, 1, true } };
	const unsigned int nr_interrupts = driver->nr_interrupts;
	struct vring_used_elem answer;
	bool is_answered = false;

	*header = (struct virtio_blk_outhdr){ type, .sector = 1 };
	*status = UINT8_MAX;
	driver_submit(driver, 0, buffers, ARRAY_SIZE(buffers));
	for (int i = 0; i < 1000 && !is_answered; i++) {
		loop_dispatch(&driver->loop, 10, &err);
		is_answered =
			driver->nr_interrupts > nr_interrupts && driver_poll(driver, 0, &answer);
	}
	assert_true(is_answered);
	return *status;
}

static void a_stock_back_end_serves_it_across_a_reset_until_it_dies(void **state)
{
	auto_close int image = open("image", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	struct driver *driver = *state;
	char *data = driver_alloc(driver, SECTOR), stored[6];
	struct listener listener;
	pid_t daemon;

	require(image >= 0 && ftruncate(image, MiB) == 0);
	daemon = start_daemon(&listener);
	if (daemon < 0) {
		listener_close(&listener);
		print_message("qemu-storage-daemon is not installed\n");
		skip();
	}
	if (vhost_blk_create(&driver->device, &driver->host, &config, &err) < 0)
		fail_msg("%s", err.text);
	assert_int_equal(virtio_read_config(driver->device, 0, 8), MiB / SECTOR);
	driver_start(driver, ~BIT(VIRTIO_RING_F_EVENT_IDX));
	memcpy(data, "hello", sizeof(stored));
	assert_int_equal(transfer(driver, VIRTIO_BLK_T_OUT, data), VIRTIO_BLK_S_OK);
	require(pread(image, stored, sizeof(stored), SECTOR) == sizeof(stored));
	assert_string_equal(stored, "hello");

	driver_start(driver, ~BIT(VIRTIO_RING_F_EVENT_IDX));
	*data = '\0';
	assert_int_equal(transfer(driver, VIRTIO_BLK_T_IN, data), VIRTIO_BLK_S_OK);
	assert_string_equal(data, "hello");
	assert_int_equal(vhost_blk_refresh(driver->device, config.disk.path, &err), 0);
	assert_int_equal(driver->nr_config_interrupts, 1);

	kill(daemon, SIGKILL);
	waitpid(daemon, NULL, 0);
	listener_close(&listener);
	driver_run(driver, 10);
	assert_true(virtio_has_failed(driver->device));
	assert_contains(driver->message, "has hung up");
}

struct liar {
	struct listener listener;
	struct vhost_header header;
};

static void *lie(void *opaque)
{
	struct liar *liar = opaque;
	auto_close int fd = -1;
	char rest[256] = { 0 };

	poll(&(struct pollfd){ liar->listener.fd, POLLIN }, 1, 10000);
	fd = accept(liar->listener.fd, NULL, NULL);
	send(fd, &liar->header, sizeof(liar->header), MSG_NOSIGNAL);
	send(fd, rest, sizeof(uint64_t), MSG_NOSIGNAL);
	while (read(fd, rest, sizeof(rest)) > 0)
		;
	return NULL;
}

static void a_back_end_that_answers_badly_is_given_up(void **state)
{
	static const struct {
		struct vhost_header header;
		int code;
	} replies[] = {
		{ { VHOST_GET_FEATURES, VHOST_REPLY_FLAGS, UINT32_MAX }, -EPROTO },
		{ { VHOST_GET_FEATURES, 0, sizeof(uint64_t) }, -EPROTO },
		{ { VHOST_GET_FEATURES, VHOST_REPLY_FLAGS, sizeof(uint64_t) }, -EPROTONOSUPPORT },
	};
	struct driver *driver = *state;

	for (size_t i = 0; i < ARRAY_SIZE(replies); i++) {
		struct liar liar = { .header = replies[i].header };
		pthread_t thread;

		require(listener_open(&liar.listener, config.disk.path, &err) == 0 &&
			pthread_create(&thread, NULL, lie, &liar) == 0);
		assert_int_equal(vhost_blk_create(&driver->device, &driver->host, &config, &err),
				 replies[i].code);
		virtio_destroy(driver->device);
		driver->device = NULL;
		pthread_join(thread, NULL);
		listener_close(&liar.listener);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		driver_test(a_stock_back_end_serves_it_across_a_reset_until_it_dies),
		driver_test(a_back_end_that_answers_badly_is_given_up),
	};
	int failures;

	if (!mkdtemp(directory) || chdir(directory) < 0)
		return 1;
	failures = cmocka_run_group_tests(tests, NULL, NULL);
	unlink("image");
	rmdir(directory);
	return failures;
}
