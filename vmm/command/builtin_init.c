// SPDX-License-Identifier: Apache-2.0
#include "vmm/command/builtin_init.h"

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
	if (config->root)
		return "--root";
	if (config->out)
		return "--out";
	if (config->discard)
		return "--discard";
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
	if (config->builtin_init != BUILTIN_INIT_AUTO || config->command.count || config->root)
		return config->builtin_init != BUILTIN_INIT_OFF;
	if (need && config_device(config, &disk_kind, 0))
		return error_set(
			err, -EINVAL,
			"%s needs the built-in init, and this guest boots from its --disk\n"
			"add a command or --builtin-init to have the disk as data",
			need);
	return !config->machine.initrd && !config_device(config, &disk_kind, 0);
}

static bool is_same_directory(const char *real, const char *path)
{
	auto_free char *other = realpath(path, NULL);

	return other && strcmp(real, other) == 0;
}

/* Let the guest's modprobe find the tree that we have found, unless it does so already. */
static int share_modules(struct vmm *vm, struct initramfs_request *request, char real[PATH_MAX],
			 struct error *err)
{
	const struct virtio_fs_options options = { .tag = MODULES_TAG, .is_tree = true };
	char usual[PATH_MAX];

	if (!request->modules->nr_files || !realpath(request->modules->directory, real))
		return 0;
	if (vm->config.root) {
		request->module_tree = "";
		return vm_add_share(vm, real, options, err);
	}
	snprintf(usual, sizeof(usual), MODULES_HOME "/%s", request->release);
	request->module_tree = is_same_directory(real, usual) ? NULL : real;
	return 0;
}

static int add_initramfs(struct vmm *vm, struct initramfs_request request, struct error *err)
{
	const struct vm_config *config = &vm->config;
	struct module_tree modules;
	char real[PATH_MAX];
	int ret = module_tree_open(&modules, config->modules, config->machine.kernel,
				   request.release, err);

	request.modules = &modules;
	if (ret == 0)
		ret = share_modules(vm, &request, real, err);
	if (ret == 0)
		ret = initramfs_build(&vm->machine.initrd, &request, err);
	module_tree_close(&modules);
	return ret;
}

static int find_root(const char *given, char real[PATH_MAX], struct error *err)
{
	struct stat status;

	if (!realpath(given, real) || stat(real, &status) < 0)
		return error_hint(err, error_errno(err, "--root: cannot find %s", given),
				  "name a directory, such as an unpacked container image");
	if (!S_ISDIR(status.st_mode))
		return error_set(err, -ENOTDIR,
				 "--root: %s is not a directory\n"
				 "unpack an archive first, or give a disk image to --disk",
				 given);
	return 0;
}

static int equip(struct vmm *vm, const char *release, struct error *err)
{
	struct machine *machine = &vm->machine;
	struct initramfs_request request = { &vm->config, machine, release };
	bool own_root = vm->config.root;
	char root[PATH_MAX] = "/";
	int ret = own_root ? find_root(vm->config.root, root, err) : 0;

	if (ret == 0)
		ret = command_create(vm, &request.header, own_root ? NULL : request.input, err);
	if (ret == 0)
		ret = command_share_root(vm->command, root, err);
	if (ret == 0)
		ret = command_out_create(vm, command_out(vm->command), own_root ? root : NULL,
					 &request.header, err);
	if (ret < 0)
		return ret;
	request.out = command_out(vm->command);
	machine->init_arguments = KERNEL_ARGUMENTS;
	/* A unified image's arguments are for its own initrd. */
	if (machine->extras.initrd.size)
		*machine->extras.arguments = '\0';
	return add_initramfs(vm, request, err);
}

int builtin_init_create(struct vmm *vm, struct error *err)
{
	const struct vm_config *config = &vm->config;
	struct kernel_extras *extras = &vm->machine.extras;
	struct file_data *kernel = &vm->machine.kernel;
	const char *need = builtin_init_needed_by(config);
	struct kernel_release release = { "" };
	int ret = check_options(config, err);

	if (ret <= 0)
		return ret;
	ret = kernel_file_load(kernel, extras, config->machine.kernel, err);
	if (ret < 0 || (extras->initrd.size && !need))
		return ret;
	if (kernel_find_release(kernel->bytes, kernel->size, &release) ||
	    config->builtin_init == BUILTIN_INIT_ON)
		return equip(vm, release.text, err);
	if (need)
		return error_set(
			err, -ENOEXEC,
			"%s needs a Linux kernel, and %s has no Linux version in it\n"
			"give --kernel one such as /boot/vmlinuz-*, or insist with --builtin-init",
			need, config->machine.kernel);
	return 0;
}

static void describe_work(char *text, size_t size, const struct command_out *out, const char *given)
{
	const char *directory = out->working_directory;

	if (out->work == WORK_KEPT)
		snprintf(text, size, "; writes under %s are kept in %s", directory,
			 given ?: "a new directory");
	else if (out->work == WORK_DISCARDED)
		snprintf(text, size, "; writes under %s are discarded", directory);
	else
		*text = '\0';
}

void builtin_init_announce(const struct vmm *vm)
{
	const char *given = vm->config.out, *root = vm->config.root;
	char work[2 * PATH_MAX];

	if (!vm->command)
		return;
	describe_work(work, sizeof(work), command_out(vm->command), given);
	log_info(&vm->log,
		 "%s%s are shared with the guest, read-only%s%s%s%s; "
		 "other writes to /tmp, /var/tmp, /run and $HOME are discarded",
		 root ? "the files in " : "the host's files", root ?: "",
		 given ? " except for " : "", given ?: "",
		 config_device(&vm->config, &share_kind, 0) ? ", unless --share says rw" : "",
		 work);
}
