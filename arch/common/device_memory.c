// SPDX-License-Identifier: Apache-2.0
#include "arch/common/device_memory.h"

#include "base/units.h"
#include "kvm/dirty_log.h"

/* This suits every size of Linux's memory blocks that a microVM has. */
#define ALIGNMENT GiB
/* Below this, x86 has its devices. */
#define LOWEST_ADDRESS (4 * GiB)

static uint64_t first_address_after(uint64_t end)
{
	return align_up(max_u64(end, LOWEST_ADDRESS), ALIGNMENT);
}

struct guest_range machine_hotplug_range(const struct machine_config *config, uint64_t ram_end)
{
	return (struct guest_range){ config->hotplug_size ? first_address_after(ram_end) : ram_end,
				     config->hotplug_size };
}

/* The memslots of the other regions come first. */
static int set_slot(void *opaque, size_t slot, bool present, struct error *err)
{
	struct machine *machine = opaque;
	const struct hotplug_memory *hotplug = &machine->host.hotplug;
	const struct guest_range range = { hotplug->range.start + slot * hotplug->slot_size,
					   present ? hotplug->slot_size : 0 };
	int ret;

	if (machine->kvm.dirty_log)
		ret = dirty_log_set_present(machine->kvm.dirty_log, range.start, present, err);
	else
		ret = kvm_set_memslot(&machine->kvm, (uint32_t)(GUEST_MEMORY_MAX_REGIONS + slot),
				      &machine->memory, range, 0, err);
	if (ret == 0)
		hotplug->is_present[slot] = present;
	return ret;
}

/* Windows have the memslots from the top down, but for the very last. */
static int set_window(struct machine *machine, const struct guest_range *place,
		      const struct device_window *window, struct error *err)
{
	uint32_t slot = kvm_capability(&machine->kvm, KVM_CAP_NR_MEMSLOTS) - 2 -
			(uint32_t)(place - machine->windows.used);
	int ret = kvm_set_raw_memslot(&machine->kvm, slot, window->range, window->host,
				      window->read_only ? KVM_MEM_READONLY : 0, err);

	if (ret == -EINVAL && window->read_only && machine->config->spe)
		return error_set(
			err, ret,
			"this core's SPE has an erratum, and could write to read-only memory\n"
			"give the guest a writable copy, or a disk, or leave --spe out");
	return ret;
}

static const struct guest_range *find_overlap(const struct machine_windows *windows,
					      struct guest_range range)
{
	for (size_t i = 0; i < ARRAY_SIZE(windows->used); i++) {
		const struct guest_range *other = &windows->used[i];

		if (range.start < other->start + other->size &&
		    other->start < range.start + range.size)
			return other;
	}
	return NULL;
}

/* Each device has one window at most, so there is a place for it. */
static int add_window(void *opaque, struct device_window *window, struct error *err)
{
	struct machine *machine = opaque;
	struct machine_windows *windows = &machine->windows;
	const uint64_t lowest = first_address_after(guest_memory_end(&machine->memory));
	struct guest_range *range = &window->range, *place = windows->used;
	const struct guest_range *other;
	int ret;

	if (!range->start) {
		for (range->start = lowest; (other = find_overlap(windows, *range));)
			range->start = first_address_after(other->start + other->size);
	}
	if (range->start < lowest || range->start > windows->limit ||
	    range->size > windows->limit - range->start)
		return error_set(err, -ENOSPC,
				 "the guest's addresses end at %s, and leave no room for it\n"
				 "use a smaller file, or less memory",
				 size_text(windows->limit).text);
	while (place->size)
		place++;
	ret = set_window(machine, place, window, err);
	if (ret == 0)
		*place = *range;
	return ret;
}

static void remove_window(void *opaque, const struct device_window *window)
{
	struct machine *machine = opaque;
	struct guest_range *place = machine->windows.used;
	struct error unused;

	while (place->start != window->range.start)
		place++;
	set_window(machine, place, &(struct device_window){ 0 }, &unused);
	*place = (struct guest_range){ 0 };
}

int machine_offer_memory(struct machine *machine, struct error *err)
{
	const struct guest_region *last = &machine->memory.regions[machine->memory.nr_regions - 1];
	struct device_host *host = &machine->host;

	host->add_window = add_window;
	host->remove_window = remove_window;
	host->set_slot = set_slot;
	if (!last->slot_size)
		return 0;
	if (guest_memory_end(&machine->memory) > machine->windows.limit)
		return error_set(err, -EINVAL,
				 "the guest's addresses end at %s on this host\nuse less --hotmem",
				 size_text(machine->windows.limit).text);
	host->hotplug = (struct hotplug_memory){
		{ last->gpa, last->size },
		last->slot_size,
		calloc(last->size / last->slot_size, sizeof(*host->hotplug.is_present)),
	};
	return host->hotplug.is_present ? 0 : error_no_memory(err);
}
