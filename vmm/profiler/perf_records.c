// SPDX-License-Identifier: Apache-2.0
/* The records of a perf.data. Each sample comes after the names and mappings that it needs. */
#include <sys/mman.h>

#include "base/text.h"
#include "vmm/profiler/machine.h"
#include "vmm/profiler/perf_file.h"

#define COMM_SIZE	16
#define KSYMBOL_SIZE	256
#define MAX_SYMBOL_SIZE (256 * KiB)
#define RECENT_MAPPINGS 16

/* No code is here, so perf can be told that idle samples are. */
#define IDLE_ADDRESS  UINT64_C(0xff00000000000000)
#define EMPTY_ADDRESS (IDLE_ADDRESS - 1)
/* The PID of all processes in a guest that is not understood */
#define GUEST_PID 1

struct kernel_symbol {
	uint64_t start, end;
	uint32_t function;
};

/* What perf has been told. It keeps a name for each TID, and mappings for each PID. */
struct told {
	struct table threads, processes, jit_pages;
};

struct told_thread {
	uint32_t thread, process;
	bool has_name;
};

struct told_process {
	uint32_t process;
	uint8_t next;
	uint32_t modules[RECENT_MAPPINGS];
};

struct task_id {
	uint32_t pid, tid;
};

struct mapping_record {
	struct task_id task;
	uint64_t start, size, offset;
	uint8_t build_id_size, reserved[3], build_id[PROFILE_MAX_BUILD_ID];
	uint32_t protection, flags;
};

static void put_record(struct perf_stream *stream, uint32_t type, uint16_t misc, const void *body,
		       size_t size, const char *text)
{
	const struct perf_event_header header = {
		type, misc, (uint16_t)(sizeof(header) + size + (text ? perf_text_size(text) : 0))
	};

	perf_put(stream, &header, sizeof(header));
	perf_put(stream, body, size);
	if (text)
		perf_put_text(stream, text);
}

static void put_ksymbol(struct perf_stream *stream, uint64_t address, uint64_t size,
			const char *name)
{
	const struct {
		uint64_t address;
		uint32_t size;
		uint16_t type, flags;
	} body = { address, (uint32_t)size, PERF_RECORD_KSYMBOL_TYPE_UNKNOWN };
	char text[KSYMBOL_SIZE];

	text_escape(text, sizeof(text), name, "");
	put_record(stream, PERF_RECORD_KSYMBOL, PERF_RECORD_MISC_KERNEL, &body, sizeof(body), text);
}

/*
 * perf looks for a kernel's names in files, and the guest's are in none. PERF_RECORD_KSYMBOL can
 * carry them, but for a new address perf makes both a symbol and an object file of that name. So
 * the first record names the object. Two more name the function: perf keeps the three symbols in
 * a balanced tree, and finds the middle one. Each function then starts at 0 in its object, and perf
 * tells them apart by their sizes, so @unique_size differs for each.
 */
static void put_kernel_symbol(struct perf_stream *stream, const struct kernel_symbol *symbol,
			      uint64_t unique_size, const char *object, const char *name)
{
	put_ksymbol(stream, symbol->start, symbol->end - symbol->start, object);
	put_ksymbol(stream, symbol->start, unique_size, name);
	put_ksymbol(stream, symbol->start, unique_size, name);
}

/*
 * Without a mapping of the kernel, perf warns that it has no names for it. This one is where no
 * sample is, and has a build ID that no kernel has, so that perf never reads the host's names.
 */
static void put_empty_kernel(struct perf_stream *stream)
{
	const struct mapping_record body = { .task.pid = UINT32_MAX,
					     .start = EMPTY_ADDRESS,
					     .size = 1,
					     .offset = EMPTY_ADDRESS,
					     .build_id_size = PROFILE_MAX_BUILD_ID,
					     .build_id = "vmm" };

	put_record(stream, PERF_RECORD_MMAP2,
		   PERF_RECORD_MISC_KERNEL | PERF_RECORD_MISC_MMAP_BUILD_ID, &body, sizeof(body),
		   "[kernel.kallsyms]_text");
}

static int compare_ends(const void *a, const void *b)
{
	const struct kernel_symbol *left = a, *right = b;

	return (left->end > right->end) - (left->end < right->end);
}

/* Make ranges that do not overlap of @symbols, which each end with a location. Returns how many. */
static size_t join_symbols(struct kernel_symbol *symbols, size_t count)
{
	size_t joined = 0;

	qsort(symbols, count, sizeof(*symbols), compare_ends);
	for (size_t i = 0; i < count; i++) {
		struct kernel_symbol *last = joined ? &symbols[joined - 1] : NULL,
				     next = symbols[i];

		if (last && next.function == last->function &&
		    next.end - last->start <= MAX_SYMBOL_SIZE) {
			last->end = next.end;
		} else if (!last || next.end > last->end) {
			next.start = max_u64(next.start, last ? last->end : 0);
			symbols[joined++] = next;
		}
	}
	return joined;
}

