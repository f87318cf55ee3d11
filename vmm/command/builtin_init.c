// SPDX-License-Identifier: Apache-2.0
#include "vmm/command/builtin_init.h"

#include <stdio.h>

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

static int equip(struct vmm *vm, const char *release, struct error *err)
{
	struct machine *machine = &vm->machine;
	struct initramfs_request request = { &vm->config, machine, release };
	int ret = command_create(vm, &request.header, request.input, err);

	if (ret == 0)
		ret = vm_add_share(vm, "/", ROOT_TAG, false, err);
	if (ret == 0)
		ret = command_out_create(vm, command_out(vm->command), &request.header, err);
	if (ret < 0)
		return ret;
	request.out = command_out(vm->command);
	machine->init_arguments = KERNEL_ARGUMENTS;
	return initramfs_build(&machine->initrd, &request, err);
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
	const char *given = vm->config.out;
	char work[2 * PATH_MAX];

	if (!vm->command)
		return;
	describe_work(work, sizeof(work), command_out(vm->command), given);
	log_info(&vm->log,
		 "the host's files are shared with the guest, read-only%s%s%s%s; "
		 "other writes to /tmp, /var/tmp, /run and $HOME are discarded",
		 given ? " except for " : "", given ?: "",
		 config_device(&vm->config, &share_kind, 0) ? ", unless --share says rw" : "",
		 work);
}
