/* SPDX-License-Identifier: Apache-2.0 */
/*
 * lab-host-abi-fuzz; see docs/fuzzing.md. A round is a process without privilege and with one VM,
 * on which several threads take steps at once. The round's seed fixes each thread's steps, though
 * not how they interleave.
 *
 * Slot 0 is the guest's code. Slot 1 starts with the buffer of vCPU 0, which keeps the rules: that
 * stays pinned, so it must never fault, whatever is done to the memory behind it. The other slots
 * come and go, and all of them share the arena.
 */
#ifndef TESTS_GUESTS_HOST_ABI_FUZZ_H
#define TESTS_GUESTS_HOST_ABI_FUZZ_H

#include <stdatomic.h>

#include "tests/guests/random.h"
#include "vm.h"

#define NR_VCPUS    3
#define ARENA	    BUF
#define ARENA_PAGES ((RAM + RAM_SIZE - ARENA) / PAGE)
#define SLOTS	    (BUF + HUGE) /* where the other slots go */
#define SLOTS_END   (SLOTS + 3 * HUGE)

enum action {
	/* Of any thread */
	ACTION_PIN,
	ACTION_UNPIN,
	ACTION_REVOKE,
	ACTION_MEMSLOT,
	ACTION_MUNMAP,
	ACTION_MPROTECT,
	ACTION_MADVISE,
	ACTION_MIGRATE,
	ACTION_FORK,
	ACTION_SET_UP,
	/* Of a vCPU's thread */
	ACTION_LIMIT,
	ACTION_INJECT,
	ACTION_SWITCH,
	ACTION_REGISTER,
	ACTION_RESET,
	ACTION_TOUCH,
	/* In the midst of the others */
	ACTION_NO_MEMORY,
	ACTION_DIE,
	NR_ACTIONS
};

/* Shared by all rounds */
struct tally {
	atomic_ulong succeeded[NR_ACTIONS], failed[NR_ACTIONS];
	atomic_ulong sampled_bytes;
	atomic_int starving;   /* threads of this round */
	atomic_int unborn_vms; /* calls of KVM_CREATE_VM in this round that have not returned */
};

extern struct tally *tally;

/* fuzz.c */
bool is_wanted(enum action action);
/* Count a call that returned @ret. Returns its errno, or 0. */
int count(enum action action, long ret);
/* Report, and end the process. */
__attribute__((format(printf, 1, 2), noreturn)) void finding(const char *format, ...);

/* fuzz_round.c */
extern atomic_bool round_over;
/* A vCPU that never runs, for the sake of its mapping */
extern int spare_vcpu;
/* A file of zeroes that is only ever mapped privately */
extern int witness;
void play_round(uint64_t seed);
/* Between these, one of this thread's allocations in the kernel may fail. The second keeps errno.
 */
void starve(struct random *random);
void stop_starving(void);

/* fuzz_pins.c */
extern atomic_uint revokes_begun[NR_VCPUS], revokes_ended[NR_VCPUS];
/* Whole pages, mostly where there can be a slot, and never of vCPU 0's buffer */
struct kvm_arm_spe_range random_range(struct random *random);
void step_pin(struct random *random);
void step_unpin(struct random *random);
void step_revoke(struct random *random);
void step_memslot(struct random *random);
void step_set_up(struct random *random);

/* fuzz_memory.c */
void step_munmap(struct random *random);
void step_mprotect(struct random *random);
void step_madvise(struct random *random);
void step_migrate(struct random *random);
void step_fork(struct random *random);

/* fuzz_switch.c */
void step_switch(struct random *random, unsigned int id);

/* fuzz_vcpu.c */
void start_sampling(void);
/* These two go on until the round is over. */
void run_honest_vcpu(struct random *random);
void run_wild_vcpu(struct random *random, unsigned int id);

#endif
