// SPDX-License-Identifier: Apache-2.0
/* virtio-blk on real files: first on io_uring, then with a seccomp filter that denies it. */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "devices/disk/disk.h"
#include "devices/disk/ring.h"
#include "devices/virtio/blk.h"
#include "driver.h"

#define SECTOR	   DISK_SECTOR_SIZE
#define IMAGE	   "image"
#define IMAGE_SIZE (8 * MiB)
#define NR_QUEUES  4
#define OK	   VIRTIO_BLK_S_OK
#define IOERR	   VIRTIO_BLK_S_IOERR
#define UNSUPP	   VIRTIO_BLK_S_UNSUPP
#define PENDING	   0xff

static struct error err;
static bool has_uring;

static void need_uring(void)
{
	if (!has_uring) {
		print_message("this is about io_uring, which is off\n");
		skip();
	}
}

static void make_file(const char *path, uint64_t size, const char *bytes, off_t offset)
{
	auto_close int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);

	require(fd >= 0 && ftruncate(fd, (off_t)size) == 0);
	require(pwrite(fd, bytes, strlen(bytes), offset) >= 0);
}

static void plug(struct driver *driver, const char *path, bool read_only, uint64_t features)
{
	const struct blk_config config = { { path, read_only }, "twenty-bytes-exactly", NR_QUEUES };

	if (virtio_blk_create(&driver->device, &driver->host, &config, &err) < 0)
		fail_msg("%s", err.text);
	assert_int_equal(driver->nr_messages, !has_uring);
	driver->nr_messages = 0;
	driver_start(driver, features);
}

static struct driver *plug_new(void **state)
{
	make_file(IMAGE, IMAGE_SIZE, "", 0);
	plug(*state, IMAGE, false, UINT64_MAX);
	return *state;
}

static uint8_t *filled(struct driver *driver, size_t size, int byte)
{
	return memset(driver_alloc(driver, size), byte, size);
}

static uint8_t *submit(struct driver *driver, uint16_t queue, uint32_t type, uint64_t sector,
		       void *data, uint32_t size)
{
	struct virtio_blk_outhdr *header = driver_alloc(driver, sizeof(*header));
	uint8_t *status = filled(driver, 1, PENDING);
	const struct driver_buffer buffers[] = {
		{ header, sizeof(*header), false },
		{ data ?: header, size, type == VIRTIO_BLK_T_IN || type == VIRTIO_BLK_T_GET_ID },
		{ status, 1, true },
	};

	*header = (struct virtio_blk_outhdr){ type, 0, sector };
	driver_submit(driver, queue, buffers, ARRAY_SIZE(buffers));
	return status;
}

static int ask(struct driver *driver, uint32_t type, uint64_t sector, void *data, uint32_t size)
{
	const uint8_t *status = submit(driver, 0, type, sector, data, size);

	driver_wait(driver, 0);
	return *status;
}

static int clear(struct driver *driver, uint32_t type, uint64_t sector, uint32_t count,
		 uint32_t flags)
{
	struct virtio_blk_discard_write_zeroes *range = driver_alloc(driver, sizeof(*range));

	*range = (struct virtio_blk_discard_write_zeroes){ sector, count, flags };
	return ask(driver, type, 0, range, sizeof(*range));
}

static void assert_file_holds(const char *path, uint64_t offset, size_t size, int byte)
{
	auto_close int fd = open(path, O_RDONLY);
	auto_free uint8_t *bytes = malloc(size);

	require(bytes && pread(fd, bytes, size, (off_t)offset) == (ssize_t)size);
	assert_int_equal(bytes[0], byte);
	assert_int_equal(memcmp(bytes, bytes + 1, size - 1), 0);
}

static uint64_t space_used(const char *path)
{
	struct stat status;

	require(stat(path, &status) == 0);
	return (uint64_t)status.st_blocks * 512;
}

