/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A kind of device, described once. From this descriptor come its options and their help, its keys
 * for vmm_add_device(), its part of a snapshot's configuration, its live changes, its counters, the
 * driver that the built-in init loads for it, and its system calls in the sandbox.
 *
 * To add a kind, define a descriptor in the device's file, name it in vmm/device_kinds.c, and
 * add the file to its folder's meson.build. rng.c is a short example, and
 * tests/unit/new_device.c a whole one.
 */
#ifndef DEVICES_VIRTIO_KIND_H
#define DEVICES_VIRTIO_KIND_H

#include "base/syscalls.h"
#include "base/values.h"
#include "devices/net/tcp.h"
#include "devices/virtio/device.h"

struct device_kind;

/* One device as the user has described it. A VM's are a list, in the order given. */
struct device_spec {
	const struct device_kind *kind;
	struct device_spec *next;
	/* Keys can be set for a device that the guest does not get, as --vsock-cid alone does. */
	bool is_on, is_on_chosen;
	uint64_t given; /* a bit for each key that has been set */
	void *values;	/* the struct that the kind's keys describe */
};

/* What a kind's create() learns of the VM, and what it adds to the kernel's command line. */
struct device_setup {
	const struct device_host *host;
	const struct device_spec *specs; /* all of the VM's */
	unsigned int index;		 /* of the new device, among those of its kind */
	uint64_t nr_cpus;
	bool rewinds;
	bool wants_root;  /* the kernel's command line needs a root=, if there is a disk */
	bool mounts_root; /* the guest will boot, and depends on the root= that a disk gives it */
	/* If the guest runs already, the PCI slot that the device will get; otherwise 0 */
	unsigned int late_slot;
	bool allows_changed_disks; /* in a restore */
	unsigned int elf_machine;  /* the guest's architecture */
	struct tcp_service metadata;
	void *vm; /* for the kinds that are part of vmm/ */

	char root_arguments[128], ip_argument[128];
};

/* A table ends with a counter whose name is NULL. */
struct device_counter {
	const char *name; /* of the sum over the kind's devices: "disk.reads" */
	uint64_t (*read)(struct virtio_device *device);
};

struct guest_driver {
	const char *module, *option; /* the module's name, and what follows CONFIG_ */
	const char *purpose;	     /* for messages */
	const char *path;	     /* it exists once the driver is in the kernel */
};

#define VIRTIO_DRIVERS "/sys/bus/virtio/drivers/"

struct device_kind {
	const char *name; /* of the option that adds one; its devices are NAME0, NAME1... */
	uint32_t id;	  /* VIRTIO_ID_* */

	/*
	 * If it @repeats, each --NAME adds a device from a comma list of keys. Otherwise --NAME is
	 * a switch or, with an @argument, sets the first key; and each key that has a help text is
	 * an option too.
	 */
	bool repeats;
	const char *argument, *topic, *help;
	const struct key *keys; /* at most 64 */
	size_t size;		/* of the struct that they describe */
	bool is_saved;		/* whether a snapshot can have such a device */

	/* Optional: take the NAME that its list begins with, and return the rest in *@list. */
	int (*parse_name)(struct device_spec *spec, const char **list, struct error *err);
	/* Optional: check that the keys of a new device fit together. */
	int (*check)(const void *values, struct error *err);
	/* Optional: why a snapshot cannot have this device although its kind is saved, or NULL. */
	const char *(*why_unsaved)(const void *values);
	/* Optional: whether the guest can write to what a key with KEY_READS names. */
	bool (*is_writable)(const void *values);

	/* If it sets *@device, that is the caller's to destroy, even after a failure. */
	int (*create)(struct virtio_device **device, const void *values, struct device_setup *setup,
		      struct error *err);
	/* Give a device the value in @values of @key, which has KEY_LIVE. From any thread. */
	int (*update)(struct virtio_device *device, const struct key *key, const void *values,
		      struct error *err);

	const struct device_counter *counters; /* may be NULL */
	/* Optional: a counter that is not listed. @device may be NULL. 0, -ENOENT or -ENODATA. */
	int (*read_unlisted)(struct virtio_device *device, const char *name, uint64_t *value);

	struct guest_driver driver;

	/*
	 * Its system calls once the sandbox is up; either may be NULL. The VM's own threads make
	 * @calls. Only a caller of the library that may open files makes @control_calls.
	 */
	const struct syscall_rule *calls, *control_calls;
	/* That caller's, to add one to a VM that runs. Without them the kind cannot be added so. */
	const struct syscall_rule *plug_calls;
};

/* A device with the kind's defaults, which is not on yet. NULL without memory. */
struct device_spec *device_spec_create(const struct device_kind *kind);
/* A copy of @spec alone, with no next one. NULL without memory. */
struct device_spec *device_spec_copy(const struct device_spec *spec);
/* Free @spec alone. Harmless on NULL. */
void device_spec_free(struct device_spec *spec);

/* After a failure of the next three, @spec may be changed in part. */
int device_spec_set_key(struct device_spec *spec, const struct key *key, const char *value,
			struct error *err);
/* Set the key @name. It is a list_item_fn, so @spec is a struct device_spec. */
int device_spec_set(void *spec, const char *name, const char *value, struct error *err);
/* Set what a comma list, such as the value of --disk, says. */
int device_spec_parse(struct device_spec *spec, const char *list, struct error *err);
/* A parse_name for a kind whose first key is the path of a file. */
int device_spec_parse_file(struct device_spec *spec, const char **list, struct error *err);

bool device_spec_has(const struct device_spec *spec, const struct key *key);
/* The device at @index among those in the list @specs that are on and of @kind, or NULL. */
struct device_spec *device_spec_at(const struct device_spec *specs, const struct device_kind *kind,
				   size_t index);

#endif
