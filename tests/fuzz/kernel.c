// SPDX-License-Identifier: Apache-2.0
/*
 * Kernel files in every format, their configuration, and their modules.
 *
 * No mutation gets past a checksum, so the target itself can wrap the input up, and then checks
 * that it comes out again. Every file is on the heap, where the sanitizer sees its end.
 */
#include <elf.h>
#include <lzma.h>
#include <sys/prctl.h>
#include <zlib.h>

#include "arch/arm64/image.h"
#include "arch/common/kernel_config.h"
#include "arch/common/kernel_file.h"
#include "arch/x86/boot_info.h"
#include "arch/x86/layout.h"
#include "scratch.h"
#include "values.h"
#include "vmm/command/modules.h"

#define NAME	     "the file"
#define RELEASE	     "6.1.0-fuzz"
#define MAX_PAYLOAD  (32 * KiB) /* so that, wrapped thrice, it fits one block of each format */
#define ZBOOT_HEADER 0x40
#define SETUP_SIZE   (5 * 512)
#define CODE_SIZE    1024

enum wrapper {
	GZIP,
	ZSTD,
	XZ,
	ZBOOT,
};

/* All that file_load() can find, by the last part of the path. It opens nothing. */
static struct file {
	const char *name;
	struct fuzz_input content;
} files[] = {
	{ "config" }, { "modules.dep" }, { "modules.builtin" },
	{ "a.ko" },   { "b-c.ko.xz" },	 { "d.ko.zst" },
};

static struct file_data on_heap(size_t size)
{
	/* With malloc(), the static analyser takes auto_unload for a leak. */
	struct file_data file = { reallocarray(NULL, 1, size), size };

	fuzz_require(file.bytes);
	return file;
}

static struct file_data copy_of(struct fuzz_input content)
{
	struct file_data file = on_heap(content.size);

	fuzz_fill(&content, file.bytes, file.size);
	return file;
}

__typeof__(file_load) __wrap_file_load;
__typeof__(file_shrink) __wrap_file_shrink, __real_file_shrink;

int __wrap_file_load(struct file_data *file, const char *path, uint64_t max_size, struct error *err)
{
	*file = (struct file_data){ 0 };
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		if (files[i].content.size && strcmp(basename(path), files[i].name) == 0) {
			*file = copy_of(files[i].content);
			return 0;
		}
	}
	return error_set(err, -ENOENT, "there is no such file");
}

void __wrap_file_shrink(struct file_data *file, size_t size)
{
	struct file_data copy;

	fuzz_require(size && size <= file->size);
	__real_file_shrink(file, size);
	copy = copy_of((struct fuzz_input){ file->bytes, size });
	file_unload(file);
	*file = copy;
}

static uint8_t *put(uint8_t *at, size_t size, uint64_t value)
{
	store_le(at, size, value);
	return at + size;
}

/* Each format has a block that is merely stored, which costs nothing to make. */
static void wrap(struct file_data *file, enum wrapper wrapper)
{
	static uint8_t bytes[2 * MAX_PAYLOAD];
	lzma_options_lzma options = { .dict_size = LZMA_DICT_SIZE_MIN };
	lzma_stream_flags flags = { .check = LZMA_CHECK_CRC32 };
	lzma_filter filters[] = { { LZMA_FILTER_LZMA2, &options }, { LZMA_VLI_UNKNOWN } };
	lzma_block block = { .check = flags.check, .filters = filters };
	size_t size = file->size, used = LZMA_STREAM_HEADER_SIZE;
	uint8_t *at = bytes;
	lzma_index *index;

	switch (wrapper) {
	case GZIP:
		at = put(put(put(at, 8, 0x088b1f), 2, 0), 1, 1);
		at = mempcpy(put(put(at, 2, size), 2, ~size), file->bytes, size);
		at = put(put(at, 4, crc32_z(0, file->bytes, size)), 4, size);
		break;
	case ZSTD:
		at = put(put(put(at, 4, 0xfd2fb528), 1, 0), 1, 7 << 3);
		at = mempcpy(put(at, 3, size << 3 | 1), file->bytes, size);
		break;
	case XZ:
		index = lzma_index_init(NULL);
		fuzz_require(
			index && !lzma_stream_header_encode(&flags, at) &&
			!lzma_block_uncomp_encode(&block, file->bytes, size, at, &used,
						  sizeof(bytes)) &&
			!lzma_index_append(index, NULL, lzma_block_unpadded_size(&block), size) &&
			!lzma_index_buffer_encode(index, at, &used, sizeof(bytes)));
		flags.backward_size = lzma_index_size(index);
		lzma_index_end(index, NULL);
		fuzz_require(!lzma_stream_footer_encode(&flags, at + used));
		at += used + LZMA_STREAM_HEADER_SIZE;
		break;
	case ZBOOT:
		memset(at, 0, ZBOOT_HEADER);
		put(put(mempcpy(at, "MZ\0\0zimg", 8), 4, ZBOOT_HEADER), 4, size);
		at = mempcpy(at + ZBOOT_HEADER, file->bytes, size);
	}
	file_unload(file);
	*file = copy_of((struct fuzz_input){ bytes, (size_t)(at - bytes) });
}

