// SPDX-License-Identifier: Apache-2.0
#include "fake_linux.h"

#include <assert.h>
#include <bpf/btf.h>

#define PAGE	   4096
#define STACK_SIZE (8 * KiB)
#define NR_SYMBOLS 300

/* Physical addresses of what is not allocated */
#define CODE	   0x1000 /* the kernel's functions, of 64 bytes each */
#define MODULE	   0x2000
#define TOP_TABLE  0x3000
#define USER_TABLE 0x4000
#define FILE_PAGES 0x6000 /* two of the program, and one of a JIT's names */
#define HEAP	   0x9000

/* A member is a word, or NAME:WORDS, or NAME=TYPE. A type with a '!' has no padding. */
static const char *const types[] = {
	"!list_head next prev",
	"!upid nr ns",
	"!xarray xa_flags xa_head",
	"!idr idr_rt=xarray",
	"!maple_tree ma_flags ma_root",
	"!maple_range_64 parent pivot:15 slot:16",
	"!maple_arange_64 parent pivot:9 slot:10 gap:12",
	"!qstr hash name",
	"!path mnt dentry",
	"!vfsmount mnt_root",
	"!mm_context vdso",
	"!pt_regs r15 r14 r13 r12 bp bx r11 r10 r9 r8 ax cx dx si di orig_ax ip cs flags sp ss",
	"!module_memory base size",
	"!mod_arch num_orcs orc_unwind_ip orc_unwind",
	"!page flags:8",
	"!folio flags mapping index",
	"rq curr",
	"task_struct pid tgid comm:2 group_leader stack mm fs thread_pid pid_links:2 sas_ss_sp sas_ss_size",
	"pid level tasks numbers:4",
	"pid_namespace idr=idr",
	"mm_struct mm_mt=maple_tree pgd exec_vm end_code start_brk start_stack exe_file context=mm_context",
	"vm_area_struct vm_start vm_end vm_mm vm_flags vm_pgoff vm_file",
	"xa_node shift slots:64",
	"fs_struct root=path",
	"file f_path=path f_mapping",
	"dentry d_parent d_name=qstr d_inode d_children d_sib",
	"mount mnt=vfsmount mnt_parent mnt_mountpoint mnt_mounts=list_head mnt_child=list_head",
	"inode i_size i_mapping",
	"address_space host i_pages=xarray",
	"mem_section section_mem_map",
	"module list=list_head name:7 mem=module_memory kallsyms arch=mod_arch",
	"mod_kallsyms symtab num_symtab strtab",
};

static const char *definition_of(const char *type, size_t length)
{
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		const char *name = types[i] + (*types[i] == '!');

		if (strncmp(name, type, length) == 0 && name[length] == ' ')
			return types[i];
	}
	abort();
}

