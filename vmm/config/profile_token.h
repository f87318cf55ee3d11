/* SPDX-License-Identifier: Apache-2.0 */
/* "vmm.profile=spe" among the kernel's arguments, for callers who can set no option. */
#ifndef VMM_CONFIG_PROFILE_TOKEN_H
#define VMM_CONFIG_PROFILE_TOKEN_H

#include "arch/arch.h"

/* A list such as "pmu,spe", as a set for profile_token_honour(). "none" is the empty one. */
int profile_kinds_parse(const char *text, uint64_t *kinds, struct error *err);
/* Turn on what the tokens in @machine's arguments ask for, or fail if not all that is @allowed. */
int profile_token_honour(struct machine_config *machine, uint64_t allowed, struct error *err);

#endif
