/* SPDX-License-Identifier: Apache-2.0 */
/*
 * One sample, unwound and named, as a profile is given it. Whatever is not known stays zero or
 * NULL. The strings may be any bytes, and are copied.
 */
#ifndef VMM_PROFILER_SAMPLE_H
#define VMM_PROFILER_SAMPLE_H

#include "base/util.h"
#include "vmm/vmm.h"

#define PROFILE_MAX_DEPTH    256  /* the frames beyond are dropped */
#define PROFILE_MAX_NAME     1024 /* longer strings are cut */
#define PROFILE_MAX_BUILD_ID 20

/* Where a process, or the kernel, has the code of a file. */
struct profile_mapping {
	/* @offset is that of @start in the file. All three are 0 if only the file is known. */
	uint64_t start, end, offset;
	/*
	 * As the guest calls it: a path, "[vdso]", "kernel", or a module's name. For the code of a
	 * JIT it is "/tmp/perf-PID.map", and @offset equals @start.
	 */
	const char *path;
	const char *host_path; /* the absolute path of the same file on the host */
	const char *package;   /* what to install for its names, such as "libc6-dbg" */
	uint8_t build_id[PROFILE_MAX_BUILD_ID];
	uint8_t build_id_size;
};

struct profile_frame {
	uint64_t address; /* of a caller, the last byte of its call */
	const struct profile_mapping *mapping;
	const char *function; /* demangled */
	/* The function's first address. It keeps the samples of a function with no name together.
	 */
	uint64_t function_start;
	const char *source_file;
	uint32_t line;
	bool is_kernel;
};

enum access_kind {
	ACCESS_NONE,
	ACCESS_LOAD,
	ACCESS_STORE
};

/* What served an access. SOURCE_BEYOND_L1 is a miss of which no more is known. */
enum access_source {
	SOURCE_UNKNOWN,
	SOURCE_L1,
	SOURCE_L2,
	SOURCE_BEYOND_L1,
	SOURCE_LAST_LEVEL,
	SOURCE_PEER, /* the cache of another core */
	SOURCE_DRAM,
	SOURCE_REMOTE, /* another socket */
	NR_SOURCES
};

struct profile_access {
	enum access_kind kind;
	enum access_source source;
	uint32_t latency; /* in cycles */
	bool has_used_tlb, has_missed_tlb;
	uint64_t address;
	uint64_t physical;  /* only compared, so it may be the host's */
	const char *object; /* what is at @address: "counters+0x8", "[heap]" */
};

struct profile_sample {
	uint64_t time_ns; /* since the profile began. Samples may come in any order. */
	uint64_t weight;  /* the events that it stands for; 0 for one period of the timer */
	uint32_t vcpu;
	enum vmm_sample_mode mode;
	uint64_t address_space; /* only for a guest whose processes are not known */
	uint32_t pid, tid;
	const char *process, *thread;	    /* their names; NULL if the guest is not understood */
	const struct profile_frame *frames; /* from the PC outward; none if it is idle */
	size_t depth;
	struct profile_access access;
};

#endif
