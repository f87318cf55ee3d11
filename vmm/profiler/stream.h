/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What passes between a VM's process and the analyzer, over one socket.
 *
 * The analyzer sends a request, and the VM answers with a 64-bit size and that many bytes. The VM
 * never speaks unasked. Both ends are on one host and of one release, so the structures are sent as
 * they are. Neither end trusts the other: the analyzer may have been taken over by the guest.
 */
#ifndef VMM_PROFILER_STREAM_H
#define VMM_PROFILER_STREAM_H

#include "vmm/profiler/linux/kernel.h"

#define STREAM_VERSION	 1
#define STREAM_MAX_READ	 MiB
#define STREAM_MAX_BATCH (32 * MiB)

/* An empty answer means failure, where there is something to answer. */
enum stream_request_type {
	REQUEST_READ,	   /* @size bytes at the physical @address */
	REQUEST_TRANSLATE, /* @address through @paging, as 64 bits */
	REQUEST_READ_FILE, /* @size bytes at the offset @address in the page cache @cache */
	REQUEST_LAYOUT,	   /* the guest is this Linux */
	REQUEST_BEGIN,	   /* enough has been seen of the guest: let the profile begin */
	REQUEST_SAMPLES,   /* a batch of records */
	REQUEST_LAST_SAMPLES,
};

struct stream_request {
	uint64_t type;
	uint64_t address, size, cache;
	struct paging paging;
	struct linux_layout layout;
};

/* A sample comes after the records that belong to it. */
enum record_type {
	RECORD_PROCESS,
	RECORD_MAPPING, /* of that process */
	RECORD_MEMORY,
	RECORD_CHAIN,
	RECORD_SAMPLE,
	RECORD_TIMELINE, /* a struct timeline, for its pins */
	RECORD_STATUS,	 /* the last of each batch */
};

struct process_record {
	uint32_t pid, inner_pid;
	uint64_t identity; /* when this changes, the mappings so far are void */
	uint64_t mm;
	struct linux_path root;
};

enum mapping_kind {
	MAPPING_ANONYMOUS,
	MAPPING_FILE,
	MAPPING_VDSO,
};

/* It replaces what it overlaps. The record ends with the NUL of the path. */
struct mapping_record {
	uint64_t start, end, offset;
	uint64_t cache, file_size;
	uint8_t kind;
	struct build_id id;
	char path[LINUX_MAX_PATH];
};

/* Part of a stack */
struct memory_record {
	uint64_t address;
	uint8_t bytes[];
};

/* Where there are no tables to unwind by, a record has one of these for each frame pointer. */
struct chain_entry {
	uint64_t address;
	uint64_t code; /* from code_hash(); 0 in the kernel, or if it could not be read */
};

struct sample_record {
	uint64_t time_ns; /* of CLOCK_MONOTONIC */
	uint32_t vcpu;
	uint8_t mode;
	uint8_t has_task;
	uint16_t machine; /* of the code that runs */
	uint64_t control, address_space;
	struct chain_entry link; /* see VMM_SAMPLE_LINK */
	struct kernel_hint hint; /* until the guest is understood */
	struct linux_task task;
	struct registers kernel, user; /* either has a PC of 0 if it is not known */
};

struct status_record {
	uint64_t start_ns;	/* of CLOCK_MONOTONIC */
	uint64_t start_time_ns; /* since 1970 */
	uint64_t duration_ns;
	uint64_t lost; /* samples for which there was no room */
	uint64_t is_last;
};

#define CODE_BLOCK_SIZE 256

/*
 * Without a list of mappings, a place in a program is known by its code: a hash of the @block
 * around its @address, and of the block's offset in the page, which no loader changes. Never 0.
 */
uint64_t code_hash(const uint8_t block[CODE_BLOCK_SIZE], uint64_t address);

/* Starts zeroed. */
struct buffer {
	uint8_t *bytes;
	size_t size, capacity;
};

/* Make room for @size more bytes, and return them. NULL if there is no memory. */
void *buffer_extend(struct buffer *buffer, size_t size);
void buffer_free(struct buffer *buffer);

/* Append a record with room for @size bytes, which are returned; or NULL. */
void *record_reserve(struct buffer *buffer, enum record_type type, size_t size);
/* Shorten the last record, whose @data that returned, to @size bytes. With 0 it goes. */
void record_trim(struct buffer *buffer, void *data, size_t size);
bool record_add(struct buffer *buffer, enum record_type type, const void *data, size_t size);

struct record {
	uint32_t type;
	size_t size;
	const void *data; /* aligned for any integer */
};

/* Take the record at *@at, which starts as 0. False at the end, or if the record is not whole. */
bool record_next(const struct buffer *buffer, size_t *at, struct record *record);

/* These two wait for all @size bytes, and fail if the other end has gone. */
bool stream_send(int fd, const void *data, size_t size);
bool stream_receive(int fd, void *data, size_t size);

#endif
