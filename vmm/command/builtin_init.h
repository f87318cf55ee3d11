/* SPDX-License-Identifier: Apache-2.0 */
/* Decides whether a guest gets the built-in init, and gives it what that needs. */
#ifndef VMM_COMMAND_BUILTIN_INIT_H
#define VMM_COMMAND_BUILTIN_INIT_H

#include "base/error.h"

struct vm_config;
struct vmm;

/* The last step of devices_create(). It sets vm->command if the guest does get it. */
int builtin_init_create(struct vmm *vm, struct error *err);
/* Once the start can no longer fail: say that the host's files are shared. */
void builtin_init_announce(const struct vmm *vm);
/* Something in @config that only the built-in init can honour, or NULL. */
const char *builtin_init_needed_by(const struct vm_config *config);

#endif
