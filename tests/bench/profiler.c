// SPDX-License-Identifier: Apache-2.0
/*
 * bench-profiler image      print the memory of a Linux whose one process is
 * tests/guests/x86_split.c bench-profiler SECONDS    count so long a profile, of ever new processes
 * and stacks, and print the most memory that it has taken
 */
#include <sys/resource.h>

#include "tests/unit/fake_linux.h"

#define HERTZ		    99
#define FRAMES		    24
#define SAMPLES_PER_PROCESS 10

/* Where that guest has its stack in user mode, and its code */
#define GUEST_START	0x50000
#define GUEST_STACK_TOP (0x70000 + 16 * KiB)
#define GUEST_END	(2 * MiB)

static struct fake_linux fake;

static void set(uint64_t object, const char *type, const char *name, uint64_t value)
{
	fake_put(&fake, fake_member(&fake, object, type, name), value);
}

static int print_image(void)
{
	uint64_t slots = fake_member(&fake, fake.tree_root, "maple_arange_64", "slot");
	uint64_t leaf = align_down(load_le(fake.ram + (slots - FAKE_BASE), 8), 256);

	set(leaf, "maple_range_64", "pivot", GUEST_START - 1);
	set(fake.program_vma, "vm_area_struct", "vm_start", GUEST_START);
	set(fake.program_vma, "vm_area_struct", "vm_end", GUEST_END);
	set(fake.mm, "mm_struct", "start_stack", GUEST_STACK_TOP);
	return fwrite(fake.ram, sizeof(fake.ram), 1, stdout) != 1;
}

static void change_stack(uint64_t sample)
{
	for (uint64_t frame = 0; frame < FRAMES; frame++) {
		const uint64_t key[] = { sample, frame }, at = FAKE_FIRST_FRAME + 16 * frame;

		fake_put(&fake, FAKE_BASE + FAKE_STACK_PAGE + at, FAKE_STACK + at + 16);
		fake_put(&fake, FAKE_BASE + FAKE_STACK_PAGE + at + 8,
			 FAKE_PROGRAM + 1 + hash_bytes(key, sizeof(key), 0) % 4000);
	}
}

static int profile_for(uint64_t seconds)
{
	struct analysis *analysis = fake_analysis(&fake);
	const struct kernel_hint hint = fake_hint();
	FILE *nowhere = fopen("/dev/null", "w");
	struct capture capture = { 0 };
	struct rusage usage;
	bool is_whole;

	linux_survey(&analysis->kernel, &hint);
	for (uint64_t sample = 0; sample < seconds * HERTZ; sample++) {
		set(fake.task, "task_struct", "tgid", 100 + sample / SAMPLES_PER_PROCESS);
		change_stack(sample);
		fake_sample(&fake, analysis, &capture);
	}
	analysis_finish(analysis);
	is_whole = analysis->processes.count && analysis->profile.nr_samples == seconds * HERTZ &&
		   profile_finish(&analysis->profile) && nowhere &&
		   profile_write_perf(&analysis->profile, nowhere);
	getrusage(RUSAGE_SELF, &usage);
	printf("%ld\n", usage.ru_maxrss * 1024);
	if (nowhere)
		fclose(nowhere);
	buffer_free(&capture.records);
	analysis_free(analysis);
	return !is_whole;
}

int main(int argc, char **argv)
{
	if (argc != 2)
		return 2;
	fake_linux_build(&fake, 0);
	return strcmp(argv[1], "image") == 0 ? print_image() :
					       profile_for(strtoull(argv[1], NULL, 10));
}
