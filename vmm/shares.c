// SPDX-License-Identifier: Apache-2.0
#include "vmm/shares.h"

#include <stdio.h>
#include <sys/stat.h>

#include "vmm/vm.h"

/* Long, since a daemon that is given up takes the guest with it. */
#define DAEMON_TIMEOUT_MS 30000

static bool is_directory(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static int resolve(const char *path, char **resolved, struct error *err)
{
	int ret;

	*resolved = realpath(path, NULL);
	if (*resolved && is_directory(*resolved))
		return 0;
	ret = error_code(err, *resolved ? -ENOTDIR : last_errno(), "cannot share '%s'", path);
	free(*resolved);
	*resolved = NULL;
	return ret;
}

int share_resolve(struct share *share, const struct share *given, size_t index, struct error *err)
{
	int ret;

	*share = (struct share){ .writable = given->writable };
	snprintf(share->tag, sizeof(share->tag), "share%zu", index);
	ret = resolve(given->host_path, &share->host_path, err);
	if (ret < 0)
		return error_hint(
			err, ret,
			"write --share DIR[:GUESTPATH][,rw], with a directory that exists "
			"and a GUESTPATH that starts with /");
	share->guest_path = strdup(given->guest_path ?: share->host_path);
	if (!share->guest_path) {
		share_free(share);
		return error_no_memory(err);
	}
	for (char *end = strchr(share->guest_path, '\0'); --end > share->guest_path && *end == '/';)
		*end = '\0';
	return 0;
}

void share_free(struct share *share)
{
	free(share->host_path);
	free(share->guest_path);
	*share = (struct share){ 0 };
}

static void on_lost(void *vm, const struct error *why)
{
	vm_request_stop(vm, VMM_STOP_ERROR, why);
}

/* The guest's connections follow links beside that socket, so it must not be able to make any. */
static bool holds_vsock(const struct vm_config *config, const char *directory)
{
	size_t length = strlen(directory);
	char path[PATH_MAX];

	return config_vsock_directory(config, path) && strncmp(path, directory, length) == 0 &&
	       (length == 1 || path[length] == '/' || !path[length]);
}

static int create(struct vmm *vm, struct virtio_device **device, const char *host_path,
		  struct virtio_fs_options options, struct error *err)
{
	auto_free char *directory = NULL;
	int ret = resolve(host_path, &directory, err);

	if (ret < 0)
		return ret;
	if (options.writable && !options.new_directory && holds_vsock(&vm->config, directory))
		return error_set(
			err, -EINVAL,
			"--vsock is inside %s, where the guest could point it at any socket\n"
			"put it in a directory that the guest cannot write to",
			directory);

	options.directory = directory;
	options.is_tree |= strcmp(directory, "/") == 0;
	options.timeout_ms = DAEMON_TIMEOUT_MS;
	options.lost = on_lost;
	options.opaque = vm;
	ret = virtio_fs_create(device, &vm->machine.host, &options, err);
	return ret < 0 ? error_wrap(err, ret, "cannot share %s", directory) : 0;
}

int vm_add_share(struct vmm *vm, const char *host_path, struct virtio_fs_options options,
		 struct error *err)
{
	struct virtio_device **device = vm_new_device(vm, err);

	return device ? create(vm, device, host_path, options, err) : -ENOSPC;
}

static int share_create(struct virtio_device **device, const void *values,
			struct device_setup *setup, struct error *err)
{
	struct share share;
	int ret = share_resolve(&share, values, setup->index, err);

	if (ret == 0)
		ret = create(
			setup->vm, device, share.host_path,
			(struct virtio_fs_options){ .tag = share.tag, .writable = share.writable },
			err);
	share_free(&share);
	return ret;
}

static int set_guest_path(const struct key *key, void *member, const char *text, struct error *err)
{
	if (*text != '/')
		return error_set(err, -EINVAL, "the guest's path '%.64s' does not start with /",
				 text);
	return text_type.parse(key, member, text, err);
}

static const struct value_type guest_path_type = TEXT_TYPE(set_guest_path);

#define AT(member) offsetof(struct share, member)

/* In a list, the first is the name before the others. */
static const struct key keys[] = {
	{ "dir", "src", &name_type, AT(host_path), KEY_READS | KEY_IS_DIRECTORY },
	{ "guest", "/mnt", &guest_path_type, AT(guest_path) },
	{ "rw", NULL, &switch_type, AT(writable) },
	{ "ro", NULL, &negation_type, AT(writable) },
	{ NULL },
};

/* Cut ":rw" or ":ro" off @name, since that is how Docker's users write the mode. */
static int take_mode(struct device_spec *spec, char *name, struct error *err)
{
	char *colon = strrchr(name, ':');

	if (!colon || (strcmp(colon, ":rw") != 0 && strcmp(colon, ":ro") != 0))
		return 0;
	*colon = '\0';
	return device_spec_set(spec, colon + 1, NULL, err);
}

/* Cut ":GUESTPATH" off @name. That is absolute, so it begins at the first ":/". */
static int take_guest_path(struct device_spec *spec, char *name, struct error *err)
{
	char *colon = strstr(name, ":/");
	const char *comma = colon ? strchr(colon, ',') : NULL;

	if (!colon)
		return 0;
	if (comma)
		return error_set(err, -EINVAL,
				 "'%.64s' is not rw or ro\nwrite --share DIR[:GUESTPATH][,rw]",
				 comma + 1);
	*colon = '\0';
	return device_spec_set(spec, "guest", colon + 1, err);
}

static int share_parse_name(struct device_spec *spec, const char **list, struct error *err)
{
	const char *start = *list;
	ssize_t length = list_find_name(start, keys + 1, NULL, list);
	char *name = length < 0 ? NULL : strndup(start, (size_t)length);
	int ret = 0;

	if (!name)
		return error_no_memory(err);
	/* Before ",--" even colons are part of the directory's name. */
	if (*list == start + length)
		ret = take_mode(spec, name, err) ?: take_guest_path(spec, name, err);
	if (ret >= 0)
		ret = device_spec_set_key(spec, keys, name, err);
	free(name);
	return ret;
}

static int share_check(const void *values, struct error *err)
{
	const struct share *share = values;

	return share->host_path ? 0 :
				  error_set(err, -EINVAL, "it has no directory\nset the key dir");
}

static bool share_is_writable(const void *values)
{
	return ((const struct share *)values)->writable;
}

const struct device_kind share_kind = {
	.name = "share",
	.id = VIRTIO_ID_FS,
	.repeats = true,
	.argument = "DIR[:GUESTPATH][,rw]",
	.topic = "everyday",
	.help = "Share a directory, read-only unless rw is given. May be repeated.",
	.keys = keys,
	.size = sizeof(struct share),
	.parse_name = share_parse_name,
	.check = share_check,
	.is_writable = share_is_writable,
	.create = share_create,
	.driver = { "virtiofs", "VIRTIO_FS", "the host's files", VIRTIO_DRIVERS "virtiofs" },
};
