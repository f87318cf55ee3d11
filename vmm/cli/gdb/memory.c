// SPDX-License-Identifier: Apache-2.0
/* Guest memory for gdb, and breakpoints in it. */
#include <errno.h>

#include "vmm/cli/gdb/session.h"

#define MAX_TRANSFER (PACKET_MAX_SIZE / 2)

/* Bytes that lie in one page */
struct piece {
	uint64_t physical;
	size_t size;
};

/* Find where the first piece of the @size bytes at @address is. False unless that is RAM. */
static bool find_piece(const struct gdb_session *session, uint64_t address, size_t size,
		       struct piece *piece)
{
	uint8_t byte;

	*piece = (struct piece){ address, min_u64(size, SMALLEST_PAGE - address % SMALLEST_PAGE) };
	if (session->is_physical)
		return vmm_read_memory(session->vm, address, &byte, 1) == 0;
	return vmm_translate(session->vm, session->vcpu, address, &piece->physical) == 0;
}

/* A reply may be short, and gdb then asks for the rest. */
enum gdb_answer gdb_read_memory(struct gdb_session *session, const char *text)
{
	uint8_t bytes[SMALLEST_PAGE];
	uint64_t address, size;
	struct piece piece;

	if (!take_range(&text, &address, &size))
		return GDB_ERROR;
	for (size = min_u64(size, MAX_TRANSFER);
	     size && find_piece(session, address, size, &piece) &&
	     vmm_read_memory(session->vm, piece.physical, bytes, piece.size) == 0;
	     address += piece.size, size -= piece.size)
		packet_add_hex(&session->reply, bytes, piece.size);
	return session->reply.size ? GDB_REPLY : GDB_ERROR;
}

/* It writes all or nothing. */
enum gdb_answer gdb_write_memory(struct gdb_session *session, const char *text)
{
	struct piece pieces[MAX_TRANSFER / SMALLEST_PAGE + 1];
	uint8_t bytes[MAX_TRANSFER];
	uint64_t address, size;
	size_t count = 0;

	if (!take_range(&text, &address, &size) || size > sizeof(bytes) || !take_word(&text, ":") ||
	    !take_bytes(&text, bytes, size) || *text)
		return GDB_ERROR;
	for (size_t done = 0; done < size; done += pieces[count++].size) {
		if (!find_piece(session, address + done, size - done, &pieces[count]))
			return GDB_ERROR;
	}
	for (size_t i = 0, done = 0; i < count; done += pieces[i++].size) {
		if (vmm_write_memory(session->vm, pieces[i].physical, bytes + done,
				     pieces[i].size) < 0)
			return GDB_ERROR;
	}
	return GDB_OK;
}

static enum gdb_answer change_breakpoint(struct gdb_session *session, const char *text, bool add)
{
	static const enum vmm_breakpoint kinds[] = { VMM_BREAK_SOFTWARE, VMM_BREAK_HARDWARE,
						     VMM_WATCH_WRITE, VMM_WATCH_READ,
						     VMM_WATCH_ACCESS };
	uint64_t type, address, size;
	int ret;

	if (!take_number(&text, &type) || !take_word(&text, ",") ||
	    !take_range(&text, &address, &size))
		return GDB_ERROR;
	if (type >= ARRAY_SIZE(kinds))
		return GDB_REPLY;
	ret = add ? vmm_add_breakpoint(session->vm, session->vcpu, kinds[type], address, size) :
		    vmm_remove_breakpoint(session->vm, kinds[type], address, size);
	/* Told that reads cannot be watched, gdb watches every access and compares the values. */
	if (ret == -ENOTSUP)
		return GDB_REPLY;
	return ret < 0 ? GDB_ERROR : GDB_OK;
}

enum gdb_answer gdb_add_breakpoint(struct gdb_session *session, const char *text)
{
	return change_breakpoint(session, text, true);
}

enum gdb_answer gdb_remove_breakpoint(struct gdb_session *session, const char *text)
{
	return change_breakpoint(session, text, false);
}
