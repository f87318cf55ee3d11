// SPDX-License-Identifier: Apache-2.0
#include "pin/budget.h"

#include <inttypes.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/units.h"

/* The inode of the initial user namespace, the only one where CAP_IPC_LOCK lifts the limit. */
#define PROC_USER_INIT_INO 0xEFFFFFFDU

static bool is_exempt(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
	struct stat namespace;

	if (syscall(SYS_capget, &header, sets) < 0 ||
	    !(sets[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK)))
		return false;
	return stat("/proc/self/ns/user", &namespace) < 0 || namespace.st_ino == PROC_USER_INIT_INO;
}

struct pin_budget pin_budget_of_process(uint64_t limit)
{
	struct pin_budget budget = { .limit = limit, .memlock = PIN_UNLIMITED };
	struct rlimit memlock;

	if (!is_exempt() && getrlimit(RLIMIT_MEMLOCK, &memlock) == 0 &&
	    memlock.rlim_cur != RLIM_INFINITY) {
		budget.memlock = memlock.rlim_cur;
		budget.memlock_max = memlock.rlim_max;
	}
	return budget;
}

struct pin_advice pin_budget_advice(struct pin_budget budget, uint64_t needed)
{
	struct pin_advice advice = { "" };
	size_t used = 0;

	needed = align_up(needed, KiB);
	if (budget.limit < needed)
		used = (size_t)snprintf(advice.text, sizeof(advice.text),
					"raise --pin-limit from %.20s to %.20s",
					size_text(budget.limit).text, size_text(needed).text);
	if (budget.memlock < needed) {
		bool within_reach = needed <= budget.memlock_max;

		snprintf(advice.text + used, sizeof(advice.text) - used,
			 "%s the locked-memory limit from %" PRIu64 " KiB with: %s%" PRIu64,
			 used ? ", and" : "raise", budget.memlock / KiB,
			 within_reach ? "ulimit -l " : "sudo prlimit --pid $$ --memlock=",
			 within_reach ? needed / KiB : needed);
	} else if (!used) {
		snprintf(advice.text, sizeof(advice.text),
			 "free some memory, or raise ulimit -l if other pins share it");
	}
	return advice;
}
