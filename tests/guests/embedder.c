// SPDX-License-Identifier: Apache-2.0
/*
 * lab-embedder OPTION[=VALUE]...: runs a guest through libvmm, and does what the guest asks for
 * with a line on its console. When that is done, it types a newline.
 *
 *   @mark NAME    print "=NAME {...}": the counters, and the kernel's count of pinned memory
 *   @unpinned NAME   the same, once nothing is pinned or half a minute has passed
 *   @shrunk NAME MIB   the same, once this much less is resident than at the last mark, or a minute
 *                 has passed
 *   @huge NAME    the same, once as much is in huge pages as at the first mark, or half a minute
 *                 has passed
 *   @veto BYTES   let the pin policy allow no more than this; the option veto=BYTES does too
 *   @set OPTION VALUE   change an option
 *   @update DEVICE SETTING VALUE   change a device
 *   @counter NAME   print "=NAME VALUE", or the negative errno
 *   @reached COUNTER VALUE   wait until it is at least that, or five minutes have passed
 *   @shutdown     ask the guest to shut down
 *   @churn KIND   have the host invalidate all guest memory a few times, by swap, migrate,
 *                 mprotect or fork; then print "=churned-KIND N", the pages that it moved
 */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "vmm.h"

#define CHURN_PASSES   4
#define CHURN_PAUSE_US 300000

static bool pins_all;

static void require(bool ok, const char *what)
{
	if (!ok) {
		fprintf(stderr, "lab-embedder: %s: %s; %s\n", what, strerror(errno), vmm_error());
		exit(1);
	}
}

static uint64_t read_field(const char *path, const char *key)
{
	FILE *file = fopen(path, "r");
	uint64_t value = 0;
	char line[256];

	require(file, path);
	while (fgets(line, sizeof(line), file)) {
		if (strncmp(line, key, strlen(key)) == 0)
			value = strtoull(line + strlen(key), NULL, 10);
	}
	fclose(file);
	return value;
}

static uint64_t resident(void)
{
	return 1024 * read_field("/proc/self/status", "VmRSS:");
}

static uint64_t in_huge_pages(void)
{
	return 1024 * read_field("/proc/self/smaps_rollup", "AnonHugePages:");
}

static uint64_t resident_at_mark, huge_at_first_mark;

/* The counters of the groups "pin" and "pebs" go by their short names. */
static const char *short_name(const char *name)
{
	bool is_short = !strncmp(name, "pin.", 4) || !strncmp(name, "pebs.", 5);

	return is_short ? strchr(name, '.') + 1 : name;
}

static _Atomic uint64_t most_allowed = UINT64_MAX, event_bytes, events[VMM_PIN_EVENT_REFUSAL + 1];

static int veto(void *opaque, const struct vmm_pin *pin)
{
	return vmm_pin_get(pin, VMM_PIN_BYTES) > most_allowed;
}

static void count_event(void *opaque, enum vmm_pin_event event, const struct vmm_pin *pin)
{
	events[event]++;
	event_bytes += vmm_pin_get(pin, VMM_PIN_BYTES) - vmm_pin_get(pin, VMM_PIN_PREVIOUS_BYTES);
}

static int add_up(void *sums, const struct vmm_pin *pin)
{
	((uint64_t *)sums)[0] += vmm_pin_get(pin, VMM_PIN_SIZE);
	((uint64_t *)sums)[1] += vmm_pin_get(pin, VMM_PIN_BYTES);
	return 0;
}

static void print_pins(struct vmm *vm)
{
	uint64_t sums[2] = { 0 };

	require(vmm_list_pins(vm, add_up, sums) == 0, "list");
	printf(",\"listed_size\":%" PRIu64 ",\"listed_bytes\":%" PRIu64 ",\"event_bytes\":%" PRIu64,
	       sums[0], sums[1], event_bytes);
	printf(",\"slide_events\":%" PRIu64 ",\"release_events\":%" PRIu64
	       ",\"refusal_events\":%" PRIu64,
	       events[VMM_PIN_EVENT_SLIDE], events[VMM_PIN_EVENT_RELEASE],
	       events[VMM_PIN_EVENT_REFUSAL]);
}

