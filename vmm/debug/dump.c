// SPDX-License-Identifier: Apache-2.0
/*
 * A VM as an ELF core, in the shape of kdump's: notes, then segments, none of them aligned.
 *
 * RAM is in the file once, with holes for what is zero. The first segments describe it by physical
 * address, which is all that crash needs. gdb cannot walk page tables, so further segments point
 * into the same bytes, one for each mapping of the guest's.
 */
#include <elf.h>
#include <stdio.h>
#include <sys/procfs.h>

#include "base/atomic_file.h"
#include "base/memory_image.h"
#include "vmm/debug/address_space.h"
#include "vmm/debug/vmcoreinfo.h"
#include "vmm/snapshot/restore.h"
#include "vmm/snapshot/state.h"

/* The headers are written last, into a hole that has room for the most that there can be. */
#define RAM_OFFSET   (8 * MiB)
#define MAX_MAPPINGS (PN_XNUM - 2 - GUEST_MEMORY_MAX_REGIONS)

/* Every segment has a virtual address. No CPU translates these, so they hide none that it does. */
#define PHYSICAL_BASE BIT(63)
#define UPPER_HALF    BIT(63)

#define NOTE_ALIGNMENT 4

struct core {
	const struct machine *machine;
	struct file_part ram;
	struct mappings mappings;
	char *notes;
	size_t notes_size;
};

static void put_padded(FILE *out, const void *bytes, size_t size)
{
	static const char zeroes[NOTE_ALIGNMENT];

	fwrite(bytes, 1, size, out);
	fwrite(zeroes, 1, align_up(size, NOTE_ALIGNMENT) - size, out);
}

static void put_note(FILE *out, const char *name, uint32_t type, const void *bytes, uint32_t size)
{
	const Elf64_Nhdr header = { (uint32_t)strlen(name) + 1, size, type };

	put_padded(out, &header, sizeof(header));
	put_padded(out, name, header.n_namesz);
	put_padded(out, bytes, size);
}

/* gdb makes a thread of each, and takes no ID of 0. */
static int put_status(FILE *out, const struct machine *machine, const struct kvm_vcpu *vcpu,
		      struct error *err)
{
	struct elf_prstatus status;
	int ret = 0;

	memset(&status, 0, sizeof(status));
	status.pr_pid = (pid_t)vcpu->id + 1;
	for (size_t i = 0; ret == 0 && arch_core_registers[i]; i++) {
		const struct cpu_register *reg = register_find(arch_core_registers[i]);

		ret = reg ? arch_get_register(machine, vcpu, reg, &status.pr_reg[i], err) : 0;
	}
	put_note(out, "CORE", NT_PRSTATUS, &status, sizeof(status));
	return ret;
}

static int put_vcpus(FILE *out, const struct machine *machine, struct error *err)
{
	int ret = 0;

	for (unsigned int i = 0; ret == 0 && i < machine->config->cpus; i++)
		ret = put_status(out, machine, &machine->vcpus[i], err);
	for (unsigned int i = 0; ret == 0 && i < machine->config->cpus; i++) {
		struct core_note note = { 0 };

		ret = arch_core_note(&machine->vcpus[i], &note, err);
		if (note.name)
			put_note(out, note.name, 0, note.bytes, note.size);
	}
	return ret;
}

static int describe(struct core *core, struct error *err)
{
	FILE *out = open_memstream(&core->notes, &core->notes_size);
	struct vmcoreinfo info;
	struct cpu_mmu mmu;
	bool is_linux;
	int ret;

	if (!out)
		return error_no_memory(err);
	ret = put_vcpus(out, core->machine, err) ?:
						   address_space_of_kernel(&mmu, core->machine, err);
	is_linux = ret == 0 && vmcoreinfo_find(&info, &mmu, &core->ram);
	if (is_linux)
		put_note(out, VMCOREINFO_NAME, 0, info.text, info.size);
	if (ferror(out) | fclose(out))
		return error_no_memory(err);
	/* In Linux the lower half is one process's, and would mislead about all the others. */
	return ret   ?:
		       address_space_list(&mmu, is_linux ? UPPER_HALF : 0, MAX_MAPPINGS,
					  &core->mappings, err);
}

static int cannot_write(int code, struct error *err)
{
	error_format_code(err, code, "cannot write it");
	return error_hint(err, code,
			  "choose a place that has room for the RAM that the guest uses");
}

