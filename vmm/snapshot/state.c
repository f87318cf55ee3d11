// SPDX-License-Identifier: Apache-2.0
#include "vmm/snapshot/state.h"

#include "kvm/dirty_log.h"
#include "vmm/long_pause.h"

int vm_freeze(struct vmm *vm, int timeout_ms, struct error *err)
{
	int ret = run_state_freeze(&vm->run, timeout_ms, err);

	for (unsigned int i = 0; ret == 0 && i < vm->machine.nr_virtio; i++)
		virtio_freeze(vm->machine.virtio[i]);
	if (ret == 0)
		debugger_hide(vm);
	return ret;
}

void vm_thaw(struct vmm *vm)
{
	debugger_unhide(vm);
	for (unsigned int i = 0; i < vm->machine.nr_virtio; i++)
		virtio_thaw(vm->machine.virtio[i]);
	long_pause_thaw(vm);
}

/* The devices come last, since they raise their interrupts again. */
static int snapshot(struct machine *machine, struct state_io *io)
{
	state_begin(io, "ARCH");
	if (!io->error)
		arch_snapshot(machine, io);
	state_end(io);
	machine_snapshot_devices(machine, io);
	return state_finish(io);
}

int vm_save_state(struct vmm *vm, struct state_buffer *buffer, struct error *err)
{
	struct dirty_log *log = vm->machine.kvm.dirty_log;
	struct state_io io = state_saver(buffer, err);

	return snapshot(&vm->machine, &io) ?: log ? dirty_log_note_tables(log, err) : 0;
}

int vm_load_state(struct vmm *vm, const void *bytes, size_t size, enum state_mode mode,
		  struct error *err)
{
	struct state_io io = state_loader(bytes, size, mode, err);

	vm->vcpus.nr_loads++;
	return snapshot(&vm->machine, &io);
}
