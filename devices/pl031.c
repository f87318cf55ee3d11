// SPDX-License-Identifier: Apache-2.0
#include "devices/pl031.h"

#include <time.h>

#define RTCDR	     0x000
#define RTCLR	     0x008
#define RTCCR	     0x00c
#define RTCPeriphID0 0xfe0

#define RTCCR_START 1

static uint32_t host_seconds(void)
{
	return (uint32_t)time(NULL);
}

static uint64_t pl031_read(void *device, uint64_t offset, unsigned int size)
{
	/* RTCPeriphID0-3, then RTCPCellID0-3 */
	static const uint8_t ids[] = { 0x31, 0x10, 0x04, 0x00, 0x0d, 0xf0, 0x05, 0xb1 };
	struct pl031 *rtc = device;

	switch (offset) {
	case RTCDR:
		return (uint32_t)(host_seconds() + rtc->offset);
	case RTCLR:
		return rtc->load;
	case RTCCR:
		return RTCCR_START;
	default:
		return offset >= RTCPeriphID0 ? ids[(offset - RTCPeriphID0) / 4] : 0;
	}
}

static void pl031_write(void *device, uint64_t offset, unsigned int size, uint64_t value)
{
	struct pl031 *rtc = device;

	if (offset == RTCLR) {
		rtc->load = (uint32_t)value;
		rtc->offset = (uint32_t)value - host_seconds();
	}
}

const struct bus_ops pl031_ops = { pl031_read, pl031_write };

void pl031_snapshot(struct pl031 *rtc, struct state_io *io)
{
	state_begin(io, "PL31");
	rtc->offset = (uint32_t)state_value(io, 4, rtc->offset);
	rtc->load = (uint32_t)state_value(io, 4, rtc->load);
	state_end(io);
}
