// SPDX-License-Identifier: Apache-2.0
#include "rig.h"

#include <stdio.h>

#define ADDRESS GENMASK(47, 12)

static uint64_t load(const struct rig *rig, uint64_t gpa)
{
	uint64_t value = 0;

	assert_int_equal(guest_memory_read(&rig->memory, gpa, &value, sizeof(value)), 0);
	return value;
}

void rig_store(struct rig *rig, uint64_t gpa, uint64_t value)
{
	assert_int_equal(guest_memory_write(&rig->memory, gpa, &value, sizeof(value)), 0);
}

static uint64_t new_table(struct rig *rig)
{
	uint64_t size = BIT(rig->page_shift), table = align_up(rig->next_table, size);
	void *host = guest_memory_at(&rig->memory, table, size);

	require(host && table + size <= RIG_DATA);
	memset(host, 0, size);
	rig->next_table = table + size;
	return table;
}

void rig_new_tables(struct rig *rig, unsigned int page_shift, unsigned int va_bits)
{
	uint64_t tg1 = page_shift == 12 ? 2 : page_shift == 14 ? 1 : 3;

	rig->page_shift = page_shift;
	rig->va_bits = va_bits;
	rig->next_table = RIG_RAM;
	rig->mmu = (struct arm64_mmu){
		.sctlr = 1,
		.tcr = tg1 << 30 | (64U - va_bits) << 16 | 16 |
		       (va_bits > 48 && page_shift < 16 ? BIT(59) : 0),
		.ttbr1 = new_table(rig),
	};
}

static unsigned int top_shift(const struct rig *rig)
{
	unsigned int stride = rig->page_shift - 3;

	return rig->page_shift + (rig->va_bits - rig->page_shift - 1) / stride * stride;
}

static uint64_t slot(const struct rig *rig, uint64_t table, uint64_t va, unsigned int shift)
{
	return table +
	       8 * ((va & GENMASK(rig->va_bits - 1, 0)) >> shift & GENMASK(rig->page_shift - 4, 0));
}

uint64_t rig_descriptor(struct rig *rig, uint64_t va, unsigned int shift)
{
	uint64_t table = rig->mmu.ttbr1 & ADDRESS;

	for (unsigned int at = top_shift(rig); at > shift; at -= rig->page_shift - 3) {
		if (!load(rig, slot(rig, table, va, at)))
			rig_store(rig, slot(rig, table, va, at), new_table(rig) | 3);
		table = load(rig, slot(rig, table, va, at)) & ADDRESS;
	}
	return slot(rig, table, va, shift);
}

void rig_map(struct rig *rig, uint64_t va, uint64_t gpa, uint64_t size, unsigned int shift)
{
	/* The access flag, and execute-never: attributes on both sides of the address */
	uint64_t bits = (shift == rig->page_shift ? 3 : 1) | BIT(10) | BIT(53) | BIT(54);

	for (uint64_t done = 0; done < size; done += BIT(shift))
		rig_store(rig, rig_descriptor(rig, va + done, shift), (gpa + done) | bits);
}

static void assert_page_held(const struct rig *rig, uint64_t gpa)
{
	require(gpa - RIG_RAM < RIG_SIZE && rig->held[(gpa - RIG_RAM) / PAGE]);
}

void rig_assert_held(const struct rig *rig, struct guest_range range)
{
	for (uint64_t va = align_down(range.start, PAGE); va < range.start + range.size;
	     va += PAGE) {
		uint64_t descriptor = rig->mmu.ttbr1 | 3;
		unsigned int shift = top_shift(rig) + rig->page_shift - 3;

		while (shift > rig->page_shift && (descriptor & 2)) {
			shift -= rig->page_shift - 3;
			assert_page_held(rig, slot(rig, descriptor & ADDRESS, va, shift));
			descriptor = load(rig, slot(rig, descriptor & ADDRESS, va, shift));
			require(descriptor & 1);
		}
		assert_page_held(rig, (descriptor & ADDRESS) + (va & (BIT(shift) - 1)));
	}
}

