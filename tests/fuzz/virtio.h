/* SPDX-License-Identifier: Apache-2.0 */
/* The devices of the virtio target that have files of their own. */
#ifndef TESTS_FUZZ_VIRTIO_H
#define TESTS_FUZZ_VIRTIO_H

#include "guest.h"

extern const struct guest_device guest_blk, guest_passt, guest_tap, guest_console, guest_command;
extern const struct guest_device guest_mem, guest_pmem;

#endif
