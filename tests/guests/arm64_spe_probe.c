// SPDX-License-Identifier: Apache-2.0
/*
 * Runs at EL2 on the bare emulated machine, and checks the rules of the SPE model that a hypervisor
 * relies on and perf cannot reach. Prints a line for each, starting with "ok" or "not ok".
 *
 * It first reads one character from the UART. '.' runs the checks, and '!' the same for a CPU with
 * errata. A letter makes one of the mistakes in make_mistake(), which should end the emulation.
 */
#include <stdbool.h>
#include <stdint.h>

#define BIT(n)	    (UINT64_C(1) << (n))
#define AT(address) ((volatile uint64_t *)(address))

#define set(name, value) \
	__asm__ volatile("msr " name ", %0; isb" ::"r"((uint64_t)(value)) : "memory")
#define get(name)                                                           \
	({                                                                  \
		uint64_t value_;                                            \
		__asm__ volatile("mrs %0, " name : "=r"(value_)::"memory"); \
		value_;                                                     \
	})

#define PSB_CSYNC "hint #17"

#define PMSCR_EL1 "s3_0_c9_c9_0"
#define PMSCR_EL2 "s3_4_c9_c9_0"
#define PMSICR	  "s3_0_c9_c9_2"
#define PMSIRR	  "s3_0_c9_c9_3"
#define PMSFCR	  "s3_0_c9_c9_4"
#define PMBLIMITR "s3_0_c9_c10_0"
#define PMBPTR	  "s3_0_c9_c10_1"
#define PMBSR	  "s3_0_c9_c10_3"
#define PMBIDR	  "s3_0_c9_c10_7"

#define E2PB_EL2      0
#define E2PB_EL1_TRAP (2 << 12)
#define E2PB_EL1      (3 << 12)
#define TPMS	      BIT(14)
#define PMBIDR_P      BIT(4)
#define PMBSR_COLL    BIT(16)
#define PMBSR_S	      BIT(17)
#define PMSFCR_LOADS  (BIT(1) | BIT(17))
#define HCR_VM	      BIT(0)
#define PMBSR_DL      BIT(19)
#define PMSCR_E0SPE   1
#define PMSCR_E1SPE   2
#define LIMIT_ENABLE  1
#define ESR_EC_SYSREG 0x18

#define UART	      0x09000000
#define UART_FR	      (UART + 0x18)
#define UART_FR_RXFE  BIT(4)
#define GICR_ISPENDR0 0x080b0200
#define PAGE	      UINT64_C(4096)
#define TABLE(n)      (0x40600000 + (n)*PAGE)
#define BUFFER_VA     UINT64_C(0x80000000)
#define BUFFER_IPA    UINT64_C(0xc0000000)
#define BUFFER_PA     UINT64_C(0x40800000)
#define BUFFER_PAGES  256
#define RECORD	      64
#define BUFFER_LIMIT  ((BUFFER_VA + BUFFER_PAGES * PAGE) | LIMIT_ENABLE)

enum {
	S1_L1,
	S1_L2,
	S1_L3,
	S2_L1,
	S2_L2,
	S2_L3
};

/* at_el1() runs one of the routines below until it traps or calls HVC, and returns ESR_EL2. */
__asm__(".globl _start, at_el1, spin, sweep, read_pmscr, read_pmbptr, copy_pmbidr\n"
	"_start: mov x0, #0x40400000; mov sp, x0; adr x0, vectors; msr vbar_el2, x0; bl probe\n"
	"	mov x0, #8; movk x0, #0x8400, lsl 16; smc #0\n"
	"at_el1: msr elr_el2, x0; mov x0, #0x3c5; msr spsr_el2, x0; eret\n"
	"spin: mov x3, #0x30000\n"
	"1:	subs x3, x3, #1; b.ne 1b; hvc #0\n"
	/* Loads 2^19 lines, going round the first x1 bytes of an array. */
	"sweep: mov x2, #0x42000000; mov x3, #0x2000000; sub x1, x1, #1\n"
	"1:	and x4, x3, x1; ldr x4, [x2, x4]; subs x3, x3, #64; b.ne 1b; hvc #0\n"
	"read_pmscr: mrs x3, " PMSCR_EL1 "; hvc #0\n"
	"read_pmbptr: mrs x3, " PMBPTR "; hvc #0\n"
	"copy_pmbidr: mrs x3, " PMBIDR "; msr tpidr_el1, x3; hvc #0\n"
	".balign 2048\n"
	"vectors: .rept 16; .balign 128; mrs x0, esr_el2; ret; .endr\n");