/* The offset of @name, or the size if there is no such member. With @btf, add the members to it. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static size_t lay_out(const struct fake_linux *fake, const char *definition, const char *name,
		      struct btf *btf)
{
	size_t offset = *definition == '!' ? 0 : 8 * fake->padding;

	for (const char *next = definition; (next = strchr(next, ' '));) {
		size_t length = strcspn(++next, " :="), size = 8;
		const char *detail = next + length + 1;
		char member[32];
		int type = 1;

		snprintf(member, sizeof(member), "%.*s", (int)length, next);
		if (strcmp(member, name) == 0)
			break;
		if (next[length] == ':')
			size = 8 * strtoul(detail, NULL, 10);
		if (next[length] == '=') {
			char inner[32];

			snprintf(inner, sizeof(inner), "%.*s", (int)strcspn(detail, " "), detail);
			size = lay_out(fake, definition_of(inner, strlen(inner)), "", NULL);
			type = btf ? btf__find_by_name(btf, inner) : 0;
		}
		if (btf)
			btf__add_field(btf, member, type, (uint32_t)(8 * offset), 0);
		offset += size;
	}
	return offset;
}

uint64_t fake_member(const struct fake_linux *fake, uint64_t object, const char *type,
		     const char *name)
{
	return object + lay_out(fake, definition_of(type, strlen(type)), name, NULL);
}

void fake_put(struct fake_linux *fake, uint64_t address, uint64_t value)
{
	store_le(fake->ram + (address - FAKE_BASE), 8, value);
}

static uint64_t add(struct fake_linux *fake, const void *bytes, size_t size, size_t alignment)
{
	size_t at = align_up(fake->used, alignment);

	fake->used = at + size;
	assert(fake->used <= FAKE_RAM_SIZE);
	if (bytes)
		memcpy(fake->ram + at, bytes, size);
	return FAKE_BASE + at;
}

#define ADD(type, ...)			 add(fake, (type[]){ __VA_ARGS__ }, sizeof((type[]){ __VA_ARGS__ }), 8)
#define TEXT(text)			 add(fake, text, strlen(text) + 1, 8)
#define NEW(type)			 add(fake, NULL, fake_member(fake, 0, #type, ""), 64)
#define AT(object, type, member)	 fake_member(fake, object, #type, #member)
#define SET(object, type, member, value) fake_put(fake, AT(object, type, member), value)

static void add_btf(struct fake_linux *fake)
{
	struct btf *btf = btf__new_empty();
	const void *bytes;
	uint32_t size;

	btf__add_int(btf, "long", 8, 0);
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		const char *start = types[i] + (*types[i] == '!');
		char name[32];

		snprintf(name, sizeof(name), "%.*s", (int)strcspn(start, " "), start);
		btf__add_struct(btf, name, (uint32_t)lay_out(fake, types[i], "", NULL));
		lay_out(fake, types[i], "", btf);
	}
	btf__add_struct(btf, "orc_entry", ORC_ENTRY_SIZE);
	btf__add_field(btf, "type", 1, 40, 3);
	btf__add_enum(btf, "maple_type", 4);
	btf__add_enum_value(btf, "maple_leaf_64", 1);
	btf__add_enum_value(btf, "maple_arange_64", 3);
	btf__add_enum(btf, "pageflags", 4);
	btf__add_enum_value(btf, "PG_uptodate", 3);
	btf__add_enum(btf, "mod_mem_type", 4);
	btf__add_enum_value(btf, "MOD_TEXT", 0);
	bytes = btf__raw_data(btf, &size);
	fake->btf = add(fake, bytes, size, 8);
	fake->btf_size = size;
	btf__free(btf);
}

static uint64_t add_dentry(struct fake_linux *fake, uint64_t parent, const char *name)
{
	uint64_t dentry = NEW(dentry), children = AT(parent, dentry, d_children);

	SET(dentry, dentry, d_parent, parent ?: dentry);
	fake_put(fake, AT(dentry, dentry, d_name) + 8, TEXT(name));
	SET(dentry, dentry, d_inode, NEW(inode));
	if (parent) {
		SET(dentry, dentry, d_sib, load_le(fake->ram + (children - FAKE_BASE), 8));
		fake_put(fake, children, AT(dentry, dentry, d_sib));
	}
	return dentry;
}

static uint64_t add_xarray(struct fake_linux *fake, size_t first, size_t count, uint64_t entry)
{
	uint64_t node = NEW(xa_node);

	fake_put(fake, AT(node, xa_node, slots) + 8 * first, entry);
	for (size_t i = 1; i < count; i++)
		fake_put(fake, AT(node, xa_node, slots) + 8 * (first + i), first << 2 | 2);
	return node | 2;
}

/* The file of @dentry is one folio, at @physical. @pages is the array of all struct pages. */
static uint64_t add_cache(struct fake_linux *fake, uint64_t dentry, uint64_t pages,
			  uint64_t physical, size_t size)
{
	uint64_t cache = NEW(address_space), inode = NEW(inode),
		 folio = pages + physical / PAGE * 64;

	SET(dentry, dentry, d_inode, inode);
	SET(inode, inode, i_size, size);
	SET(inode, inode, i_mapping, cache);
	SET(cache, address_space, host, inode);
	SET(folio, folio, flags, BIT(3));
	SET(folio, folio, mapping, cache);
	fake_put(fake, AT(cache, address_space, i_pages) + 8,
		 size > PAGE ? add_xarray(fake, 0, 2, folio) : folio);
	return cache;
}

