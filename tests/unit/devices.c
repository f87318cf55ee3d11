// SPDX-License-Identifier: Apache-2.0
#include <linux/serial_reg.h>
#include <time.h>

#include "devices/pl031.h"
#include "devices/serial.h"
#include "unit.h"

#define UART 0x3f8
#define RTC  0x1000

static struct bus bus;
static struct serial serial;
static struct pl031 rtc;
static bool irq_level;
static size_t nr_sent;
static char last_sent;

static void set_irq(void *opaque, unsigned int number, bool level)
{
	irq_level = level;
}

static void take(void *opaque, const void *data, size_t size)
{
	nr_sent += size;
	last_sent = *(const char *)data;
}

static int set_up(void **state)
{
	struct error err;

	bus = (struct bus){ 0 };
	irq_level = false;
	nr_sent = 0;
	serial_init(&serial, (struct serial_sink){ take, NULL });
	serial.irq.set = set_irq;
	pl031_init(&rtc, (struct irq_line){ set_irq });
	return bus_add(&bus, (struct bus_device){ UART, SERIAL_SIZE, &serial_ops, &serial },
		       &err) ||
	       bus_add(&bus, (struct bus_device){ RTC, PL031_SIZE, &pl031_ops, &rtc }, &err);
}

static uint64_t get(uint64_t address, unsigned int size)
{
	uint64_t value = 0;

	bus_access(&bus, address, &value, size, false);
	return value;
}

static void put(uint64_t address, unsigned int size, uint64_t value)
{
	bus_access(&bus, address, &value, size, true);
}

static void nothing_answers_outside_a_device(void **state)
{
	struct error err;

	assert_int_equal(get(0, 4), UINT32_MAX);
	assert_int_equal(get(UART + SERIAL_SIZE - 1, 2), UINT16_MAX);
	assert_int_equal(get(UINT64_MAX, 8), UINT64_MAX);
	assert_int_equal(bus_add(&bus, (struct bus_device){ UART - 1, 2, &serial_ops, NULL }, &err),
			 -EEXIST);
}

static void typed_input_outlasts_a_drivers_probe(void **state)
{
	assert_int_equal(serial_receive(&serial, (const uint8_t *)"ab", 2), 2);
	put(UART + UART_FCR, 1, UART_FCR_ENABLE_FIFO | UART_FCR_CLEAR_RCVR);
	get(UART + UART_RX, 1);
	assert_false(irq_level);

	put(UART + UART_IER, 1, UART_IER_RDI);
	assert_true(irq_level);
	assert_int_equal(get(UART + UART_IIR, 1), 0xc0 | UART_IIR_RDI);
	assert_int_equal(get(UART + UART_RX, 1), 'a');
	assert_int_equal(get(UART + UART_RX, 1), 'b');
	assert_false(irq_level);
}

static void the_transmitter_interrupts_until_that_is_read(void **state)
{
	put(UART + UART_IER, 1, UART_IER_THRI);
	assert_int_equal(get(UART + UART_IIR, 1), UART_IIR_THRI);
	assert_false(irq_level);
	put(UART + UART_TX, 1, 'x');
	assert_true(irq_level);
	assert_int_equal(last_sent, 'x');
}

static void the_divisor_and_loopback_send_nothing(void **state)
{
	put(UART + UART_LCR, 1, UART_LCR_DLAB);
	put(UART + UART_DLL, 1, 12);
	assert_int_equal(get(UART + UART_DLL, 1), 12);
	put(UART + UART_LCR, 1, 0);
	put(UART + UART_MCR, 1, UART_MCR_LOOP | UART_MCR_OUT2 | UART_MCR_RTS);
	assert_int_equal(get(UART + UART_MSR, 1), UART_MSR_DCD | UART_MSR_CTS);
	put(UART + UART_TX, 1, 'y');
	assert_int_equal(get(UART + UART_RX, 1), 'y');
	assert_int_equal(nr_sent, 0);
}

static uint64_t seconds(void)
{
	return clock_read_ns(CLOCK_REALTIME) / NS_PER_SEC;
}

