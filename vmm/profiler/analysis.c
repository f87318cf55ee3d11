// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/analysis.h"

#include "vmm/profiler/confine.h"
#include "vmm/profiler/unwind_program.h"

#define MAX_VCPUS	4096
#define MAX_PIECES	(2 * MAX_CHAIN_DEPTH + 64) /* of the stacks of one sample */
#define MODULES_LAST_NS (NS_PER_SEC / 4)
#define LONGEST_NS	(UINT64_C(1) << 56)

/* What the records before a sample have brought */
struct sample_parts {
	struct process *process;
	struct record pieces[MAX_PIECES];
	size_t nr_pieces;
	const struct chain_entry *chain;
	size_t depth;
};

static bool read_word(const void *opaque, uint64_t address, uint64_t *word)
{
	const struct sample_parts *parts = opaque;

	for (size_t i = 0; i < parts->nr_pieces; i++) {
		const struct memory_record *memory = parts->pieces[i].data;
		uint64_t offset = address - memory->address;

		if (offset <= parts->pieces[i].size - sizeof(*memory) - sizeof(*word)) {
			*word = load_le(memory->bytes + offset, sizeof(*word));
			return true;
		}
	}
	return false;
}

static void add_kernel_stack(struct analysis *analysis, const struct sample_record *record,
			     const struct sample_parts *parts)
{
	struct call_chain chain = { 0 };

	linux_unwind(&analysis->kernel, record->kernel, &(struct stack_reader){ read_word, parts },
		     &chain);
	if (!chain.depth)
		chain_add(&chain, record->kernel.pc);
	for (size_t i = 0; i < chain.depth; i++)
		frames_add_kernel(analysis, chain.addresses[i]);
}

static void add_program_stack(struct analysis *analysis, const struct sample_record *record,
			      const struct sample_parts *parts)
{
	const bool is_running = record->mode == VMM_SAMPLE_MODE_USER;
	const struct program_stack program = {
		&analysis->files,     parts->process,
		{ read_word, parts }, analysis->kernel.view.layout.machine,
		record->control,      is_running ? record->link.address : 0,
	};
	struct call_chain chain = { 0 };

	/* In the middle of an exec, the registers are still those of the old program. */
	if (!is_running && !process_find(parts->process, record->user.pc))
		return;
	/* A 32-bit program has only the chain of its frame pointers. */
	for (size_t i = 0; i < parts->depth; i++)
		chain_add(&chain, parts->chain[i].address);
	if (!chain.depth)
		unwind_program(&program, record->user, &chain);
	for (size_t i = 0; i < chain.depth; i++)
		frames_add_program(analysis, parts->process, chain.addresses[i], record->time_ns);
}

static void add_chain_entry(struct analysis *analysis, const struct sample_record *record,
			    struct chain_entry entry)
{
	if (record->mode == VMM_SAMPLE_MODE_USER)
		frames_add_by_code(analysis, entry);
	else
		frames_add_kernel(analysis, entry.address);
}

/* A link that stays inside the function is left over from a call that has returned. */
static void add_chain(struct analysis *analysis, const struct sample_record *record,
		      const struct sample_parts *parts)
{
	const struct profile_frame *frames = analysis->list.frames;

	for (size_t i = 0; i < parts->depth; i++) {
		add_chain_entry(analysis, record, parts->chain[i]);
		if (i > 0 || !record->link.address)
			continue;
		add_chain_entry(analysis, record, record->link);
		if (!frames[0].function || !frames[1].function ||
		    strcmp(frames[0].function, frames[1].function) == 0)
			analysis->list.depth--;
	}
}