extern const char spin[], sweep[], read_pmscr[], read_pmbptr[], copy_pmbidr[];
uint64_t at_el1(const char *routine, uint64_t argument);
void probe(void);

static void print(const char *text)
{
	while (*text)
		*(volatile char *)AT(UART) = *text++;
}

static char read_character(void)
{
	while (*(volatile uint32_t *)AT(UART_FR) & UART_FR_RXFE)
		continue;
	return *(volatile char *)AT(UART);
}

static void check(const char *rule, bool holds)
{
	print(holds ? "ok " : "not ok ");
	print(rule);
	print("\n");
}

/* The buffer, and the last table of stage 1, each have a stage 2 page that can be taken away. */
static void build_tables(void)
{
	const uint64_t s1_page = 0x403, s2_page = 0x4ff, block = ~UINT64_C(2), table = 3;

	AT(TABLE(S1_L1))[1] = (0x40000000 | s1_page) & block;
	AT(TABLE(S1_L1))[2] = TABLE(S1_L2) | table;
	AT(TABLE(S1_L2))[0] = (BUFFER_IPA + BUFFER_PAGES * PAGE) | table;
	AT(TABLE(S2_L1))[1] = (0x40000000 | s2_page) & block;
	AT(TABLE(S2_L1))[3] = TABLE(S2_L2) | table;
	AT(TABLE(S2_L2))[0] = TABLE(S2_L3) | table;
	AT(TABLE(S2_L3))[BUFFER_PAGES] = TABLE(S1_L3) | s2_page;
	for (unsigned int i = 0; i < BUFFER_PAGES; i++) {
		AT(TABLE(S1_L3))[i] = (BUFFER_IPA + i * PAGE) | s1_page;
		AT(TABLE(S2_L3))[i] = (BUFFER_PA + i * PAGE) | s2_page;
	}

	/* 39-bit spaces of 4 KiB pages, with the top byte ignored at stage 1 */
	set("mair_el1", 0xff);
	set("tcr_el1", 25 | BIT(23) | BIT(33) | BIT(37));
	set("ttbr0_el1", TABLE(S1_L1));
	set("sctlr_el1", 0x30d50805);
	set("vtcr_el2", 25 | BIT(6) | BIT(17) | BIT(31));
	set("vttbr_el2", TABLE(S2_L1));
	set("hcr_el2", BIT(31) | HCR_VM);
}

static bool traps(uint64_t mdcr, const char *routine)
{
	set("mdcr_el2", mdcr);
	return at_el1(routine, 0) >> 26 == ESR_EC_SYSREG;
}

static bool el1_may_program(uint64_t mdcr)
{
	return !traps(mdcr, copy_pmbidr) && !(get("tpidr_el1") & PMBIDR_P);
}

static void check_reset(void)
{
	check("the buffer is disabled at reset", !(get(PMBLIMITR) & LIMIT_ENABLE));
	check("the other registers do not reset to zero",
	      (get(PMSCR_EL1) & PMSCR_E1SPE) && (get(PMSCR_EL2) & PMSCR_E1SPE) &&
		      (get(PMBSR) & PMBSR_S) && get(PMBPTR) && get(PMSICR) && get(PMSFCR));
}

static void check_traps(void)
{
	check("buffer registers trap when EL2 owns them", traps(E2PB_EL2, read_pmbptr));
	check("buffer registers trap on request", traps(E2PB_EL1_TRAP, read_pmbptr));
	check("buffer registers need not trap", !traps(E2PB_EL1, read_pmbptr));
	check("sampling registers trap by TPMS", traps(E2PB_EL1 | TPMS, read_pmscr));
	check("sampling registers need not trap", !traps(E2PB_EL2, read_pmscr));
	check("PMBIDR.P tells the owner",
	      el1_may_program(E2PB_EL1_TRAP) && !el1_may_program(E2PB_EL2));
}

static void drain(void)
{
	__asm__ volatile(PSB_CSYNC "; dsb nsh; isb" ::: "memory");
}

static void enable(uint64_t pointer, uint64_t limit)
{
	__asm__ volatile("dsb sy; tlbi alle1; dsb sy" ::: "memory");
	set(PMBLIMITR, 0);
	set(PMBPTR, pointer);
	set(PMBSR, 0);
	set(PMSICR, 0);
	set(PMBLIMITR, limit);
}

/* Profile a loop at EL1, and return PMBSR. */
static uint64_t profile(uint64_t pointer, uint64_t limit)
{
	enable(pointer, limit);
	at_el1(spin, 0);
	drain();
	return get(PMBSR);
}