static void data_survives_any_division(void **state)
{
	struct driver *driver = plug_new(state);
	const uint32_t size = 5 * MiB;
	struct virtio_blk_outhdr *header = driver_alloc(driver, sizeof(*header) + size);
	uint8_t *out = (uint8_t *)(header + 1), *in = filled(driver, size + 1, PENDING);
	const struct driver_buffer writing[] = {
		{ header, 3, false },
		{ (uint8_t *)header + 3, 13 + 1001, false },
		{ out + 1001, size - 1001, false },
		{ in + size, 1, true },
	};
	const struct driver_buffer reading[] = {
		{ header, sizeof(*header), false },
		{ in, 3 * MiB + 7, true },
		{ in + 3 * MiB + 7, 2 * MiB - 7 + 1, true },
	};
	uint64_t seed = 1;

	for (size_t i = 0; i < size; i += 8)
		store_le(out + i, 8, random_next(&seed));
	*header = (struct virtio_blk_outhdr){ VIRTIO_BLK_T_OUT, 0, (IMAGE_SIZE - size) / SECTOR };
	driver_submit(driver, 1, writing, ARRAY_SIZE(writing));
	assert_int_equal(driver_wait(driver, 1).len, 1);
	assert_int_equal(in[size], OK);
	assert_file_holds(IMAGE, 0, IMAGE_SIZE - size, 0);
	assert_file_holds(IMAGE, IMAGE_SIZE - 1, 1, out[size - 1]);

	header->type = VIRTIO_BLK_T_IN;
	in[size] = PENDING;
	driver_submit(driver, 2, reading, ARRAY_SIZE(reading));
	assert_int_equal(driver_wait(driver, 2).len, size + 1);
	assert_int_equal(in[size], OK);
	assert_int_equal(memcmp(in, out, size), 0);

	assert_int_equal(ask(driver, VIRTIO_BLK_T_GET_ID, 0, in, VIRTIO_BLK_ID_BYTES), OK);
	assert_memory_equal(in, "twenty-bytes-exactly", VIRTIO_BLK_ID_BYTES);
}

static void more_requests_than_the_disk_takes(void **state)
{
	struct driver *driver = plug_new(state);
	const uint8_t *statuses[NR_QUEUES * 80];

	_Static_assert(ARRAY_SIZE(statuses) > DISK_DEPTH, "some must wait");
	for (size_t i = 0; i < ARRAY_SIZE(statuses); i++)
		statuses[i] = i % 7 ? submit(driver, i % NR_QUEUES, VIRTIO_BLK_T_OUT, i,
					     filled(driver, SECTOR, (uint8_t)i), SECTOR) :
				      submit(driver, i % NR_QUEUES, VIRTIO_BLK_T_FLUSH, 0, NULL, 0);
	for (size_t i = 0; i < ARRAY_SIZE(statuses); i++)
		driver_wait(driver, i % NR_QUEUES);
	for (size_t i = 0; i < ARRAY_SIZE(statuses); i++) {
		assert_int_equal(*statuses[i], OK);
		assert_file_holds(IMAGE, i * SECTOR, SECTOR, i % 7 ? (uint8_t)i : 0);
	}
}

static void bad_requests_touch_nothing(void **state)
{
	struct driver *driver = plug_new(state);
	const uint64_t end = IMAGE_SIZE / SECTOR;
	uint8_t *data = filled(driver, 2 * SECTOR, 'x');

	assert_int_equal(ask(driver, VIRTIO_BLK_T_OUT, end - 1, data, 2 * SECTOR), IOERR);
	assert_int_equal(ask(driver, VIRTIO_BLK_T_OUT, BIT(55), data, SECTOR), IOERR);
	assert_int_equal(ask(driver, VIRTIO_BLK_T_OUT, UINT64_MAX, data, SECTOR), IOERR);
	assert_int_equal(ask(driver, VIRTIO_BLK_T_OUT, 0, data, 100), IOERR);
	assert_int_equal(ask(driver, VIRTIO_BLK_T_IN, end, data, SECTOR), IOERR);
	assert_int_equal(ask(driver, VIRTIO_BLK_T_SCSI_CMD, 0, data, SECTOR), UNSUPP);
	assert_int_equal(ask(driver, VIRTIO_BLK_T_DISCARD, 0, data, 15), IOERR);
	assert_int_equal(clear(driver, VIRTIO_BLK_T_DISCARD, 0, 8, 1), UNSUPP);
	assert_int_equal(clear(driver, VIRTIO_BLK_T_WRITE_ZEROES, 0, 8, 2), UNSUPP);
	assert_int_equal(clear(driver, VIRTIO_BLK_T_WRITE_ZEROES, end - 1, 2, 0), IOERR);
	assert_file_holds(IMAGE, 0, IMAGE_SIZE, 0);
	assert_int_equal(driver->nr_messages, 0);

	driver_submit(driver, 0, &(struct driver_buffer){ data, 16, false }, 1);
	driver_run(driver, 0);
	assert_contains(driver->message, "no room for its status");
	driver_start(driver, UINT64_MAX);
	assert_int_equal(ask(driver, VIRTIO_BLK_T_OUT, end - 2, data, 2 * SECTOR), OK);
}

