// SPDX-License-Identifier: Apache-2.0
#include "arch/common/kernel_file.h"

#include <ctype.h>
#include <elf.h>
#include <inttypes.h>

#include "arch/common/bare_metal.h"
#include "arch/common/unified.h"
#include "base/decompress.h"
#include "base/units.h"

/* Kernels shrink about tenfold at best, but small ones are mostly padding. */
#define MAX_RATIO   32
#define MAX_PADDING (32 * MiB)
/* A unified image can hold a compressed zboot image. */
#define MAX_WRAPPERS 3

#define ZBOOT_PAYLOAD_OFFSET 0x08
#define ZBOOT_PAYLOAD_SIZE   0x0c
#define ZBOOT_HEADER_SIZE    0x40

/* It holds the offset of a string, less the size of the boot sector. */
#define BZIMAGE_KERNEL_VERSION 0x20e
#define BZIMAGE_BOOT_SECTOR    0x200

#define BANNER "Linux version "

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
	[KERNEL_I386_ELF] = { "a 32-bit x86 ELF file" },
	[KERNEL_OTHER_ELF] = { "an ELF file for another architecture" },
	[KERNEL_RISCV_IMAGE] = { "a RISC-V Image", MAGIC(0x38, "RSC\x05") },
	[KERNEL_ARM32_ZIMAGE] = { "a 32-bit Arm zImage", MAGIC(0x24, "\x18\x28\x6f\x01") },
	[KERNEL_ARM64_FLAT] = { "a flat arm64 binary" },
	[KERNEL_MULTIBOOT] = { "an x86 Multiboot kernel" },
	[KERNEL_EFI_ZBOOT] = { "a compressed EFI zboot image", MAGIC(4, "zimg") },
	[KERNEL_UNIFIED] = { "a unified kernel image" },
	[KERNEL_COMPRESSED] = { "compressed" },
};

enum kernel_format kernel_identify(const uint8_t *bytes, size_t size)
{
	if (size >= sizeof(Elf64_Ehdr) && memcmp(bytes, ELFMAG, SELFMAG) == 0) {
		uint64_t machine = load_le(bytes + offsetof(Elf64_Ehdr, e_machine), 2);

		if (bytes[EI_CLASS] == ELFCLASS64 && machine == EM_AARCH64)
			return KERNEL_ARM64_ELF;
		if (bytes[EI_CLASS] == ELFCLASS64 && machine == EM_X86_64)
			return KERNEL_X86_ELF;
		if (bytes[EI_CLASS] == ELFCLASS32 && machine == EM_386)
			return KERNEL_I386_ELF;
		return KERNEL_OTHER_ELF;
	}
	if (compression_name(bytes, size))
		return KERNEL_COMPRESSED;
	if (unified_identify(bytes, size))
		return KERNEL_UNIFIED;
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (formats[i].magic && size >= formats[i].offset + formats[i].magic_size &&
		    memcmp(bytes + formats[i].offset, formats[i].magic, formats[i].magic_size) == 0)
			return (enum kernel_format)i;
	}
	if (multiboot_find_header(bytes, size))
		return KERNEL_MULTIBOOT;
	return is_flat_arm64(bytes, size) ? KERNEL_ARM64_FLAT : KERNEL_UNKNOWN;
}

const char *kernel_format_name(enum kernel_format format)
{
	return formats[format].name;
}

int kernel_cut_short(const char *name, size_t size, uint64_t least, struct error *err)
{
	return error_set(err, -ENOEXEC,
			 "%s is cut short: it has %zu bytes of at least %" PRIu64 "\n"
			 "copy or download it again",
			 name, size, least);
}

int kernel_damaged(const char *name, const char *why, struct error *err)
{
	return error_set(err, -ENOEXEC, "%s is damaged: %s\ncopy or download it again", name, why);
}

static size_t plain_size_limit(size_t size)
{
	return min_u64(MAX_PADDING + align_up(MAX_RATIO * size, MiB), KERNEL_MAX_SIZE);
}