/* It has no sections. Its functions are main() and, with no name, what follows that. */
static void add_program(struct fake_linux *fake)
{
	const struct program {
		Elf64_Ehdr header;
		Elf64_Phdr segments[3];
		Elf64_Nhdr note;
		char note_name[4], id[8];
		Elf64_Dyn tags[3];
		Elf64_Sym symbols[2];
		char strings[16];
	} program = {
		{ { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
		  ET_DYN,
		  EM_X86_64,
		  EV_CURRENT,
		  .e_phoff = sizeof(Elf64_Ehdr),
		  .e_phentsize = sizeof(Elf64_Phdr),
		  .e_phnum = 3 },
		{ { PT_LOAD, PF_R | PF_X, .p_filesz = 2 * PAGE, .p_memsz = 2 * PAGE },
		  { PT_NOTE, .p_offset = offsetof(struct program, note), .p_filesz = 24 },
		  { PT_DYNAMIC, .p_vaddr = offsetof(struct program, tags) } },
		{ 4, 8, NT_GNU_BUILD_ID },
		"GNU",
		{ 1, 2, 3, 4, 5, 6, 7, 8 },
		{ { DT_SYMTAB, { offsetof(struct program, symbols) } },
		  { DT_STRTAB, { offsetof(struct program, strings) } } },
		{ { 0 }, { 1, ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), 0, 1, PAGE, 64 } },
		"\0main",
	};

	memcpy(fake->ram + FILE_PAGES, &program, sizeof(program));
}

static uint64_t add_vma(struct fake_linux *fake, uint64_t start, uint64_t flags)
{
	uint64_t vma = NEW(vm_area_struct);

	SET(vma, vm_area_struct, vm_start, start);
	SET(vma, vm_area_struct, vm_end, start + PAGE);
	SET(vma, vm_area_struct, vm_mm, fake->mm);
	SET(vma, vm_area_struct, vm_flags, flags);
	return vma;
}

/* A leaf has one mapping, between two gaps. */
static uint64_t add_leaf(struct fake_linux *fake, uint64_t start, uint64_t vma)
{
	uint64_t node = add(fake, NULL, 256, 256);

	fake_put(fake, AT(node, maple_range_64, pivot), start - 1);
	fake_put(fake, AT(node, maple_range_64, pivot) + 8, start + PAGE - 1);
	fake_put(fake, AT(node, maple_range_64, slot) + 8, vma);
	return node | 1 << 3 | 4;
}

/* Returns the struct fs_struct. */
static uint64_t add_files(struct fake_linux *fake, uint64_t pages)
{
	static const char names[] = "7e0000000000 40 an old script\n7e0000000000 40 a script\n7e00";
	uint64_t root = add_dentry(fake, 0, "/"), mount = NEW(mount), file = NEW(file);
	uint64_t fs = NEW(fs_struct),
		 map = add_dentry(fake, add_dentry(fake, root, "tmp"), "perf-41.map");

	SET(mount, mount, mnt, root);
	SET(mount, mount, mnt_parent, mount);
	SET(mount, mount, mnt_mountpoint, root);
	fake_put(fake, AT(fs, fs_struct, root), AT(mount, mount, mnt));
	fake_put(fake, AT(fs, fs_struct, root) + 8, root);

	memcpy(fake->ram + FILE_PAGES + 2 * PAGE, names, sizeof(names));
	add_cache(fake, map, pages, FILE_PAGES + 2 * PAGE, strlen(names));
	add_program(fake);
	fake->dentry = add_dentry(fake, add_dentry(fake, root, "bin"), "server");
	fake->cache = add_cache(fake, fake->dentry, pages, FILE_PAGES, 2 * PAGE);
	fake_put(fake, AT(file, file, f_path), AT(mount, mount, mnt));
	fake_put(fake, AT(file, file, f_path) + 8, fake->dentry);
	SET(file, file, f_mapping, fake->cache);
	SET(fake->program_vma, vm_area_struct, vm_file, file);
	SET(fake->program_vma, vm_area_struct, vm_pgoff, 1);
	return fs;
}

static void add_mm(struct fake_linux *fake)
{
	const uint64_t starts[] = { FAKE_PROGRAM, FAKE_JIT, FAKE_STACK };
	uint64_t root = fake->tree_root = add(fake, NULL, 256, 256);

	fake->mm = NEW(mm_struct);
	for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
		uint64_t vma = add_vma(fake, starts[i], starts[i] == FAKE_STACK ? 3 : 5);

		fake->program_vma = fake->program_vma ?: vma;
		fake_put(fake, AT(root, maple_arange_64, pivot) + 8 * i,
			 starts[i] == FAKE_STACK ? UINT64_MAX : starts[i] + MiB);
		fake_put(fake, AT(root, maple_arange_64, slot) + 8 * i,
			 add_leaf(fake, starts[i], vma));
	}
	fake_put(fake, AT(fake->mm, mm_struct, mm_mt) + 8, root | 3 << 3 | 6);
	SET(fake->mm, mm_struct, pgd, FAKE_BASE + USER_TABLE);
	SET(fake->mm, mm_struct, start_stack, FAKE_STACK + 0xf00);
}

