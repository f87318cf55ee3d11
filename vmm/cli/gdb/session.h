/* SPDX-License-Identifier: Apache-2.0 */
/*
 * One gdb's talk with a VM, in the all-stop mode of the "Remote Protocol" in gdb's manual. Each
 * vCPU is a thread, whose ID is its index plus 1. This knows nothing of sockets.
 */
#ifndef VMM_CLI_GDB_SESSION_H
#define VMM_CLI_GDB_SESSION_H

#include "vmm/cli/gdb/packet.h"
#include "vmm/vmm.h"

/* The caller sets the first three members, and zeroes the rest. */
struct gdb_session {
	struct vmm *vm;
	bool (*send)(void *opaque, const char *bytes, size_t size); /* false if it could not */
	void *opaque;

	bool is_running; /* gdb waits to hear of a stop */
	bool is_over;	 /* the caller should hang up */

	bool is_attached, has_no_acks;
	bool is_physical; /* addresses of memory are */
	size_t nr_vcpus;
	size_t vcpu;	 /* whose registers and memory are meant */
	size_t stepping; /* the vCPU that "s" is for */
	int event;	 /* the last enum vmm_debug_event */
	uint64_t offset; /* by how much gdb has been told to move its symbols */
	bool has_found_kernel;
	struct packet_reader reader;
	struct packet reply;
};

void gdb_session_receive(struct gdb_session *session, const char *bytes, size_t size);
/* While it runs, vmm_debug_fd() has become readable. */
void gdb_session_tell_stop(struct gdb_session *session);
/* The VM has ended, and this is the exit status of vmm. */
void gdb_session_tell_exit(struct gdb_session *session, int status);
/* Take its breakpoints away. The guest stays running or stopped, as it is. */
void gdb_session_end(struct gdb_session *session);

/* For the files that answer requests */

enum gdb_answer {
	GDB_REPLY, /* with session->reply, which starts empty; gdb takes that for "not supported" */
	GDB_OK,
	GDB_ERROR,
	GDB_SILENCE,
};

/* @text is what follows the name of the request. */
typedef enum gdb_answer gdb_request_fn(struct gdb_session *session, const char *text);

/* Write on gdb's console. gdb listens only while the guest runs, or a monitor command does. */
void gdb_print(struct gdb_session *session, const char *fmt, ...) printf_like(2, 3);

/* registers.c */
gdb_request_fn gdb_describe_target, gdb_read_registers, gdb_read_register, gdb_write_register;
/* memory.c */
gdb_request_fn gdb_read_memory, gdb_write_memory, gdb_add_breakpoint, gdb_remove_breakpoint;
/* monitor.c */
gdb_request_fn gdb_monitor, gdb_tell_offsets;
/* Say how to move gdb's symbols, if the kernel is not where gdb was told. */
void gdb_check_offsets(struct gdb_session *session);

/* Whether @address is where the session's vCPU is. */
bool gdb_is_at(struct gdb_session *session, uint64_t address);

#endif