static void mark(struct vmm *vm, const char *name)
{
	resident_at_mark = resident();
	huge_at_first_mark = huge_at_first_mark ?: in_huge_pages();
	printf("=%s {\"VmPin\":%" PRIu64, name, 1024 * read_field("/proc/self/status", "VmPin:"));
	printf(",\"VmRSS\":%" PRIu64, resident_at_mark);
	printf(",\"VmLck\":%" PRIu64, 1024 * read_field("/proc/self/status", "VmLck:"));
	printf(",\"AnonHugePages\":%" PRIu64, in_huge_pages());
	for (size_t i = 0; vmm_counter_name(i); i++) {
		uint64_t value = 0;

		require(vmm_get_counter(vm, vmm_counter_name(i), &value) == 0, "counter");
		printf(",\"%s\":%" PRIu64, short_name(vmm_counter_name(i)), value);
	}
	print_pins(vm);
	puts("}");
}

static void mark_when_unpinned(struct vmm *vm, const char *name)
{
	uint64_t bytes = 1;

	/* With pin=all there is no release to wait for. */
	for (int tenths = 0; bytes && !pins_all && tenths < 300; tenths++) {
		usleep(100000);
		require(vmm_get_counter(vm, "pin.bytes", &bytes) == 0, "counter");
	}
	mark(vm, name);
}

static void mark_when_shrunk(struct vmm *vm, char *words)
{
	const char *name = strsep(&words, " ");
	uint64_t goal = resident_at_mark - (strtoull(words, NULL, 10) << 20);

	for (int tenths = 0; resident() > goal && tenths < 600; tenths++)
		usleep(100000);
	mark(vm, name);
}

static void mark_when_huge(struct vmm *vm, const char *name)
{
	for (int tenths = 0; in_huge_pages() < huge_at_first_mark && tenths < 300; tenths++)
		usleep(100000);
	mark(vm, name);
}

static void set_option(struct vmm *vm, char *words)
{
	const char *name = strsep(&words, " ");

	require(vmm_set_option(vm, name, words) == 0, name);
}

static void update_device(struct vmm *vm, char *words)
{
	const char *device = strsep(&words, " "), *setting = strsep(&words, " ");

	require(vmm_update_device(vm, device, setting, words) == 0, device);
}

static void print_counter(struct vmm *vm, const char *name)
{
	uint64_t value = 0;
	int ret = vmm_get_counter(vm, name, &value);

	printf("=%s %" PRId64 "\n", name, ret ?: (int64_t)value);
}

/* Guest RAM is this process's largest writable mapping. */
static void *find_guest_memory(size_t *size)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	uintptr_t largest = 0;
	char line[512];

	require(maps, "/proc/self/maps");
	for (*size = 0; fgets(line, sizeof(line), maps);) {
		char *rest;
		uintptr_t start = strtoul(line, &rest, 16), end = strtoul(rest + 1, &rest, 16);

		if (rest[2] == 'w' && end - start > *size) {
			largest = start;
			*size = end - start;
		}
	}
	fclose(maps);
	return (void *)largest;
}

static bool fork_with(void *memory, size_t size)
{
	pid_t child;

	/* The library keeps guest RAM out of forks. An embedder can undo that. */
	if (madvise(memory, size, MADV_DOFORK) < 0)
		return false;
	child = fork();
	if (child == 0)
		_exit(0);
	return child > 0 && waitpid(child, NULL, 0) == child;
}

static bool invalidate(const char *kind, unsigned int pass, void *memory, size_t size)
{
	unsigned long from = 1UL << pass % 2, to = from ^ 3;

	if (strcmp(kind, "swap") == 0)
		return madvise(memory, size, MADV_PAGEOUT) == 0;
	if (strcmp(kind, "migrate") == 0)
		return syscall(SYS_migrate_pages, 0, 8 * sizeof(from), &from, &to) >= 0;
	if (strcmp(kind, "mprotect") == 0)
		return !mprotect(memory, size, PROT_READ | PROT_WRITE | (pass % 2 ? 0 : PROT_EXEC));
	return strcmp(kind, "fork") == 0 && fork_with(memory, size);
}

static uint64_t pages_moved(void)
{
	return read_field("/proc/vmstat", "pswpout ") +
	       read_field("/proc/vmstat", "pgmigrate_success ");
}

static void churn(const char *kind)
{
	uint64_t before = pages_moved();
	size_t size;
	void *memory = find_guest_memory(&size);

	for (unsigned int pass = 0; pass < CHURN_PASSES; pass++) {
		usleep(CHURN_PAUSE_US);
		require(invalidate(kind, pass, memory, size), kind);
	}
	usleep(CHURN_PAUSE_US);
	/* In units of 4 KiB, whatever the host's pages are */
	printf("=churned-%s %" PRIu64 "\n", kind,
	       (pages_moved() - before) * (uint64_t)getpagesize() / 4096);
}