static void count_sample(struct analysis *analysis, struct sample_record *record,
			 const struct sample_parts *parts)
{
	const bool is_understood = analysis->kernel.state == LINUX_UNDERSTOOD;
	struct profile_sample sample = {
		.time_ns = min_u64(record->time_ns - analysis->status.start_ns,
				   analysis->status.duration_ns),
		.vcpu = record->vcpu,
		.mode = record->mode,
		.frames = analysis->list.frames,
	};
	struct linux_task *task = &record->task;

	if (record->mode >= PROFILE_NR_MODES || record->vcpu >= MAX_VCPUS)
		return;
	confine_watchdog();
	analysis->list.depth = 0;
	if (record->has_task && is_understood) {
		task->process[LINUX_NAME_SIZE - 1] = task->thread[LINUX_NAME_SIZE - 1] = '\0';
		threads_note(analysis, task);
	}
	if (!analysis_weigh(analysis, record, &sample.weight))
		return;
	if (record->has_task && is_understood) {
		sample_set_task(&sample, task);
		if (record->mode == VMM_SAMPLE_MODE_KERNEL)
			add_kernel_stack(analysis, record, parts);
		if (record->user.pc)
			add_program_stack(analysis, record, parts);
	} else if (record->mode != VMM_SAMPLE_MODE_IDLE) {
		if (is_understood)
			sample_set_task(&sample, NULL);
		else
			sample.address_space = record->address_space;
		add_chain(analysis, record, parts);
	}
	sample.depth = analysis->list.depth;
	profile_add(&analysis->profile, &sample);
}

/* .NET and others map the memory for their code from a file that is none. */
static bool is_for_jit(const struct mapping_record *mapping)
{
	return mapping->kind == MAPPING_ANONYMOUS ||
	       (!mapping->id.size && (strncmp(mapping->path, "/memfd:", strlen("/memfd:")) == 0 ||
				      strcmp(mapping->path, "/dev/zero") == 0));
}

static void add_mapping(struct analysis *analysis, struct process *process,
			const struct record *record)
{
	struct mapping_record mapping = { 0 };
	struct guest_file *file = NULL;

	memcpy(&mapping, record->data, min_u64(record->size, sizeof(mapping)));
	mapping.path[sizeof(mapping.path) - 1] = '\0';
	if (!process || mapping.id.size > BUILD_ID_MAX_SIZE)
		return;
	if (!is_for_jit(&mapping))
		file = guest_files_add(&analysis->files, &mapping);
	process_map(process,
		    (struct code_mapping){ mapping.start, mapping.end, mapping.offset, file });
}

static void set_timeline(struct analysis *analysis, const struct timeline *timeline)
{
	if (timeline->length <= TIMELINE_INTERVALS && timeline->interval_ns < LONGEST_NS)
		analysis->profile.timeline = *timeline;
}

void analysis_count(struct analysis *analysis, const struct buffer *batch)
{
	struct sample_parts parts = { 0 };
	struct sample_record sample;
	struct record record;

	for (size_t at = 0; record_next(batch, &at, &record);) {
		if (record.type == RECORD_PROCESS && record.size == sizeof(struct process_record)) {
			parts.process = processes_enter(&analysis->processes, record.data);
		} else if (record.type == RECORD_MAPPING) {
			add_mapping(analysis, parts.process, &record);
		} else if (record.type == RECORD_MEMORY && parts.nr_pieces < MAX_PIECES &&
			   record.size >= sizeof(struct memory_record) + sizeof(uint64_t)) {
			parts.pieces[parts.nr_pieces++] = record;
		} else if (record.type == RECORD_CHAIN) {
			parts.chain = record.data;
			parts.depth = record.size / sizeof(*parts.chain);
		} else if (record.type == RECORD_SAMPLE && record.size == sizeof(sample)) {
			memcpy(&sample, record.data, sizeof(sample));
			count_sample(analysis, &sample, &parts);
			parts.process = NULL;
			parts.nr_pieces = parts.depth = 0;
		} else if (record.type == RECORD_TIMELINE &&
			   record.size == sizeof(struct timeline)) {
			set_timeline(analysis, record.data);
		}
	}
}

size_t analysis_survey(struct analysis *analysis, const struct buffer *batch)
{
	struct status_record *status = &analysis->status;
	struct record record;
	size_t count = 0;

	for (size_t at = 0; record_next(batch, &at, &record);) {
		const struct sample_record *sample = record.data;

		if (record.type == RECORD_SAMPLE && record.size == sizeof(*sample)) {
			linux_survey(&analysis->kernel, &sample->hint);
			count++;
		} else if (record.type == RECORD_STATUS && record.size == sizeof(*status)) {
			memcpy(status, record.data, sizeof(*status));
			status->duration_ns = min_u64(status->duration_ns, LONGEST_NS);
		}
	}
	if (status->start_ns + status->duration_ns >= analysis->modules_expire_ns) {
		linux_expire_modules(&analysis->kernel);
		analysis->modules_expire_ns =
			status->start_ns + status->duration_ns + MODULES_LAST_NS;
	}
	return count;
}