static void check_clearing(struct driver *driver, const char *path)
{
	const uint32_t size = 3 * MiB, count = size / SECTOR;
	uint8_t *data = filled(driver, IMAGE_SIZE, 'x');

	make_file(path, IMAGE_SIZE, "", 0);
	plug(driver, path, false, UINT64_MAX);
	for (uint32_t unmap = 0; unmap < 2; unmap++) {
		assert_int_equal(ask(driver, VIRTIO_BLK_T_OUT, 0, data, IMAGE_SIZE), OK);
		assert_int_equal(clear(driver, VIRTIO_BLK_T_WRITE_ZEROES, 1, count, unmap), OK);
		assert_file_holds(path, 0, SECTOR, 'x');
		assert_file_holds(path, SECTOR, size, 0);
		assert_file_holds(path, SECTOR + size, SECTOR, 'x');
		assert_int_equal(space_used(path) < IMAGE_SIZE, unmap);
	}
	assert_int_equal(clear(driver, VIRTIO_BLK_T_DISCARD, 0, IMAGE_SIZE / SECTOR, 0), OK);
	assert_in_range(space_used(path), 0, 64 * KiB);
}

static void zeroes_and_discards(void **state)
{
	check_clearing(*state, IMAGE);
}

/* tmpfs has no FALLOC_FL_ZERO_RANGE. */
static void zeroes_are_written_out_if_need_be(void **state)
{
	auto_close int fd = memfd_create("image", 0);
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	check_clearing(*state, path);
}

static void read_only_disks_stay_so(void **state)
{
	struct driver *driver = *state;
	uint8_t *data = filled(driver, SECTOR, 'x');

	make_file(IMAGE, IMAGE_SIZE, "a", 0);
	plug(driver, IMAGE, true, UINT64_MAX);
	assert_true(virtio_has_feature(driver->device, VIRTIO_BLK_F_RO));
	assert_int_equal(ask(driver, VIRTIO_BLK_T_OUT, 0, data, SECTOR), IOERR);
	assert_int_equal(clear(driver, VIRTIO_BLK_T_DISCARD, 0, 8, 0), IOERR);
	assert_int_equal(clear(driver, VIRTIO_BLK_T_WRITE_ZEROES, 0, 8, 0), IOERR);
	assert_int_equal(ask(driver, VIRTIO_BLK_T_FLUSH, 0, NULL, 0), OK);
	assert_int_equal(ask(driver, VIRTIO_BLK_T_IN, 0, data, SECTOR), OK);
	assert_string_equal((char *)data, "a");
}

static void the_last_sector_is_padded_but_a_cut_file_fails(void **state)
{
	struct driver *driver = *state;
	uint8_t *data = filled(driver, 2 * SECTOR, 'x');

	make_file(IMAGE, 0, "end", SECTOR);
	plug(driver, IMAGE, false, UINT64_MAX);
	assert_int_equal(ask(driver, VIRTIO_BLK_T_IN, 0, data, 2 * SECTOR), OK);
	assert_memory_equal(data + SECTOR, (char[SECTOR]){ "end" }, SECTOR);
	require(truncate(IMAGE, SECTOR) == 0);
	assert_int_equal(ask(driver, VIRTIO_BLK_T_IN, 0, data, 2 * SECTOR), IOERR);
	assert_contains(driver->message, "shrunk");
}