static bool interrupt_is_pending(void)
{
	return *(volatile uint32_t *)AT(GICR_ISPENDR0) & BIT(21);
}

static void check_sampling(void)
{
	const uint64_t tag = UINT64_C(0x5a) << 56;

	check("records go through both stages",
	      !profile(BUFFER_VA, BUFFER_LIMIT) && (*AT(BUFFER_PA) & 0xff) == 0xb0);
	check("the top byte is ignored",
	      !profile(BUFFER_VA | tag, BUFFER_LIMIT | tag) && get(PMBPTR) > (BUFFER_VA | tag));
	check("a full buffer stops after a whole record",
	      profile(BUFFER_VA, (BUFFER_VA + PAGE) | LIMIT_ENABLE) == 0x20001 &&
		      BUFFER_VA + PAGE - get(PMBPTR) < RECORD);
	check("S raises the interrupt", interrupt_is_pending());
	set(PMBLIMITR, 0);
	set(PMBSR, 0);
	check("clearing S lowers it", !interrupt_is_pending());

	set(PMSCR_EL1, PMSCR_E0SPE);
	check("EL1 is not sampled without E1SPE, nor EL2 above the owner",
	      !profile(BUFFER_VA, BUFFER_LIMIT) && get(PMBPTR) == BUFFER_VA);
	set(PMSCR_EL1, PMSCR_E1SPE);

	set(PMSCR_EL2, 0);
	set("mdcr_el2", E2PB_EL2);
	check("EL2's buffer is at EL2's addresses",
	      !profile(BUFFER_PA, (BUFFER_PA + BUFFER_PAGES * PAGE) | LIMIT_ENABLE) &&
		      get(PMBPTR) > BUFFER_PA);
	set("mdcr_el2", E2PB_EL1);
}

static void check_late_records(void)
{
	uint64_t early;

	enable(BUFFER_VA, BUFFER_LIMIT);
	at_el1(spin, 0);
	early = get(PMBPTR);
	check("newer records push older ones out", early > BUFFER_VA);
	__asm__ volatile("dsb sy; " PSB_CSYNC "; dmb sy; dsb st; dsb ld; isb" ::: "memory");
	check("the last ones wait for PSB CSYNC and then a full DSB", get(PMBPTR) == early);
	__asm__ volatile("dsb nsh; isb" ::: "memory");
	check("that writes them", get(PMBPTR) > early);

	enable(BUFFER_VA, BUFFER_LIMIT);
	at_el1(spin, 0);
	AT(TABLE(S2_L1))[3] ^= BIT(0);
	__asm__ volatile("dsb sy; tlbi alle1; dsb sy" ::: "memory");
	early = get(PMBSR);
	drain();
	check("a late record meets the tables as they are by then",
	      !early && get(PMBSR) == 0x94020005);
	AT(TABLE(S2_L1))[3] ^= BIT(0);
}

/* Profile loads from @size bytes, and return PMBSR. */
static uint64_t profile_loads(uint64_t size, uint64_t interval)
{
	set(PMSFCR, PMSFCR_LOADS);
	set(PMSIRR, interval);
	enable(BUFFER_VA, BUFFER_LIMIT);
	at_el1(sweep, size);
	drain();
	set(PMSFCR, 0);
	set(PMSIRR, 256);
	return get(PMBSR);
}

static void check_collisions(void)
{
	check("a load from DRAM collides with the next sample",
	      profile_loads(32 << 20, 256) == PMBSR_COLL);
	check("it does not at a longer interval", !profile_loads(32 << 20, 1024));
}

/* Reads fields at the offsets that they have in a padded record. */
static void check_caches(void)
{
	static const struct {
		const char *rule;
		uint64_t size;
		uint8_t source;
		uint16_t misses;
	} levels[] = {
		{ "16 KiB come from L1", 16 << 10, 0x0, 0 },
		{ "256 KiB come from L2, and later", 256 << 10, 0x8, BIT(3) },
		{ "2 MiB come from the system cache, and later", 2 << 20, 0xb, BIT(3) },
		{ "32 MiB come from DRAM, and later", 32 << 20, 0xe, BIT(3) | BIT(9) },
	};
	unsigned int previous = 0;

	for (unsigned int i = 0; i < sizeof(levels) / sizeof(levels[0]); i++) {
		const volatile uint8_t *last;
		unsigned int events, latency;

		profile_loads(levels[i].size, 1024);
		last = (const volatile uint8_t *)AT(get(PMBPTR) - BUFFER_VA + BUFFER_PA - RECORD);
		events = last[22] | last[23] << 8;
		latency = last[28] | last[29] << 8;
		check(levels[i].rule, last[52] == levels[i].source && latency > previous &&
					      (events & (BIT(3) | BIT(9))) == levels[i].misses);
		previous = latency;
	}
}

