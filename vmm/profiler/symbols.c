// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/symbols.h"

#include <gelf.h>
#include <sys/stat.h>

#include "base/text.h"

#define MAX_TEXT_SIZE (256 * MiB)

struct block {
	uint64_t address; /* as linked */
	size_t file;	  /* its number plus 1 */
};

void symbols_free(struct symbols *symbols)
{
	for (size_t i = 0; i < symbols->count; i++) {
		free(symbols->files[i].name);
		symtab_free(&symbols->files[i].symtab);
	}
	free(symbols->files);
	table_clear(&symbols->blocks);
	*symbols = (struct symbols){ 0 };
}

/* A loader maps whole pages, so a block holds whatever the file has around the segment. */
static bool index_segment(struct symbols *symbols, int fd, const GElf_Phdr *segment)
{
	uint64_t lead = segment->p_offset % CODE_BLOCK_SIZE;
	uint8_t chunk[16 * SMALLEST_PAGE];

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
	file->banner = symtab_address(&file->symtab, "linux_banner");
	file->by_address =
		header.e_type == ET_EXEC || file->banner || file->has_offset || file->is_booted;
	if (ret < 0 || file->banner)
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
	ret = symtab_read_text(&file->symtab, text, err);
	file->banner = symtab_address(&file->symtab, "linux_banner");
	return ret;
}

static int add_file(struct symbols *symbols, struct symbol_file how, int fd, const char *path,
		    struct error *err)
{
	struct symbol_file *file = reallocarray(symbols->files, symbols->count + 1, sizeof(*file));
	struct build_id id;
	int ret;

	if (!file)
		return error_no_memory(err);
	symbols->files = file;
	symbols->blocks.value_size = sizeof(struct block);
	how.name = strdup(basename(path));
	if (!how.name)
		return error_no_memory(err);
	file += symbols->count++;
	*file = how;

	if (build_id_of_file(&id, fd)) {
		Elf *elf;

		elf_version(EV_CURRENT);
		elf = elf_begin(fd, ELF_C_READ, NULL);
		ret = read_elf(symbols, file, fd, elf, err);
		elf_end(elf);
	} else {
		ret = read_text(file, fd, err);
	}
	if (ret < 0)
		symtab_free(&file->symtab);
	return ret;
}

int symbols_read(struct symbols *symbols, const struct place *place, size_t number,
		 struct error *err)
{
	const struct symbol_file how = { .place = number,
					 .is_booted = place->is_booted,
					 .has_offset = place->has_offset,
					 .offset = place->offset };
	int ret = add_file(symbols, how, place->fd, place->name, err);

	if (place->is_booted)
		return 0;
	if (ret == 0 && !symbols->files[symbols->count - 1].symtab.nr_functions)
		return error_set(err, -ENODATA,
				 "it has no symbols\ngive a copy that has not been stripped");
	return ret;
}

void symbols_read_program(struct symbols *symbols, int fd, const char *path, size_t place)
{
	size_t index = symbols->count;
	struct error unused;

	add_file(symbols, (struct symbol_file){ .place = place }, fd, path, &unused);
	if (index < symbols->count && !symbols->files[index].banner)
		symbols->files[index].by_address = false;
}

bool symbol_file_offset(const struct symbol_file *file, const struct banners *banners,
			uint64_t *offset)
{
	*offset = file->offset;
	if (file->has_offset || !file->banner)
		return true;
	for (size_t i = 0; i < banners->count; i++) {
		*offset = banners->addresses[i] - file->banner;
		if (*offset % KASLR_ALIGNMENT == 0)
			return true;
	}
	return false;
}

static bool has_rank(const struct symbol_file *file, enum symbol_rank rank)
{
	if (rank == SYMBOLS_BOOTED)
		return file->is_booted && !file->banner;
	return (file->has_offset || file->banner) == (rank == SYMBOLS_SURE);
}

const struct symbol_file *symbols_by_address(const struct symbols *symbols,
					     const struct banners *banners, enum symbol_rank rank,
					     uint64_t address, struct symbol_match *match)
{
	for (size_t i = 0; i < symbols->count; i++) {
		const struct symbol_file *file = &symbols->files[i];
		uint64_t offset;

		if (!file->by_address || !has_rank(file, rank) ||
		    !symbol_file_offset(file, banners, &offset) ||
		    !symtab_find(&file->symtab, address - offset, match))
			continue;
		/* Each boot puts its modules somewhere else. */
		if (*match->module && offset)
			continue;
		match->start += offset;
		return file;
	}
	return NULL;
}

const struct symbol_file *symbols_by_code(const struct symbols *symbols, struct chain_entry entry,
					  struct symbol_match *match)
{
	int index = table_find(&symbols->blocks, &entry.code, sizeof(entry.code));
	const struct symbol_file *file;
	const struct block *block;
	uint64_t linked;

	if (index < 0)
		return NULL;
	block = table_value(&symbols->blocks, (uint32_t)index);
	file = &symbols->files[block->file - 1];
	linked = block->address + entry.address % CODE_BLOCK_SIZE;
	if (symtab_find(&file->symtab, linked, match))
		match->start += entry.address - linked;
	else
		*match = (struct symbol_match){ 0 };
	return file;
}
