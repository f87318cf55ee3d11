// SPDX-License-Identifier: Apache-2.0
/* The kernel's code outside its image: modules and BPF programs. Their tables are read on demand.
 */
#include "vmm/profiler/linux/kernel.h"

#define MAX_MODULES	 1024
#define MAX_PROGRAMS	 4096
#define MAX_ENTRIES	 (1 << 20)   /* symbols or ORC entries of one module */
#define MAX_BYTES	 (256 * MiB) /* of all tables that are ever read */
#define MAX_STRINGS	 (16 * MiB)
#define MODULE_NAME_SIZE 56
#define BPF_NAME_SIZE	 128

struct linux_module {
	uint64_t address; /* of its struct module */
	uint64_t start, size;
	char name[MODULE_NAME_SIZE];
	bool is_read;
	struct symtab symtab;
	struct orc_table orc;
};

struct linux_modules {
	uint64_t list, program_list;
	struct {
		uint32_t link, name, start, size, kallsyms, symbols, nr_symbols, strings;
		uint32_t nr_orcs, orc_starts, orc_entries;
		uint32_t program_link, program_name, program_start, program_end;
	} at;
	bool is_current, are_programs_current;
	uint64_t bytes_read;
	struct symtab programs;
	size_t count;
	struct linux_module all[MAX_MODULES];
};

static void find_offsets(const struct linux_kernel *kernel, struct linux_modules *modules)
{
	uint32_t text = linux_enumerator(kernel, "mod_mem_type", "MOD_TEXT");

	modules->list = linux_symbol(kernel, "modules");
	modules->at.link = linux_offset(kernel, "module", "list");
	modules->at.name = linux_offset(kernel, "module", "name");
	if (text == NO_MEMBER) {
		modules->at.start = linux_offset(kernel, "module", "core_layout.base");
		modules->at.size = linux_offset(kernel, "module", "core_layout.text_size");
	} else {
		uint32_t memory = linux_offset(kernel, "module", "mem") +
				  text * linux_sizeof(kernel, "module_memory");

		modules->at.start = memory + linux_offset(kernel, "module_memory", "base");
		modules->at.size = memory + linux_offset(kernel, "module_memory", "size");
	}
	modules->at.kallsyms = linux_offset(kernel, "module", "kallsyms");
	modules->at.symbols = linux_offset(kernel, "mod_kallsyms", "symtab");
	modules->at.nr_symbols = linux_offset(kernel, "mod_kallsyms", "num_symtab");
	modules->at.strings = linux_offset(kernel, "mod_kallsyms", "strtab");
	modules->at.nr_orcs = linux_offset(kernel, "module", "arch.num_orcs");
	modules->at.orc_starts = linux_offset(kernel, "module", "arch.orc_unwind_ip");
	modules->at.orc_entries = linux_offset(kernel, "module", "arch.orc_unwind");

	modules->program_list = linux_symbol(kernel, "bpf_kallsyms");
	modules->at.program_link = linux_offset(kernel, "bpf_ksym", "lnode");
	modules->at.program_name = linux_offset(kernel, "bpf_ksym", "name");
	modules->at.program_start = linux_offset(kernel, "bpf_ksym", "start");
	modules->at.program_end = linux_offset(kernel, "bpf_ksym", "end");
}

static uint64_t member(const struct linux_kernel *kernel, uint64_t object, uint32_t offset,
		       size_t size)
{
	return offset == NO_MEMBER ? 0 : linux_number(&kernel->view, object + offset, size);
}

/* From malloc(), with a NUL after it, and zeros from the first page that cannot be read. */
static void *copy_table(struct linux_kernel *kernel, uint64_t address, uint64_t size)
{
	void *copy;

	if (!is_kernel_address(address) || size > MAX_BYTES - kernel->modules->bytes_read)
		return NULL;
	kernel->modules->bytes_read += size;
	copy = calloc(1, size + 1);
	if (copy)
		guest_read(&kernel->view.access, kernel->view.layout.paging, address, copy, size);
	return copy;
}

static void read_symbols(struct linux_kernel *kernel, struct linux_module *module)
{
	const struct linux_modules *modules = kernel->modules;
	uint64_t table = member(kernel, module->address, modules->at.kallsyms, 8), strings_size = 0;
	uint64_t count = min_u64(member(kernel, table, modules->at.nr_symbols, 4), MAX_ENTRIES);
	auto_free Elf64_Sym *symbols = copy_table(
		kernel, member(kernel, table, modules->at.symbols, 8), count * sizeof(*symbols));
	auto_free char *strings = NULL;

	for (size_t i = 0; symbols && i < count; i++)
		strings_size = max_u64(strings_size, min_u64(symbols[i].st_name, MAX_STRINGS));
	strings_size += MAX_SYMBOL_NAME;
	strings = copy_table(kernel, member(kernel, table, modules->at.strings, 8), strings_size);
	for (size_t i = 0; symbols && strings && i < count; i++) {
		const Elf64_Sym *symbol = &symbols[i];
		const char *name = strings + min_u64(symbol->st_name, strings_size);

		if (symbol->st_value - module->start >= module->size || !*name || *name == '$')
			continue;
		kernel->modules->bytes_read += strnlen(name, MAX_SYMBOL_NAME);
		if (modules->bytes_read >= MAX_BYTES ||
		    !symtab_add(&module->symtab,
				&(struct symbol_info){
					symbol->st_value, symbol->st_size, name, module->name, true,
					ELF64_ST_BIND(symbol->st_info) != STB_LOCAL }))
			break;
	}
	kernel->modules->bytes_read = min_u64(modules->bytes_read, MAX_BYTES);
	symtab_sort(&module->symtab);
}

