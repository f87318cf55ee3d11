/* SPDX-License-Identifier: Apache-2.0 */
/* The findings of vmm_check_create(), which its parts add to. */
#ifndef VMM_CHECK_CHECK_H
#define VMM_CHECK_CHECK_H

#include "base/error.h"
#include "vmm/vmm.h"

#define MAX_FINDINGS 48

struct finding {
	const char *name; /* a literal */
	enum vmm_check_status status;
	struct error words; /* the detail; @cure is in here too */
	const char *cure;
};

struct vmm_check {
	struct finding findings[MAX_FINDINGS];
	size_t count;
};

/* The text is like that of an error: what was found, and on a second line what to do. */
void check_add(struct vmm_check *check, const char *name, enum vmm_check_status status,
	       const char *fmt, ...) printf_like(4, 5);
/* NULL if there is none. */
const struct finding *check_find(const struct vmm_check *check, const char *name);

void check_host(struct vmm_check *check);
void check_kernel(struct vmm_check *check, const char *path);
/* From the findings of the other two. */
void check_workflows(struct vmm_check *check);
/* The ways to profile from outside. This comes after check_host() and check_kernel(). */
void check_profiles(struct vmm_check *check);

#endif
