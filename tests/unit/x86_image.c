// SPDX-License-Identifier: Apache-2.0
#include <elf.h>
#include <zstd.h>

#include "arch/x86/boot_info.h"
#include "arch/x86/layout.h"
#include "unit.h"

#define START	  (2 * MiB)
#define VIRTUAL	  (UINT64_C(0xffffffff80000000) + START)
#define WORD(at)  ((uint32_t)(VIRTUAL + (at)))
#define SETUP_END 1024
#define PAYLOAD	  0x300

static struct error err;

/* A kernel whose code holds one address of each kind, followed by the lists of them. */
static const struct vmlinux {
	Elf64_Ehdr header;
	Elf64_Phdr load, note;
	uint32_t pvh[6];
	uint64_t code[4];
	uint32_t relocations[6];
} vmlinux = {
	.header = { .e_ident = "\177ELF\2\1\1",
		    .e_machine = EM_X86_64,
		    .e_entry = START + 24,
		    .e_phoff = offsetof(struct vmlinux, load),
		    .e_shoff = offsetof(struct vmlinux, relocations),
		    .e_phentsize = sizeof(Elf64_Phdr),
		    .e_phnum = 2 },
	.load = { PT_LOAD, 0, offsetof(struct vmlinux, code), VIRTUAL, START, 32, 4096 },
	.note = { PT_NOTE, 0, offsetof(struct vmlinux, pvh), 0, 0, 24 },
	.pvh = { 4, 8, 18, 'X' | 'e' << 8 | 'n' << 16, START + 28 },
	.code = { VIRTUAL, 0x10000000, WORD(0) },
	.relocations = { 0, WORD(0), 0, WORD(8), 0, WORD(16) },
};

struct bzimage {
	uint8_t bytes[4096];
	size_t size;
};

static struct bzimage bzimage_of(const struct vmlinux *inner, size_t size)
{
	struct bzimage file = { { [0x1f1] = 1, [0x201] = 0x6a, 'H', 'd', 'r', 'S', 0x0f, 0x02 } };
	size_t length = ZSTD_compress(file.bytes + SETUP_END + PAYLOAD, 1024, inner, size, 1);

	require(!ZSTD_isError(length));
	file.size = SETUP_END + align_up(PAYLOAD + length + 4, 16) + 1;
	store_le(file.bytes + 0x1f4, 4, (file.size - SETUP_END + 15) / 16);
	store_le(file.bytes + 0x230, 4, 2 * MiB);
	store_le(file.bytes + 0x236, 2, 0x41);
	store_le(file.bytes + 0x248, 4, PAYLOAD);
	store_le(file.bytes + 0x24c, 4, length + 4);
	store_le(file.bytes + 0x258, 8, START);
	store_le(file.bytes + 0x260, 4, MiB);
	return file;
}

static int set_up(void **state)
{
	static struct guest_memory memory;

	*state = &memory;
	return guest_memory_create(&memory, &(struct guest_range){ 0, 8 * MiB }, 1,
				   MEMORY_ANONYMOUS, &err);
}

static int tear_down(void **state)
{
	guest_memory_destroy(*state);
	return 0;
}

static uint64_t word_at(const struct guest_memory *memory, uint64_t gpa)
{
	return load_le(guest_memory_at(memory, gpa, 8), 8);
}

/* Parse and load a copy on the heap, where ASan sees a read past its end. */
static int try_file(const struct guest_memory *memory, const void *bytes, size_t size)
{
	uint8_t *copy = malloc(size);
	uint8_t page[BOOT_INFO_SIZE];
	struct x86_image image;
	int ret;

	require(copy);
	ret = x86_image_parse(&image, "k", memcpy(copy, bytes, size), size, &err);
	if (ret == 0) {
		assert_in_range(image.entry, image.start, image.end - 1);
		assert_true(image.start >= BOOT_DATA_END && image.end <= LOW_RAM_END);
		assert_int_equal(x86_image_load(&image, memory, (struct kaslr_shift){ 0, MiB }),
				 image.end <= memory->size ? 0 : -EFAULT);
		boot_info_build(&(struct boot_info){ memory->size }, &image, page);
	} else {
		assert_contains(err.text, "\n");
	}
	x86_image_free(&image);
	free(copy);
	return ret;
}

