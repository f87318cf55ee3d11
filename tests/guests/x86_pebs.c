// SPDX-License-Identifier: Apache-2.0
/*
 * A bare-metal guest that drives PEBS the way Linux does, and then in ways that Linux does not.
 * It runs under lab-embedder, on hardware or on the model, and tests/support/pebs.py judges
 * what it prints. It has its own definitions, so that it shares no mistake with the monitor.
 */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "x86_io.h"

#define PAGE	    4096UL
#define MiB	    (1024 * 1024UL)
#define BUFFER_SIZE (16 * PAGE)

#define APIC_BASE	0x01b
#define PMC0		0x4c1
#define EVTSEL0		0x186
#define MISC_ENABLE	0x1a0
#define CAPABILITIES	0x345
#define GLOBAL_STATUS	0x38e
#define GLOBAL_CTRL	0x38f
#define GLOBAL_OVF_CTRL 0x390
#define PEBS_ENABLE	0x3f1
#define DS_AREA		0x600
#define X2APIC_SVR	0x80f
#define X2APIC_LVTPC	0x834

#define LOADS_IN_RING_0 0x4281d0 /* MEM_INST_RETIRED.ALL_LOADS, enabled */
#define INTERRUPT	0x100000
#define OVF_BUFFER	(1UL << 62)
#define LVT_NMI		0x400
#define RELOAD		((1UL << 48) - 100003)

/* KVM needs each to get the host's counter of the same number, and hands those out from 0. */
#define PLAIN_COUNTER	0
#define PRECISE_COUNTER 1

#define RECORDS	 50
#define PATIENCE 20000000000UL /* TSC cycles */

/* Like Linux's cpu_entry_area: small pages at a high address. Each target is in its own 2 MiB. */
#define ALIAS	    0xfffffe0000000000UL
#define AREA	    ALIAS
#define BUFFER	    (ALIAS + 16 * PAGE)
#define NEXT_BUFFER (ALIAS + 48 * PAGE)
#define HOLE	    (ALIAS + 100 * PAGE)
#define FRAMES(n)   ((16 + 2 * (n)) * MiB)
#define NOT_RAM	    0xd0000000UL

/* NOLINTNEXTLINE(performance-no-int-to-ptr,bugprone-macro-parentheses) */
#define at(type, address) ((volatile type *)(address))

struct ds {
	uint64_t bts[4], base, index, maximum, threshold, reset[8];
};

struct record {
	uint64_t format, ip, counters, tsc;
};

struct frame {
	uint64_t rip, cs, rflags, rsp, ss;
};

static _Alignas(PAGE) uint64_t tops[2][512], pdpt[512], pd[512], pt[512];
static uint64_t idt[2 * 32];
static volatile struct ds *ds;
static volatile uint64_t good, bad, plain_overflows, faults, counters;

static void say(const char *key, uint64_t value)
{
	char digits[24], *first = &digits[sizeof(digits) - 1];

	*first = '\0';
	*--first = '\n';
	do
		*--first = (char)('0' + value % 10);
	while (value /= 10);
	put("=");
	put(key);
	put(" ");
	put(first);
}

static void ask(const char *request, const char *name)
{
	put(request);
	put(name);
	put("\n");
	while (!(in8(SERIAL + 5) & 1))
		;
	in8(SERIAL);
}

static void mark(const char *name)
{
	ask("@mark ", name);
}

static void switch_process(unsigned int process)
{
	__asm__ volatile("mov %0, %%cr3" : : "r"(tops[process]) : "memory");
}

static void map(uint64_t address, uint64_t frames, uint64_t size)
{
	for (uint64_t offset = 0; offset < size; offset += PAGE)
		pt[(address + offset) / PAGE % 512] = (frames + offset) | 0x63;
	switch_process(0);
}

/* Every record is to come from here. */
static __attribute__((noinline, section("spin_text"))) void spin(uint64_t records, uint64_t cycles)
{
	uint64_t end = __builtin_ia32_rdtsc() + cycles;

	while (good < records && __builtin_ia32_rdtsc() < end) {
		for (int i = 0; i < 100; i++)
			(void)bad;
	}
}

extern const char __start_spin_text[], __stop_spin_text[];

