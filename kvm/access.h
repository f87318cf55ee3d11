/* SPDX-License-Identifier: Apache-2.0 */
/* Says what to do when /dev/kvm cannot be opened, going by what is on this host. */
#ifndef KVM_ACCESS_H
#define KVM_ACCESS_H

#include <sys/types.h>

#include "base/error.h"

#define KVM_PATH "/dev/kvm"

struct kvm_access {
	int error; /* the negative errno of open() */

	/* The device node */
	bool on_nodev_mount;
	mode_t mode; /* 0 if it cannot be seen */
	gid_t gid;
	char group[40];	   /* the name of @gid, or empty */
	bool has_group;	   /* this process has @gid */
	bool will_have_it; /* the user database gives it to a new login */
	bool kvm_group_exists;

	/* The host */
	bool has_driver;
	bool is_vm, has_cpu_flags;
	const char *module; /* that suits the CPU's flags, or NULL */
};

/* Find the facts, after opening the device has failed with @error. */
void kvm_access_examine(struct kvm_access *facts, int error);
/* Add the cure to @err, as its second line. */
void kvm_access_add_cure(const struct kvm_access *facts, struct error *err);

#endif