/* main() has called a script, and that a function with no name, which is in a system call. */
static void add_stacks(struct fake_linux *fake)
{
	const uint64_t user[] = { FAKE_STACK + FAKE_FIRST_FRAME + 16, FAKE_JIT + 8, 0,
				  FAKE_PROGRAM + 8 };
	uint64_t stack = add(fake, NULL, STACK_SIZE, PAGE);
	uint64_t regs = stack + STACK_SIZE - fake_member(fake, 0, "pt_regs", "");

	SET(fake->task, task_struct, stack, stack);
	memcpy(fake->ram + FAKE_STACK_PAGE + FAKE_FIRST_FRAME, user, sizeof(user));
	SET(regs, pt_regs, ip, FAKE_PROGRAM + 0x100);
	SET(regs, pt_regs, cs, 0x33);
	SET(regs, pt_regs, sp, FAKE_STACK + FAKE_FIRST_FRAME);
	SET(regs, pt_regs, bp, FAKE_STACK + FAKE_FIRST_FRAME);
	fake_put(fake, regs - 8, FAKE_BASE + CODE + 8);
	fake_put(fake, regs - 8 - 24, FAKE_BASE + CODE + 64 + 8);
	fake->in_kernel.pc = FAKE_BASE + MODULE + 4;
	register_set(&fake->in_kernel, X86_SP, regs - 24 - 40);
}

static uint64_t add_task(struct fake_linux *fake, uint32_t tid, const char *name, uint64_t fs)
{
	uint64_t task = NEW(task_struct);

	SET(task, task_struct, pid, tid);
	SET(task, task_struct, tgid, FAKE_PID);
	memcpy(fake->ram + (AT(task, task_struct, comm) - FAKE_BASE), name, strlen(name));
	SET(task, task_struct, group_leader, fake->task ?: task);
	SET(task, task_struct, mm, fake->mm);
	SET(task, task_struct, fs, fs);
	return task;
}

/* Each function of 64 bytes from @code on has one of @entries. Returns where their starts are. */
static uint64_t add_orc(struct fake_linux *fake, uint64_t code, const uint8_t *entries, size_t size,
			uint64_t *entries_address)
{
	uint64_t starts = add(fake, NULL, size / ORC_ENTRY_SIZE * 4, 8);

	for (uint64_t i = 0; i < size / ORC_ENTRY_SIZE; i++)
		store_le(fake->ram + (starts - FAKE_BASE) + 4 * i, 4,
			 code + 64 * i - (starts + 4 * i));
	*entries_address = add(fake, entries, size, 8);
	return starts;
}

static uint64_t add_module(struct fake_linux *fake)
{
	static const uint8_t orc[] = { 40, 0, 0, 0, 5, 2, 0, 0, 0, 0, 0, 0 };
	uint64_t list = NEW(list_head), table = NEW(mod_kallsyms), entries;
	uint64_t module = fake->module = NEW(module);

	fake_put(fake, list, AT(module, module, list));
	SET(module, module, list, list);
	memcpy(fake->ram + (AT(module, module, name) - FAKE_BASE), "driver", sizeof("driver"));
	fake_put(fake, AT(module, module, mem), FAKE_BASE + MODULE);
	fake_put(fake, AT(module, module, mem) + 8, PAGE);
	SET(module, module, kallsyms, table);
	SET(table, mod_kallsyms, symtab, ADD(Elf64_Sym, { 1, .st_value = FAKE_BASE + MODULE }));
	SET(table, mod_kallsyms, num_symtab, 1);
	SET(table, mod_kallsyms, strtab, TEXT("-driver_poll"));
	fake_put(fake, AT(module, module, arch), 2);
	fake_put(fake, AT(module, module, arch) + 8,
		 add_orc(fake, FAKE_BASE + MODULE, orc, sizeof(orc), &entries));
	fake_put(fake, AT(module, module, arch) + 16, entries);
	return list;
}

static void put_number(uint8_t *to, size_t *at, size_t size, uint64_t value)
{
	store_le(to + *at, size, value);
	*at += size;
}

