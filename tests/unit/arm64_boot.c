// SPDX-License-Identifier: Apache-2.0
#include <libfdt.h>

#include "arch/arm64/devicetree.h"
#include "arch/arm64/image.h"
#include "arch/arm64/layout.h"
#include "arch/common/machine.h"
#include "unit.h"

static struct error err;

/* An Image of 4 KiB with an EFI stub, whose one section ends where the file does. */
static const uint8_t stub_image[4096] = {
	'M',	      'Z', [0x12] = 0x10, [0x38] = 'A',	 'R',		'M', 0x64, [0x3c] = 0x40,
	[0x40] = 'P', 'E', [0x46] = 1,	  [0x69] = 0x0e, [0x6d] = 0x02,
};

static void an_image_is_accepted_only_whole(void **state)
{
	struct arm64_image image;

	assert_int_equal(arm64_image_parse(&image, "k", stub_image, sizeof(stub_image), &err), 0);
	assert_int_equal(image.size, MiB);
	assert_int_equal(image.text_offset, 0);
	for (size_t size = 1; size < sizeof(stub_image); size++) {
		/* On the heap, so that ASan sees a read past the cut. */
		auto_free uint8_t *cut = malloc(size);

		require(cut);
		memcpy(cut, stub_image, size);
		assert_int_equal(arm64_image_parse(&image, "k", cut, size, &err), -ENOEXEC);
		if (size >= 0x3c)
			assert_contains(err.text, "cut short");
	}
}

static void a_damaged_header_never_gives_a_wild_size(void **state)
{
	uint64_t seed = 6;

	for (int i = 0; i < 20000; i++) {
		uint8_t bytes[sizeof(stub_image)];
		struct arm64_image image;

		memcpy(bytes, stub_image, sizeof(bytes));
		for (int flip = 0; flip < 3; flip++)
			bytes[random_below(&seed, 0x80)] = (uint8_t)random_next(&seed);
		if (arm64_image_parse(&image, "k", bytes, sizeof(bytes), &err) == 0)
			assert_true(image.size >= sizeof(bytes) && image.size < 4 * GiB &&
				    image.text_offset < 4 * GiB);
	}
}

static uint32_t cell(const void *fdt, const char *path, const char *property, int index)
{
	int size = 0;
	const fdt32_t *cells = fdt_getprop(fdt, fdt_path_offset(fdt, path), property, &size);

	require(cells && size >= 4 * (index + 1));
	return fdt32_ld(cells + index);
}

static void the_largest_tree_fits(void **state)
{
	static uint64_t blob[DEVICETREE_MAX_SIZE / 8], mpidrs[GICV3_MAX_VCPUS];
	static char line[2048];
	struct devicetree tree = {
		.command_line = memset(line, 'x', sizeof(line) - 1),
		.ram = { RAM_BASE, 5 * GiB },
		.mpidrs = mpidrs,
		.nr_cpus = GICV3_MAX_VCPUS,
		.gicv3 = true,
		.its = true,
		.spe = true,
	};

	for (uint64_t i = 0; i < GICV3_MAX_VCPUS; i++)
		mpidrs[i] = BIT(31) | i / 16 << 8 | i % 16;
	assert_true(devicetree_build(&tree, blob, &err) > 0);
	assert_int_equal(fdt_check_full(blob, sizeof(blob)), 0);
	assert_int_equal(cell(blob, "/cpus/cpu@1f0f", "reg", 1), 0x1f0f);
	assert_int_equal(cell(blob, "/memory", "reg", 2), 1);
	assert_int_equal(cell(blob, "/spe", "interrupts", 1), 5);
	assert_int_equal(cell(blob, "/spe", "interrupts", 2), 4);
	assert_true(fdt_path_offset(blob, "/pmu") < 0);

	tree.gicv3 = tree.its = false;
	tree.nr_cpus = 3;
	assert_true(devicetree_build(&tree, blob, &err) > 0);
	assert_int_equal(cell(blob, "/spe", "interrupts", 2), 0x704);
}

static void a_warm_reboot_is_a_panic_unless_asked_for(void **state)
{
	static const struct {
		const char *append;
		enum exit_action action;
	} cases[] = {
		{ "quiet", EXIT_PANIC },	 { "reboot=k panic=1", EXIT_PANIC },
		{ "reboot=", EXIT_PANIC },	 { "a reboot=warm", EXIT_REBOOT },
		{ "reboot=k,w x", EXIT_REBOOT }, { "reboot=k x=a,w", EXIT_PANIC },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct machine_config config = { .append = (char *)cases[i].append };
		const struct machine machine = { .config = &config };

		assert_int_equal(machine_warm_reboot(&machine), cases[i].action);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_image_is_accepted_only_whole),
		cmocka_unit_test(a_damaged_header_never_gives_a_wild_size),
		cmocka_unit_test(the_largest_tree_fits),
		cmocka_unit_test(a_warm_reboot_is_a_panic_unless_asked_for),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
