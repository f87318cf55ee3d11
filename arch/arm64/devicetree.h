/* SPDX-License-Identifier: Apache-2.0 */
/* The device tree that describes the machine to the guest. */
#ifndef ARCH_ARM64_DEVICETREE_H
#define ARCH_ARM64_DEVICETREE_H

#include "base/memory.h"

/* Enough for the most vCPUs and the longest command line. */
#define DEVICETREE_MAX_SIZE (128 * KiB)

struct devicetree {
	const char *command_line;
	struct guest_range ram;
	struct guest_range initrd; /* may be empty */
	const uint64_t *mpidrs;
	unsigned int nr_cpus;
	unsigned int nr_pci, nr_mmio; /* virtio devices */
	bool gicv3;
	bool its;
	bool pmu;
	bool spe;
	struct {
		uint64_t kaslr;
		uint8_t rng[64];
	} seeds;
};

/* Write the flattened tree to the DEVICETREE_MAX_SIZE bytes at @blob. Returns its size. */
int devicetree_build(const struct devicetree *machine, void *blob, struct error *err);

#endif
