// SPDX-License-Identifier: Apache-2.0
#include "devices/pl031.h"

#include "devices/named_count.h"

#define RTCDR	     0x000
#define RTCMR	     0x004
#define RTCLR	     0x008
#define RTCCR	     0x00c
#define RTCIMSC	     0x010
#define RTCRIS	     0x014
#define RTCMIS	     0x018
#define RTCICR	     0x01c
#define RTCPeriphID0 0xfe0

#define RTCCR_START 1
#define RTCINTR	    1

/* The timer does not follow the host's date when that is set, so it looks again this often. */
#define MAX_WAIT_SECONDS 60

static uint64_t host_seconds(void)
{
	return clock_read_ns(CLOCK_REALTIME) / NS_PER_SEC;
}

static void aim_alarm(struct pl031 *rtc, uint64_t now)
{
	rtc->due = now + (uint32_t)(rtc->match - rtc->offset - (uint32_t)now);
}

/* Raise an alarm that is due. The counter equals the match again only when it has wrapped. */
static void catch_up(struct pl031 *rtc, uint64_t now)
{
	if (now < rtc->due)
		return;
	rtc->raised = true;
	aim_alarm(rtc, now + 1);
}

/* While the interrupt is masked, nothing shows the alarm until the guest reads a register. */
static void update(struct pl031 *rtc)
{
	uint64_t now_ns = clock_read_ns(CLOCK_REALTIME), now = now_ns / NS_PER_SEC, wait_ns;

	catch_up(rtc, now);
	irq_line_set(&rtc->irq, rtc->raised && rtc->enabled);
	wait_ns = min_u64(rtc->due - now, MAX_WAIT_SECONDS) * NS_PER_SEC - now_ns % NS_PER_SEC;
	timer_set(&rtc->timer, rtc->enabled && !rtc->raised ? wait_ns : 0);
}

static void on_timer(void *opaque)
{
	struct pl031 *rtc = opaque;

	pthread_mutex_lock(&rtc->lock);
	update(rtc);
	pthread_mutex_unlock(&rtc->lock);
}

static uint32_t read_register(struct pl031 *rtc, uint64_t offset, uint64_t now)
{
	/* RTCPeriphID0-3, then RTCPCellID0-3 */
	static const uint8_t ids[] = { 0x31, 0x10, 0x14, 0x00, 0x0d, 0xf0, 0x05, 0xb1 };

	switch (offset) {
	case RTCDR:
		return (uint32_t)now + rtc->offset;
	case RTCMR:
		return rtc->match;
	case RTCLR:
		return rtc->load;
	case RTCCR:
		return RTCCR_START;
	case RTCIMSC:
		return rtc->enabled;
	case RTCRIS:
		return rtc->raised;
	case RTCMIS:
		return rtc->raised && rtc->enabled;
	default:
		if (offset >= RTCPeriphID0)
			return ids[(offset - RTCPeriphID0) / 4];
		rtc->stray_reads++;
		return 0;
	}
}

static uint64_t pl031_read(void *device, uint64_t offset, unsigned int size)
{
	struct pl031 *rtc = device;
	uint64_t now = host_seconds();
	uint32_t value;

	pthread_mutex_lock(&rtc->lock);
	if (now >= rtc->due)
		update(rtc);
	value = read_register(rtc, offset, now);
	pthread_mutex_unlock(&rtc->lock);
	return value;
}

static void pl031_write(void *device, uint64_t offset, unsigned int size, uint64_t value)
{
	struct pl031 *rtc = device;
	uint64_t now = host_seconds();

	pthread_mutex_lock(&rtc->lock);
	catch_up(rtc, now);
	if (offset == RTCMR) {
		rtc->match = (uint32_t)value;
		aim_alarm(rtc, now);
	} else if (offset == RTCLR) {
		rtc->load = (uint32_t)value;
		rtc->offset = rtc->load - (uint32_t)now;
		aim_alarm(rtc, now);
	} else if (offset == RTCIMSC) {
		rtc->enabled = value & RTCINTR;
	} else if (offset == RTCICR) {
		rtc->raised = rtc->raised && !(value & RTCINTR);
	} else if (offset != RTCCR) {
		rtc->stray_writes++;
	}
	update(rtc);
	pthread_mutex_unlock(&rtc->lock);
}

const struct bus_ops pl031_ops = { pl031_read, pl031_write };

void pl031_init(struct pl031 *rtc, struct irq_line irq)
{
	*rtc = (struct pl031){ PTHREAD_MUTEX_INITIALIZER, .irq = irq,
			       .timer = { -1, on_timer, rtc } };
	aim_alarm(rtc, host_seconds());
}

bool pl031_read_counter(const struct pl031 *rtc, const char *name, uint64_t *value)
{
	const struct named_count counts[] = {
		{ "rtc.stray_reads", rtc->stray_reads },
		{ "rtc.stray_writes", rtc->stray_writes },
		{ "rtc.strays", rtc->stray_reads + rtc->stray_writes },
	};

	return named_count_find(counts, ARRAY_SIZE(counts), name, value);
}

void pl031_snapshot(struct pl031 *rtc, struct state_io *io)
{
	pthread_mutex_lock(&rtc->lock);
	state_begin(io, "PL31");
	state_u32(io, &rtc->offset);
	state_u32(io, &rtc->load);
	if (state_has_more(io)) {
		state_u32(io, &rtc->match);
		state_u64(io, &rtc->due);
		state_bool(io, &rtc->enabled);
		state_bool(io, &rtc->raised);
	}
	state_end(io);
	if (state_is_loaded(io))
		update(rtc);
	pthread_mutex_unlock(&rtc->lock);
}
