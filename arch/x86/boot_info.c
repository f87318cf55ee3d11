// SPDX-License-Identifier: Apache-2.0
#include "arch/x86/boot_info.h"

#include "arch/x86/layout.h"

#define E820_RAM      1
#define E820_RESERVED 2

/* struct boot_params */
#define ZERO_ACPI_RSDP_ADDR 0x070
#define ZERO_E820_ENTRIES   0x1e8
#define ZERO_BOOT_FLAG	    0x1fe
#define ZERO_HEADER	    0x202
#define ZERO_VERSION	    0x206
#define ZERO_TYPE_OF_LOADER 0x210
#define ZERO_LOADFLAGS	    0x211
#define ZERO_RAMDISK_IMAGE  0x218
#define ZERO_RAMDISK_SIZE   0x21c
#define ZERO_CMD_LINE_PTR   0x228
#define ZERO_SETUP_DATA	    0x250
#define ZERO_E820_TABLE	    0x2d0
#define ZERO_E820_STEP	    20

#define BOOT_FLAG	 0xaa55
#define PROTOCOL_VERSION 0x20c
#define LOADER_UNDEFINED 0xff
#define LOADED_HIGH	 0x01
#define KASLR_FLAG	 0x02

/* struct hvm_start_info, and where we put what it points to */
#define PVH_MAGIC	   0x00
#define PVH_VERSION	   0x04
#define PVH_NR_MODULES	   0x0c
#define PVH_MODLIST_PADDR  0x10
#define PVH_CMDLINE_PADDR  0x18
#define PVH_RSDP_PADDR	   0x20
#define PVH_MEMMAP_PADDR   0x28
#define PVH_MEMMAP_ENTRIES 0x30
#define PVH_MODULE	   0x40
#define PVH_MEMMAP	   0x80
#define PVH_MEMMAP_STEP	   24

#define PVH_MAGIC_VALUE 0x336ec578

/* The same for Multiboot's information structure */
#define MULTIBOOT_FLAGS		   0
#define MULTIBOOT_MEM_LOWER	   4
#define MULTIBOOT_MEM_UPPER	   8
#define MULTIBOOT_CMDLINE	   16
#define MULTIBOOT_MODS_COUNT	   20
#define MULTIBOOT_MODS_ADDR	   24
#define MULTIBOOT_MMAP_LENGTH	   44
#define MULTIBOOT_MMAP_ADDR	   48
#define MULTIBOOT_BOOT_LOADER_NAME 64
#define MULTIBOOT_MODULE	   0x80
#define MULTIBOOT_NAME		   0x90
#define MULTIBOOT_MMAP		   0xa0
#define MULTIBOOT_MMAP_STEP	   24

/* mem_*, cmdline, mods_*, mmap_* and boot_loader_name are valid. */
#define MULTIBOOT_FLAGS_VALUE (BIT(0) | BIT(2) | BIT(3) | BIT(6) | BIT(9))

size_t ram_layout(uint64_t ram_size, struct guest_range layout[GUEST_MEMORY_MAX_REGIONS])
{
	layout[0] = (struct guest_range){ 0, min_u64(ram_size, LOW_RAM_END) };
	layout[1] = (struct guest_range){ HIGH_RAM_BASE, ram_size - layout[0].size };
	return layout[1].size ? 2 : 1;
}

/* In all protocols an entry has its address, size and type. Returns how many there are. */
static size_t write_memory_map(uint8_t *map, size_t step, uint64_t ram_size)
{
	struct guest_range ram[GUEST_MEMORY_MAX_REGIONS];
	size_t nr_ranges = ram_layout(ram_size, ram), count = 0;
	const struct {
		uint64_t start, end, type;
	} entries[] = {
		{ 0, BIOS_BASE, E820_RAM },
		{ BIOS_BASE, BIOS_END, E820_RESERVED },
		{ BIOS_END, ram[0].size, E820_RAM },
		{ HIGH_RAM_BASE, HIGH_RAM_BASE + (nr_ranges > 1 ? ram[1].size : 0), E820_RAM },
	};

	for (size_t i = 0; i < ARRAY_SIZE(entries); i++) {
		uint8_t *entry = map + count * step;

		if (entries[i].start == entries[i].end)
			continue;
		store_le(entry, 8, entries[i].start);
		store_le(entry + 8, 8, entries[i].end - entries[i].start);
		store_le(entry + 16, 4, entries[i].type);
		count++;
	}
	return count;
}