static struct file_data wrapped(struct fuzz_input content, enum wrapper wrapper)
{
	struct file_data file = copy_of(fuzz_take(&content, MAX_PAYLOAD));

	wrap(&file, wrapper);
	return file;
}

/* A refusal names the file, and has a second line that says what to do. */
static bool refused(int ret, const struct error *err)
{
	fuzz_require(ret <= 0);
	fuzz_require(!ret || ret == -ENOMEM ||
		     (strstr(err->text, NAME) && strchr(err->text, '\n')));
	return ret < 0;
}

static bool holds(const struct file_data *file, const uint8_t *bytes, uint64_t size)
{
	uint64_t offset = (uintptr_t)bytes - (uintptr_t)file->bytes;

	return offset <= file->size && size <= file->size - offset;
}

/* RAM is just what the kernel has asked for. */
static void load_x86(const struct x86_image *image, uint64_t random)
{
	auto_unload struct file_data ram = on_heap(image->end - image->start);
	auto_unload struct file_data page = on_heap(BOOT_INFO_SIZE);
	struct guest_memory memory = { .nr_regions = 1 };
	struct kaslr_shift shift = { 0 };

	if (image->relocations.present) {
		shift = kaslr_choose((struct kaslr_shift){ random, ~random }, image->end,
				     LOW_RAM_END, image->alignment);
		fuzz_require(image->end + shift.physical <= LOW_RAM_END);
		fuzz_require(!(shift.physical % (2 * MiB)) && !(shift.virtual % (2 * MiB)));
	}
	memory.regions[0] =
		(struct guest_region){ image->start + shift.physical, ram.size, ram.bytes };
	fuzz_require(x86_image_load(image, &memory, shift) == 0);
	boot_info_build(&(struct boot_info){ .ram_size = 4 * GiB }, image, page.bytes);
}

static void check_x86(const struct x86_image *image, const struct file_data *file)
{
	const struct file_data *source = image->unpacked.size ? &image->unpacked : file;

	fuzz_require(BOOT_DATA_END <= image->start && image->end <= LOW_RAM_END);
	fuzz_require(image->start <= image->entry && image->entry < image->end);
	fuzz_require(!image->setup_header ||
		     holds(file, image->setup_header, image->setup_header_size));
	for (size_t i = 0; i < image->nr_segments; i++) {
		const struct x86_segment *segment = &image->segments[i];

		fuzz_require(holds(source, segment->bytes, segment->file_size));
		fuzz_require(segment->file_size <= segment->size && segment->gpa >= image->start &&
			     segment->size <= image->end - segment->gpa);
	}
	if (image->end - image->start <= 256 * KiB)
		load_x86(image, file->size * UINT64_C(0x9e3779b97f4a7c15));
}

static void parse(const struct file_data *file)
{
	struct kernel_release release;
	struct kernel_config config;
	struct arm64_image arm64;
	struct x86_image x86;
	struct error err;

	/* It becomes part of a path. */
	if (kernel_find_release(file->bytes, file->size, &release))
		fuzz_require(release.text[0] >= '0' && !strpbrk(release.text, "/ \n"));
	if (kernel_config_extract(&config, file))
		kernel_config_get(&config, "PCI", strlen("PCI"));
	file_unload(&config.text);

	if (!refused(arm64_image_parse(&arm64, NAME, file->bytes, file->size, &err), &err))
		fuzz_require(file->size <= arm64.size && arm64.size <= KERNEL_MAX_SIZE &&
			     arm64.text_offset <= KERNEL_MAX_SIZE);
	if (!refused(x86_image_parse(&x86, NAME, file->bytes, file->size, &err), &err))
		check_x86(&x86, file);
	x86_image_free(&x86);
}

static void play_file(struct fuzz_input *input)
{
	auto_unload struct file_data file = copy_of(*input);
	struct kernel_extras extras = { 0 };
	struct error err;

	if (!refused(kernel_unwrap(&file, &extras, NAME, &err), &err))
		parse(&file);
	fuzz_require(!strchr(extras.arguments, '\n'));
	file_unload(&extras.initrd);
}

static void play_wrappers(struct fuzz_input *input)
{
	uint8_t how = fuzz_u8(input), depth = 1 + how % 3;
	struct fuzz_input content = fuzz_take(input, MAX_PAYLOAD);
	enum kernel_format format = kernel_identify(content.data, content.size);
	auto_unload struct file_data file = copy_of(content);
	struct error err;

	for (unsigned int i = 1; i <= depth; i++) {
		enum wrapper wrapper = how >> 2 * i & 3;

		if (wrapper == ZBOOT)
			wrap(&file, GZIP);
		wrap(&file, wrapper);
	}
	if (refused(kernel_unwrap(&file, NULL, NAME, &err), &err))
		fuzz_require(depth > 2 || !content.size || format >= KERNEL_EFI_ZBOOT);
	else if (format < KERNEL_EFI_ZBOOT)
		fuzz_require(file.size == content.size &&
			     memcmp(file.bytes, content.data, file.size) == 0);
}

