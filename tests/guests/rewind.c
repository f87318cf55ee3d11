// SPDX-License-Identifier: Apache-2.0
/*
 * lab-rewind ROUNDS MAX_MS OPTION=VALUE...: take a checkpoint at the guest's first doorbell. In
 * each round let it run to the next, or with a MAX_MS every other time for up to that long; rewind
 * it; and compare all of its RAM with a copy.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "check.h"

#define PAGE	    4096
#define PATIENCE_MS (8 * 60 * 1000)

static struct vmm *vm;
static uint64_t ram, ram_size;
static char *copy;

static unsigned long count_changed_pages(void)
{
	unsigned long count = 0;
	char page[PAGE];

	for (uint64_t offset = 0; offset < ram_size; offset += PAGE) {
		check(vmm_read_memory(vm, ram + offset, page, PAGE) == 0);
		count += memcmp(page, copy + offset, PAGE) != 0;
	}
	return count;
}

static void take_checkpoint(void)
{
	check(vmm_checkpoint(vm) == 0);
	check(vmm_read_memory(vm, ram, copy, ram_size) == 0);
}

static void on_console(void *opaque, const void *data, size_t size)
{
	fwrite(data, 1, size, stdout);
}

static void start(char **options)
{
	uint64_t window, window_size;

	vmm_get_mmio_window(&window, &window_size);
	check(vmm_create(&vm) == 0 && vmm_set_console_callback(vm, on_console, NULL) == 0);
	for (; *options; options++) {
		char *value = *options;
		const char *name = strsep(&value, "=");

		check(vmm_set_option(vm, name, value) == 0);
	}
	check(vmm_checkpoint(vm) == -ESRCH);
	check(vmm_add_doorbell(vm, window) == 0 && vmm_enable_rewind(vm) == 0);
	check(vmm_pause(vm, 0) == 0 && vmm_start(vm) == 0 &&
	      vmm_get_ram(vm, 0, &ram, &ram_size) == 0);
	check(vmm_rewind(vm) == -ENOENT);
}

/* A ring that nobody has heard yet is part of a checkpoint. */
static void hear_one_ring_twice(void)
{
	uint64_t first, second;

	check(vmm_resume(vm) == 0);
	for (int i = 0; vmm_get_state(vm) == VMM_STATE_RUNNING; i++) {
		check(i < 30000);
		usleep(10000);
	}
	check(vmm_checkpoint(vm) == 0 && vmm_run_to_doorbell(vm, &first, 0) == 0);
	check(vmm_rewind(vm) >= 0 && vmm_run_to_doorbell(vm, &second, 0) == 0 && first == second);
}

static void play_round(unsigned long round, int max_ms)
{
	int timeout =
		max_ms && round % 2 ? (int)(round * 7919 % (unsigned long)max_ms) : PATIENCE_MS;
	uint64_t value = 0;
	int outcome = vmm_run_to_doorbell(vm, &value, timeout), rewound;
	unsigned long changed;

	check(outcome >= 0 || (outcome == -ETIMEDOUT && timeout != PATIENCE_MS));
	check(vmm_get_state(vm) == VMM_STATE_PAUSED);
	/* The embedder's own writes are undone too. */
	check(vmm_write_memory(vm, ram + ram_size - 1, "\x5a", 1) == 0);
	changed = count_changed_pages();
	rewound = vmm_rewind(vm);
	check(rewound >= 0);
	printf("\n=round %s %" PRIu64 " %lu %d %lu\n",
	       outcome == 0 ? "bell" :
	       outcome < 0  ? "cut" :
			      vmm_stop_reason_name((enum vmm_stop_reason)outcome),
	       value, changed, rewound, count_changed_pages());
}

static int run_to_end(void)
{
	int outcome;

	do
		outcome = vmm_run_to_doorbell(vm, NULL, PATIENCE_MS);
	while (outcome == 0);
	check(outcome > 0);
	return outcome;
}

int main(int argc, char **argv)
{
	unsigned long rounds;
	int outcome;

	check(argc > 3);
	rounds = strtoul(argv[1], NULL, 10);
	start(argv + 3);
	copy = malloc(ram_size);
	check(copy);

	/* Each checkpoint replaces the last. */
	take_checkpoint();
	hear_one_ring_twice();
	take_checkpoint();
	for (unsigned long round = 0; round < rounds; round++)
		play_round(round, (int)strtol(argv[2], NULL, 10));

	/* A rewind undoes the end of the guest. Without one, that stands. */
	outcome = run_to_end();
	check(vmm_rewind(vm) > 0 && count_changed_pages() == 0);
	check(vmm_run_to_doorbell(vm, NULL, PATIENCE_MS) == 0);
	check(run_to_end() == outcome && vmm_checkpoint(vm) == -ESHUTDOWN);
	check(vmm_resume(vm) == -ESHUTDOWN && vmm_wait(vm, -1) == 0);
	check((int)vmm_get_stop_reason(vm) == outcome && vmm_rewind(vm) == -ESHUTDOWN);
	printf("\n=end %s\n", vmm_stop_reason_name(vmm_get_stop_reason(vm)));
	vmm_destroy(vm);
	free(copy);
	return 0;
}
