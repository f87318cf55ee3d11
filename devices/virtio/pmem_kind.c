// SPDX-License-Identifier: Apache-2.0
/* What --pmem means. */
#include <stdio.h>

#include "devices/disk/kind.h"
#include "devices/virtio/pmem.h"

#define AT(member) offsetof(struct pmem_spec, member)

/* In a list, the first is the name before the others. */
static const struct key keys[] = {
	{ "file", "pmem.img", &name_type, AT(path), KEY_SAVED | KEY_READS },
	{ "ro", NULL, &switch_type, AT(read_only), KEY_SAVED },
	{ "root", NULL, &switch_type, AT(is_root), KEY_SAVED },
	{ "bytes", "1G/1s", &byte_rate_type, AT(limits.rates[LIMIT_BYTES]), KEY_SAVED | KEY_LIVE },
	{ "ops", "10/1s", &op_rate_type, AT(limits.rates[LIMIT_OPS]), KEY_SAVED | KEY_LIVE },
	{ NULL },
};

static int pmem_check(const void *values, struct error *err)
{
	const struct pmem_spec *spec = values;

	return spec->path ? 0 : error_set(err, -EINVAL, "it has no file\nset the key file");
}

static bool pmem_is_writable(const void *values)
{
	return !((const struct pmem_spec *)values)->read_only;
}

unsigned int pmem_count_roots(const struct device_spec *specs)
{
	const struct device_spec *spec;
	unsigned int count = 0;

	for (size_t i = 0; (spec = device_spec_at(specs, &pmem_kind, i)); i++)
		count += ((const struct pmem_spec *)spec->values)->is_root;
	return count;
}

static int pmem_create(struct virtio_device **device, const void *values,
		       struct device_setup *setup, struct error *err)
{
	const struct pmem_spec *spec = values;

	if (setup->rewinds && !spec->read_only)
		return error_set(err, -EINVAL,
				 "a rewind cannot undo writes to %s, and would corrupt it\nadd ,ro",
				 spec->path);
	if (spec->is_root && pmem_count_roots(setup->specs) + disk_count_roots(setup->specs) > 1)
		return error_set(err, -EINVAL, "two devices have ,root\nleave one out");
	if (spec->is_root)
		snprintf(setup->root_arguments, sizeof(setup->root_arguments),
			 "root=/dev/pmem%u %s", setup->index, spec->read_only ? "ro" : "rw");
	return virtio_pmem_create(device, spec, setup, err);
}

static int pmem_update(struct virtio_device *device, const struct key *key, const void *values,
		       struct error *err)
{
	return virtio_update_limit(device, &device->traffic.rx, key, values, err);
}

static const struct device_counter counters[] = {
	{ "pmem.flushes", traffic_flushes },
	{ "pmem.errors", traffic_errors },
	{ "pmem.throttles", traffic_rx_throttles },
	{ NULL },
};

static const struct syscall_rule plug_calls[] = { SYSCALLS_END };

const struct device_kind pmem_kind = {
	.name = "pmem",
	.id = VIRTIO_ID_PMEM,
	.repeats = true,
	.argument = "FILE[,ro]",
	.topic = "devices",
	.help = "A file that the guest maps as persistent memory, /dev/pmemN. May be repeated. It "
		"also takes ,root and the limits on flushes ,bytes=RATE ,ops=RATE.",
	.keys = keys,
	.size = sizeof(struct pmem_spec),
	.is_saved = true,
	.parse_name = device_spec_parse_file,
	.check = pmem_check,
	.is_writable = pmem_is_writable,
	.create = pmem_create,
	.update = pmem_update,
	.counters = counters,
	.driver = { "virtio_pmem", "VIRTIO_PMEM", "--pmem", VIRTIO_DRIVERS "virtio_pmem" },
	.calls = disk_syscalls,
	.plug_calls = plug_calls,
};