/* The header is as in Linux's Documentation/arch/x86/boot.rst. */
static void parse_as_payload(struct fuzz_input content, enum wrapper wrapper, uint64_t alignment)
{
	auto_unload struct file_data payload = wrapped(content, wrapper);
	auto_unload struct file_data file = on_heap(SETUP_SIZE + CODE_SIZE + payload.size);

	memset(file.bytes, 0, file.size);
	put(mempcpy(file.bytes + 0x201, "\x66HdrS", 5), 2, 0x20f);
	put(file.bytes + 0x230, 4, alignment);
	put(file.bytes + 0x236, 2, 1);
	put(put(file.bytes + 0x248, 4, CODE_SIZE), 4, payload.size);
	memcpy(file.bytes + SETUP_SIZE + CODE_SIZE, payload.bytes, payload.size);
	parse(&file);
}

static void play_bzimage(struct fuzz_input *input)
{
	enum wrapper wrapper = (enum wrapper)fuzz_below(input, ZBOOT);
	uint64_t alignment = take_number(input) ^ 2 * MiB;

	parse_as_payload(*input, wrapper, alignment);
}

/* A sound kernel of 64 bytes. Each byte of the input starts a list, or names a place near it. */
static void play_relocations(struct fuzz_input *input)
{
	struct payload {
		Elf64_Ehdr header;
		Elf64_Phdr segment;
		uint32_t words[16];
	} payload = {
		.header = { .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64 },
			    .e_machine = EM_X86_64,
			    .e_entry = 2 * MiB,
			    .e_phoff = offsetof(struct payload, segment),
			    .e_shoff = offsetof(struct payload, words),
			    .e_phentsize = sizeof(Elf64_Phdr),
			    .e_phnum = 1 },
		.segment = { .p_type = PT_LOAD, .p_paddr = 2 * MiB, .p_filesz = 64, .p_memsz = 64 },
	};
	size_t count = min_u64(input->size, ARRAY_SIZE(payload.words));
	const struct fuzz_input content = { (uint8_t *)&payload,
					    payload.header.e_shoff + 4 * count };

	for (size_t i = 0; i < count; i++) {
		uint8_t place = fuzz_u8(input) % 80;

		payload.words[i] = place ? (uint32_t)(2 * GiB + 2 * MiB - 8 + place) : 0;
	}
	parse_as_payload(content, ZSTD, 2 * MiB);
}

static void play_config(struct fuzz_input *input)
{
	auto_unload struct file_data packed = wrapped(*input, GZIP);
	auto_unload struct file_data kernel = on_heap(strlen("IKCFG_ST") + packed.size);
	struct kernel_config config;

	memcpy(mempcpy(kernel.bytes, "IKCFG_ST", strlen("IKCFG_ST")), packed.bytes, packed.size);
	fuzz_require(kernel_config_extract(&config, &kernel) == (input->size > 0));
	if (input->size && kernel_config_get(&config, "PCI", strlen("PCI")) == 'm')
		fuzz_require(memmem(input->data, input->size, "CONFIG_PCI=m", 12));
	file_unload(&config.text);

	files[0].content = *input;
	if (kernel_config_find(&config, scratch_path("config").text, RELEASE, "X86"))
		fuzz_require(memmem(input->data, input->size, "CONFIG_X86=y", 12));
	file_unload(&config.text);
}

static int add_module(void *left, const char *name, const struct file_data *module,
		      struct error *err)
{
	fuzz_require((*(size_t *)left)-- > 0);
	fuzz_require(memcmp(module->bytes, "\177ELF", 4) == 0);
	return 0;
}

/* The files follow each other, with a mark between them. */
static void play_modules(struct fuzz_input *input)
{
	static const char mark[4] = "\n--\n";
	size_t left;
	const struct module_sink sink = { add_module, &left };
	struct module_tree tree;
	struct error err;

	for (size_t i = 1; i < ARRAY_SIZE(files); i++) {
		const uint8_t *end = memmem(input->data, input->size, mark, sizeof(mark));

		files[i].content = fuzz_take(input, end ? (size_t)(end - input->data) : SIZE_MAX);
		fuzz_take(input, sizeof(mark));
	}
	if (module_tree_open(&tree, scratch_path("").text, NULL, RELEASE, &err) == 0) {
		left = tree.nr_files;
		module_tree_collect(&tree, "a", &sink, &err);
		module_tree_collect(&tree, "b_c", &sink, &err);
	}
	module_tree_close(&tree);
}

static void set_up(void)
{
	/* Zeroing a huge page for each decompression would take most of the time. */
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	scratch_create("config", "");
	scratch_create("a.ko", "");
	scratch_create("b-c.ko.xz", "");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static void (*const plays[])(struct fuzz_input *) = {
		play_file, play_wrappers, play_bzimage, play_config, play_modules, play_relocations,
	};
	struct fuzz_input input = { data, size };
	static bool ready;

	if (!ready)
		set_up();
	ready = true;
	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		files[i].content.size = 0;
	fuzz_pick(&input, plays)(&input);
	return 0;
}