static bool records_are_padded(void)
{
	return get(PMBIDR) & 0xf;
}

static void check_faults(bool errata)
{
	static const struct {
		const char *rule;
		unsigned int table;
		uint64_t flip, pmbsr;
		const char *with_errata;
	} cases[] = {
		{ "a stage 2 translation fault", S2_L3, BIT(0), 0x94020007 },
		{ "a stage 2 permission fault", S2_L3, BIT(7), 0x9402000f,
		  "a write through a read-only stage 2 entry" },
		{ "a stage 2 access flag fault", S2_L3, BIT(10), 0x9402000b },
		{ "a stage 1 translation fault", S1_L3, BIT(0), 0x90020007 },
		{ "a stage 1 permission fault", S1_L3, BIT(7), 0x9002000f,
		  "a write through a read-only stage 1 entry" },
		{ "a stage 1 access flag fault", S1_L3, BIT(10), 0x9002000b },
	};
	/* Unpadded, the first record straddles the first two pages, and a fault tears it. */
	bool padded = records_are_padded();
	uint64_t start = BUFFER_VA + PAGE - (padded ? RECORD : 5);

	for (unsigned int i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		uint64_t pmbsr;
		bool written;

		*AT(BUFFER_PA + PAGE) = 0;
		AT(TABLE(cases[i].table))[1] ^= cases[i].flip;
		pmbsr = profile(start, BUFFER_LIMIT);
		AT(TABLE(cases[i].table))[1] ^= cases[i].flip;
		written = *AT(BUFFER_PA + PAGE);

		if (errata && cases[i].with_errata)
			check(cases[i].with_errata, !pmbsr && written);
		else
			check(cases[i].rule, pmbsr == (cases[i].pmbsr | (padded ? 0 : PMBSR_DL)) &&
						     get(PMBPTR) == BUFFER_VA + PAGE && !written);
	}
	AT(TABLE(S2_L3))[BUFFER_PAGES] = 0;
	check("a stage 2 fault on the stage 1 walk",
	      profile(BUFFER_VA, BUFFER_LIMIT) == 0x94020007);
}

/* A capital letter drains first, which makes the same change harmless. */
static void make_mistake(char letter)
{
	const uint64_t end = BUFFER_LIMIT & ~LIMIT_ENABLE;

	enable(BUFFER_VA, BUFFER_LIMIT);
	at_el1(spin, 0);
	if (letter < 'a')
		drain();

	switch (letter | ('a' - 'A')) {
	case 'o':
		set("mdcr_el2", E2PB_EL2);
		break;
	case 'v':
		set("vttbr_el2", TABLE(S2_L1) | BIT(48));
		break;
	case 'h':
		set("hcr_el2", get("hcr_el2") & ~HCR_VM);
		break;
	case 'p':
		set(PMBPTR, BUFFER_VA);
		break;
	case 'l':
		set(PMBLIMITR, 0);
		break;
	case 'e': /* Enable at the limit. */
		enable(end, BUFFER_LIMIT);
		break;
	case 'b': /* Move the pointer beyond the limit. */
		set(PMBPTR, end + PAGE);
		break;
	case 'r': /* Restart a buffer that has filled. */
		profile(end - PAGE, BUFFER_LIMIT);
		set(PMBSR, 0);
		break;
	default:
		check("the mistake is known", false);
	}
}

static void set_up_sampling(void)
{
	set("mdcr_el2", E2PB_EL1);
	set(PMSFCR, 0);
	set(PMSIRR, 256);
	set(PMSCR_EL1, PMSCR_E1SPE);
	set(PMSCR_EL2, PMSCR_E1SPE);
}

static void check_all(bool errata)
{
	check_reset();
	check_traps();
	set_up_sampling();
	check_sampling();
	check_late_records();
	check_collisions();
	if (records_are_padded())
		check_caches();
	check_faults(errata);
}

void probe(void)
{
	char choice = read_character();

	build_tables();
	if (choice == '.' || choice == '!') {
		check_all(choice == '!');
	} else {
		set_up_sampling();
		make_mistake(choice);
	}
	print("done\n");
}
