/* SPDX-License-Identifier: Apache-2.0 */
/*
 * All that is known of one program or library: its code, its tables for unwinding, its symbols and
 * its lines. They may come from several files. Addresses here are those that it was linked at.
 */
#ifndef VMM_PROFILER_OBJECT_H
#define VMM_PROFILER_OBJECT_H

#include <elfutils/libdw.h>
#include <gelf.h>

#include "vmm/profiler/build_id.h"
#include "vmm/profiler/machine.h"
#include "vmm/profiler/symtab.h"

#define MAX_OBJECT_SEGMENTS 16

/* An open file, or the bytes of one from malloc(). */
struct elf_file {
	Elf *elf;
	int fd; /* -1 if there are @bytes */
	uint8_t *bytes;
	size_t size;
};

/* Starts zeroed. */
struct object {
	struct elf_file code; /* the file that is loaded, once that has been found */
	unsigned int machine;
	GElf_Phdr segments[MAX_OBJECT_SEGMENTS];
	size_t nr_segments;
	Dwarf_CFI *cfi;
	uint64_t *function_starts; /* from the tables, in order */
	size_t nr_function_starts;

	struct symtab symtab;
	bool has_all_symbols; /* and not only those for dynamic linking */

	bool wants_lines;
	struct elf_file debug; /* unless the lines are in @code */
	struct lines *lines;
};

/* Take over @file, and whatever @object lacks from it. Returns whether there was anything. */
bool object_add(struct object *object, struct elf_file file);
void object_free(struct object *object);
/* Roughly the memory that it has taken */
size_t object_bytes(const struct object *object);

/* Where the byte at @offset in the file is loaded. */
bool object_address(const struct object *object, uint64_t offset, uint64_t *address);
/* Whether @address is loaded, even if as zeros. */
bool object_has_address(const struct object *object, uint64_t address);
bool object_read(const struct object *object, uint64_t offset, void *to, size_t size);
/* Whether the file @fd has the code that @image has. Pages of zeros in @image stand for any. */
bool object_code_matches(int fd, const uint8_t *image, size_t size);

/* function_starts.c: the functions that have no symbols still have entries in .eh_frame. */
void object_find_functions(struct object *object);
bool object_function_start(const struct object *object, uint64_t address, uint64_t *start);

/* lines.c. NULL if @elf has no lines. It has to outlast the result. */
struct lines *lines_open(Elf *elf);
/* Returns the line of @address and puts its file in @path, or returns 0. */
unsigned int lines_find(struct lines *lines, uint64_t address, char *path, size_t size);
void lines_free(struct lines *lines);

/* cfi.c */
enum cfi_result {
	CFI_CALLER,	 /* the registers are now those of the caller */
	CFI_INTERRUPTED, /* or of the code that a signal has interrupted */
	CFI_END,	 /* this is the outermost frame, or the copy of the stack ends here */
	CFI_UNKNOWN,	 /* there is no entry, and the registers are as they were */
};

enum cfi_result cfi_step(const struct object *object, uint64_t address,
			 const struct stack_reader *stack, struct registers *registers);

#endif
