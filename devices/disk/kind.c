// SPDX-License-Identifier: Apache-2.0
#include "devices/disk/kind.h"

#include <limits.h>
#include <linux/fs.h>
#include <linux/io_uring.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/units.h"
#include "devices/disk/disk.h"
#include "devices/disk/partitions.h"
#include "devices/virtio/vhost_blk.h"

#define MAX_ROOT_NAME 96
#define NR_LETTERS    26

static int set_serial(const struct key *key, void *member, const char *text, struct error *err)
{
	if (strlen(text) > VIRTIO_BLK_ID_BYTES)
		return error_set(err, -EINVAL, "the serial is %zu bytes long\ngive it 1 to %d",
				 strlen(text), VIRTIO_BLK_ID_BYTES);
	memcpy(member, text, strlen(text) + 1);
	return 0;
}

static void print_serial(const struct key *key, const void *member, struct key_printer *printer)
{
	if (*(const char *)member)
		key_print(printer, "%s", (const char *)member);
}

static int set_root(const struct key *key, void *member, const char *text, struct error *err)
{
	if (strlen(text) > MAX_ROOT_NAME || strpbrk(text, " \t\n\v\f\r\""))
		return error_set(
			err, -EINVAL,
			"'%.64s' is not a name for a root\nwrite it like root=PARTUUID=ID, "
			"in at most %d bytes and with no blank",
			text, MAX_ROOT_NAME);
	return text_type.parse(key, member, text_is(text, "true") ? "" : text, err);
}

static int set_cache(const struct key *key, void *member, const char *text, struct error *err)
{
	if (!text_is(text, "unsafe") && !text_is(text, "writeback"))
		return error_set(err, -EINVAL,
				 "there is no cache '%.64s'\nchoose writeback or unsafe", text);
	*(bool *)member = text_is(text, "unsafe");
	return 0;
}

static void print_cache(const struct key *key, const void *member, struct key_printer *printer)
{
	key_print(printer, "%s", *(const bool *)member ? "unsafe" : "writeback");
}

static int set_engine(const struct key *key, void *member, const char *text, struct error *err)
{
	if (!text_is(text, "uring") && !text_is(text, "threads"))
		return error_set(err, -EINVAL,
				 "there is no I/O engine '%.64s'\nchoose uring or threads", text);
	*(enum disk_engine *)member =
		text_is(text, "uring") ? DISK_ENGINE_URING : DISK_ENGINE_THREADS;
	return 0;
}

static void print_engine(const struct key *key, const void *member, struct key_printer *printer)
{
	enum disk_engine engine = *(const enum disk_engine *)member;

	if (engine != DISK_ENGINE_ANY)
		key_print(printer, "%s", engine == DISK_ENGINE_URING ? "uring" : "threads");
}

static const struct value_type serial_type = { VIRTIO_BLK_ID_BYTES + 1, set_serial, print_serial };
static const struct value_type root_type = TEXT_TYPE(set_root);
static const struct value_type cache_type = { sizeof(bool), set_cache, print_cache };
static const struct value_type engine_type = { sizeof(enum disk_engine), set_engine, print_engine };

#define AT(member) offsetof(struct blk_config, member)

/* In a list, the first is the name before the others. */
static const struct key keys[] = {
	{ "file", "disk.img", &name_type, AT(disk.path), KEY_SAVED | KEY_LIVE | KEY_READS },
	{ "ro", NULL, &switch_type, AT(disk.read_only), KEY_SAVED },
	{ "rw", NULL, &negation_type, AT(disk.read_only) },
	{ "raw", NULL, &switch_type, AT(disk.raw), KEY_SAVED },
	{ "serial", "ID", &serial_type, AT(serial), KEY_SAVED },
	{ "root", "[=PARTUUID=ID]", &root_type, AT(root), KEY_SAVED },
	{ "cache", "unsafe", &cache_type, AT(unsafe), KEY_SAVED },
	{ "io", "threads", &engine_type, AT(disk.engine), KEY_SAVED },
	{ "bytes", "10M/1s", &byte_rate_type, AT(limits.rates[LIMIT_BYTES]), KEY_SAVED | KEY_LIVE },
	{ "ops", "1000/1s", &op_rate_type, AT(limits.rates[LIMIT_OPS]), KEY_SAVED | KEY_LIVE },
	{ "vhost-user", NULL, &switch_type, AT(vhost_user) },
	{ "fd", "3", &count_type, AT(disk.fd), .min = 3, .max = INT_MAX },
	{ NULL },
};

