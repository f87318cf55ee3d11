// SPDX-License-Identifier: Apache-2.0
/* Where things are in the kernel's structures, from its BTF. No offset is known beforehand. */
#include <bpf/btf.h>
#include <bpf/libbpf.h>

#include "vmm/profiler/linux/kernel.h"

#define MAX_NESTING 8
#define MAX_MEMBERS 65536 /* to look at for one name */

enum fact_kind {
	OFFSET,
	OPTIONAL_OFFSET,
	SIZE,
	ENUMERATOR,
};

/* @paths has alternatives between '|', for members that have been renamed. */
static const struct fact {
	const char *type, *paths;
	enum fact_kind kind;
} facts[NR_LINUX_MEMBERS] = {
	[RQ_CURR] = { "rq", "curr" },
	[TASK_PID] = { "task_struct", "pid" },
	[TASK_TGID] = { "task_struct", "tgid" },
	[TASK_COMM] = { "task_struct", "comm" },
	[TASK_LEADER] = { "task_struct", "group_leader" },
	[TASK_STACK] = { "task_struct", "stack" },
	[TASK_MM] = { "task_struct", "mm" },
	[TASK_FS] = { "task_struct", "fs" },
	[TASK_THREAD_PID] = { "task_struct", "thread_pid" },
	[TASK_PID_LINKS] = { "task_struct", "pid_links" },
	[TASK_SIGNAL_STACK] = { "task_struct", "sas_ss_sp" },
	[TASK_SIGNAL_STACK_SIZE] = { "task_struct", "sas_ss_size" },
	[PID_LEVEL] = { "pid", "level" },
	[PID_NUMBERS] = { "pid", "numbers" },
	[PID_TASKS] = { "pid", "tasks" },
	[SIZEOF_UPID] = { "upid", .kind = SIZE },
	[PID_NAMESPACE_IDS] = { "pid_namespace", "idr.idr_rt.xa_head", OPTIONAL_OFFSET },
	[MM_TREE] = { "mm_struct", "mm_mt.ma_root" },
	[MM_PGD] = { "mm_struct", "pgd" },
	[MM_EXEC_VM] = { "mm_struct", "exec_vm" },
	[MM_END_CODE] = { "mm_struct", "end_code" },
	[MM_START_BRK] = { "mm_struct", "start_brk" },
	[MM_START_STACK] = { "mm_struct", "start_stack" },
	[MM_EXE_FILE] = { "mm_struct", "exe_file" },
	[MM_VDSO] = { "mm_struct", "context.vdso" },
	[VMA_START] = { "vm_area_struct", "vm_start" },
	[VMA_END] = { "vm_area_struct", "vm_end" },
	[VMA_MM] = { "vm_area_struct", "vm_mm" },
	[VMA_FLAGS] = { "vm_area_struct", "vm_flags|flags" },
	[VMA_PGOFF] = { "vm_area_struct", "vm_pgoff" },
	[VMA_FILE] = { "vm_area_struct", "vm_file" },
	[MAPLE_PIVOTS] = { "maple_range_64", "pivot" },
	[MAPLE_SLOTS] = { "maple_range_64", "slot" },
	[MAPLE_GAP_PIVOTS] = { "maple_arange_64", "pivot" },
	[MAPLE_GAP_SLOTS] = { "maple_arange_64", "slot" },
	[MAPLE_LEAF_TYPE] = { "maple_type", "maple_leaf_64", ENUMERATOR },
	[MAPLE_GAP_TYPE] = { "maple_type", "maple_arange_64", ENUMERATOR },
	[XA_SHIFT] = { "xa_node", "shift" },
	[XA_SLOTS] = { "xa_node", "slots" },
	[FS_ROOT] = { "fs_struct", "root" },
	[FILE_PATH] = { "file", "f_path" },
	[FILE_CACHE] = { "file", "f_mapping" },
	[BACKING_FILE_PATH] = { "backing_file", "user_path", OPTIONAL_OFFSET },
	[PATH_MOUNT] = { "path", "mnt" },
	[PATH_DENTRY] = { "path", "dentry" },
	[DENTRY_PARENT] = { "dentry", "d_parent" },
	[DENTRY_NAME] = { "dentry", "d_name.name" },
	[DENTRY_INODE] = { "dentry", "d_inode" },
	[DENTRY_CHILDREN] = { "dentry", "d_children|d_subdirs" },
	[DENTRY_SIBLING] = { "dentry", "d_sib|d_child" },
	[MOUNT_VFSMOUNT] = { "mount", "mnt" },
	[MOUNT_ROOT] = { "mount", "mnt.mnt_root" },
	[MOUNT_PARENT] = { "mount", "mnt_parent" },
	[MOUNT_POINT] = { "mount", "mnt_mountpoint" },
	[MOUNT_CHILDREN] = { "mount", "mnt_mounts" },
	[MOUNT_SIBLING] = { "mount", "mnt_child" },
	[INODE_SIZE] = { "inode", "i_size" },
	[INODE_CACHE] = { "inode", "i_mapping" },
	[SIZEOF_INODE] = { "inode", .kind = SIZE },
	[CACHE_INODE] = { "address_space", "host" },
	[CACHE_PAGES] = { "address_space", "i_pages.xa_head" },
	[FOLIO_FLAGS] = { "folio", "flags" },
	[FOLIO_CACHE] = { "folio", "mapping" },
	[FOLIO_INDEX] = { "folio", "index" },
	[FOLIO_UPTODATE_BIT] = { "pageflags", "PG_uptodate", ENUMERATOR },
	[SIZEOF_PAGE] = { "page", .kind = SIZE },
	[SECTION_MAP] = { "mem_section", "section_mem_map" },
	[SIZEOF_SECTION] = { "mem_section", .kind = SIZE },
	[REGS_PC] = { "pt_regs", "ip|pc" },
	[REGS_STATE] = { "pt_regs", "cs|pstate" },
};

