/* SPDX-License-Identifier: Apache-2.0 */
/* Recognises the two kinds of kernel that have no header at a fixed place. Test suites use both. */
#ifndef ARCH_COMMON_BARE_METAL_H
#define ARCH_COMMON_BARE_METAL_H

#include "base/util.h"

/* The header of version 1 of Multiboot, of which at least 12 bytes are there; or NULL. */
const uint8_t *multiboot_find_header(const uint8_t *bytes, size_t size);

/* Whether @bytes start with what reads as the start-up code of an arm64 program. */
bool is_flat_arm64(const uint8_t *bytes, size_t size);

#endif
