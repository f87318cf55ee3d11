// SPDX-License-Identifier: Apache-2.0
/*
 * Finding Linux. Its image is contiguous in physical memory, and holds kallsyms, BTF and ORC. So
 * any address in the image leads to the symbols, and they lead to everything else.
 */
#include "vmm/profiler/linux/kernel.h"

#define CHUNK_SIZE MiB
#define MAX_TABLE  (128 * MiB)
#define BANNER	   "Linux version "

#define NOT_ALL_LISTED "it was built without CONFIG_KALLSYMS_ALL"

/* How far from a hint the symbols can be. They usually follow it closely. */
#define REACH_BEFORE (32 * MiB)
#define REACH_AFTER  (64 * MiB)
#define FIRST_REACH  (8 * MiB)

#define MIN_STACK_SIZE (8 * KiB)
#define MAX_STACK_SIZE (128 * KiB)

#define TCR_TG1 GENMASK(31, 30)
/* With 64 KiB pages, a kernel for 52-bit addresses uses the end of its top table on other CPUs. */
#define NARROW_TABLE_OFFSET 0x1e00
/* arm64's top table ends less than 64 KiB before __init_begin, and is one page. */
#define TABLE_REACH (128 * KiB)

/* Physical memory around a hint. Only the part from @first to @last has been read. */
struct window {
	uint8_t *bytes;
	uint64_t physical;
	size_t first, last;
};

static void load(const struct linux_kernel *kernel, struct window *window, size_t from, size_t to)
{
	const struct guest_access *access = &kernel->view.access;

	/* What is not RAM stays zero. */
	for (size_t at = from; at < to; at += CHUNK_SIZE)
		access->read(access->opaque, window->physical + at, window->bytes + at, CHUNK_SIZE);
	window->first = min_u64(window->first, from);
	window->last = max_u64(window->last, to);
}

static bool read_symbols(struct linux_kernel *kernel, const struct window *window)
{
	symtab_free(&kernel->symtab);
	if (!symtab_read_kallsyms(&kernel->symtab, window->bytes + window->first,
				  window->last - window->first,
				  window->physical + window->first + kernel->image_offset))
		return true;
	symtab_free(&kernel->symtab);
	return false;
}

static bool search(struct linux_kernel *kernel, struct window *window)
{
	for (size_t reach = FIRST_REACH; reach <= REACH_AFTER; reach *= 2) {
		load(kernel, window, window->last, REACH_BEFORE + reach);
		if (read_symbols(kernel, window))
			return true;
	}
	load(kernel, window, 0, REACH_BEFORE);
	return read_symbols(kernel, window);
}

static struct banners find_banners(const struct window *window, uint64_t image_offset)
{
	const uint8_t *at = window->bytes + window->first, *end = window->bytes + window->last;
	struct banners banners = { 0 };

	while (banners.count < MAX_BANNERS &&
	       (at = memmem(at, (size_t)(end - at), BANNER, strlen(BANNER))))
		banners.addresses[banners.count++] =
			window->physical + (uint64_t)(at++ - window->bytes) + image_offset;
	return banners;
}

static bool read_offset(const struct linux_kernel *kernel, uint64_t physical, uint64_t *offset)
{
	const struct guest_access *access = &kernel->view.access;

	return access->read(access->opaque, physical, offset, sizeof(*offset)) && *offset &&
	       *offset % KASLR_ALIGNMENT == 0;
}

/*
 * With KPTI, arm64 has its vectors in a second mapping, whose address says nothing of the image's.
 * Symbols that have a base are right all the same, and linux_banner then gives the offset. Those
 * that count from their own address are all wrong by the same amount, and kimage_voffset has it.
 * If neither is listed, the symbols are taken to have a base, and kimage_voffset is exported.
 */
static void correct_offset(struct linux_kernel *kernel, const struct window *window)
{
	const struct banners found = find_banners(window, 0);
	uint64_t banner = linux_symbol(kernel, "linux_banner"), offset = 0;
	uint64_t variable = linux_symbol(kernel, "kimage_voffset");

	if (!variable) {
		variable = linux_find_export(window->bytes + window->first,
					     window->last - window->first,
					     window->physical + window->first, "kimage_voffset");
		if (read_offset(kernel, variable, &offset))
			kernel->image_offset = offset;
		return;
	}
	for (size_t i = 0; banner && i < found.count; i++) {
		uint64_t assumed = banner - found.addresses[i];

		if (assumed % SMALLEST_PAGE || !read_offset(kernel, variable - assumed, &offset))
			continue;
		kernel->image_offset = offset;
		if (offset != assumed)
			read_symbols(kernel, window);
		return;
	}
}

