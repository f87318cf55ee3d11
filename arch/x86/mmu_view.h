/* SPDX-License-Identifier: Apache-2.0 */
/* Guest memory by linear address, through a translation that is kept for as long as it is true. */
#ifndef ARCH_X86_MMU_VIEW_H
#define ARCH_X86_MMU_VIEW_H

#include "arch/x86/mmu.h"

/* Starts zeroed. */
struct mmu_view {
	struct page_table table;
	struct guest_range range;   /* linear; all of it is RAM */
	struct footprint footprint; /* in 4 KiB frames */
};

/* Make the view include @range, walking again only if it must. False unless all of that is RAM. */
bool mmu_view_map(struct mmu_view *view, const struct x86_mmu *mmu, struct guest_range range);

/* These map what they need, and copy all of it or, returning false, nothing. */
must_check bool mmu_view_read(struct mmu_view *view, const struct x86_mmu *mmu, uint64_t address,
			      void *to, size_t size);
must_check bool mmu_view_write(struct mmu_view *view, const struct x86_mmu *mmu, uint64_t address,
			       const void *from, size_t size);

void mmu_view_free(struct mmu_view *view);

#endif
