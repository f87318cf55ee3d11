/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Names where no list of mappings leads to a file. The code of a kernel, or of a bare-metal guest,
 * is known by its address. A program is known by its code, as code_hash() describes.
 */
#ifndef VMM_PROFILER_SYMBOLS_H
#define VMM_PROFILER_SYMBOLS_H

#include "vmm/profiler/places.h"
#include "vmm/profiler/stream.h"
#include "vmm/profiler/table.h"

struct symbol_file {
	char *name; /* without its directory */
	size_t place;
	struct symtab symtab;
	uint64_t banner; /* the address of linux_banner, or 0 */
	bool by_address; /* it may be what runs in kernel mode */
	bool is_booted;	 /* it is, and its user mode too unless it is Linux */
	bool has_offset;
	uint64_t offset;
};

/* Starts zeroed. */
struct symbols {
	struct symbol_file *files;
	size_t count;
	struct table blocks; /* from code_hash() to where that block is */
};

/*
 * Read @place, whose file is ELF or a list of symbols, and which has the number @number. A file of
 * the user's that has no symbols is an error.
 */
int symbols_read(struct symbols *symbols, const struct place *place, size_t number,
		 struct error *err);
/* Read the ELF file @fd, only to know it by its code. */
void symbols_read_program(struct symbols *symbols, int fd, const char *path, size_t place);
/* guess.c: do that for the programs that COMMAND names, their interpreters and their libraries. */
void guess_command(struct symbols *symbols, const struct places *places, int opener);
void symbols_free(struct symbols *symbols);

/* How far KASLR has moved the kernel of @file. False if it does not seem to be the one that runs.
 */
bool symbol_file_offset(const struct symbol_file *file, const struct banners *banners,
			uint64_t *offset);

enum symbol_rank {
	SYMBOLS_SURE,	/* of files that are tied to this boot, which overrule the guest's own names
			 */
	SYMBOLS_OTHER,	/* of the rest, which only fill gaps */
	SYMBOLS_BOOTED, /* of a bare-metal guest, for its user mode */
};

/* These return the file that has @address, or NULL. match->start is in the guest. */
const struct symbol_file *symbols_by_address(const struct symbols *symbols,
					     const struct banners *banners, enum symbol_rank rank,
					     uint64_t address, struct symbol_match *match);
/* match->name is NULL if the file lists no function there. */
const struct symbol_file *symbols_by_code(const struct symbols *symbols, struct chain_entry entry,
					  struct symbol_match *match);

#endif
