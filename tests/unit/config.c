// SPDX-License-Identifier: Apache-2.0
/* Options and devices' keys: how they are parsed, and what a snapshot makes of them. */
#include <fcntl.h>

#include "devices/disk/kind.h"
#include "devices/net/kind.h"
#include "devices/virtio/balloon.h"
#include "devices/virtio/rng.h"
#include "devices/vsock/kind.h"
#include "unit.h"
#include "vmm/cli/options.h"
#include "vmm/shares.h"
#include "vmm/snapshot/saved_config.h"

#define PAIRS(...) ((const char *const[]){ __VA_ARGS__, NULL })

static struct error err;
static struct vm_config config;
static struct saved_config saved;

static int set_up(void **state)
{
	config_init(&config);
	return 0;
}

static int tear_down(void **state)
{
	config_free(&config);
	saved_config_free(&saved);
	return 0;
}

static void start_again(const char *const *pairs)
{
	config_free(&config);
	config_init(&config);
	for (; pairs && *pairs; pairs += 2) {
		if (config_set(&config, pairs[0], pairs[1], &err) < 0)
			fail_msg("%s", err.text);
	}
}

static const void *parse(const struct device_kind *kind, const char *value)
{
	start_again(PAIRS(kind->name, value));
	return config_device(&config, kind, 0);
}

static uint64_t number(const char *name)
{
	uint64_t value;

	require(config_get(&config, name, &value, &err) == 0);
	return value;
}

static void touch(const char *path)
{
	require(close(creat(path, 0600)) == 0);
}

static void assert_disk(const char *value, const char *path, bool read_only, const char *serial)
{
	const struct blk_config *disk = parse(&disk_kind, value);

	assert_string_equal(disk->disk.path, path);
	assert_int_equal(disk->disk.read_only, read_only);
	assert_string_equal(disk->serial, serial);
}

static void assert_refused(const char *name, const char *value, const char *why)
{
	start_again(NULL);
	assert_true(config_set(&config, name, value, &err) < 0);
	assert_contains(err.text, why);
	assert_null(config.devices);
}

static void a_disk_s_name_may_have_commas(void **state)
{
	assert_disk("a,b", "a,b", false, "");
	assert_disk("a,b,serial=x,RO,raw", "a,b", true, "x");
	assert_disk("a,ro", "a", true, "");
	assert_disk("a,file=b", "a,file=b", false, "");
	touch("a,ro");
	assert_disk("a,ro", "a,ro", false, "");
	assert_disk("a,ro,serial=x", "a,ro", false, "x");
	assert_disk("a,ro,ro", "a,ro", true, "");
	touch("a");
	assert_disk("a,ro", "a", true, "");
	assert_disk("a,ro,rw", "a,ro", false, "");
	unlink("a");
	unlink("a,ro");
	assert_refused("disk", "a,serial=twenty-one-bytes-long", "21 bytes long");
}

static void two_dashes_end_the_name(void **state)
{
	static const char *const bad[] = { "a,root=a b", "a,cache=none", "a,io=aio", "a,bytes=1M",
					   "a,ops=x/1s" };
	const struct limits limits = { { { MiB, 2 * NS_PER_SEC, 3 * KiB }, { 5, NS_PER_SEC } } };
	const struct blk_config *disk;

	touch("a,ro,--");
	assert_disk("a,ro,--", "a,ro", false, "");
	assert_disk("a,ro,--,--,ro", "a,ro,--", true, "");
	assert_disk("a,serial=x,,--,serial=y", "a,serial=x,", false, "y");
	unlink("a,ro,--");

	disk = parse(&disk_kind,
		     "a,--,root=PARTUUID=1-2,cache=unsafe,io=threads,bytes=1M/2s+3K,ops=5/s");
	assert_string_equal(disk->root, "PARTUUID=1-2");
	assert_true(disk->unsafe && disk->disk.engine == DISK_ENGINE_THREADS);
	assert_memory_equal(&disk->limits, &limits, sizeof(limits));
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_refused("disk", bad[i], "\n");
}

static void assert_share(const char *value, const char *host, const char *guest, bool writable)
{
	const struct share *share = parse(&share_kind, value);

	assert_string_equal(share->host_path, host);
	assert_string_equal(share->guest_path ?: "", guest);
	assert_int_equal(share->writable, writable);
}

static void a_share_is_read_without_a_look_at_the_host(void **state)
{
	assert_share("./,rw", "./", "", true);
	assert_share("none:/mnt,ro", "none", "/mnt", false);
	assert_share("none:/a:b:rw", "none", "/a:b", true);
	assert_share("12:30,b:/mnt, RW", "12:30,b", "/mnt", true);
	assert_share("a:/b,--,guest=/c", "a:/b", "/c", false);
	assert_refused("share", ".:/mnt,wr", "'wr' is not rw or ro");
	assert_refused("share", ".,guest=mnt", "does not start with /");
	assert_refused("share", ":/mnt", "empty");
}

