/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Between lab-hostile and its guest. Before each batch of mischief, vCPU n reads 8 bytes at 8 * n
 * in the embedders' MMIO window: a seed in the upper half, and a behaviour in the lower.
 */
#ifndef TESTS_GUESTS_HOSTILE_ORDERS_H
#define TESTS_GUESTS_HOSTILE_ORDERS_H

#define HOSTILE_VCPUS	4
#define HOSTILE_RAM_MIB 48

enum behaviour {
	BEHAVIOUR_MIXED, /* any of those below; also the order of a VMM without the device */
	BEHAVIOUR_RANDOM,
	BEHAVIOUR_ROTATE,
	BEHAVIOUR_MMIO,
	BEHAVIOUR_TABLES,
	BEHAVIOUR_TOGGLE,
	NR_BEHAVIOURS
};

#endif