static void the_clock_is_the_hosts_until_it_is_set(void **state)
{
	uint64_t before = seconds(), now = get(RTC, 4);

	assert_in_range(now, before, seconds());
	put(RTC + 8, 4, 1000);
	now = get(RTC, 4);
	assert_in_range(now, 1000, 1000 + seconds() - before);
}

static uint64_t clock_counter(const char *name)
{
	uint64_t value = 0;

	assert_true(pl031_read_counter(&rtc, name, &value));
	return value;
}

static void the_clock_counts_only_stray_accesses(void **state)
{
	put(RTC + 0xc, 4, get(RTC + 0xfe0, 4));
	put(RTC + 0x1c, 4, 0);
	assert_int_equal(clock_counter("rtc.strays"), 0);
	put(RTC, 4, get(RTC + 0x1c, 4) + get(RTC + 0x100, 4));
	assert_int_equal(clock_counter("rtc.stray_reads"), 2);
	assert_int_equal(clock_counter("rtc.stray_writes"), 1);
	assert_int_equal(clock_counter("rtc.strays"), 3);
}

static void the_alarm_interrupts_until_it_is_cleared(void **state)
{
	struct state_buffer saved = { 0 };
	struct state_io io;
	struct error err;
	struct loop loop;

	require(loop_create(&loop, &err) == 0 && loop_add_timer(&loop, &rtc.timer, &err) == 0);
	put(RTC + 4, 4, 1000);
	put(RTC + 8, 4, UINT32_MAX);
	put(RTC + 0x10, 4, 1);
	assert_false(irq_level || get(RTC + 0x14, 4));

	/* The counter wraps on its way. */
	put(RTC + 4, 4, get(RTC, 4) + 2);
	io = state_saver(&saved, &err);
	pl031_snapshot(&rtc, &io);
	for (int i = 0; i < 60 && !irq_level; i++)
		loop_dispatch(&loop, 1000, &err);
	assert_true(irq_level && get(RTC + 0x18, 4) && get(RTC, 4) >= get(RTC + 4, 4));
	put(RTC + 0x10, 4, 0);
	assert_true(!irq_level && get(RTC + 0x14, 4) && !get(RTC + 0x18, 4));
	put(RTC + 0x1c, 4, 1);
	assert_false(get(RTC + 0x14, 4));

	io = state_loader(saved.bytes, saved.size, STATE_REWIND, &err);
	pl031_snapshot(&rtc, &io);
	assert_true(state_finish(&io) == 0 && irq_level);
	free(saved.bytes);
	loop_close(&loop, &rtc.timer);
	loop_destroy(&loop);
}

static void random_accesses_stay_in_bounds(void **state)
{
	uint8_t input[2 * SERIAL_QUEUE_SIZE] = { 0 };
	uint64_t seed = 5;

	for (int i = 0; i < 100000; i++) {
		uint64_t address = i % 2 ? UART + random_below(&seed, 9) :
					   RTC + random_below(&seed, PL031_SIZE + 1);
		unsigned int size = 1U << random_below(&seed, 4);

		put(address, size, random_next(&seed));
		get(address, size);
		serial_receive(&serial, input, random_below(&seed, sizeof(input)));
		assert_true(serial.state.count <= SERIAL_QUEUE_SIZE);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(nothing_answers_outside_a_device, set_up),
		cmocka_unit_test_setup(typed_input_outlasts_a_drivers_probe, set_up),
		cmocka_unit_test_setup(the_transmitter_interrupts_until_that_is_read, set_up),
		cmocka_unit_test_setup(the_divisor_and_loopback_send_nothing, set_up),
		cmocka_unit_test_setup(the_clock_is_the_hosts_until_it_is_set, set_up),
		cmocka_unit_test_setup(the_clock_counts_only_stray_accesses, set_up),
		cmocka_unit_test_setup(the_alarm_interrupts_until_it_is_cleared, set_up),
		cmocka_unit_test_setup(random_accesses_stay_in_bounds, set_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
