/* SPDX-License-Identifier: Apache-2.0 */
/* The arm64 machine's guest-physical addresses and interrupts. */
#ifndef ARCH_ARM64_LAYOUT_H
#define ARCH_ARM64_LAYOUT_H

#include "base/util.h"

#define GIC_DIST_BASE	0x08000000
#define GIC_DIST_SIZE	0x10000
#define GIC_CPU_BASE	0x08010000 /* GICv2 */
#define GIC_CPU_SIZE	0x2000
#define GIC_ITS_BASE	0x08080000
#define GIC_ITS_SIZE	0x20000
#define SERIAL_BASE	0x09000000
#define RTC_BASE	0x09010000
#define GPIO_BASE	0x09020000
#define VIRTIO_BASE	0x09100000
#define GIC_REDIST_BASE 0x0a000000
#define GIC_REDIST_SIZE 0x20000 /* for each vCPU */
#define SPARE_BASE	0x20000000
#define SPARE_SIZE	0x10000000
#define PCI_ECAM_BASE	0x3f000000
#define PCI_WINDOW_BASE 0x40000000
#define PCI_WINDOW_SIZE 0x10000000
#define RAM_BASE	(2 * GiB)

/* The tree gets a 2 MiB block to itself, and the initrd must be within 32 GiB of the kernel. */
#define DEVICETREE_BLOCK (2 * MiB)
#define BOOT_WINDOW	 (32 * GiB)

static inline uint64_t devicetree_address(uint64_t ram_size)
{
	return RAM_BASE + min_u64(ram_size, BOOT_WINDOW) - DEVICETREE_BLOCK;
}

/* The VMGenID has a page of the largest size, below the tree. Linux maps it as a device. */
#define GENERATION_PAGE_SIZE (64 * KiB)

static inline uint64_t generation_page(uint64_t ram_size)
{
	return devicetree_address(ram_size) - GENERATION_PAGE_SIZE;
}

#define GICV2_MAX_VCPUS 8
#define GICV3_MAX_VCPUS 512

/* Interrupt IDs. The private ones are those of the Base System Architecture. */
#define FIRST_PPI	   16
#define SPE_INTID	   21
#define PMU_INTID	   23
#define HYP_TIMER_INTID	   26
#define VIRT_TIMER_INTID   27
#define SECURE_TIMER_INTID 29
#define PHYS_TIMER_INTID   30
#define FIRST_SPI	   32
#define SERIAL_INTID	   33
#define GPIO_INTID	   34
#define GENERATION_INTID   35
#define RTC_INTID	   36
#define VIRTIO_INTID	   48 /* of the first device */
#define SPARE_INTID	   96 /* of the embedder's first */
#define NR_INTIDS	   128

#endif