static bool is_new_place(struct linux_kernel *kernel, const struct kernel_hint *hint)
{
	uint64_t offset = hint->virtual - hint->physical;

	for (size_t i = 0; i < kernel->nr_searches; i++) {
		if (kernel->searched[i] == offset)
			return false;
	}
	if (kernel->nr_searches == MAX_SEARCHES)
		return false;
	kernel->searched[kernel->nr_searches++] = offset;
	return true;
}

static void find_image(struct linux_kernel *kernel, const struct kernel_hint *hint)
{
	auto_free uint8_t *bytes = calloc(1, REACH_BEFORE + REACH_AFTER);
	struct window window = { bytes, align_down(hint->physical, CHUNK_SIZE) - REACH_BEFORE,
				 REACH_BEFORE, REACH_BEFORE };
	struct banners banners;

	if (!bytes)
		return;
	kernel->image_offset = hint->virtual - hint->physical;
	if (search(kernel, &window)) {
		kernel->state = LINUX_BOOTING;
		if (kernel->image_offset % KASLR_ALIGNMENT)
			correct_offset(kernel, &window);
	}
	banners = find_banners(&window, kernel->image_offset);
	if (!banners.count || kernel->image_offset % KASLR_ALIGNMENT)
		return;
	kernel->banners = banners;
	if (kernel->state == LINUX_UNKNOWN)
		kernel->obstacle = "it has no kallsyms";
}

void *linux_copy_image(const struct linux_kernel *kernel, uint64_t address, uint64_t size)
{
	const struct guest_access *access = &kernel->view.access;
	uint8_t *copy = address && size && size <= MAX_TABLE ? malloc(size) : NULL;

	for (uint64_t done = 0; copy && done < size; done += CHUNK_SIZE) {
		if (!access->read(access->opaque, address + done - kernel->image_offset,
				  copy + done, min_u64(size - done, CHUNK_SIZE))) {
			free(copy);
			return NULL;
		}
	}
	return copy;
}

static void *copy_between(const struct linux_kernel *kernel, const char *first, const char *end,
			  size_t *size)
{
	uint64_t start = linux_symbol(kernel, first);

	*size = linux_symbol(kernel, end) - start;
	return linux_copy_image(kernel, start, *size);
}

void *linux_copy_vdso(const struct linux_kernel *kernel, size_t *size)
{
	uint64_t image =
		linux_symbol(kernel, "vdso64_image") ?: linux_symbol(kernel, "vdso_image_64");
	const struct linux_view *view = &kernel->view;

	if (!image)
		return copy_between(kernel, "vdso_start", "vdso_end", size);
	*size = linux_number(view, image + linux_offset(kernel, "vdso_image", "size"), 8);
	return linux_copy_image(
		kernel, linux_number(view, image + linux_offset(kernel, "vdso_image", "data"), 8),
		*size);
}

/* A process's tables may be freed, or lack the kernel. The kernel's own are always right. */
static bool try_table(struct linux_kernel *kernel, const struct kernel_hint *hint, uint64_t table)
{
	const struct guest_access *access = &kernel->view.access;
	struct paging *paging = &kernel->view.layout.paging;
	uint64_t physical;

	for (uint64_t skip = 0; skip <= NARROW_TABLE_OFFSET; skip += NARROW_TABLE_OFFSET) {
		*paging = (struct paging){ hint->control, table - kernel->image_offset + skip };
		if (access->translate(access->opaque, *paging, kernel->probe, &physical) &&
		    physical == kernel->probe - kernel->image_offset)
			return true;
	}
	return false;
}

static bool find_paging(struct linux_kernel *kernel, const struct kernel_hint *hint)
{
	const uint64_t reach = kernel->lists_only_code ? TABLE_REACH : 0;

	for (uint64_t back = 0; back <= reach; back += SMALLEST_PAGE) {
		if (try_table(kernel, hint, kernel->top_table - back))
			return true;
	}
	return false;
}

static uint64_t page_size_of(const struct linux_layout *layout)
{
	static const uint64_t arm64_pages[] = { 4 * KiB, 16 * KiB, 4 * KiB, 64 * KiB };

	if (layout->machine == EM_X86_64)
		return SMALLEST_PAGE;
	return arm64_pages[FIELD_GET(TCR_TG1, layout->paging.control)];
}

