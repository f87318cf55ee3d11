// SPDX-License-Identifier: Apache-2.0
#include "devices/cmos.h"

#include <time.h>

#define PORT_INDEX 0
#define INDEX_MASK 0x7f /* the top bit masks NMIs on a PC */

#define SECONDS	    0x00
#define MINUTES	    0x02
#define HOURS	    0x04
#define DAY_OF_WEEK 0x06
#define DAY	    0x07
#define MONTH	    0x08
#define YEAR	    0x09
#define REG_A	    0x0a
#define REG_B	    0x0b
#define REG_C	    0x0c
#define REG_D	    0x0d

#define HOURS_PM  0x80
#define A_UIP	  0x80
#define A_DEFAULT 0x26
#define B_SET	  0x80
#define B_BINARY  0x04
#define B_24_HOUR 0x02
#define D_VRT	  0x80

/* A guest that sees UIP clear has 244 us to read the time in. A vCPU may need longer. */
#define UIP_NS NS_PER_MS

/* In seconds. The registers cannot name a date this far from today. */
#define MAX_OFFSET (INT64_C(1) << 40)

static uint8_t encode(const struct cmos_state *state, int value)
{
	return (uint8_t)(state->bytes[REG_B] & B_BINARY ? value : value / 10 << 4 | value % 10);
}

static int decode(const struct cmos_state *state, int byte)
{
	return state->bytes[REG_B] & B_BINARY ? byte : (byte >> 4) * 10 + (byte & 0xf);
}

static struct timespec host_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return now;
}

static bool is_running(const struct cmos_state *state)
{
	return !(state->bytes[REG_B] & B_SET);
}

static bool is_time(uint8_t index)
{
	return index == SECONDS || index == MINUTES || index == HOURS || index == CMOS_CENTURY ||
	       (index >= DAY_OF_WEEK && index <= YEAR);
}

static void clock_to_registers(struct cmos_state *state, time_t host)
{
	time_t seconds = host + state->offset;
	uint8_t *bytes = state->bytes;
	struct tm tm;

	if (!gmtime_r(&seconds, &tm))
		return;
	bytes[SECONDS] = encode(state, tm.tm_sec);
	bytes[MINUTES] = encode(state, tm.tm_min);
	if (bytes[REG_B] & B_24_HOUR)
		bytes[HOURS] = encode(state, tm.tm_hour);
	else
		bytes[HOURS] =
			encode(state, tm.tm_hour % 12 ?: 12) | (tm.tm_hour < 12 ? 0 : HOURS_PM);
	bytes[DAY_OF_WEEK] = encode(state, tm.tm_wday + 1);
	bytes[DAY] = encode(state, tm.tm_mday);
	bytes[MONTH] = encode(state, tm.tm_mon + 1);
	bytes[YEAR] = encode(state, (tm.tm_year + 1900) % 100);
	bytes[CMOS_CENTURY] = encode(state, abs(tm.tm_year + 1900) / 100);
}

static void registers_to_clock(struct cmos_state *state, time_t host)
{
	const uint8_t *bytes = state->bytes;
	struct tm tm = {
		.tm_sec = decode(state, bytes[SECONDS]),
		.tm_min = decode(state, bytes[MINUTES]),
		.tm_hour = decode(state, bytes[HOURS] & ~HOURS_PM),
		.tm_mday = decode(state, bytes[DAY]),
		.tm_mon = decode(state, bytes[MONTH]) - 1,
		.tm_year = decode(state, bytes[CMOS_CENTURY]) * 100 + decode(state, bytes[YEAR]) -
			   1900,
	};

	if (!(bytes[REG_B] & B_24_HOUR))
		tm.tm_hour = tm.tm_hour % 12 + (bytes[HOURS] & HOURS_PM ? 12 : 0);
	state->offset = timegm(&tm) - host;
}

static uint8_t read_register(struct cmos_state *state)
{
	struct timespec now = host_time();
	bool updating = is_running(state) && (uint64_t)now.tv_nsec >= NS_PER_SEC - UIP_NS;

	switch (state->index) {
	case REG_A:
		return (uint8_t)((state->bytes[REG_A] & ~A_UIP) | (updating ? A_UIP : 0));
	case REG_C:
		return 0;
	case REG_D:
		return D_VRT;
	default:
		if (is_running(state) && is_time(state->index))
			clock_to_registers(state, now.tv_sec);
		return state->bytes[state->index];
	}
}

/* While SET is on, the registers stand still and hold the time that the clock will resume from. */
static void write_register(struct cmos_state *state, uint8_t value)
{
	time_t now = host_time().tv_sec;
	bool was_running = is_running(state);

	if (was_running)
		clock_to_registers(state, now);
	state->bytes[state->index] = value;
	if (is_running(state) && (!was_running || is_time(state->index)))
		registers_to_clock(state, now);
}

static uint64_t cmos_read(void *device, uint64_t offset, unsigned int size)
{
	struct cmos *cmos = device;
	uint8_t value;

	if (offset == PORT_INDEX)
		return UINT64_MAX;
	pthread_mutex_lock(&cmos->lock);
	value = read_register(&cmos->state);
	pthread_mutex_unlock(&cmos->lock);
	return value;
}

static void cmos_write(void *device, uint64_t offset, unsigned int size, uint64_t value)
{
	struct cmos *cmos = device;

	pthread_mutex_lock(&cmos->lock);
	for (; size--; offset++, value >>= 8) {
		if (offset == PORT_INDEX)
			cmos->state.index = value & INDEX_MASK;
		else
			write_register(&cmos->state, (uint8_t)value);
	}
	pthread_mutex_unlock(&cmos->lock);
}

const struct bus_ops cmos_ops = { cmos_read, cmos_write };

void cmos_init(struct cmos *cmos)
{
	*cmos = (struct cmos){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.state.bytes = { [REG_A] = A_DEFAULT, [REG_B] = B_24_HOUR },
	};
}

void cmos_snapshot(struct cmos *cmos, struct state_io *io)
{
	struct cmos_state state = cmos->state;

	state_begin(io, "CMOS");
	state_u8(io, &state.index);
	state_bytes(io, state.bytes, sizeof(state.bytes));
	state.offset = (int64_t)state_value(io, 8, (uint64_t)state.offset);
	if (state_check(io, state.index <= INDEX_MASK && state.offset > -MAX_OFFSET &&
				    state.offset < MAX_OFFSET))
		cmos->state = state;
	state_end(io);
}
