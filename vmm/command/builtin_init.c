// SPDX-License-Identifier: Apache-2.0
#include "vmm/command/builtin_init.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "arch/common/kernel_file.h"
#include "devices/disk/kind.h"
#include "vmm/command/command.h"
#include "vmm/command/initramfs.h"
#include "vmm/shares.h"
#include "vmm/vm.h"

/* The console is slow, and so are the self-tests of the kernel's ciphers. */
#define KERNEL_ARGUMENTS "quiet cryptomgr.notests"

const char *builtin_init_needed_by(const struct vm_config *config)
{
	if (config->command.count)
		return "a command";
	if (config->out)
		return "--out";
	if (config->env.count)
		return "--env";
	if (config->modules)
		return "--modules";
	return config->builtin_init == BUILTIN_INIT_ON ? "--builtin-init" : NULL;
}

/* Returns whether the options leave room for the built-in init, or -errno. */
static int check_options(const struct vm_config *config, struct error *err)
{
	const char *need = builtin_init_needed_by(config);

	if (need && config->machine.initrd)
		return error_set(
			err, -EINVAL,
			"cannot have both %s and --initrd, which replaces the built-in init\n"
			"leave one of them out",
			need);
	if (need && config->builtin_init == BUILTIN_INIT_OFF)
		return error_set(err, -EINVAL,
				 "%s needs the built-in init, which is off\n"
				 "set --builtin-init, which shares the host's files with the guest",
				 need);
	if (config->builtin_init != BUILTIN_INIT_AUTO || config->command.count)
		return config->builtin_init != BUILTIN_INIT_OFF;
	if (need && config_device(config, &disk_kind, 0))
		return error_set(
			err, -EINVAL,
			"%s needs the built-in init, and this guest boots from its --disk\n"
			"add a command or --builtin-init to have the disk as data",
			need);
	return !config->machine.initrd && !config_device(config, &disk_kind, 0);
}

static int make_directories(const char *path, struct error *err)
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

static int share_out(struct vmm *vm, char **absolute, struct error *err)
{
	const char *out = vm->config.out;
	int ret = make_directories(out, err);
	struct stat status;

	if (ret == 0 && (!(*absolute = realpath(out, NULL)) || stat(out, &status) < 0))
		ret = error_errno(err, "cannot find %s", out);
	else if (ret == 0 && !S_ISDIR(status.st_mode))
		ret = error_set(err, -ENOTDIR, "%s is not a directory", out);
	else if (ret == 0 && access(out, W_OK | X_OK) < 0)
		ret = error_errno(err, "cannot write to %s", out);
	if (ret == 0)
		return vm_add_share(vm, *absolute, OUT_TAG, true, err);
	error_prefix(err, "--out");
	return error_hint(err, ret, "choose a directory that you can write to");
}

static int equip(struct vmm *vm, const char *release, struct error *err)
{
	struct machine *machine = &vm->machine;
	struct initramfs_request request = { &vm->config, machine, release };
	auto_free char *out = NULL;
	int ret = command_create(vm, &request.header, err);

	ret = ret ?: vm_add_share(vm, "/", ROOT_TAG, false, err);
	if (ret == 0 && vm->config.out)
		ret = share_out(vm, &out, err);
	request.out = out;
	machine->init_arguments = KERNEL_ARGUMENTS;
	return ret ?: initramfs_build(&machine->initrd, &request, err);
}

int builtin_init_create(struct vmm *vm, struct error *err)
{
	const struct vm_config *config = &vm->config;
	struct file_data *kernel = &vm->machine.kernel;
	struct kernel_release release = { "" };
	int ret = check_options(config, err);

	if (ret <= 0)
		return ret;
	ret = kernel_file_load(kernel, config->machine.kernel, err);
	if (ret < 0)
		return ret;
	if (kernel_find_release(kernel->bytes, kernel->size, &release) ||
	    config->builtin_init == BUILTIN_INIT_ON)
		return equip(vm, release.text, err);
	if (builtin_init_needed_by(config))
		return error_set(
			err, -ENOEXEC,
			"%s needs a Linux kernel, and %s has no Linux version in it\n"
			"give --kernel one such as /boot/vmlinuz-*, or insist with --builtin-init",
			builtin_init_needed_by(config), config->machine.kernel);
	return 0;
}

void builtin_init_announce(const struct vmm *vm)
{
	const char *out = vm->config.out;

	if (vm->command)
		log_info(&vm->log, "the host's files are shared with the guest, read-only%s%s%s",
			 out ? " except for " : "", out ?: "",
			 config_device(&vm->config, &share_kind, 0) ? ", unless --share says rw" :
								      "");
}
