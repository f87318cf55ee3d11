// SPDX-License-Identifier: Apache-2.0
/*
 * Section 4.5 of the Intel SDM, volume 3. Permissions and reserved bits are left to the hardware:
 * they decide whether it may write, not where.
 */
#include "arch/x86/mmu.h"

#define CR0_PG	 BIT(31)
#define CR4_LA57 BIT(12)
#define EFER_LMA BIT(10)

#define ENTRY_P	 BIT(0)
#define ENTRY_PS BIT(7) /* in a PTE, this is PAT */

#define BITS_PER_LEVEL	   9
#define LARGEST_PAGE_SHIFT 30
#define TOP_ADDRESS_BIT	   51

static struct descriptor decode(const struct page_table *table, uint64_t raw, unsigned int shift)
{
	bool is_leaf = shift == X86_PAGE_SHIFT || (raw & ENTRY_PS);

	if (!(raw & ENTRY_P) || (is_leaf && shift > LARGEST_PAGE_SHIFT))
		return (struct descriptor){ DESCRIPTOR_INVALID, 0 };
	if (is_leaf)
		return (struct descriptor){ DESCRIPTOR_LEAF,
					    raw & GENMASK(TOP_ADDRESS_BIT, shift) };
	return (struct descriptor){ DESCRIPTOR_TABLE,
				    raw & GENMASK(TOP_ADDRESS_BIT, X86_PAGE_SHIFT) };
}

bool x86_is_canonical(uint64_t address, unsigned int va_bits)
{
	uint64_t high = GENMASK(63, va_bits - 1);

	return !(address & high) || (address & high) == high;
}

bool x86_page_table(const struct x86_mmu *mmu, uint64_t address, struct page_table *table)
{
	unsigned int va_bits = mmu->cr4 & CR4_LA57 ? 57 : 48, shift = va_bits - BITS_PER_LEVEL;
	/* The rest of CR3 is the PCID, or flags. */
	uint64_t top = mmu->cr3 & GENMASK(TOP_ADDRESS_BIT, X86_PAGE_SHIFT), raw;
	uint64_t index = FIELD_GET(GENMASK(va_bits - 1, shift), address);
	struct descriptor entry;

	*table = (struct page_table){ .page_shift = X86_PAGE_SHIFT, .va_bits = 32 };
	if (!(mmu->cr0 & CR0_PG))
		return address <= UINT32_MAX;
	if (!(mmu->efer & EFER_LMA) || !x86_is_canonical(address, va_bits) ||
	    guest_memory_read(mmu->memory, top + index * sizeof(raw), &raw, sizeof(raw)) < 0)
		return false;

	entry = decode(table, raw, shift);
	table->decode = decode;
	table->root = entry.address;
	table->va_bits = (uint8_t)shift;
	return entry.kind == DESCRIPTOR_TABLE;
}
