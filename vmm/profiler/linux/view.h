/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The tasks, mappings and files of a running Linux, read from its memory.
 *
 * All that these functions know of one kernel is in a layout, which kernel.h works out. They use no
 * library and allocate nothing, so a vCPU's thread can call them. They take no lock in the guest,
 * and trust neither the guest nor the layout: every walk has a limit, and a number from either is
 * only ever used to choose what to read next.
 */
#ifndef VMM_PROFILER_LINUX_VIEW_H
#define VMM_PROFILER_LINUX_VIEW_H

#include "vmm/profiler/build_id.h"
#include "vmm/profiler/machine.h"

#define LINUX_NAME_SIZE 16 /* of a task, with its NUL */
#define LINUX_MAX_PATH	1024
#define NO_MEMBER	UINT32_MAX

/* Offsets in structures, and a few sizes and constants. types.c says what each one is. */
enum linux_member {
	RQ_CURR,
	TASK_PID,
	TASK_TGID,
	TASK_COMM,
	TASK_LEADER,
	TASK_STACK,
	TASK_MM,
	TASK_FS,
	TASK_THREAD_PID,
	TASK_PID_LINKS,
	TASK_SIGNAL_STACK,
	TASK_SIGNAL_STACK_SIZE,
	PID_LEVEL,
	PID_NUMBERS,
	PID_TASKS,
	SIZEOF_UPID,
	PID_NAMESPACE_IDS,
	MM_TREE,
	MM_PGD,
	MM_EXEC_VM,
	MM_END_CODE,
	MM_START_BRK,
	MM_START_STACK,
	MM_EXE_FILE,
	MM_VDSO,
	VMA_START,
	VMA_END,
	VMA_MM,
	VMA_FLAGS,
	VMA_PGOFF,
	VMA_FILE,
	MAPLE_PIVOTS,
	MAPLE_SLOTS,
	MAPLE_GAP_PIVOTS,
	MAPLE_GAP_SLOTS,
	MAPLE_LEAF_TYPE,
	MAPLE_GAP_TYPE,
	XA_SHIFT,
	XA_SLOTS,
	FS_ROOT,
	FILE_PATH,
	FILE_CACHE,
	BACKING_FILE_PATH,
	PATH_MOUNT,
	PATH_DENTRY,
	DENTRY_PARENT,
	DENTRY_NAME,
	DENTRY_INODE,
	DENTRY_CHILDREN,
	DENTRY_SIBLING,
	MOUNT_VFSMOUNT,
	MOUNT_ROOT,
	MOUNT_PARENT,
	MOUNT_POINT,
	MOUNT_CHILDREN,
	MOUNT_SIBLING,
	INODE_SIZE,
	INODE_CACHE,
	SIZEOF_INODE,
	CACHE_INODE,
	CACHE_PAGES,
	FOLIO_FLAGS,
	FOLIO_CACHE,
	FOLIO_INDEX,
	FOLIO_UPTODATE_BIT,
	SIZEOF_PAGE,
	SECTION_MAP,
	SIZEOF_SECTION,
	REGS_PC,
	REGS_STATE,
	NR_LINUX_MEMBERS
};

/* Plain numbers, which can be sent to another process. */
struct linux_layout {
	uint64_t machine;
	struct paging paging; /* of the kernel's half */
	uint64_t page_size;
	uint64_t stack_size; /* of a task's kernel stack */
	uint64_t user_regs;  /* where in that stack the program's registers are saved */
	uint64_t runqueues, per_cpu_offsets, pid_namespace, memory_sections;
	uint32_t members[NR_LINUX_MEMBERS];
	uint32_t registers[NR_REGISTERS]; /* in a struct pt_regs */
};

struct linux_view {
	struct guest_access access;
	struct linux_layout layout;
	uint64_t first_page; /* the struct page of physical address 0, once it has been found */
};

/* The address of @member, in the structure at @object. */
static inline uint64_t linux_at(const struct linux_view *view, uint64_t object,
				enum linux_member member)
{
	return object + view->layout.members[member];
}

/* view.c. All addresses are the kernel's. A number that cannot be read is 0. */
must_check bool linux_read(const struct linux_view *view, uint64_t address, void *to, size_t size);
uint64_t linux_number(const struct linux_view *view, uint64_t address, size_t size);
/* The 64 bits of @member, in the structure at @object. Either may be absent. */
uint64_t linux_get(const struct linux_view *view, uint64_t object, enum linux_member member);
/* A string, cut to fit in @size bytes. It is empty if it cannot be read. */
void linux_string(const struct linux_view *view, uint64_t address, char *to, size_t size);
/* The pointer at @index of the XArray whose head is at @head, or 0. */
uint64_t linux_xarray_load(const struct linux_view *view, uint64_t head, uint64_t index);

/* task.c */

struct linux_path {
	uint64_t mount, dentry;
};

struct linux_task {
	uint64_t address;
	uint32_t pid, tid; /* as the first PID namespace numbers them */
	char process[LINUX_NAME_SIZE], thread[LINUX_NAME_SIZE];
	uint64_t stack; /* the lowest address of its kernel stack */
	uint64_t mm;	/* 0 for a thread of the kernel */
};

/* These two return the address of a task_struct, or 0. */
uint64_t linux_current_task(const struct linux_view *view, unsigned int cpu);
uint64_t linux_find_task(const struct linux_view *view, uint32_t tid);
must_check bool linux_read_task(const struct linux_view *view, uint64_t address,
				struct linux_task *task);
/* The ID that the process of @task has for itself, which differs in a container. */
uint32_t linux_inner_pid(const struct linux_view *view, const struct linux_task *task);
struct linux_path linux_task_root(const struct linux_view *view, const struct linux_task *task);
/* Where @task entered the kernel. False if it did not come from a program. */
must_check bool linux_user_registers(const struct linux_view *view, const struct linux_task *task,
				     struct registers *registers);
must_check bool linux_user_paging(const struct linux_view *view, const struct linux_task *task,
				  uint64_t control, struct paging *paging);

/* mappings.c */

struct linux_mapping {
	uint64_t start, end;
	uint64_t offset; /* of @start in the file */
	uint64_t file;	 /* a struct file, or 0 */
	bool is_code;
};

/* Returns false to end the walk. */
typedef bool linux_mapping_fn(void *opaque, const struct linux_mapping *mapping);

/*
 * Visit the mappings of @mm in ascending order; with @only_code, just the executable ones. Returns
 * false if the walk ended early, or the tree changed under it.
 */
bool linux_list_mappings(const struct linux_view *view, uint64_t mm, bool only_code,
			 linux_mapping_fn *visit, void *opaque);
must_check bool linux_find_mapping(const struct linux_view *view, uint64_t mm, uint64_t address,
				   struct linux_mapping *mapping);

/* paths.c */

/* The struct path at @address */
struct linux_path linux_path_at(const struct linux_view *view, uint64_t address);
/* The path of the struct file at @file, for a task whose root is @root. A long one loses its start.
 */
void linux_file_path(const struct linux_view *view, uint64_t file, struct linux_path root,
		     char path[LINUX_MAX_PATH]);
/* The page cache of the file @name in the directory @directory of @root, or 0. */
uint64_t linux_find_file(const struct linux_view *view, struct linux_path root,
			 const char *directory, const char *name);

/* page_cache.c. A @cache is the address of a struct address_space. */

uint64_t linux_cache_size(const struct linux_view *view, uint64_t cache);
/* Copy part of a file, with zeros for the pages that are not in memory. False if none is. */
bool linux_read_cache(struct linux_view *view, uint64_t cache, uint64_t offset, void *to,
		      size_t size);

#endif
