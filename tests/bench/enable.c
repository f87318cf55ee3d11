// SPDX-License-Identifier: Apache-2.0
/*
 * bench-enable warm|cold BUFFER_BYTES VCPUS COUNT: answer COUNT enables of an SPE buffer on each
 * vCPU's thread, as after an exit, and print the seconds that one took. With "cold" the pins go
 * after each. The tables are arm64's, with four levels, and the pins are real, by io_uring.
 */
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>

#include "arch/arm64/spe/buffer.h"
#include "base/loop.h"
#include "pin/backend_uring.h"
#include "tests/unit/rig.h"

#define PMBLIMITR_E 1
#define MAX_RECORD  64

struct vcpu {
	_Alignas(128) struct spe_buffer buffer;
	struct spe_question question;
	pthread_t thread;
};

static bool cold;
static uint64_t count;

/* Linux hands out pages in descending order. A buffer that the rig has no room for repeats them. */
static uint64_t map_buffer(struct rig *rig, unsigned int index, uint64_t size)
{
	const uint64_t share = (RIG_RAM + RIG_SIZE - RIG_DATA) / RIG_WINDOWS;
	uint64_t va = RIG_VA + index * GiB, top = RIG_DATA + (index + 1) * share - PAGE;

	for (uint64_t offset = 0; offset < size; offset += PAGE)
		rig_map(rig, va + offset, top - offset % share, PAGE, 12);
	return va;
}

static void enable(struct vcpu *vcpu)
{
	if (!spe_buffer_answer(&vcpu->buffer, &vcpu->question, clock_now_ns()).limit)
		errx(1, "the buffer was refused: ulimit -l must allow 2112K for each vCPU");
	if (cold)
		pin_pool_release_all(vcpu->buffer.pool);
}

static void *vcpu_main(void *opaque)
{
	for (uint64_t i = 0; i < count; i++)
		enable(opaque);
	return NULL;
}

int main(int argc, char **argv)
{
	struct vcpu vcpus[RIG_WINDOWS];
	uint64_t size, nr_vcpus, start;
	struct pin_uring *uring;
	struct error error;
	struct rig *rig;

	if (argc != 5)
		errx(2, "usage: see tests/bench/enable.c");
	cold = strcmp(argv[1], "cold") == 0;
	size = strtoull(argv[2], NULL, 10);
	nr_vcpus = min_u64(strtoull(argv[3], NULL, 10), RIG_WINDOWS);
	count = strtoull(argv[4], NULL, 10);

	rig_set_up((void **)&rig);
	/* Small pages, as the first pin would leave them, so that the others need no split. */
	madvise(rig->memory.regions[0].host, RIG_SIZE, MADV_NOHUGEPAGE);
	if (pin_uring_create(&uring, &rig->memory, true, &error) < 0)
		errx(1, "%s", error.text);
	rig->config.backend = pin_backend_uring(uring);
	rig_start(rig);
	for (unsigned int i = 0; i < nr_vcpus; i++) {
		uint64_t va = map_buffer(rig, i, size);

		vcpus[i] = (struct vcpu){
			{ .pool = rig->pool, .window = i },
			{ rig->mmu, (va + size) | PMBLIMITR_E, va, .max_record = MAX_RECORD },
		};
		enable(&vcpus[i]);
	}

	start = clock_now_ns();
	for (unsigned int i = 0; i < nr_vcpus; i++)
		require(pthread_create(&vcpus[i].thread, NULL, vcpu_main, &vcpus[i]) == 0);
	for (unsigned int i = 0; i < nr_vcpus; i++)
		pthread_join(vcpus[i].thread, NULL);
	printf("%g\n", (double)(clock_now_ns() - start) / (double)(count * NS_PER_SEC));
	require(pin_pool_stats(rig->pool).warm_hits == (cold ? 0 : count * nr_vcpus));
	return 0;
}
