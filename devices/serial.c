// SPDX-License-Identifier: Apache-2.0
#include "devices/serial.h"

#include <linux/serial_reg.h>

#define IER_MASK	  0x0f
#define MCR_MASK	  0x1f
#define IIR_FIFOS_ENABLED 0xc0

/*
 * Drivers empty the receiver while they probe. Input waits, as behind hardware flow control,
 * until the guest raises RTS or asks for the interrupt, so that what was typed ahead is not lost.
 */
static bool data_ready(const struct serial_state *uart)
{
	if (uart->mcr & UART_MCR_LOOP)
		return uart->loop_ready;
	return (uart->count || uart->nr_urgent) &&
	       ((uart->mcr & UART_MCR_RTS) || (uart->ier & UART_IER_RDI));
}

static bool break_is_next(const struct serial_state *uart)
{
	return data_ready(uart) && !(uart->mcr & UART_MCR_LOOP) && uart->nr_urgent &&
	       uart->nr_urgent % 2 == 0;
}

static uint8_t pending_interrupt(const struct serial_state *uart)
{
	if ((uart->ier & UART_IER_RDI) && data_ready(uart))
		return UART_IIR_RDI;
	if ((uart->ier & UART_IER_THRI) && uart->thr_interrupt)
		return UART_IIR_THRI;
	return UART_IIR_NO_INT;
}

static void update_irq(struct serial *serial)
{
	irq_line_set(&serial->irq, pending_interrupt(&serial->state) != UART_IIR_NO_INT);
}

static uint8_t read_data(struct serial_state *uart)
{
	uint8_t byte = uart->queue[uart->head];

	if (!data_ready(uart))
		return 0;
	if (uart->mcr & UART_MCR_LOOP) {
		uart->loop_ready = false;
		return uart->loop_byte;
	}
	if (uart->nr_urgent) {
		byte = uart->urgent[0];
		memmove(uart->urgent, uart->urgent + 1, --uart->nr_urgent);
		return byte;
	}
	uart->head = (uint16_t)((uart->head + 1U) % SERIAL_QUEUE_SIZE);
	uart->count--;
	return byte;
}

static uint8_t read_iir(struct serial_state *uart)
{
	uint8_t cause = pending_interrupt(uart);

	if (cause == UART_IIR_THRI)
		uart->thr_interrupt = false;
	return cause | (uart->fcr & UART_FCR_ENABLE_FIFO ? IIR_FIFOS_ENABLED : 0);
}

static uint8_t read_msr(const struct serial_state *uart)
{
	if (!(uart->mcr & UART_MCR_LOOP))
		return UART_MSR_DCD | UART_MSR_DSR | UART_MSR_CTS;
	return (uart->mcr & UART_MCR_DTR ? UART_MSR_DSR : 0) |
	       (uart->mcr & UART_MCR_RTS ? UART_MSR_CTS : 0) |
	       (uart->mcr & UART_MCR_OUT1 ? UART_MSR_RI : 0) |
	       (uart->mcr & UART_MCR_OUT2 ? UART_MSR_DCD : 0);
}

static uint8_t read_register(struct serial_state *uart, uint64_t offset)
{
	bool dlab = uart->lcr & UART_LCR_DLAB;

	switch (offset) {
	case UART_RX:
		return dlab ? uart->dll : read_data(uart);
	case UART_IER:
		return dlab ? uart->dlm : uart->ier;
	case UART_IIR:
		return read_iir(uart);
	case UART_LCR:
		return uart->lcr;
	case UART_MCR:
		return uart->mcr;
	case UART_LSR:
		return UART_LSR_TEMT | UART_LSR_THRE | (data_ready(uart) ? UART_LSR_DR : 0) |
		       (break_is_next(uart) ? UART_LSR_BI : 0);
	case UART_MSR:
		return read_msr(uart);
	default:
		return uart->scr;
	}
}

