/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The memory of a small x86-64 Linux, for unit tests and fuzz targets: kallsyms, BTF, ORC, a
 * module, and a process with two threads and a program in the page cache. The lab has the real
 * ones.
 */
#ifndef TESTS_UNIT_FAKE_LINUX_H
#define TESTS_UNIT_FAKE_LINUX_H

#include "vmm/profiler/analysis.h"
#include "vmm/profiler/capture.h"

#define FAKE_RAM_SIZE (256 * KiB)
#define FAKE_BASE     UINT64_C(0xffffffff9a000000) /* the kernel's address for the start of RAM */

#define FAKE_PID     41
#define FAKE_TID     42
#define FAKE_PROGRAM UINT64_C(0x401000) /* its second page is mapped here */
#define FAKE_JIT     UINT64_C(0x7e0000000000)
#define FAKE_STACK   UINT64_C(0x7ffc00000000)

#define FAKE_STACK_PAGE	 0x5000 /* its physical address */
#define FAKE_FIRST_FRAME 0x800	/* in that page */

enum kallsyms_layout {
	KALLSYMS_6_1,
	KALLSYMS_6_4,
	KALLSYMS_7_0,
};

struct fake_symbol {
	uint64_t address;
	char name[144]; /* after its type */
};

/* Write the tables to @to, which the kernel has at @address. Returns their size. */
size_t fake_kallsyms(uint8_t *to, uint64_t address, const struct fake_symbol *symbols, size_t count,
		     enum kallsyms_layout layout, bool has_absolute_per_cpu);

struct fake_linux {
	uint8_t ram[FAKE_RAM_SIZE];
	size_t used;
	unsigned int padding; /* words before the first member of most structures */
	size_t nr_reads;

	/* Places that tests change or look at */
	uint64_t runqueue, task, mm, tree_root, program_vma, dentry, cache, module, btf, kallsyms;
	size_t btf_size, kallsyms_size;
	struct registers in_kernel; /* in the module, during a system call */
};

void fake_linux_build(struct fake_linux *fake, unsigned int padding);
/* The address of a member, as the fake's own BTF has it. */
uint64_t fake_member(const struct fake_linux *fake, uint64_t object, const char *type,
		     const char *name);
void fake_put(struct fake_linux *fake, uint64_t address, uint64_t value);

/* An analysis of @fake, with no opener. */
struct analysis *fake_analysis(struct fake_linux *fake);
struct kernel_hint fake_hint(void);
/* Take a sample in the system call, and count it. */
void fake_sample(struct fake_linux *fake, struct analysis *analysis, struct capture *capture);
/* Finish the analysis. Returns text from malloc(). */
char *fake_finish(struct analysis *analysis, profile_writer *write);

#endif
