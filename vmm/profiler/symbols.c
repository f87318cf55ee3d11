// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/symbols.h"

#include <errno.h>
#include <gelf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

#define MAX_TEXT_SIZE (256 * MiB)

struct block {
	uint64_t address; /* as linked */
	size_t file;	  /* its number plus 1 */
};

void symbols_init(struct symbols *symbols)
{
	*symbols = (struct symbols){ .blocks = TABLE_OF(struct block) };
}

void symbols_free(struct symbols *symbols)
{
	for (size_t i = 0; i < symbols->count; i++) {
		free(symbols->files[i].path);
		claim_release(symbols->files[i].claim);
		symtab_free(&symbols->files[i].symtab);
	}
	free(symbols->files);
	table_clear(&symbols->blocks);
	table_clear(&symbols->identities);
}

/* A loader maps whole pages, so a block holds whatever the file has around the segment. */
static bool index_segment(struct symbols *symbols, int fd, const GElf_Phdr *segment)
{
	uint64_t lead = segment->p_offset % CODE_BLOCK_SIZE;
	uint8_t chunk[16 * CODE_PAGE_SIZE];

	for (uint64_t done = 0; done < lead + segment->p_filesz; done += CODE_BLOCK_SIZE) {
		uint64_t address = segment->p_vaddr - lead + done, code;
		struct block *block;
		int index;

		if (done % sizeof(chunk) == 0) {
			memset(chunk, 0, sizeof(chunk));
			if (pread(fd, chunk, sizeof(chunk),
				  (off_t)(segment->p_offset - lead + done)) <= 0)
				break;
		}
		code = code_hash(chunk + done % sizeof(chunk), address);
		index = table_add(&symbols->blocks, &code, sizeof(code));
		if (index < 0)
			return false;
		block = table_value(&symbols->blocks, (uint32_t)index);
		/* Of a program and its stripped copy, the one with more names */
		if (!block->file || symbols->files[block->file - 1].symtab.count <
					    symbols->files[symbols->count - 1].symtab.count)
			*block = (struct block){ address, symbols->count };
	}
	return true;
}

bool is_elf(int fd)
{
	char magic[SELFMAG];

	return pread(fd, magic, SELFMAG, 0) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

Elf *open_elf(int fd)
{
	elf_version(EV_CURRENT);
	return elf_begin(fd, ELF_C_READ, NULL);
}

/* Linkers put the table of sections last, and libelf takes a file without it for a stripped one. */
static bool is_cut_short(int fd, const GElf_Ehdr *header)
{
	struct stat file;

	return fstat(fd, &file) == 0 &&
	       header->e_shoff + (uint64_t)header->e_shnum * header->e_shentsize >
		       (uint64_t)file.st_size;
}

static int read_elf(struct symbols *symbols, struct symbol_file *file, int fd, Elf *elf,
		    struct error *err)
{
	GElf_Ehdr header;
	GElf_Phdr segment;
	int ret;

	if (!gelf_getehdr(elf, &header) || is_cut_short(fd, &header))
		return error_set(err, -ENODATA,
				 "it is ELF, but cut short or damaged\ncopy all of it again");
	if (header.e_type != ET_EXEC && header.e_type != ET_DYN)
		return error_set(
			err, -EINVAL,
			"it is ELF, but not a whole program, library or kernel\n"
			"for a kernel's modules, give a copy of the guest's /proc/kallsyms");
	ret = symtab_read_elf(&file->symtab, elf, err);
	file->by_address = header.e_type == ET_EXEC || file->symtab.banner || file->has_offset ||
			   file->is_booted;
	if (ret < 0 || file->symtab.banner)
		return ret;
	for (int i = 0; i < header.e_phnum && gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) &&
		    !index_segment(symbols, fd, &segment))
			return error_set(err, -ENOMEM, SYMTAB_TOO_LARGE);
	}
	return 0;
}

