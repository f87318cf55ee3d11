// SPDX-License-Identifier: Apache-2.0
/* Compression and zboot, which are the same on every architecture. */
#include "arch/common/kernel_file.h"

#define ZLIB_CONST
#include <lz4.h>
#include <lz4frame.h>
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>

#include "base/decompress.h"
#include "unit.h"

#define IMAGE_SIZE 3000

enum method {
	GZIP,
	XZ,
	LZ4_FRAME,
	ZSTD,
	LZ4_LEGACY,
	LZMA,
	NR_METHODS
};

static struct error err;

/* On the heap and of the exact size, so that ASan sees a read past its end. */
static struct file_data copy_of(const void *bytes, size_t size)
{
	struct file_data copy = { malloc(size), size };

	require(copy.bytes);
	memcpy(copy.bytes, bytes, size);
	return copy;
}

static size_t pack_lzma(const uint8_t *bytes, size_t size, uint8_t *out, size_t room)
{
	lzma_stream stream = { bytes, size, .avail_out = room };
	lzma_options_lzma options;

	stream.next_out = out;
	require(!lzma_lzma_preset(&options, 0) && lzma_alone_encoder(&stream, &options) == LZMA_OK);
	require(lzma_code(&stream, LZMA_FINISH) == LZMA_STREAM_END);
	lzma_end(&stream);
	return stream.total_out;
}

static size_t pack_lz4_legacy(const uint8_t *bytes, size_t size, uint8_t *out, size_t room)
{
	size_t used = 4, done = 0;

	store_le(out, 4, 0x184c2102);
	do {
		size_t part = min_u64(size - done, 8 * MiB);
		int made = LZ4_compress_default((const char *)bytes + done, (char *)out + used + 4,
						(int)part, (int)(room - used - 4));

		require(made > 0);
		store_le(out + used, 4, (uint64_t)made);
		used += 4 + (size_t)made;
		done += part;
	} while (done < size);
	return used;
}

static struct file_data pack(enum method method, const uint8_t *bytes, size_t size)
{
	static uint8_t out[64 * MiB];
	z_stream gzip = { bytes, (uInt)size, .next_out = out, .avail_out = sizeof(out) };
	size_t used = 0;

	if (method == GZIP) {
		require(deflateInit2(&gzip, 1, Z_DEFLATED, 31, 8, Z_DEFAULT_STRATEGY) == Z_OK);
		require(deflate(&gzip, Z_FINISH) == Z_STREAM_END);
		used = gzip.total_out;
		deflateEnd(&gzip);
	} else if (method == XZ) {
		require(lzma_easy_buffer_encode(0, LZMA_CHECK_CRC32, NULL, bytes, size, out, &used,
						sizeof(out)) == LZMA_OK);
	} else if (method == LZMA) {
		used = pack_lzma(bytes, size, out, sizeof(out));
	} else if (method == LZ4_LEGACY) {
		used = pack_lz4_legacy(bytes, size, out, sizeof(out));
	} else if (method == LZ4_FRAME) {
		used = LZ4F_compressFrame(
			out, sizeof(out), bytes, size,
			&(LZ4F_preferences_t){ .frameInfo.contentChecksumFlag = 1 });
		require(!LZ4F_isError(used));
	} else {
		used = ZSTD_compress(out, sizeof(out), bytes, size, 1);
		require(!ZSTD_isError(used));
	}
	return copy_of(out, used);
}

static void wrap(struct file_data *file, enum method method)
{
	struct file_data packed = pack(method, file->bytes, file->size);

	file_unload(file);
	*file = packed;
}

static void wrap_in_zboot(struct file_data *file, enum method method)
{
	uint8_t zboot[2 * IMAGE_SIZE] = "MZ\0\0zimg";

	wrap(file, method);
	store_le(zboot + 8, 4, 0x100);
	store_le(zboot + 12, 4, file->size);
	memcpy(zboot + 0x100, file->bytes, file->size);
	free(file->bytes);
	*file = copy_of(zboot, 0x100 + file->size);
}

static struct file_data arm64_image(void)
{
	uint8_t bytes[IMAGE_SIZE];
	uint64_t seed = 1;

	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = (uint8_t)random_below(&seed, 4);
	store_le(bytes + 0x38, 4, load_le("ARM\x64", 4));
	return copy_of(bytes, sizeof(bytes));
}

static void assert_unwraps(struct file_data file)
{
	auto_unload struct file_data image = arm64_image();

	assert_int_equal(kernel_unwrap(&file, NULL, "k", &err), 0);
	assert_int_equal(file.size, image.size);
	assert_memory_equal(file.bytes, image.bytes, image.size);
	file_unload(&file);
}

static void assert_refused(struct file_data file, const char *message)
{
	assert_true(kernel_unwrap(&file, NULL, "k", &err) < 0);
	assert_contains(err.text, message);
	assert_contains(err.text, "\n");
	file_unload(&file);
}