static void put_offsets(uint8_t *to, size_t *at, uint64_t address,
			const struct fake_symbol *symbols, size_t count, bool has_base,
			bool has_absolute_per_cpu)
{
	for (size_t i = 0; i < count; i++) {
		uint64_t offset =
			symbols[i].address - (has_base ? symbols[0].address : address + *at);

		put_number(to, at, 4, has_base && has_absolute_per_cpu && i ? ~offset : offset);
	}
	if (has_base) {
		*at = align_up(*at, 8);
		put_number(to, at, 8, symbols[0].address);
	}
}

/* The token 1 is "fn_", and every other is itself. */
size_t fake_kallsyms(uint8_t *to, uint64_t address, const struct fake_symbol *symbols, size_t count,
		     enum kallsyms_layout layout, bool has_absolute_per_cpu)
{
	const size_t alignment = layout == KALLSYMS_7_0 ? 4 : 8;
	size_t at = 0, start, markers[8], index[256];

	if (layout == KALLSYMS_6_1)
		put_offsets(to, &at, address, symbols, count, true, has_absolute_per_cpu);
	put_number(to, &at, alignment, count);
	start = at;
	for (size_t i = 0; i < count; i++) {
		size_t length = strlen(symbols[i].name);

		if (i % 256 == 0)
			markers[i / 256] = at - start;
		put_number(to, &at, length < 128 ? 1 : 2, length | 0x100);
		memcpy(to + at, symbols[i].name, length);
		at += length;
	}
	at = align_up(at, alignment);
	for (size_t i = 0; i < count; i += 256)
		put_number(to, &at, 4, markers[i / 256]);
	start = at = align_up(at + (layout == KALLSYMS_6_1 ? 3 * count : 0), alignment);
	for (size_t i = 0; i < 256; i++) {
		index[i] = at - start;
		put_number(to, &at, i < 2 ? 4 : 2, i < 2 ? 0x5f6e66 : i);
	}
	at = align_up(at, alignment);
	for (size_t i = 0; i < 256; i++)
		put_number(to, &at, 2, index[i]);
	if (layout != KALLSYMS_6_1)
		put_offsets(to, &at, address, symbols, count, layout == KALLSYMS_6_4,
			    has_absolute_per_cpu);
	return at;
}

static int by_address(const void *left, const void *right)
{
	const struct fake_symbol *a = left, *b = right;

	return (a->address > b->address) - (a->address < b->address);
}

static void add_kernel(struct fake_linux *fake, uint64_t pages)
{
	/* The entry from user mode, a system call, and the end */
	static const uint8_t orc[] = { 0, 0, 0, 0, 5, 3, 24, 0, 0, 0, 5, 2, 0, 0, 0, 0, 0, 0 };
	uint64_t entries, starts = add_orc(fake, FAKE_BASE + CODE, orc, sizeof(orc), &entries);
	uint64_t section = NEW(mem_section), names = NEW(pid_namespace), pid = NEW(pid);
	struct fake_symbol symbols[NR_SYMBOLS] = {
		{ FAKE_BASE + CODE, "Tentry" },
		{ FAKE_BASE + CODE + 64, "Tsys_poll" },
		{ FAKE_BASE + CODE + 128, "D_etext" },
		{ FAKE_BASE + TOP_TABLE, "Dinit_top_pgt" },
		{ FAKE_BASE + TOP_TABLE, "Dinit_stack" },
		{ FAKE_BASE + TOP_TABLE + STACK_SIZE, "D__end_init_stack" },
		{ TEXT("Linux version 6.12"), "Dlinux_banner" },
		{ fake->btf, "R__start_BTF" },
		{ fake->btf + fake->btf_size, "R__stop_BTF" },
		{ starts, "R__start_orc_unwind_ip" },
		{ starts + 12, "R__stop_orc_unwind_ip" },
		{ entries, "R__start_orc_unwind" },
		{ entries + sizeof(orc), "R__stop_orc_unwind" },
		{ fake->runqueue - 64, "Drunqueues" },
		{ ADD(uint64_t, 64), "D__per_cpu_offset" },
		{ names, "Dinit_pid_ns" },
		{ ADD(uint64_t, ADD(uint64_t, section)), "Dmem_section" },
		{ add_module(fake), "Dmodules" },
	};

	SET(section, mem_section, section_mem_map, pages | 7);
	SET(pid, pid, tasks, AT(fake->task, task_struct, pid_links));
	fake_put(fake, AT(names, pid_namespace, idr) + 8, add_xarray(fake, FAKE_TID, 1, pid));
	for (size_t i = 0; i < NR_SYMBOLS; i++) {
		if (!symbols[i].address)
			symbols[i] = (struct fake_symbol){ FAKE_BASE + i, "t\1" };
	}
	qsort(symbols, NR_SYMBOLS, sizeof(*symbols), by_address);
	fake->kallsyms = add(fake, NULL, 0, 8);
	fake->kallsyms_size = fake_kallsyms(fake->ram + fake->used, fake->kallsyms, symbols,
					    NR_SYMBOLS, KALLSYMS_6_4, false);
	fake->used += fake->kallsyms_size;
}

