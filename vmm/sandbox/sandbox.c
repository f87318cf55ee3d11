// SPDX-License-Identifier: Apache-2.0
/* Users, capabilities and files. The system calls are in seccomp.c. */
#include "vmm/sandbox/sandbox.h"

#include <cap-ng.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/units.h"

#define BOTH_SETS (CAPNG_EFFECTIVE | CAPNG_PERMITTED)

struct identity {
	uint64_t uid, gid;
	bool has_groups; /* in the user database */
};

/* NAME, UID, or UID:GID, which needs no database and so works in a jail. */
static int find_user(const char *text, struct identity *user, struct error *err)
{
	struct passwd entry, *found = NULL;
	char buffer[4096], *end;

	user->uid = strtoull(text, &end, 10);
	if (end == text || (*end && *end != ':') || user->uid >= INT32_MAX)
		getpwnam_r(text, &entry, buffer, sizeof(buffer), &found);
	else if (!*end)
		getpwuid_r((uid_t)user->uid, &entry, buffer, sizeof(buffer), &found);
	else if (parse_count(end + 1, &user->gid, err) == 0 && user->gid < INT32_MAX)
		return 0;
	if (!found)
		return error_set(err, -ENOENT,
				 "--user: there is no user '%.64s'\ngive a name, or UID:GID", text);
	*user = (struct identity){ entry.pw_uid, entry.pw_gid, true };
	return 0;
}

/* Prepare a set of those of @capabilities that the thread has. */
static int keep_only(const unsigned int *capabilities, size_t count, struct error *err)
{
	uint64_t held = 0;

	if (count && capng_get_caps_process() < 0)
		return error_errno(err, "cannot read this thread's capabilities");
	for (size_t i = 0; i < count; i++)
		held |= capng_have_capability(CAPNG_EFFECTIVE, capabilities[i]) == 1 ? BIT(i) : 0;
	capng_clear(CAPNG_SELECT_CAPS);
	for (size_t i = 0; i < count; i++) {
		if (held & BIT(i))
			capng_update(CAPNG_ADD, BOTH_SETS, capabilities[i]);
	}
	return 0;
}

int sandbox_change_user(const struct vm_config *config, struct error *err)
{
	static const unsigned int for_start[] = { CAP_DAC_OVERRIDE, CAP_NET_ADMIN, CAP_IPC_LOCK };
	struct identity user = { 0 };
	int ret = config->user ? find_user(config->user, &user, err) : 0;

	if (ret < 0 || !config->user || (user.uid == getuid() && user.gid == getgid()))
		return ret;
	if (geteuid() != 0)
		return error_set(err, -EPERM,
				 "--user: only root can become another user\n"
				 "use sudo, or leave --user out");
	ret = keep_only(for_start, ARRAY_SIZE(for_start), err);
	if (ret == 0 &&
	    capng_change_id((int)user.uid, (int)user.gid,
			    user.has_groups ? CAPNG_INIT_SUPP_GRP : CAPNG_DROP_SUPP_GRP))
		return error_errno(err, "--user: cannot become %.64s", config->user);
	return ret;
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
	ret = keep_only(for_pins, has_pins ? ARRAY_SIZE(for_pins) : 0, err);
	if (ret < 0)
		return ret;
	if (capng_apply(CAPNG_SELECT_CAPS) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return error_errno(err, "cannot drop capabilities");
	warn_if_vsock_stays(config, log);
	return config->sandbox ? restrict_files(config, err) : 0;
}
