/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What a running Linux says about itself: its symbols, its types, its modules and how to unwind its
 * stacks. This parses large tables of the guest's, with libbpf among others, so only a confined
 * process should call it.
 */
#ifndef VMM_PROFILER_LINUX_KERNEL_H
#define VMM_PROFILER_LINUX_KERNEL_H

#include "vmm/profiler/linux/orc.h"
#include "vmm/profiler/linux/view.h"
#include "vmm/profiler/symtab.h"

/* Linux moves itself by a multiple of this, on both architectures. */
#define KASLR_ALIGNMENT (2 * MiB)
#define KERNEL_FILE	"kernel"
#define MAX_BANNERS	8
#define MAX_SEARCHES	4

/* An address in the kernel's image, such as a PC or the handler of an exception. */
struct kernel_hint {
	uint64_t machine;
	uint64_t control; /* as in struct paging */
	uint64_t virtual, physical;
};

/* Where the image has a string that could be linux_banner. That gives away KASLR. */
struct banners {
	uint64_t addresses[MAX_BANNERS];
	size_t count;
};

enum linux_state {
	LINUX_UNKNOWN,
	LINUX_BOOTING,	  /* it has symbols, but its page tables are not yet in use */
	LINUX_NAMED,	  /* it has symbols, and no more will be known; @obstacle says why */
	LINUX_UNDERSTOOD, /* @view works, too */
};

/* Starts zeroed, but for view.access. */
struct linux_kernel {
	struct linux_view view;
	enum linux_state state;
	const char *obstacle;
	struct symtab symtab;
	struct symtab unlisted; /* data that kallsyms leaves out, only to look up by name */
	struct banners banners;
	uint64_t image_offset; /* from a physical address in the image to its virtual one */

	uint64_t searched[MAX_SEARCHES];
	size_t nr_searches;
	uint64_t top_table, probe; /* its page tables, and an address to try them on */
	bool lists_only_code;
	char missing[128];
	struct btf *btf;
	struct orc_format orc_format;
	struct orc_table orc;
	uint32_t frame_record, frame_type; /* on arm64, where a struct pt_regs has these */
	struct linux_modules *modules;
};

/* kernel.c: learn what can be learned from @hint. This is cheap unless @hint leads somewhere new.
 */
void linux_survey(struct linux_kernel *kernel, const struct kernel_hint *hint);
void linux_free(struct linux_kernel *kernel);
/* A copy, from malloc(), of the @size bytes at @address in the image. NULL on failure. */
void *linux_copy_image(const struct linux_kernel *kernel, uint64_t address, uint64_t size);
/* The same for the vDSO of 64-bit programs, which is an ELF file. */
void *linux_copy_vdso(const struct linux_kernel *kernel, size_t *size);

/* 0 if there is no such symbol. */
static inline uint64_t linux_symbol(const struct linux_kernel *kernel, const char *name)
{
	return symtab_address(&kernel->symtab, name) ?: symtab_address(&kernel->unlisted, name);
}

/* unlisted.c: what a kernel without CONFIG_KALLSYMS_ALL does not name. The first needs no types. */
void linux_find_unlisted(struct linux_kernel *kernel);
void linux_find_unlisted_by_types(struct linux_kernel *kernel, uint64_t page_size);
/* The head of the list of modules, or 0 while that is empty. */
uint64_t linux_find_module_list(const struct linux_kernel *kernel);
/* The address of what is exported as @name, by the @size bytes that are at @address; or 0. */
uint64_t linux_find_export(const uint8_t *bytes, size_t size, uint64_t address, const char *name);

/* types.c. These four return NO_MEMBER for what the kernel lacks. @path is like "thread.sp". */
uint32_t linux_offset(const struct linux_kernel *kernel, const char *type, const char *path);
uint32_t linux_sizeof(const struct linux_kernel *kernel, const char *type);
uint32_t linux_enumerator(const struct linux_kernel *kernel, const char *type, const char *name);
uint32_t linux_per_cpu_offset(const struct linux_kernel *kernel, const char *variable);
/* Parse @size bytes of BTF, and fill in the offsets of the layout. Returns NULL, or the obstacle.
 */
const char *linux_read_types(struct linux_kernel *kernel, const void *btf, size_t size);
void linux_free_types(struct linux_kernel *kernel);

/* modules.c: the function at @address, in the image, a module or a BPF program. */
bool linux_name(struct linux_kernel *kernel, uint64_t address, struct symbol_match *match);
/* Modules come and go. Read their list again when it is next needed. */
void linux_expire_modules(struct linux_kernel *kernel);
/* NULL unless a module has @address. */
const struct orc_table *linux_module_orc(struct linux_kernel *kernel, uint64_t address);
void linux_free_modules(struct linux_kernel *kernel);

/*
 * unwind.c: add a kernel stack to @chain, through interrupts and up to the entry from user mode.
 * It needs the PC, and the stack and frame pointers. On arm64 the link register helps.
 */
void linux_unwind(struct linux_kernel *kernel, struct registers registers,
		  const struct stack_reader *stack, struct call_chain *chain);

#endif
