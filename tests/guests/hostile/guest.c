// SPDX-License-Identifier: Apache-2.0
#include "guest.h"

#define ARENA	    (machine.ram + OWN_SIZE)
#define ARENA_PAGES ((HOSTILE_RAM_MIB * MiB - OWN_SIZE) / PAGE)
#define HUGE_PAGES  ENTRIES
#define SMALL	    (16 * PAGE)

static struct cpu cpus[HOSTILE_VCPUS];

static uint64_t arena_page(uint64_t number)
{
	return ARENA + number % ARENA_PAGES * PAGE;
}

static uint64_t any_page(struct cpu *cpu)
{
	return arena_page(random_next(&cpu->random));
}

uint64_t wild_address(struct cpu *cpu)
{
	uint64_t address = random_edge(&cpu->random);
	uint64_t untagged = address << 8 >> 8;

	return untagged + MiB - machine.ram < OWN_SIZE + MiB ? any_page(cpu) : address;
}

static uint64_t table_address(const struct cpu *cpu, enum level level)
{
	return (uintptr_t)cpu->tables[level];
}

static void set_entry(struct cpu *cpu, enum level level, uint64_t index, uint64_t address)
{
	cpu->tables[level][index] = address | machine.entry_flags;
}

/* Map the alias to @pages of the arena, @stride apart. What samples left in the tables goes. */
static void map(struct cpu *cpu, uint64_t first, uint64_t pages, uint64_t stride)
{
	set_entry(cpu, TOP, (machine.alias >> 30) % ENTRIES, table_address(cpu, MIDDLE));
	set_entry(cpu, MIDDLE, 0, table_address(cpu, LEAF));
	for (uint64_t i = 0; i < pages; i++)
		set_entry(cpu, LEAF, i, arena_page(first + i * stride));
	flush_tlb();
}

static void map_small(struct cpu *cpu)
{
	map(cpu, random_below(&cpu->random, ARENA_PAGES), SMALL / PAGE, 1);
}

/* Start from a buffer that works, or few values would get far. */
static void write_at_random(struct cpu *cpu)
{
	profile(cpu, arena_page(random_below(&cpu->random, ARENA_PAGES / 2)), SMALL);
	for (int i = 0; i < 16; i++) {
		scribble(cpu);
		if (one_in(&cpu->random, 16))
			spin(cpu);
	}
}

/*
 * Leave a buffer enabled on new pages each time. Scattered ones would cost a host dear that held
 * the huge page of each, so the guest also touches memory, to be given huge pages.
 */
static void rotate(struct cpu *cpu)
{
	uint64_t pages = SMALL / PAGE << random_below(&cpu->random, 6);
	uint64_t first = cpu->turn + cpu->id * ARENA_PAGES / HOSTILE_VCPUS;

	cpu->turn += pages;
	for (int i = 0; i < 4; i++)
		*at(any_page(cpu)) = 0;
	if (one_in(&cpu->random, 4)) {
		profile(cpu, arena_page(first), (ARENA_PAGES - first % ARENA_PAGES) * PAGE);
	} else {
		map(cpu, first, pages, one_in(&cpu->random, 2) ? 1 : HUGE_PAGES + 1);
		profile(cpu, machine.alias, pages * PAGE);
	}
}

static void aim_at_mmio(struct cpu *cpu)
{
	uint64_t device = random_of(&cpu->random, machine.devices);

	map_small(cpu);
	switch (random_below(&cpu->random, 5)) {
	case 0:
		profile(cpu, device, SMALL);
		break;
	case 1: /* off the end of RAM */
		profile(cpu, ARENA + ARENA_PAGES * PAGE - 128, SMALL);
		break;
	case 2: /* into a device, after two records or so */
		set_entry(cpu, LEAF, 1, device);
		profile(cpu, machine.alias + PAGE - 128, SMALL);
		break;
	case 3: /* through a table that is a device */
		set_entry(cpu, MIDDLE, 0, device);
		profile(cpu, machine.alias, SMALL);
		break;
	default: /* once the VMM has looked */
		profile(cpu, machine.alias, SMALL);
		set_entry(cpu, one_in(&cpu->random, 2) ? LEAF : MIDDLE, 0, device);
	}
	flush_tlb();
	spin(cpu);
}

/*
 * Records land on the entries that map them. An entry in use is always hit by a record's first
 * word, which is not a valid one, so they go no further.
 */
static void aim_at_tables(struct cpu *cpu)
{
	enum level level = (enum level)random_below(&cpu->random, NR_LEVELS);
	uint64_t offset = one_in(&cpu->random, 2) ? 0 : PAGE / 2;

	map_small(cpu);
	if (one_in(&cpu->random, 4))
		set_entry(cpu, MIDDLE, 0, table_address(cpu, MIDDLE));
	else
		set_entry(cpu, LEAF, 0, table_address(cpu, level));
	flush_tlb();
	profile(cpu, machine.alias + offset, PAGE - offset);
	spin(cpu);
}

/* Half of the time with a new page under it at each enable, so that the pins are never warm. */
static void toggle_fast(struct cpu *cpu)
{
	bool cold = one_in(&cpu->random, 2);

	map_small(cpu);
	profile(cpu, machine.alias, SMALL);
	for (int i = 0; i < 16; i++) {
		if (cold)
			set_entry(cpu, LEAF, 1, any_page(cpu));
		toggle(cpu);
	}
}

void misbehave(unsigned int id)
{
	static void (*const behaviours[])(struct cpu * cpu) = {
		[BEHAVIOUR_RANDOM] = write_at_random, [BEHAVIOUR_ROTATE] = rotate,
		[BEHAVIOUR_MMIO] = aim_at_mmio,	      [BEHAVIOUR_TABLES] = aim_at_tables,
		[BEHAVIOUR_TOGGLE] = toggle_fast,
	};
	struct cpu *cpu = &cpus[id];
	volatile uint64_t *orders = at(machine.orders) + id;

	cpu->id = id;
	cpu->random.state = *orders >> 32 << 32 | id;
	set_up_cpu(cpu);
	for (;;) {
		uint64_t behaviour = (uint32_t)*orders;

		if (behaviour == BEHAVIOUR_MIXED || behaviour >= NR_BEHAVIOURS)
			behaviour = 1 + random_below(&cpu->random, NR_BEHAVIOURS - 1);
		behaviours[behaviour](cpu);
	}
}