static bool put_kernel_symbols(struct perf_stream *stream)
{
	const struct profile *profile = stream->profile;
	auto_free struct kernel_symbol *symbols =
		calloc(profile->locations.count + 1, sizeof(*symbols));
	uint64_t largest = 1;
	size_t count = 0;

	if (!symbols)
		return false;
	for (uint32_t id = 1; id <= profile->locations.count; id++) {
		const struct location *location = location_of(profile, id);
		const struct counted_function *function = function_of(profile, location->function);
		uint64_t into = location->into_function % MAX_SYMBOL_SIZE;

		if (function->is_kernel && function->is_named && location->offset != IDLE_ADDRESS &&
		    location->offset < PERF_CONTEXT_MAX)
			symbols[count++] =
				(struct kernel_symbol){ location->offset - into,
							location->offset + 1, location->function };
	}
	count = join_symbols(symbols, count);
	for (size_t i = 0; i < count; i++)
		largest = max_u64(largest, symbols[i].end - symbols[i].start);
	if (profile->samples[VMM_SAMPLE_MODE_IDLE])
		put_kernel_symbol(stream, &(struct kernel_symbol){ IDLE_ADDRESS, IDLE_ADDRESS + 1 },
				  largest, module_file(profile, 0).name, "[idle]");
	for (size_t i = 0; i < count; i++) {
		const struct counted_function *function = function_of(profile, symbols[i].function);

		put_kernel_symbol(stream, &symbols[i], largest + symbols[i].function,
				  module_file(profile, function->module).name,
				  string_of(profile, function->name));
	}
	return true;
}

static struct task_id task_of(const struct profile *profile, const struct kept_sample *kept)
{
	const struct counted_thread *thread = thread_of(profile, kept->thread);
	const struct path *path = path_of(profile, kept->path);

	if (!path->process && path->mode != VMM_SAMPLE_MODE_IDLE)
		return (struct task_id){ GUEST_PID, GUEST_PID };
	return (struct task_id){ thread->pid, thread->tid };
}

static void put_comm(struct perf_stream *stream, const struct kept_sample *kept)
{
	const struct profile *profile = stream->profile;
	const struct path *path = path_of(profile, kept->path);
	const struct task_id task = task_of(profile, kept);
	const char *name =
		string_of(profile, thread_of(profile, kept->thread)->name ?: path->process);
	char comm[COMM_SIZE];

	if (!path->process)
		name = path->mode == VMM_SAMPLE_MODE_IDLE ? "swapper" : "guest";
	text_escape(comm, sizeof(comm), name, "");
	put_record(stream, PERF_RECORD_COMM, 0, &task, sizeof(task), comm);
}

static void put_mapping(struct perf_stream *stream, struct task_id task, uint32_t id,
			struct placement at)
{
	const struct code_module *module = module_of(stream->profile, id);
	struct mapping_record body = { .task = task,
				       .start = at.low + at.bias,
				       .size = at.high - at.low,
				       .offset = at.low,
				       .build_id_size = (uint8_t)module->build_id_size,
				       .protection = PROT_READ | PROT_EXEC,
				       .flags = MAP_PRIVATE };
	uint16_t misc = module->build_id_size ? PERF_RECORD_MISC_MMAP_BUILD_ID : 0;

	memcpy(body.build_id, module->build_id, sizeof(body.build_id));
	put_record(stream, PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER | misc, &body, sizeof(body),
		   module_file(stream->profile, id).name);
}

static bool overlap(struct placement a, struct placement b)
{
	return a.low + a.bias < b.high + b.bias && b.low + b.bias < a.high + a.bias;
}

/* A mapping replaces those under it, as after dlclose(), so perf may need to hear of one again. */
static bool tell_of_file(struct perf_stream *stream, struct table *processes,
			 const struct kept_sample *kept, uint32_t module)
{
	const struct profile *profile = stream->profile;
	const struct task_id task = task_of(profile, kept);
	struct told_process *told = table_get(processes, &task.pid, sizeof(task.pid));
	uint32_t process = path_of(profile, kept->path)->process;
	struct placement at;

	if (!told)
		return false;
	if (told->process != process)
		*told = (struct told_process){ process };
	for (size_t i = 0; i < RECENT_MAPPINGS; i++) {
		if (told->modules[i] == module)
			return true;
	}
	at = placement_of(profile, kept->thread, module);
	for (size_t i = 0; i < RECENT_MAPPINGS; i++) {
		if (overlap(at, placement_of(profile, kept->thread, told->modules[i])))
			told->modules[i] = 0;
	}
	told->modules[told->next++ % RECENT_MAPPINGS] = module;
	put_mapping(stream, task, module, at);
	return true;
}