static int disk_check(const void *values, struct error *err)
{
	const struct blk_config *config = values;

	if (!config->disk.path)
		return error_set(err, -EINVAL, "it has no file\nset the key file");
	if (config->vhost_user &&
	    (config->disk.read_only || config->disk.engine || config->disk.fd ||
	     config->limits.rates[LIMIT_BYTES].size || config->limits.rates[LIMIT_OPS].size))
		return error_set(err, -EINVAL,
				 "with vhost-user, the back end serves the requests\n"
				 "leave out ro, io, fd and the limits, and set them there");
	return 0;
}

static const char *disk_why_unsaved(const void *values)
{
	return ((const struct blk_config *)values)->vhost_user ?
		       "another program serves it, through vhost-user" :
		       NULL;
}

static bool disk_is_writable(const void *values)
{
	return !((const struct blk_config *)values)->disk.read_only;
}

unsigned int disk_count_roots(const struct device_spec *specs)
{
	const struct device_spec *spec;
	unsigned int count = 0;

	for (size_t i = 0; (spec = device_spec_at(specs, &disk_kind, i)); i++)
		count += ((const struct blk_config *)spec->values)->root != NULL;
	return count;
}

/* Put the number of the root's partition after @name, if the disk has partitions. */
static int add_partition(char *name, size_t size, const struct disk *disk, unsigned int machine,
			 struct error *err)
{
	struct partition_table table;
	int number;

	partitions_read(&table, disk_image(disk), machine);
	number = partitions_find_root(&table, disk_path(disk), name, err);
	if (number > 0)
		snprintf(name + strlen(name), size - strlen(name), "%d", number);
	return number < 0 ? number : 0;
}

/* The first disk is the root, unless the user has said something else. */
static int choose_root(const struct blk_config *config, struct virtio_device *device,
		       struct device_setup *setup, struct error *err)
{
	bool is_named = config->root && *config->root;
	unsigned int nr_roots = disk_count_roots(setup->specs);
	char name[32];
	int ret = 0;

	if (nr_roots > 1)
		return error_set(err, -EINVAL, "two disks have ,root\nleave one out");
	if (!config->root && (setup->index || !setup->wants_root || nr_roots))
		return 0;
	snprintf(name, sizeof(name), "/dev/vd%s%c", setup->index < NR_LETTERS ? "" : "a",
		 'a' + setup->index % NR_LETTERS);
	if (!is_named && setup->mounts_root && !config->vhost_user)
		ret = add_partition(name, sizeof(name), virtio_blk_disk(device), setup->elf_machine,
				    err);
	snprintf(setup->root_arguments, sizeof(setup->root_arguments), "root=%s %s",
		 is_named ? config->root : name,
		 device->features & BIT(VIRTIO_BLK_F_RO) ? "ro" : "rw");
	return ret;
}

static int disk_create(struct virtio_device **device, const void *values,
		       struct device_setup *setup, struct error *err)
{
	struct blk_config config = *(const struct blk_config *)values;
	int ret;