static void a_share_is_resolved_at_the_start(void **state)
{
	static const char *const bad[][2] = { { "none:/mnt", "'none': no such file" },
					      { "/dev/null", "not a directory" },
					      { ".:mnt", "GUESTPATH that starts with /" } };
	auto_free char *directory = getcwd(NULL, 0);
	struct share share;

	assert_int_equal(share_resolve(&share, parse(&share_kind, "."), 7, &err), 0);
	assert_string_equal(share.host_path, directory);
	assert_string_equal(share.guest_path, directory);
	assert_string_equal(share.tag, "share7");
	share_free(&share);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		assert_true(share_resolve(&share, parse(&share_kind, bad[i][0]), 0, &err) < 0);
		assert_contains(err.text, bad[i][1]);
	}
}

static void keys_and_values_are_taken_as_they_are(void **state)
{
	const struct blk_config *disk;

	assert_int_equal(
		config_add_device(&config, "disk",
				  PAIRS("file", "a,ro,--,raw", "serial", "x,y", "ro", NULL), &err),
		0);
	disk = config_device(&config, &disk_kind, 0);
	assert_string_equal(disk->disk.path, "a,ro,--,raw");
	assert_string_equal(disk->serial, "x,y");
	assert_true(disk->disk.read_only && !disk->disk.raw);

	assert_int_equal(config_add_device(&config, "floppy", NULL, &err), -ENODEV);
	assert_contains(err.text, "choose among disk, share, net");
	assert_int_equal(config_add_device(&config, "disk", PAIRS("path", "a"), &err), -ENOENT);
	assert_contains(err.text, "choose among file, ro");
	assert_int_equal(config_add_device(&config, "disk", PAIRS("ro", "true"), &err), -EINVAL);
	assert_int_equal(config_add_device(&config, "vsock", PAIRS("cid", "4"), &err), -EINVAL);
	assert_int_equal(config_count_devices(&config, &disk_kind), 1);
	assert_int_equal(number("vsock-cid"), 3);

	for (int i = 1; i < MACHINE_MAX_VIRTIO; i++)
		assert_int_equal(config_set(&config, "disk", "a", &err), 0);
	assert_int_equal(config_set(&config, "disk", "a", &err), -ENOSPC);
}

static void some_keys_bring_their_device(void **state)
{
	start_again(PAIRS("vsock-cid", "9", "balloon-deflate", "false", "balloon-size", "0"));
	assert_null(config_device(&config, &vsock_kind, 0));
	assert_false(number("balloon"));
	start_again(PAIRS("balloon-stats", "1", "rng-limit", "bytes=0"));
	assert_true(number("balloon") && number("balloon-deflate") && number("rng"));
	start_again(PAIRS("rng-limit", "ops=1/s", "rng", "false"));
	assert_false(number("rng"));
}

static int list_file(void *list, const struct config_file *file, struct error *unused)
{
	error_append(list, "%s=%s:%s%s ", file->option, file->path,
		     file->flags & KEY_READS ? "r" : "", file->flags & KEY_WRITES ? "w" : "");
	return 0;
}

static void files_are_listed_with_their_use(void **state)
{
	struct error list = { "" };

	start_again(PAIRS("kernel", "k", "console", "-", "stats", "s", "disk", "a", "disk", "b,ro",
			  "user", "nobody", "vsock", "v"));
	assert_int_equal(config_for_each_file(&config, list_file, &list, &err), 0);
	assert_string_equal(list.text, "kernel=k:r stats=s:w disk=a:rw disk=b:r vsock=v:w ");
}

/* Through the bytes of a snapshot, as a restore would read them. */
static int restore(const char *const *given)
{
	struct state_buffer bytes = { 0 };
	struct saved_config loaded = { 0 };
	struct state_io io = state_saver(&bytes, &err);
	int ret;

	saved_config_snapshot(&saved, &io);
	io = state_loader(bytes.bytes, bytes.size, STATE_RESTORE, &err);
	saved_config_snapshot(&loaded, &io);
	start_again(given);
	ret = io.error ?: saved_config_merge(&loaded, &config, &err);
	saved_config_free(&loaded);
	free(bytes.bytes);
	return ret;
}

static void save_pairs(const char *const *pairs)
{
	saved_config_free(&saved);
	for (; *pairs; pairs += 2)
		require(settings_add(&saved.settings, pairs[0], pairs[1], &err) == 0);
}