static void write_zero_page(const struct boot_info *info, const struct x86_image *image,
			    uint8_t *page)
{
	if (image->setup_header) {
		memcpy(page + SETUP_HEADER_START, image->setup_header, image->setup_header_size);
	} else {
		store_le(page + ZERO_BOOT_FLAG, 2, BOOT_FLAG);
		store_le(page + ZERO_HEADER, 4, load_le("HdrS", 4));
		store_le(page + ZERO_VERSION, 2, PROTOCOL_VERSION);
	}
	page[ZERO_TYPE_OF_LOADER] = LOADER_UNDEFINED;
	page[ZERO_LOADFLAGS] = LOADED_HIGH | (info->randomised ? KASLR_FLAG : 0);
	store_le(page + ZERO_RAMDISK_IMAGE, 4, info->initrd.size ? info->initrd.start : 0);
	store_le(page + ZERO_RAMDISK_SIZE, 4, info->initrd.size);
	store_le(page + ZERO_CMD_LINE_PTR, 4, BOOT_COMMAND_LINE);
	store_le(page + ZERO_SETUP_DATA, 8, 0);
	store_le(page + ZERO_ACPI_RSDP_ADDR, 8, ACPI_BASE);
	page[ZERO_E820_ENTRIES] =
		(uint8_t)write_memory_map(page + ZERO_E820_TABLE, ZERO_E820_STEP, info->ram_size);
}

static void write_start_info(const struct boot_info *info, uint8_t *page)
{
	store_le(page + PVH_MAGIC, 4, PVH_MAGIC_VALUE);
	store_le(page + PVH_VERSION, 4, 1);
	store_le(page + PVH_CMDLINE_PADDR, 8, BOOT_COMMAND_LINE);
	store_le(page + PVH_RSDP_PADDR, 8, ACPI_BASE);
	store_le(page + PVH_MEMMAP_PADDR, 8, BOOT_INFO + PVH_MEMMAP);
	store_le(page + PVH_MEMMAP_ENTRIES, 4,
		 write_memory_map(page + PVH_MEMMAP, PVH_MEMMAP_STEP, info->ram_size));
	if (!info->initrd.size)
		return;
	store_le(page + PVH_NR_MODULES, 4, 1);
	store_le(page + PVH_MODLIST_PADDR, 8, BOOT_INFO + PVH_MODULE);
	store_le(page + PVH_MODULE, 8, info->initrd.start);
	store_le(page + PVH_MODULE + 8, 8, info->initrd.size);
}

static void write_multiboot_info(const struct boot_info *info, uint8_t *page)
{
	/* Each entry follows a word with its size. */
	size_t count =
		write_memory_map(page + MULTIBOOT_MMAP + 4, MULTIBOOT_MMAP_STEP, info->ram_size);

	for (size_t i = 0; i < count; i++)
		store_le(page + MULTIBOOT_MMAP + i * MULTIBOOT_MMAP_STEP, 4,
			 MULTIBOOT_MMAP_STEP - 4);
	store_le(page + MULTIBOOT_MMAP_LENGTH, 4, count * MULTIBOOT_MMAP_STEP);
	store_le(page + MULTIBOOT_MMAP_ADDR, 4, BOOT_INFO + MULTIBOOT_MMAP);

	store_le(page + MULTIBOOT_FLAGS, 4, MULTIBOOT_FLAGS_VALUE);
	store_le(page + MULTIBOOT_MEM_LOWER, 4, BIOS_BASE / KiB);
	store_le(page + MULTIBOOT_MEM_UPPER, 4,
		 (min_u64(info->ram_size, LOW_RAM_END) - BIOS_END) / KiB);
	store_le(page + MULTIBOOT_CMDLINE, 4, BOOT_COMMAND_LINE);
	store_le(page + MULTIBOOT_BOOT_LOADER_NAME, 4, BOOT_INFO + MULTIBOOT_NAME);
	memcpy(page + MULTIBOOT_NAME, "vmm", sizeof("vmm"));
	if (!info->initrd.size)
		return;
	store_le(page + MULTIBOOT_MODS_COUNT, 4, 1);
	store_le(page + MULTIBOOT_MODS_ADDR, 4, BOOT_INFO + MULTIBOOT_MODULE);
	store_le(page + MULTIBOOT_MODULE, 4, info->initrd.start);
	store_le(page + MULTIBOOT_MODULE + 4, 4, info->initrd.start + info->initrd.size);
}

void boot_info_build(const struct boot_info *info, const struct x86_image *image, uint8_t *page)
{
	memset(page, 0, BOOT_INFO_SIZE);
	if (image->pvh)
		write_start_info(info, page);
	else if (image->multiboot)
		write_multiboot_info(info, page);
	else
		write_zero_page(info, image, page);
}