/* Returns whether @value goes out on the line. */
static bool write_register(struct serial_state *uart, uint64_t offset, uint8_t value)
{
	bool dlab = uart->lcr & UART_LCR_DLAB;

	switch (offset) {
	case UART_TX:
		if (dlab) {
			uart->dll = value;
			break;
		}
		uart->thr_interrupt = true;
		if (!(uart->mcr & UART_MCR_LOOP))
			return true;
		uart->loop_byte = value;
		uart->loop_ready = true;
		break;
	case UART_IER:
		if (dlab) {
			uart->dlm = value;
			break;
		}
		if (value & ~uart->ier & UART_IER_THRI)
			uart->thr_interrupt = true;
		uart->ier = value & IER_MASK;
		break;
	case UART_FCR:
		uart->fcr = value;
		if (value & UART_FCR_CLEAR_RCVR)
			uart->loop_ready = false;
		break;
	case UART_LCR:
		uart->lcr = value;
		break;
	case UART_MCR:
		uart->mcr = value & MCR_MASK;
		break;
	case UART_SCR:
		uart->scr = value;
		break;
	default:
		break;
	}
	return false;
}

static uint64_t serial_read(void *device, uint64_t offset, unsigned int size)
{
	struct serial *serial = device;
	uint8_t value;

	pthread_mutex_lock(&serial->lock);
	value = read_register(&serial->state, offset);
	update_irq(serial);
	pthread_mutex_unlock(&serial->lock);
	return value;
}

static void serial_write(void *device, uint64_t offset, unsigned int size, uint64_t value)
{
	struct serial *serial = device;
	uint8_t byte = (uint8_t)value;
	bool transmit;

	pthread_mutex_lock(&serial->lock);
	transmit = write_register(&serial->state, offset, byte);
	update_irq(serial);
	pthread_mutex_unlock(&serial->lock);
	if (transmit)
		serial->sink.write(serial->sink.opaque, &byte, 1);
}

const struct bus_ops serial_ops = { serial_read, serial_write };

void serial_init(struct serial *serial, struct serial_sink sink)
{
	*serial = (struct serial){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.state = { .lcr = UART_LCR_WLEN8, .dll = 1 },
		.sink = sink,
	};
}

size_t serial_receive(struct serial *serial, const uint8_t *data, size_t size)
{
	struct serial_state *uart = &serial->state;
	size_t taken = 0;

	pthread_mutex_lock(&serial->lock);
	while (taken < size && uart->count < SERIAL_QUEUE_SIZE)
		uart->queue[(uart->head + uart->count++) % SERIAL_QUEUE_SIZE] = data[taken++];
	serial->nr_received += taken;
	update_irq(serial);
	pthread_mutex_unlock(&serial->lock);
	return taken;
}

bool serial_receive_break(struct serial *serial, uint8_t key)
{
	struct serial_state *uart = &serial->state;
	bool has_room;

	pthread_mutex_lock(&serial->lock);
	has_room = uart->nr_urgent + 2U <= sizeof(uart->urgent);
	if (has_room) {
		uart->urgent[uart->nr_urgent++] = 0;
		uart->urgent[uart->nr_urgent++] = key;
	}
	update_irq(serial);
	pthread_mutex_unlock(&serial->lock);
	return has_room;
}

void serial_snapshot(struct serial *serial, struct state_io *io)
{
	struct serial_state *uart = &serial->state;
	size_t count;

	pthread_mutex_lock(&serial->lock);
	state_begin(io, "UART");
	state_u8(io, &uart->ier);
	state_u8(io, &uart->fcr);
	state_u8(io, &uart->lcr);
	state_u8(io, &uart->mcr);
	state_u8(io, &uart->scr);
	state_u8(io, &uart->dll);
	state_u8(io, &uart->dlm);
	state_bool(io, &uart->thr_interrupt);
	state_bool(io, &uart->loop_ready);
	state_u8(io, &uart->loop_byte);
	count = state_count(io, uart->count, SERIAL_QUEUE_SIZE);
	for (size_t i = 0; i < count; i++)
		state_u8(io, &uart->queue[(uart->head + i) % SERIAL_QUEUE_SIZE]);
	if (state_is_loaded(io)) {
		uart->count = (uint16_t)count;
		uart->nr_urgent = 0;
		update_irq(serial);
	}
	state_end(io);
	pthread_mutex_unlock(&serial->lock);
}