static void note_unused(struct analysis *analysis, size_t index)
{
	const char *name = analysis->places->all[index].name;
	struct profile *profile = &analysis->profile;
	uint64_t offset;

	for (size_t i = 0; analysis->kernel.banners.count && i < analysis->symbols.count; i++) {
		const struct symbol_file *file = &analysis->symbols.files[i];

		if (file->place == index &&
		    !symbol_file_offset(file, &analysis->kernel.banners, &offset)) {
			profile_note(
				profile,
				"%.200s is not of the kernel that runs, so its names are not used; "
				"if it is, say how far KASLR has moved it: --symbols FILE,offset=HEX",
				name);
			return;
		}
	}
	if (!analysis->places->all[index].is_booted)
		profile_note(
			profile, "--symbols %.200s gave no name: %s", name,
			analysis->places->all[index].fd < 0 ?
				"it has no file of the same build as the code that was sampled" :
				"it is not of the same build as any code that was sampled");
}

void analysis_finish(struct analysis *analysis)
{
	struct profile *profile = &analysis->profile;

	profile->start_time_ns = analysis->status.start_time_ns;
	/* An event has counted the overflows that got no stack. */
	if (!*profile->event)
		profile->lost += analysis->status.lost;
	timeline_advance(&profile->timeline, analysis->status.duration_ns);
	profile_name_rest(profile, frames_name_late, analysis);

	if (analysis->kernel.obstacle)
		profile_note(profile, "the guest's Linux does not show its processes: %s",
			     analysis->kernel.obstacle);
	if (*analysis->files.trouble)
		profile_note(profile, "%s", analysis->files.trouble);
	if (analysis->files.is_full)
		profile_note(profile, "the guest ran more files than there is memory to name");
	for (size_t i = 0; profile->nr_samples && i < analysis->places->count; i++) {
		if (!analysis->used_places[i])
			note_unused(analysis, i);
	}
}

static int read_place(struct analysis *analysis, size_t index, struct error *err)
{
	const struct place *place = &analysis->places->all[index];
	uint32_t pid;

	if (place->fd < 0)
		return 0;
	confine_watchdog();
	if (jit_parse_name(basename(place->name), &pid))
		return jits_read(&analysis->jits, pid, place->fd, index, err);
	return symbols_read(&analysis->symbols, place, index, err);
}

int analysis_create(struct analysis **result, const struct analysis_inputs *inputs,
		    struct error *err)
{
	struct analysis *analysis = *result = calloc(1, sizeof(*analysis));
	bool *used = analysis ? calloc(inputs->places->count + 1, sizeof(*used)) : NULL;

	if (!used)
		return error_no_memory(err);
	profile_init(&analysis->profile);
	analysis->kernel.view.access = inputs->access;
	analysis->places = inputs->places;
	analysis->used_places = used;
	analysis->files = (struct guest_files){ inputs->reader, &analysis->kernel, inputs->opener,
						inputs->wants_lines, used };
	analysis->jits = (struct jits){ &analysis->kernel.view, &analysis->files.reader, used };
	for (size_t i = 0; i < inputs->places->count; i++) {
		int ret = read_place(analysis, i, err);

		if (ret < 0)
			return error_wrap(err, ret, "cannot take symbols from %.512s",
					  inputs->places->all[i].name);
	}
	return 0;
}

void analysis_free(struct analysis *analysis)
{
	if (!analysis)
		return;
	threads_free(analysis);
	symbols_free(&analysis->symbols);
	jits_free(&analysis->jits);
	guest_files_free(&analysis->files);
	processes_free(&analysis->processes);
	linux_free(&analysis->kernel);
	profile_free(&analysis->profile);
	free(analysis->used_places);
	free(analysis);
}