/* By their numbers in DWARF */
static const char *const x86_registers[X86_NR_REGISTERS] = {
	"ax", "dx", "cx",  "bx",  "si",	 "di",	"bp",  "sp",
	"r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15",
};

struct member {
	uint32_t type;
	uint64_t bit_offset;
	uint32_t bit_size; /* of a bit field */
};

struct member_search {
	const struct btf *btf;
	const char *name;
	size_t length;
	long members_left;
};

static const struct btf_type *composite(const struct btf *btf, uint32_t id)
{
	int resolved = btf__resolve_type(btf, id);
	const struct btf_type *type =
		resolved > 0 ? btf__type_by_id(btf, (uint32_t)resolved) : NULL;

	return type && btf_is_composite(type) ? type : NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_NESTING bounds it. */
static bool descend(struct member_search *search, struct member *at, unsigned int nesting)
{
	const struct btf_type *type = composite(search->btf, at->type);

	for (uint32_t i = 0; type && i < btf_vlen(type) && --search->members_left > 0; i++) {
		const struct btf_member *member = btf_members(type) + i;
		const char *name = btf__name_by_offset(search->btf, member->name_off) ?: "?";
		struct member inner = { member->type,
					at->bit_offset + btf_member_bit_offset(type, i),
					btf_member_bitfield_size(type, i) };

		if (*name ? strncmp(name, search->name, search->length) == 0 &&
				    !name[search->length] :
			    nesting < MAX_NESTING && descend(search, &inner, nesting + 1)) {
			*at = inner;
			return true;
		}
	}
	return false;
}

static bool follow_path(const struct btf *btf, const char *path, struct member *member)
{
	struct member_search search = { btf, path, .members_left = MAX_MEMBERS };

	for (;; search.name += search.length + 1) {
		search.length = strcspn(search.name, ".|");
		if (!descend(&search, member, 0))
			return false;
		if (search.name[search.length] != '.')
			return true;
	}
}

static uint32_t find_type(const struct linux_kernel *kernel, const char *name, uint32_t kind)
{
	const struct btf *btf = kernel->btf;
	int id = btf ? btf__find_by_name_kind(btf, name, kind) : 0;

	return id > 0 ? (uint32_t)id : 0;
}

static bool find_member(const struct linux_kernel *kernel, uint32_t type, const char *paths,
			struct member *member)
{
	for (const char *path = paths; type && path; path = strchr(path, '|')) {
		path += *path == '|';
		*member = (struct member){ type };
		if (follow_path(kernel->btf, path, member))
			return true;
	}
	return false;
}

static uint32_t offset_in(const struct linux_kernel *kernel, uint32_t type, const char *paths)
{
	struct member member;

	if (!find_member(kernel, type, paths, &member))
		return NO_MEMBER;
	return (uint32_t)min_u64(member.bit_offset / 8, NO_MEMBER);
}

static uint32_t size_of(const struct linux_kernel *kernel, uint32_t id)
{
	return id ? btf__type_by_id(kernel->btf, id)->size : NO_MEMBER;
}

static uint32_t enumerator(const struct linux_kernel *kernel, uint32_t id, const char *name)
{
	const struct btf_type *type = id ? btf__type_by_id(kernel->btf, id) : NULL;

	for (uint32_t i = 0; type && i < btf_vlen(type); i++) {
		const struct btf_enum *value = btf_enum(type) + i;

		if (strcmp(btf__name_by_offset(kernel->btf, value->name_off) ?: "", name) == 0)
			return (uint32_t)value->val;
	}
	return NO_MEMBER;
}

uint32_t linux_offset(const struct linux_kernel *kernel, const char *type, const char *path)
{
	return offset_in(kernel, find_type(kernel, type, BTF_KIND_STRUCT), path);
}

uint32_t linux_sizeof(const struct linux_kernel *kernel, const char *type)
{
	return size_of(kernel, find_type(kernel, type, BTF_KIND_STRUCT));
}

uint32_t linux_enumerator(const struct linux_kernel *kernel, const char *type, const char *name)
{
	return enumerator(kernel, find_type(kernel, type, BTF_KIND_ENUM), name);
}

uint32_t linux_per_cpu_offset(const struct linux_kernel *kernel, const char *variable)
{
	uint32_t id = find_type(kernel, ".data..percpu", BTF_KIND_DATASEC);
	uint32_t wanted = find_type(kernel, variable, BTF_KIND_VAR);
	const struct btf_type *section = id && wanted ? btf__type_by_id(kernel->btf, id) : NULL;

	for (uint32_t i = 0; section && i < btf_vlen(section); i++) {
		if (btf_var_secinfos(section)[i].type == wanted)
			return btf_var_secinfos(section)[i].offset;
	}
	return NO_MEMBER;
}

/* Finding a type means comparing its name with all others, so the facts of each stand together. */
static const struct fact *read_members(struct linux_kernel *kernel)
{
	uint32_t *members = kernel->view.layout.members, type = 0;

	for (size_t i = 0; i < NR_LINUX_MEMBERS; i++) {
		const struct fact *fact = &facts[i];

		if (!i || strcmp(fact->type, facts[i - 1].type) != 0)
			type = find_type(kernel, fact->type,
					 fact->kind == ENUMERATOR ? BTF_KIND_ENUM :
								    BTF_KIND_STRUCT);
		if (fact->kind == SIZE)
			members[i] = size_of(kernel, type);
		else if (fact->kind == ENUMERATOR)
			members[i] = enumerator(kernel, type, fact->paths);
		else
			members[i] = offset_in(kernel, type, fact->paths);
		if (members[i] == NO_MEMBER && fact->kind != OPTIONAL_OFFSET)
			return fact;
	}
	return NULL;
}

static void read_registers(struct linux_kernel *kernel)
{
	struct linux_layout *layout = &kernel->view.layout;
	uint32_t regs = find_type(kernel, "pt_regs", BTF_KIND_STRUCT);
	uint32_t array = offset_in(kernel, regs, "regs");
	struct member type;

	memset(layout->registers, 0xff, sizeof(layout->registers));
	if (layout->machine == EM_X86_64) {
		for (size_t i = 0; i < X86_NR_REGISTERS; i++)
			layout->registers[i] = offset_in(kernel, regs, x86_registers[i]);
		if (find_member(kernel, find_type(kernel, "orc_entry", BTF_KIND_STRUCT), "type",
				&type) &&
		    linux_sizeof(kernel, "orc_entry") == ORC_ENTRY_SIZE)
			kernel->orc_format.type_bits = type.bit_size;
		return;
	}
	for (uint32_t i = 0; array != NO_MEMBER && i < ARM64_SP; i++)
		layout->registers[i] = array + i * (uint32_t)sizeof(uint64_t);
	layout->registers[ARM64_SP] = offset_in(kernel, regs, "sp");
	kernel->frame_record = offset_in(kernel, regs, "stackframe");
	kernel->frame_type = offset_in(kernel, regs, "stackframe.type");
}

const char *linux_read_types(struct linux_kernel *kernel, const void *btf, size_t size)
{
	const struct fact *missing;

	libbpf_set_print(NULL);
	kernel->btf = btf__new(btf, (uint32_t)size);
	if (!kernel->btf)
		return "its BTF is damaged, or newer than this host's libbpf";
	missing = read_members(kernel);
	if (missing) {
		snprintf(kernel->missing, sizeof(kernel->missing),
			 "its BTF lacks %s%s%s, which Linux 6.1 to 7.3 have", missing->type,
			 missing->paths ? "." : "", missing->paths ?: "");
		return kernel->missing;
	}
	read_registers(kernel);
	return NULL;
}

void linux_free_types(struct linux_kernel *kernel)
{
	if (kernel->btf)
		btf__free(kernel->btf);
	kernel->btf = NULL;
}
