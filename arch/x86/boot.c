// SPDX-License-Identifier: Apache-2.0
/* Fills guest memory: the kernel where it is linked, and the initrd at the top of low RAM. */
#include <limits.h>
#include <stdio.h>
#include <sys/random.h>

#include "arch/x86/acpi.h"
#include "arch/x86/boot_info.h"
#include "arch/x86/mptable.h"
#include "arch/x86/x86.h"
#include "base/units.h"
#include "devices/virtio/transport.h"

#define COMMAND_LINE_SIZE 2048
/* On hardware-reduced ACPI, Linux would otherwise go back to real mode to reboot. */
#define DEFAULT_ARGUMENTS "console=ttyS0 reboot=k " PANIC_ARGUMENTS " " SYSRQ_ARGUMENTS
#define INITRD_ALIGNMENT  (4 * KiB)
#define LINUX_KERNEL_MAP  UINT64_C(0xffffffff80000000)

static uint64_t low_ram_end(const struct machine *machine)
{
	return min_u64(machine->config->memory, LOW_RAM_END);
}

int boot_files_load(struct machine *machine, struct boot_files *files, struct error *err)
{
	const char *path = machine->config->kernel;
	struct x86_image *image = &files->image;
	int ret = machine_load_kernel(machine, &files->kernel, err);

	ret = ret ?: x86_image_parse(image, path, files->kernel.bytes, files->kernel.size, err);
	ret = ret ?: machine_load_initrd(machine, &files->initrd, err);
	ret = ret ?: machine_check_memory(machine, image->end, files->initrd.size, err);
	if (ret == 0 && image->end + files->initrd.size + INITRD_ALIGNMENT > low_ram_end(machine))
		return error_set(err, -ENOSPC,
				 "the kernel and initrd do not fit in the %s of RAM below 4G\n"
				 "use a smaller initrd",
				 size_text(low_ram_end(machine)).text);
	return ret;
}

void boot_files_unload(struct boot_files *files)
{
	x86_image_free(&files->image);
	file_unload(&files->kernel);
	file_unload(&files->initrd);
}

/* The first 2 MiB are always RAM. */
static void *low_memory(const struct machine *machine, uint64_t gpa, uint64_t size)
{
	return guest_memory_writable(&machine->memory, gpa, size);
}

static int write_firmware(const struct machine *machine, struct error *err)
{
	/* For guests that reboot through the BIOS: mov $0xfe, %al; out %al, $0x64; hlt */
	static const uint8_t reset[] = { 0xb0, I8042_RESET, 0xe6, I8042_PORT, 0xf4 };
	const struct acpi_machine acpi = {
		.nr_cpus = (unsigned int)machine->config->cpus,
		.nr_pci = machine_count_virtio(machine, VIRTIO_OVER_PCI),
		.nr_mmio = machine_count_virtio(machine, VIRTIO_OVER_MMIO),
		.keyboard = machine->config->keyboard,
	};
	int ret = acpi_build(&acpi, low_memory(machine, ACPI_BASE, ACPI_SIZE), ACPI_SIZE, err);

	ret = ret ?: machine_write_generation_id(machine, GENERATION_ID, err);
	if (ret < 0)
		return ret;
	memcpy(low_memory(machine, RESET_VECTOR, sizeof(reset)), reset, sizeof(reset));
	return mptable_build(acpi.nr_cpus, low_memory(machine, MPTABLE_BASE, MPTABLE_SIZE),
			     MPTABLE_SIZE, err);
}

/* Nothing tells whether the kernel has ACPI. One that has takes the devices from there first. */
static int write_command_line(const struct machine *machine, struct error *err)
{
	char devices[MACHINE_MAX_MMIO * sizeof(" virtio_mmio.device=4K@0xd0000000:23")] = "";

	for (uint32_t i = 0; i < machine_count_virtio(machine, VIRTIO_OVER_MMIO); i++) {
		size_t length = strlen(devices);

		snprintf(devices + length, sizeof(devices) - length,
			 " virtio_mmio.device=%s@%#x:%u", size_text(VIRTIO_MMIO_SIZE).text,
			 VIRTIO_BASE + i * (uint32_t)VIRTIO_MMIO_SIZE, virtio_mmio_irq(i));
	}
	return machine_command_line(machine, DEFAULT_ARGUMENTS, devices,
				    low_memory(machine, BOOT_COMMAND_LINE, COMMAND_LINE_SIZE),
				    COMMAND_LINE_SIZE, err);
}

/* By custom the first word is the kernel's name. Linux's arguments would be taken for a test's. */
static int write_multiboot_line(const struct machine *machine, struct error *err)
{
	char *line = low_memory(machine, BOOT_COMMAND_LINE, COMMAND_LINE_SIZE);
	const char *name = basename(machine->config->kernel);
	size_t length = min_u64(strcspn(name, " \t"), NAME_MAX);
	int ret = machine_command_line(machine, NULL, NULL, line + length + 1,
				       COMMAND_LINE_SIZE - length - 1, err);

	memcpy(line, name, length);
	line[length] = line[length + 1] ? ' ' : '\0';
	return ret;
}

static enum entry_mode entry_mode_of(const struct x86_image *image)
{
	if (image->multiboot)
		return ENTRY_MULTIBOOT;
	return image->pvh ? ENTRY_PVH : ENTRY_4_LEVEL;
}

int boot_guest(struct machine *machine, const struct boot_files *files, struct error *err)
{
	const struct x86_image *image = &files->image;
	const struct boot_info info = {
		.ram_size = machine->config->memory,
		.initrd = { align_down(low_ram_end(machine) - files->initrd.size, INITRD_ALIGNMENT),
			    files->initrd.size },
		.randomised = image->relocations.present && machine_has_kaslr(machine->config) &&
			      !machine_boots_with(machine, "nokaslr"),
	};
	struct kaslr_shift shift = { 0 };
	int ret;

	/* To clear all of it takes longer than anything else that a small guest's start does. */
	guest_memory_expect_sparse(&machine->memory, 0);
	ret = image->multiboot ? write_multiboot_line(machine, err) :
				 write_command_line(machine, err);
	if (ret == 0)
		ret = write_firmware(machine, err);
	if (ret < 0)
		return ret;
	boot_info_build(&info, image, low_memory(machine, BOOT_INFO, BOOT_INFO_SIZE));

	if (info.randomised) {
		if (getentropy(&shift, sizeof(shift)) < 0)
			return error_errno(err, "cannot get random numbers for the guest");
		shift = kaslr_choose(shift, image->end, info.initrd.start, image->alignment);
		machine->kernel_place =
			(struct kernel_place){ LINUX_KERNEL_MAP + image->start + shift.virtual,
					       shift.virtual };
	}
	if (x86_image_load(image, &machine->memory, shift) < 0 ||
	    (info.initrd.size && guest_memory_write(&machine->memory, info.initrd.start,
						    files->initrd.bytes, info.initrd.size) < 0))
		return error_set(err, -ENOSPC, "the kernel and initrd do not fit in guest memory");

	/* PVM can list LA57, and yet refuse it in CR4. */
	if (image->la57 && cpus_have_la57(machine) && !machine_boots_with(machine, "no5lvl") &&
	    entry_prepare(machine, ENTRY_5_LEVEL, image->entry + shift.physical, err) == 0)
		return 0;
	return entry_prepare(machine, entry_mode_of(image), image->entry + shift.physical, err);
}