static void a_short_write_is_an_error(void **state)
{
	struct driver *driver = plug_new(state);
	uint8_t *data = filled(driver, 2 * MiB, 'x');
	struct rlimit before;
	int statuses[2];

	getrlimit(RLIMIT_FSIZE, &before);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ MiB, before.rlim_max });
	for (size_t i = 0; i < ARRAY_SIZE(statuses); i++)
		statuses[i] = ask(driver, VIRTIO_BLK_T_OUT, 0, data, 2 * MiB);
	setrlimit(RLIMIT_FSIZE, &before);

	assert_int_equal(statuses[0], IOERR);
	assert_int_equal(statuses[1], IOERR);
	assert_file_holds(IMAGE, 0, MiB, 'x');
	assert_int_equal(driver->nr_messages, 1);
	assert_contains(driver->message, "ulimit -f");
	assert_int_equal(ask(driver, VIRTIO_BLK_T_OUT, 0, data, 2 * MiB), OK);
}

/* Read the disk's first MiB into each MiB of @data. */
static void start_reads(struct driver *driver, uint8_t *data, size_t size)
{
	for (size_t at = 0; at < size; at += MiB)
		submit(driver, 0, VIRTIO_BLK_T_IN, 0, data + at, MiB);
	assert_int_equal(loop_dispatch(&driver->loop, -1, &err), 0);
}

static void a_reset_waits_for_the_disk(void **state)
{
	const size_t size = 24 * MiB;
	struct driver *driver = plug_new(state);
	uint8_t *data = driver_alloc(driver, size);

	assert_int_equal(ask(driver, VIRTIO_BLK_T_OUT, 0, filled(driver, MiB, 'x'), MiB), OK);
	start_reads(driver, data, size);
	driver_write(driver, VIRTIO_REG_STATUS, 0);
	for (size_t end = size; end; end -= MiB)
		data[end - 1] = 0;
	driver_run(driver, 100);
	for (size_t end = size; end; end -= MiB)
		assert_int_equal(data[end - 1], 0);

	driver_start(driver, UINT64_MAX);
	assert_int_equal(ask(driver, VIRTIO_BLK_T_FLUSH, 0, NULL, 0), OK);
	/* The tear-down meets these in flight. */
	start_reads(driver, data, size / 2);
}

static atomic_bool storage_hangs, sync_waits, sync_fails;
static _Atomic ino_t last_synced;

/* The workers call this in the place of the C library's. A hang ends by itself after a while. */
int fdatasync(int fd)
{
	struct stat status;

	last_synced = fstat(fd, &status) == 0 ? status.st_ino : 0;
	if (sync_fails) {
		errno = EIO;
		return -1;
	}
	for (int i = 0; storage_hangs && i < 20000; i++) {
		sync_waits = true;
		usleep(1000);
	}
	sync_waits = false;
	return (int)syscall(SYS_fdatasync, fd);
}

static void *reset_device(void *driver)
{
	driver_write(driver, VIRTIO_REG_STATUS, 0);
	return sync_waits ? NULL : driver;
}

static void the_loop_runs_while_resets_wait(void **state)
{
	struct driver *driver = plug_new(state);
	pthread_t vcpus[2];
	void *waited;

	storage_hangs = true;
	submit(driver, 0, VIRTIO_BLK_T_FLUSH, 0, NULL, 0);
	for (int i = 0; !sync_waits; i++) {
		require(i < 60000);
		driver_run(driver, 1);
	}
	for (size_t i = 0; i < ARRAY_SIZE(vcpus); i++)
		require(pthread_create(&vcpus[i], NULL, reset_device, driver) == 0);
	for (int i = 0; i < 20; i++) {
		submit(driver, 1, VIRTIO_BLK_T_IN, 0, driver_alloc(driver, SECTOR), SECTOR);
		driver_run(driver, 5);
	}
	assert_true(sync_waits);

	storage_hangs = false;
	for (size_t i = 0; i < ARRAY_SIZE(vcpus); i++)
		require(pthread_join(vcpus[i], &waited) == 0 && waited);
	driver_start(driver, UINT64_MAX);
	assert_int_equal(ask(driver, VIRTIO_BLK_T_FLUSH, 0, NULL, 0), OK);
}

