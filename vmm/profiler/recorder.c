// SPDX-License-Identifier: Apache-2.0
/*
 * A vCPU borrows a capture, fills it without the lock, and returns it as it queues the records. So
 * there are only as many captures as vCPUs that have been sampled at once, and what a capture
 * believes the analyzer to know is always in the queue already.
 */
#include "vmm/profiler/recorder.h"

#include <pthread.h>

#include "vmm/profiler/feed.h"
#include "vmm/profiler/take_sample.h"
#include "vmm/profiler/timeline.h"

#define SURVEY_SAMPLES 256

enum phase {
	STOPPED,
	SURVEYING,
	SAMPLING,
};

struct pooled_capture {
	struct pooled_capture *next;
	uint64_t profile;
	struct capture capture;
};

struct recorder {
	/* Only the main thread uses these. */
	struct vmm *vm;
	struct feed *feed;
	unsigned int hertz;
	uint64_t last_served_ns;

	pthread_mutex_t lock; /* of the rest */
	enum phase phase;
	uint64_t profile; /* counts each beginning, so that a late sample goes into no other */
	unsigned int nr_surveyed;
	struct linux_layout layout;
	struct pooled_capture *pool;
	struct buffer queue;
	struct status_record status;
	uint64_t pinned_bytes; /* followed always, since a profile can start at any time */
	struct timeline timeline;
	bool has_pin_news;
};

/* These need the lock. */
static struct timeline *timeline_now(struct recorder *recorder)
{
	timeline_advance(&recorder->timeline, clock_now_ns() - recorder->status.start_ns);
	return &recorder->timeline;
}

static void free_capture(struct pooled_capture *pooled)
{
	buffer_free(&pooled->capture.records);
	free(pooled);
}

static void empty_pool(struct recorder *recorder)
{
	while (recorder->pool) {
		struct pooled_capture *pooled = recorder->pool;

		recorder->pool = pooled->next;
		free_capture(pooled);
	}
}

static struct pooled_capture *borrow_capture(struct recorder *recorder)
{
	struct pooled_capture *pooled = recorder->pool ?: calloc(1, sizeof(*pooled));

	if (!pooled)
		return NULL;
	recorder->pool = pooled->next;
	pooled->profile = recorder->profile;
	pooled->capture.view.access = feed_access(recorder->vm);
	if (!pooled->capture.view.layout.machine)
		pooled->capture.view.layout = recorder->layout;
	return pooled;
}

static bool enqueue(struct recorder *recorder, const struct buffer *records)
{
	void *room = recorder->queue.size + records->size > STREAM_MAX_BATCH ?
			     NULL :
			     buffer_extend(&recorder->queue, records->size);

	if (room)
		memcpy(room, records->bytes, records->size);
	return room;
}

static void return_capture(struct recorder *recorder, struct pooled_capture *pooled, bool is_whole)
{
	if (pooled->profile != recorder->profile || recorder->phase == STOPPED) {
		free_capture(pooled);
	} else if (!is_whole || !enqueue(recorder, &pooled->capture.records)) {
		recorder->status.lost++;
		free_capture(pooled);
	} else {
		pooled->next = recorder->pool;
		recorder->pool = pooled;
	}
}

static int enter(struct recorder *recorder, enum phase phase)
{
	recorder->phase = phase;
	recorder->profile++;
	empty_pool(recorder);
	vmm_set_sample_on_signal(recorder->vm, phase == SAMPLING && !recorder->hertz);
	if (phase == STOPPED)
		return vmm_set_sample_frequency(recorder->vm, 0);
	recorder->queue.size = recorder->nr_surveyed = 0;
	recorder->status = (struct status_record){ clock_now_ns(), clock_read_ns(CLOCK_REALTIME) };
	recorder->timeline = (struct timeline){ .pinned_bytes = recorder->pinned_bytes };
	recorder->has_pin_news = recorder->pinned_bytes;
	return vmm_set_sample_frequency(recorder->vm, phase == SURVEYING ? VMM_SAMPLE_MAX_HERTZ :
									   recorder->hertz);
}

static void stop_sampling(struct recorder *recorder)
{
	if (recorder->phase == STOPPED)
		return;
	recorder->status.duration_ns = clock_now_ns() - recorder->status.start_ns;
	recorder->status.is_last = true;
	enter(recorder, STOPPED);
}

static void hand_over(struct recorder *recorder, struct buffer *batch)
{
	const struct buffer spare = *batch;

	*batch = recorder->queue;
	recorder->queue = spare;
	if (recorder->phase != STOPPED)
		recorder->status.duration_ns = clock_now_ns() - recorder->status.start_ns;
	if (recorder->has_pin_news)
		record_add(batch, RECORD_TIMELINE, &recorder->timeline, sizeof(recorder->timeline));
	recorder->has_pin_news = false;
	record_add(batch, RECORD_STATUS, &recorder->status, sizeof(recorder->status));
}

