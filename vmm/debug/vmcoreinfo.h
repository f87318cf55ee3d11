/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The lines in which Linux describes itself for those who read its dumps. See its
 * Documentation/admin-guide/kdump/vmcoreinfo.rst.
 */
#ifndef VMM_DEBUG_VMCOREINFO_H
#define VMM_DEBUG_VMCOREINFO_H

#include "arch/arch.h"
#include "base/sparse.h"

#define VMCOREINFO_NAME "VMCOREINFO"
/* Linux allows itself a page, and has never used more than 4 KiB of that. */
#define VMCOREINFO_MAX_SIZE (16 * KiB)

struct vmcoreinfo {
	char text[VMCOREINFO_MAX_SIZE + 1];
	uint32_t size;
};

/*
 * Search RAM for that of the kernel which @mmu maps. Unless the descriptor of @copy is -1, that
 * file has all of RAM, and its holes are passed over.
 */
bool vmcoreinfo_find(struct vmcoreinfo *info, const struct cpu_mmu *mmu,
		     const struct file_part *copy);
/* Fill in @place, if @info says where the kernel is. */
void vmcoreinfo_place(const struct vmcoreinfo *info, struct kernel_place *place);

#endif
