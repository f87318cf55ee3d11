// SPDX-License-Identifier: Apache-2.0
#include "base/decompress.h"

#define ZLIB_CONST
#include <limits.h>
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#define GZIP_WINDOW_BITS (16 + MAX_WBITS) /* the 16 asks for a gzip header */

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

static int decode_xz(struct cursor *at)
{
	lzma_stream stream = {
		.next_in = at->in,
		.avail_in = input_left(at),
		.next_out = at->out,
		.avail_out = room_left(at),
	};
	/* No limit on the dictionary: no more of it is touched than there is output. */
	lzma_ret status = lzma_stream_decoder(&stream, UINT64_MAX, 0);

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
	{ "bzip2", MAGIC("BZh") },
	{ "lz4", MAGIC("\x02\x21\x4c\x18") },
	{ "lz4", MAGIC("\x04\x22\x4d\x18") },
	{ "lzma", MAGIC("\x5d\0\0\0") },
	{ "lzo", MAGIC("\x89LZO") },
};

static const struct format *identify(const uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (size >= formats[i].magic_size &&
		    memcmp(bytes, formats[i].magic, formats[i].magic_size) == 0)
			return &formats[i];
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