static void an_elf_is_entered_by_pvh_if_it_can_be(void **state)
{
	struct vmlinux file = vmlinux;
	struct x86_image image;

	assert_int_equal(x86_image_parse(&image, "k", (void *)&file, sizeof(file), &err), 0);
	assert_true(image.pvh && image.entry == START + 28 && image.end == START + 4096);

	file.pvh[2] = 17;
	assert_int_equal(x86_image_parse(&image, "k", (void *)&file, sizeof(file), &err), 0);
	assert_true(!image.pvh && image.entry == START + 24);

	file.header.e_entry = VIRTUAL + 8;
	assert_int_equal(x86_image_parse(&image, "k", (void *)&file, sizeof(file), &err), 0);
	assert_int_equal(image.entry, START + 8);

	file.header.e_entry = START + 4096;
	assert_int_equal(try_file(*state, &file, sizeof(file)), -ENOEXEC);
	assert_contains(err.text, "entry point");
}

/* Read in full, these would take some 10^11 steps. */
static void notes_that_share_their_bytes_take_no_time(void **state)
{
	const size_t size = 32 * MiB, first = sizeof(vmlinux);
	auto_free uint8_t *bytes = calloc(1, size);
	struct vmlinux *file = (void *)bytes;
	Elf64_Phdr *headers;

	require(bytes);
	*file = vmlinux;
	file->header.e_phoff = first;
	file->header.e_phnum = UINT16_MAX;
	headers = (void *)(bytes + first);
	headers[0] = vmlinux.load;
	for (size_t i = 1; i < UINT16_MAX; i++)
		headers[i] = (Elf64_Phdr){ PT_NOTE, .p_offset = 8 * MiB, .p_filesz = 24 * MiB };
	alarm(60);
	assert_int_equal(try_file(*state, bytes, size), 0);
	alarm(0);
}

static void segments_keep_off_the_machines_own_memory(void **state)
{
	static const uint64_t places[] = {
		0, BOOT_INFO, ACPI_BASE - 1, MPTABLE_BASE, LOW_RAM_END - 1, VIRTUAL
	};

	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		struct vmlinux file = vmlinux;

		file.load.p_paddr = places[i];
		assert_int_equal(try_file(*state, &file, sizeof(file)), -ENOEXEC);
		assert_contains(err.text, "not free");
	}
}

static void a_bzimage_is_unpacked_and_relocated(void **state)
{
	const struct kaslr_shift shift = { 4 * MiB, 6 * MiB };

	for (int nr_lists = 2; nr_lists <= 3; nr_lists++) {
		struct vmlinux inner = vmlinux;
		uint8_t page[BOOT_INFO_SIZE];
		struct x86_image image;
		struct bzimage file;

		inner.relocations[3] = WORD(nr_lists == 3 ? 8 : 16);
		file = bzimage_of(&inner, sizeof(inner) - (nr_lists == 3 ? 0 : 8));
		assert_int_equal(x86_image_parse(&image, "k", file.bytes, file.size, &err), 0);
		assert_true(image.relocations.present && image.la57 && !image.pvh);
		assert_int_equal(image.entry, START + 24);

		assert_int_equal(x86_image_load(&image, *state, shift), 0);
		assert_int_equal(word_at(*state, 6 * MiB), VIRTUAL + 6 * MiB);
		assert_int_equal(word_at(*state, 6 * MiB + 8),
				 0x10000000 - (nr_lists == 3 ? 6 * MiB : 0));
		assert_int_equal(word_at(*state, 6 * MiB + 16), WORD(6 * MiB));

		boot_info_build(&(struct boot_info){ 8 * MiB, .randomised = true }, &image, page);
		assert_int_equal(page[0x211], 3);
		assert_int_equal(load_le(page + 0x260, 4), MiB);
		x86_image_free(&image);
	}
}

static void assert_left_to_the_guest(const struct bzimage *file)
{
	struct x86_image image;

	assert_int_equal(x86_image_parse(&image, "k", file->bytes, file->size, &err), 0);
	assert_true(!image.unpacked.bytes && !image.relocations.present && !image.la57);
	assert_int_equal(image.entry, START + 0x200);
	assert_int_equal(image.end, START + MiB);
}

