// SPDX-License-Identifier: Apache-2.0
#include "vmm/command/out.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>

#include "vmm/shares.h"
#include "vmm/vm.h"

int command_out_make_directory(const char *path, struct error *err)
{
	char parent[PATH_MAX];

	for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
		snprintf(parent, sizeof(parent), "%.*s", (int)(slash - path), path);
		mkdir(parent, 0777);
	}
	if (mkdir(path, 0777) < 0 && errno != EEXIST)
		return error_errno(err, "cannot create %s", path);
	return 0;
}

/* @since is by the clock of the directory's file system, which may be a server's. */
static int prepare_directory(const char *path, char absolute[PATH_MAX], struct timespec *since,
			     struct error *err)
{
	int ret = command_out_make_directory(path, err);
	struct stat status;

	if (ret < 0)
		return ret;
	if (!realpath(path, absolute) || stat(path, &status) < 0)
		return error_errno(err, "cannot find %s", path);
	if (!S_ISDIR(status.st_mode))
		return error_set(err, -ENOTDIR, "%s is not a directory", path);
	if (access(path, W_OK | X_OK) < 0)
		return error_errno(err, "cannot write to %s", path);
	if (utimensat(AT_FDCWD, path, NULL, 0) == 0 && stat(path, &status) == 0)
		*since = status.st_ctim;
	else
		clock_gettime(CLOCK_REALTIME_COARSE, since);
	return 0;
}

/* The names sort by age. The random part keeps apart the runs of one second. */
static void make_up_name(struct command_out *out, const char *prefix)
{
	time_t now = time(NULL);
	uint32_t random = (uint32_t)getpid();
	struct tm local;
	char date[32] = "";

	strftime(date, sizeof(date), "%Y%m%d-%H%M%S", localtime_r(&now, &local));
	TEMP_FAILURE_RETRY(getrandom(&random, sizeof(random), GRND_NONBLOCK));
	snprintf(out->spare_name, sizeof(out->spare_name), "%s-%s-%06x", prefix, date, random >> 8);
}

static int share_given_directory(struct vmm *vm, struct command_out *out, struct timespec *since,
				 struct error *err)
{
	const struct virtio_fs_options options = { .tag = OUT_TAG, .writable = true };
	int ret = prepare_directory(vm->config.out, out->mount_point, since, err);

	if (ret < 0) {
		error_prefix(err, "--out");
		return error_hint(err, ret, "choose a directory that you can write to");
	}
	snprintf(out->name, sizeof(out->name), "%s", vm->config.out);
	make_up_name(out, OLD_PREFIX);
	return vm_add_share(vm, out->mount_point, options, err);
}

static int share_new_directory(struct vmm *vm, struct command_out *out, struct error *err)
{
	const char *parents[] = { ".", secure_getenv("TMPDIR") ?: "/tmp", "/tmp" };
	const struct virtio_fs_options options = { .tag = OUT_TAG,
						   .writable = true,
						   .new_directory = out->spare_name };

	make_up_name(out, "vmm-out");
	for (size_t i = 0; i < ARRAY_SIZE(parents); i++) {
		if (access(parents[i], W_OK | X_OK) < 0)
			continue;
		snprintf(out->name, sizeof(out->name), "%s%s%s", i ? parents[i] : "", i ? "/" : "",
			 out->spare_name);
		return vm_add_share(vm, parents[i], options, err);
	}
	return error_set(err, -EACCES,
			 "there is no place to keep the command's files: neither the current "
			 "directory nor /tmp can be written to\ngive --out DIR, or --discard");
}

/* If the host's @path is in @directory, which the guest has at @mount_point, say where it is there.
 */
static bool translate(char result[PATH_MAX], const char *path, const char *directory,
		      const char *mount_point)
{
	if (directory[1] && !path_is_within(path, directory))
		return false;
	path += directory[1] ? strlen(directory) : !path[1];
	return snprintf(result, PATH_MAX, "%s%s", *path && !mount_point[1] ? "" : mount_point,
			path) < PATH_MAX;
}

/* Returns whether the guest has the host's @path through a share or @root, or -errno. */
static int find_in_guest(char result[PATH_MAX], const char *path, const struct vm_config *config,
			 const char *root, struct error *err)
{
	const struct share *given;
	bool found = false;

	for (size_t i = 0; !found && (given = config_device(config, &share_kind, i)); i++) {
		struct share share;
		int ret = share_resolve(&share, given, i, err);

		if (ret < 0)
			return ret;
		found = translate(result, path, share.host_path, share.guest_path);
		share_free(&share);
	}
	return found || translate(result, path, root, "/");
}

/*
 * With --root, our directory and --out go where the guest has them, so that a relative path leads
 * from one to the other there too. If it has neither, the command starts at the top.
 */
static int move_into_root(const struct vm_config *config, struct command_out *out, const char *root,
			  struct error *err)
{
	const struct command_out on_host = *out;
	int ret = 0;

	if (config->out) {
		ret = find_in_guest(out->mount_point, on_host.mount_point, config, root, err);
		if (ret >= 0 && translate(out->working_directory, on_host.working_directory,
					  on_host.mount_point, out->mount_point))
			return 0;
	}
	if (ret >= 0)
		ret = find_in_guest(out->working_directory, on_host.working_directory, config, root,
				    err);
	if (ret == 0)
		snprintf(out->working_directory, sizeof(out->working_directory), "/");
	return ret < 0 ? ret : 0;
}

/* Returns whether the guest has something else than its root at @path, or -errno. */
static int is_covered(const struct vm_config *config, const char *path, struct error *err)
{
	bool covered = path_is_within(path, "/proc") || path_is_within(path, "/sys") ||
		       (path_is_within(path, "/dev") && !path_is_within(path, "/dev/shm"));
	const struct share *given;

	for (size_t i = 0; !covered && (given = config_device(config, &share_kind, i)); i++) {
		auto_free char *real = NULL;
		struct share share;
		int ret = share_resolve(&share, given, i, err);

		if (ret < 0)
			return ret;
		real = realpath(share.guest_path, NULL);
		covered = config->root ? path_is_within(path, share.guest_path) :
					 real && path_is_within(path, real);
		share_free(&share);
	}
	return covered;
}

int command_out_create(struct vmm *vm, struct command_out *out, const char *root,
		       struct job_header *header, struct error *err)
{
	const struct vm_config *config = &vm->config;
	const char *directory = out->working_directory;
	int ret;

	if (!getcwd(out->working_directory, sizeof(out->working_directory)))
		return error_hint(err, error_errno(err, "cannot tell the current directory"),
				  "change to one that exists");
	ret = config->out ? share_given_directory(vm, out, &header->out_since, err) : 0;
	if (ret == 0 && root)
		ret = move_into_root(config, out, root, err);
	if (ret == 0)
		ret = is_covered(config, directory, err);
	if (ret < 0)
		return ret;

	if (ret || (config->out && path_is_within(directory, out->mount_point)))
		out->work = WORK_NO_LAYER;
	else
		out->work = config->discard ? WORK_DISCARDED : WORK_KEPT;
	header->work = out->work;
	return out->work == WORK_KEPT && !config->out ? share_new_directory(vm, out, err) : 0;
}
