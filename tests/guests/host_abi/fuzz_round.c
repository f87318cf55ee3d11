// SPDX-License-Identifier: Apache-2.0
/* One round: its VM, its threads, and the ways in which it ends. */
#include <fcntl.h>
#include <grp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/util.h"
#include "fuzz.h"

#define NR_WORKERS 3
#define STEPS	   60 /* of each worker */
/* The lab's clock is real, so on a busy machine more frequent kicks would leave no time to run. */
#define KICK_US 250000

struct thread {
	pthread_t thread;
	struct random random;
	unsigned int id;
	int vcpu;
	uint64_t last_step; /* after which a worker ends the process, if it gets that far */
};

atomic_bool round_over;
int spare_vcpu, witness;

static atomic_int workers_left = NR_WORKERS, vcpus_left = NR_VCPUS;
static _Thread_local int fail_nth = -1;

void starve(struct random *random)
{
	uint64_t nth = 1 + random_below(random, 12);

	if (!one_in(random, 6) || !is_wanted(ACTION_NO_MEMORY))
		return;
	fail_nth = open("/proc/thread-self/fail-nth", O_RDWR | O_CLOEXEC);
	if (fail_nth >= 0) {
		char text[8];

		tally->starving++;
		must(write(fail_nth, text, (size_t)sprintf(text, "%u", (unsigned int)nth)));
	}
}

/* The file counts down, so 0 means that an allocation did fail. */
void stop_starving(void)
{
	int error = errno;
	char left = 0;

	if (fail_nth < 0)
		return;
	if (pread(fail_nth, &left, 1, 0) == 1)
		count(ACTION_NO_MEMORY, left == '0' ? 0 : -1);
	while (write(fail_nth, "0", 1) < 0)
		;
	tally->starving--;
	close_fd(&fail_nth);
	errno = error;
}

/* With the other threads in the middle of their calls. An heir keeps the VM open for longer. */
static void die(struct random *random)
{
	count(ACTION_DIE, 0);
	if (one_in(random, 2) && fork() == 0) {
		usleep((useconds_t)random_below(random, 100000));
		if (pin(SLOTS, PAGE) == 0 || errno != EIO)
			finding("another process could use the VM");
		_exit(0);
	}
	if (one_in(random, 3))
		execl("/bin/true", "true", NULL);
	if (one_in(random, 2))
		kill(getpid(), SIGKILL);
	_exit(0);
}

static void *work(void *opaque)
{
	static const struct {
		enum action action;
		unsigned int percent;
		void (*take)(struct random *random);
	} steps[] = {
		{ ACTION_PIN, 30, step_pin },	      { ACTION_UNPIN, 20, step_unpin },
		{ ACTION_REVOKE, 8, step_revoke },    { ACTION_MEMSLOT, 9, step_memslot },
		{ ACTION_MUNMAP, 8, step_munmap },    { ACTION_MPROTECT, 5, step_mprotect },
		{ ACTION_MADVISE, 13, step_madvise }, { ACTION_MIGRATE, 3, step_migrate },
		{ ACTION_FORK, 2, step_fork },	      { ACTION_SET_UP, 2, step_set_up },
	};
	struct thread *self = opaque;

	for (uint64_t step = 0; step < STEPS; step++) {
		/* Leaving an action out changes none of the other steps. */
		struct random random = random_split(&self->random);
		uint64_t roll = random_below(&random, 100);
		size_t i = 0;

		while (roll >= steps[i].percent)
			roll -= steps[i++].percent;
		if (is_wanted(steps[i].action))
			steps[i].take(&random);
		if (step == self->last_step && is_wanted(ACTION_DIE))
			die(&random);
		/* The host has few CPUs, and the vCPUs need their turns. */
		if (one_in(&random, 4))
			usleep(1000);
	}
	workers_left--;
	return NULL;
}

static void *run_vcpu(void *opaque)
{
	struct thread *self = opaque;

	use_vcpu(self->vcpu);
	if (self->id == 0)
		run_honest_vcpu(&self->random);
	else
		run_wild_vcpu(&self->random, self->id);
	leave_vcpu();
	vcpus_left--;
	return NULL;
}

static void drop_privilege(uint64_t memlock)
{
	must(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ memlock, memlock }));
	must(setgroups(0, NULL));
	must(setgid(NOBODY));
	must(setuid(NOBODY));
	/* Or root would own our files in /proc. */
	must(prctl(PR_SET_DUMPABLE, 1));
}