static void wait_until_reached(struct vmm *vm, char *words)
{
	const char *name = strsep(&words, " ");
	uint64_t goal = strtoull(words, NULL, 10), value;

	for (int tenths = 0; tenths < 3000; tenths++) {
		if (vmm_get_counter(vm, name, &value) == 0 && value >= goal)
			return;
		usleep(100000);
	}
}

static void handle_line(struct vmm *vm, char *line)
{
	if (strncmp(line, "@mark ", strlen("@mark ")) == 0)
		mark(vm, line + strlen("@mark "));
	else if (strncmp(line, "@unpinned ", strlen("@unpinned ")) == 0)
		mark_when_unpinned(vm, line + strlen("@unpinned "));
	else if (strncmp(line, "@shrunk ", strlen("@shrunk ")) == 0)
		mark_when_shrunk(vm, line + strlen("@shrunk "));
	else if (strncmp(line, "@huge ", strlen("@huge ")) == 0)
		mark_when_huge(vm, line + strlen("@huge "));
	else if (strncmp(line, "@veto ", strlen("@veto ")) == 0)
		most_allowed = strtoull(line + strlen("@veto "), NULL, 10);
	else if (strncmp(line, "@set ", strlen("@set ")) == 0)
		set_option(vm, line + strlen("@set "));
	else if (strncmp(line, "@update ", strlen("@update ")) == 0)
		update_device(vm, line + strlen("@update "));
	else if (strncmp(line, "@counter ", strlen("@counter ")) == 0)
		print_counter(vm, line + strlen("@counter "));
	else if (strncmp(line, "@reached ", strlen("@reached ")) == 0)
		wait_until_reached(vm, line + strlen("@reached "));
	else if (strcmp(line, "@shutdown") == 0)
		require(vmm_request_shutdown(vm) == 0, "shutdown");
	else if (strncmp(line, "@churn ", strlen("@churn ")) == 0)
		churn(line + strlen("@churn "));
	else
		puts(line);
	fflush(stdout);
	if (line[0] == '@')
		require(vmm_console_input(vm, "\n", 1) == 1, "input");
}

static void on_console(void *pipe_fd, const void *data, size_t size)
{
	require(write(*(int *)pipe_fd, data, size) == (ssize_t)size, "console");
}

static void on_log(void *opaque, enum vmm_log_level level, const char *message)
{
	fprintf(stderr, "%s\n", message);
}

static void serve(struct vmm *vm, int console)
{
	struct pollfd fds[] = { { console, POLLIN, 0 }, { vmm_fd(vm), POLLIN, 0 } };
	char line[1024], byte;
	size_t length = 0;

	while (poll(fds, 2, -1) > 0 && fds[0].revents && read(console, &byte, 1) == 1) {
		if (byte == '\n') {
			line[length] = '\0';
			length = 0;
			handle_line(vm, line);
		} else if (byte != '\r' && length + 1 < sizeof(line)) {
			line[length++] = byte;
		}
	}
}

int main(int argc, char **argv)
{
	struct vmm *vm;
	int console[2];
	bool ok;

	require(pipe(console) == 0, "pipe");
	require(vmm_create(&vm) == 0, "create");
	for (int i = 1; i < argc; i++) {
		const char *name = strsep(&argv[i], "=");

		pins_all |= strcmp(name, "pin") == 0 && argv[i] && strcmp(argv[i], "all") == 0;
		if (strcmp(name, "veto") == 0 && argv[i])
			most_allowed = strtoull(argv[i], NULL, 10);
		else
			require(vmm_set_option(vm, name, argv[i]) == 0, name);
	}
	require(vmm_set_pin_policy_callback(vm, veto, NULL) == 0 &&
			vmm_set_pin_event_callback(vm, count_event, NULL) == 0,
		"pins");
	require(vmm_set_console_callback(vm, on_console, &console[1]) == 0 &&
			vmm_set_log_callback(vm, on_log, NULL) == 0 && vmm_start(vm) == 0,
		"start");
	serve(vm, console[0]);
	require(vmm_wait(vm, -1) == 0, "wait");
	mark(vm, "stopped");
	ok = vmm_get_stop_reason(vm) == VMM_STOP_POWEROFF;
	if (!ok)
		fprintf(stderr, "%s: %s\n", vmm_stop_reason_name(vmm_get_stop_reason(vm)),
			vmm_get_stop_error(vm) ?: "");
	vmm_destroy(vm);
	return !ok;
}