static int read_text(struct symbol_file *file, int fd, struct error *err)
{
	auto_free char *text = NULL;
	int ret = text_read_fd(&text, fd, MAX_TEXT_SIZE, err);

	if (ret == -EILSEQ)
		return error_set(
			err, ret,
			"it is neither ELF nor plain text\n"
			"give vmlinux, System.map, kallsyms or a program; vmlinuz needs no --symbols");
	if (ret < 0)
		return error_hint(err, ret, "give System.map, kallsyms, or an ELF file");
	file->by_address = true;
	return symtab_read_text(&file->symtab, text, err);
}

int symbols_read(struct symbols *symbols, int fd, struct symbol_file how, struct error *err)
{
	/* A directory can have more files than a process may keep open, so these take no lock. */
	const struct claim_request request = { how.path, "--symbols", CLAIM_READ_UNLOCKED };
	struct symbol_file *file = reallocarray(symbols->files, symbols->count + 1, sizeof(*file));
	int ret;

	if (!file)
		return error_no_memory(err);
	symbols->files = file;
	how.path = strdup(how.path);
	if (!how.path)
		return error_no_memory(err);
	file += symbols->count++;
	*file = how;

	/* The kernel has a claim of its own. */
	ret = how.is_booted ? 0 : claim_take(&file->claim, fd, request, err);
	if (ret == 0 && is_elf(fd)) {
		Elf *elf = open_elf(fd);

		ret = read_elf(symbols, file, fd, elf, err);
		elf_end(elf);
	} else if (ret == 0) {
		ret = read_text(file, fd, err);
	}
	if (ret < 0)
		symtab_free(&file->symtab);
	return ret;
}

bool symbol_file_offset(const struct symbol_file *file, const struct banners *banners,
			uint64_t *offset)
{
	*offset = file->offset;
	if (file->has_offset || !file->symtab.banner)
		return true;
	for (size_t i = 0; i < banners->count; i++) {
		*offset = banners->addresses[i] - file->symtab.banner;
		if (*offset % KASLR_ALIGNMENT == 0)
			return true;
	}
	return false;
}

static const char *short_name(const struct symbol_file *file)
{
	return file->symtab.banner ? KERNEL_FILE : basename(file->path);
}

static void name_by_code(const struct symbols *symbols, struct recording *recording,
			 struct place *place)
{
	int index = table_find(&symbols->blocks, &place->code, sizeof(place->code));
	const struct symbol_file *file;
	const struct block *block;
	struct function function;
	char label[MAX_NAME];

	if (index < 0)
		return;
	block = table_value(&symbols->blocks, (uint32_t)index);
	file = &symbols->files[block->file - 1];
	if (!symtab_find(&file->symtab, block->address + place->address % CODE_BLOCK_SIZE,
			 &function)) {
		if (place->function)
			return;
		snprintf(label, sizeof(label), "[%s]", short_name(file));
		function.name = label;
	}
	recording_name(recording, place, (struct function){ function.name, short_name(file) });
}

static void name_by_address(const struct symbol_file *file, struct recording *recording)
{
	/* A file that nothing ties to this boot only fills gaps. */
	bool is_sure = file->has_offset || file->symtab.banner;
	bool has_user_mode = file->is_booted && !file->symtab.banner;
	uint64_t offset;

	if (!file->by_address || !symbol_file_offset(file, &recording->banners, &offset))
		return;
	for (uint32_t i = 0; i < recording->places.count; i++) {
		struct place *place = table_value(&recording->places, i);
		struct function function;

		if ((!place->kernel && !has_user_mode) || (place->function && !is_sure) ||
		    !symtab_find(&file->symtab, place->address - offset, &function))
			continue;
		/* Each boot puts its modules somewhere else. */
		if (*function.file && offset)
			continue;
		function.file = *function.file ? function.file : short_name(file);
		recording_name(recording, place, function);
	}
}

void symbols_name(const struct symbols *symbols, struct recording *recording)
{
	for (uint32_t i = 0; i < recording->places.count; i++)
		name_by_code(symbols, recording, table_value(&recording->places, i));
	for (size_t i = 0; i < symbols->count; i++)
		name_by_address(&symbols->files[i], recording);
}
