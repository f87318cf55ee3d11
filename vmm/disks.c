// SPDX-License-Identifier: Apache-2.0
#include "vmm/disks.h"

#include <stdio.h>

#include "base/units.h"
#include "vmm/vm.h"

#define MAX_ROOT_NAME 96

enum suffix {
	MODE,
	RAW,
	SERIAL,
	ROOT,
	CACHE,
	ENGINE,
	BYTES,
	OPS,
	NR_SUFFIXES
};

struct suffixes {
	const char *words[NR_SUFFIXES];
};

static const struct key {
	const char *name; /* with its '=', if it has a value */
	enum suffix suffix;
} keys[] = {
	{ "ro", MODE },	     { "rw", MODE },	{ "raw", RAW },	     { "serial=", SERIAL },
	{ "root", ROOT },    { "root=", ROOT }, { "cache=", CACHE }, { "io=", ENGINE },
	{ "bytes=", BYTES }, { "ops=", OPS },
};

/* Each kind counts once, so "a,ro,rw" is a way to name the file "a,ro". */
static bool take_suffix(struct suffixes *found, const char *word)
{
	for (const struct key *key = keys; key < keys + ARRAY_SIZE(keys); key++) {
		bool matches = strchr(key->name, '=') ?
				       !strncmp(word, key->name, strlen(key->name)) :
				       text_is(word, key->name);

		if (matches && !found->words[key->suffix]) {
			found->words[key->suffix] = word;
			return true;
		}
	}
	return false;
}

/* NULL if the suffix is not there, and empty if it has no value. */
static const char *value_of(const struct suffixes *found, enum suffix suffix)
{
	const char *word = found->words[suffix], *equals = word ? strchrnul(word, '=') : NULL;

	return equals && *equals ? equals + 1 : equals;
}

/* All that can be suffixes are, unless only a longer name is that of a file. "--" ends doubt. */
static struct suffixes cut_suffixes(char *text)
{
	struct suffixes found = { 0 }, found_there = { 0 };
	const char *end_there = NULL; /* of the shortest name that exists */

	for (;;) {
		char *comma = strrchr(text, ',');

		if (comma && strcmp(comma, ",--") == 0) {
			*comma = '\0';
			return found;
		}
		if (access(text, F_OK) == 0) {
			end_there = text + strlen(text);
			found_there = found;
		}
		if (!comma || !take_suffix(&found, comma + 1))
			break;
		*comma = '\0';
	}
	if (!end_there)
		return found;
	while (text + strlen(text) < end_there)
		text[strlen(text)] = ',';
	return found_there;
}

static int set_serial(struct blk_config *config, const char *serial, struct error *err)
{
	if (!serial)
		return 0;
	if (!*serial || strlen(serial) > VIRTIO_BLK_ID_BYTES)
		return error_set(err, -EINVAL,
				 "the serial of %s is %zu bytes long\ngive it 1 to %d",
				 config->disk.path, strlen(serial), VIRTIO_BLK_ID_BYTES);
	snprintf(config->serial, sizeof(config->serial), "%s", serial);
	return 0;
}

static int set_root(struct blk_config *config, const char *root, struct error *err)
{
	if (root && (strlen(root) > MAX_ROOT_NAME || strpbrk(root, " \t\n\v\f\r\"")))
		return error_set(
			err, -EINVAL,
			"'%.64s' is not a name for a root\nwrite it like root=PARTUUID=ID, "
			"in at most %d bytes and with no blank",
			root, MAX_ROOT_NAME);
	config->root = root;
	return 0;
}

static int set_cache(struct blk_config *config, const char *cache, struct error *err)
{
	config->unsafe = cache && text_is(cache, "unsafe");
	if (!cache || config->unsafe || text_is(cache, "writeback"))
		return 0;
	return error_set(err, -EINVAL, "there is no cache '%.64s'\nchoose writeback or unsafe",
			 cache);
}

static int set_engine(struct blk_config *config, const char *engine, struct error *err)
{
	if (!engine)
		return 0;
	if (!text_is(engine, "uring") && !text_is(engine, "threads"))
		return error_set(err, -EINVAL,
				 "there is no I/O engine '%.64s'\nchoose uring or threads", engine);
	config->disk.engine = text_is(engine, "uring") ? DISK_ENGINE_URING : DISK_ENGINE_THREADS;
	return 0;
}

int disk_parse(struct blk_config *config, char *text, struct error *err)
{
	struct suffixes found = cut_suffixes(text);
	int ret;

	config->disk = (struct disk_config){
		.path = text,
		.read_only = found.words[MODE] && text_is(found.words[MODE], "ro"),
		.raw = found.words[RAW] != NULL,
	};
	ret = set_serial(config, value_of(&found, SERIAL), err);
	ret = ret ?: set_root(config, value_of(&found, ROOT), err);
	ret = ret ?: set_cache(config, value_of(&found, CACHE), err);
	ret = ret ?: set_engine(config, value_of(&found, ENGINE), err);
	for (enum suffix limit = BYTES; ret == 0 && limit <= OPS; limit++)
		ret = found.words[limit] ? limits_parse(&config->limits, found.words[limit], err) :
					   0;
	return ret;
}

/* The first disk is the root, unless the user has said something else. */
static int choose_root(struct machine *machine, const struct blk_config *config, size_t index,
		       bool *chosen, struct error *err)
{
	bool by_default = index == 0 && !machine->config->cmdline &&
			  !machine_has_argument(machine->config, "root=");
	char device[] = "/dev/vda";

	if (config->root && *chosen)
		return error_set(err, -EINVAL, "two disks have ,root\nleave one out");
	*chosen |= config->root != NULL;
	device[strlen(device) - 1] = (char)('a' + index);
	if (config->root || by_default)
		snprintf(machine->root_arguments, sizeof(machine->root_arguments), "root=%s %s",
			 config->root && *config->root ? config->root : device,
			 config->disk.read_only ? "ro" : "rw");
	return 0;
}

static int add_disk(struct vmm *vm, size_t index, char *text, bool *has_root, struct error *err)
{
	struct blk_config config = { .nr_cpus = vm->config.machine.cpus };
	struct virtio_device **device;
	int ret;

	snprintf(config.serial, sizeof(config.serial), "disk%u", (unsigned int)index);
	ret = disk_parse(&config, text, err);
	ret = ret ?: choose_root(&vm->machine, &config, index, has_root, err);
	if (ret < 0)
		return ret;
	if (vm->config.machine.rewind && !config.disk.read_only)
		return error_set(err, -EINVAL,
				 "a rewind cannot undo writes to %s, and would corrupt it\n"
				 "add ,ro, and let the guest write to a tmpfs",
				 config.disk.path);
	device = vm_new_device(vm, err);
	return device ? virtio_blk_create(device, &vm->machine.host, &config, err) : -ENOSPC;
}

int disk_name_length(const char *option, struct error *err)
{
	struct blk_config unused = { 0 };
	char *text = strdup(option);
	int ret = text ? disk_parse(&unused, text, err) ?: (int)strlen(text) : error_no_memory(err);

	free(text);
	return ret;
}

int disks_create(struct vmm *vm, struct error *err)
{
	bool has_root = false;

	for (size_t i = 0; i < vm->config.disks.count; i++) {
		char *text = strdup(vm->config.disks.items[i]);
		int ret = text ? add_disk(vm, i, text, &has_root, err) : error_no_memory(err);

		free(text);
		if (ret < 0)
			return error_wrap(err, ret, "--disk");
	}
	return 0;
}