static void a_snapshot_gives_back_every_value(void **state)
{
	const struct blk_config *disk;
	struct net_spec nets[3];
	struct limits limits;

	start_again(PAIRS("cpus", "3", "pin-idle", "1.5us", "pin-limit", "1001", "cmdline", "",
			  "pebs", "model", "console", "c", "vsock", "v,1", "vsock-cid", "77", "net",
			  "user,tcp=0.0.0.0:80:81,tcp=2,udp=53,host-loopback,metadata,mtu=900",
			  "net", "tap=t,queues=2,mac=2:0:0:a:b:c,rx-bytes=3K/7ms+9,tx-ops=1/1h",
			  "net", "fd=4:3", "rng-limit", "ops=2/s", "balloon-stats", "3",
			  "balloon-deflate", "false"));
	require(config_add_device(&config, "disk",
				  PAIRS("file", "/a,ro,--", "root", NULL, "io", "uring", "raw",
					NULL, "serial", "s,t", "cache", "unsafe", "ops", "5/2s"),
				  &err) == 0);
	for (size_t i = 0; i < ARRAY_SIZE(nets); i++)
		memcpy(&nets[i], config_device(&config, &net_kind, i), sizeof(nets[i]));
	limits = *(struct limits *)config_device(&config, &rng_kind, 0);
	assert_int_equal(saved_config_describe(&saved, &config, &err), 0);

	if (restore(NULL) < 0)
		fail_msg("%s", err.text);
	assert_true(number("cpus") == 3 && number("pin-idle") == 1500 && number("pebs") == 2);
	assert_true(number("pin-limit") == 1001 && number("vsock-cid") == 77);
	assert_true(number("balloon-stats") == 3 * NS_PER_SEC && !number("balloon-deflate"));
	assert_string_equal(config.machine.cmdline, "");
	assert_string_equal(config_vsock_path(&config), "v,1");
	assert_null(config.console);
	assert_memory_equal(config_device(&config, &rng_kind, 0), &limits, sizeof(limits));
	for (size_t i = 0; i < ARRAY_SIZE(nets); i++) {
		const struct net_spec *net = config_device(&config, &net_kind, i);

		assert_memory_equal(net, &nets[i], offsetof(struct net_spec, forwards));
		assert_int_equal(net->host_loopback, nets[i].host_loopback);
		assert_int_equal(net->nr_forwards, nets[i].nr_forwards);
		for (size_t j = 0; j < net->nr_forwards; j++) {
			const struct net_forward *a = &net->forwards[j], *b = &nets[i].forwards[j];

			assert_true(a->udp == b->udp && a->address.s_addr == b->address.s_addr &&
				    a->host_port == b->host_port && a->guest_port == b->guest_port);
		}
	}
	disk = config_device(&config, &disk_kind, 0);
	assert_string_equal(disk->disk.path, "/a,ro,--");
	assert_string_equal(disk->serial, "s,t");
	assert_string_equal(disk->root, "");
	assert_true(disk->disk.raw && disk->unsafe && disk->disk.engine == DISK_ENGINE_URING);
	assert_int_equal(disk->limits.rates[LIMIT_OPS].refill_ns, 2 * NS_PER_SEC);
}

/* As release 1.0 wrote them: what was typed, live changes, the disks, and the machine's shape. */
#define VERSION_1                                                                                 \
	PAIRS("append", "a", "append", "b", "net", "user,tcp=1", "vsock", "v", "rng-limit",       \
	      "bytes=1/s,ops=2/s", "disk1.ops", "7/1s", "net0.rx-bytes", "1K/1s", "rng.ops",      \
	      "9/1s", "disk", "/a,ro", "disk", "/b,--,raw,rw,cache=Unsafe,root,ops=1/1s", "cpus", \
	      "2", "memory", "64M", "transport", "mmio", "pmu", "false", "spe", "false", "pebs",  \
	      "false", "rng", "true", "balloon", "false")

static uint64_t disk_ops(size_t index)
{
	const struct blk_config *disk = config_device(&config, &disk_kind, index);

	return disk->limits.rates[LIMIT_OPS].size;
}

static uint64_t rng_rate(enum limit_kind kind)
{
	return ((struct limits *)config_device(&config, &rng_kind, 0))->rates[kind].size;
}

static void version_1_loads_with_its_changes(void **state)
{
	const struct net_spec *net;

	save_pairs(VERSION_1);
	assert_int_equal(restore(NULL), 0);
	net = config_device(&config, &net_kind, 0);
	assert_string_equal(config.machine.append, "a b");
	assert_true(number("memory") == 64 * MiB && number("transport") == VIRTIO_OVER_MMIO);
	assert_true(disk_ops(0) == 0 && disk_ops(1) == 7);
	assert_true(rng_rate(LIMIT_BYTES) == 1 && rng_rate(LIMIT_OPS) == 9);
	assert_true(net->nr_forwards == 1 && net->rx.rates[LIMIT_BYTES].size == KiB);
}