/* Make a system call fail in this thread, and in those that it starts. */
static void deny(unsigned int number, unsigned int code)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | code),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { ARRAY_SIZE(filter), filter };

	require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	require(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

/* Its filter stays, so it comes last. */
static void flushes_reach_the_host(void **state)
{
	struct driver *driver = *state;
	uint8_t *data = filled(driver, SECTOR, 'x');

	deny(SYS_fdatasync, EIO);
	plug_new(state);
	assert_int_equal(ask(driver, VIRTIO_BLK_T_OUT, 0, data, SECTOR), OK);
	assert_int_equal(ask(driver, VIRTIO_BLK_T_FLUSH, 0, NULL, 0), IOERR);
	assert_contains(driver->message, "cannot flush");
	driver_start(driver, ~BIT(VIRTIO_BLK_F_FLUSH));
	assert_int_equal(ask(driver, VIRTIO_BLK_T_OUT, 0, data, SECTOR), IOERR);
	assert_int_equal(ask(driver, VIRTIO_BLK_T_IN, 0, data, SECTOR), OK);
}

static void *flush_while_denied(void *opaque)
{
	deny(SYS_io_uring_enter, EIO);
	assert_int_equal(ask(opaque, VIRTIO_BLK_T_FLUSH, 0, NULL, 0), IOERR);
	return NULL;
}

static void a_failed_flush_is_never_forgotten(void **state)
{
	struct driver *driver = plug_new(state);
	pthread_t thread;

	need_uring();
	assert_int_equal(ask(driver, VIRTIO_BLK_T_FLUSH, 0, NULL, 0), OK);
	require(pthread_create(&thread, NULL, flush_while_denied, driver) == 0);
	pthread_join(thread, NULL);
	assert_int_equal(ask(driver, VIRTIO_BLK_T_OUT, 0, filled(driver, SECTOR, 1), SECTOR), OK);
	assert_int_equal(ask(driver, VIRTIO_BLK_T_FLUSH, 0, NULL, 0), IOERR);
}

static int refusal, nr_refusals_left;

/* The disk calls this in the place of liburing's. */
int io_uring_submit(struct io_uring *ring)
{
	if (!nr_refusals_left)
		return io_uring_submit_and_wait(ring, 0);
	nr_refusals_left--;
	return refusal;
}

static void a_ring_that_is_short_of_resources_only_delays_requests(void **state)
{
	struct driver *driver = plug_new(state);
	const int refusals[] = { -EAGAIN, -EBUSY, 0 };

	need_uring();
	for (size_t i = 0; i < ARRAY_SIZE(refusals); i++) {
		uint8_t *data = filled(driver, SECTOR, (int)('a' + i));
		const uint8_t *status;
		uint64_t start = clock_now_ns();

		refusal = refusals[i];
		nr_refusals_left = 5;
		assert_int_equal(ask(driver, VIRTIO_BLK_T_OUT, 0, data, SECTOR), OK);
		assert_true(clock_now_ns() - start >= 5 * NS_PER_MS); /* it has not spun */
		assert_file_holds(IMAGE, 0, SECTOR, data[0]);

		/* A snapshot waits for it too, with no help from the loop. */
		nr_refusals_left = 2;
		status = submit(driver, 0, VIRTIO_BLK_T_FLUSH, 0, NULL, 0);
		virtio_freeze(driver->device);
		virtio_thaw(driver->device);
		assert_int_equal(*status, OK);
		assert_int_equal(nr_refusals_left, 0);
		driver_wait(driver, 0);
	}
	assert_int_equal(driver->nr_messages, 0);
}

static int try_on_ring(struct io_uring *ring, int opcode, int fd, uint8_t flags)
{
	struct io_uring_sqe *sqe = io_uring_get_sqe(ring);
	struct io_uring_cqe *cqe;
	int result;

	io_uring_prep_rw(opcode, sqe, fd, NULL, 0, 0);
	sqe->flags = flags;
	require(io_uring_submit(ring) == 1 && io_uring_wait_cqe(ring, &cqe) == 0);
	result = cqe->res;
	io_uring_cqe_seen(ring, cqe);
	return result;
}

static void the_ring_reaches_only_its_image(void **state)
{
	auto_close int fd = memfd_create("image", 0), event = event_create(&err);
	const struct disk_image image = { .fd = fd, .read_only = true };
	struct io_uring ring;

	need_uring();
	for (int expected = 0; expected >= -EACCES; expected -= EACCES) {
		if (expected)
			require(disk_ring_create(&ring, &image, 4, event) == 0);
		else
			require(io_uring_queue_init(4, &ring, 0) == 0 &&
				io_uring_register_files(&ring, &fd, 1) == 0);
		assert_int_equal(try_on_ring(&ring, IORING_OP_READV, 0, IOSQE_FIXED_FILE), 0);
		assert_int_equal(try_on_ring(&ring, IORING_OP_READV, fd, 0), expected);
		assert_int_equal(try_on_ring(&ring, IORING_OP_NOP, 0, IOSQE_FIXED_FILE), expected);
		assert_int_equal(try_on_ring(&ring, IORING_OP_WRITEV, 0, IOSQE_FIXED_FILE),
				 expected);
		assert_int_equal(io_uring_register_eventfd(&ring, event), expected);
		disk_ring_destroy(&ring);
	}
}

static int try_open(struct driver *driver, struct disk_config config)
{
	struct disk_image image;
	int ret = disk_image_open(&image, &config, &driver->log, &err);

	if (ret == 0)
		disk_image_close(&image);
	return ret;
}

static void writers_are_alone(void **state)
{
	const struct disk_config writer = { IMAGE }, reader = { IMAGE, true };
	struct driver *driver = plug_new(state);

	assert_int_equal(try_open(driver, writer), -EBUSY);
	assert_contains(err.text, "in use by another");
	assert_int_equal(try_open(driver, reader), -EBUSY);
	virtio_destroy(driver->device);
	plug(driver, IMAGE, true, UINT64_MAX);
	assert_int_equal(try_open(driver, reader), 0);
	assert_int_equal(try_open(driver, writer), -EBUSY);
}

static void other_things_are_named(void **state)
{
	static const struct {
		const char *bytes, *words;
		off_t offset;
	} cases[] = {
		{ "QFI\xfb", "qemu-img convert -f qcow2 -O raw 'image'" },
		{ "KDMV", "a VMDK image" },
		{ "# Disk DescriptorFile", "a VMDK image" },
		{ "vhdxfile", "a VHDX image" },
		{ "conectix", "-f vpc" },
		{ "\x7f\x10\xda\xbe", "a VDI image", 64 },
		{ "\3757zXZ", "compressed with xz" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		make_file(IMAGE, MiB, cases[i].bytes, cases[i].offset);
		assert_int_equal(try_open(*state, (struct disk_config){ IMAGE }), -EMEDIUMTYPE);
		assert_contains(err.text, cases[i].words);
		assert_int_equal(try_open(*state, (struct disk_config){ IMAGE, .raw = true }), 0);
	}
	make_file(IMAGE, 0, "", 0);
	assert_int_equal(try_open(*state, (struct disk_config){ IMAGE }), -EINVAL);
	assert_contains(err.text, "is empty");
	require(mkfifo("fifo", 0600) == 0);
	assert_int_equal(try_open(*state, (struct disk_config){ "fifo", true }), -EINVAL);
	assert_contains(err.text, "neither a file nor a block device");
	unlink("fifo");
}

static uint64_t capacity(const struct driver *driver)
{
	return virtio_read_config(driver->device, 0, sizeof(uint64_t));
}

static void a_file_is_replaced_or_measured_again(void **state)
{
	struct driver *driver = plug_new(state);
	uint8_t *data = filled(driver, SECTOR, 0);
	const struct disk_config next = { "next" };
	struct disk_image other;

	make_file("next", MiB, "next", 0);
	require(disk_image_open(&other, &next, &driver->log, &err) == 0);
	assert_int_equal(virtio_blk_replace(driver->device, "next", &err), -EBUSY);
	assert_int_equal(virtio_blk_replace(driver->device, "missing", &err), -ENOENT);
	assert_int_equal(capacity(driver), IMAGE_SIZE / SECTOR);
	disk_image_close(&other);

	assert_int_equal(virtio_blk_replace(driver->device, "next", &err), 0);
	assert_int_equal(capacity(driver), MiB / SECTOR);
	assert_int_equal(ask(driver, VIRTIO_BLK_T_IN, 0, data, SECTOR), OK);
	assert_string_equal((char *)data, "next");
	assert_int_equal(ask(driver, VIRTIO_BLK_T_IN, MiB / SECTOR, data, SECTOR), IOERR);
	assert_int_equal(try_open(driver, (struct disk_config){ IMAGE }), 0);

	require(truncate("next", 2 * MiB) == 0);
	assert_int_equal(virtio_blk_replace(driver->device, "./next", &err), 0);
	assert_int_equal(ask(driver, VIRTIO_BLK_T_IN, MiB / SECTOR, data, SECTOR), OK);
	assert_int_equal(
		disk_image_open_next(&other, &(struct disk_image){ -1 }, &next, &driver->log, &err),
		-EBUSY);
	assert_int_equal(driver->nr_config_interrupts, 2);
	unlink("next");
}

static void the_old_file_is_flushed_and_a_failure_is_told_once(void **state)
{
	struct driver *driver = plug_new(state);
	struct stat old;

	make_file("next", MiB, "", 0);
	require(stat(IMAGE, &old) == 0);
	last_synced = 0;
	assert_int_equal(virtio_blk_replace(driver->device, "next", &err), 0);
	assert_int_equal(last_synced, old.st_ino);

	sync_fails = true;
	assert_int_equal(virtio_blk_replace(driver->device, IMAGE, &err), -EIO);
	sync_fails = false;
	assert_contains(err.text, "cannot flush next");
	assert_int_equal(capacity(driver), MiB / SECTOR);
	assert_int_equal(ask(driver, VIRTIO_BLK_T_FLUSH, 0, NULL, 0), IOERR);
	assert_int_equal(virtio_blk_replace(driver->device, IMAGE, &err), 0);
	assert_int_equal(ask(driver, VIRTIO_BLK_T_FLUSH, 0, NULL, 0), OK);
	unlink("next");
}

static _Atomic pid_t replacer;

/* Until it sleeps, or has ended because it did not wait. */
static void wait_for_the_replacer(void)
{
	char path[64], run_state = 'R';

	for (int i = 0; run_state != 'S'; i++) {
		FILE *file;

		require(i < 60000);
		usleep(1000);
		if (!replacer)
			continue;
		snprintf(path, sizeof(path), "/proc/self/task/%d/stat", replacer);
		file = fopen(path, "re");
		if (!file || fscanf(file, "%*[^)]) %c", &run_state) != 1)
			run_state = 'S';
		if (file)
			fclose(file);
	}
	replacer = 0;
}

static void *replace_with_next(void *device)
{
	struct error why;

	replacer = gettid();
	return virtio_blk_replace(device, "next", &why) == 0 ? device : NULL;
}

/* The disk writes it in several calls, so only waiting for it keeps it in one file. */
static void a_request_never_spans_two_files(void **state)
{
	struct driver *driver = plug_new(state);
	struct pollfd loop = { driver->loop.epoll_fd, POLLIN };
	const uint8_t *status =
		submit(driver, 0, VIRTIO_BLK_T_OUT, 0, filled(driver, IMAGE_SIZE, 1), IMAGE_SIZE);
	struct stat next;
	pthread_t thread;
	void *result;

	make_file("next", IMAGE_SIZE, "", 0);
	while (!driver->device->traffic.tx.requests)
		require(poll(&loop, 1, 10000) == 1 && loop_dispatch(&driver->loop, 0, &err) == 0);
	require(pthread_create(&thread, NULL, replace_with_next, driver->device) == 0);
	wait_for_the_replacer();
	driver_wait(driver, 0);
	pthread_join(thread, &result);
	assert_true(result && *status == OK);
	assert_true(stat("next", &next) == 0 && next.st_blocks == 0);
	unlink("next");
}

static void a_limit_holds_requests_until_it_is_lifted(void **state)
{
	struct driver *driver = plug_new(state);
	struct virtio_traffic *traffic = &driver->device->traffic;
	const struct rate hourly = { 2 * SECTOR, 3600 * NS_PER_SEC };
	uint8_t *data = filled(driver, SECTOR, 0);
	const uint8_t *status;

	require(virtio_set_limit(driver->device, &traffic->rx, LIMIT_BYTES, hourly, &err) == 0);
	assert_int_equal(ask(driver, VIRTIO_BLK_T_IN, 0, data, SECTOR), OK);
	assert_int_equal(ask(driver, VIRTIO_BLK_T_OUT, 0, data, SECTOR), OK);
	status = submit(driver, 1, VIRTIO_BLK_T_IN, 0, data, SECTOR);
	driver_run(driver, 20);
	assert_int_equal(*status, PENDING);
	require(virtio_set_limit(driver->device, &traffic->rx, LIMIT_BYTES, (struct rate){ 0 },
				 &err) == 0);
	driver_wait(driver, 1);
	assert_true(traffic->rx.bytes == 2 * SECTOR && traffic->tx.requests == 1);
	assert_int_equal(traffic->rx.throttles, 1);
}

#define ON_EITHER_ENGINE                                                                         \
	driver_test(data_survives_any_division), driver_test(more_requests_than_the_disk_takes), \
		driver_test(bad_requests_touch_nothing), driver_test(zeroes_and_discards),       \
		driver_test(zeroes_are_written_out_if_need_be),                                  \
		driver_test(read_only_disks_stay_so),                                            \
		driver_test(a_file_is_replaced_or_measured_again),                               \
		driver_test(a_request_never_spans_two_files),                                    \
		driver_test(the_last_sector_is_padded_but_a_cut_file_fails),                     \
		driver_test(a_short_write_is_an_error), driver_test(a_reset_waits_for_the_disk)

int main(void)
{
	const struct CMUnitTest as_it_is[] = {
		ON_EITHER_ENGINE,
		driver_test(a_failed_flush_is_never_forgotten),
		driver_test(a_ring_that_is_short_of_resources_only_delays_requests),
		driver_test(the_old_file_is_flushed_and_a_failure_is_told_once),
		cmocka_unit_test(the_ring_reaches_only_its_image),
		driver_test(writers_are_alone),
		driver_test(other_things_are_named),
		driver_test(a_limit_holds_requests_until_it_is_lifted),
	};
	const struct CMUnitTest on_threads[] = {
		ON_EITHER_ENGINE,
		driver_test(the_loop_runs_while_resets_wait),
		driver_test(flushes_reach_the_host),
	};
	char directory[] = "/var/tmp/vmm-blk-XXXXXX";
	struct io_uring ring;
	int failures;

	if (!mkdtemp(directory) || chdir(directory) < 0)
		return 1;
	/* This thread stands in for the event loop's, which blocks the signal. */
	signal(SIGXFSZ, SIG_IGN);
	has_uring = io_uring_queue_init(1, &ring, 0) == 0;
	if (has_uring)
		io_uring_queue_exit(&ring);
	failures = cmocka_run_group_tests(as_it_is, NULL, NULL);
	deny(SYS_io_uring_setup, EPERM);
	has_uring = false;
	failures += cmocka_run_group_tests(on_threads, NULL, NULL);
	unlink(IMAGE);
	rmdir(directory);
	return failures;
}