/* A JIT's code lies between the libraries, and one mapping of it all would hide those. */
static bool tell_of_jit_page(struct perf_stream *stream, struct table *pages,
			     const struct kept_sample *kept, uint32_t module, uint64_t address)
{
	const struct task_id task = task_of(stream->profile, kept);
	uint64_t page = align_down(address, SMALLEST_PAGE);
	const uint64_t key[] = { page, task.pid, module };
	uint32_t known = pages->count;

	if (table_add(pages, key, sizeof(key)) < 0)
		return false;
	if (pages->count > known)
		put_mapping(stream, task, module,
			    (struct placement){ 0, page, page + SMALLEST_PAGE });
	return true;
}

static bool tell_of_code(struct perf_stream *stream, struct told *told,
			 const struct kept_sample *kept, uint32_t module, uint64_t address)
{
	if (module_is_jit(stream->profile, module))
		return tell_of_jit_page(stream, &told->jit_pages, kept, module, address);
	return tell_of_file(stream, &told->processes, kept, module);
}

static bool tell_of_thread(struct perf_stream *stream, struct table *threads,
			   const struct kept_sample *kept)
{
	uint32_t process = path_of(stream->profile, kept->path)->process;
	const struct task_id task = task_of(stream->profile, kept);
	struct told_thread *told = table_get(threads, &task.tid, sizeof(task.tid));

	if (!told)
		return false;
	if (!told->has_name || told->thread != kept->thread || told->process != process) {
		*told = (struct told_thread){ kept->thread, process, .has_name = true };
		put_comm(stream, kept);
	}
	return true;
}

static uint64_t data_source(const struct path *path, const struct kept_sample *kept)
{
#define LEVEL(level, number) (PERF_MEM_S(LVL, level) | PERF_MEM_S(LVLNUM, number))
#define HIT		     PERF_MEM_S(LVL, HIT)
#define UNSNOOPED	     PERF_MEM_S(SNOOP, NONE)
#define PEER		     PERF_MEM_S(SNOOPX, PEER)
	static const uint64_t levels[NR_SOURCES] = {
		[SOURCE_UNKNOWN] = LEVEL(NA, NA) | PERF_MEM_S(SNOOP, NA),
		[SOURCE_L1] = LEVEL(L1, L1) | HIT | UNSNOOPED,
		[SOURCE_L2] = LEVEL(L2, L2) | HIT | UNSNOOPED,
		[SOURCE_BEYOND_L1] = LEVEL(L1, L1) | PERF_MEM_S(LVL, MISS) | PERF_MEM_S(SNOOP, NA),
		[SOURCE_LAST_LEVEL] = LEVEL(L3, L3) | HIT | PERF_MEM_S(SNOOP, NA),
		[SOURCE_PEER] = LEVEL(L2, L2) | HIT | PEER,
		[SOURCE_DRAM] = LEVEL(LOC_RAM, RAM) | HIT | UNSNOOPED,
		[SOURCE_REMOTE] = LEVEL(REM_CCE1, ANY_CACHE) | PERF_MEM_S(REMOTE, REMOTE) | PEER,
	};
	static const uint64_t operations[] = { [ACCESS_NONE] = PERF_MEM_S(OP, NA),
					       [ACCESS_LOAD] = PERF_MEM_S(OP, LOAD),
					       [ACCESS_STORE] = PERF_MEM_S(OP, STORE) };
	uint64_t tlb = PERF_MEM_S(TLB, NA);

	if (kept->has_missed_tlb)
		tlb = PERF_MEM_S(TLB, WK) | PERF_MEM_S(TLB, MISS);
	else if (kept->has_used_tlb)
		tlb = PERF_MEM_S(TLB, WK) | PERF_MEM_S(TLB, HIT);
	return operations[path->kind] | levels[path->source] | tlb | PERF_MEM_S(LOCK, NA);
}

/* At worst, each frame is in another mode than the last. */
struct perf_chain {
	uint64_t count;
	uint64_t entries[2 * PROFILE_MAX_DEPTH];
};

