// SPDX-License-Identifier: Apache-2.0
#include "vmm/command/modules.h"

#include <elf.h>
#include <fts.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/decompress.h"

#define MAX_MODULE_SIZE (512 * MiB)
#define MAX_INDEX_SIZE	(64 * MiB)
#define MAX_DEPTH	32 /* of dependencies */
#define NAME_SIZE	64

/* How far above a kernel to look: boot/vmlinuz in a package, and arch/x86/boot/bzImage in a build
 */
#define PACKAGE_LEVELS 2
#define BUILD_LEVELS   4

/* Take "@base@middle@release" as the tree if it is a directory. */
static bool try_directory(struct module_tree *tree, const char *base, const char *middle,
			  const char *release)
{
	size_t size = sizeof(tree->directory);
	struct stat status;

	if ((size_t)snprintf(tree->directory, size, "%s%s%s", base, middle, release) < size &&
	    stat(tree->directory, &status) == 0 && S_ISDIR(status.st_mode))
		return true;
	tree->directory[0] = '\0';
	return false;
}

static bool try_installed(struct module_tree *tree, const char *root, const char *release)
{
	root = strcmp(root, "/") == 0 ? "" : root;
	return *release && (try_directory(tree, root, "/lib/modules/", release) ||
			    try_directory(tree, root, "/usr/lib/modules/", release));
}

static bool try_build(struct module_tree *tree, const char *base, const char *release)
{
	char built[128];

	return file_read_line(built, sizeof(built), "%s/include/config/kernel.release", base) ==
		       0 &&
	       strcmp(built, release) == 0 && try_directory(tree, base, "", "");
}

/* Newer packages have the kernel among its modules, as lib/modules/RELEASE/vmlinuz. */
static bool try_own_directory(struct module_tree *tree, const char *base, const char *release)
{
	char ending[PATH_MAX];
	size_t length = (size_t)snprintf(ending, sizeof(ending), "/modules/%s", release);

	return strlen(base) >= length && strcmp(base + strlen(base) - length, ending) == 0 &&
	       try_directory(tree, base, "", "");
}

static bool find_default(struct module_tree *tree, const char *kernel, const char *release)
{
	auto_free char *path = realpath(kernel, NULL);
	char *base = path;

	for (int level = 0; base && level < BUILD_LEVELS; level++) {
		base = dirname(base);
		if ((level == 0 && try_own_directory(tree, base, release)) ||
		    (level < PACKAGE_LEVELS && try_installed(tree, base, release)) ||
		    try_build(tree, base, release))
			return true;
	}
	return try_installed(tree, "/", release);
}

static bool find_chosen(struct module_tree *tree, const char *chosen, const char *release)
{
	return try_installed(tree, chosen, release) ||
	       (*release && try_directory(tree, chosen, "/", release)) ||
	       try_directory(tree, chosen, "", "");
}

static bool is_module_file(const char *name)
{
	const char *suffix = strchrnul(name, '.');

	return strcmp(suffix, ".ko") == 0 || strcmp(suffix, ".ko.xz") == 0 ||
	       strcmp(suffix, ".ko.zst") == 0 || strcmp(suffix, ".ko.gz") == 0;
}

/* Whether the @length bytes of @path name the file of the module @name. To Linux, - is _. */
static bool is_file_of(const char *path, size_t length, const char *name)
{
	const char *slash = memrchr(path, '/', length), *end = path + length;
	const char *at = slash ? slash + 1 : path;

	for (; *name; name++, at++) {
		if (at == end || (*at == '-' ? '_' : *at) != (*name == '-' ? '_' : *name))
			return false;
	}
	return at < end && *at == '.';
}

/* Step through the pieces of @text that @separator ends. @piece starts zeroed. */
struct piece {
	const char *start;
	size_t length, next;
};

static bool next_piece(const void *text, size_t size, char separator, struct piece *piece)
{
	const char *end;

	if (piece->next >= size)
		return false;
	piece->start = (const char *)text + piece->next;
	end = memchr(piece->start, separator, size - piece->next);
	piece->length = end ? (size_t)(end - piece->start) : size - piece->next;
	piece->next += piece->length + 1;
	return true;
}

