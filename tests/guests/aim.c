// SPDX-License-Identifier: Apache-2.0
/*
 * lab-aim GUEST zero|ksm|snapshot: runs arm64_aim.S, whose SPE buffer lands on pages that it shares
 * with a second VM: the zero page, pages that KSM has merged, or the snapshot that both are clones
 * of. Prints how many bytes have changed in each VM, as "=KIND {...}".
 *
 * Where the host fails to protect itself, "zero" spoils its zero page, so that is for the lab only.
 */
#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "aim.h"
#include "vmm.h"

#ifndef PR_SET_MEMORY_MERGE
#define PR_SET_MEMORY_MERGE 67
#endif

#define KSM	  "/sys/kernel/mm/ksm/"
#define SNAPSHOT  "aim.snapshot"
#define POLL_US	  10000
#define MAX_POLLS 12000

static uint8_t original[AIM_TARGET_SIZE];

static void must(int ret)
{
	if (ret < 0)
		errx(1, "%s", vmm_error());
}

static void sleep_or_give_up(int *polls, const char *awaited)
{
	if (++*polls > MAX_POLLS)
		errx(1, "gave up waiting for %s", awaited);
	usleep(POLL_US);
}

static void await_mail(struct vmm *vm, uint64_t wanted)
{
	uint64_t mail = 0;

	for (int polls = 0; mail != wanted; sleep_or_give_up(&polls, "the guest"))
		must(vmm_read_memory(vm, AIM_MAILBOX, &mail, sizeof(mail)));
}

/* The VM is left paused, with its guest about to read the target for the first time. */
static struct vmm *start(const char *option, const char *path)
{
	struct vmm *vm;

	must(vmm_create(&vm));
	must(vmm_set_option(vm, option, path));
	if (strcmp(option, "kernel") == 0) {
		must(vmm_set_option(vm, "memory", "16M"));
		must(vmm_set_option(vm, "spe", NULL));
	}
	must(vmm_start(vm));
	await_mail(vm, AIM_READY);
	must(vmm_pause(vm, -1));
	return vm;
}

static struct vmm *start_with_pattern(const char *guest)
{
	struct vmm *vm = start("kernel", guest);

	for (size_t i = 0; i < sizeof(original); i++)
		original[i] = (uint8_t)(0xa0 + i / AIM_BUFFER_SIZE);
	must(vmm_write_memory(vm, AIM_TARGET, original, sizeof(original)));
	return vm;
}

static unsigned long read_number(const char *path)
{
	FILE *file = fopen(path, "r");
	char line[32];

	if (!file || !fgets(line, sizeof(line), file))
		err(1, "%s", path);
	fclose(file);
	return strtoul(line, NULL, 10);
}

/* KSM must be running. It merges a page on the second whole scan that finds it unchanged. */
static void merge_memory(void)
{
	unsigned long goal;

	if (prctl(PR_SET_MEMORY_MERGE, 1, 0, 0, 0) < 0)
		err(1, "PR_SET_MEMORY_MERGE");
	goal = read_number(KSM "full_scans") + 4;
	for (int polls = 0; read_number(KSM "full_scans") < goal;)
		sleep_or_give_up(&polls, "KSM");
}

static size_t changed_bytes(struct vmm *vm)
{
	uint8_t now[sizeof(original)];
	size_t count = 0;

	must(vmm_read_memory(vm, AIM_TARGET, now, sizeof(now)));
	for (size_t i = 0; i < sizeof(now); i++)
		count += now[i] != original[i];
	return count;
}

int main(int argc, char **argv)
{
	const char *kind = argc == 3 ? argv[2] : "";
	struct vmm *aimer, *bystander;

	if (strcmp(kind, "zero") == 0) {
		aimer = start("kernel", argv[1]);
		bystander = start("kernel", argv[1]);
	} else if (strcmp(kind, "ksm") == 0) {
		aimer = start_with_pattern(argv[1]);
		bystander = start_with_pattern(argv[1]);
		merge_memory();
	} else if (strcmp(kind, "snapshot") == 0) {
		struct vmm *parent = start_with_pattern(argv[1]);

		must(vmm_save_snapshot(parent, SNAPSHOT, NULL, NULL, -1));
		vmm_destroy(parent);
		aimer = start("restore", SNAPSHOT);
		bystander = start("restore", SNAPSHOT);
		unlink(SNAPSHOT);
	} else {
		errx(2, "usage: see tests/guests/aim.c");
	}

	must(vmm_write_memory(aimer, AIM_MAILBOX, &(uint64_t){ AIM_GO }, sizeof(uint64_t)));
	must(vmm_resume(aimer));
	await_mail(aimer, AIM_DONE);
	printf("=%s {\"own\":%zu,\"other\":%zu}\n", kind, changed_bytes(aimer),
	       changed_bytes(bystander));
	vmm_destroy(aimer);
	vmm_destroy(bystander);
	return 0;
}
