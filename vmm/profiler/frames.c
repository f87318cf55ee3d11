// SPDX-License-Identifier: Apache-2.0
/* The name, the file and the line of each frame. */
#include "vmm/profiler/analysis.h"
#include "vmm/profiler/confine.h"
#include "vmm/profiler/demangle.h"

/* NULL if the list is full. */
static struct profile_frame *add_frame(struct frame_list *list, uint64_t address,
				       struct frame_text **text)
{
	if (list->depth == PROFILE_MAX_DEPTH)
		return NULL;
	*text = &list->texts[list->depth];
	list->frames[list->depth] = (struct profile_frame){ address };
	return &list->frames[list->depth++];
}

static void set_function(struct profile_frame *frame, struct frame_text *text, const char *symbol,
			 uint64_t start)
{
	demangle(symbol, text->function, sizeof(text->function));
	frame->function = text->function;
	frame->function_start = start;
}

static void set_path(struct profile_frame *frame, struct frame_text *text, const char *path)
{
	text->mapping = (struct profile_mapping){ .path = path };
	frame->mapping = &text->mapping;
}

static const char *path_of(struct analysis *analysis, const struct symbol_file *file)
{
	if (file->place != NO_PLACE)
		analysis->used_places[file->place] = true;
	return file->banner ? KERNEL_FILE : file->name;
}

static void name_in_kernel(struct analysis *analysis, struct profile_frame *frame,
			   struct frame_text *text)
{
	const struct banners *banners = &analysis->kernel.banners;
	const struct symbols *symbols = &analysis->symbols;
	struct symbol_match match;
	const struct symbol_file *file =
		symbols_by_address(symbols, banners, SYMBOLS_SURE, frame->address, &match);
	const char *path;

	if (!file && !linux_name(&analysis->kernel, frame->address, &match)) {
		file = symbols_by_address(symbols, banners, SYMBOLS_OTHER, frame->address, &match);
		if (!file)
			return;
	}
	path = file ? path_of(analysis, file) : KERNEL_FILE;
	set_path(frame, text, *match.module ? match.module : path);
	set_function(frame, text, match.name, match.start);
}

void frames_add_kernel(struct analysis *analysis, uint64_t address)
{
	struct frame_text *text;
	struct profile_frame *frame = add_frame(&analysis->list, address, &text);

	if (!frame)
		return;
	frame->is_kernel = true;
	name_in_kernel(analysis, frame, text);
}

/* @offset is that of the frame's address in the file of @object. */
static void name_in_object(const struct object *object, uint64_t offset,
			   struct profile_frame *frame, struct frame_text *text)
{
	struct symbol_match match;
	uint64_t address, start;

	if (!object_address(object, offset, &address))
		return;
	if (symtab_find(&object->symtab, address, &match))
		set_function(frame, text, match.name, frame->address - (address - match.start));
	else if (object_function_start(object, address, &start))
		frame->function_start = frame->address - (address - start);
	frame->line =
		lines_find(object->lines, address, text->source_file, sizeof(text->source_file));
	frame->source_file = frame->line ? text->source_file : NULL;
}

void frames_add_program(struct analysis *analysis, const struct process *process, uint64_t address,
			uint64_t time_ns)
{
	const struct code_mapping *mapping = process_find(process, address);
	struct guest_file *file = mapping ? mapping->file : NULL;
	struct frame_text *text;
	struct profile_frame *frame = add_frame(&analysis->list, address, &text);

	if (!frame || !mapping)
		return;
	frame->mapping = &text->mapping;
	if (!file) {
		snprintf(text->path, sizeof(text->path), JIT_PATH, process->record.pid);
		text->mapping = (struct profile_mapping){ mapping->start, mapping->end,
							  mapping->start, text->path };
		jits_note(&analysis->jits, &process->record, time_ns);
		return;
	}
	name_in_object(guest_files_object(&analysis->files, file), mapping_offset(mapping, address),
		       frame, text);
	text->mapping = (struct profile_mapping){
		mapping->start,
		mapping->end,
		mapping->offset,
		file->path,
		file->host_path,
		*file->package.name ? file->package.name : NULL,
		.build_id_size = file->id.size,
	};
	memcpy(text->mapping.build_id, file->id.bytes, sizeof(file->id.bytes));
}

/* A guest that is understood needs none of these, and there can be thousands. */
static void read_programs(struct analysis *analysis)
{
	struct opener_request request = { OPEN_ANY };
	struct opener_answer answer;

	analysis->has_read_programs = true;
	for (int fd; (fd = opener_ask(analysis->files.opener, &request, &answer)) >= 0; close(fd)) {
		confine_watchdog();
		symbols_read_program(&analysis->symbols, fd, answer.text, answer.place);
	}
	guess_command(&analysis->symbols, analysis->places, analysis->files.opener);
}

void frames_add_by_code(struct analysis *analysis, struct chain_entry entry)
{
	const struct symbol_file *file;
	struct symbol_match match;
	struct frame_text *text;
	struct profile_frame *frame = add_frame(&analysis->list, entry.address, &text);

	if (!frame)
		return;
	if (!analysis->has_read_programs && analysis->kernel.state != LINUX_UNDERSTOOD)
		read_programs(analysis);
	file = symbols_by_code(&analysis->symbols, entry, &match) ?:
		       symbols_by_address(&analysis->symbols, &analysis->kernel.banners,
					  SYMBOLS_BOOTED, entry.address, &match);
	if (!file)
		return;
	set_path(frame, text, path_of(analysis, file));
	if (match.name)
		set_function(frame, text, match.name, match.start);
}

void frames_name_late(void *opaque, struct profile_frame *frame)
{
	const struct profile_mapping *mapping = frame->mapping;
	struct analysis *analysis = opaque;
	struct frame_text *text = &analysis->list.texts[0];
	const struct object *object;
	struct symbol_match match;
	struct build_id id;
	uint32_t pid;

	confine_watchdog();
	if (frame->is_kernel) {
		name_in_kernel(analysis, frame, text);
	} else if (mapping && mapping->build_id_size) {
		id.size = mapping->build_id_size;
		memcpy(id.bytes, mapping->build_id, sizeof(id.bytes));
		object = guest_files_download(&analysis->files, &id);
		if (object)
			name_in_object(object, frame->address - mapping->start + mapping->offset,
				       frame, text);
	} else if (mapping && mapping->path && jit_parse_name(basename(mapping->path), &pid) &&
		   jits_name(&analysis->jits, pid,
			     frame->address - mapping->start + mapping->offset, &match)) {
		set_function(frame, text, match.name,
			     match.start + mapping->start - mapping->offset);
	}
}
