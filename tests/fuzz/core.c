// SPDX-License-Identifier: Apache-2.0
/*
 * A guest's page tables and its VMCOREINFO, as a dump reads them.
 *
 * The input is a vCPU's registers of translation, and then pieces of its memory. Each mapping that
 * is listed must be what a lookup of its addresses finds.
 */
#include "fuzz.h"
#include "vmm/debug/address_space.h"
#include "vmm/debug/vmcoreinfo.h"

#define RAM_SIZE     (64 * KiB)
#define MAX_MAPPINGS 8

static void check_mapping(const struct cpu_mmu *mmu, const struct mapping *mapping)
{
	uint64_t first, last;

	fuzz_require(mapping->size && guest_memory_at(mmu->memory, mapping->gpa, mapping->size));
	fuzz_require(address_space_translate(mmu, mapping->address, &first) &&
		     address_space_translate(mmu, mapping->address + mapping->size - 1, &last));
	fuzz_require(first == mapping->gpa && last == mapping->gpa + mapping->size - 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_free uint8_t *ram = calloc(1, RAM_SIZE);
	const struct guest_memory memory = { { { 0, RAM_SIZE, ram } }, 1, RAM_SIZE, .fd = -1 };
	struct fuzz_input input = { data, size };
	struct cpu_mmu mmu = { &memory };
	static struct vmcoreinfo info;
	struct mappings mappings;
	struct error err;

	fuzz_require(ram);
	fuzz_fill(&input, mmu.controls, sizeof(mmu.controls));
	fuzz_fill(&input, mmu.roots, sizeof(mmu.roots));
	mmu.vectors = fuzz_u64(&input);
	while (input.size) {
		size_t at = fuzz_u16(&input), length = fuzz_u8(&input);

		fuzz_fill(&input, ram + at, min_u64(length, RAM_SIZE - at));
	}

	fuzz_require(address_space_list(&mmu, 0, MAX_MAPPINGS, &mappings, &err) == 0);
	fuzz_require(mappings.count <= MAX_MAPPINGS);
	for (const struct mapping *at = mappings.list; at < mappings.list + mappings.count; at++) {
		check_mapping(&mmu, at);
		fuzz_require(at == mappings.list || at[-1].address + at[-1].size <= at->address);
	}
	free(mappings.list);

	if (vmcoreinfo_find(&info, &mmu, &(struct file_part){ -1 })) {
		fuzz_require(strlen(info.text) <= info.size && info.size <= VMCOREINFO_MAX_SIZE);
		vmcoreinfo_place(&info, &(struct kernel_place){ 0 });
	}
	return 0;
}