static int add_file(struct module_tree *tree, const char *base, const char *path, size_t length,
		    struct error *err)
{
	struct module_file *files = reallocarray(tree->files, tree->nr_files + 1, sizeof(*files));

	if (!files)
		return error_no_memory(err);
	tree->files = files;
	files[tree->nr_files].visited = false;
	if (asprintf(&files[tree->nr_files].path, "%s%s%.*s", base, *base ? "/" : "", (int)length,
		     path) < 0)
		return error_no_memory(err);
	tree->nr_files++;
	return 0;
}

/* An index that is missing or empty leaves @index empty. */
static int load_index(const struct module_tree *tree, const char *name, struct file_data *index,
		      struct error *err)
{
	char path[PATH_MAX + NAME_SIZE];
	int ret;

	snprintf(path, sizeof(path), "%s/%s", tree->directory, name);
	ret = file_load(index, path, MAX_INDEX_SIZE, err);
	return ret == -ENOENT || ret == -ENODATA ? 0 : ret;
}

/* modules.dep has the file that depmod preferred, where there are several of one name. */
static int read_index(struct module_tree *tree, struct error *err)
{
	auto_unload struct file_data index = { 0 };
	int ret = load_index(tree, "modules.dep", &index, err);

	for (struct piece line = { 0 };
	     ret == 0 && next_piece(index.bytes, index.size, '\n', &line);) {
		const char *colon = memchr(line.start, ':', line.length);

		if (colon)
			ret = add_file(tree, line.start[0] == '/' ? "" : tree->directory,
				       line.start, (size_t)(colon - line.start), err);
	}
	return ret;
}

static int scan(struct module_tree *tree, struct error *err)
{
	char *roots[] = { tree->directory, NULL };
	FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);
	FTSENT *entry;
	int ret = 0;

	if (!walk)
		return error_errno(err, "cannot read %s", tree->directory);
	while (ret == 0 && (entry = fts_read(walk))) {
		if (entry->fts_info == FTS_DNR && entry->fts_level == FTS_ROOTLEVEL)
			ret = error_code(err, -entry->fts_errno, "cannot read %s", tree->directory);
		else if (entry->fts_level > FTS_ROOTLEVEL && entry->fts_name[0] == '.')
			fts_set(walk, entry, FTS_SKIP);
		else if (is_module_file(entry->fts_name))
			ret = add_file(tree, "", entry->fts_path, entry->fts_pathlen, err);
	}
	fts_close(walk);
	return ret;
}

int module_tree_open(struct module_tree *tree, const char *chosen, const char *kernel,
		     const char *release, struct error *err)
{
	int ret;

	*tree = (struct module_tree){ 0 };
	if (chosen && !find_chosen(tree, chosen, release))
		return error_set(err, -ENOTDIR,
				 "--modules: there is no directory %s\n"
				 "name the kernel's build tree, or its lib/modules/%s",
				 chosen, release);
	if (!chosen && !find_default(tree, kernel, release))
		return 0;
	ret = load_index(tree, "modules.builtin", &tree->builtin, err) ?: read_index(tree, err);
	return ret == 0 && !tree->nr_files ? scan(tree, err) : ret;
}

void module_tree_close(struct module_tree *tree)
{
	while (tree->nr_files)
		free(tree->files[--tree->nr_files].path);
	free(tree->files);
	file_unload(&tree->builtin);
}

static bool is_built_in(const struct module_tree *tree, const char *name)
{
	for (struct piece line = { 0 };
	     next_piece(tree->builtin.bytes, tree->builtin.size, '\n', &line);) {
		if (is_file_of(line.start, line.length, name))
			return true;
	}
	return false;
}

static struct module_file *find_file(const struct module_tree *tree, const char *name)
{
	for (size_t i = 0; i < tree->nr_files; i++) {
		if (is_file_of(tree->files[i].path, strlen(tree->files[i].path), name))
			return &tree->files[i];
	}
	return NULL;
}