/* Holds the pool to the contract in pin/backend.h. */
static void change(struct rig *rig, const struct guest_range *ranges, size_t count, bool held)
{
	uint64_t floor = RIG_RAM;

	require(count && count <= PIN_BACKEND_MAX_RANGES);
	for (size_t i = 0; i < count; i++) {
		uint64_t start = ranges[i].start, end = start + ranges[i].size;

		require(floor <= start && start < end && end <= RIG_RAM + RIG_SIZE);
		require(!((start | end) & (BIT(rig->config.page_shift) - 1)));
		for (floor = start; floor < end; floor += PAGE) {
			require(rig->held[(floor - RIG_RAM) / PAGE] != held);
			rig->held[(floor - RIG_RAM) / PAGE] = held;
			rig->held_bytes += held ? PAGE : -PAGE;
		}
	}
	require(rig->held_bytes <= min_u64(rig->config.policy.limit, rig->config.memlock));
}

static int hold(void *opaque, const struct guest_range *ranges, size_t count)
{
	struct rig *rig = opaque;
	uint64_t total = rig->held_bytes;

	for (size_t i = 0; i < count; i++)
		total += ranges[i].size;
	if (total > rig->host_limit)
		return -ENOMEM;
	change(rig, ranges, count, true);
	rig->last_nr_ranges = count;
	return 0;
}

static void release(void *opaque, const struct guest_range *ranges, size_t count)
{
	change(opaque, ranges, count, false);
}

static bool is_active(void *opaque, unsigned int window)
{
	return ((struct rig *)opaque)->active[window];
}

static void revoke_window(void *opaque, unsigned int window)
{
	((struct rig *)opaque)->revokes[window]++;
}

static uint64_t count_enables(void *opaque, unsigned int window)
{
	return ((struct rig *)opaque)->enables[window];
}

void rig_keep_grants(struct rig *rig)
{
	rig->config.hardware.count_enables = count_enables;
	rig->config.hardware.keeps_grants = true;
}

static void set_timer(void *opaque, uint64_t ns)
{
	((struct rig *)opaque)->timer_ns = ns;
}

static void note(void *opaque, enum log_level level, const char *message)
{
	struct rig *rig = opaque;

	rig->nr_messages++;
	snprintf(rig->message, sizeof(rig->message), "%s", message);
}

int rig_set_up(void **state)
{
	const struct guest_range ram = { RIG_RAM, RIG_SIZE };
	struct rig *rig = calloc(1, sizeof(*rig));
	struct error err;

	require(rig);
	*state = rig;
	assert_int_equal(guest_memory_create(&rig->memory, &ram, 1, MEMORY_ANONYMOUS, &err), 0);
	rig_new_tables(rig, 12, 48);
	rig->host_limit = UINT64_MAX;
	rig->log = (struct logger){ note, rig };
	rig->config = (struct pin_pool_config){
		.policy = { PIN_ON_DEMAND, PIN_UNLIMITED, 2 * MiB, 2 * NS_PER_SEC },
		.memlock = PIN_UNLIMITED,
		.nr_windows = RIG_WINDOWS,
		.page_shift = 12,
		.memory = &rig->memory,
		.log = &rig->log,
		.backend = { .hold = hold, .release = release, .opaque = rig },
		.hardware = { .is_active = is_active, .revoke = revoke_window, .opaque = rig },
		.timer = { set_timer, rig },
	};
	return 0;
}

void rig_start(struct rig *rig)
{
	struct error err;

	assert_int_equal(pin_pool_create(&rig->pool, &rig->config, &err), 0);
}

int rig_tear_down(void **state)
{
	struct rig *rig = *state;

	pin_pool_destroy(rig->pool);
	assert_int_equal(rig->held_bytes, 0);
	guest_memory_destroy(&rig->memory);
	free(rig);
	return 0;
}
