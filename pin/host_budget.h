/* SPDX-License-Identifier: Apache-2.0 */
/*
 * One budget for all the VMs on a host, with no daemon. A file holds its size as text, and each VM
 * shows its claim as a lock on that file, which the kernel drops however the process ends.
 */
#ifndef PIN_HOST_BUDGET_H
#define PIN_HOST_BUDGET_H

#include "base/error.h"
#include "base/log.h"
#include "pin/budget.h"

#define HOST_BUDGET_DEFAULT_PATH "/run/vmm/pin-budget"

struct host_budget;

/* With no @path it is the default file, and *@budget is NULL if that does not exist. */
int host_budget_open(struct host_budget **budget, const char *path, const struct logger *log,
		     struct error *err);
/* Gives up the claim. Harmless on NULL. */
void host_budget_close(struct host_budget *budget);

/* For a pin pool, which serialises its calls. Empty for NULL. */
struct pin_quota host_budget_quota(struct host_budget *budget);

/*
 * From any thread: the size that the file gives now, and the sum of all claims. If the file has
 * become wrong, its last good size holds, and the log gets one warning.
 */
uint64_t host_budget_limit(struct host_budget *budget);
uint64_t host_budget_used(struct host_budget *budget);

#endif