static int load_module(struct file_data *module, const char *path, struct error *err)
{
	auto_unload struct file_data packed = { 0 };
	size_t size = MAX_MODULE_SIZE;
	int ret = file_load(module, path, MAX_MODULE_SIZE, err);

	if (ret < 0 || !compression_name(module->bytes, module->size))
		return ret;
	packed = *module;
	*module = (struct file_data){ 0 };
	ret = file_allocate(module, size, err);
	ret = ret ?: decompress(packed.bytes, packed.size, module->bytes, &size, err);
	if (ret < 0)
		return error_wrap(err, ret, "cannot decompress %s", path);
	file_shrink(module, max_u64(size, 1));
	return 0;
}

static bool is_inside(const struct file_data *file, uint64_t offset, uint64_t size)
{
	return offset <= file->size && size <= file->size - offset;
}

static bool read_section(const struct file_data *module, const Elf64_Ehdr *header, size_t index,
			 Elf64_Shdr *section)
{
	if (!is_inside(module, header->e_shoff, (index + 1) * sizeof(*section)))
		return false;
	memcpy(section, module->bytes + header->e_shoff + index * sizeof(*section),
	       sizeof(*section));
	return is_inside(module, section->sh_offset, section->sh_size);
}

static bool find_modinfo(const struct file_data *module, Elf64_Shdr *section)
{
	static const char name[] = ".modinfo";
	Elf64_Shdr names;
	Elf64_Ehdr header;

	if (module->size < sizeof(header))
		return false;
	memcpy(&header, module->bytes, sizeof(header));
	if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
	    !read_section(module, &header, header.e_shstrndx, &names))
		return false;
	for (size_t i = 0; i < header.e_shnum; i++) {
		if (read_section(module, &header, i, section) &&
		    section->sh_name + sizeof(name) <= names.sh_size &&
		    memcmp(module->bytes + names.sh_offset + section->sh_name, name,
			   sizeof(name)) == 0)
			return true;
	}
	return false;
}

/* The names, between commas, of the modules that it needs. */
static bool find_depends(const struct file_data *module, struct piece *list)
{
	static const char key[] = "depends=";
	const size_t key_length = sizeof(key) - 1;
	Elf64_Shdr modinfo;

	if (!find_modinfo(module, &modinfo))
		return false;
	for (struct piece field = { 0 };
	     next_piece(module->bytes + modinfo.sh_offset, modinfo.sh_size, '\0', &field);) {
		if (field.length >= key_length && memcmp(field.start, key, key_length) == 0)
			*list = (struct piece){ field.start + key_length,
						field.length - key_length };
	}
	return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_DEPTH bounds it */
static int collect(struct module_tree *tree, const char *name, unsigned int depth,
		   const struct module_sink *sink, struct error *err)
{
	auto_unload struct file_data module = { 0 };
	struct module_file *file = find_file(tree, name);
	struct piece list = { 0 };
	int ret;

	/* A build tree keeps the old file of a driver that has since been built in. */
	if (is_built_in(tree, name) || (file && file->visited))
		return 0;
	if (!file)
		return tree->builtin.size || depth ? -ENOPKG : 0;
	file->visited = true;
	ret = load_module(&module, file->path, err);
	if (ret == 0 && (depth == MAX_DEPTH || !find_depends(&module, &list)))
		ret = error_set(err, -ENOEXEC, "%s is not a sound kernel module", file->path);
	if (ret < 0)
		return error_hint(err, ret,
				  "install the kernel's modules again, or use --modules DIR");

	for (struct piece one = { 0 };
	     ret == 0 && next_piece(list.start, list.length, ',', &one);) {
		char needed[NAME_SIZE];

		snprintf(needed, sizeof(needed), "%.*s", (int)one.length, one.start);
		ret = collect(tree, needed, depth + 1, sink, err);
		if (ret == -ENOPKG)
			return error_set(
				err, -ENOENT,
				"the module %s needs %s, which is not in %s\n"
				"give --modules a directory with all of the kernel's modules",
				name, needed, tree->directory);
	}
	return ret ?: sink->add(sink->opaque, name, &module, err);
}

int module_tree_collect(struct module_tree *tree, const char *name, const struct module_sink *sink,
			struct error *err)
{
	return collect(tree, name, 0, sink, err);
}