static void on_sample(void *opaque, const struct vmm_sample *sample)
{
	struct recorder *recorder = opaque;
	struct pooled_capture *pooled = NULL;
	bool is_whole;

	pthread_mutex_lock(&recorder->lock);
	if (recorder->phase == SURVEYING && ++recorder->nr_surveyed >= SURVEY_SAMPLES)
		vmm_set_sample_frequency(recorder->vm, 0);
	/* An analyzer that has stalled should not cost the guest a capture that would be dropped.
	 */
	if (recorder->phase != STOPPED && recorder->queue.size < STREAM_MAX_BATCH - MiB)
		pooled = borrow_capture(recorder);
	recorder->status.lost += !pooled && recorder->phase != STOPPED;
	pthread_mutex_unlock(&recorder->lock);
	if (!pooled)
		return;

	is_whole = take_sample(&pooled->capture, sample);

	pthread_mutex_lock(&recorder->lock);
	return_capture(recorder, pooled, is_whole);
	pthread_mutex_unlock(&recorder->lock);
}

static void on_pin_event(void *opaque, enum vmm_pin_event event, const struct vmm_pin *pin)
{
	struct recorder *recorder = opaque;

	pthread_mutex_lock(&recorder->lock);
	recorder->pinned_bytes +=
		vmm_pin_get(pin, VMM_PIN_BYTES) - vmm_pin_get(pin, VMM_PIN_PREVIOUS_BYTES);
	if (recorder->phase == SAMPLING) {
		struct timeline *timeline = timeline_now(recorder);

		timeline_set_pinned(timeline, recorder->pinned_bytes);
		if (event == VMM_PIN_EVENT_PIN)
			timeline_count(timeline, TRACK_PINS);
		else if (event == VMM_PIN_EVENT_SLIDE)
			timeline_count(timeline, TRACK_SLIDES);
		else if (event == VMM_PIN_EVENT_REFUSAL)
			timeline_count(timeline, TRACK_REFUSALS);
		recorder->has_pin_news = true;
	}
	pthread_mutex_unlock(&recorder->lock);
}

/* Only this thread changes the layout, so it can read that without the lock. */
static void read_file(const struct recorder *recorder, const struct stream_request *request,
		      struct buffer *answer)
{
	struct linux_view view = { feed_access(recorder->vm), recorder->layout };
	void *to = buffer_extend(answer, request->size);

	if (to && !linux_read_cache(&view, request->cache, request->address, to, request->size))
		answer->size = 0;
}

static void on_request(void *opaque, const struct stream_request *request, struct buffer *answer)
{
	struct recorder *recorder = opaque;

	recorder->last_served_ns = clock_now_ns();
	if (request->type == REQUEST_READ_FILE) {
		read_file(recorder, request, answer);
		return;
	}
	pthread_mutex_lock(&recorder->lock);
	if (request->type == REQUEST_LAYOUT)
		recorder->layout = request->layout;
	if (request->type == REQUEST_BEGIN && recorder->phase == SURVEYING)
		enter(recorder, SAMPLING);
	if (request->type == REQUEST_LAST_SAMPLES)
		stop_sampling(recorder);
	if (request->type == REQUEST_SAMPLES || request->type == REQUEST_LAST_SAMPLES)
		hand_over(recorder, answer);
	pthread_mutex_unlock(&recorder->lock);
}

static void on_closed(void *opaque)
{
	struct recorder *recorder = opaque;

	recorder->feed = NULL;
	pthread_mutex_lock(&recorder->lock);
	stop_sampling(recorder);
	buffer_free(&recorder->queue);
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
	recorder->phase = STOPPED; /* there is no VM to tell */
	feed_close(recorder->feed);
	empty_pool(recorder);
	buffer_free(&recorder->queue);
	free(recorder);
}

int recorder_start(struct recorder *recorder, unsigned int hertz, bool is_survey)
{
	int ret;

	feed_close(recorder->feed);
	recorder->hertz = hertz;
	recorder->last_served_ns = clock_now_ns();
	pthread_mutex_lock(&recorder->lock);
	recorder->layout = (struct linux_layout){ 0 };
	ret = enter(recorder, is_survey ? SURVEYING : SAMPLING);
	if (ret < 0)
		recorder->phase = STOPPED;
	pthread_mutex_unlock(&recorder->lock);
	return ret;
}

void recorder_connect(struct recorder *recorder, struct loop *loop, int fd)
{
	const struct feed_handler handler = { on_request, on_closed, recorder };

	feed_close(recorder->feed);
	recorder->feed = feed_create(recorder->vm, loop, fd, &handler);
	if (!recorder->feed)
		on_closed(recorder);
}

uint64_t recorder_unserved_ns(struct recorder *recorder)
{
	/* Only this thread changes the phase. */
	return recorder->phase == STOPPED ? UINT64_MAX : clock_now_ns() - recorder->last_served_ns;
}

void recorder_finish(struct recorder *recorder, int timeout_ms)
{
	pthread_mutex_lock(&recorder->lock);
	stop_sampling(recorder);
	pthread_mutex_unlock(&recorder->lock);
	feed_finish(recorder->feed, timeout_ms);
}
