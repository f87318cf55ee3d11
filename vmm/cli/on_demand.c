// SPDX-License-Identifier: Apache-2.0
/*
 * Each shared library adds to the time that a VM takes to start, and most runs need none of those
 * below. So the vmm program links these functions in their place, and each loads its library when
 * it is first called. They stay shared libraries because they parse files that may be hostile, and
 * should get the system's security updates.
 *
 * The sandbox lets no code be mapped, so every first call has to come before the guest runs.
 * libvmm, vmm-static and the tests link the real libraries instead.
 */
#include <dlfcn.h>
#include <gelf.h>
#include <lz4.h>
#include <lz4frame.h>
#include <lzma.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "vmm/cli/report.h"

struct library {
	const char *name, *purpose, *package;
};

static const struct library libelf = { "libelf.so.1", "read symbols", "libelf1" };
static const struct library liblz4 = { "liblz4.so.1", "unpack lz4", "liblz4-1" };
static const struct library liblzma = { "liblzma.so.5", "unpack xz or lzma", "liblzma5" };
static const struct library libzstd = { "libzstd.so.1", "unpack zstd", "libzstd1" };

/* If it is not there, the process ends, as it would have in the dynamic linker. */
static void *find_function(const struct library *library, const char *name)
{
	void *handle = dlopen(library->name, RTLD_NOW);
	void *function = handle ? dlsym(handle, name) : NULL;

	if (!function)
		_exit(fail("cannot load the library that it takes to %s: %s\n"
			   "install %s, or use vmm-static",
			   library->purpose, dlerror(), library->package));
	return function;
}

/* The compiler checks each of these against the library's header. */
#define FORWARD(library, type, name, parameters, ...)            \
	type name parameters                                     \
	{                                                        \
		static typeof(name) *_Atomic real;               \
                                                                 \
		if (!real)                                       \
			real = find_function(&(library), #name); \
		return real(__VA_ARGS__);                        \
	}

/* clang-format off */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
FORWARD(libelf, Elf *, elf_begin, (int fd, Elf_Cmd command, Elf *parent), fd, command, parent)
FORWARD(libelf, int, elf_end, (Elf *elf), elf)
FORWARD(libelf, Elf_Data *, elf_getdata, (Elf_Scn *section, Elf_Data *last), section, last)
FORWARD(libelf, Elf_Scn *, elf_getscn, (Elf *elf, size_t index), elf, index)
FORWARD(libelf, Elf_Scn *, elf_nextscn, (Elf *elf, Elf_Scn *last), elf, last)
FORWARD(libelf, char *, elf_strptr, (Elf *elf, size_t index, size_t offset), elf, index, offset)
FORWARD(libelf, unsigned int, elf_version, (unsigned int version), version)
FORWARD(libelf, GElf_Dyn *, gelf_getdyn, (Elf_Data *data, int i, GElf_Dyn *out), data, i, out)
FORWARD(libelf, GElf_Ehdr *, gelf_getehdr, (Elf *elf, GElf_Ehdr *out), elf, out)
FORWARD(libelf, GElf_Phdr *, gelf_getphdr, (Elf *elf, int i, GElf_Phdr *out), elf, i, out)
FORWARD(libelf, GElf_Shdr *, gelf_getshdr, (Elf_Scn *section, GElf_Shdr *out), section, out)
FORWARD(libelf, GElf_Sym *, gelf_getsym, (Elf_Data *data, int i, GElf_Sym *out), data, i, out)

FORWARD(liblz4, int, LZ4_decompress_safe,
	(const char *in, char *out, int size, int room), in, out, size, room)
FORWARD(liblz4, int, LZ4_decompress_safe_partial,
	(const char *in, char *out, int size, int wanted, int room), in, out, size, wanted, room)
FORWARD(liblz4, LZ4F_errorCode_t, LZ4F_createDecompressionContext,
	(LZ4F_dctx **context, unsigned int version), context, version)
FORWARD(liblz4, size_t, LZ4F_decompress,
	(LZ4F_dctx *context, void *out, size_t *room, const void *in, size_t *size,
	 const LZ4F_decompressOptions_t *options), context, out, room, in, size, options)
FORWARD(liblz4, LZ4F_errorCode_t, LZ4F_freeDecompressionContext, (LZ4F_dctx *context), context)
FORWARD(liblz4, unsigned int, LZ4F_isError, (LZ4F_errorCode_t code), code)

FORWARD(liblzma, lzma_ret, lzma_alone_decoder, (lzma_stream *stream, uint64_t limit), stream, limit)
FORWARD(liblzma, lzma_ret, lzma_code, (lzma_stream *stream, lzma_action action), stream, action)
FORWARD(liblzma, void, lzma_end, (lzma_stream *stream), stream)
FORWARD(liblzma, lzma_ret, lzma_stream_decoder,
	(lzma_stream *stream, uint64_t limit, uint32_t flags), stream, limit, flags)

FORWARD(libzstd, size_t, ZSTD_decompress,
	(void *out, size_t room, const void *in, size_t size), out, room, in, size)
FORWARD(libzstd, size_t, ZSTD_findFrameCompressedSize, (const void *in, size_t size), in, size)
FORWARD(libzstd, ZSTD_ErrorCode, ZSTD_getErrorCode, (size_t result), result)
FORWARD(libzstd, unsigned int, ZSTD_isError, (size_t result), result)
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
/* clang-format on */
