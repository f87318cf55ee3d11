// SPDX-License-Identifier: Apache-2.0
#include "vmm/shares.h"

#include <stdio.h>
#include <sys/stat.h>

#include "devices/virtio/fs.h"
#include "vmm/vm.h"

/* Long, since a daemon that is given up takes the guest with it, and an fsync can be slow. */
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

/* Cut ",rw" or ",ro" off @text. Docker's users write a colon. */
static bool take_mode(char *text)
{
	size_t length = strlen(text);
	char *mode = text + (length > 3 ? length - 3 : length);

	if ((*mode != ',' && *mode != ':') ||
	    (strcmp(mode + 1, "rw") != 0 && strcmp(mode + 1, "ro") != 0))
		return false;
	*mode = '\0';
	return mode[2] == 'w';
}

/* Cut ":GUESTPATH" off @text, at the last colon that leaves a directory, or else the first. */
static const char *take_guest_path(char *text)
{
	char *colon = NULL;

	for (size_t i = strlen(text); i-- > 0 && !is_directory(text);) {
		if (text[i] != ':')
			continue;
		if (colon)
			*colon = ':';
		colon = &text[i];
		*colon = '\0';
	}
	return colon ? colon + 1 : NULL;
}

/* @directory is the whole value, until the rest is cut off. */
static int take_apart(struct share *share, char *directory, struct error *err)
{
	const char *guest_path, *comma;
	int ret;

	share->writable = take_mode(directory);
	guest_path = take_guest_path(directory);
	comma = guest_path ? strchr(guest_path, ',') : NULL;

	if (comma)
		ret = error_set(err, -EINVAL, "--share: '%s' is not rw or ro", comma + 1);
	else if (guest_path && guest_path[0] != '/')
		ret = error_set(err, -EINVAL,
				"--share: the guest's path '%s' does not start with /", guest_path);
	else
		ret = resolve(directory, &share->host_path, err);
	if (ret < 0)
		return error_hint(
			err, ret,
			"write --share DIR[:GUESTPATH][,rw], with a directory that exists");

	share->guest_path = strdup(guest_path ?: share->host_path);
	return share->guest_path ? 0 : error_no_memory(err);
}

int share_parse(struct share *share, const char *text, size_t index, struct error *err)
{
	char *copy = strdup(text);
	int ret;

	*share = (struct share){ 0 };
	snprintf(share->tag, sizeof(share->tag), "share%zu", index);
	ret = copy ? take_apart(share, copy, err) : error_no_memory(err);
	free(copy);
	if (ret < 0)
		share_free(share);
	return ret;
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

int vm_add_share(struct vmm *vm, const char *host_path, const char *tag, bool writable,
		 struct error *err)
{
	struct virtio_fs_options options = { NULL, tag, writable, DAEMON_TIMEOUT_MS, on_lost, vm };
	struct vm_config *config = &vm->config;
	auto_free char *directory = NULL;
	struct virtio_device **device;
	int ret = resolve(host_path, &directory, err);

	if (ret < 0)
		return ret;
	if (writable && holds_vsock(config, directory))
		return error_set(
			err, -EINVAL,
			"--vsock is inside %s, where the guest could point it at any socket\n"
			"put it in a directory that the guest cannot write to",
			directory);
	if (!config->backing_chosen)
		config->machine.backing = MEMORY_MEMFD;
	if (config->machine.backing == MEMORY_ANONYMOUS)
		return error_set(err, -EINVAL,
				 "cannot share %s: virtiofsd cannot reach anonymous guest memory\n"
				 "leave --memory-backing out, or make it memfd or hugetlb",
				 directory);

	device = vm_new_device(vm, err);
	options.directory = directory;
	ret = device ? virtio_fs_create(device, &vm->machine.host, &options, err) : -ENOSPC;
	return ret < 0 ? error_wrap(err, ret, "cannot share %s", directory) : 0;
}

int vm_add_shares(struct vmm *vm, struct error *err)
{
	int ret = 0;

	for (size_t i = 0; ret == 0 && i < vm->config.shares.count; i++) {
		struct share share;

		ret = share_parse(&share, vm->config.shares.items[i], i, err);
		ret = ret ?: vm_add_share(vm, share.host_path, share.tag, share.writable, err);
		share_free(&share);
	}
	return ret;
}
