// SPDX-License-Identifier: Apache-2.0
/* Whatever a driver asks while it probes gets an answer at once, so that no boot waits. */
#include "devices/i8042.h"

#include "devices/named_count.h"

#define STATUS_OUTPUT_FULL 0x01
#define STATUS_SYSTEM	   0x04
#define STATUS_UNLOCKED	   0x10

#define CONTROL_INTERRUPT 0x01
#define CONTROL_DISABLED  0x10
#define CONTROL_TRANSLATE 0x40

#define READ_CONTROL	   0x20
#define WRITE_CONTROL	   0x60
#define TEST_MOUSE_PORT	   0xa9
#define TEST_CONTROLLER	   0xaa
#define TEST_KEYBOARD_PORT 0xab
#define DISABLE_KEYBOARD   0xad
#define ENABLE_KEYBOARD	   0xae
#define WRITE_OUTPUT_PORT  0xd1
#define LOOP_KEYBOARD	   0xd2
#define LOOP_MOUSE	   0xd3
#define WRITE_MOUSE	   0xd4

#define CONTROLLER_PASSED 0x55
#define PORT_PASSED	  0x00
#define PORT_STUCK	  0x01

#define KEYBOARD_PASSED	  0xaa
#define KEYBOARD_IDENTIFY 0xf2
#define KEYBOARD_ACK	  0xfa
#define KEYBOARD_RESET	  0xff

/* All of the bytes, or none. */
static void put_bytes(struct i8042 *i8042, const uint8_t *bytes, size_t count)
{
	struct i8042_state *state = &i8042->state;

	if (state->count + count > sizeof(state->output)) {
		i8042->overruns++;
		return;
	}
	memcpy(state->output + state->count, bytes, count);
	state->count += (uint8_t)count;
}

#define put(i8042, ...) \
	put_bytes(i8042, (const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ }))

static void update_and_unlock(struct i8042 *i8042)
{
	irq_line_set(&i8042->irq, i8042->state.count && (i8042->state.control & CONTROL_INTERRUPT));
	pthread_mutex_unlock(&i8042->lock);
}

static uint64_t read_data(void *device, uint64_t offset, unsigned int size)
{
	struct i8042 *i8042 = device;
	struct i8042_state *state = &i8042->state;
	uint8_t byte;

	pthread_mutex_lock(&i8042->lock);
	byte = state->output[0];
	i8042->reads++;
	if (state->count)
		memmove(state->output, state->output + 1, --state->count);
	else
		i8042->empty_reads++;
	/* Each byte has an edge of its own. */
	irq_line_set(&i8042->irq, false);
	update_and_unlock(i8042);
	return byte;
}

static void tell_keyboard(struct i8042 *i8042, uint8_t byte)
{
	bool translates = i8042->state.control & CONTROL_TRANSLATE;

	if (byte == KEYBOARD_IDENTIFY)
		put(i8042, KEYBOARD_ACK, 0xab, translates ? 0x41 : 0x83);
	else if (byte == KEYBOARD_RESET)
		put(i8042, KEYBOARD_ACK, KEYBOARD_PASSED);
	else
		put(i8042, KEYBOARD_ACK);
}

static void write_data(void *device, uint64_t offset, unsigned int size, uint64_t value)
{
	struct i8042 *i8042 = device;
	struct i8042_state *state = &i8042->state;

	pthread_mutex_lock(&i8042->lock);
	i8042->writes++;
	/* With no mouse port, what is looped through it comes back as the keyboard's. */
	if (state->command == LOOP_KEYBOARD || state->command == LOOP_MOUSE)
		put(i8042, (uint8_t)value);
	else if (state->command == WRITE_CONTROL)
		state->control = (uint8_t)value;
	else if (!state->command)
		tell_keyboard(i8042, (uint8_t)value);
	state->command = 0;
	update_and_unlock(i8042);
}

