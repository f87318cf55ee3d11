// SPDX-License-Identifier: Apache-2.0
/*
 * The symbols of an ELF file; those for dynamic linking, which are all that strip leaves; and the
 * stubs through which it calls other files.
 */
#include <gelf.h>
#include <limits.h>
#include <stdio.h>

#include "vmm/profiler/symtab.h"

#define PLT_ENTRY_SIZE	    16
#define GOT_ENTRY_SIZE	    8
#define MAX_DYNAMIC_TAGS    1024
#define MAX_SEGMENTS	    64
#define MAX_SYMBOL_SECTIONS 4

static bool add_symbol(struct symtab *symtab, const GElf_Sym *symbol, const char *name,
		       bool is_code)
{
	char plain[MAX_SYMBOL_NAME];

	/* Arm's $x and $d only say where code and data start. */
	if (!name || !*name || *name == '$' || GELF_ST_TYPE(symbol->st_info) == STT_TLS ||
	    symbol->st_shndx == SHN_UNDEF || symbol->st_shndx >= SHN_LORESERVE)
		return true;
	/* The full symbols have a name's version after it, where the dynamic ones do not. */
	if (strstr(name, "@@") || strstr(name, "@GLIBC")) {
		snprintf(plain, sizeof(plain), "%.*s", (int)strcspn(name, "@"), name);
		name = plain;
	}
	return symtab_add(symtab, &(struct symbol_info){
					  .start = symbol->st_value,
					  .size = symbol->st_size,
					  .name = name,
					  .is_code = is_code,
					  .is_global = GELF_ST_BIND(symbol->st_info) != STB_LOCAL,
				  });
}

static bool is_in_code(Elf *elf, const GElf_Sym *symbol)
{
	GElf_Shdr section;

	return gelf_getshdr(elf_getscn(elf, symbol->st_shndx), &section) &&
	       (section.sh_flags & SHF_EXECINSTR) &&
	       symbol->st_value - section.sh_addr < section.sh_size;
}

static bool add_symbols(struct symtab *symtab, Elf *elf, Elf_Scn *section, size_t strings)
{
	Elf_Data *data = elf_getdata(section, NULL);
	GElf_Sym symbol;

	for (int i = 0; data && i < INT_MAX && gelf_getsym(data, i, &symbol); i++) {
		if (!add_symbol(symtab, &symbol, elf_strptr(elf, strings, symbol.st_name),
				is_in_code(elf, &symbol)))
			return false;
	}
	return true;
}

Elf_Scn *elf_find_section(Elf *elf, const char *name, GElf_Shdr *header)
{
	Elf_Scn *section = NULL;
	size_t names;

	if (elf_getshdrstrndx(elf, &names) != 0)
		return NULL;
	while ((section = elf_nextscn(elf, section))) {
		if (gelf_getshdr(section, header) && header->sh_type != SHT_NOBITS &&
		    strcmp(elf_strptr(elf, names, header->sh_name) ?: "", name) == 0)
			break;
	}
	return section;
}

bool elf_has_section(Elf *elf, const char *name)
{
	GElf_Shdr header;

	return elf_find_section(elf, name, &header);
}

/* The stubs are in the order of the slots that they jump through, after a header. */
static bool add_stubs(struct symtab *symtab, Elf *elf, unsigned int machine)
{
	GElf_Shdr stubs, header = { 0 }, symbols;
	Elf_Data *relocations = elf_getdata(elf_find_section(elf, ".rela.plt", &header), NULL);
	uint64_t first = UINT64_MAX, skipped = 0;
	Elf_Scn *dynsym = elf_find_section(elf, ".dynsym", &symbols);
	GElf_Rela relocation;

	if (!relocations || !dynsym)
		return true;
	if (!elf_find_section(elf, ".plt.sec", &stubs)) {
		if (!elf_find_section(elf, ".plt", &stubs))
			return true;
		skipped = machine == EM_AARCH64 ? 2 : 1;
	}
	for (int i = 0; i < INT_MAX && gelf_getrela(relocations, i, &relocation); i++)
		first = min_u64(first, relocation.r_offset);
	/* With BTI or signed slots, a stub of arm64's can be longer. Such stubs keep no name. */
	if (stubs.sh_size / PLT_ENTRY_SIZE > skipped + header.sh_size / sizeof(Elf64_Rela) + 2)
		return true;
	for (int i = 0; i < INT_MAX && gelf_getrela(relocations, i, &relocation); i++) {
		uint64_t index = skipped + (relocation.r_offset - first) / GOT_ENTRY_SIZE;
		const char *target = NULL;
		char name[MAX_SYMBOL_NAME];
		GElf_Sym symbol;

		if (index >= stubs.sh_size / PLT_ENTRY_SIZE)
			continue;
		if (gelf_getsym(elf_getdata(dynsym, NULL), (int)GELF_R_SYM(relocation.r_info),
				&symbol))
			target = elf_strptr(elf, symbols.sh_link, symbol.st_name);
		snprintf(name, sizeof(name), "%.4000s@plt", target && *target ? target : "ifunc");
		if (!symtab_add(symtab,
				&(struct symbol_info){ stubs.sh_addr + index * PLT_ENTRY_SIZE,
						       PLT_ENTRY_SIZE, name, .is_code = true }))
			return false;
	}
	return true;
}

