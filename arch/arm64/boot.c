// SPDX-License-Identifier: Apache-2.0
/* Linux's boot protocol: the kernel at the bottom of RAM, the tree and initrd near the top. */
#include <sys/random.h>

#include "arch/arm64/arm64.h"
#include "arch/arm64/devicetree.h"

#define COMMAND_LINE_SIZE 2048
#define DEFAULT_ARGUMENTS "console=ttyS0 " PANIC_ARGUMENTS " " SYSRQ_ARGUMENTS
/* The SPE driver refuses to load if the kernel is unmapped while user space runs. */
#define SPE_ARGUMENTS "kpti=off"

int boot_files_load(struct machine *machine, struct boot_files *files, struct error *err)
{
	const char *path = machine->config->kernel;
	struct arm64_image *image = &files->image;
	int ret = machine_load_kernel(machine, &files->kernel, err);

	if (ret == 0)
		ret = arm64_image_parse(image, path, files->kernel.bytes, files->kernel.size, err);
	if (ret == 0)
		ret = machine_load_initrd(machine, &files->initrd, err);
	if (ret < 0)
		return ret;
	return machine_check_memory(machine, image->text_offset + image->size + DEVICETREE_BLOCK,
				    files->initrd.size, err);
}

/* A test suite would take Linux's arguments for the names of its tests. */
static int make_command_line(const struct machine *machine, const struct arm64_image *image,
			     char line[COMMAND_LINE_SIZE], struct error *err)
{
	bool is_linux = !image->is_flat;

	return machine_command_line(machine, is_linux ? DEFAULT_ARGUMENTS : NULL,
				    is_linux && machine->config->spe ? SPE_ARGUMENTS : NULL, line,
				    COMMAND_LINE_SIZE, err);
}

static int write_devicetree(struct machine *machine, const struct arm64_image *image,
			    uint64_t address, struct guest_range initrd, struct error *err)
{
	const struct machine_config *config = machine->config;
	uint64_t mpidrs[GICV3_MAX_VCPUS];
	char command_line[COMMAND_LINE_SIZE];
	struct devicetree tree = {
		.command_line = command_line,
		.ram = { RAM_BASE, config->memory },
		.initrd = initrd,
		.mpidrs = mpidrs,
		.nr_cpus = (unsigned int)config->cpus,
		.gicv3 = machine->arch->gicv3,
		.its = machine->arch->its_fd >= 0,
		.nr_pci = machine_count_virtio(machine, VIRTIO_OVER_PCI),
		.nr_mmio = machine_count_virtio(machine, VIRTIO_OVER_MMIO),
		.pmu = config->pmu,
		.spe = config->spe,
	};
	int ret = make_command_line(machine, image, command_line, err);

	for (unsigned int i = 0; ret == 0 && i < tree.nr_cpus; i++)
		ret = cpu_get_register(&machine->vcpus[i], MPIDR_EL1, &mpidrs[i], err);
	if (ret < 0)
		return ret;
	if (getentropy(&tree.seeds, sizeof(tree.seeds)) < 0)
		return error_errno(err, "cannot get random numbers for the guest");
	return devicetree_build(
		&tree, guest_memory_writable(&machine->memory, address, DEVICETREE_MAX_SIZE), err);
}

int boot_guest(struct machine *machine, const struct boot_files *files, struct error *err)
{
	const struct guest_memory *memory = &machine->memory;
	const uint64_t ram_size = machine->config->memory;
	uint64_t entry = RAM_BASE + files->image.text_offset;
	uint64_t tree = devicetree_address(ram_size), id = generation_page(ram_size);
	struct guest_range initrd = { align_down(id - files->initrd.size, 64 * KiB),
				      files->initrd.size };
	int ret;

	if (guest_memory_write(memory, entry, files->kernel.bytes, files->kernel.size) < 0 ||
	    (initrd.size &&
	     guest_memory_write(memory, initrd.start, files->initrd.bytes, initrd.size) < 0))
		return error_set(err, -ENOSPC, "the kernel and initrd do not fit in guest memory");

	ret = machine_write_generation_id(machine, id, err) ?:
		      write_devicetree(machine, &files->image, tree, initrd, err);
	if (ret >= 0)
		ret = cpu_set_register(&machine->vcpus[0], CORE_REG(regs.pc), entry, err);
	if (ret >= 0)
		ret = cpu_set_register(&machine->vcpus[0], CORE_REG(regs.regs[0]), tree, err);
	return ret;
}