static const char *read_layout(struct linux_kernel *kernel)
{
	struct linux_layout *layout = &kernel->view.layout;
	uint64_t stack = linux_symbol(kernel, "init_stack");
	uint64_t stack_end =
		linux_symbol(kernel, "__end_init_stack") ?: linux_symbol(kernel, "__end_init_task");
	/* x86 leaves a gap above the registers for FRED, and has had this symbol for as long. */
	uint64_t regs = linux_symbol(kernel, "__top_init_kernel_stack") ?:
				stack_end - linux_sizeof(kernel, "pt_regs");

	layout->page_size = page_size_of(layout);
	layout->stack_size = stack_end - stack;
	layout->user_regs = regs - stack;
	layout->runqueues = linux_symbol(kernel, "runqueues");
	layout->per_cpu_offsets = linux_symbol(kernel, "__per_cpu_offset");
	layout->pid_namespace = linux_symbol(kernel, "init_pid_ns");
	layout->memory_sections = linux_symbol(kernel, "mem_section");
	if (!layout->runqueues || !layout->per_cpu_offsets)
		return kernel->lists_only_code ? NOT_ALL_LISTED : "it was built without CONFIG_SMP";
	if (layout->stack_size < MIN_STACK_SIZE || layout->stack_size > MAX_STACK_SIZE ||
	    layout->user_regs >= layout->stack_size)
		return "the size of its stacks is not known";
	return NULL;
}

static void read_orc(struct linux_kernel *kernel)
{
	struct orc_table *orc = &kernel->orc;
	size_t starts_size, entries_size;

	orc->address = linux_symbol(kernel, "__start_orc_unwind_ip");
	orc->starts =
		copy_between(kernel, "__start_orc_unwind_ip", "__stop_orc_unwind_ip", &starts_size);
	orc->entries =
		copy_between(kernel, "__start_orc_unwind", "__stop_orc_unwind", &entries_size);
	if (orc->starts && orc->entries)
		orc->count =
			min_u64(starts_size / sizeof(*orc->starts), entries_size / ORC_ENTRY_SIZE);
	orc_recognise(&kernel->orc_format, orc);
}

static const char *understand(struct linux_kernel *kernel)
{
	size_t size;
	auto_free void *btf = copy_between(kernel, "__start_BTF", "__stop_BTF", &size);
	const char *obstacle;

	if (!btf)
		return "it was built without CONFIG_DEBUG_INFO_BTF";
	obstacle = linux_read_types(kernel, btf, size);
	if (!obstacle && kernel->lists_only_code)
		linux_find_unlisted_by_types(kernel, page_size_of(&kernel->view.layout));
	obstacle = obstacle ?: read_layout(kernel);
	if (!obstacle && kernel->view.layout.machine == EM_X86_64)
		read_orc(kernel);
	return obstacle;
}

static void find_landmarks(struct linux_kernel *kernel, uint64_t machine)
{
	kernel->probe = linux_symbol(kernel, "linux_banner");
	kernel->top_table =
		linux_symbol(kernel, machine == EM_X86_64 ? "init_top_pgt" : "swapper_pg_dir");
	kernel->lists_only_code =
		kernel->state == LINUX_BOOTING && machine == EM_AARCH64 && !kernel->probe;
	if (!kernel->lists_only_code)
		return;
	kernel->probe = linux_symbol(kernel, "_stext");
	kernel->top_table = linux_symbol(kernel, "__init_begin");
	linux_find_unlisted(kernel);
}

void linux_survey(struct linux_kernel *kernel, const struct kernel_hint *hint)
{
	if (!is_kernel_address(hint->virtual))
		return;
	if (kernel->state == LINUX_UNKNOWN && is_new_place(kernel, hint)) {
		find_image(kernel, hint);
		find_landmarks(kernel, hint->machine);
	}
	if (kernel->state != LINUX_BOOTING)
		return;
	kernel->view.layout.machine = hint->machine;
	if (!kernel->top_table || !kernel->probe) {
		kernel->obstacle = NOT_ALL_LISTED;
	} else if (find_paging(kernel, hint)) {
		kernel->obstacle = understand(kernel);
	} else {
		kernel->obstacle = "its page tables were not found";
		return;
	}
	kernel->state = kernel->obstacle ? LINUX_NAMED : LINUX_UNDERSTOOD;
}

void linux_free(struct linux_kernel *kernel)
{
	linux_free_modules(kernel);
	linux_free_types(kernel);
	orc_free(&kernel->orc);
	symtab_free(&kernel->symtab);
	symtab_free(&kernel->unlisted);
	*kernel = (struct linux_kernel){ .view.access = kernel->view.access };
}
