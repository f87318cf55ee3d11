// SPDX-License-Identifier: Apache-2.0
/* The symbols of an ELF file, and those for dynamic linking, which are all that strip leaves. */
#include <gelf.h>
#include <limits.h>

#include "vmm/profiler/symtab.h"

static bool add_symbol(struct symtab *symtab, Elf *elf, const GElf_Sym *symbol, const char *name)
{
	unsigned int type = GELF_ST_TYPE(symbol->st_info);
	struct symbol_info info = {
		.start = symbol->st_value,
		.function = { name, "" },
		.is_global = GELF_ST_BIND(symbol->st_info) != STB_LOCAL,
	};
	GElf_Shdr section;

	/* Arm's $x and $d only say where code and data start. */
	if (!name || !*name || *name == '$' || type == STT_TLS || symbol->st_shndx == SHN_UNDEF ||
	    symbol->st_shndx >= SHN_LORESERVE ||
	    !gelf_getshdr(elf_getscn(elf, symbol->st_shndx), &section))
		return true;
	info.is_code = (section.sh_flags & SHF_EXECINSTR) &&
		       info.start - section.sh_addr < section.sh_size;
	info.size = info.is_code ? symbol->st_size : 0;
	return symtab_add(symtab, &info);
}

static bool add_section(struct symtab *symtab, Elf *elf, Elf_Scn *section)
{
	struct symbol_info end = { .function = { "", "" } };
	GElf_Shdr header;
	GElf_Sym symbol;
	Elf_Data *data;

	if (!gelf_getshdr(section, &header))
		return true;
	end.start = header.sh_addr + header.sh_size;
	if (header.sh_flags & SHF_EXECINSTR)
		return symtab_add(symtab, &end);
	if (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM)
		return true;
	data = elf_getdata(section, NULL);
	for (int i = 0; data && i < INT_MAX && gelf_getsym(data, i, &symbol); i++) {
		if (!add_symbol(symtab, elf, &symbol,
				elf_strptr(elf, header.sh_link, symbol.st_name)))
			return false;
	}
	return true;
}

int symtab_read_elf(struct symtab *symtab, Elf *elf, struct error *err)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!add_section(symtab, elf, section))
			return error_set(err, -ENOMEM, SYMTAB_TOO_LARGE);
	}
	symtab_sort(symtab);
	return 0;
}
