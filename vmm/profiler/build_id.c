// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/build_id.h"

#include <elf.h>
#include <stdio.h>

static bool take(void *to, size_t wanted, const uint8_t *bytes, size_t size, uint64_t offset)
{
	if (offset > size || wanted > size - offset)
		return false;
	memcpy(to, bytes + offset, wanted);
	return true;
}

static void search_notes(struct build_id *id, const uint8_t *notes, size_t size, uint64_t alignment)
{
	Elf64_Nhdr note; /* the same in both classes */

	for (uint64_t at = 0; take(&note, sizeof(note), notes, size, at);) {
		uint64_t name = at + sizeof(note),
			 value = align_up(name + note.n_namesz, alignment);
		size_t length = min_u64(note.n_descsz, BUILD_ID_MAX_SIZE);

		if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof(ELF_NOTE_GNU) &&
		    take(id->bytes, length, notes, size, value) &&
		    memcmp(notes + name, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)) == 0) {
			id->size = (uint8_t)length;
			return;
		}
		memset(id, 0, sizeof(*id));
		at = align_up(value + note.n_descsz, alignment);
	}
}

static bool read_segment(Elf64_Phdr *segment, const uint8_t *head, size_t size, size_t index)
{
	Elf32_Ehdr narrow_header;
	Elf32_Phdr narrow;
	Elf64_Ehdr header;

	if (head[EI_CLASS] == ELFCLASS64)
		return take(&header, sizeof(header), head, size, 0) && index < header.e_phnum &&
		       header.e_phoff < size &&
		       take(segment, sizeof(*segment), head, size,
			    header.e_phoff + index * sizeof(*segment));
	if (!take(&narrow_header, sizeof(narrow_header), head, size, 0) ||
	    index >= narrow_header.e_phnum ||
	    !take(&narrow, sizeof(narrow), head, size,
		  narrow_header.e_phoff + index * sizeof(narrow)))
		return false;
	*segment = (Elf64_Phdr){ .p_type = narrow.p_type,
				 .p_offset = narrow.p_offset,
				 .p_filesz = narrow.p_filesz };
	return true;
}

bool build_id_read(struct build_id *id, const uint8_t *head, size_t size)
{
	Elf64_Phdr segment;

	memset(id, 0, sizeof(*id));
	if (size < EI_NIDENT || memcmp(head, ELFMAG, SELFMAG) != 0)
		return false;
	for (size_t i = 0; !id->size && read_segment(&segment, head, size, i); i++) {
		if (segment.p_type == PT_NOTE && segment.p_offset < size)
			search_notes(id, head + segment.p_offset,
				     min_u64(segment.p_filesz, size - segment.p_offset),
				     segment.p_align == 8 ? 8 : 4);
	}
	return true;
}

bool build_id_of_file(struct build_id *id, int fd)
{
	uint8_t head[ELF_HEAD_SIZE];
	ssize_t size = pread(fd, head, sizeof(head), 0);

	return build_id_read(id, head, size < 0 ? 0 : (size_t)size);
}

struct build_id_text build_id_text(const struct build_id *id)
{
	struct build_id_text result = { "" };

	for (size_t i = 0; i < min_u64(id->size, BUILD_ID_MAX_SIZE); i++)
		snprintf(result.text + 2 * i, 3, "%02x", id->bytes[i]);
	return result;
}
