/* SPDX-License-Identifier: Apache-2.0 */
/* Stands between libvmm and the C library, by the linker's --wrap: it counts, and fails on request.
 */
#ifndef TESTS_GUESTS_FAULTS_H
#define TESTS_GUESTS_FAULTS_H

#include <stdatomic.h>
#include <stdbool.h>

extern struct fault {
	const char *hit;		       /* the call that was made to fail */
	atomic_long allocations, mapped_bytes; /* that have not been freed */
} fault;

/* Make this thread's @nth call from now on fail. 0 disarms it, and leaves fault.hit alone. */
void fault_arm(unsigned int nth);

#endif
