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
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <dlfcn.h>
#include <elfutils/libdw.h>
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

static const struct library libbpf = { "libbpf.so.1", "read a guest's types", "libbpf1" };
static const struct library libdw = { "libdw.so.1", "unwind stacks", "libdw1" };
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
FORWARD(libbpf, __s32, btf__find_by_name_kind,
	(const struct btf *btf, const char *name, __u32 kind), btf, name, kind)
FORWARD(libbpf, void, btf__free, (struct btf *btf), btf)
FORWARD(libbpf, const char *, btf__name_by_offset, (const struct btf *btf, __u32 at), btf, at)
FORWARD(libbpf, struct btf *, btf__new, (const void *data, __u32 size), data, size)
FORWARD(libbpf, int, btf__resolve_type, (const struct btf *btf, __u32 id), btf, id)
FORWARD(libbpf, const struct btf_type *, btf__type_by_id,
	(const struct btf *btf, __u32 id), btf, id)
FORWARD(libbpf, libbpf_print_fn_t, libbpf_set_print, (libbpf_print_fn_t print), print)

FORWARD(libdw, Dwarf_Attribute *, dwarf_attr,
	(Dwarf_Die *die, unsigned int name, Dwarf_Attribute *out), die, name, out)
FORWARD(libdw, Dwarf *, dwarf_begin_elf,
	(Elf *elf, Dwarf_Cmd command, Elf_Scn *group), elf, command, group)
FORWARD(libdw, int, dwarf_cfi_addrframe,
	(Dwarf_CFI *cfi, Dwarf_Addr address, Dwarf_Frame **out), cfi, address, out)
FORWARD(libdw, int, dwarf_cfi_end, (Dwarf_CFI *cfi), cfi)
FORWARD(libdw, int, dwarf_end, (Dwarf *dwarf), dwarf)
FORWARD(libdw, const char *, dwarf_errmsg, (int error), error)
FORWARD(libdw, const char *, dwarf_formstring, (Dwarf_Attribute *attribute), attribute)
FORWARD(libdw, int, dwarf_frame_cfa,
	(Dwarf_Frame *frame, Dwarf_Op **ops, size_t *count), frame, ops, count)
FORWARD(libdw, int, dwarf_frame_info,
	(Dwarf_Frame *frame, Dwarf_Addr *start, Dwarf_Addr *end, bool *is_signal),
	frame, start, end, is_signal)
FORWARD(libdw, int, dwarf_frame_register,
	(Dwarf_Frame *frame, int number, Dwarf_Op room[3], Dwarf_Op **ops, size_t *count),
	frame, number, room, ops, count)
FORWARD(libdw, int, dwarf_get_units,
	(Dwarf *dwarf, Dwarf_CU *last, Dwarf_CU **next, Dwarf_Half *version, uint8_t *type,
	 Dwarf_Die *die, Dwarf_Die *inner), dwarf, last, next, version, type, die, inner)
FORWARD(libdw, Dwarf_CFI *, dwarf_getcfi_elf, (Elf *elf), elf)
FORWARD(libdw, Dwarf_Line *, dwarf_getsrc_die, (Dwarf_Die *unit, Dwarf_Addr at), unit, at)
FORWARD(libdw, int, dwarf_lineno, (Dwarf_Line *line, int *number), line, number)
FORWARD(libdw, const char *, dwarf_linesrc,
	(Dwarf_Line *line, Dwarf_Word *time, Dwarf_Word *size), line, time, size)
FORWARD(libdw, ptrdiff_t, dwarf_ranges,
	(Dwarf_Die *die, ptrdiff_t at, Dwarf_Addr *base, Dwarf_Addr *start, Dwarf_Addr *end),
	die, at, base, start, end)

FORWARD(libelf, Elf *, elf_begin, (int fd, Elf_Cmd command, Elf *parent), fd, command, parent)
FORWARD(libelf, int, elf_end, (Elf *elf), elf)
FORWARD(libelf, Elf_Data *, elf_getdata, (Elf_Scn *section, Elf_Data *last), section, last)
FORWARD(libelf, Elf_Data *, elf_getdata_rawchunk,
	(Elf *elf, int64_t offset, size_t size, Elf_Type type), elf, offset, size, type)
FORWARD(libelf, Elf_Scn *, elf_getscn, (Elf *elf, size_t index), elf, index)
FORWARD(libelf, int, elf_getshdrstrndx, (Elf *elf, size_t *index), elf, index)
FORWARD(libelf, Elf *, elf_memory, (char *image, size_t size), image, size)
FORWARD(libelf, Elf_Scn *, elf_nextscn, (Elf *elf, Elf_Scn *last), elf, last)
FORWARD(libelf, char *, elf_strptr, (Elf *elf, size_t index, size_t offset), elf, index, offset)
FORWARD(libelf, unsigned int, elf_version, (unsigned int version), version)
FORWARD(libelf, GElf_Dyn *, gelf_getdyn, (Elf_Data *data, int i, GElf_Dyn *out), data, i, out)
FORWARD(libelf, GElf_Ehdr *, gelf_getehdr, (Elf *elf, GElf_Ehdr *out), elf, out)
FORWARD(libelf, GElf_Phdr *, gelf_getphdr, (Elf *elf, int i, GElf_Phdr *out), elf, i, out)
FORWARD(libelf, GElf_Rela *, gelf_getrela, (Elf_Data *data, int i, GElf_Rela *out), data, i, out)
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
