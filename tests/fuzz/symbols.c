// SPDX-License-Identifier: Apache-2.0
/* ELF files with their tables and lines, System.map, a JIT's map, kallsyms and mangled names. */
#include <sys/mman.h>

#include "../unit/fake_linux.h"
#include "fuzz.h"
#include "vmm/profiler/demangle.h"
#include "vmm/profiler/unwind_program.h"

/* Where the seeds have their functions */
static const uint64_t bases[] = { 0x1000, 0x401000, 0xffffffff81000000 };

static int as_file(const uint8_t *data, size_t size)
{
	int fd = memfd_create("symbols", 0);

	fuzz_require(pwrite(fd, data, size, 0) == (ssize_t)size);
	return fd;
}

static void name_by_address(struct analysis *analysis, const uint8_t *data, size_t size)
{
	auto_close int fd = as_file(data, size);
	struct error err;

	if (symbols_read(&analysis->symbols, &(struct place){ (char[]){ "file" }, .fd = fd },
			 NO_PLACE, &err) < 0)
		fuzz_require(strchr(err.text, '\n'));
	if (jits_read(&analysis->jits, 1, fd, 0, &err) < 0)
		fuzz_require(strchr(err.text, '\n'));
	symtab_read_kallsyms(&analysis->kernel.symtab, data, size, bases[2]);
	analysis->kernel.banners = (struct banners){ { 0xffffffff82000040 }, 1 };
	for (uint64_t i = 0; i < 12; i++)
		frames_add_kernel(analysis,
				  bases[i % ARRAY_SIZE(bases)] + i / ARRAY_SIZE(bases) * 16);
	for (size_t at = 0; at + CODE_BLOCK_SIZE <= min_u64(size, 2 * KiB); at += CODE_BLOCK_SIZE)
		frames_add_by_code(analysis,
				   (struct chain_entry){ at + 0xb0, code_hash(data + at, at) });
}

/* Every word of the stack leads back into the file. */
static bool read_stack(const void *size, uint64_t address, uint64_t *word)
{
	*word = hash_bytes(&address, sizeof(address), 0) % *(const size_t *)size;
	return address < MiB;
}

static void unwind_in_file(struct analysis *analysis, const uint8_t *data, size_t size,
			   bool is_copy)
{
	struct process *process =
		processes_enter(&analysis->processes, &(struct process_record){ 1 });
	struct guest_file *file =
		guest_files_add(&analysis->files, &(struct mapping_record){ .cache = is_copy });
	struct program_stack program = { &analysis->files, process, { read_stack, &size } };
	struct elf_file elf = { .fd = is_copy ? -1 : as_file(data, size), .size = size };

	if (is_copy)
		elf.bytes = memcpy(malloc(size), data, size);
	else
		object_code_matches(elf.fd, data, size);
	file->is_searched = file->object.wants_lines = true;
	object_add(&file->object, elf);
	process_map(process, (struct code_mapping){ 0, size, 0, file });
	program.machine = file->object.machine == EM_AARCH64 ? EM_AARCH64 : EM_X86_64;
	for (uint64_t pc = 0; pc < min_u64(size, 8 * KiB); pc += 61) {
		struct call_chain chain = { 0 };

		unwind_program(&program, (struct registers){ pc, UINT32_MAX }, &chain);
		fuzz_require(chain.depth >= 1 && chain.addresses[0] == pc);
		analysis->list.depth = 0;
		frames_add_program(analysis, process, pc, 0);
	}
}

static bool read_input(void *opaque, uint64_t physical, void *to, size_t size)
{
	const struct fuzz_input *input = opaque;

	if (physical > input->size || size > input->size - physical)
		return false;
	memcpy(to, input->data + physical, size);
	return true;
}

/* The input is the constants of a kernel whose kallsyms lists only code. */
static void search_constants(const uint8_t *data, size_t size)
{
	struct fuzz_input input = { data, size };
	struct linux_kernel kernel = { .view.access = { .read = read_input, .opaque = &input },
				       .image_offset = bases[2] };
	size_t vdso_size;

	symtab_add(&kernel.symtab, &(struct symbol_info){ bases[2], .name = "_etext" });
	symtab_add(&kernel.symtab,
		   &(struct symbol_info){ bases[2] + size, .name = "__init_begin" });
	linux_find_unlisted(&kernel);
	free(linux_copy_vdso(&kernel, &vdso_size));
	linux_free(&kernel);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = fuzz_string(&(struct fuzz_input){ data, size });
	struct analysis *analysis = fake_analysis(NULL);
	struct build_id id;
	char name[100];

	demangle(text, name, sizeof(name));
	free(text);
	fuzz_require(strlen(name) < sizeof(name));
	name_by_address(analysis, data, size);
	search_constants(data, size);
	for (int is_copy = 0; build_id_read(&id, data, size) && is_copy < 2; is_copy++)
		unwind_in_file(analysis, data, size, is_copy);
	analysis_free(analysis);
	return 0;
}
