// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/object.h"

#include "base/file.h"

#define MAX_PROGRAM_HEADERS 64

static void close_file(struct elf_file *file)
{
	if (file->elf)
		elf_end(file->elf);
	if (!file->bytes)
		close_fd(&file->fd);
	free(file->bytes);
	*file = (struct elf_file){ .fd = -1 };
}

/* A debug file has the same sections, but empty. A copy from the guest may lack their table. */
static bool has_code(Elf *elf)
{
	return elf_has_section(elf, ".text") || !elf_has_section(elf, ".shstrtab");
}

static bool take_code(struct object *object, struct elf_file file)
{
	GElf_Ehdr header;
	GElf_Phdr segment;

	if (object->code.elf || !gelf_getehdr(file.elf, &header) || !has_code(file.elf))
		return false;
	for (int i = 0; i < MAX_PROGRAM_HEADERS && gelf_getphdr(file.elf, i, &segment); i++) {
		if ((segment.p_type == PT_LOAD || segment.p_type == PT_GNU_EH_FRAME) &&
		    object->nr_segments < MAX_OBJECT_SEGMENTS)
			object->segments[object->nr_segments++] = segment;
	}
	if (!object->nr_segments)
		return false;
	object->code = file;
	object->machine = header.e_machine;
	/* Without that section libdw reads the whole file, and libelf then leaks what it had read.
	 */
	if (file.bytes || !header.e_shoff || elf_has_section(file.elf, ".eh_frame"))
		object->cfi = dwarf_getcfi_elf(file.elf);
	if (object->cfi)
		object_find_functions(object);
	return true;
}

static bool take_symbols(struct object *object, Elf *elf)
{
	size_t before = object->symtab.nr_functions;
	struct error unused;

	/* Only the file with the code has the names of its stubs. */
	if (object->has_all_symbols && elf != object->code.elf)
		return false;
	symtab_read_elf(&object->symtab, elf, &unused);
	object->has_all_symbols |= elf_has_section(elf, ".symtab");
	return object->symtab.nr_functions > before;
}

bool object_add(struct object *object, struct elf_file file)
{
	bool is_code, has_names;

	/* A mapping would be a fault, and the end of the profile, if the file were rewritten. */
	elf_version(EV_CURRENT);
	file.elf = file.bytes ? elf_memory((char *)file.bytes, file.size) :
				elf_begin(file.fd, ELF_C_READ, NULL);
	if (!file.elf) {
		close_file(&file);
		return false;
	}
	is_code = take_code(object, file);
	has_names = take_symbols(object, file.elf);
	/* DWARF is the largest and least robust of these formats, and is not taken from a guest. */
	if (object->wants_lines && !object->lines && !file.bytes) {
		object->lines = lines_open(file.elf);
		if (object->lines && !is_code) {
			object->debug = file;
			return true;
		}
	}
	if (!is_code)
		close_file(&file);
	return is_code || has_names;
}

void object_free(struct object *object)
{
	lines_free(object->lines);
	if (object->cfi)
		dwarf_cfi_end(object->cfi);
	if (object->code.elf)
		close_file(&object->code);
	if (object->debug.elf)
		close_file(&object->debug);
	free(object->function_starts);
	symtab_free(&object->symtab);
	*object = (struct object){ 0 };
}

size_t object_bytes(const struct object *object)
{
	const size_t for_each_symbol = 64, for_each_function = 64;

	return object->code.size + 2 * object->symtab.strings_size +
	       object->symtab.count * for_each_symbol +
	       object->nr_function_starts * for_each_function;
}

bool object_address(const struct object *object, uint64_t offset, uint64_t *address)
{
	for (size_t i = 0; i < object->nr_segments; i++) {
		const GElf_Phdr *segment = &object->segments[i];

		if (segment->p_type == PT_LOAD && offset - segment->p_offset < segment->p_filesz) {
			*address = segment->p_vaddr + (offset - segment->p_offset);
			return true;
		}
	}
	return false;
}

bool object_has_address(const struct object *object, uint64_t address)
{
	for (size_t i = 0; i < object->nr_segments; i++) {
		if (address - object->segments[i].p_vaddr < object->segments[i].p_memsz)
			return true;
	}
	return false;
}

bool object_read(const struct object *object, uint64_t offset, void *to, size_t size)
{
	const struct elf_file *code = &object->code;

	if (!code->bytes)
		return code->elf && file_read_at(code->fd, to, size, offset) == 0;
	if (offset > code->size || size > code->size - offset)
		return false;
	memcpy(to, code->bytes + offset, size);
	return true;
}

/* Counts the pages that it has compared in *@nr_pages. */
static bool segment_matches(int fd, const GElf_Phdr *segment, const uint8_t *image, size_t size,
			    size_t *nr_pages)
{
	static const uint8_t zeros[SMALLEST_PAGE];
	/* strip changes the file's header. */
	uint64_t at = max_u64(segment->p_offset, sizeof(Elf64_Ehdr));
	uint8_t page[SMALLEST_PAGE];

	if (segment->p_offset > size || segment->p_filesz > size - segment->p_offset)
		return false;
	for (size_t step; at < segment->p_offset + segment->p_filesz; at += step) {
		step = min_u64(segment->p_offset + segment->p_filesz - at,
			       SMALLEST_PAGE - at % SMALLEST_PAGE);
		if (memcmp(image + at, zeros, step) == 0)
			continue;
		if (file_read_at(fd, page, step, at) < 0 || memcmp(image + at, page, step) != 0)
			return false;
		++*nr_pages;
	}
	return true;
}

bool object_code_matches(int fd, const uint8_t *image, size_t size)
{
	size_t nr_pages = 0;
	bool matches = true;
	GElf_Phdr segment;
	Elf *elf;

	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_READ, NULL);
	for (int i = 0; matches && i < MAX_PROGRAM_HEADERS && gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X))
			matches = segment_matches(fd, &segment, image, size, &nr_pages);
	}
	elf_end(elf);
	return matches && nr_pages;
}
