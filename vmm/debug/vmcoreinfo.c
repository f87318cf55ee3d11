// SPDX-License-Identifier: Apache-2.0
/*
 * Linux keeps the text as a finished ELF note at the start of a page, and tells nobody outside
 * which. A file's page or an earlier kernel can leave a look-alike, so a note counts only if the
 * running kernel has the release that it names, at the address that it names.
 */
#include "vmm/debug/vmcoreinfo.h"

#include <elf.h>

#include "vmm/debug/address_space.h"

#define KERNEL_ALIGNMENT (2 * MiB)
#define RELEASE_KEY	 "OSRELEASE="
#define UTS_NAMES_SIZE	 256 /* from init_uts_ns to the end of its release, with room to spare */

struct note_head {
	Elf64_Nhdr header;
	char name[12];
};

/* @key begins with a newline, and ends with '='. */
static bool find_number(const struct vmcoreinfo *info, const char *key, uint64_t *number)
{
	const char *line = strstr(info->text, key);
	char *end;

	if (!line)
		return false;
	*number = strtoull(line + strlen(key), &end, 16);
	return *end == '\n';
}

static bool is_of_running_kernel(const struct vmcoreinfo *info, const struct cpu_mmu *mmu)
{
	const struct virtual_memory view = address_space_view(mmu);
	const char *release = info->text + strlen(RELEASE_KEY);
	char names[UTS_NAMES_SIZE];
	uint64_t address;

	return strncmp(info->text, RELEASE_KEY, strlen(RELEASE_KEY)) == 0 && *release != '\n' &&
	       find_number(info, "\nSYMBOL(init_uts_ns)=", &address) && address >> 63 &&
	       virtual_read(&view, address, names, sizeof(names)) &&
	       memmem(names, sizeof(names), release, strcspn(release, "\n"));
}

static bool read_note(struct vmcoreinfo *info, const struct cpu_mmu *mmu, uint64_t gpa)
{
	struct note_head head;

	if (guest_memory_read(mmu->memory, gpa, &head, sizeof(head)) < 0 ||
	    head.header.n_namesz != sizeof(VMCOREINFO_NAME) ||
	    memcmp(head.name, VMCOREINFO_NAME, sizeof(VMCOREINFO_NAME)) != 0 ||
	    head.header.n_descsz > VMCOREINFO_MAX_SIZE ||
	    guest_memory_read(mmu->memory, gpa + sizeof(head), info->text, head.header.n_descsz) <
		    0)
		return false;
	info->size = head.header.n_descsz;
	info->text[info->size] = '\0';
	return is_of_running_kernel(info, mmu);
}

static bool search_region(struct vmcoreinfo *info, const struct cpu_mmu *mmu,
			  const struct guest_region *region, const struct file_part *copy)
{
	const struct file_part part = { copy->fd, copy->offset + region->offset, region->size };
	struct extent data = { 0, copy->fd < 0 ? region->size : 0 };

	for (uint64_t at = 0;; at += SMALLEST_PAGE) {
		if (at == data.start + data.size && at < region->size) {
			data = sparse_next_data(&part, at);
			at = data.start;
		}
		if (at >= region->size)
			return false;
		if (read_note(info, mmu, region->gpa + at))
			return true;
	}
}

bool vmcoreinfo_find(struct vmcoreinfo *info, const struct cpu_mmu *mmu,
		     const struct file_part *copy)
{
	for (size_t i = 0; address_space_has_kernel(mmu) && i < mmu->memory->nr_regions; i++) {
		if (search_region(info, mmu, &mmu->memory->regions[i], copy))
			return true;
	}
	return false;
}

/* On arm64, the image's header comes before _stext. */
void vmcoreinfo_place(const struct vmcoreinfo *info, struct kernel_place *place)
{
	uint64_t text, offset;

	if (find_number(info, "\nSYMBOL(_stext)=", &text) &&
	    find_number(info, "\nKERNELOFFSET=", &offset))
		*place = (struct kernel_place){ align_down(text, KERNEL_ALIGNMENT), offset };
}
