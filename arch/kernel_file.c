// SPDX-License-Identifier: Apache-2.0
#include "arch/kernel_file.h"

#include <elf.h>

#define MAGIC(offset, text) (offset), (text), sizeof(text) - 1

static const struct {
	const char *name;
	size_t offset;
	const char *magic;
	size_t magic_size;
} formats[] = {
	[KERNEL_UNKNOWN] = { "of no format that is known" },
	[KERNEL_ARM64_IMAGE] = { "an arm64 Image", MAGIC(0x38, "ARM\x64") },
	[KERNEL_ARM64_ELF] = { "an arm64 ELF file, such as vmlinux" },
	[KERNEL_X86_BZIMAGE] = { "an x86 bzImage", MAGIC(0x202, "HdrS") },
	[KERNEL_X86_ELF] = { "an x86-64 ELF file" },
	[KERNEL_OTHER_ELF] = { "an ELF file for another architecture" },
	[KERNEL_RISCV_IMAGE] = { "a RISC-V Image", MAGIC(0x38, "RSC\x05") },
	[KERNEL_ARM32_ZIMAGE] = { "a 32-bit Arm zImage", MAGIC(0x24, "\x18\x28\x6f\x01") },
	[KERNEL_EFI_ZBOOT] = { "a compressed EFI zboot image", MAGIC(4, "zimg") },
	[KERNEL_GZIP] = { "compressed with gzip", MAGIC(0, "\x1f\x8b") },
	[KERNEL_XZ] = { "compressed with xz", MAGIC(0, "\3757zXZ\0") },
	[KERNEL_ZSTD] = { "compressed with zstd", MAGIC(0, "\x28\xb5\x2f\xfd") },
};

enum kernel_format kernel_identify(const uint8_t *bytes, size_t size)
{
	if (size >= sizeof(Elf64_Ehdr) && memcmp(bytes, ELFMAG, SELFMAG) == 0) {
		uint64_t machine = load_le(bytes + offsetof(Elf64_Ehdr, e_machine), 2);

		if (bytes[EI_CLASS] == ELFCLASS64 && machine == EM_AARCH64)
			return KERNEL_ARM64_ELF;
		if (bytes[EI_CLASS] == ELFCLASS64 && machine == EM_X86_64)
			return KERNEL_X86_ELF;
		return KERNEL_OTHER_ELF;
	}
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (formats[i].magic && size >= formats[i].offset + formats[i].magic_size &&
		    memcmp(bytes + formats[i].offset, formats[i].magic, formats[i].magic_size) == 0)
			return (enum kernel_format)i;
	}
	return KERNEL_UNKNOWN;
}

const char *kernel_format_name(enum kernel_format format)
{
	return formats[format].name;
}

int kernel_file_load(struct file_data *kernel, const char *path, struct error *err)
{
	int ret = file_load(kernel, path, KERNEL_MAX_SIZE, err);

	if (ret == -EACCES)
		return error_hint(err, ret, "give --kernel a copy that you can read");
	if (ret < 0)
		return error_hint(err, ret, "give --kernel a kernel file, such as /boot/vmlinuz-*");
	return 0;
}