void fake_linux_build(struct fake_linux *fake, unsigned int padding)
{
	uint64_t pages, fs;

	memset(fake, 0, sizeof(*fake));
	fake->used = HEAP;
	fake->padding = padding;
	pages = add(fake, NULL, HEAP / PAGE * 64, 64);
	add_mm(fake);
	fs = add_files(fake, pages);
	fake->task = add_task(fake, FAKE_PID, "server", fs);
	fake->task = add_task(fake, FAKE_TID, "poller", fs);
	fake->runqueue = NEW(rq);
	SET(fake->runqueue, rq, curr, fake->task);
	add_btf(fake);
	add_kernel(fake, pages);
	add_stacks(fake);
}

static bool translate(void *opaque, struct paging paging, uint64_t address, uint64_t *physical)
{
	const bool is_user = paging.table == USER_TABLE;

	*physical = is_user ? address - FAKE_STACK + FAKE_STACK_PAGE : address - FAKE_BASE;
	if (is_user)
		return address - FAKE_STACK < PAGE;
	return paging.table == TOP_TABLE && *physical < FAKE_RAM_SIZE;
}

/* The search for kallsyms reads a mebibyte at a time. */
static bool read_ram(void *opaque, uint64_t physical, void *to, size_t size)
{
	struct fake_linux *fake = opaque;
	size_t part;

	fake->nr_reads++;
	if (physical >= FAKE_RAM_SIZE)
		return false;
	part = min_u64(size, FAKE_RAM_SIZE - physical);
	memcpy(to, fake->ram + physical, part);
	memset((uint8_t *)to + part, 0, size - part);
	return true;
}

static bool read_file(void *opaque, uint64_t cache, uint64_t offset, void *to, size_t size)
{
	return linux_read_cache(&((struct analysis *)opaque)->kernel.view, cache, offset, to, size);
}

struct analysis *fake_analysis(struct fake_linux *fake)
{
	static const struct places none = { 0 };
	const struct analysis_inputs inputs = {
		{ translate, read_ram, fake }, { read_file }, -1, &none
	};
	struct analysis *analysis;
	struct error err;

	if (analysis_create(&analysis, &inputs, &err) < 0)
		abort();
	analysis->files.reader.opaque = analysis;
	analysis->profile.hertz = 99;
	return analysis;
}

struct kernel_hint fake_hint(void)
{
	return (struct kernel_hint){ EM_X86_64, 0, FAKE_BASE + CODE, CODE };
}

void fake_sample(struct fake_linux *fake, struct analysis *analysis, struct capture *capture)
{
	struct sample_record sample = { .mode = VMM_SAMPLE_MODE_KERNEL, .kernel = fake->in_kernel };

	capture->view = analysis->kernel.view;
	capture->records.size = capture->next_walk_ns = 0; /* so that a slow host changes nothing */
	if (!capture_sample(capture, &sample))
		record_add(&capture->records, RECORD_CHAIN,
			   &(struct chain_entry){ sample.kernel.pc }, sizeof(struct chain_entry));
	record_add(&capture->records, RECORD_SAMPLE, &sample, sizeof(sample));
	analysis_count(analysis, &capture->records);
}

char *fake_finish(struct analysis *analysis, profile_writer *write)
{
	char *text = NULL;
	size_t size = 0;
	FILE *out = open_memstream(&text, &size);

	jits_read_all_again(&analysis->jits);
	analysis_finish(analysis);
	if (!out || !profile_finish(&analysis->profile) || !write(&analysis->profile, out) ||
	    fclose(out) != 0)
		abort();
	return text;
}