	if (setup->rewinds && !config.disk.read_only)
		return error_set(err, -EINVAL,
				 "a rewind cannot undo writes to %s, and would corrupt it\n"
				 "add ,ro, and let the guest write to a tmpfs",
				 config.disk.path);
	config.nr_cpus = setup->nr_cpus;
	/* Disks are renumbered as they come and go, so a late one is named after its slot. */
	if (!config.serial[0])
		snprintf(config.serial, sizeof(config.serial), "%s%u",
			 setup->late_slot ? "slot" : "disk", setup->late_slot ?: setup->index);
	/* A ring that could be made in the sandbox would be a way out of it. */
	if (setup->late_slot)
		config.disk.engine = DISK_ENGINE_THREADS;
	if (config.vhost_user)
		ret = vhost_blk_create(device, setup->host, &config, err);
	else
		ret = virtio_blk_create(device, setup->host, &config, err);
	return ret < 0 || setup->late_slot ? ret : choose_root(&config, *device, setup, err);
}

static int disk_update(struct virtio_device *device, const struct key *key, const void *values,
		       struct error *err)
{
	const struct blk_config *config = values;

	if (vhost_blk_is(device) && key->offset != AT(disk.path))
		return error_set(
			err, -EINVAL,
			"with vhost-user, the back end serves the requests\nlimit them there");
	if (vhost_blk_is(device))
		return vhost_blk_refresh(device, config->disk.path, err);
	if (key->offset == AT(disk.path))
		return virtio_blk_replace(device, config->disk.path, err);
	return virtio_update_limit(device, &device->traffic.rx, key, values, err);
}

static const struct device_counter counters[] = {
	{ "disk.reads", traffic_rx_requests },	    { "disk.read_bytes", traffic_rx_bytes },
	{ "disk.writes", traffic_tx_requests },	    { "disk.write_bytes", traffic_tx_bytes },
	{ "disk.flushes", traffic_flushes },	    { "disk.errors", traffic_errors },
	{ "disk.throttles", traffic_rx_throttles }, { NULL },
};

/* What a ring does is beyond the filter, so each disk's ring is restricted to that disk. */
const struct syscall_rule disk_syscalls[] = {
	SYSCALL(io_uring_enter),
	SYSCALL_WITH(io_uring_register, 1, IORING_UNREGISTER_FILES),
	SYSCALL(preadv),
	SYSCALL(pwritev),
	SYSCALL(fdatasync),
	SYSCALL(fallocate),
	SYSCALL_IOCTL(BLKDISCARD),
	SYSCALL_IOCTL(BLKGETSIZE64),
	SYSCALL_IOCTL(BLKSSZGET),
	SYSCALL_IOCTL(BLKROGET),
	LIMIT_SYSCALLS,
	SYSCALLS_END,
};

static const struct syscall_rule control_calls[] = {
	SYSCALL_WITH(io_uring_register, 1, IORING_REGISTER_FILES_UPDATE),
	SYSCALLS_END,
};

static const struct syscall_rule plug_calls[] = {
	SYSCALL_WITH(socket, 0, AF_UNIX),
	SYSCALL(connect),
	SYSCALLS_END,
};

const struct device_kind disk_kind = {
	.name = "disk",
	.id = VIRTIO_ID_BLOCK,
	.repeats = true,
	.argument = "FILE[,ro]",
	.topic = "everyday",
	.help = "A raw disk image or a block device. May be repeated; the first, or its root partition, is the root unless "
		"--append has root=. With COMMAND it is only data, and the guest can read the host's "
		"files. Add ,serial=ID to name it, or ,raw to skip the check of its "
		"format. It also takes ,root[=PARTUUID=ID] ,cache=writeback|unsafe "
		",io=uring|threads and the limits ,bytes=RATE ,ops=RATE. With ,vhost-user, FILE is the "
		"socket of a program that serves the disk.",
	.keys = keys,
	.size = sizeof(struct blk_config),
	.is_saved = true,
	.parse_name = device_spec_parse_file,
	.check = disk_check,
	.why_unsaved = disk_why_unsaved,
	.is_writable = disk_is_writable,
	.create = disk_create,
	.update = disk_update,
	.counters = counters,
	.driver = { "virtio_blk", "VIRTIO_BLK", "--disk", VIRTIO_DRIVERS "virtio_blk" },
	.calls = disk_syscalls,
	.control_calls = control_calls,
	.plug_calls = plug_calls,
};
