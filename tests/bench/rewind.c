// SPDX-License-Identifier: Apache-2.0
/*
 * bench-rewind KERNEL MEMORY ROUNDS: the mean seconds of vmm_rewind(), the mean of a whole round,
 * and the pages that it changes, for a guest that rings, writes some pages and rings again.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "vmm.h"

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
	long rounds = argc == 4 ? strtol(argv[3], NULL, 10) : 0;
	double rewinding = 0, start;
	uint64_t window, size;
	struct vmm *vm;
	int pages;

	if (rounds < 1)
		return 2;
	vmm_get_mmio_window(&window, &size);
	pages = -(vmm_create(&vm) || vmm_set_option(vm, "kernel", argv[1]) ||
		  vmm_set_option(vm, "memory", argv[2]) || vmm_set_option(vm, "sandbox", NULL) ||
		  vmm_add_doorbell(vm, window) || vmm_enable_rewind(vm) || vmm_start(vm) ||
		  vmm_run_to_doorbell(vm, NULL, -1) || vmm_checkpoint(vm));

	start = now();
	for (long i = 0; pages >= 0 && i < rounds; i++) {
		pages = vmm_run_to_doorbell(vm, NULL, -1) ? -1 : 0;
		rewinding -= now();
		pages = pages ?: vmm_rewind(vm);
		rewinding += now();
	}
	if (pages < 0)
		fprintf(stderr, "%s\n", vmm_error());
	else
		printf("%g %g %d\n", rewinding / (double)rounds, (now() - start) / (double)rounds,
		       pages);
	vmm_destroy(vm);
	return pages < 0;
}
