// SPDX-License-Identifier: Apache-2.0
#include "base/decompress.h"

#define ZLIB_CONST
#include <limits.h>
#include <lz4.h>
#include <lz4frame.h>
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#define GZIP_WINDOW_BITS (16 + MAX_WBITS) /* the 16 asks for a gzip header */

#define LZ4_LEGACY_BLOCK_SIZE (8 * MiB)

#define LZMA_PLAIN_SIZE	 5 /* the offset of that field */
#define LZMA_HEADER_SIZE 13

/* What is left of both buffers. Each decoder takes one stream, and moves past it. */
struct cursor {
	const uint8_t *in, *in_end;
	uint8_t *out, *out_end;
};

static size_t input_left(const struct cursor *at)
{
	return (size_t)(at->in_end - at->in);
}

static size_t room_left(const struct cursor *at)
{
	return (size_t)(at->out_end - at->out);
}

/* Why a decoder that has seen no damage can go no further. */
static int stalled(const struct cursor *at)
{
	return input_left(at) ? -EFBIG : -ENODATA;
}

static int decode_gzip(struct cursor *at)
{
	z_stream stream = { .next_in = at->in, .next_out = at->out };
	int status;

	if (inflateInit2(&stream, GZIP_WINDOW_BITS) != Z_OK)
		return -ENOMEM;
	do {
		stream.avail_in = (uInt)min_u64(input_left(at), UINT_MAX);
		stream.avail_out = (uInt)min_u64(room_left(at), UINT_MAX);
		status = inflate(&stream, Z_NO_FLUSH);
		at->in = stream.next_in;
		at->out = stream.next_out;
	} while (status == Z_OK);
	inflateEnd(&stream);

	switch (status) {
	case Z_STREAM_END:
		return 0;
	case Z_BUF_ERROR:
		return stalled(at);
	default:
		return status == Z_MEM_ERROR ? -ENOMEM : -EBADMSG;
	}
}

/* xz makes no dictionary above 1.5 GiB. No more of it is touched than there is output. */
#define MAX_LZMA_MEMORY (1537 * MiB)

static int decode_with_liblzma(struct cursor *at, bool is_xz)
{
	lzma_stream stream = {
		.next_in = at->in,
		.avail_in = input_left(at),
		.next_out = at->out,
		.avail_out = room_left(at),
	};
	lzma_ret status = is_xz ? lzma_stream_decoder(&stream, MAX_LZMA_MEMORY, 0) :
				  lzma_alone_decoder(&stream, MAX_LZMA_MEMORY);

	while (status == LZMA_OK)
		status = lzma_code(&stream, LZMA_FINISH);
	at->in = stream.next_in;
	at->out = stream.next_out;
	lzma_end(&stream);

	switch (status) {
	case LZMA_STREAM_END:
		return 0;
	case LZMA_BUF_ERROR:
		return stalled(at);
	default:
		return status == LZMA_MEM_ERROR ? -ENOMEM : -EBADMSG;
	}
}

static int decode_xz(struct cursor *at)
{
	return decode_with_liblzma(at, true);
}

static int decode_lzma(struct cursor *at)
{
	return decode_with_liblzma(at, false);
}

static int decode_lz4_frame(struct cursor *at)
{
	size_t wanted, taken, made;
	LZ4F_dctx *context;

	if (LZ4F_isError(LZ4F_createDecompressionContext(&context, LZ4F_VERSION)))
		return -ENOMEM;
	do {
		taken = input_left(at);
		made = room_left(at);
		wanted = LZ4F_decompress(context, at->out, &made, at->in, &taken, NULL);
		if (LZ4F_isError(wanted))
			break;
		at->in += taken;
		at->out += made;
	} while (wanted && (taken || made));
	LZ4F_freeDecompressionContext(context);

	if (LZ4F_isError(wanted))
		return -EBADMSG;
	return wanted ? stalled(at) : 0;
}

/* Returns the size of what the next block held, or a negative errno. */
static int decode_lz4_block(struct cursor *at)
{
	int room = (int)min_u64(room_left(at), LZ4_LEGACY_BLOCK_SIZE), made;
	uint64_t size = input_left(at) < 4 ? 0 : load_le(at->in, 4);
	const char *block;

	if (size > (uint64_t)LZ4_COMPRESSBOUND(LZ4_LEGACY_BLOCK_SIZE))
		return -EBADMSG;
	if (4 + size > input_left(at))
		return -ENODATA;
	block = (const char *)at->in + 4;
	made = LZ4_decompress_safe(block, (char *)at->out, (int)size, room);
	if (made >= 0) {
		at->in += 4 + size;
		at->out += made;
		return made;
	}
	/* The library has one answer for damage and for too little room. */
	made = LZ4_decompress_safe_partial(block, (char *)at->out, (int)size, room, room);
	return made == room && room != LZ4_LEGACY_BLOCK_SIZE ? -EFBIG : -EBADMSG;
}