static void an_unusual_bzimage_unpacks_itself(void **state)
{
	struct bzimage file = bzimage_of(&vmlinux, sizeof(vmlinux));
	struct vmlinux inner = vmlinux;

	store_le(file.bytes + SETUP_END + PAYLOAD, 4, 0x4f5a4c89); /* lzo */
	assert_left_to_the_guest(&file);

	inner.relocations[1] = WORD(4096 - 7);
	file = bzimage_of(&inner, sizeof(inner));
	assert_left_to_the_guest(&file);

	inner.relocations[1] = 0;
	file = bzimage_of(&inner, sizeof(inner));
	assert_left_to_the_guest(&file);

	file.bytes[0x236] = 0;
	assert_int_equal(try_file(*state, file.bytes, file.size), -ENOEXEC);
	assert_contains(err.text, "no 64-bit entry");
}

static void every_cut_is_named(void **state)
{
	struct bzimage file = bzimage_of(&vmlinux, sizeof(vmlinux));

	for (size_t size = 1; size < offsetof(struct vmlinux, relocations); size++) {
		assert_int_equal(try_file(*state, &vmlinux, size), -ENOEXEC);
		assert_contains(err.text, size < sizeof(Elf64_Ehdr) ? "no format" : "cut short");
	}
	for (size_t size = 1; size < file.size; size++) {
		assert_int_equal(try_file(*state, file.bytes, size), -ENOEXEC);
		assert_contains(err.text, size < 0x206 ? "no format" : "cut short");
	}
}

static void scramble(void *bytes, size_t size, uint64_t *seed)
{
	for (int i = 0; i < 2; i++) {
		size_t width = BIT(random_below(seed, 4));
		uint64_t value = random_below(seed, 2) ? random_next(seed) : -random_below(seed, 3);

		store_le((uint8_t *)bytes + random_below(seed, size / width) * width, width, value);
	}
}

static void hostile_files_stay_in_bounds(void **state)
{
	uint64_t seed = 3;
	int accepted = 0;

	for (int i = 0; i < 50000; i++) {
		struct vmlinux inner = vmlinux;
		struct bzimage file;

		scramble(&inner, sizeof(inner), &seed);
		accepted += try_file(*state, &inner, sizeof(inner)) == 0;
		if (i % 50)
			continue;
		file = bzimage_of(&inner, sizeof(inner));
		if (i % 100)
			scramble(file.bytes + 0x1f0, 0x80, &seed);
		try_file(*state, file.bytes, file.size);
	}
	assert_in_range(accepted, 10000, 40000);
}

static void kaslr_uses_every_slot_and_no_other(void **state)
{
	uint64_t seed = 4, physical = 0, virtual = 0;

	for (int i = 0; i < 20000; i++) {
		struct kaslr_shift random = { random_next(&seed), random_next(&seed) };
		struct kaslr_shift shift = kaslr_choose(random, 71 * MiB, 101 * MiB, 2 * MiB);

		assert_int_equal((shift.physical | shift.virtual) % (2 * MiB), 0);
		physical = max_u64(physical, shift.physical);
		virtual = max_u64(virtual, shift.virtual);
		assert_int_equal(kaslr_choose(random, 71 * MiB, 71 * MiB, 2 * MiB).physical, 0);
	}
	assert_int_equal(physical, 28 * MiB);
	assert_int_equal(virtual, GiB - 72 * MiB);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_elf_is_entered_by_pvh_if_it_can_be),
		cmocka_unit_test(notes_that_share_their_bytes_take_no_time),
		cmocka_unit_test(segments_keep_off_the_machines_own_memory),
		cmocka_unit_test(a_bzimage_is_unpacked_and_relocated),
		cmocka_unit_test(an_unusual_bzimage_unpacks_itself),
		cmocka_unit_test(every_cut_is_named),
		cmocka_unit_test(hostile_files_stay_in_bounds),
		cmocka_unit_test(kaslr_uses_every_slot_and_no_other),
	};

	return cmocka_run_group_tests(tests, set_up, tear_down);
}