static void every_wrapper_comes_off(void **state)
{
	assert_unwraps(arm64_image());
	for (enum method method = 0; method < NR_METHODS; method++) {
		struct file_data plain = arm64_image(), zboot = arm64_image();

		wrap(&plain, method);
		assert_unwraps(plain);
		wrap_in_zboot(&zboot, method);
		assert_unwraps(copy_of(zboot.bytes, zboot.size));
		wrap(&zboot, method);
		assert_unwraps(copy_of(zboot.bytes, zboot.size));
		wrap(&zboot, method);
		wrap(&zboot, method);
		assert_refused(zboot, "more than 3 times");
	}
}

static void streams_join_and_a_trailer_is_ignored(void **state)
{
	for (enum method method = 0; method < NR_METHODS; method++) {
		auto_unload struct file_data image = arm64_image();
		auto_unload struct file_data a = pack(method, image.bytes, 1000);
		auto_unload struct file_data b =
			pack(method, image.bytes + 1000, IMAGE_SIZE - 1000);
		uint8_t both[2 * IMAGE_SIZE], out[IMAGE_SIZE];
		size_t size = sizeof(out);

		store_le(mempcpy(mempcpy(both, a.bytes, a.size), b.bytes, b.size), 4, IMAGE_SIZE);
		assert_unwraps(copy_of(both, a.size + b.size + 4));

		assert_int_equal(decompress(both, a.size + b.size, out, &size, &err), 0);
		size--;
		assert_int_equal(decompress(both, a.size + b.size, out, &size, &err), -EFBIG);
	}
}

static void every_cut_is_named(void **state)
{
	for (enum method method = 0; method < NR_METHODS; method++) {
		struct file_data plain = arm64_image(), zboot = arm64_image();

		wrap(&plain, method);
		wrap_in_zboot(&zboot, method);
		for (size_t size = 8; size < plain.size; size++) {
			struct file_data cut = copy_of(plain.bytes, size);
			uint8_t out[IMAGE_SIZE];
			size_t room = sizeof(out);

			assert_int_equal(decompress(cut.bytes, size, out, &room, &err), -ENODATA);
			free(cut.bytes);
		}
		assert_refused(copy_of(plain.bytes, plain.size - 1), "cut short");
		for (size_t size = 8; size < zboot.size; size++)
			assert_refused(copy_of(zboot.bytes, size), "cut short");
		free(plain.bytes);
		free(zboot.bytes);
	}
}

static void damage_is_caught_by_the_checksum(void **state)
{
	uint64_t seed = 2;

	for (enum method method = GZIP; method <= LZ4_FRAME; method++) {
		auto_unload struct file_data file = arm64_image();

		wrap(&file, method);
		for (int i = 0; i < 100; i++) {
			struct file_data bad = copy_of(file.bytes, file.size);

			bad.bytes[100 + random_below(&seed, file.size - 200)] ^= 0x55;
			assert_refused(bad, "copy or download it again");
		}
	}
}

static void bombs_and_strangers_are_named(void **state)
{
	auto_free uint8_t *zeroes = calloc(1, 48 * MiB);

	require(zeroes);
	for (enum method method = 0; method < NR_METHODS; method++) {
		struct file_data bomb = pack(method, zeroes, 48 * MiB);

		assert_refused(copy_of(bomb.bytes, bomb.size), "decompression bomb");
		wrap(&bomb, GZIP);
		assert_refused(bomb, "decompression bomb");
		assert_refused(pack(method, zeroes, 0), "decompresses to nothing");
	}
	assert_refused(copy_of("\x89LZO....", 8), "lzo, is not supported");
	assert_refused(copy_of("BZh91AY&", 8), "bzip2, is not supported");
}

static void code_is_told_from_noise(void **state)
{
	/* adrp; add; 1: cmp; b.hs; ldr; str; b 1b, as a program that relocates itself begins */
	static const uint32_t code[] = { 0x90000004, 0x91000084, 0xeb0600bf, 0x54000082,
					 0xf94000a7, 0xf8276888, 0x17fffffc };
	static const char text[] =
		"this is the text of a note that was given to --kernel by mistake.";
	uint8_t image[0x200] = { 0x5d, 0, 0, 0x14, [0x38] = 'A', 'R', 'M', 0x64 };
	uint64_t noise[16], seed = 3;
	unsigned int nr_passed = 0;

	assert_int_equal(kernel_identify((const void *)code, sizeof(code)), KERNEL_ARM64_FLAT);
	assert_int_equal(kernel_identify((const void *)code, sizeof(code) - 1), KERNEL_UNKNOWN);
	assert_int_equal(kernel_identify((const void *)text, sizeof(text)), KERNEL_UNKNOWN);
	/* Its first jump has the bytes of lzma's header. */
	assert_int_equal(kernel_identify(image, sizeof(image)), KERNEL_ARM64_IMAGE);
	for (int i = 0; i < 10000; i++) {
		for (size_t word = 0; word < ARRAY_SIZE(noise); word++)
			noise[word] = random_next(&seed);
		nr_passed += kernel_identify((const void *)noise, sizeof(noise)) != KERNEL_UNKNOWN;
	}
	assert_in_range(nr_passed, 0, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_wrapper_comes_off),
		cmocka_unit_test(streams_join_and_a_trailer_is_ignored),
		cmocka_unit_test(every_cut_is_named),
		cmocka_unit_test(damage_is_caught_by_the_checksum),
		cmocka_unit_test(code_is_told_from_noise),
		cmocka_unit_test(bombs_and_strangers_are_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
