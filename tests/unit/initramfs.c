// SPDX-License-Identifier: Apache-2.0
/* What goes into the built-in init's archive: the format, the kernel's release and its modules. */
#include <elf.h>
#include <stdio.h>
#include <sys/stat.h>

#include "arch/common/kernel_file.h"
#include "unit.h"
#include "vmm/command/cpio.h"
#include "vmm/command/modules.h"

#define RELEASE "6.99.0-test"

static char directory[32], collected[256];
static struct error err;

static printf_like(1, 2) void shell(const char *fmt, ...)
{
	char command[1024];
	va_list args;

	va_start(args, fmt);
	vsnprintf(command, sizeof(command), fmt, args);
	va_end(args);
	assert_int_equal(system(command), 0); /* NOLINT(cert-env33-c) */
}

static int enter(void **state)
{
	snprintf(directory, sizeof(directory), "/tmp/unit-initramfs-XXXXXX");
	return !mkdtemp(directory) || chdir(directory) < 0;
}

static int leave(void **state)
{
	shell("rm -r %s", directory);
	return chdir("/");
}

static void write_file(const char *path, const void *data, size_t size)
{
	FILE *file;

	shell("mkdir -p $(dirname %s)", path);
	file = fopen(path, "w");
	require(file && fwrite(data, size, 1, file) == 1 && fclose(file) == 0);
}

static void gnu_cpio_reads_the_archive(void **state)
{
	struct cpio cpio = { 0 };
	char name[] = "d/aaaa";

	assert_int_equal(cpio_add(&cpio, "d", S_IFDIR | 0750, NULL, 0, &err), 0);
	/* Every amount of padding, after names and after data */
	for (size_t size = 4; size > 0; name[1 + size--] = '\0')
		assert_int_equal(cpio_add(&cpio, name, S_IFREG | 0640, "1234", size, &err), 0);
	assert_int_equal(cpio_add_character_device(&cpio, "tty", 5, 1, &err), 0);
	assert_int_equal(cpio_finish(&cpio, &err), 0);
	write_file("archive", cpio.file.bytes, cpio.file.size);
	file_unload(&cpio.file);

	shell("cpio -i --quiet 'd*' <archive && [ $(cat d/a d/aa d/aaa d/aaaa) = 1121231234 ]");
	shell("[ \"$(stat -c %%a d d/a | xargs)\" = '750 640' ]");
	shell("cpio -tv --quiet <archive | grep -q '^crw------- .* 5, *1 .* tty$'");
}

static const char *release_of(const void *bytes, size_t size)
{
	static struct kernel_release release;
	auto_free void *exact = malloc(size);

	require(exact);
	return kernel_find_release(memcpy(exact, bytes, size), size, &release) ? release.text :
										 "none";
}

static void the_release_is_in_the_banner_or_the_header(void **state)
{
	static const char banner[] =
		"Linux version %s (\0Linux version 1/../x (\0Linux version " RELEASE " (";
	uint8_t bzimage[0x420] = {
		[0x202] = 'H', 'd', 'r', 'S', [0x20f] = 2, [0x400] = '6', ' ', '('
	};

	assert_string_equal(release_of(banner, strlen(banner) + 1), "none");
	assert_string_equal(release_of(banner, sizeof(banner) - 1), RELEASE);
	assert_string_equal(release_of(banner, sizeof(banner) - 2), "none");
	assert_string_equal(release_of(bzimage, sizeof(bzimage)), "6");
	for (size_t size = 0x200; size < 0x403; size++)
		assert_string_equal(release_of(bzimage, size), "none");
}

struct module {
	Elf64_Ehdr header;
	Elf64_Shdr sections[2];
	char names[16], modinfo[64];
};

static struct module make_module(const char *depends)
{
	struct module module = {
		.header = { ELFMAG, .e_shoff = offsetof(struct module, sections), .e_shnum = 2 },
		.sections = { { .sh_offset = offsetof(struct module, names), .sh_size = 16 },
			      { 1, .sh_offset = offsetof(struct module, modinfo), .sh_size = 64 } },
		.names = "\0.modinfo",
	};

	snprintf(module.modinfo, sizeof(module.modinfo), "softdepends=no%cdepends=%s", 0, depends);
	return module;
}

static void write_module(const char *path, const char *depends)
{
	struct module module = make_module(depends);

	write_file(path, &module, sizeof(module));
}

static int note(void *opaque, const char *name, const struct file_data *module, struct error *error)
{
	size_t used = strlen(collected);

	assert_int_equal(module->size, sizeof(struct module));
	snprintf(collected + used, sizeof(collected) - used, "%s ", name);
	return 0;
}

