// SPDX-License-Identifier: Apache-2.0
/* The two keys with which a guest is asked to shut down, as its drivers see them. */
#include "devices/i8042.h"
#include "devices/pl061.h"
#include "unit.h"

static unsigned int nr_edges;

static void count_edges(void *opaque, unsigned int number, bool level)
{
	nr_edges += level;
}

static size_t drain(struct i8042 *i8042, uint8_t *bytes)
{
	size_t count = 0;

	while (i8042_command_ops.read(i8042, 0, 1) & 1)
		bytes[count++] = (uint8_t)i8042_data_ops.read(i8042, 0, 1);
	return count;
}

static void the_keyboard_types_only_for_a_driver(void **state)
{
	static const char *const cases[][2] = {
		{ "\x00", "" },
		{ "\x11", "" },
		{ "\x01", "\x14\x11\xe0\x71\xe0\xf0\x71\xf0\x11\xf0\x14" },
		{ "\x41", "\x1d\x38\xe0\x53\xe0\xd3\xb8\x9d" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct i8042 i8042;
		uint8_t bytes[17] = { 0 };

		nr_edges = 0;
		i8042_init(&i8042, (struct irq_line){ count_edges }, NULL);
		i8042_command_ops.write(&i8042, 0, 1, 0x60);
		i8042_data_ops.write(&i8042, 0, 1, (uint8_t)cases[i][0][0]);
		i8042_type_ctrl_alt_del(&i8042);
		assert_int_equal(drain(&i8042, bytes), strlen(cases[i][1]));
		assert_string_equal((char *)bytes, cases[i][1]);
		assert_int_equal(nr_edges, strlen(cases[i][1]));
	}
}

static void the_key_is_down_until_it_is_read(void **state)
{
	struct pl061 gpio;

	pl061_init(&gpio, (struct irq_line){ count_edges });
	pl061_ops.write(&gpio, 0x408, 1, 1); /* both edges */
	pl061_press_key(&gpio);
	assert_false(gpio.irq.level);
	pl061_ops.write(&gpio, 0x410, 1, 1); /* unmask */
	for (int down = 1; down >= 0; down--) {
		assert_true(gpio.irq.level);
		assert_int_equal(pl061_ops.read(&gpio, 0x418, 1), 1);
		pl061_ops.write(&gpio, 0x41c, 1, 1);
		assert_false(gpio.irq.level);
		assert_int_equal(pl061_ops.read(&gpio, 0x3f8, 1), 0); /* the other lines */
		assert_int_equal(pl061_ops.read(&gpio, 0x004, 1), down);
	}
	assert_false(gpio.irq.level);
}

static void both_survive_nonsense(void **state)
{
	struct pc_power power = { 0 };
	struct i8042 i8042;
	struct pl061 gpio;
	uint64_t seed = 1;
	uint8_t bytes[16];

	i8042_init(&i8042, (struct irq_line){ count_edges }, &power);
	pl061_init(&gpio, (struct irq_line){ count_edges });
	for (int i = 0; i < 100000; i++) {
		i8042_command_ops.write(&i8042, 0, 1, random_below(&seed, 256));
		i8042_data_ops.write(&i8042, 0, 1, random_below(&seed, 256));
		i8042_type_ctrl_alt_del(&i8042);
		if (!random_below(&seed, 20))
			assert_in_range(drain(&i8042, bytes), 0, sizeof(bytes));
		pl061_ops.write(&gpio, random_below(&seed, PL061_SIZE), 1, random_next(&seed));
		assert_in_range(pl061_ops.read(&gpio, random_below(&seed, PL061_SIZE), 1), 0, 255);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_keyboard_types_only_for_a_driver),
		cmocka_unit_test(the_key_is_down_until_it_is_read),
		cmocka_unit_test(both_survive_nonsense),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
