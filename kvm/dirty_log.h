/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Which pages the guest has written. KVM's rings tell that at a cost that RAM does not add to,
 * which suits thousands of rewinds a second. Its bitmaps never fill up and every host has them,
 * which suits snapshots.
 */
#ifndef KVM_DIRTY_LOG_H
#define KVM_DIRTY_LOG_H
#include "kvm/kvm.h"

/*
 * In the place of kvm_map_memory(), before there are vCPUs. It sets vm->dirty_log to a log that
 * has not been started. @nr_rings is the number of vCPUs, or 0 for bitmaps. @for_pins prepares for
 * dirty_log_exempt().
 */
int dirty_log_create(struct kvm_vm *vm, struct guest_memory *memory, unsigned int nr_rings,
		     bool for_pins, struct error *err);
int dirty_log_add_vcpu(struct dirty_log *log, const struct kvm_vcpu *vcpu, struct error *err);
/* Harmless on NULL. */
void dirty_log_destroy(struct dirty_log *log);

/*
 * Between these two calls, memory->dirty gets every page that is written, and keeps it until it is
 * drained. At other times the guest writes at full speed. No vCPU may be running during either.
 */
int dirty_log_start(struct dirty_log *log, struct error *err);
int dirty_log_stop(struct dirty_log *log, struct error *err);

/* Move what the rings hold to memory->dirty. From any thread, and when a ring is full. */
int dirty_log_empty_rings(struct dirty_log *log, struct error *err);
/* Make memory->dirty complete. No vCPU is running. */
int dirty_log_collect(struct dirty_log *log, struct error *err);
/*
 * After the state has been saved, which makes KVM write an ITS's tables on no vCPU's behalf.
 * Loading it changes them too, so from now on they always count as written.
 */
int dirty_log_note_tables(struct dirty_log *log, struct error *err);

/*
 * Give the guest the part at @gpa of a region that comes and goes, or take it away. What was
 * written to a part that goes is forgotten, so discard it.
 */
int dirty_log_set_present(struct dirty_log *log, uint64_t gpa, bool present, struct error *err);

/*
 * The host refuses to pin memory that it logs. Stop logging around @ranges, which counts as written
 * from then on, until dirty_log_cover() has been given all of it. All or none.
 */
int dirty_log_exempt(struct dirty_log *log, const struct guest_range *ranges, size_t count);
void dirty_log_cover(struct dirty_log *log, const struct guest_range *ranges, size_t count);

#endif
