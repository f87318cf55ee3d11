// SPDX-License-Identifier: Apache-2.0
/*
 * The data of an arm64 kernel whose kallsyms lists only code, as that of Debian's 6.1 does.
 *
 * Some variables are exported to modules, and so are in a table of their own. BTF has the per-CPU
 * ones, and the rest is known by its contents.
 */
#include <linux/btf.h>

#include "vmm/profiler/linux/kernel.h"

#define THREAD_SIZE	 (16 * KiB)
#define MAX_DATA_SIZE	 (8 * MiB)
#define MAX_LIST_PROBES	 4096
#define MODULE_ALIGNMENT 64

struct part {
	uint8_t *bytes;
	size_t size;
	uint64_t address;
};

static void add(struct linux_kernel *kernel, const char *name, uint64_t address)
{
	if (address)
		symtab_add(&kernel->unlisted, &(struct symbol_info){ address, .name = name });
}

/* A 32-bit distance from @at */
static uint64_t follow(const uint8_t *bytes, size_t at)
{
	return at + (uint64_t)(int32_t)load_le(bytes + at, 4);
}

/* A struct kernel_symbol starts with the distances to its value and to its name. */
uint64_t linux_find_export(const uint8_t *bytes, size_t size, uint64_t address, const char *name)
{
	const size_t length = strlen(name) + 1;

	for (size_t at = 0; at + 8 <= size; at += 4) {
		uint64_t text = follow(bytes, at + 4);

		if (text < size && length <= size - text && bytes[text] == (uint8_t)*name &&
		    memcmp(bytes + text, name, length) == 0)
			return address + follow(bytes, at);
	}
	return 0;
}

static void add_btf(struct linux_kernel *kernel, const struct part *constants)
{
	struct btf_header header = { BTF_MAGIC, BTF_VERSION, .hdr_len = sizeof(header) };
	const uint8_t *found = memmem(constants->bytes, constants->size, &header,
				      offsetof(struct btf_header, type_off));
	size_t at = found ? (size_t)(found - constants->bytes) : 0;

	if (!found || constants->size - at < sizeof(header))
		return;
	memcpy(&header, found, sizeof(header));
	add(kernel, "__start_BTF", constants->address + at);
	add(kernel, "__stop_BTF",
	    constants->address + at + sizeof(header) + header.str_off + header.str_len);
}

/* It starts on a page, and ends with its section headers. */
static void add_vdso(struct linux_kernel *kernel, const struct part *constants)
{
	for (size_t at = 0; at + sizeof(Elf64_Ehdr) <= constants->size; at += SMALLEST_PAGE) {
		Elf64_Ehdr header;

		memcpy(&header, constants->bytes + at, sizeof(header));
		if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
		    header.e_ident[EI_CLASS] != ELFCLASS64)
			continue;
		add(kernel, "vdso_start", constants->address + at);
		add(kernel, "vdso_end",
		    constants->address + at + header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr));
		return;
	}
}

void linux_find_unlisted(struct linux_kernel *kernel)
{
	static const char *const exports[] = { "init_task", "init_pid_ns", "__per_cpu_offset",
					       "mem_section", "kernel_cpustat" };
	const uint64_t start = linux_symbol(kernel, "_etext");
	const uint64_t size = linux_symbol(kernel, "__init_begin") - start;
	auto_free uint8_t *bytes = linux_copy_image(kernel, start, size);
	const struct part constants = { bytes, size, start };

	if (!bytes)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(exports); i++)
		add(kernel, exports[i], linux_find_export(bytes, size, start, exports[i]));
	add_btf(kernel, &constants);
	add_vdso(kernel, &constants);
}

void linux_find_unlisted_by_types(struct linux_kernel *kernel, uint64_t page_size)
{
	const struct linux_view *view = &kernel->view;
	uint32_t known = linux_per_cpu_offset(kernel, "kernel_cpustat");
	uint32_t wanted = linux_per_cpu_offset(kernel, "runqueues");
	uint64_t anchor = linux_symbol(kernel, "kernel_cpustat");
	uint64_t stack = linux_get(view, linux_symbol(kernel, "init_task"), TASK_STACK);
	uint64_t size = THREAD_SIZE * (linux_symbol(kernel, "kasan_report") ? 2 : 1);

	if (anchor && known != NO_MEMBER && wanted != NO_MEMBER)
		add(kernel, "runqueues", anchor - known + wanted);
	add(kernel, "init_stack", stack);
	add(kernel, "__end_init_stack", stack + max_u64(size, page_size));
}

/* The variables follow the first stack. Only a module has a pointer to itself at @self. */
uint64_t linux_find_module_list(const struct linux_kernel *kernel)
{
	const struct linux_view *view = &kernel->view;
	const uint32_t list = linux_offset(kernel, "module", "list");
	const uint32_t self = linux_offset(kernel, "module", "mkobj.mod");
	const uint64_t text = linux_symbol(kernel, "_stext");
	const uint64_t start = linux_symbol(kernel, "init_stack");
	auto_free uint64_t *words = linux_copy_image(kernel, start, MAX_DATA_SIZE);
	int probes = MAX_LIST_PROBES;

	for (size_t i = 0; words && probes && i < MAX_DATA_SIZE / sizeof(*words); i++) {
		const uint64_t head = start + i * sizeof(*words), module = words[i] - list;

		if (!is_kernel_address(module) || module % MODULE_ALIGNMENT ||
		    module - text < start + MAX_DATA_SIZE - text)
			continue;
		probes--;
		if (linux_number(view, module + self, 8) == module &&
		    linux_number(view, words[i] + sizeof(*words), 8) == head)
			return head;
	}
	return 0;
}
