/* SPDX-License-Identifier: Apache-2.0 */
/* Handing guest RAM to another process, which provides its pages, by Firecracker's handshake. */
#ifndef VMM_SNAPSHOT_USERFAULT_H
#define VMM_SNAPSHOT_USERFAULT_H

#include "base/memory.h"

/* Returns a userfaultfd that also takes the kernel's own accesses, which needs a privilege. */
int userfault_open(struct error *err);

/*
 * Register fresh @memory with the userfaultfd @fd, and send both to the handler that listens at
 * @path. Returns the connection, on which neither side says any more.
 */
int userfault_hand_over(int fd, struct guest_memory *memory, const char *path, struct error *err);

/* For a guest that does not run. From now on, pages that it has not provided read as zeroes. */
void userfault_take_back(int fd, const struct guest_memory *memory);
/* If it does run, and the handler has gone: make every thread that waits for a page ask for it
 * again, */
void userfault_repeat_faults(int fd, const struct guest_memory *memory);
/* and make the accesses that are pending fail. @empty_file is an empty file's descriptor. */
void userfault_fail_faults(int fd, const struct guest_memory *memory, int empty_file);

#endif
