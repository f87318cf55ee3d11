// SPDX-License-Identifier: Apache-2.0
#include "arch/x86/elf.h"

#include <elf.h>

#include "arch/common/kernel_file.h"

#define XEN_NOTE_NAME		 "Xen"
#define XEN_ELFNOTE_PHYS32_ENTRY 18
/* Over all segments: thousands of them can name the same bytes. Linux has under 1 KiB. */
#define MAX_NOTES_SIZE MiB

#define MEMBER(type, at, member) load_le((at) + offsetof(type, member), sizeof(((type *)0)->member))
/* A member of the Ehdr or Phdr at @at, in a file of either class. */
#define GET(elf, type, at, member) \
	((elf)->is_64 ? MEMBER(Elf64_##type, at, member) : MEMBER(Elf32_##type, at, member))

struct elf {
	const char *name;
	const uint8_t *bytes;
	size_t size;
	bool is_64;
	uint64_t entry;	     /* physical, or 0 until a segment is seen to hold it */
	uint64_t pvh_entry;  /* or 0 */
	uint64_t notes_size; /* read so far */
};

static int check_range(const struct elf *elf, uint64_t offset, uint64_t size, struct error *err)
{
	if (offset + size < offset)
		return kernel_damaged(elf->name, "its headers have an impossible offset", err);
	if (offset + size > elf->size)
		return kernel_cut_short(elf->name, elf->size, offset + size, err);
	return 0;
}

static void read_notes(struct elf *elf, const uint8_t *notes, uint64_t size)
{
	size = min_u64(size, MAX_NOTES_SIZE - elf->notes_size);
	elf->notes_size += size;
	for (uint64_t at = 0; at + sizeof(Elf64_Nhdr) <= size;) {
		uint64_t name_size = MEMBER(Elf64_Nhdr, notes + at, n_namesz);
		uint64_t value_size = MEMBER(Elf64_Nhdr, notes + at, n_descsz);
		uint64_t name = at + sizeof(Elf64_Nhdr), value = name + align_up(name_size, 4);

		if (value + value_size > size)
			return;
		if (MEMBER(Elf64_Nhdr, notes + at, n_type) == XEN_ELFNOTE_PHYS32_ENTRY &&
		    name_size == sizeof(XEN_NOTE_NAME) && value_size >= 4 &&
		    memcmp(notes + name, XEN_NOTE_NAME, name_size) == 0)
			elf->pvh_entry = load_le(notes + value, 4);
		at = value + align_up(value_size, 4);
	}
}

static int read_segment(struct elf *elf, const uint8_t *header, struct x86_image *image,
			struct error *err)
{
	uint64_t type = GET(elf, Phdr, header, p_type), offset = GET(elf, Phdr, header, p_offset);
	uint64_t entry = GET(elf, Ehdr, elf->bytes, e_entry);
	uint64_t address = GET(elf, Phdr, header, p_vaddr);
	struct x86_segment segment = {
		.gpa = GET(elf, Phdr, header, p_paddr),
		.file_size = GET(elf, Phdr, header, p_filesz),
		.size = GET(elf, Phdr, header, p_memsz),
	};
	int ret;

	if (type != PT_LOAD && type != PT_NOTE)
		return 0;
	if (!segment.file_size)
		offset = 0;
	ret = check_range(elf, offset, segment.file_size, err);
	if (ret < 0)
		return ret;
	segment.bytes = elf->bytes + offset;
	if (type == PT_NOTE) {
		read_notes(elf, segment.bytes, segment.file_size);
		return 0;
	}

	/* Linux gives its entry as a physical address, and others as a virtual one. */
	if (entry - segment.gpa < segment.file_size)
		elf->entry = entry;
	else if (entry - address < segment.file_size && !elf->entry)
		elf->entry = segment.gpa + (entry - address);
	return segment.size ? x86_image_add_segment(image, elf->name, segment, err) : 0;
}

static bool is_program(const struct elf *elf, const uint8_t *headers, uint64_t count, uint64_t step)
{
	for (uint64_t i = 0; i < count; i++) {
		if (GET(elf, Phdr, headers + i * step, p_type) == PT_INTERP)
			return true;
	}
	return false;
}

static int read_segments(struct elf *elf, struct x86_image *image, struct error *err)
{
	uint64_t offset = GET(elf, Ehdr, elf->bytes, e_phoff);
	uint64_t count = GET(elf, Ehdr, elf->bytes, e_phnum);
	uint64_t step = GET(elf, Ehdr, elf->bytes, e_phentsize);
	int ret;

	if (count && step < (elf->is_64 ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr)))
		return kernel_damaged(elf->name, "its program headers are too small", err);
	ret = check_range(elf, offset, count * step, err);
	if (ret == 0 && (!count || is_program(elf, elf->bytes + offset, count, step)))
		return error_set(err, -ENOEXEC,
				 "cannot boot %s: it is %s, not a kernel\n"
				 "give --kernel a kernel file, such as /boot/vmlinuz-*",
				 elf->name, count ? "a program" : "an object file or a module");
	for (uint64_t i = 0; ret == 0 && i < count; i++)
		ret = read_segment(elf, elf->bytes + offset + i * step, image, err);
	return ret;
}

int elf_parse(struct x86_image *image, const char *name, const uint8_t *bytes, size_t size,
	      bool prefer_pvh, struct error *err)
{
	struct elf elf = { name, bytes, size, .is_64 = bytes[EI_CLASS] == ELFCLASS64 };
	int ret = read_segments(&elf, image, err);

	if (ret < 0)
		return ret;
	image->pvh = prefer_pvh && elf.pvh_entry;
	image->entry = image->pvh ? elf.pvh_entry : elf.entry;
	if (!elf.is_64 && !image->pvh && !image->multiboot)
		return error_set(err, -ENOEXEC,
				 "cannot boot %s: it is a 32-bit ELF file with no PVH entry "
				 "or Multiboot header\n"
				 "give --kernel an x86-64 kernel",
				 name);
	if (image->entry < image->start || image->entry >= image->end)
		return kernel_damaged(name, "its entry point is outside its code", err);
	return 0;
}

uint64_t elf_file_end(const uint8_t *bytes)
{
	return MEMBER(Elf64_Ehdr, bytes, e_shoff) +
	       MEMBER(Elf64_Ehdr, bytes, e_shnum) * MEMBER(Elf64_Ehdr, bytes, e_shentsize);
}
