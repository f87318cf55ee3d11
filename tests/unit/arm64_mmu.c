// SPDX-License-Identifier: Apache-2.0
#include "rig.h"

static struct footprint footprint;

static void walk(struct rig *rig, uint64_t va, uint64_t size)
{
	struct page_table table;

	assert_true(arm64_page_table(&rig->mmu, va, &table));
	assert_int_equal(footprint_walk(&footprint, &rig->memory, &table,
					(struct guest_range){ va, size }, 12),
			 0);
}

static uint64_t last_page(void)
{
	require(footprint.nr_pages);
	return footprint.pages[footprint.nr_pages - 1].frame * PAGE;
}

static void every_granule_and_depth(void **state)
{
	static const struct {
		unsigned int page_shift, va_bits, levels;
	} cases[] = {
		{ 12, 25, 2 }, { 12, 39, 3 }, { 12, 48, 4 }, { 12, 52, 5 },
		{ 14, 36, 2 }, { 14, 47, 3 }, { 14, 48, 4 }, { 14, 52, 4 },
		{ 16, 42, 2 }, { 16, 48, 3 }, { 16, 52, 3 },
	};
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint64_t va = -BIT(cases[i].va_bits - 1), size = BIT(cases[i].page_shift);

		rig_new_tables(rig, cases[i].page_shift, cases[i].va_bits);
		rig_map(rig, va, RIG_DATA, size, cases[i].page_shift);
		walk(rig, va, 2 * size);
		assert_int_equal(footprint.size, size);
		assert_int_equal(footprint.end, WALK_UNMAPPED);
		assert_int_equal(footprint.nr_pages, cases[i].levels + size / PAGE);
		assert_int_equal(last_page(), RIG_DATA + size - PAGE);
	}
}

static void blocks_only_where_the_architecture_has_them(void **state)
{
	static const struct {
		unsigned int page_shift, va_bits, block_shift;
		bool valid;
	} cases[] = {
		{ 12, 48, 21, true },  { 12, 48, 30, true }, { 12, 48, 39, false },
		{ 12, 52, 48, false }, { 14, 48, 25, true }, { 14, 48, 36, false },
		{ 16, 48, 29, true },
	};
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint64_t va = -BIT(cases[i].va_bits), size = BIT(cases[i].block_shift);

		rig_new_tables(rig, cases[i].page_shift, cases[i].va_bits);
		rig_map(rig, va, align_down(RIG_RAM, size), 1, cases[i].block_shift);
		walk(rig, va + (RIG_RAM & (size - 1)) + MiB, PAGE);
		assert_int_equal(footprint.end, cases[i].valid ? WALK_COMPLETE : WALK_UNMAPPED);
		if (cases[i].valid)
			assert_int_equal(last_page(), RIG_RAM + MiB);
	}

	rig_new_tables(rig, 12, 48);
	rig_store(rig, rig_descriptor(rig, RIG_VA, 12), RIG_DATA | 1);
	walk(rig, RIG_VA, PAGE);
	assert_int_equal(footprint.size, 0);
}

static void bits_9_and_8_are_address_only_with_lpa2(void **state)
{
	struct rig *rig = *state;

	for (unsigned int va_bits = 48; va_bits <= 52; va_bits += 4) {
		rig_new_tables(rig, 12, va_bits);
		rig_store(rig, rig_descriptor(rig, RIG_VA, 12), RIG_DATA | 0x303);
		walk(rig, RIG_VA, PAGE);
		assert_int_equal(footprint.end, va_bits == 48 ? WALK_COMPLETE : WALK_NOT_RAM);
	}
}

static void the_top_byte_and_bit_55(void **state)
{
	const uint64_t tagged = RIG_VA ^ UINT64_C(0xf5) << 56;
	struct rig *rig = *state;
	struct page_table table;

	rig_map(rig, RIG_VA, RIG_DATA, PAGE, 12);
	assert_false(arm64_page_table(&rig->mmu, tagged, &table));
	rig->mmu.tcr |= BIT(37); /* TBI0 does not apply */
	assert_false(arm64_page_table(&rig->mmu, tagged, &table));
	rig->mmu.tcr |= BIT(38);
	walk(rig, tagged, PAGE);
	assert_int_equal(last_page(), RIG_DATA);

	rig->mmu.ttbr0 = rig->mmu.ttbr1;
	rig->mmu.ttbr1 = 0;
	walk(rig, RIG_VA & GENMASK(47, 0), PAGE);
	assert_int_equal(last_page(), RIG_DATA);
	assert_false(arm64_page_table(&rig->mmu, BIT(48), &table));
	rig->mmu.tcr |= BIT(7); /* EPD0 */
	assert_false(arm64_page_table(&rig->mmu, 0, &table));
}

