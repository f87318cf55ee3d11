// SPDX-License-Identifier: Apache-2.0
#include "kvm/access.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define GROUP_ACCESS (S_IRGRP | S_IWGRP)
#define OTHER_ACCESS (S_IROTH | S_IWOTH)
/* What a user namespace shows for a group that it has no number for */
#define OVERFLOW_GID 65534

static void examine_group(struct kvm_access *facts)
{
	char text[16 * KiB], user_text[4 * KiB];
	struct group entry, *group = NULL;
	struct passwd user_entry, *user = NULL;

	facts->has_group = getegid() == facts->gid || group_member(facts->gid);
	getgrnam_r("kvm", &entry, text, sizeof(text), &group);
	facts->kvm_group_exists = group;

	getgrgid_r(facts->gid, &entry, text, sizeof(text), &group);
	if (!group)
		return;
	snprintf(facts->group, sizeof(facts->group), "%s", group->gr_name);
	getpwuid_r(geteuid(), &user_entry, user_text, sizeof(user_text), &user);
	for (char **member = group->gr_mem; user && *member; member++)
		facts->will_have_it |= strcmp(*member, user->pw_name) == 0;
}

/* Only x86 has a line of "flags". */
static void examine_cpu(struct kvm_access *facts)
{
	FILE *cpuinfo = fopen("/proc/cpuinfo", "re");
	auto_free char *line = NULL;
	size_t size = 0;
	char *rest;

	if (!cpuinfo)
		return;
	while (!facts->has_cpu_flags && getline(&line, &size, cpuinfo) > 0)
		facts->has_cpu_flags = strncmp(line, "flags", strlen("flags")) == 0;
	fclose(cpuinfo);

	rest = facts->has_cpu_flags ? line : NULL;
	for (const char *flag; (flag = strsep(&rest, " \n"));) {
		facts->is_vm |= strcmp(flag, "hypervisor") == 0;
		if (strcmp(flag, "vmx") == 0)
			facts->module = "kvm_intel";
		else if (strcmp(flag, "svm") == 0)
			facts->module = "kvm_amd";
	}
}

void kvm_access_examine(struct kvm_access *facts, int error)
{
	struct statvfs mount;
	struct stat node;

	*facts = (struct kvm_access){ .error = error };
	facts->has_driver = access("/sys/class/misc/kvm", F_OK) == 0;
	facts->on_nodev_mount = statvfs(KVM_PATH, &mount) == 0 && (mount.f_flag & ST_NODEV);
	if (stat(KVM_PATH, &node) == 0) {
		facts->mode = node.st_mode;
		facts->gid = node.st_gid;
		examine_group(facts);
	}
	examine_cpu(facts);
}

static void cure_closed_node(const struct kvm_access *facts, struct error *err)
{
	bool is_kvm = strcmp(facts->group, "kvm") == 0;

	error_append(err, "its group is %s and its mode %03o, so open it to the group kvm: ",
		     *facts->group ? facts->group : "unknown", facts->mode & ACCESSPERMS);
	if (!facts->kvm_group_exists)
		error_append(err, "sudo groupadd -r kvm; ");
	if (!is_kvm)
		error_append(err, "sudo chgrp kvm " KVM_PATH "; ");
	error_append(err, "sudo chmod 660 " KVM_PATH);
	if (!is_kvm || !facts->has_group)
		error_append(err, "; then join that group if you are not in it, and log in again");
}

static void cure_permissions(const struct kvm_access *facts, struct error *err)
{
	bool group_may = (facts->mode & GROUP_ACCESS) == GROUP_ACCESS;
	bool others_may = (facts->mode & OTHER_ACCESS) == OTHER_ACCESS;

	if (facts->on_nodev_mount)
		error_append(err, "its file system is mounted nodev; mount that with dev");
	else if (!facts->mode)
		error_append(err, "let this user search /dev");
	else if (facts->has_group ? group_may : others_may)
		error_append(err, "its mode allows you, so see what an ACL (getfacl " KVM_PATH
				  "), SELinux or AppArmor denies");
	else if (facts->gid == OVERFLOW_GID)
		error_append(err, "its group is outside this container; be in that group on the "
				  "host, and keep it, as podman --group-add keep-groups does");
	else if (!group_may || facts->gid == 0) /* Nobody should be told to join root's group. */
		cure_closed_node(facts, err);
	else if (facts->will_have_it)
		error_append(err,
			     "you are in the group %s, but this session is not; log in again, or "
			     "run newgrp %s",
			     facts->group, facts->group);
	else if (*facts->group)
		error_append(err,
			     "add yourself to the group that owns it: sudo usermod -aG %s $USER, "
			     "then log in again",
			     facts->group);
	else
		error_append(err,
			     "its group, %u, has no name here; in a container, add it with "
			     "--group-add %u",
			     facts->gid, facts->gid);
}

static void cure_absence(const struct kvm_access *facts, struct error *err)
{
	if (facts->has_driver)
		error_append(err, "the kernel has KVM, so pass the device in to this container or "
				  "jail, or make it: sudo mknod " KVM_PATH " c 10 232");
	else if (facts->module)
		error_append(err, "load KVM: sudo modprobe %s; if that fails, dmesg says why",
			     facts->module);
	else if (facts->is_vm)
		error_append(err, "this host is itself a VM; turn nested virtualization on for it");
	else if (facts->has_cpu_flags)
		error_append(err, "turn VT-x or AMD-V on in the firmware");
	else
		error_append(err,
			     "use a host whose kernel has KVM and, on arm64, starts at EL2; in "
			     "a container or jail, pass the device in");
}

void kvm_access_add_cure(const struct kvm_access *facts, struct error *err)
{
	error_append(err, "\n");
	if (facts->error == -EACCES)
		cure_permissions(facts, err);
	else if (facts->error == -EPERM)
		error_append(err,
			     "this cgroup is denied the device; give a container --device " KVM_PATH
			     ", or a service DeviceAllow=" KVM_PATH);
	else if (facts->error == -EMFILE || facts->error == -ENFILE)
		error_append(err, "raise ulimit -n");
	else
		cure_absence(facts, err);
}
