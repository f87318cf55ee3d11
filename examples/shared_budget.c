// SPDX-License-Identifier: Apache-2.0
/*
 * Several VMs that share one budget for pins: shared_budget COUNT KIB OPTION[=VALUE]...
 *
 *	shared_budget 4 4096 kernel=Image initrd=initrd.img spe console=-
 *
 * The policy callback reserves what it allows, and the event callback settles with what was really
 * pinned. A VM that asks for too much is asked again about less, so it gets a smaller window.
 */
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vmm.h>

#define MAX_GUESTS 64

static struct {
	pthread_mutex_t lock;
	uint64_t limit, share, used, peak;
} budget = { PTHREAD_MUTEX_INITIALIZER, 0, 0, 0, 0 };

struct guest {
	struct vmm *vm;
	uint64_t held;
	uint64_t reserved; /* beyond that, between an answer and its event */
};

static int allow(void *opaque, const struct vmm_pin *pin)
{
	uint64_t wanted = vmm_pin_get(pin, VMM_PIN_BYTES);
	uint64_t before = vmm_pin_get(pin, VMM_PIN_PREVIOUS_BYTES);
	uint64_t more = wanted > before ? wanted - before : 0;
	struct guest *guest = opaque;
	int refused;

	pthread_mutex_lock(&budget.lock);
	budget.used -= guest->reserved;
	refused = budget.used + more > budget.limit || guest->held + more > budget.share;
	guest->reserved = refused ? 0 : more;
	budget.used += guest->reserved;
	if (budget.used > budget.peak)
		budget.peak = budget.used;
	pthread_mutex_unlock(&budget.lock);
	return refused;
}

static void settle(void *opaque, enum vmm_pin_event event, const struct vmm_pin *pin)
{
	struct guest *guest = opaque;

	pthread_mutex_lock(&budget.lock);
	budget.used -= guest->held + guest->reserved;
	guest->held += vmm_pin_get(pin, VMM_PIN_BYTES) - vmm_pin_get(pin, VMM_PIN_PREVIOUS_BYTES);
	guest->reserved = 0;
	budget.used += guest->held;
	pthread_mutex_unlock(&budget.lock);
}

static int start(struct guest *guest, char **options)
{
	if (vmm_create(&guest->vm))
		return -1;
	for (; *options; options++) {
		const char *value = strchr(*options, '=');
		char name[64];

		snprintf(name, sizeof(name), "%.*s", (int)strcspn(*options, "="), *options);
		if (vmm_set_option(guest->vm, name, value ? value + 1 : NULL))
			return -1;
	}
	return vmm_set_pin_policy_callback(guest->vm, allow, guest) ||
	       vmm_set_pin_event_callback(guest->vm, settle, guest) || vmm_start(guest->vm);
}

int main(int argc, char **argv)
{
	static struct guest guests[MAX_GUESTS];
	unsigned long count = argc > 3 ? strtoul(argv[1], NULL, 10) : 0;
	int failed = 0;

	if (count < 1 || count > MAX_GUESTS) {
		fprintf(stderr, "usage: shared_budget COUNT KIB OPTION[=VALUE]...\n");
		return 2;
	}
	budget.limit = 1024 * strtoull(argv[2], NULL, 10);
	/* One VM may take more than its part, but never so much that it shuts all the others out.
	 */
	budget.share = count > 1 ? budget.limit - budget.limit / 4 : budget.limit;

	for (unsigned long i = 0; !failed && i < count; i++)
		failed = start(&guests[i], argv + 3);
	for (unsigned long i = 0; !failed && i < count; i++)
		failed = vmm_wait(guests[i].vm, -1);
	if (failed)
		fprintf(stderr, "%s\n", vmm_error());
	for (unsigned long i = 0; i < count; i++)
		vmm_destroy(guests[i].vm);
	printf("pinned at most %" PRIu64 " KiB, and %" PRIu64 " KiB at the end\n",
	       budget.peak / 1024, budget.used / 1024);
	return !!failed;
}