static void the_asid_is_ignored(void **state)
{
	struct rig *rig = *state;
	struct page_table before, after;

	assert_true(arm64_page_table(&rig->mmu, RIG_VA, &before));
	rig->mmu.ttbr1 |= UINT64_C(0xbeef) << 48 | 1;
	rig->mmu.ttbr0 = RIG_DATA;
	assert_true(arm64_page_table(&rig->mmu, RIG_VA, &after));
	assert_true(page_table_equals(&before, &after));
}

static void big_endian_tables(void **state)
{
	struct rig *rig = *state;
	uint64_t *tables = guest_memory_at(&rig->memory, RIG_RAM, 4 * PAGE);

	rig_map(rig, RIG_VA, RIG_DATA, PAGE, 12);
	for (size_t i = 0; i < 4 * PAGE / 8; i++)
		tables[i] = __builtin_bswap64(tables[i]);
	rig->mmu.sctlr |= BIT(25);
	walk(rig, RIG_VA, PAGE);
	assert_int_equal(last_page(), RIG_DATA);
}

static void with_the_mmu_off_it_ends_with_ram(void **state)
{
	struct rig *rig = *state;

	rig->mmu.sctlr = 0;
	walk(rig, RIG_RAM + RIG_SIZE - 2 * PAGE, MiB);
	assert_int_equal(footprint.size, 2 * PAGE);
	assert_int_equal(footprint.nr_pages, 2);
	assert_int_equal(footprint.end, WALK_NOT_RAM);
}

static void any_change_on_the_path_is_noticed(void **state)
{
	const uint64_t va = RIG_VA + MiB;
	struct rig *rig = *state;

	rig_map(rig, va, RIG_DATA, 2 * MiB, 12);
	walk(rig, va, 2 * MiB);
	rig_map(rig, va + 2 * MiB, RIG_DATA, PAGE, 12);
	assert_true(footprint_is_current(&footprint, &rig->memory));

	for (unsigned int shift = 12; shift < 48; shift += 9) {
		uint64_t *descriptor = guest_memory_at(
			&rig->memory, rig_descriptor(rig, va + 2 * MiB - 1, shift), 8);

		*descriptor ^= PAGE;
		assert_false(footprint_is_current(&footprint, &rig->memory));
		*descriptor ^= PAGE;
	}
}

/* Tables full of descriptors that point at each other, under any register values. */
static void hostile_tables_give_only_ram(void **state)
{
	struct rig *rig = *state;
	uint64_t seed = 2, mapped = 0;

	for (uint64_t gpa = RIG_RAM; gpa < RIG_RAM + MiB; gpa += 8) {
		uint64_t value = random_next(&seed);

		rig_store(rig, gpa, value % 64 ? RIG_RAM | (value & 0xf0000) | 3 : value);
	}
	for (int i = 0; i < 20000; i++) {
		struct arm64_mmu mmu = { random_below(&seed, 4), random_next(&seed),
					 RIG_RAM + random_below(&seed, MiB), RIG_RAM };
		uint64_t va = (uint64_t)((int64_t)random_next(&seed) >> random_below(&seed, 64));
		struct guest_range buffer = { align_down(va, PAGE), 256 * KiB };
		struct page_table table;

		if (!arm64_page_table(&mmu, va, &table))
			continue;
		assert_int_equal(footprint_walk(&footprint, &rig->memory, &table, buffer, 12), 0);
		assert_true(footprint.size <= buffer.size && footprint.nr_pages <= 64 + 2 * 5);
		for (size_t page = 0; page < footprint.nr_pages; page++)
			assert_in_range(footprint.pages[page].frame * PAGE, RIG_RAM,
					RIG_RAM + RIG_SIZE - PAGE);
		mapped += footprint.size > 0;
	}
	assert_true(mapped > 500);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(every_granule_and_depth),
		rig_test(blocks_only_where_the_architecture_has_them),
		rig_test(bits_9_and_8_are_address_only_with_lpa2),
		rig_test(the_top_byte_and_bit_55),
		rig_test(the_asid_is_ignored),
		rig_test(big_endian_tables),
		rig_test(with_the_mmu_off_it_ends_with_ram),
		rig_test(any_change_on_the_path_is_noticed),
		rig_test(hostile_tables_give_only_ram),
	};
	int failed = cmocka_run_group_tests(tests, NULL, NULL);

	footprint_free(&footprint);
	return failed;
}
