/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The tables of a profile, as its writers read them.
 *
 * An ID is a number in a table plus 1, so that 0 can stand for "none". Every string is safe text.
 * Keys are compared as bytes, so the structures that serve as keys have no padding.
 */
#ifndef VMM_PROFILER_COUNTED_H
#define VMM_PROFILER_COUNTED_H

#include "vmm/profiler/profile.h"

/* A file of code. Its value is its first placement. */
struct code_module {
	uint32_t path, host_path, package; /* strings */
	uint8_t build_id[PROFILE_MAX_BUILD_ID];
	uint16_t build_id_size;
	uint8_t is_kernel;
	uint8_t has_offsets; /* its locations are offsets in the file, and not addresses */
};

/* The offsets from @low up to @high are at addresses that are @bias higher. */
struct placement {
	uint64_t bias, low, high;
};

struct placement_key {
	uint32_t pid, process, module;
};

struct counted_function {
	uint32_t name, module;
	uint16_t is_kernel;
	uint16_t is_named; /* or else @name is only an offset, an address or a file */
};

/*
 * An instruction, in whichever process runs it. It is both key and value, and only the value gets a
 * name that comes late.
 */
struct location {
	uint64_t offset;
	uint32_t function, source_file, line;
	uint32_t into_function; /* in bytes; 0 if the function's start is not known */
};

/* A stack is its innermost location, and the stack of its callers, which has a lower ID. */
struct counted_stack {
	uint32_t location, callers;
};

struct counted_thread {
	uint64_t address_space;
	uint32_t pid, tid;
	uint32_t process, name; /* strings */
};

/* What every sample is counted under */
struct path {
	uint32_t process; /* a string */
	uint32_t stack;
	uint8_t mode;	 /* enum vmm_sample_mode */
	uint8_t kind;	 /* enum access_kind */
	uint16_t source; /* enum access_source */
};

struct path_totals {
	uint64_t samples, weight, latency;
	/* These are of its first sample, which stands for the path if no other is kept. */
	uint64_t time_ns;
	uint32_t thread, vcpu;
	uint32_t nr_kept, nr_shares; /* for profile_finish() */
};

/* Once the profile is finished, they are in the order of time, and add up to its totals. */
struct kept_sample {
	uint64_t time_ns;
	uint64_t samples, weight; /* that it stands for */
	uint64_t address, physical;
	uint32_t path, thread, vcpu;
	uint32_t object, into_object; /* a string, and the offset that was after it */
	uint32_t latency;
	bool has_used_tlb, has_missed_tlb;
	bool is_extra; /* It was not chosen at random, but added for a path that had no other. */
};

static inline const char *string_of(const struct profile *profile, uint32_t id)
{
	return id ? table_key(&profile->strings, id - 1) : "";
}

static inline const struct code_module *module_of(const struct profile *profile, uint32_t id)
{
	static const struct code_module none;

	return id ? table_key(&profile->modules, id - 1) : &none;
}

static inline const struct counted_function *function_of(const struct profile *profile, uint32_t id)
{
	return table_key(&profile->functions, id - 1);
}

static inline const struct location *location_of(const struct profile *profile, uint32_t id)
{
	return table_value(&profile->locations, id - 1);
}

static inline const struct counted_stack *stack_of(const struct profile *profile, uint32_t id)
{
	return table_key(&profile->stacks, id - 1);
}

static inline const struct counted_thread *thread_of(const struct profile *profile, uint32_t id)
{
	static const struct counted_thread none;

	return id ? table_key(&profile->threads, id - 1) : &none;
}

static inline const struct path *path_of(const struct profile *profile, uint32_t id)
{
	return table_key(&profile->paths, id - 1);
}

static inline struct path_totals *totals_of(const struct profile *profile, uint32_t path)
{
	return table_value(&profile->paths, path - 1);
}

/* The ID of the location that @path was sampled at, or 0. */
static inline uint32_t leaf_of(const struct profile *profile, const struct path *path)
{
	return path->stack ? stack_of(profile, path->stack)->location : 0;
}

/* The value of @key, which is added if it is new. NULL if there is no memory. */
static inline void *table_get(struct table *table, const void *key, size_t size)
{
	int index = table_add(table, key, size);

	return index < 0 ? NULL : table_value(table, (uint32_t)index);
}

#define auto_table __attribute__((cleanup(table_clear)))

/* counted.c */

/* The name of the process, or else "[user]", "[kernel]" or "[idle]" */
const char *root_name(const struct profile *profile, uint32_t process, enum vmm_sample_mode mode);
/* "libc.so.6", "kernel", or "" */
const char *module_short_name(const struct profile *profile, uint32_t module);
bool module_is_jit(const struct profile *profile, uint32_t module);

struct module_file {
	char name[PROFILE_MAX_NAME + sizeof("guest:")];
};

/* The name to give a tool that will look for @module among the host's files */
struct module_file module_file(const struct profile *profile, uint32_t module);
/* Where @thread has @module. If that is not known, or @thread is 0, where it was first seen. */
struct placement placement_of(const struct profile *profile, uint32_t thread, uint32_t module);

/* What a flame graph shows of a count: the samples of a timer, or the events of a counter */
uint64_t shown_value(const struct profile *profile, uint64_t samples, uint64_t weight);

/* The stacks again, but of labels in the place of locations, so that many become one */
struct call_tree {
	struct table nodes; /* each a struct call_node */
	uint32_t *of_stack; /* from the ID of a stack to that of a node */
};

struct call_node {
	uint32_t label, callers;
};

typedef uint32_t call_labeller(const struct profile *profile, uint32_t function);

/* False if there is no memory. Free it in any case. */
bool call_tree_build(struct call_tree *tree, const struct profile *profile, call_labeller *label);
void call_tree_free(struct call_tree *tree);
#define auto_call_tree __attribute__((cleanup(call_tree_free)))

/*
 * The numbers of the @max entries of @table that have the highest scores, from the top. The score
 * is the uint64_t that each value starts with, and 0 does not count. Returns how many there are.
 */
size_t table_top(const struct table *table, uint32_t *top, size_t max);

/* write_summary.c: what the profile lacks, and the cures. A newline comes before each line. */
profile_writer profile_write_remarks;

#endif