static uint64_t read_status(void *device, uint64_t offset, unsigned int size)
{
	struct i8042 *i8042 = device;
	uint64_t status = STATUS_SYSTEM | STATUS_UNLOCKED;

	pthread_mutex_lock(&i8042->lock);
	i8042->reads++;
	if (i8042->state.count)
		status |= STATUS_OUTPUT_FULL;
	pthread_mutex_unlock(&i8042->lock);
	return status;
}

static void write_command(void *device, uint64_t offset, unsigned int size, uint64_t value)
{
	struct i8042 *i8042 = device;
	struct i8042_state *state = &i8042->state;

	pthread_mutex_lock(&i8042->lock);
	i8042->writes++;
	state->command = 0;
	switch (value) {
	case READ_CONTROL:
		put(i8042, state->control);
		break;
	case TEST_CONTROLLER:
		put(i8042, CONTROLLER_PASSED);
		break;
	case TEST_KEYBOARD_PORT:
		put(i8042, PORT_PASSED);
		break;
	case TEST_MOUSE_PORT:
		put(i8042, PORT_STUCK);
		break;
	case DISABLE_KEYBOARD:
		state->control |= CONTROL_DISABLED;
		break;
	case ENABLE_KEYBOARD:
		state->control &= (uint8_t)~CONTROL_DISABLED;
		break;
	case WRITE_CONTROL:
	case WRITE_OUTPUT_PORT:
	case LOOP_KEYBOARD:
	case LOOP_MOUSE:
	case WRITE_MOUSE:
		state->command = (uint8_t)value;
		break;
	case I8042_RESET:
		i8042->resets++;
		i8042->power->request = PC_POWER_RESET;
		break;
	default:
		i8042->unknown_commands++;
		break;
	}
	update_and_unlock(i8042);
}

const struct bus_ops i8042_data_ops = { read_data, write_data };
const struct bus_ops i8042_command_ops = { read_status, write_command };

void i8042_init(struct i8042 *i8042, struct irq_line irq, struct pc_power *power)
{
	*i8042 = (struct i8042){ PTHREAD_MUTEX_INITIALIZER, .irq = irq, .power = power };
}

void i8042_type_ctrl_alt_del(struct i8042 *i8042)
{
	struct i8042_state *state = &i8042->state;

	pthread_mutex_lock(&i8042->lock);
	/* Three keys go down and come up, in scan code set 1 or 2. */
	if ((state->control & (CONTROL_INTERRUPT | CONTROL_DISABLED)) == CONTROL_INTERRUPT) {
		if (state->control & CONTROL_TRANSLATE)
			put(i8042, 0x1d, 0x38, 0xe0, 0x53, 0xe0, 0xd3, 0xb8, 0x9d);
		else
			put(i8042, 0x14, 0x11, 0xe0, 0x71, 0xe0, 0xf0, 0x71, 0xf0, 0x11, 0xf0,
			    0x14);
	}
	update_and_unlock(i8042);
}

bool i8042_read_counter(const struct i8042 *i8042, const char *name, uint64_t *value)
{
	const struct named_count counts[] = {
		{ "i8042.reads", i8042->reads },
		{ "i8042.writes", i8042->writes },
		{ "i8042.resets", i8042->resets },
		{ "i8042.empty_reads", i8042->empty_reads },
		{ "i8042.unknown_commands", i8042->unknown_commands },
		{ "i8042.overruns", i8042->overruns },
	};

	return named_count_find(counts, ARRAY_SIZE(counts), name, value);
}

void i8042_snapshot(struct i8042 *i8042, struct state_io *io)
{
	struct i8042_state state;

	pthread_mutex_lock(&i8042->lock);
	state = i8042->state;
	state_begin(io, "8042");
	state_u8(io, &state.control);
	state_u8(io, &state.command);
	state.count = (uint8_t)state_count(io, state.count, sizeof(state.output));
	state_bytes(io, state.output, state.count);
	state_end(io);
	if (state_is_loaded(io))
		i8042->state = state;
	update_and_unlock(i8042);
}
