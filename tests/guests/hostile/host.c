// SPDX-License-Identifier: Apache-2.0
/*
 * lab-hostile SEED BATCHES BEHAVIOUR,... OPTION[=VALUE]...: runs the hostile guest through libvmm.
 * For each behaviour in turn, every vCPU does at least BATCHES of it. Then the VM is paused, and
 * "=N-BEHAVIOUR {...}" gives its counters and the kernel's figures. The log goes to stderr.
 */
#include <inttypes.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "orders.h"
#include "vmm.h"

#define PATIENCE_MS   60000
#define POLL_US	      5000
#define MAX_ROTATIONS 20

static const char *const behaviours[NR_BEHAVIOURS] = {
	[BEHAVIOUR_MIXED] = "mixed", [BEHAVIOUR_RANDOM] = "random", [BEHAVIOUR_ROTATE] = "rotate",
	[BEHAVIOUR_MMIO] = "mmio",   [BEHAVIOUR_TABLES] = "tables", [BEHAVIOUR_TOGGLE] = "toggle",
};

static _Atomic uint64_t order, batches[HOSTILE_VCPUS], stray_accesses, bytes_pinned, most_held;
static bool has_limit;

static void require(bool ok, const char *what)
{
	if (!ok) {
		fprintf(stderr, "lab-hostile: cannot %s: %s\n", what, vmm_error());
		exit(1);
	}
}

static uint64_t on_read(void *opaque, uint64_t offset, unsigned int size)
{
	if (size == sizeof(order) && offset < sizeof(batches))
		batches[offset / sizeof(order)]++;
	else
		stray_accesses++;
	return order;
}

static void on_write(void *opaque, uint64_t offset, unsigned int size, uint64_t value)
{
	stray_accesses++;
}

static void on_log(void *opaque, enum vmm_log_level level, const char *message)
{
	fprintf(stderr, "%s\n", message);
}

static uint64_t bytes_after(const char *key, const char *line)
{
	return strncmp(line, key, strlen(key)) ? 0 : 1024 * strtoull(line + strlen(key), NULL, 10);
}

/* What the kernel says that we pin or lock */
static uint64_t held(void)
{
	FILE *file = fopen("/proc/self/status", "r");
	uint64_t bytes = 0;
	char line[256];

	require(file, "read the status");
	while (fgets(line, sizeof(line), file))
		bytes += bytes_after("VmPin:", line) + bytes_after("VmLck:", line);
	fclose(file);
	return bytes;
}

/* Events come one at a time, after each change, so this sees every peak that lasts. */
static void on_pin_event(void *opaque, enum vmm_pin_event event, const struct vmm_pin *pin)
{
	uint64_t now;

	if (event != VMM_PIN_EVENT_PIN && event != VMM_PIN_EVENT_SLIDE)
		return;
	now = held();
	bytes_pinned += vmm_pin_get(pin, VMM_PIN_BYTES);
	if (now > most_held)
		most_held = now;
}

/* Anonymous memory other than the guest's, which alone is kept out of forks ("dc") */
static uint64_t own_memory(void)
{
	FILE *file = fopen("/proc/self/smaps", "r");
	uint64_t total = 0, mapping = 0;
	char line[512];

	require(file, "read the mappings");
	while (fgets(line, sizeof(line), file)) {
		mapping += bytes_after("Anonymous:", line);
		if (strncmp(line, "VmFlags:", strlen("VmFlags:")) == 0) {
			total += strstr(line, " dc") ? 0 : mapping;
			mapping = 0;
		}
	}
	fclose(file);
	return total;
}

static uint64_t counter(struct vmm *vm, const char *name)
{
	uint64_t value = 0;

	require(vmm_get_counter(vm, name, &value) == 0, "read a counter");
	return value;
}

static void report(struct vmm *vm, const char *name)
{
	printf("=%s {\"held\":%" PRIu64 ",\"most_held\":%" PRIu64 ",\"bytes_pinned\":%" PRIu64
	       ",\"stray_accesses\":%" PRIu64 ",\"own_memory\":%" PRIu64,
	       name, held(), most_held, bytes_pinned, stray_accesses, own_memory());
	for (size_t i = 0; vmm_counter_name(i); i++)
		printf(",\"%s\":%" PRIu64, vmm_counter_name(i), counter(vm, vmm_counter_name(i)));
	puts("}");
	fflush(stdout);
}