static int capture(struct vmm *vm, struct core *core, struct error *err)
{
	int ret = restore_check_memory(vm, err);

	if (ret < 0)
		return ret;
	ret = sparse_set_size(core->ram.fd, core->ram.offset + core->ram.size);
	ret = ret ?: memory_image_write(&core->ram, &vm->machine.memory);
	return ret < 0 ? cannot_write(ret, err) : describe(core, err);
}

static int capture_still(struct vmm *vm, struct core *core, int timeout_ms, struct error *err)
{
	int ret;

	if (vm->run.stopped)
		return capture(vm, core, err);
	ret = vm_freeze(vm, timeout_ms, err);
	if (ret < 0)
		return ret;
	ret = capture(vm, core, err);
	vm_thaw(vm);
	return ret;
}

static Elf64_Phdr segment_of(const struct guest_memory *memory, struct mapping mapping)
{
	const struct guest_region *region = memory->regions;

	while (mapping.gpa - region->gpa >= region->size)
		region++;
	return (Elf64_Phdr){
		.p_type = PT_LOAD,
		.p_flags = PF_R | PF_W | PF_X,
		.p_offset = RAM_OFFSET + region->offset + mapping.gpa - region->gpa,
		.p_vaddr = mapping.address,
		.p_paddr = mapping.gpa,
		.p_filesz = mapping.size,
		.p_memsz = mapping.size,
	};
}

static int write_headers(const struct core *core, struct error *err)
{
	const struct guest_memory *memory = &core->machine->memory;
	const size_t count = 1 + memory->nr_regions + core->mappings.count;
	const Elf64_Ehdr header = {
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			     EV_CURRENT },
		.e_type = ET_CORE,
		.e_machine = (uint16_t)arch_elf_machine,
		.e_version = EV_CURRENT,
		.e_phoff = sizeof(header),
		.e_ehsize = sizeof(header),
		.e_phentsize = sizeof(Elf64_Phdr),
		.e_phnum = (uint16_t)count,
	};
	Elf64_Phdr *segments = calloc(count, sizeof(*segments));
	Elf64_Phdr *next = segments;
	int fd = core->ram.fd, ret;

	if (!segments)
		return error_no_memory(err);
	*next++ = (Elf64_Phdr){ .p_type = PT_NOTE,
				.p_offset = sizeof(header) + count * sizeof(*segments),
				.p_filesz = core->notes_size,
				.p_memsz = core->notes_size };
	for (size_t i = 0; i < memory->nr_regions; i++) {
		const struct guest_region *region = &memory->regions[i];

		*next++ = segment_of(memory, (struct mapping){ PHYSICAL_BASE + region->gpa,
							       region->gpa, region->size });
	}
	for (size_t i = 0; i < core->mappings.count; i++)
		*next++ = segment_of(memory, core->mappings.list[i]);

	ret = file_write_at(fd, &header, sizeof(header), 0);
	ret = ret ?: file_write_at(fd, segments, count * sizeof(*segments), header.e_phoff);
	ret = ret ?: file_write_at(fd, core->notes, core->notes_size, segments->p_offset);
	free(segments);
	return ret < 0 ? cannot_write(ret, err) : 0;
}

int vmm_save_dump(struct vmm *vm, const char *path, int timeout_ms)
{
	int ret = api_require_started(vm) ?: api_require_outside(vm);
	struct atomic_file file = ATOMIC_FILE_INIT;
	struct core core = { &vm->machine };
	struct error *err = api_error();

	if (ret < 0)
		return ret;
	if (vm->config.sandbox && !vm->config.sandbox_files)
		ret = error_set(err, -EPERM,
				"the sandbox allows no new files\n"
				"start the VM with the option sandbox-files");
	ret = ret ?: atomic_file_open(&file, path, err);
	core.ram = (struct file_part){ file.fd, RAM_OFFSET, vm->machine.memory.size };
	ret = ret ?: capture_still(vm, &core, timeout_ms, err);
	ret = ret ?: write_headers(&core, err);
	ret = ret ?: atomic_file_prepare(&file, err);
	ret = ret ?: atomic_file_commit(&file, err);
	atomic_file_close(&file);
	free(core.mappings.list);
	free(core.notes);
	return ret < 0 ? error_wrap(err, ret, "cannot dump the guest") : 0;
}
