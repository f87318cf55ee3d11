/* SPDX-License-Identifier: Apache-2.0 */
/* A VM that comes from a snapshot. restore_create_machine() aside, these functions take any VM. */
#ifndef VMM_SNAPSHOT_RESTORE_H
#define VMM_SNAPSHOT_RESTORE_H

#include "vmm/snapshot/disks.h"
#include "vmm/snapshot/handler.h"
#include "vmm/snapshot/lease.h"

/* It lasts as long as the VM, whose memory comes from the file. */
struct restore {
	struct snapshot_reader file;
	char *memory_path; /* or the handler's socket */
	struct memory_lease lease;
	struct fault_handler *handler; /* NULL if the memory comes from a file */
	struct saved_config saved;
	size_t machine_offset; /* in the state */
	bool has_new_disks, has_new_nets;
	bool has_run;
	struct restored_disk disks[MACHINE_MAX_VIRTIO];
};

/* Steps of vm_start(), and of its undoing */
int restore_create_machine(struct vmm *vm, struct error *err);
int restore_start_thread(struct vmm *vm, struct error *err);
void restore_end_thread(struct vmm *vm);
void restore_free(struct vmm *vm);

/* Around a write to guest memory by a thread that a freeze does not stop. */
void restore_lock_memory(struct vmm *vm);
void restore_unlock_memory(struct vmm *vm);

/* Fail if the file that the memory is mapped from has changed in spite of its lease. */
int restore_check_memory(struct vmm *vm, struct error *err);
/* The host has failed to provide guest memory, as @err says. Add the file that it comes from. */
void restore_explain_fault(struct vmm *vm, struct error *err);

#endif
