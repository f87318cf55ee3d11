/* SPDX-License-Identifier: Apache-2.0 */
/* The files that give names. They are read at once, since the sandbox lets nothing be opened. */
#ifndef VMM_PROFILER_SYMBOLS_H
#define VMM_PROFILER_SYMBOLS_H

#include "base/claim.h"
#include "vmm/profiler/symtab.h"

/* Linux moves itself by a multiple of this, on both architectures. */
#define KASLR_ALIGNMENT (2 << 20)
#define KERNEL_FILE	"kernel"

#define MAX_COMMAND_WORDS 128 /* the rest are not looked at */

struct symbol_file {
	char *path;
	struct claim *claim;
	struct symtab symtab;
	bool by_address; /* it may be what runs in kernel mode */
	bool is_booted;	 /* it is, and its user mode too unless it is Linux */
	bool has_offset;
	uint64_t offset;
};

struct symbols {
	struct symbol_file *files;
	size_t count;
	struct table blocks;	 /* from code_hash() to where that block is */
	struct table identities; /* of the files, so that each is read once */
};

void symbols_init(struct symbols *symbols);
void symbols_free(struct symbols *symbols);

/*
 * Read the open file @fd, which is ELF or a list of symbols. @file says how it is to be used, and
 * its path is copied.
 */
int symbols_read(struct symbols *symbols, int fd, struct symbol_file file, struct error *err);

bool is_elf(int fd);
/* NULL on failure, which libelf's functions accept. */
Elf *open_elf(int fd);

/* How far KASLR has moved the kernel of @file. False if it does not seem to be the one that runs.
 */
bool symbol_file_offset(const struct symbol_file *file, const struct banners *banners,
			uint64_t *offset);

void symbols_name(const struct symbols *symbols, struct recording *recording);

/* symbol_search.c: read what --symbols names, FILE[,offset=N] or DIR. */
int symbols_add(struct symbols *symbols, const char *argument, struct error *err);
/* These two guess, so they pass over what is not ELF. */
void symbols_add_kernel(struct symbols *symbols, const char *path);
/* The programs that the words of @argv name, their interpreters, and their libraries. */
void symbols_add_command(struct symbols *symbols, const char *const *argv);

#endif