static void what_is_given_anew_wins_unless_it_is_the_machine(void **state)
{
	static const char *const refused[][3] = {
		{ "cpus", "1", "--cpus is not as it was" },
		{ "spe", "true", "--spe is not as it was" },
		{ "vsock-cid", "4", "--vsock-cid is not as it was" },
		{ "rng", "false", "--rng is not as it was" },
		{ "balloon-size", "1", "--balloon is not as it was" },
		{ "share", ".", "--share is not as it was" },
		{ "disk", "c", "has 2 of --disk, not 1" },
	};

	save_pairs(VERSION_1);
	assert_int_equal(restore(PAIRS("disk", "c", "disk", "d", "rng-limit", "bytes=5/s", "vsock",
				       "w", "append", "ignored", "cpus", "2")),
			 0);
	assert_true(disk_ops(1) == 0 && rng_rate(LIMIT_BYTES) == 5 && rng_rate(LIMIT_OPS) == 0);
	assert_string_equal(config_vsock_path(&config), "w");
	assert_string_equal(config.machine.append, "a b");
	for (size_t i = 0; i < ARRAY_SIZE(refused); i++) {
		assert_int_equal(restore(PAIRS(refused[i][0], refused[i][1])), -EINVAL);
		assert_contains(err.text, refused[i][2]);
	}
}

static void a_snapshot_has_no_say_in_its_process(void **state)
{
	static const char *const names[] = { "console", "user",	      "sandbox-files", "share",
					     "share0",	"share0.dir", "disk0.file",    "disk0",
					     "disk1",	"net0",	      "rng0.colour" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		save_pairs(PAIRS(names[i], "1"));
		assert_true(restore(NULL) < 0);
	}
}

static bool is_topic(const char *name)
{
	const struct topic *topic = run_topics;

	while (topic->name && strcmp(topic->name, name) != 0)
		topic++;
	return topic->name;
}

static void the_help_tells_the_truth(void **state)
{
	struct option option;

	for (size_t i = 0; run_option_name(i); i++)
		assert_true(is_topic(run_option_at(i).topic));
	for (size_t i = 0; option_at(i, &option); i++) {
		const struct value_type *type = option.key ? option.key->type : NULL;
		bool adds_up = type ? type == &words_type || type == &cpu_template_type ||
					       type->free == value_free_list :
				      option.kind->repeats;

		assert_int_equal(adds_up, strstr(option.help, "May be repeated") != NULL);
	}
	assert_contains(run_option_find("host-pin-budget").help, HOST_BUDGET_DEFAULT_PATH);
}

static void flags_fit_their_types(const struct key *keys, bool can_update)
{
	for (const struct key *key = keys; key->name; key++) {
		assert_true(!(key->flags & KEY_SHAPES) || key->type->number);
		assert_true(!(key->flags & KEY_LIVE) || (can_update && key->type->size));
		assert_true(!(key->flags & (KEY_READS | KEY_WRITES)) || key->type == &name_type);
	}
}

static void the_tables_are_sound(void **state)
{
	flags_fit_their_types(config_keys, true);
	for (const struct key *key = config_keys; key->name; key++)
		assert_true(!(key->flags & KEY_SAVED) || key->type->print);
	for (const struct device_kind *const *kind = device_kinds; *kind; kind++)
		flags_fit_their_types((*kind)->keys, (*kind)->update);
}

#define config_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		config_test(a_disk_s_name_may_have_commas),
		config_test(two_dashes_end_the_name),
		config_test(a_share_is_read_without_a_look_at_the_host),
		config_test(a_share_is_resolved_at_the_start),
		config_test(keys_and_values_are_taken_as_they_are),
		config_test(some_keys_bring_their_device),
		config_test(files_are_listed_with_their_use),
		config_test(a_snapshot_gives_back_every_value),
		config_test(version_1_loads_with_its_changes),
		config_test(what_is_given_anew_wins_unless_it_is_the_machine),
		config_test(a_snapshot_has_no_say_in_its_process),
		config_test(the_help_tells_the_truth),
		config_test(the_tables_are_sound),
	};
	char directory[] = "/tmp/vmm-config-XXXXXX";
	int failures;

	if (!mkdtemp(directory) || chdir(directory) < 0)
		return 1;
	failures = cmocka_run_group_tests(tests, NULL, NULL);
	rmdir(directory);
	return failures;
}