static int decompress_within(struct file_data *plain, size_t limit, const char *name,
			     const uint8_t *bytes, size_t size, struct error *err)
{
	int ret = file_allocate(plain, limit, err);
	size_t plain_size = limit;

	ret = ret ?: decompress(bytes, size, plain->bytes, &plain_size, err);
	if (ret == 0 && plain_size) {
		file_shrink(plain, plain_size);
		return 0;
	}
	file_unload(plain);
	if (ret == 0)
		return kernel_damaged(name, "it decompresses to nothing", err);
	if (ret == -EFBIG)
		return error_set(err, ret,
				 "%s looks like a decompression bomb: it grows beyond %s\n"
				 "if it is a kernel, decompress it first",
				 name, size_text(limit).text);
	error_prefix(err, "cannot decompress %s", name);
	if (ret == -ENOTSUP)
		return error_hint(err, ret,
				  "decompress it first, or use gzip, xz, zstd, lz4 or lzma");
	return ret == -ENOMEM ? ret : error_hint(err, ret, "copy or download it again");
}

int kernel_decompress(struct file_data *plain, const char *name, const uint8_t *bytes, size_t size,
		      struct error *err)
{
	return decompress_within(plain, plain_size_limit(size), name, bytes, size, err);
}

static int unwrap_zboot(struct file_data *plain, size_t limit, const char *name,
			const struct file_data *zboot, struct error *err)
{
	uint64_t offset, size;

	if (zboot->size < ZBOOT_HEADER_SIZE)
		return kernel_cut_short(name, zboot->size, ZBOOT_HEADER_SIZE, err);
	offset = load_le(zboot->bytes + ZBOOT_PAYLOAD_OFFSET, 4);
	size = load_le(zboot->bytes + ZBOOT_PAYLOAD_SIZE, 4);
	if (offset + size > zboot->size)
		return kernel_cut_short(name, zboot->size, offset + size, err);
	return decompress_within(plain, limit, name, zboot->bytes + offset, size, err);
}

int kernel_unwrap(struct file_data *kernel, struct kernel_extras *extras, const char *name,
		  struct error *err)
{
	/* One limit for all layers, or their ratios would multiply. */
	size_t limit = plain_size_limit(kernel->size);

	for (unsigned int depth = 0;; depth++) {
		enum kernel_format format = kernel_identify(kernel->bytes, kernel->size);
		struct file_data plain = { 0 };
		int ret;

		if (format < KERNEL_EFI_ZBOOT)
			return 0;
		if (depth == MAX_WRAPPERS)
			return error_set(err, -ELOOP,
					 "%s is compressed more than %d times over\n"
					 "if it is a kernel, decompress it first",
					 name, MAX_WRAPPERS);
		if (format == KERNEL_EFI_ZBOOT)
			ret = unwrap_zboot(&plain, limit, name, kernel, err);
		else if (format == KERNEL_UNIFIED)
			ret = unified_split(&plain, extras, name, kernel, err);
		else
			ret = decompress_within(&plain, limit, name, kernel->bytes, kernel->size,
						err);
		if (ret < 0)
			return ret;
		file_unload(kernel);
		*kernel = plain;
	}
}

int kernel_file_load(struct file_data *kernel, struct kernel_extras *extras, const char *path,
		     struct error *err)
{
	int ret = file_load(kernel, path, KERNEL_MAX_SIZE, err);

	if (ret == -EACCES)
		return error_hint(err, ret, "give --kernel a copy that you can read");
	if (ret < 0)
		return error_hint(err, ret, "give --kernel a kernel file, such as /boot/vmlinuz-*");
	return kernel_unwrap(kernel, extras, path, err);
}

/* Both places have "RELEASE (builder@host) ...". */
static bool read_release(const uint8_t *bytes, size_t size, struct kernel_release *release)
{
	size_t length = 0;

	while (length < size && bytes[length] > ' ' && bytes[length] < 0x7f && bytes[length] != '/')
		length++;
	if (!length || length >= sizeof(release->text) || !isdigit(bytes[0]) || size - length < 2 ||
	    memcmp(bytes + length, " (", 2) != 0)
		return false;
	memcpy(release->text, bytes, length);
	release->text[length] = '\0';
	return true;
}

bool kernel_find_release(const uint8_t *bytes, size_t size, struct kernel_release *release)
{
	const uint8_t *end = bytes + size;

	if (kernel_identify(bytes, size) == KERNEL_X86_BZIMAGE &&
	    size >= BZIMAGE_KERNEL_VERSION + 2) {
		size_t at = BZIMAGE_BOOT_SECTOR + load_le(bytes + BZIMAGE_KERNEL_VERSION, 2);

		return at < size && read_release(bytes + at, size - at, release);
	}
	while ((bytes = memmem(bytes, (size_t)(end - bytes), BANNER, strlen(BANNER)))) {
		bytes += strlen(BANNER);
		if (read_release(bytes, (size_t)(end - bytes), release))
			return true;
	}
	return false;
}
