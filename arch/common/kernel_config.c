// SPDX-License-Identifier: Apache-2.0
#include "arch/common/kernel_config.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/decompress.h"

/* Debian's has 260 KiB. */
#define MAX_SIZE (4 * MiB)

/* kernel/configs.c puts this in front of a gzip stream. */
#define IKCONFIG "IKCFG_ST"
#define TITLE	 " Kernel Configuration\n"

char kernel_config_get(const struct kernel_config *config, const char *symbol, size_t length)
{
	const uint8_t *start = config->text.bytes, *end = start + config->text.size, *at = start;
	char key[128];
	size_t size = (size_t)snprintf(key, sizeof(key), "CONFIG_%.*s=", (int)min_u64(length, 100),
				       symbol);

	for (; (at = memmem(at, (size_t)(end - at), key, size)) && at + size < end; at += size) {
		if (at == start || at[-1] == '\n')
			return (char)(at[size] == 'y' || at[size] == 'm' ? at[size] : 'n');
	}
	return 'n';
}

bool kernel_config_extract(struct kernel_config *config, const struct file_data *kernel)
{
	const uint8_t *at =
		memmem(kernel->bytes, kernel->size, IKCONFIG "\x1f\x8b", strlen(IKCONFIG) + 2);
	size_t size = MAX_SIZE;
	struct error ignored;

	*config = (struct kernel_config){ 0 };
	if (!at || file_allocate(&config->text, size, &ignored) < 0)
		return false;
	at += strlen(IKCONFIG);
	if (decompress(at, (size_t)(kernel->bytes + kernel->size - at), config->text.bytes, &size,
		       &ignored) < 0 ||
	    !size) {
		file_unload(&config->text);
		return false;
	}
	file_shrink(&config->text, size);
	return true;
}

/* The title is "# Linux/x86 6.1.140 Kernel Configuration", where Debian's release is 6.1.0-37. */
static bool is_of_series(const struct file_data *text, const char *release)
{
	const char *start = (const char *)text->bytes;
	const char *title = memmem(start, text->size, TITLE, strlen(TITLE));
	const char *space = title ? memrchr(start, ' ', (size_t)(title - start)) : NULL;
	size_t major = strcspn(release, ".");

	if (!space || !release[major])
		return true;
	/* The title ends in a space, which no release has, so this stays inside the text. */
	return strncmp(space + 1, release, major + 2 + strspn(release + major + 1, "0123456789")) ==
	       0;
}

printf_like(4, 5) static bool try_file(struct kernel_config *config, const char *release,
				       const char *architecture, const char *fmt, ...)
{
	struct error ignored;
	struct stat status;
	va_list args;

	va_start(args, fmt);
	vsnprintf(config->origin, sizeof(config->origin), fmt, args);
	va_end(args);
	if (stat(config->origin, &status) == 0 && S_ISREG(status.st_mode) &&
	    file_load(&config->text, config->origin, MAX_SIZE, &ignored) == 0 &&
	    kernel_config_get(config, architecture, strlen(architecture)) == 'y' &&
	    is_of_series(&config->text, release))
		return true;
	file_unload(&config->text);
	return false;
}

bool kernel_config_find(struct kernel_config *config, const char *kernel, const char *release,
			const char *architecture)
{
	auto_free char *directory = realpath(kernel, NULL);
	const char *in_tree;

	*config = (struct kernel_config){ 0 };
	if (directory) {
		*strrchr(directory, '/') = '\0';
		if (try_file(config, release, architecture, "%s/config-%s", directory, release) ||
		    try_file(config, release, architecture, "%s/config", directory) ||
		    try_file(config, release, architecture, "%s/.config", directory))
			return true;
		/* As in TREE/arch/arm64/boot/Image */
		in_tree = strrchr(directory, '/');
		if (in_tree && strcmp(in_tree, "/boot") == 0 && strstr(directory, "/arch/") &&
		    try_file(config, release, architecture, "%s/../../../.config", directory))
			return true;
	}
	return try_file(config, release, architecture, "/boot/config-%s", release) ||
	       try_file(config, release, architecture, "/lib/modules/%s/config", release);
}