static void drain(void)
{
	for (uint64_t next = ds->base; next < ds->index; next += sizeof(struct record)) {
		volatile struct record *record = at(struct record, next);

		if (record->format >> 48 != sizeof(*record) || !record->tsc ||
		    !(record->counters & 1 << PRECISE_COUNTER))
			bad++;
		else if (record->ip >= (uintptr_t)__start_spin_text &&
			 record->ip < (uintptr_t)__stop_spin_text)
			good++;
	}
	ds->index = ds->base;
}

static __attribute__((no_caller_saved_registers)) void serve_pmi(void)
{
	uint64_t status;

	wrmsr(GLOBAL_CTRL, 0);
	status = rdmsr(GLOBAL_STATUS);
	wrmsr(GLOBAL_OVF_CTRL, status);
	if ((status & OVF_BUFFER) && ds)
		drain();
	if (status & 1 << PLAIN_COUNTER) {
		plain_overflows++;
		wrmsr(PMC0 + PLAIN_COUNTER, RELOAD);
	}
	wrmsr(X2APIC_LVTPC, LVT_NMI);
	wrmsr(GLOBAL_CTRL, counters);
}

static __attribute__((interrupt)) void on_nmi(struct frame *frame)
{
	serve_pmi();
}

/* WRMSR and RDPMC are both two bytes long. The compiler starts this with ENDBR64. */
static __attribute__((interrupt)) void on_gp(volatile struct frame *frame, uint64_t error_code)
{
	faults++;
	frame->rip += 2;
}

static void set_gate(size_t vector, uint64_t handler)
{
	idt[2 * vector] = (handler & 0xffff) | 0x10UL << 16 | 0x8eUL << 40 | handler >> 16 << 48;
}

static void set_up(void)
{
	const struct __attribute__((packed)) {
		uint16_t limit;
		void *base;
	} idtr = { sizeof(idt) - 1, idt };
	uint64_t cr3;

	out8(SERIAL + 4, 2); /* RTS: ready for answers */
	set_gate(2, (uintptr_t)on_nmi);
	set_gate(13, (uintptr_t)on_gp);
	__asm__ volatile("lidt %1; mov %%cr3, %0" : "=r"(cr3) : "m"(idtr) : "memory");
	for (int i = 0; i < 2; i++) {
		tops[i][0] = *at(uint64_t, cr3);
		tops[i][ALIAS >> 39 & 511] = (uintptr_t)pdpt | 0x23;
	}
	pdpt[0] = (uintptr_t)pd | 0x23;
	pd[0] = (uintptr_t)pt | 0x23;
	map(AREA, FRAMES(0), PAGE);
	map(BUFFER, FRAMES(1), BUFFER_SIZE);
	map(NEXT_BUFFER, FRAMES(2), BUFFER_SIZE);

	wrmsr(APIC_BASE, rdmsr(APIC_BASE) | 0xc00);
	wrmsr(X2APIC_SVR, 0x1ff);
	wrmsr(X2APIC_LVTPC, LVT_NMI);
	wrmsr(GLOBAL_CTRL, 0);
	wrmsr(EVTSEL0 + PLAIN_COUNTER, LOADS_IN_RING_0 | INTERRUPT);
	wrmsr(EVTSEL0 + PRECISE_COUNTER, LOADS_IN_RING_0);
}

static void describe(uint64_t area, uint64_t base, uint64_t maximum)
{
	ds = at(struct ds, area);
	ds->base = ds->index = base;
	ds->maximum = maximum;
	ds->threshold = base + sizeof(struct record);
	ds->reset[PRECISE_COUNTER] = RELOAD;
}

static void count(uint64_t records, uint64_t cycles)
{
	good = 0;
	wrmsr(PMC0 + PLAIN_COUNTER, RELOAD);
	wrmsr(PMC0 + PRECISE_COUNTER, RELOAD);
	wrmsr(GLOBAL_CTRL, counters = 1 << PLAIN_COUNTER | 1 << PRECISE_COUNTER);
	spin(records, cycles);
	wrmsr(GLOBAL_CTRL, counters = 0);
}

static void profile(const char *name, const char *records_key)
{
	wrmsr(PEBS_ENABLE, 1 << PRECISE_COUNTER);
	count(RECORDS, PATIENCE);
	say(records_key, good);
	mark(name);
	wrmsr(PEBS_ENABLE, 0);
}

