// SPDX-License-Identifier: Apache-2.0
/* Users, capabilities and files. The system calls are in seccomp.c. */
#include "vmm/sandbox/sandbox.h"

#include <cap-ng.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/user.h"

int sandbox_change_user(const struct vm_config *config, struct error *err)
{
	static const unsigned int for_start[] = { CAP_DAC_OVERRIDE, CAP_NET_ADMIN, CAP_IPC_LOCK };

	return config->user ? user_become(config->user, for_start, ARRAY_SIZE(for_start), err) : 0;
}

/* All the rights that Landlock's ABI @version knows, up to 5, where IOCTL_DEV came last. */
static uint64_t all_file_rights(long version)
{
	static const unsigned int counts[] = { 13, 14, 15, 15, 16 };

	return BIT(counts[min_u64((uint64_t)version, ARRAY_SIZE(counts)) - 1]) - 1;
}

static int allow_removal_of_vsock(int ruleset, const struct vm_config *config)
{
	char path[PATH_MAX];
	auto_close int directory =
		config_vsock_directory(config, path) ? open(path, O_PATH | O_CLOEXEC) : -1;
	struct landlock_path_beneath_attr rule = { LANDLOCK_ACCESS_FS_REMOVE_FILE, directory };

	if (directory < 0)
		return -1;
	return (int)syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

/* What the API never does, wherever its requests point. */
#define BEYOND_THE_API                                                 \
	(LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_REMOVE_DIR |  \
	 LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_DIR |  \
	 LANDLOCK_ACCESS_FS_MAKE_SOCK | LANDLOCK_ACCESS_FS_MAKE_FIFO | \
	 LANDLOCK_ACCESS_FS_MAKE_BLOCK | LANDLOCK_ACCESS_FS_MAKE_SYM)

/* Threads that open no files still have to remove the vsock's socket at the end. */
int sandbox_create_ruleset(int *result, const struct vm_config *config, bool may_open,
			   struct error *err)
{
	long version =
		syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
	struct landlock_ruleset_attr rights = { 0 };
	auto_close int ruleset = -1;

	*result = -1;
	if (version < 1)
		return 0;
	rights.handled_access_fs = may_open ? BEYOND_THE_API : all_file_rights(version);
	ruleset = (int)syscall(SYS_landlock_create_ruleset, &rights, sizeof(rights), 0);
	if (ruleset < 0 ||
	    (config_vsock_path(config) && !may_open && allow_removal_of_vsock(ruleset, config) < 0))
		return error_errno(err, "cannot restrict files with Landlock");
	*result = take_fd(&ruleset);
	return 0;
}

static int restrict_files(const struct vm_config *config, struct error *err)
{
	auto_close int ruleset = -1;
	int ret = sandbox_create_ruleset(&ruleset, config, config->sandbox_files, err);

	if (ruleset >= 0 && syscall(SYS_landlock_restrict_self, ruleset, 0) < 0)
		return error_errno(err, "cannot restrict files with Landlock");
	return ret;
}

static void warn_if_vsock_stays(const struct vm_config *config, const struct logger *log)
{
	char directory[PATH_MAX];

	if (config_vsock_directory(config, directory) &&
	    faccessat(AT_FDCWD, directory, W_OK, AT_EACCESS) < 0)
		log_warning(log,
			    "without privilege, %s cannot be removed at the end\n"
			    "put it in a directory that belongs to the user that vmm runs as",
			    config_vsock_path(config));
}

int sandbox_drop_privileges(const struct vm_config *config, const struct logger *log,
			    struct error *err)
{
	/* The budget has counted on it, and the host asks for it at each pin. */
	static const unsigned int for_pins[] = { CAP_IPC_LOCK };
	bool has_pins = config->machine.spe || config->machine.pebs;
	int ret;

	if (!config->sandbox && !config->user)
		return 0;
	ret = user_keep_only(for_pins, has_pins ? ARRAY_SIZE(for_pins) : 0, err);
	if (ret < 0)
		return ret;
	if (capng_apply(CAPNG_SELECT_CAPS) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return error_errno(err, "cannot drop capabilities");
	warn_if_vsock_stays(config, log);
	return config->sandbox ? restrict_files(config, err) : 0;
}