/*
 * Linux uses this format, for which the library has only the blocks. It has no mark at its end,
 * which is after a block that is not full, or else at the size that Linux's build appends.
 */
static int decode_lz4_legacy(struct cursor *at)
{
	const uint8_t *start = at->out;
	bool at_end;

	at->in += 4;
	do {
		int made = decode_lz4_block(at);

		if (made < 0)
			return made;
		at_end = made != LZ4_LEGACY_BLOCK_SIZE || !input_left(at) ||
			 (input_left(at) == 4 && load_le(at->in, 4) == (uint32_t)(at->out - start));
	} while (!at_end);
	return 0;
}

/* In one call the output serves as the window, which for a kernel is 128 MiB. */
static int decode_zstd(struct cursor *at)
{
	size_t frame = ZSTD_findFrameCompressedSize(at->in, input_left(at));
	size_t result;

	if (ZSTD_isError(frame))
		return ZSTD_getErrorCode(frame) == ZSTD_error_srcSize_wrong ? -ENODATA : -EBADMSG;
	result = ZSTD_decompress(at->out, room_left(at), at->in, frame);

	switch (ZSTD_getErrorCode(result)) {
	case ZSTD_error_no_error:
		at->in += frame;
		at->out += result;
		return 0;
	case ZSTD_error_dstSize_tooSmall:
		return -EFBIG;
	case ZSTD_error_memory_allocation:
		return -ENOMEM;
	default:
		return -EBADMSG;
	}
}

#define MAGIC(text) (text), sizeof(text) - 1

static const struct format {
	const char *name;
	const char *magic;
	size_t magic_size;
	int (*decode)(struct cursor *at);
} formats[] = {
	{ "gzip", MAGIC("\x1f\x8b\x08"), decode_gzip },
	{ "xz", MAGIC("\3757zXZ\0"), decode_xz },
	{ "zstd", MAGIC("\x28\xb5\x2f\xfd"), decode_zstd },
	{ "lz4", MAGIC("\x02\x21\x4c\x18"), decode_lz4_legacy },
	{ "lz4", MAGIC("\x04\x22\x4d\x18"), decode_lz4_frame },
	{ "lzma", MAGIC("\x5d\0\0"), decode_lzma },
	{ "bzip2", MAGIC("BZh") },
	{ "lzo", MAGIC("\x89LZO") },
};

/* The first bytes of lzma are only its usual settings, and can also be a jump on arm64. */
static bool has_lzma_size(const uint8_t *bytes, size_t size)
{
	uint64_t plain_size =
		size < LZMA_HEADER_SIZE ? UINT64_MAX : load_le(bytes + LZMA_PLAIN_SIZE, 8);

	return plain_size == UINT64_MAX || (plain_size && plain_size <= UINT32_MAX);
}

static const struct format *identify(const uint8_t *bytes, size_t size)
{
	for (const struct format *format = formats; format < formats + ARRAY_SIZE(formats);
	     format++) {
		if (size >= format->magic_size &&
		    memcmp(bytes, format->magic, format->magic_size) == 0 &&
		    (format->decode != decode_lzma || has_lzma_size(bytes, size)))
			return format;
	}
	return NULL;
}

const char *compression_name(const uint8_t *bytes, size_t size)
{
	const struct format *format = identify(bytes, size);

	return format ? format->name : NULL;
}

bool can_decompress(const uint8_t *bytes, size_t size)
{
	const struct format *format = identify(bytes, size);

	return format && format->decode;
}

int decompress(const uint8_t *in, size_t in_size, uint8_t *out, size_t *out_size, struct error *err)
{
	const struct format *format = identify(in, in_size);
	struct cursor at = { .in = in, .in_end = in + in_size };
	int ret;

	if (!format || !format->decode)
		return error_set(err, -ENOTSUP, "its compression, %s, is not supported",
				 format ? format->name : "of an unknown kind");
	at.out = out;
	at.out_end = out + *out_size;
	do {
		ret = format->decode(&at);
	} while (ret == 0 && identify(at.in, input_left(&at)) == format);

	switch (ret) {
	case 0:
		*out_size = (size_t)(at.out - out);
		return 0;
	case -ENOMEM:
		return error_no_memory(err);
	case -EFBIG:
		return error_set(err, ret, "it grows beyond %zu bytes", *out_size);
	default:
		return error_set(err, ret, "its %s data is %s", format->name,
				 ret == -ENODATA ? "cut short" : "damaged");
	}
}
