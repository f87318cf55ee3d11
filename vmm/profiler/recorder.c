// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/recorder.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/loop.h"
#include "vmm/profiler/guest_kernel.h"

struct recorder {
	struct vmm *vm;
	struct guest_kernel kernel; /* only the main thread uses it */

	pthread_mutex_t lock; /* of the rest */
	bool running;
	uint64_t start_ns, attended_ns, patience_ns;
	uint64_t pinned_bytes; /* followed always, since a profile can start at any time */
	struct kernel_votes votes;
	struct recording recording;
};

static struct timeline *timeline_now(struct recorder *recorder)
{
	timeline_advance(&recorder->recording.timeline, clock_now_ns() - recorder->start_ns);
	return &recorder->recording.timeline;
}

static void stop_sampling(struct recorder *recorder)
{
	recorder->running = false;
	vmm_set_sample_frequency(recorder->vm, 0);
}

static struct place identify(struct vmm *vm, const struct vmm_sample *sample, uint64_t address)
{
	struct place place = {
		.address = address,
		.kernel = vmm_sample_get(sample, VMM_SAMPLE_MODE) != VMM_SAMPLE_MODE_USER,
	};
	uint8_t block[CODE_BLOCK_SIZE];
	uint64_t physical;

	if (!place.kernel &&
	    vmm_sample_translate(sample, address - address % CODE_BLOCK_SIZE, &physical) == 0 &&
	    vmm_read_memory(vm, physical, block, sizeof(block)) == 0)
		place.code = code_hash(block, address);
	return place;
}

/* A call can be the last instruction of its function, so callers are looked up a byte earlier. */
static void read_stack(struct vmm *vm, const struct vmm_sample *sample, struct stack *stack,
		       struct place *places)
{
	uint64_t link = vmm_sample_get(sample, VMM_SAMPLE_LINK);
	const uint64_t *addresses;
	size_t depth = vmm_sample_stack(sample, &addresses);

	stack->address_space = vmm_sample_get(sample, VMM_SAMPLE_ADDRESS_SPACE);
	stack->has_link = link != 0;
	places[stack->depth++] = identify(vm, sample, addresses[0]);
	if (link)
		places[stack->depth++] = identify(vm, sample, link - 1);
	for (size_t i = 1; i < depth && stack->depth < STACK_MAX_DEPTH; i++)
		places[stack->depth++] = identify(vm, sample, addresses[i] - 1);
}

static void on_sample(void *opaque, const struct vmm_sample *sample)
{
	struct stack stack = { .vcpu = (uint32_t)vmm_sample_get(sample, VMM_SAMPLE_VCPU),
			       .mode = (uint8_t)vmm_sample_get(sample, VMM_SAMPLE_MODE) };
	struct recorder *recorder = opaque;
	struct place places[STACK_MAX_DEPTH];
	const uint64_t *pc;
	uint64_t physical;
	bool votes;

	vmm_sample_stack(sample, &pc);
	votes = stack.mode != VMM_SAMPLE_MODE_USER &&
		vmm_sample_translate(sample, *pc, &physical) == 0;
	if (stack.mode != VMM_SAMPLE_MODE_IDLE)
		read_stack(recorder->vm, sample, &stack, places);

	pthread_mutex_lock(&recorder->lock);
	if (recorder->running && recorder->patience_ns &&
	    clock_now_ns() - recorder->attended_ns > recorder->patience_ns)
		stop_sampling(recorder);
	if (recorder->running) {
		timeline_count(timeline_now(recorder), stack.mode);
		recording_add(&recorder->recording, &stack, places, 1);
		if (votes)
			kernel_vote(&recorder->votes, *pc, physical);
	}
	pthread_mutex_unlock(&recorder->lock);
}

static void on_pin_event(void *opaque, enum vmm_pin_event event, const struct vmm_pin *pin)
{
	struct recorder *recorder = opaque;

	pthread_mutex_lock(&recorder->lock);
	recorder->pinned_bytes +=
		vmm_pin_get(pin, VMM_PIN_BYTES) - vmm_pin_get(pin, VMM_PIN_PREVIOUS_BYTES);
	if (recorder->running) {
		struct timeline *timeline = timeline_now(recorder);

		timeline_set_pinned(timeline, recorder->pinned_bytes);
		if (event == VMM_PIN_EVENT_PIN)
			timeline_count(timeline, TRACK_PINS);
		else if (event == VMM_PIN_EVENT_SLIDE)
			timeline_count(timeline, TRACK_SLIDES);
		else if (event == VMM_PIN_EVENT_REFUSAL)
			timeline_count(timeline, TRACK_REFUSALS);
	}
	pthread_mutex_unlock(&recorder->lock);
}

struct recorder *recorder_create(struct vmm *vm)
{
	struct recorder *recorder = calloc(1, sizeof(*recorder));

	if (!recorder)
		return NULL;
	recorder->vm = vm;
	pthread_mutex_init(&recorder->lock, NULL);
	vmm_set_sample_callback(vm, on_sample, recorder);
	vmm_set_pin_event_callback(vm, on_pin_event, recorder);
	return recorder;
}

void recorder_destroy(struct recorder *recorder)
{
	if (!recorder)
		return;
	recording_free(&recorder->recording);
	guest_kernel_free(&recorder->kernel);
	free(recorder);
}

int recorder_start(struct recorder *recorder, unsigned int hertz, uint64_t patience_ns)
{
	int ret;

	guest_kernel_free(&recorder->kernel);
	pthread_mutex_lock(&recorder->lock);
	recording_free(&recorder->recording);
	recording_init(&recorder->recording);
	recorder->recording.hertz = hertz;
	recorder->recording.start_time_ns = clock_read_ns(CLOCK_REALTIME);
	recorder->recording.timeline.pinned_bytes = recorder->pinned_bytes;
	recorder->votes = (struct kernel_votes){ 0 };
	recorder->start_ns = recorder->attended_ns = clock_now_ns();
	recorder->patience_ns = patience_ns;
	ret = vmm_set_sample_frequency(recorder->vm, hertz);
	recorder->running = ret == 0;
	pthread_mutex_unlock(&recorder->lock);
	return ret;
}

uint64_t recorder_unattended_ns(struct recorder *recorder)
{
	uint64_t ns;

	pthread_mutex_lock(&recorder->lock);
	ns = recorder->running ? clock_now_ns() - recorder->attended_ns : UINT64_MAX;
	pthread_mutex_unlock(&recorder->lock);
	return ns;
}

void recorder_take(struct recorder *recorder, struct recording *recording, bool stop)
{
	struct recording *own = &recorder->recording;
	struct kernel_candidate start;

	pthread_mutex_lock(&recorder->lock);
	if (recorder->running)
		timeline_now(recorder);
	if (stop)
		stop_sampling(recorder);
	recorder->attended_ns = clock_now_ns();
	start = kernel_elect(&recorder->votes);
	*recording = *own;
	recording_init(own);
	own->hertz = recording->hertz;
	own->start_time_ns = recording->start_time_ns;
	own->timeline = recording->timeline;
	pthread_mutex_unlock(&recorder->lock);

	guest_kernel_find(&recorder->kernel, recorder->vm, start);
	guest_kernel_name(&recorder->kernel, recording);
	if (stop)
		guest_kernel_free(&recorder->kernel);
}