/* The chain starts with a context and the PC. perf finds inlined functions by itself. */
static bool walk_stack(struct perf_stream *stream, struct told *told,
		       const struct kept_sample *kept, struct perf_chain *chain)
{
	const struct profile *profile = stream->profile;
	const struct path *path = path_of(profile, kept->path);
	uint64_t context = 0;

	chain->count = 0;
	for (uint32_t id = path->stack; id; id = stack_of(profile, id)->callers) {
		const struct location *location =
			location_of(profile, stack_of(profile, id)->location);
		const struct counted_function *function = function_of(profile, location->function);
		uint64_t own = function->is_kernel ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER;
		uint64_t address = location->offset;

		if (module_of(profile, function->module)->has_offsets) {
			address += placement_of(profile, kept->thread, function->module).bias;
			if (!tell_of_code(stream, told, kept, function->module, address))
				return false;
		}
		if (own != context)
			chain->entries[chain->count++] = context = own;
		/* The highest numbers would pass for contexts. */
		chain->entries[chain->count++] = min_u64(address, PERF_CONTEXT_MAX - 1);
	}
	if (chain->count)
		return true;
	chain->entries[chain->count++] =
		path->mode == VMM_SAMPLE_MODE_USER ? PERF_CONTEXT_USER : PERF_CONTEXT_KERNEL;
	chain->entries[chain->count++] = path->mode == VMM_SAMPLE_MODE_IDLE ? IDLE_ADDRESS : 0;
	return true;
}

uint64_t perf_sample_type(const struct profile *profile)
{
	return PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU |
	       PERF_SAMPLE_PERIOD | (profile->has_no_stacks ? 0 : PERF_SAMPLE_CALLCHAIN) |
	       (profile->nr_accesses ?
			PERF_SAMPLE_ADDR | PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC :
			0);
}

static void put_sample(struct perf_stream *stream, const struct kept_sample *kept,
		       const struct perf_chain *chain)
{
	const struct task_id task = task_of(stream->profile, kept);
	uint64_t type = perf_sample_type(stream->profile), words[9 + ARRAY_SIZE(chain->entries)];
	size_t count = 0;

	words[count++] = chain->entries[1];
	words[count++] = task.pid | (uint64_t)task.tid << 32;
	words[count++] = kept->time_ns;
	if (type & PERF_SAMPLE_ADDR)
		words[count++] = kept->address;
	words[count++] = kept->vcpu;
	words[count++] = kept->weight;
	if (type & PERF_SAMPLE_CALLCHAIN) {
		words[count++] = chain->count;
		memcpy(words + count, chain->entries, chain->count * sizeof(*words));
		count += chain->count;
	}
	if (type & PERF_SAMPLE_DATA_SRC) {
		words[count++] = kept->latency;
		words[count++] = data_source(path_of(stream->profile, kept->path), kept);
	}
	put_record(stream, PERF_RECORD_SAMPLE,
		   chain->entries[0] == PERF_CONTEXT_USER ? PERF_RECORD_MISC_USER :
							    PERF_RECORD_MISC_KERNEL,
		   words, count * sizeof(*words), NULL);
}

/*
 * perf mem and perf c2c ignore periods, and take each sample for as much as any other. So they get
 * only those that were chosen at random. Returns the period of each, or 0 to give them all as they
 * are.
 */
static uint64_t even_period(const struct profile *profile)
{
	uint64_t weight = 0, chosen = 0;

	if (!profile->nr_accesses)
		return 0;
	for (size_t i = 0; i < profile->nr_kept; i++) {
		weight += profile->kept[i].weight;
		chosen += !profile->kept[i].is_extra;
	}
	return chosen && chosen < profile->nr_samples ? weight / chosen : 0;
}

static bool put_samples(struct perf_stream *stream, struct told *told)
{
	const struct profile *profile = stream->profile;
	uint64_t period = even_period(profile);
	struct perf_chain chain;

	for (size_t i = 0; i < profile->nr_kept; i++) {
		struct kept_sample kept = profile->kept[i];

		if (period && kept.is_extra)
			continue;
		kept.weight = period ?: kept.weight;
		if (!tell_of_thread(stream, &told->threads, &kept) ||
		    !walk_stack(stream, told, &kept, &chain))
			return false;
		put_sample(stream, &kept, &chain);
	}
	return true;
}

bool perf_put_records(struct perf_stream *stream)
{
	const struct profile *profile = stream->profile;
	struct told told = { TABLE_OF(struct told_thread), TABLE_OF(struct told_process) };
	bool ok;

	put_empty_kernel(stream);
	ok = put_kernel_symbols(stream) && put_samples(stream, &told);
	if (profile->lost)
		put_record(stream, PERF_RECORD_LOST_SAMPLES, 0, &profile->lost,
			   sizeof(profile->lost), NULL);
	table_clear(&told.threads);
	table_clear(&told.processes);
	table_clear(&told.jit_pages);
	return ok;
}
