// SPDX-License-Identifier: Apache-2.0
/* The format is the UAPI Group's. The stub is not run, so the guest sees no EFI. */
#include "arch/common/unified.h"

#include <ctype.h>

#include "arch/common/pe.h"

/*
 * An image can offer several profiles, each of which starts at a section called .profile and
 * overrides the sections before the first one. The first profile is the default.
 */
static struct pe_section find_section(const uint8_t *bytes, size_t size, const char *name)
{
	struct pe_section found = { 0 };
	unsigned int nr_profiles = 0;
	struct pe_table table;

	pe_find_table(&table, bytes, size);
	for (size_t i = 0; i < table.count && nr_profiles < 2; i++) {
		struct pe_section section = pe_section_at(&table, i);

		nr_profiles += strcmp(section.name, ".profile") == 0;
		if (strcmp(section.name, name) == 0)
			found = section;
	}
	return found;
}

bool unified_identify(const uint8_t *bytes, size_t size)
{
	return find_section(bytes, size, ".linux").size;
}

/* Without such a section, @copy stays empty. */
static int copy_section(struct file_data *copy, const char *section_name, const char *name,
			const struct file_data *image, struct error *err)
{
	struct pe_section section = find_section(image->bytes, image->size, section_name);
	int ret;

	if (!section.size)
		return 0;
	if (section.offset + section.size > image->size)
		return kernel_cut_short(name, image->size, section.offset + section.size, err);
	ret = file_allocate(copy, section.size, err);
	if (ret == 0)
		memcpy(copy->bytes, image->bytes + section.offset, section.size);
	return ret;
}

/* The section is often a copy of /etc/kernel/cmdline, with its line breaks. */
static int read_arguments(struct kernel_extras *extras, const char *name,
			  const struct file_data *image, struct error *err)
{
	auto_unload struct file_data text = { 0 };
	int ret = copy_section(&text, ".cmdline", name, image, err);
	size_t length = text.size ? strnlen((const char *)text.bytes, text.size) : 0;

	while (length && isspace(text.bytes[length - 1]))
		length--;
	if (length >= sizeof(extras->arguments))
		return error_set(
			err, -E2BIG,
			"the command line in %s is %zu bytes long, and Linux takes only %zu\n"
			"build the image with a shorter one",
			name, length, sizeof(extras->arguments) - 1);
	for (size_t i = 0; i < length; i++)
		extras->arguments[i] = (char)(iscntrl(text.bytes[i]) ? ' ' : text.bytes[i]);
	extras->arguments[length] = '\0';
	return ret;
}

int unified_split(struct file_data *kernel, struct kernel_extras *extras, const char *name,
		  const struct file_data *image, struct error *err)
{
	if (extras) {
		int ret = read_arguments(extras, name, image, err);

		file_unload(&extras->initrd);
		if (ret == 0)
			ret = copy_section(&extras->initrd, ".initrd", name, image, err);
		if (ret < 0)
			return ret;
	}
	return copy_section(kernel, ".linux", name, image, err);
}
