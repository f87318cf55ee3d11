// SPDX-License-Identifier: Apache-2.0
/* Numbers, strings and XArrays in the kernel's memory. */
#include "vmm/profiler/linux/view.h"

#define XA_CHUNK_SHIFT 6
#define XA_CHUNK_SIZE  BIT(XA_CHUNK_SHIFT)
#define XA_TAG	       UINT64_C(3)
#define XA_INTERNAL    2 /* the tag of a node, or of a slot that repeats a sibling */
#define XA_MAX_STEPS   24

bool linux_read(const struct linux_view *view, uint64_t address, void *to, size_t size)
{
	return is_kernel_address(address) &&
	       guest_read(&view->access, view->layout.paging, address, to, size) == size;
}

uint64_t linux_number(const struct linux_view *view, uint64_t address, size_t size)
{
	uint8_t bytes[sizeof(uint64_t)];

	return linux_read(view, address, bytes, size) ? load_le(bytes, size) : 0;
}

uint64_t linux_get(const struct linux_view *view, uint64_t object, enum linux_member member)
{
	if (view->layout.members[member] == NO_MEMBER)
		return 0;
	return linux_number(view, linux_at(view, object, member), sizeof(uint64_t));
}

void linux_string(const struct linux_view *view, uint64_t address, char *to, size_t size)
{
	size_t length = 0;

	if (is_kernel_address(address))
		length = guest_read(&view->access, view->layout.paging, address, to, size - 1);
	length = strnlen(to, length);
	memset(to + length, 0, size - length);
}

uint64_t linux_xarray_load(const struct linux_view *view, uint64_t head, uint64_t index)
{
	uint64_t entry = linux_number(view, head, sizeof(entry)), slots = 0, rest = index;

	for (int step = 0; step < XA_MAX_STEPS && (entry & XA_TAG) == XA_INTERNAL; step++) {
		uint64_t slot = entry >> 2;

		if (slot >= XA_CHUNK_SIZE) {
			uint64_t node = entry - XA_INTERNAL;
			uint64_t shift = linux_number(view, linux_at(view, node, XA_SHIFT), 1) % 64;

			slots = linux_at(view, node, XA_SLOTS);
			slot = rest >> shift;
			rest &= BIT(shift) - 1;
		}
		if (slot >= XA_CHUNK_SIZE)
			return 0;
		entry = linux_number(view, slots + slot * sizeof(entry), sizeof(entry));
	}
	/* An array with no node has only the index 0. */
	return (entry & XA_TAG) || (!slots && index) ? 0 : entry;
}