static void behave(void)
{
	mark("before");
	describe(AREA, BUFFER, BUFFER + BUFFER_SIZE);
	wrmsr(DS_AREA, AREA);
	mark("described");
	profile("first", "records-first");
	say("plain-overflows", plain_overflows);

	for (unsigned int i = 0; i < 200; i++) {
		wrmsr(PEBS_ENABLE, 0);
		switch_process(i % 2);
		wrmsr(PEBS_ENABLE, 1 << PRECISE_COUNTER);
	}
	mark("switched");
	wrmsr(PEBS_ENABLE, 0);

	describe(AREA, NEXT_BUFFER, NEXT_BUFFER + BUFFER_SIZE);
	profile("moved", "records-moved");

	map(NEXT_BUFFER, FRAMES(3), BUFFER_SIZE);
	wrmsr(DS_AREA, AREA);
	profile("remapped", "records-remapped");
	say("in-new-pages", at(struct record, FRAMES(3))->tsc > at(struct record, FRAMES(2))->tsc);

	/* The pages of this area are not adjacent, and its index and maximum are in different ones.
	 */
	map(AREA + PAGE, FRAMES(4), PAGE);
	describe(AREA + PAGE - 48, BUFFER, BUFFER + BUFFER_SIZE);
	wrmsr(DS_AREA, (uintptr_t)ds);
	profile("straddling", "records-straddling");
}

static uint64_t rdpmc(uint32_t counter)
{
	uint32_t low = 0, high = 0;

	__asm__ volatile("rdpmc" : "+a"(low), "+d"(high) : "c"(counter) : "memory");
	return (uint64_t)high << 32 | low;
}

static void provoke_faults(void)
{
	wrmsr(PMC0 + PRECISE_COUNTER, 0x123456789abc);
	say("rdpmc", rdpmc(PRECISE_COUNTER));
	say("early-faults", faults);
	rdpmc(99);
	wrmsr(PEBS_ENABLE, 1UL << 40);
	wrmsr(DS_AREA, 1UL << 62);
	say("faults", faults);
	say("unchanged", rdmsr(PEBS_ENABLE) == 0 && rdmsr(DS_AREA) == (uintptr_t)ds);
}

/* Hardware would give the guest a page fault for these, so there the counters stay off. */
static void try_area(const char *name, uint64_t area, bool is_model)
{
	ds = NULL;
	wrmsr(DS_AREA, area);
	wrmsr(PEBS_ENABLE, 1 << PRECISE_COUNTER);
	for (uint64_t before = plain_overflows; is_model && plain_overflows < before + 2;)
		count(1, PATIENCE / 1000);
	mark(name);
	wrmsr(PEBS_ENABLE, 0);
}

static void try_buffer(const char *name, uint64_t base, uint64_t maximum, bool is_model)
{
	describe(AREA, base, maximum);
	try_area(name, AREA, is_model);
}

static void misbehave(bool is_model)
{
	try_area("area-unmapped", HOLE, is_model);
	try_area("area-mmio", NOT_RAM, is_model);
	try_area("area-half-mapped", BUFFER + BUFFER_SIZE - 48, is_model);
	try_area("area-wrapped", -48UL, is_model);
	try_buffer("buffer-unmapped", HOLE, HOLE + BUFFER_SIZE, is_model);
	try_buffer("buffer-mmio", NOT_RAM, NOT_RAM + BUFFER_SIZE, is_model);
	try_buffer("buffer-wrapped", -PAGE, BUFFER_SIZE, is_model);
	try_buffer("buffer-not-canonical", 1UL << 62, -1UL, is_model);
	try_buffer("buffer-huge", FRAMES(5), -1UL, is_model);

	describe(AREA, BUFFER, BUFFER + BUFFER_SIZE);
	profile("recovered", "records-recovered");
}

/* With "--append model", that word ends the command line. */
static bool ends_with_model(uint64_t boot_params)
{
	uint64_t end = *at(uint32_t, boot_params + 0x228);

	while (*at(char, end))
		end++;
	for (const char *word = "ledom "; *word; word++) {
		if (*at(char, --end) != *word)
			return false;
	}
	return true;
}

void _start(uint64_t unused, uint64_t boot_params);
void _start(uint64_t unused, uint64_t boot_params)
{
	bool is_model = ends_with_model(boot_params);

	set_up();
	say("format", rdmsr(CAPABILITIES) >> 8 & 15);
	say("unavailable", rdmsr(MISC_ENABLE) >> 12 & 1);
	say("unused-selector", rdmsr(EVTSEL0 + 2));
	behave();
	provoke_faults();
	misbehave(is_model);
	say("bad-records", bad);
	ask("@unpinned ", "idle");
	out8(SLEEP, SLEEP_OFF);
}