static uint64_t find_behaviour(const char *name)
{
	uint64_t behaviour = 0;

	while (behaviour < NR_BEHAVIOURS && strcmp(name, behaviours[behaviour]) != 0)
		behaviour++;
	require(behaviour < NR_BEHAVIOURS, "find the behaviour");
	return behaviour;
}

/* A vCPU reads an order before each batch, so it has done one fewer than it has read. */
static void run_batches(struct vmm *vm, uint64_t number)
{
	for (size_t i = 0; i < HOSTILE_VCPUS; i++)
		batches[i] = 0;
	require(vmm_resume(vm) == 0, "resume");
	for (size_t i = 0; i < HOSTILE_VCPUS; i++) {
		while (batches[i] <= number) {
			if (vmm_get_state(vm) == VMM_STATE_STOPPED) {
				fprintf(stderr, "lab-hostile: the VM stopped: %s: %s\n",
					vmm_stop_reason_name(vmm_get_stop_reason(vm)),
					vmm_get_stop_error(vm) ?: "");
				exit(1);
			}
			usleep(POLL_US);
		}
	}
}

static uint64_t shortages(struct vmm *vm)
{
	return counter(vm, "pin.evictions") + counter(vm, "pin.refusals");
}

/* Rotating windows collide only if one vCPU asks while another's buffer is off, which is chance. */
static void run_step(struct vmm *vm, uint64_t behaviour, uint64_t number)
{
	int tries = has_limit && behaviour == BEHAVIOUR_ROTATE ? MAX_ROTATIONS : 1;
	uint64_t before = shortages(vm);

	do {
		run_batches(vm, number);
		require(vmm_pause(vm, PATIENCE_MS) == 0, "pause");
	} while (--tries && shortages(vm) == before);
}

static struct vmm *start_paused(char **options)
{
	uint64_t window, size;
	struct vmm *vm;
	char text[16];

	require(vmm_create(&vm) == 0, "create a VM");
	sprintf(text, "%d", HOSTILE_VCPUS);
	require(vmm_set_option(vm, "cpus", text) == 0, "set cpus");
	sprintf(text, "%d", HOSTILE_RAM_MIB);
	require(vmm_set_option(vm, "memory", text) == 0, "set memory");
	for (; *options; options++) {
		const char *name = strsep(options, "=");

		require(vmm_set_option(vm, name, *options) == 0, "set an option");
		has_limit |= strcmp(name, "pin-limit") == 0;
	}
	vmm_get_mmio_window(&window, &size);
	require(vmm_add_mmio(vm, window, size, on_read, on_write, NULL) == 0 &&
			vmm_set_log_callback(vm, on_log, NULL) == 0 &&
			vmm_set_pin_event_callback(vm, on_pin_event, NULL) == 0 &&
			vmm_pause(vm, -1) == 0 && vmm_start(vm) == 0,
		"start");
	return vm;
}

int main(int argc, char **argv)
{
	unsigned int step = 0;
	struct vmm *vm;

	if (argc < 4) {
		fputs("usage: lab-hostile SEED BATCHES BEHAVIOUR,... OPTION[=VALUE]...\n", stderr);
		return 2;
	}
	vm = start_paused(&argv[4]);
	report(vm, "started");
	for (const char *behaviour; (behaviour = strsep(&argv[3], ","));) {
		char name[32];

		order = strtoull(argv[1], NULL, 10) << 32 | find_behaviour(behaviour);
		run_step(vm, find_behaviour(behaviour), strtoull(argv[2], NULL, 10));
		snprintf(name, sizeof(name), "%u-%s", step++, behaviour);
		report(vm, name);
	}

	/* In full flight */
	run_batches(vm, 1);
	require(vmm_stop(vm) == 0 && vmm_wait(vm, PATIENCE_MS) == 0, "stop");
	report(vm, "stopped");
	vmm_destroy(vm);
	return 0;
}
