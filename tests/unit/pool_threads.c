// SPDX-License-Identifier: Apache-2.0
/*
 * The pin pool under vCPUs that enable, slide and remap at once, with a budget too small for all,
 * while other threads sweep, change the limit, discard memory and read the counters.
 */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "rig.h"

#define NR_VCPUS    4
#define ROUNDS	    1500
#define BUFFER_SIZE MiB
#define WINDOW_SIZE (128 * KiB)
#define LIMIT	    (320 * KiB)

/* The lock stands for running the guest, which a revocation waits for. */
static struct vcpu {
	pthread_t thread;
	pthread_mutex_t running;
	uint64_t revocations;
	atomic_bool active;
	uint64_t enables, uses;
} vcpus[NR_VCPUS];

static struct rig *rig;
/* These are relaxed, so that they order nothing that the pool should order itself. */
static _Atomic uint64_t now_ns;
static atomic_bool finished;

static uint64_t tick(void)
{
	return atomic_fetch_add_explicit(&now_ns, NS_PER_MS, memory_order_relaxed);
}

static bool is_active(void *opaque, unsigned int window)
{
	return atomic_load_explicit(&vcpus[window].active, memory_order_relaxed);
}

static uint64_t count_revocations(struct vcpu *vcpu, uint64_t added)
{
	uint64_t count;

	pthread_mutex_lock(&vcpu->running);
	count = vcpu->revocations += added;
	pthread_mutex_unlock(&vcpu->running);
	return count;
}

static void revoke_window(void *opaque, unsigned int window)
{
	count_revocations(&vcpus[window], 1);
}

/* Each buffer has a page table of its own, so no two threads edit one. They share those above. */
static uint64_t buffer_of(const struct vcpu *vcpu)
{
	return RIG_VA + (uint64_t)(vcpu - vcpus) * 2 * MiB;
}

static uint64_t data_at(uint64_t va)
{
	return RIG_DATA + (va - RIG_VA);
}

/* Unless it was revoked on its way, all of a grant stays held and keeps its content. */
static void use(struct vcpu *vcpu, struct guest_range granted, uint64_t gpa, uint64_t revocations)
{
	volatile uint8_t *byte = guest_memory_at(&rig->memory, gpa, 1);

	pthread_mutex_lock(&vcpu->running);
	if (vcpu->revocations == revocations) {
		*byte = 1;
		if (++vcpu->uses % 8 == 0)
			sched_yield();
		rig_assert_held(rig, granted);
		require(*byte == 1);
	}
	pthread_mutex_unlock(&vcpu->running);
}

static void *run_vcpu(void *opaque)
{
	struct vcpu *vcpu = opaque;
	uint64_t seed = (uint64_t)(vcpu - vcpus), offset = 0;

	for (int round = 0; round < ROUNDS; round++) {
		uint64_t choice = random_below(&seed, 8), revocations = count_revocations(vcpu, 0);
		struct pin_request request = { PIN_CAUSE_ENABLE, .min_size = 1, .now_ns = tick() };
		struct pin_grant grant;
		uint64_t va, gpa;

		if (choice == 0) {
			offset = (offset + WINDOW_SIZE) % BUFFER_SIZE;
			request.cause = PIN_CAUSE_SLIDE;
		}
		va = buffer_of(vcpu) + offset;
		gpa = data_at(va) + (choice == 1 ? BUFFER_SIZE : 0);
		rig_map(rig, va, gpa, PAGE, 12);
		request.buffer = (struct guest_range){ va, BUFFER_SIZE - offset };
		require(arm64_page_table(&rig->mmu, va, &request.table));

		atomic_store_explicit(&vcpu->active, true, memory_order_relaxed);
		grant = pin_pool_enable(rig->pool, (unsigned int)(vcpu - vcpus), &request);
		vcpu->enables += request.cause == PIN_CAUSE_ENABLE;
		require(grant.verdict != PIN_UNMAPPED);
		if (grant.verdict == PIN_GRANTED)
			use(vcpu, (struct guest_range){ va, grant.size }, gpa, revocations);
		atomic_store_explicit(&vcpu->active, choice % 2, memory_order_relaxed);
		if (choice == 2)
			sched_yield();
	}
	return NULL;
}

static void *manage(void *opaque)
{
	uint64_t seed = (uintptr_t)opaque;
	struct pin_report report;
	struct error err;

	while (!atomic_load_explicit(&finished, memory_order_relaxed)) {
		uint64_t some = random_below(&seed, NR_VCPUS);

		pin_pool_sweep(rig->pool, tick());
		require(pin_pool_stats(rig->pool).bytes <= LIMIT);
		require(pin_pool_describe(rig->pool, (unsigned int)some, &report));
		pin_pool_discard(rig->pool, (struct guest_range){ data_at(buffer_of(&vcpus[some])),
								  2 * BUFFER_SIZE });
		require(pin_pool_set_limit(rig->pool, some ? LIMIT : LIMIT / 3, &err) == 0);
		require(pin_pool_set_limit(rig->pool, LIMIT, &err) == 0);
		usleep(100);
	}
	return NULL;
}

static void grants_hold_while_others_evict_sweep_and_discard(void **state)
{
	pthread_t managers[2];
	struct pin_stats stats;
	uint64_t enables = 0, uses = 0;

	rig = *state;
	rig->config.nr_windows = NR_VCPUS;
	rig->config.policy = (struct pin_policy){ PIN_ON_DEMAND, LIMIT, WINDOW_SIZE, NS_PER_MS };
	rig->config.hardware = (struct pin_hardware){ is_active, revoke_window };
	rig_start(rig);
	for (struct vcpu *vcpu = vcpus; vcpu < vcpus + NR_VCPUS; vcpu++) {
		pthread_mutex_init(&vcpu->running, NULL);
		rig_map(rig, buffer_of(vcpu), data_at(buffer_of(vcpu)), BUFFER_SIZE, 12);
	}

	for (uintptr_t i = 0; i < ARRAY_SIZE(managers); i++)
		require(pthread_create(&managers[i], NULL, manage, (void *)i) == 0);
	for (struct vcpu *vcpu = vcpus; vcpu < vcpus + NR_VCPUS; vcpu++)
		require(pthread_create(&vcpu->thread, NULL, run_vcpu, vcpu) == 0);
	for (struct vcpu *vcpu = vcpus; vcpu < vcpus + NR_VCPUS; vcpu++) {
		pthread_join(vcpu->thread, NULL);
		enables += vcpu->enables;
		uses += vcpu->uses;
	}
	finished = true;
	for (size_t i = 0; i < ARRAY_SIZE(managers); i++)
		pthread_join(managers[i], NULL);

	stats = pin_pool_stats(rig->pool);
	assert_int_equal(stats.enables, enables);
	assert_int_equal(stats.enables + stats.slides, NR_VCPUS * ROUNDS);
	assert_int_equal(stats.bytes, rig->held_bytes);
	require(uses && stats.warm_hits && stats.remaps && stats.evictions);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(grants_hold_while_others_evict_sweep_and_discard),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