/* The bytes of the file that are loaded from @address on. NULL if there are none. */
static const char *loaded_at(Elf *elf, uint64_t address, size_t *size)
{
	GElf_Phdr segment;

	for (int i = 0; i < MAX_SEGMENTS && gelf_getphdr(elf, i, &segment); i++) {
		uint64_t within = address - segment.p_vaddr;
		const Elf_Data *data;

		if (segment.p_type != PT_LOAD || within >= segment.p_filesz)
			continue;
		data = elf_getdata_rawchunk(elf, (int64_t)(segment.p_offset + within),
					    segment.p_filesz - within, ELF_T_BYTE);
		*size = data ? data->d_size : 0;
		return data ? data->d_buf : NULL;
	}
	return NULL;
}

static uint64_t dynamic_value(Elf *elf, int64_t tag)
{
	const char *entries = NULL;
	GElf_Phdr segment;
	Elf64_Dyn entry;
	size_t size = 0;

	for (int i = 0; !entries && i < MAX_SEGMENTS && gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type == PT_DYNAMIC)
			entries = loaded_at(elf, segment.p_vaddr, &size);
	}
	for (size_t i = 0; entries && i < min_u64(size / sizeof(entry), MAX_DYNAMIC_TAGS); i++) {
		memcpy(&entry, entries + i * sizeof(entry), sizeof(entry));
		if (entry.d_tag == tag || entry.d_tag == DT_NULL)
			return entry.d_tag == tag ? entry.d_un.d_val : 0;
	}
	return 0;
}

/* What a guest has in memory of a file seldom includes its sections. Strings follow the symbols. */
static bool add_without_sections(struct symtab *symtab, Elf *elf)
{
	uint64_t first = dynamic_value(elf, DT_SYMTAB), end = dynamic_value(elf, DT_STRTAB);
	size_t size = 0, strings_size = 0;
	const char *symbols = loaded_at(elf, first, &size);
	const char *strings = loaded_at(elf, end, &strings_size);
	Elf64_Sym symbol;

	if (!symbols || !strings || end <= first)
		return true;
	size = min_u64(size, end - first);
	for (size_t at = 0; at + sizeof(symbol) <= size; at += sizeof(symbol)) {
		memcpy(&symbol, symbols + at, sizeof(symbol));
		if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size &&
		    symbol.st_name < strings_size &&
		    memchr(strings + symbol.st_name, 0,
			   min_u64(strings_size - symbol.st_name, MAX_SYMBOL_NAME)) &&
		    !add_symbol(symtab, &symbol, strings + symbol.st_name, true))
			return false;
	}
	return true;
}

static bool add_all(struct symtab *symtab, Elf *elf)
{
	unsigned int nr_tables = 0;
	GElf_Shdr header;
	GElf_Ehdr file;

	for (Elf_Scn *section = NULL;
	     (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);) {
		const struct symbol_info end = { header.sh_addr + header.sh_size, .name = "" };

		if ((header.sh_flags & SHF_EXECINSTR) && !symtab_add(symtab, &end))
			return false;
		if ((header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM) &&
		    nr_tables++ < MAX_SYMBOL_SECTIONS &&
		    !add_symbols(symtab, elf, section, header.sh_link))
			return false;
	}
	if (!gelf_getehdr(elf, &file) || file.e_ident[EI_CLASS] != ELFCLASS64)
		return true;
	if (!elf_has_section(elf, ".shstrtab") && !nr_tables)
		return add_without_sections(symtab, elf);
	return add_stubs(symtab, elf, file.e_machine);
}

int symtab_read_elf(struct symtab *symtab, Elf *elf, struct error *err)
{
	bool has_room = add_all(symtab, elf);

	symtab_sort(symtab);
	return has_room ? 0 : error_set(err, -ENOMEM, SYMTAB_TOO_LARGE);
}
