// SPDX-License-Identifier: Apache-2.0
#include "vmm/snapshot/history.h"

#include "kvm/dirty_log.h"
#include "vmm/snapshot/restore.h"

static void note_change(void *opaque, uint64_t gpa)
{
	struct vmm *vm = opaque;
	const struct guest_memory *memory = &vm->machine.memory;

	for (size_t i = 0; i < memory->nr_regions; i++) {
		const struct guest_region *region = &memory->regions[i];

		if (gpa - region->gpa < region->size)
			page_set_add(&vm->history.changed, region->offset + (gpa - region->gpa),
				     PAGE_SET_PAGE_SIZE);
	}
}

/* The pages stay in the history until the snapshot is committed, so a failure loses none. */
static int collect_changes(struct vmm *vm, struct error *err)
{
	struct page_set *changed = &vm->history.changed;
	int ret = changed->pages ? 0 : page_set_create(changed, vm->machine.memory.size, err);

	if (ret == 0)
		ret = dirty_log_collect(vm->machine.kvm.dirty_log, err);
	if (ret == 0)
		page_set_drain(vm->machine.memory.dirty, note_change, vm);
	return ret;
}

int history_find_pages(struct vmm *vm, bool is_diff, struct page_set *pages, struct error *err)
{
	const struct guest_memory *memory = &vm->machine.memory;
	const bool is_tracked = vm->config.machine.track_dirty;
	int ret = is_tracked ? collect_changes(vm, err) : 0;

	if (ret < 0)
		return ret;
	if (!is_diff)
		memory_image_find_data(pages, memory);
	else if (is_tracked)
		page_set_add_all(pages, &vm->history.changed);
	else if (vm->restore && lease_has_detached(&vm->restore->lease))
		page_set_add(pages, 0, memory->size); /* pages that it zeroed look untouched */
	else
		memory_image_find_touched(pages, memory);
	return 0;
}

void history_advance(struct history *history, const struct fingerprint *fingerprint)
{
	page_set_clear(&history->changed);
	history->fingerprint = *fingerprint;
}

void history_free(struct history *history)
{
	page_set_destroy(&history->changed);
	history->has_base = false;
	history->fingerprint = (struct fingerprint){ 0 };
}