static int collect(const char *chosen, const char *kernel, const char *name)
{
	const struct module_sink sink = { note, NULL };
	struct module_tree tree;
	int ret = module_tree_open(&tree, chosen, kernel, RELEASE, &err);

	collected[0] = '\0';
	ret = ret ?: module_tree_collect(&tree, name, &sink, &err);
	module_tree_close(&tree);
	return ret;
}

static void dependencies_come_first_once_and_decompressed(void **state)
{
	write_module("m/a/top-one.ko", "left,right,inside");
	write_module("m/b/left.ko", "base_lib");
	write_module("m/b/right.ko", "base-lib,top_one");
	write_module("m/base-lib.ko", "");
	write_module("m/inside.ko", "stale");
	shell("cd m && xz a/*.ko && gzip b/left.ko && zstd -q --rm b/right.ko && "
	      "touch a/top-one.ko.cmd && echo kernel/inside.ko >modules.builtin");

	assert_int_equal(collect("m", "", "top_one"), 0);
	assert_string_equal(collected, "base_lib left right top_one ");
	assert_int_equal(collect("m", "", "inside"), 0);
	assert_string_equal(collected, "");
	assert_int_equal(collect("m", "", "top"), -ENOPKG);
	/* Now only the guest can tell. */
	shell("rm m/modules.builtin");
	assert_int_equal(collect("m", "", "top"), 0);
	assert_int_equal(collect("m", "", "top_one"), -ENOENT);
	assert_contains(err.text, "inside needs stale, which is not in m");
}

static void the_index_chooses_among_files(void **state)
{
	write_module("m/a/one.ko", "lost");
	write_module("m/updates/one.ko", "");
	write_module("m/z/one.ko", "lost");
	shell("printf 'updates/one.ko:' >m/modules.dep");
	assert_int_equal(collect("m", "", "one"), 0);
	assert_string_equal(collected, "one ");
}

static void trees_are_found_by_release(void **state)
{
	static const char *const cases[][2] = {
		{ NULL, "p/boot/vmlinuz" },
		{ NULL, "p/vmlinuz" },
		{ NULL, "p/lib/modules/" RELEASE "/vmlinuz" },
		{ NULL, "b/arch/x86/boot/bzImage" },
		{ "p", "" },
		{ "p/lib/modules", "" },
		{ "link", "" },
	};

	write_module("p/lib/modules/" RELEASE "/one.ko", "");
	write_module("p/lib/modules/1.0/one.ko", "lost");
	write_module("b/fs/one.ko", "");
	shell("mkdir -p p/boot b/arch/x86/boot b/include/config && ln -s b link && "
	      "touch p/lib/modules/" RELEASE "/vmlinuz && "
	      "touch p/boot/vmlinuz p/vmlinuz b/arch/x86/boot/bzImage && "
	      "echo " RELEASE " >b/include/config/kernel.release");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(collect(cases[i][0], cases[i][1], "one"), 0);
		assert_string_equal(collected, "one ");
	}
	shell("echo 1.0 >b/include/config/kernel.release");
	assert_int_equal(collect(NULL, "b/arch/x86/boot/bzImage", "one"), 0);
	assert_string_equal(collected, "");
	assert_int_equal(collect("nowhere", "", "one"), -ENOTDIR);
}

static void damaged_modules_are_named(void **state)
{
	struct module module[4];

	for (size_t i = 0; i < ARRAY_SIZE(module); i++)
		module[i] = make_module("");
	module[0].header.e_shoff = UINT64_MAX - 8;
	module[1].header.e_shstrndx = 9;
	module[2].sections[1].sh_size = UINT64_MAX;
	module[3].sections[1].sh_name = UINT32_MAX;
	for (size_t i = 0; i < ARRAY_SIZE(module); i++) {
		write_file("m/one.ko", &module[i], sizeof(module[i]));
		assert_int_equal(collect("m", "", "one"), -ENOEXEC);
		assert_contains(err.text, "m/one.ko");
	}
	shell("xz m/one.ko && truncate -s -20 m/one.ko.xz");
	assert_int_equal(collect("m", "", "one"), -ENODATA);
}

#define directory_test(test) cmocka_unit_test_setup_teardown(test, enter, leave)

int main(void)
{
	const struct CMUnitTest tests[] = {
		directory_test(gnu_cpio_reads_the_archive),
		cmocka_unit_test(the_release_is_in_the_banner_or_the_header),
		directory_test(dependencies_come_first_once_and_decompressed),
		directory_test(the_index_chooses_among_files),
		directory_test(trees_are_found_by_release),
		directory_test(damaged_modules_are_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
