// SPDX-License-Identifier: Apache-2.0
/* A guest's Linux with any changes to its memory, the layout of an analyzer, and a VM's records. */
#include "../unit/fake_linux.h"
#include "fuzz.h"

#define MAX_READS (1 << 21) /* for one sample */

enum step {
	SAMPLE,
	SET_BYTE,
	SET_WORD,
	SET_POINTER,
	SET_REGISTER,
	SET_LAYOUT,
	POINT,
	RECORDS,
	NR_STEPS
};

static struct fake_linux sound, fake;

/* All that is not a page of stack or code is near the end. */
static size_t draw_place(struct fuzz_input *input)
{
	return fake.used - 8 - fuzz_u16(input) % (fake.used - 8);
}

static void change(struct fuzz_input *input, enum step step)
{
	size_t at = draw_place(input);

	if (step == SET_BYTE)
		fake.ram[at] = fuzz_u8(input);
	else if (step == SET_WORD)
		store_le(fake.ram + align_down(at, 8), 8, fuzz_u64(input));
	else
		store_le(fake.ram + align_down(at, 8), 8, FAKE_BASE + draw_place(input));
}

/* The search of 96 MiB that comes before this would be all that a run had time for. */
static void survey(struct linux_kernel *kernel, uint64_t machine)
{
	struct kernel_hint hint = fake_hint();

	if (symtab_read_kallsyms(&kernel->symtab, fake.ram + (fake.kallsyms - FAKE_BASE),
				 fake.kallsyms_size, fake.kallsyms))
		return;
	kernel->state = LINUX_BOOTING;
	kernel->image_offset = FAKE_BASE;
	kernel->probe = linux_symbol(kernel, "linux_banner");
	kernel->top_table = linux_symbol(kernel, "init_top_pgt");
	hint.machine = machine;
	linux_survey(kernel, &hint);
}

static void take_records(struct analysis *analysis, struct fuzz_input *input)
{
	static const size_t sizes[] = { sizeof(struct process_record),
					80,
					24,
					32,
					sizeof(struct sample_record),
					sizeof(struct timeline),
					sizeof(struct status_record) };
	struct buffer batch = { 0 };

	for (int count = fuzz_u8(input) % 8; count > 0; count--) {
		enum record_type type = fuzz_below(input, ARRAY_SIZE(sizes));
		size_t size = fuzz_bool(input) ? sizes[type] : fuzz_u8(input);

		fuzz_fill(input, record_reserve(&batch, type, size), size);
	}
	analysis->kernel.nr_searches = MAX_SEARCHES;
	analysis_survey(analysis, &batch);
	analysis_count(analysis, &batch);
	buffer_free(&batch);
}

static void take_step(struct analysis *analysis, struct capture *capture, struct fuzz_input *input)
{
	struct linux_layout *layout = &analysis->kernel.view.layout;
	enum step step = fuzz_below(input, NR_STEPS);
	char name[PROFILE_MAX_NAME + 1];
	uint64_t before = analysis->profile.nr_samples;

	fake.nr_reads = 0;
	if (step == SAMPLE) {
		linux_expire_modules(&analysis->kernel);
		fake_sample(&fake, analysis, capture);
		fuzz_require(analysis->profile.nr_samples == before + 1);
	} else if (step == SET_REGISTER) {
		register_set(&fake.in_kernel, fuzz_u8(input) % NR_REGISTERS,
			     FAKE_BASE + draw_place(input));
	} else if (step == SET_LAYOUT) {
		((uint8_t *)layout)[fuzz_below(input, sizeof(*layout))] = fuzz_u8(input);
	} else if (step == POINT) {
		analysis_count_point(analysis, (struct profile_sample){ 0 }, fuzz_u8(input),
				     FAKE_PROGRAM);
		analysis_name_data(analysis, FAKE_TID, fuzz_u64(input), name);
	} else if (step == RECORDS) {
		take_records(analysis, input);
	} else {
		change(input, step);
	}
	fuzz_require(fake.nr_reads < MAX_READS);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct fuzz_input input = { data, size };
	struct capture capture = { 0 };
	struct analysis *analysis;

	if (!sound.used)
		fake_linux_build(&sound, 0);
	fake = sound;
	analysis = fake_analysis(&fake);
	for (int count = fuzz_u8(&input) % 8; count > 0; count--)
		change(&input, SET_BYTE);
	survey(&analysis->kernel, fuzz_bool(&input) ? EM_AARCH64 : EM_X86_64);
	for (int steps = 0; input.size && steps < 64; steps++)
		take_step(analysis, &capture, &input);
	fake_sample(&fake, analysis, &capture);
	free(fake_finish(analysis, profile_write_folded));
	buffer_free(&capture.records);
	analysis_free(analysis);
	return 0;
}
