// SPDX-License-Identifier: Apache-2.0
#include "vmm/disks.h"

#include <stdio.h>

#include "base/units.h"
#include "vmm/vm.h"

#define SERIAL "serial="

struct suffixes {
	const char *mode, *raw, *serial;
};

/* Each kind counts once, so "a,ro,rw" is a way to name the file "a,ro". */
static bool take_suffix(struct suffixes *found, const char *word)
{
	const char **kind = NULL;

	if (text_is(word, "ro") || text_is(word, "rw"))
		kind = &found->mode;
	else if (text_is(word, "raw"))
		kind = &found->raw;
	else if (!strncmp(word, SERIAL, strlen(SERIAL)))
		kind = &found->serial;
	if (!kind || *kind)
		return false;
	*kind = word;
	return true;
}

/* All that can be suffixes are, unless only a longer name is that of a file. */
static struct suffixes cut_suffixes(char *text)
{
	struct suffixes found = { 0 }, found_there = { 0 };
	const char *end_there = NULL; /* of the shortest name that exists */

	for (;;) {
		char *comma = strrchr(text, ',');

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

int disk_parse(struct blk_config *config, char *text, struct error *err)
{
	struct suffixes found = cut_suffixes(text);
	const char *serial;

	config->disk = (struct disk_config){
		.path = text,
		.read_only = found.mode && text_is(found.mode, "ro"),
		.raw = found.raw != NULL,
	};
	if (!found.serial)
		return 0;
	serial = found.serial + strlen(SERIAL);
	if (!*serial || strlen(serial) > VIRTIO_BLK_ID_BYTES)
		return error_set(err, -EINVAL,
				 "the serial of %s is %zu bytes long\ngive it 1 to %d", text,
				 strlen(serial), VIRTIO_BLK_ID_BYTES);
	snprintf(config->serial, sizeof(config->serial), "%s", serial);
	return 0;
}

const char *disk_root_arguments(const struct disk_config *disk, const char *append)
{
	static const char blanks[] = " \t\n";

	for (const char *word = append ?: ""; *word; word += strspn(word, blanks)) {
		size_t length = strcspn(word, blanks);

		/* What follows is for init. */
		if (length == 2 && !strncmp(word, "--", 2))
			break;
		if (!strncmp(word + (*word == '"'), "root=", strlen("root=")))
			return NULL;
		word += length;
	}
	return disk->read_only ? "root=/dev/vda ro" : "root=/dev/vda rw";
}

static int add_disk(struct vmm *vm, size_t index, char *text, struct error *err)
{
	struct machine_config *machine = &vm->config.machine;
	struct blk_config config = { .nr_cpus = machine->cpus };
	struct virtio_device **device;
	int ret;

	snprintf(config.serial, sizeof(config.serial), "disk%u", (unsigned int)index);
	ret = disk_parse(&config, text, err);
	if (ret < 0)
		return ret;
	if (index == 0)
		machine->root_arguments = disk_root_arguments(&config.disk, machine->append);
	device = vm_new_device(vm, err);
	return device ? virtio_blk_create(device, &vm->machine.host, &config, err) : -ENOSPC;
}

int disks_create(struct vmm *vm, struct error *err)
{
	for (size_t i = 0; i < vm->config.disks.count; i++) {
		char *text = strdup(vm->config.disks.items[i]);
		int ret = text ? add_disk(vm, i, text, err) : error_no_memory(err);

		free(text);
		if (ret < 0)
			return error_wrap(err, ret, "--disk");
	}
	return 0;
}