static void read_orc(struct linux_kernel *kernel, struct linux_module *module)
{
	const struct linux_modules *modules = kernel->modules;
	uint64_t count = member(kernel, module->address, modules->at.nr_orcs, 4);
	struct orc_table *orc = &module->orc;

	if (!count || count > MAX_ENTRIES)
		return;
	orc->address = member(kernel, module->address, modules->at.orc_starts, 8);
	orc->starts = copy_table(kernel, orc->address, count * sizeof(*orc->starts));
	orc->entries =
		copy_table(kernel, member(kernel, module->address, modules->at.orc_entries, 8),
			   count * ORC_ENTRY_SIZE);
	orc->count = orc->starts && orc->entries ? count : 0;
}

static void free_module(struct linux_module *module)
{
	symtab_free(&module->symtab);
	orc_free(&module->orc);
}

static bool is_same(const struct linux_module *a, const struct linux_module *b)
{
	return a->address == b->address && a->start == b->start && a->size == b->size &&
	       strcmp(a->name, b->name) == 0;
}

/* Make @found the module at @index. If it is a later one already, it keeps its tables. */
static void place(struct linux_modules *modules, size_t index, struct linux_module found)
{
	size_t old = index;

	while (old < modules->count && !is_same(&modules->all[old], &found))
		old++;
	if (old < modules->count)
		found = modules->all[old];
	else if (modules->count < MAX_MODULES)
		modules->count++;
	else
		free_module(&modules->all[--old]);
	modules->all[old] = modules->all[index];
	modules->all[index] = found;
}

static void list_modules(struct linux_kernel *kernel)
{
	struct linux_modules *modules = kernel->modules;
	size_t count = 0;
	uint64_t link;

	if (!modules->list && kernel->lists_only_code)
		modules->list = linux_find_module_list(kernel);
	link = modules->list;
	while (count < MAX_MODULES && (link = linux_number(&kernel->view, link, sizeof(link))) &&
	       link != modules->list) {
		struct linux_module found = { .address = link - modules->at.link };

		found.start = member(kernel, found.address, modules->at.start, 8);
		found.size = member(kernel, found.address, modules->at.size, 4);
		linux_string(&kernel->view, found.address + modules->at.name, found.name,
			     sizeof(found.name));
		place(modules, count++, found);
	}
	while (modules->count > count)
		free_module(&modules->all[--modules->count]);
	modules->is_current = true;
}

static void list_programs(struct linux_kernel *kernel)
{
	struct linux_modules *modules = kernel->modules;
	uint64_t link = modules->program_list;

	symtab_free(&modules->programs);
	for (int i = 0;
	     i < MAX_PROGRAMS && (link = linux_number(&kernel->view, link, sizeof(link))) &&
	     link != modules->program_list;
	     i++) {
		uint64_t program = link - modules->at.program_link;
		uint64_t start = member(kernel, program, modules->at.program_start, 8);
		uint64_t end = member(kernel, program, modules->at.program_end, 8);
		char name[BPF_NAME_SIZE];

		linux_string(&kernel->view, program + modules->at.program_name, name, sizeof(name));
		symtab_add(&modules->programs,
			   &(struct symbol_info){ start, end - start, name, "bpf", true });
	}
	symtab_sort(&modules->programs);
	modules->are_programs_current = true;
}

static struct linux_module *find_module(struct linux_kernel *kernel, uint64_t address)
{
	if (kernel->state != LINUX_UNDERSTOOD)
		return NULL;
	if (!kernel->modules) {
		kernel->modules = calloc(1, sizeof(*kernel->modules));
		if (!kernel->modules)
			return NULL;
		find_offsets(kernel, kernel->modules);
	}
	if (!kernel->modules->is_current)
		list_modules(kernel);
	for (size_t i = 0; i < kernel->modules->count; i++) {
		struct linux_module *module = &kernel->modules->all[i];

		if (address - module->start >= module->size)
			continue;
		if (!module->is_read) {
			read_symbols(kernel, module);
			read_orc(kernel, module);
			module->is_read = true;
		}
		return module;
	}
	return NULL;
}

bool linux_name(struct linux_kernel *kernel, uint64_t address, struct symbol_match *match)
{
	const struct linux_module *module;

	if (symtab_find(&kernel->symtab, address, match))
		return true;
	module = find_module(kernel, address);
	if (module)
		return symtab_find(&module->symtab, address, match);
	if (!kernel->modules)
		return false;
	if (!kernel->modules->are_programs_current)
		list_programs(kernel);
	return symtab_find(&kernel->modules->programs, address, match);
}

const struct orc_table *linux_module_orc(struct linux_kernel *kernel, uint64_t address)
{
	const struct linux_module *module = find_module(kernel, address);

	return module ? &module->orc : NULL;
}

void linux_expire_modules(struct linux_kernel *kernel)
{
	if (kernel->modules)
		kernel->modules->is_current = kernel->modules->are_programs_current = false;
}

void linux_free_modules(struct linux_kernel *kernel)
{
	if (!kernel->modules)
		return;
	for (size_t i = 0; i < kernel->modules->count; i++)
		free_module(&kernel->modules->all[i]);
	symtab_free(&kernel->modules->programs);
	free(kernel->modules);
	kernel->modules = NULL;
}
