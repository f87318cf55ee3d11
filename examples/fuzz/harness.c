// SPDX-License-Identifier: Apache-2.0
/*
 * Fuzzes a guest's use of the profiling registers: harness KERNEL CASES SEED [OPTION=VALUE]...
 *
 * The guest rings the doorbell with the address of its input: a count, and that many words that
 * set up a valid recording. Each case changes a few of the words and lets the guest go on. It
 * rings again with the number of bytes recorded, unless it has crashed or hung. Then it is rewound.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vmm.h>

#define MAX_WORDS   32
#define PATIENCE_MS 500

struct input {
	uint64_t count;
	uint64_t words[MAX_WORDS];
};

struct harness {
	struct vmm *vm;
	uint64_t address; /* of the input */
	struct input valid;
	uint64_t random;
	unsigned long recorded, silent, crashed, hung, pages;
};

/* SplitMix64 */
static uint64_t draw(struct harness *harness)
{
	uint64_t value = harness->random += UINT64_C(0x9e3779b97f4a7c15);

	value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
	return value ^ value >> 31;
}

static uint64_t mutate(struct harness *harness, uint64_t word)
{
	switch (draw(harness) % 5) {
	case 0:
		return word ^ UINT64_C(1) << draw(harness) % 64;
	case 1:
		return word + draw(harness) % 0x4000 - 0x2000;
	case 2:
		return harness->valid.words[draw(harness) % harness->valid.count];
	case 3:
		/* Aim it at the guest's own code. */
		return (harness->address & ~UINT64_C(0xfff)) | (word & 1);
	default:
		return draw(harness);
	}
}

static int run_case(struct harness *harness, unsigned long number)
{
	struct input input = harness->valid;
	uint64_t bytes = 0;
	int ret;

	for (uint64_t left = number ? 1 + draw(harness) % 3 : 0; left; left--) {
		uint64_t *word = &input.words[draw(harness) % input.count];

		*word = mutate(harness, *word);
	}
	ret = vmm_write_memory(harness->vm, harness->address, &input,
			       (1 + input.count) * sizeof(uint64_t));
	if (ret == 0)
		ret = vmm_run_to_doorbell(harness->vm, &bytes, PATIENCE_MS);

	if (ret == 0) {
		harness->recorded += bytes != 0;
		harness->silent += bytes == 0;
	} else if (ret > 0 || ret == -ETIMEDOUT) {
		harness->crashed += ret > 0;
		harness->hung += ret < 0;
		printf("case %lu: %s, with", number,
		       ret > 0 ? vmm_stop_reason_name((enum vmm_stop_reason)ret) : "hang");
		for (uint64_t i = 0; i < input.count; i++)
			printf(" %#" PRIx64, input.words[i]);
		printf("\n");
	} else {
		return ret;
	}

	ret = vmm_rewind(harness->vm);
	if (ret < 0)
		return ret;
	harness->pages += (unsigned long)ret;
	return 0;
}

static int boot(struct harness *harness, const char *kernel, char **options)
{
	uint64_t window, window_size;

	vmm_get_mmio_window(&window, &window_size);
	if (vmm_create(&harness->vm) || vmm_set_option(harness->vm, "kernel", kernel) ||
	    vmm_set_option(harness->vm, "memory", "16M") ||
	    vmm_set_option(harness->vm, "sandbox", NULL))
		return -1;
	for (; *options; options++) {
		char *value = strchr(*options, '=');

		if (value)
			*value++ = '\0';
		if (vmm_set_option(harness->vm, *options, value))
			return -1;
	}
	return vmm_add_doorbell(harness->vm, window) || vmm_enable_rewind(harness->vm) ||
	       vmm_start(harness->vm) ||
	       vmm_run_to_doorbell(harness->vm, &harness->address, 60000) ||
	       vmm_read_memory(harness->vm, harness->address, &harness->valid,
			       sizeof(harness->valid)) ||
	       vmm_checkpoint(harness->vm);
}

int main(int argc, char **argv)
{
	struct harness harness = { 0 };
	uint64_t peak = 0, refusals = 0;
	unsigned long cases;
	int failed;

	if (argc < 4) {
		fprintf(stderr, "usage: harness KERNEL CASES SEED [OPTION=VALUE]...\n");
		return 2;
	}
	cases = strtoul(argv[2], NULL, 10);
	harness.random = strtoull(argv[3], NULL, 10);

	failed = boot(&harness, argv[1], argv + 4);
	if (!failed && (harness.valid.count < 1 || harness.valid.count > MAX_WORDS)) {
		fprintf(stderr, "the guest's input is not of 1 to %d words\n", MAX_WORDS);
		vmm_destroy(harness.vm);
		return 1;
	}
	for (unsigned long number = 0; !failed && number < cases; number++)
		failed = run_case(&harness, number);
	failed = failed || vmm_get_counter(harness.vm, "pin.peak_bytes", &peak) ||
		 vmm_get_counter(harness.vm, "pin.refusals", &refusals);
	if (failed)
		fprintf(stderr, "%s\n", vmm_error());
	else
		printf("%lu recorded, %lu silent, %lu crashed, %lu hung, %lu pages rewound, %" PRIu64
		       " pins refused, %" PRIu64 " bytes pinned at most\n",
		       harness.recorded, harness.silent, harness.crashed, harness.hung,
		       harness.pages, refusals, peak);
	vmm_destroy(harness.vm);
	return failed;
}
