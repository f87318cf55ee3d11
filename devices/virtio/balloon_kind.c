// SPDX-License-Identifier: Apache-2.0
/* What --balloon and its options mean. */
#include "devices/virtio/balloon.h"

#include <linux/virtio_balloon.h>

static int balloon_create(struct virtio_device **device, const void *values,
			  struct device_setup *setup, struct error *err)
{
	const struct balloon_spec *spec = values;
	int ret = virtio_balloon_create(device, setup->host, spec->options, err);

	if (ret == 0)
		virtio_balloon_set_target(*device, spec->size);
	return ret;
}

#define AT(member) offsetof(struct balloon_spec, member)

static int balloon_update(struct virtio_device *device, const struct key *key, const void *values,
			  struct error *err)
{
	const struct balloon_spec *spec = values;
	uint64_t period = spec->options.stats_period_ns;

	if (key->offset == AT(size)) {
		virtio_balloon_set_target(device, spec->size);
		return 0;
	}
	if (key->offset == AT(hint))
		return virtio_balloon_hint(device, spec->hint, err);
	if (!period != !(device->features & BIT(VIRTIO_BALLOON_F_STATS_VQ)))
		return error_set(
			err, -EINVAL,
			"the balloon's statistics cannot be turned on or off while the guest runs\n"
			"choose that with --balloon-stats at its start");
	if (period)
		virtio_balloon_set_period(device, period);
	return 0;
}

/* The guest's own figures, such as "memory.free_memory". */
static int read_guest_memory(struct virtio_device *device, const char *name, uint64_t *value)
{
	/* By VIRTIO_BALLOON_S_* */
	static const char *const names[BALLOON_NR_STATS] = {
		"swap_in",	    "swap_out",	   "major_faults",
		"minor_faults",	    "free_memory", "total_memory",
		"available_memory", "disk_caches", "hugetlb_allocations",
		"hugetlb_failures", "oom_kill",	   "alloc_stall",
		"async_scan",	    "direct_scan", "async_reclaim",
		"direct_reclaim",
	};

	if (strncmp(name, "memory.", strlen("memory.")) != 0)
		return -ENOENT;
	for (unsigned int tag = 0; tag < ARRAY_SIZE(names); tag++) {
		if (strcmp(names[tag], name + strlen("memory.")) == 0)
			return device && virtio_balloon_stat(device, tag, value) ? 0 : -ENODATA;
	}
	return -ENOENT;
}

static int read_unlisted(struct virtio_device *device, const char *name, uint64_t *value)
{
	bool of_host = strcmp(name, "balloon.hint_command") == 0;

	if (!of_host && strcmp(name, "balloon.hint_answer") != 0)
		return read_guest_memory(device, name, value);
	return device && virtio_balloon_hint_state(device, of_host, value) ? 0 : -ENODATA;
}

/* clang-format off */
static const struct key keys[] = {
	/* A snapshot has the size in the device's state. */
	{ "size", "SIZE", &mebibytes_type, AT(size), KEY_LIVE | KEY_IMPLIES, .fallback = "0",
	  .max = 64 * TiB, .option = "balloon-size", .topic = "devices",
	  .help = "Ask the guest to do without this much. A bare number is MiB. Implies --balloon." },
	{ "stats", "DURATION", &duration_type, AT(options.stats_period_ns),
	  KEY_SAVED | KEY_LIVE | KEY_IMPLIES, .option = "balloon-stats", .topic = "devices",
	  .help = "Ask the guest this often how it uses its memory; 0 is never. Implies --balloon." },
	{ "deflate", "[=false]", &switch_type, AT(options.deflate_on_oom), KEY_SAVED,
	  .fallback = "true", .option = "balloon-deflate", .topic = "devices",
	  .help = "Let the guest take memory back from the balloon when it runs out." },
	{ "reporting", "[=false]", &switch_type, AT(options.reporting), KEY_SAVED,
	  .fallback = "true", .option = "balloon-reporting", .topic = "devices",
	  .help = "Let the guest report its free memory, which the host then takes back." },
	{ "hinting", NULL, &switch_type, AT(options.hinting), KEY_SAVED | KEY_SHAPES | KEY_IMPLIES,
	  .option = "balloon-hinting", .topic = "devices",
	  .help = "Let the API ask the guest for all its free memory at once. Implies --balloon." },
	{ "hint", "stop|run|hold", &choice_type, AT(hint), KEY_LIVE },
	{ NULL },
};
/* clang-format on */

static const struct device_counter counters[] = {
	{ "balloon.bytes", virtio_balloon_size },
	{ "balloon.target_bytes", virtio_balloon_target },
	{ NULL },
};

static const struct syscall_rule calls[] = { SYSCALL(madvise), SYSCALLS_END };

const struct device_kind balloon_kind = {
	.name = "balloon",
	.id = VIRTIO_ID_BALLOON,
	.topic = "devices",
	.help = "Let the guest give its free memory back to the host.",
	.keys = keys,
	.size = sizeof(struct balloon_spec),
	.is_saved = true,
	.create = balloon_create,
	.update = balloon_update,
	.counters = counters,
	.read_unlisted = read_unlisted,
	.driver = { "virtio_balloon", "VIRTIO_BALLOON", "--balloon",
		    VIRTIO_DRIVERS "virtio_balloon" },
	.calls = calls,
};
