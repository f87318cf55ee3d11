// SPDX-License-Identifier: Apache-2.0
/*
 * A guest's lists of tasks, as vmm tasks walks them.
 *
 * The input is where the members of a task are, and then the kernel's memory. Each byte of that
 * stands for a word, which is a small number or a pointer to another word.
 */
#include "fuzz.h"
#include "vmm/profiler/linux/task_list.h"

#define BASE	  UINT64_C(0xffff800000000000)
#define NR_WORDS  192
#define MAX_READS 10000

struct guest {
	uint64_t words[NR_WORDS];
	unsigned int nr_reads;
};

static bool translate(void *opaque, struct paging paging, uint64_t address, uint64_t *physical)
{
	*physical = address - BASE;
	return true;
}

static bool read_ram(void *opaque, uint64_t physical, void *to, size_t size)
{
	struct guest *guest = opaque;

	fuzz_require(++guest->nr_reads < MAX_READS);
	if (physical > sizeof(guest->words) || size > sizeof(guest->words) - physical)
		return false;
	memcpy(to, (const uint8_t *)guest->words + physical, size);
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct fuzz_input input = { data, size };
	struct guest guest = { 0 };
	struct linux_view view = { { translate, read_ram, &guest } };
	struct task_layout layout = { BASE };
	uint32_t *const offsets[] = { &layout.thread_head, &layout.processes, &layout.signal,
				      &layout.threads,	   &layout.parent,    &layout.state,
				      &layout.exit_state,  &layout.saved_sp,  &layout.saved_pc };
	struct table tasks = { 0 };

	view.layout.machine = fuzz_bool(&input) ? EM_X86_64 : EM_AARCH64;
	for (size_t i = 0; i < ARRAY_SIZE(offsets); i++)
		*offsets[i] = fuzz_u8(&input) * (uint32_t)sizeof(uint64_t);
	for (size_t i = 0; i < NR_WORDS; i++) {
		uint64_t byte = fuzz_u8(&input);

		guest.words[i] = byte < NR_WORDS ? BASE + byte * sizeof(uint64_t) : byte - NR_WORDS;
	}

	linux_list_tasks(&view, &layout, &tasks);
	fuzz_require(tasks.count <= NR_WORDS);
	for (uint32_t i = 0; i < tasks.count; i++) {
		uint64_t task = load_le(table_key(&tasks, i), sizeof(task));

		fuzz_require(strchr("RSDITtPZX", linux_task_state(&view, &layout, task)));
		linux_parent_pid(&view, &layout, task);
		linux_saved_registers(&view, &layout, task);
	}
	table_clear(&tasks);
	return 0;
}
