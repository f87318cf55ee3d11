// SPDX-License-Identifier: Apache-2.0
/*
 * Chapter D8 of the Arm ARM, for a CPU with LPA, LPA2, LVA and small tables. Where the
 * architecture leaves a choice, this CPU clamps TxSZ and takes a reserved granule as 4 KiB.
 */
#include "reference.h"

struct regime {
	unsigned int granule, stride, input_bits;
	bool lpa, lpa2;
};

static unsigned int granule_of(uint64_t tcr, bool upper)
{
	uint64_t tg0 = bits(tcr, 15, 14), tg1 = bits(tcr, 31, 30);

	if (upper ? tg1 == 3 : tg0 == 1)
		return 16;
	return (upper ? tg1 == 1 : tg0 == 2) ? 14 : 12;
}

static struct regime regime_of(uint64_t tcr, bool upper)
{
	struct regime regime = { .granule = granule_of(tcr, upper) };
	uint64_t txsz = upper ? bits(tcr, 21, 16) : bits(tcr, 5, 0);

	regime.stride = regime.granule - 3;
	regime.lpa = regime.granule == 16 && bits(tcr, 34, 32) >= 6;
	regime.lpa2 = regime.granule != 16 && bits(tcr, 59, 59);
	txsz = max_u64(txsz, regime.granule == 16 || regime.lpa2 ? 12 : 16);
	txsz = min_u64(txsz, regime.granule == 16 ? 47 : 48);
	regime.input_bits = 64 - (unsigned int)txsz;
	return regime;
}

/* The lowest address bit that @level resolves */
static unsigned int low_bit(struct regime regime, int level)
{
	return regime.granule + (unsigned int)(3 - level) * regime.stride;
}

static bool has_blocks(struct regime regime, int level)
{
	if (regime.granule == 12)
		return level == 2 || level == 1 || (level == 0 && regime.lpa2);
	return level == 2 || (level == 1 && (regime.granule == 16 || regime.lpa2));
}

static uint64_t address_in(struct regime regime, uint64_t descriptor, unsigned int low)
{
	if (regime.lpa2)
		return bits(descriptor, 9, 8) << 50 | bits(descriptor, 49, low) << low;
	return (regime.lpa ? bits(descriptor, 15, 12) << 48 : 0) | bits(descriptor, 47, low) << low;
}

static uint64_t first_table(struct regime regime, uint64_t ttbr, int level)
{
	unsigned int low = regime.input_bits - low_bit(regime, level) + 3;

	if (!regime.lpa && !regime.lpa2)
		return bits(ttbr, 47, low) << low;
	low = low < 6 ? 6 : low;
	return bits(ttbr, 5, 2) << 48 | bits(ttbr, 47, low) << low;
}

struct translation reference_arm64(const struct guest_memory *memory, const struct arm64_mmu *mmu,
				   uint64_t va)
{
	struct translation result = { .result = TRANSLATION_FAULT };
	bool upper = bits(va, 55, 55);
	unsigned int top = (upper ? bits(mmu->tcr, 38, 38) : bits(mmu->tcr, 37, 37)) ? 55 : 63;
	struct regime regime = regime_of(mmu->tcr, upper);
	unsigned int high = regime.input_bits - 1;
	uint64_t table, descriptor;
	int level = 3;

	if (!bits(mmu->sctlr, 0, 0))
		return bits(va, top, 52) ? result :
					   reference_arrive(result, memory, bits(va, 51, 0));
	if (bits(upper ? ~va : va, top, regime.input_bits) ||
	    (upper ? bits(mmu->tcr, 23, 23) : bits(mmu->tcr, 7, 7)))
		return result;

	result.big_endian = bits(mmu->sctlr, 25, 25);
	while (low_bit(regime, level - 1) <= high)
		level--;
	table = first_table(regime, upper ? mmu->ttbr1 : mmu->ttbr0, level);
	for (;; level++) {
		unsigned int low = low_bit(regime, level);
		struct lookup lookup = { table + 8 * bits(va, high, low), low };
		uint64_t type;

		result.level = level;
		if (!reference_lookup(&result, memory, lookup, &descriptor))
			return result;
		type = bits(descriptor, 1, 0);
		if ((type == 3 && level == 3) || (type == 1 && has_blocks(regime, level)))
			return reference_arrive(result, memory,
						address_in(regime, descriptor, low) |
							bits(va, low - 1, 0));
		if (type != 3)
			return result;
		table = address_in(regime, descriptor, regime.granule);
		high = low - 1;
	}
}
