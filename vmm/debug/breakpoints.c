// SPDX-License-Identifier: Apache-2.0
#include "vmm/debug/breakpoints.h"

#include <inttypes.h>

#define MAX_SLOT_SIZE 8

/* Returns false if there are too many slots for any CPU. */
static bool add_slots(struct breakpoints *set, size_t owner)
{
	static const enum slot_kind kinds[] = {
		[VMM_BREAK_SOFTWARE] = SLOT_EXECUTE, [VMM_BREAK_HARDWARE] = SLOT_EXECUTE,
		[VMM_WATCH_WRITE] = SLOT_WRITE,	     [VMM_WATCH_READ] = SLOT_READ,
		[VMM_WATCH_ACCESS] = SLOT_ACCESS,
	};
	const struct breakpoint *point = &set->list[owner];
	struct debug_setup *setup = &set->setup;

	for (uint64_t done = 0; done < point->size;) {
		struct debug_slot slot = { kinds[point->kind], point->address + done,
					   MAX_SLOT_SIZE };

		while (slot.address % slot.size || slot.size > point->size - done)
			slot.size /= 2;
		if (setup->nr_slots == DEBUG_MAX_SLOTS)
			return false;
		set->owners[setup->nr_slots] = owner;
		setup->slots[setup->nr_slots++] = slot;
		done += slot.size;
	}
	return true;
}

static bool fill_setup(struct breakpoints *set)
{
	set->setup = (struct debug_setup){ 0 };
	for (size_t i = 0; i < set->count; i++) {
		if (set->list[i].is_trap)
			set->setup.has_traps = true;
		else if (!add_slots(set, i))
			return false;
	}
	return true;
}

const struct breakpoint *breakpoints_find(const struct breakpoints *set,
					  const struct breakpoint *like)
{
	for (const struct breakpoint *point = set->list; point < set->list + set->count; point++) {
		if (point->kind == like->kind && point->address == like->address &&
		    point->size == like->size)
			return point;
	}
	return NULL;
}

int breakpoints_add(struct breakpoints *set, const struct machine *machine,
		    const struct breakpoint *new, struct error *err)
{
	bool fits;
	int ret;

	if (breakpoints_find(set, new))
		return 0;
	if (set->count == MAX_BREAKPOINTS)
		return error_set(err, -ENOSPC,
				 "a VM can have at most %d breakpoints\nremove another",
				 MAX_BREAKPOINTS);
	set->list[set->count++] = *new;
	fits = fill_setup(set);
	ret = arch_debug_check(machine, &set->setup, err);
	if (ret == 0 && !fits)
		ret = error_set(err, -ENOSPC, "there are too few debug registers\nwatch less");
	if (ret == 0)
		return 0;
	set->count--;
	fill_setup(set);
	if (new->kind == VMM_BREAK_SOFTWARE)
		error_prefix(err, "%#" PRIx64 " is not mapped, and so needs a hardware breakpoint",
			     new->address);
	return ret;
}

int breakpoints_remove(struct breakpoints *set, const struct breakpoint *old, struct error *err)
{
	const struct breakpoint *found = breakpoints_find(set, old);

	if (!found)
		return error_set(err, -ENOENT, "there is no such breakpoint at %#" PRIx64,
				 old->address);
	set->list[found - set->list] = set->list[set->count - 1];
	set->count--;
	fill_setup(set);
	return 0;
}

/* Other processes can have the same page of code at other addresses. */
const struct breakpoint *breakpoints_find_trap(const struct breakpoints *set, uint64_t address,
					       const uint64_t *gpa)
{
	const struct breakpoint *found = NULL;

	for (const struct breakpoint *point = set->list; point < set->list + set->count; point++) {
		if (!point->is_trap || (gpa && point->gpa != *gpa))
			continue;
		if (point->address == address)
			return point;
		found = gpa ? point : NULL;
	}
	return found;
}

static void write_code(const struct guest_memory *memory, uint64_t gpa, const uint8_t *bytes)
{
	char *code = guest_memory_writable(memory, gpa, arch_trap.size);

	memcpy(code, bytes, arch_trap.size);
	__builtin___clear_cache(code, code + arch_trap.size);
}

void breakpoints_plant(struct breakpoints *set, const struct guest_memory *memory)
{
	for (size_t i = 0; !set->are_planted && i < set->count; i++) {
		struct breakpoint *point = &set->list[i];

		if (point->is_trap &&
		    guest_memory_read(memory, point->gpa, point->covered, arch_trap.size) == 0)
			write_code(memory, point->gpa, arch_trap.bytes);
	}
	set->are_planted = true;
}

/* Backwards, as one trap may cover another. What the guest has written over a trap stays. */
void breakpoints_lift(struct breakpoints *set, const struct guest_memory *memory)
{
	for (size_t i = set->count; set->are_planted && i-- > 0;) {
		const struct breakpoint *point = &set->list[i];

		if (point->is_trap &&
		    guest_memory_equals(memory, point->gpa, arch_trap.bytes, arch_trap.size))
			write_code(memory, point->gpa, point->covered);
	}
	set->are_planted = false;
}
