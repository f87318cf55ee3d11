/* SPDX-License-Identifier: Apache-2.0 */
/* Decides whether a guest gets the built-in init, and gives it what that needs. */
#ifndef VMM_BUILTIN_INIT_H
#define VMM_BUILTIN_INIT_H

#include "base/error.h"

struct vmm;

/* The last step of devices_create(). It sets vm->command if the guest does get it. */
int builtin_init_create(struct vmm *vm, struct error *err);
/* Once the start can no longer fail: say that the host's files are shared. */
void builtin_init_announce(const struct vmm *vm);

#endif
