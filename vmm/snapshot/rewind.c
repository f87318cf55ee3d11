// SPDX-License-Identifier: Apache-2.0
/*
 * Pages are logged from the first instruction, and the checkpoint's RAM starts as zeros, as the
 * guest's does. So the two differ only in the logged pages: a checkpoint copies those one way, and
 * a rewind the other.
 */
#include "vmm/snapshot/rewind.h"

#include "base/page_set.h"
#include "kvm/dirty_log.h"

struct transfer {
	const struct guest_memory *from, *to;
	uint64_t nr_pages;
};

static void copy_page(void *opaque, uint64_t gpa)
{
	struct transfer *transfer = opaque;
	const char *from = guest_memory_at(transfer->from, gpa, PAGE_SET_PAGE_SIZE);
	char *to = guest_memory_at(transfer->to, gpa, PAGE_SET_PAGE_SIZE);

	/* To read a page that was never written costs no memory. */
	if (memcmp(to, from, PAGE_SET_PAGE_SIZE) == 0)
		return;
	memcpy(to, from, PAGE_SET_PAGE_SIZE);
	__builtin___clear_cache(to, to + PAGE_SET_PAGE_SIZE);
	transfer->nr_pages++;
}

static int copy_dirty_pages(struct machine *machine, struct transfer *transfer, struct error *err)
{
	int ret = dirty_log_collect(machine->kvm.dirty_log, err);

	if (ret == 0)
		page_set_drain(machine->memory.dirty, copy_page, transfer);
	return ret;
}

static struct checkpoint *checkpoint_create(const struct vmm *vm, struct error *err)
{
	struct checkpoint *checkpoint = calloc(1, sizeof(*checkpoint));

	if (!checkpoint)
		error_format(err, "out of memory");
	else if (guest_memory_create_shadow(&checkpoint->memory, &vm->machine.memory, err) == 0)
		return checkpoint;
	free(checkpoint);
	return NULL;
}

void checkpoint_free(struct checkpoint *checkpoint)
{
	if (!checkpoint)
		return;
	guest_memory_destroy(&checkpoint->memory);
	free(checkpoint->state.bytes);
	free(checkpoint);
}

/* On failure the last checkpoint is whole. */
static int take_checkpoint(struct vmm *vm, struct error *err)
{
	struct machine *machine = &vm->machine;
	struct checkpoint *checkpoint = vm->checkpoint ?: checkpoint_create(vm, err);
	struct state_buffer state = { 0 };
	int ret = checkpoint ? vm_save_state(vm, &state, err) : -ENOMEM;

	if (ret == 0)
		ret = copy_dirty_pages(
			machine, &(struct transfer){ &machine->memory, &checkpoint->memory }, err);
	if (ret < 0) {
		free(state.bytes);
		if (!vm->checkpoint)
			checkpoint_free(checkpoint);
		return ret;
	}
	free(checkpoint->state.bytes);
	checkpoint->state = state;
	vm->checkpoint = checkpoint;
	run_state_checkpoint(&vm->run);
	return 0;
}

static int go_back(struct vmm *vm, struct error *err)
{
	const struct checkpoint *checkpoint = vm->checkpoint;
	struct transfer back = { &checkpoint->memory, &vm->machine.memory };
	int ret = copy_dirty_pages(&vm->machine, &back, err);

	/* KVM reads guest memory as it takes the state, and writes some too. */
	ret = ret   ?:
		      vm_load_state(vm, checkpoint->state.bytes, checkpoint->state.size,
				    STATE_REWIND, err);
	ret = ret ?: copy_dirty_pages(&vm->machine, &back, err);
	if (ret < 0) {
		error_prefix(err, "cannot rewind the VM, and so it stops");
		vm_request_stop(vm, VMM_STOP_ERROR, err);
		return ret;
	}
	run_state_rewind(&vm->run);
	return (int)min_u64(back.nr_pages, INT_MAX);
}

static int while_frozen(struct vmm *vm, int (*act)(struct vmm *vm, struct error *err))
{
	int ret = vm_freeze(vm, -1, api_error());

	if (ret < 0)
		return ret;
	ret = act(vm, api_error());
	vm_thaw(vm);
	return ret;
}

int vmm_enable_rewind(struct vmm *vm)
{
	int ret = api_require_new(vm);

	if (ret == 0)
		vm->config.machine.rewind = true;
	return ret;
}

int vmm_checkpoint(struct vmm *vm)
{
	int ret = api_require_started(vm) ?: api_require_outside(vm);

	if (ret == 0 && !vm->config.machine.rewind)
		return error_set(api_error(), -EINVAL,
				 "this VM cannot be rewound\n"
				 "call vmm_enable_rewind() before vmm_start()");
	if (ret == 0 && vm->run.guest_end != VMM_STOP_NONE)
		return error_set(api_error(), -ESHUTDOWN, "the guest has ended\nrewind it first");
	return ret ?: while_frozen(vm, take_checkpoint);
}

int vmm_rewind(struct vmm *vm)
{
	int ret = api_require_started(vm) ?: api_require_outside(vm);

	if (ret == 0 && !vm->checkpoint)
		return error_set(
			api_error(), -ENOENT,
			"there is no checkpoint to go back to\ncall vmm_checkpoint() first");
	return ret ?: while_frozen(vm, go_back);
}