static void create_vm(struct thread *vcpus, struct random *random)
{
	create_bare();
	must(set_slot(0, RAM, 0));
	for (uint32_t slot = 1; slot <= 2; slot++) {
		uint64_t gpa = RAM + slot * HUGE;

		must(set_region(vm, (struct kvm_userspace_memory_region){ slot, 0, gpa, HUGE,
									  (uintptr_t)host(gpa) }));
	}
	if (one_in(random, 2))
		must(madvise(host(ARENA), ARENA_PAGES * PAGE, MADV_POPULATE_WRITE));

	for (unsigned int id = 0; id < NR_VCPUS; id++) {
		vcpus[id].id = id;
		vcpus[id].vcpu = must(id ? ioctl(vm, KVM_CREATE_VCPU, id) : dup(vcpu));
		must(init_vcpu(vcpus[id].vcpu, 1 << KVM_ARM_VCPU_SPE));
	}
	spare_vcpu = must(ioctl(vm, KVM_CREATE_VCPU, NR_VCPUS));
	create_gic();
	must(spe_attr(vcpu, KVM_ARM_VCPU_SPE_IRQ, PPI));
	must(spe_attr(vcpu, KVM_ARM_VCPU_SPE_ID, spe_id));
	init_gic();
	for (unsigned int id = 0; id < NR_VCPUS; id++)
		must(spe_attr(vcpus[id].vcpu, KVM_ARM_VCPU_SPE_INIT, 0));
	must(set_slot(has_no_read_only() ? 0 : KVM_MEM_READONLY, RAM, PAGE));
	/* This maps blocks, which the first pins then take apart. */
	if (one_in(random, 2)) {
		touch(BUF, PAGE);
		touch(SLOTS, PAGE);
	}
	must(pin(BUF, BUF_SIZE));
}

static void start(struct thread *threads, size_t number, void *(*body)(void *),
		  struct random *random)
{
	for (size_t i = 0; i < number; i++) {
		threads[i].random = random_split(random);
		threads[i].last_step = random_below(random, STEPS * NR_WORKERS * 2);
		require(!pthread_create(&threads[i].thread, NULL, body, &threads[i]));
	}
}

static void on_kick(int signal)
{
}

static void check_nothing_pinned(const char *when)
{
	if (pinned())
		finding("VmPin is %zu KiB after %s", pinned() / KiB, when);
}

static void check_witness(void)
{
	const char *bytes = mapped(mmap(NULL, RAM_SIZE, PROT_READ, MAP_SHARED, witness, 0));

	if (!is_zero(bytes, RAM_SIZE))
		finding("a guest wrote to a file that it could only read");
}

void play_round(uint64_t seed)
{
	const uint64_t memlocks[] = { BUF_SIZE + 16 * PAGE, MiB, 3 * MiB, 8 * MiB, GiB };
	struct thread vcpus[NR_VCPUS], workers[NR_WORKERS];
	struct random random = { seed };
	uint64_t memlock = random_of(&random, memlocks);

	tally->starving = 0;
	tally->unborn_vms = 0;
	drop_privilege(memlock);
	must(sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_kick }, NULL));
	witness = must(memfd_create("witness", MFD_CLOEXEC));
	must(ftruncate(witness, (off_t)RAM_SIZE));
	create_vm(vcpus, &random);
	start(vcpus, NR_VCPUS, run_vcpu, &random);
	start(workers, NR_WORKERS, work, &random);

	while (vcpus_left) {
		usleep(KICK_US);
		round_over = !workers_left;
		for (size_t i = 0; i < NR_VCPUS; i++)
			pthread_kill(vcpus[i].thread, SIGUSR1);
	}
	for (size_t i = 0; i < NR_VCPUS; i++)
		pthread_join(vcpus[i].thread, NULL);
	for (size_t i = 0; i < NR_WORKERS; i++)
		pthread_join(workers[i].thread, NULL);

	check_witness();
	if (pinned() > memlock)
		finding("VmPin is over RLIMIT_MEMLOCK by %zu KiB", (pinned() - memlock) / KiB);
	if (one_in(&random, 2)) {
		must(unpin(0, -PAGE));
		check_nothing_pinned("unpinning everything");
	}
	close(spare_vcpu);
	destroy();
	check_nothing_pinned("closing the VM");
}
