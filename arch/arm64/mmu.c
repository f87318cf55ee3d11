// SPDX-License-Identifier: Apache-2.0
/*
 * Chapter D8 of the Arm ARM. Permissions, the access flag and the contiguous hint are left to the
 * hardware: they decide whether it may write, not where.
 */
#include "arch/arm64/mmu.h"

#define SCTLR_M	 BIT(0)
#define SCTLR_EE BIT(25)

/* The fields for TTBR1 are those for TTBR0, moved up by 16 bits. */
#define TCR_TxSZ GENMASK(5, 0)
#define TCR_EPDx BIT(7)
#define TCR_TGx	 GENMASK(15, 14)
#define TCR_IPS	 GENMASK(34, 32)
#define TCR_TBI0 BIT(37)
#define TCR_TBI1 BIT(38)
#define TCR_DS	 BIT(59)

#define IPS_52_BITS 6

#define DESC_VALID BIT(0)
#define DESC_TABLE BIT(1) /* at level 3, a page */

enum {
	TABLE_BIG_ENDIAN = 1,
	TABLE_LPA = 2,	/* 64 KiB granule: address bits 51:48 are in bits 15:12 */
	TABLE_LPA2 = 4, /* other granules: bits 49:48 are in place, and 51:50 in bits 9:8 */
};

int arm64_level(const struct page_table *table, unsigned int shift)
{
	/* Beyond the tables is a fault at level 0, whichever level they start at. */
	if (shift >= table->va_bits)
		return 0;
	return 3 - (int)((shift - table->page_shift) / (table->page_shift - 3U));
}

static int first_block_level(const struct page_table *table)
{
	/* With 64 KiB it is FEAT_LPA that counts, enabled or not. Assume it: hardware checks. */
	if (table->page_shift == 16)
		return 1;
	return (table->page_shift == 12 ? 1 : 2) - !!(table->flags & TABLE_LPA2);
}

static struct descriptor decode(const struct page_table *table, uint64_t raw, unsigned int shift)
{
	struct descriptor entry = { DESCRIPTOR_LEAF, 0 };
	int level = arm64_level(table, shift);

	if (table->flags & TABLE_BIG_ENDIAN)
		raw = __builtin_bswap64(raw);
	if (!(raw & DESC_VALID) ||
	    (!(raw & DESC_TABLE) && (level == 3 || level < first_block_level(table))))
		return (struct descriptor){ DESCRIPTOR_INVALID, 0 };
	if ((raw & DESC_TABLE) && level < 3) {
		entry.kind = DESCRIPTOR_TABLE;
		shift = table->page_shift;
	}

	entry.address = raw & GENMASK(47, shift);
	if (table->flags & TABLE_LPA)
		entry.address |= FIELD_GET(GENMASK(15, 12), raw) << 48;
	if (table->flags & TABLE_LPA2)
		entry.address |= (raw & GENMASK(49, 48)) | FIELD_GET(GENMASK(9, 8), raw) << 50;
	return entry;
}

/* Leaves out the ASID and CnP, and aligns to the size of the top table. */
static uint64_t root_address(const struct page_table *table, uint64_t ttbr)
{
	unsigned int bits_per_level = table->page_shift - 3U;
	unsigned int top_bits = (table->va_bits - table->page_shift - 1U) % bits_per_level + 1;
	uint64_t root = ttbr & GENMASK(47, top_bits + 3);

	if (table->flags & (TABLE_LPA | TABLE_LPA2))
		root = (root & GENMASK(47, 6)) | FIELD_GET(GENMASK(5, 2), ttbr) << 48;
	return root;
}

bool arm64_page_table(const struct arm64_mmu *mmu, uint64_t address, struct page_table *table)
{
	/* TG0 and TG1 are encoded differently. The reserved value is taken as 4 KiB. */
	static const uint8_t page_shifts[2][4] = { { 12, 16, 14, 12 }, { 12, 14, 12, 16 } };
	bool upper = address & BIT(55);
	uint64_t tcr = mmu->tcr >> (upper ? 16 : 0);
	unsigned int top = mmu->tcr & (upper ? TCR_TBI1 : TCR_TBI0) ? 55 : 63;
	uint64_t max_bits = 48, unused;

	if (!(mmu->sctlr & SCTLR_M)) {
		*table = (struct page_table){ .page_shift = 12, .va_bits = 52 };
		return !(address & GENMASK(top, 52));
	}

	*table = (struct page_table){
		.decode = decode,
		.page_shift = page_shifts[upper][FIELD_GET(TCR_TGx, tcr)],
		.flags = mmu->sctlr & SCTLR_EE ? TABLE_BIG_ENDIAN : 0,
	};
	if (table->page_shift == 16) {
		max_bits = 52;
		if (FIELD_GET(TCR_IPS, mmu->tcr) >= IPS_52_BITS)
			table->flags |= TABLE_LPA;
	} else if (mmu->tcr & TCR_DS) {
		max_bits = 52;
		table->flags |= TABLE_LPA2;
	}
	/* A CPU either faults on a TxSZ that is out of range, or clamps it like this. */
	table->va_bits = (uint8_t)min_u64(64 - FIELD_GET(TCR_TxSZ, tcr), max_bits);
	table->va_bits = (uint8_t)max_u64(table->va_bits, max_u64(16, table->page_shift + 1U));
	table->root = root_address(table, upper ? mmu->ttbr1 : mmu->ttbr0);

	unused = GENMASK(top, table->va_bits);
	return !(tcr & TCR_EPDx) && (address & unused) == (upper ? unused : 0);
}
