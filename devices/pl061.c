// SPDX-License-Identifier: Apache-2.0
#include "devices/pl061.h"

#define GPIODIR	      0x400 /* below it is GPIODATA, whose address is a mask of lines */
#define GPIOIS	      0x404
#define GPIOIBE	      0x408
#define GPIOIEV	      0x40c
#define GPIOIE	      0x410
#define GPIORIS	      0x414
#define GPIOMIS	      0x418
#define GPIOIC	      0x41c
#define GPIOPeriphID0 0xfe0

#define KEY (1 << PL061_KEY_LINE)

static uint8_t raw_interrupts(const struct pl061_state *state)
{
	return (uint8_t)((state->edges & ~state->is) | (~(state->levels ^ state->iev) & state->is));
}

static void set_levels(struct pl061_state *state, uint8_t levels)
{
	state->edges |= (uint8_t)((state->levels ^ levels) & (state->ibe | ~(levels ^ state->iev)));
	state->levels = levels;
}

static void update_and_unlock(struct pl061 *gpio)
{
	irq_line_set(&gpio->irq, raw_interrupts(&gpio->state) & gpio->state.ie);
	pthread_mutex_unlock(&gpio->lock);
}

/* The register at @offset, if it is one that holds what is written to it. */
static uint8_t *setting_at(struct pl061_state *state, uint64_t offset)
{
	uint8_t *settings[] = { &state->dir, &state->is, &state->ibe, &state->iev, &state->ie };

	return offset >= GPIODIR && offset <= GPIOIE ? settings[(offset - GPIODIR) / 4] : NULL;
}

static uint64_t pl061_read(void *device, uint64_t offset, unsigned int size)
{
	/* GPIOPeriphID0-3, then GPIOPCellID0-3 */
	static const uint8_t ids[] = { 0x61, 0x10, 0x04, 0x00, 0x0d, 0xf0, 0x05, 0xb1 };
	struct pl061 *gpio = device;
	struct pl061_state *state = &gpio->state;
	const uint8_t *setting = setting_at(state, offset);
	uint8_t value = 0;

	pthread_mutex_lock(&gpio->lock);
	if (offset < GPIODIR) {
		value = state->levels & (uint8_t)(offset >> 2);
		set_levels(state, state->levels ^ value);
	} else if (setting) {
		value = *setting;
	} else if (offset == GPIORIS) {
		value = raw_interrupts(state);
	} else if (offset == GPIOMIS) {
		value = raw_interrupts(state) & state->ie;
	} else if (offset >= GPIOPeriphID0) {
		value = ids[(offset - GPIOPeriphID0) / 4];
	}
	update_and_unlock(gpio);
	return value;
}

static void pl061_write(void *device, uint64_t offset, unsigned int size, uint64_t value)
{
	struct pl061 *gpio = device;
	uint8_t *setting = setting_at(&gpio->state, offset);

	pthread_mutex_lock(&gpio->lock);
	if (setting)
		*setting = (uint8_t)value;
	else if (offset == GPIOIC)
		gpio->state.edges &= (uint8_t)~value;
	update_and_unlock(gpio);
}

const struct bus_ops pl061_ops = { pl061_read, pl061_write };

void pl061_init(struct pl061 *gpio, struct irq_line irq)
{
	*gpio = (struct pl061){ PTHREAD_MUTEX_INITIALIZER, .irq = irq };
}

void pl061_press_key(struct pl061 *gpio)
{
	pthread_mutex_lock(&gpio->lock);
	/* A guest that heeds only the interrupt never lets it come up. */
	set_levels(&gpio->state, 0);
	set_levels(&gpio->state, KEY);
	update_and_unlock(gpio);
}

void pl061_snapshot(struct pl061 *gpio, struct state_io *io)
{
	pthread_mutex_lock(&gpio->lock);
	state_begin(io, "PL61");
	state_u8(io, &gpio->state.levels);
	state_u8(io, &gpio->state.edges);
	for (uint64_t offset = GPIODIR; offset <= GPIOIE; offset += 4)
		state_u8(io, setting_at(&gpio->state, offset));
	state_end(io);
	update_and_unlock(gpio);
}
