/* SPDX-License-Identifier: Apache-2.0 */
/* Keeps a small pin from holding, and being charged for, the whole of a transparent huge page. */
#ifndef PIN_HUGE_H
#define PIN_HUGE_H

#include "base/memory.h"

/*
 * Make each page of @ranges present, and a page of its own. Call it for all of them before any is
 * held: the kernel will not split a huge page that has a pin.
 */
void pin_split_huge_pages(const struct guest_memory *memory, const struct guest_range *ranges,
			  size_t count);

#endif
