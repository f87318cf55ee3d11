// SPDX-License-Identifier: Apache-2.0
/* gdb's "monitor" commands, and where KASLR has put the kernel. None of them touches a file. */
#include <inttypes.h>

#include "vmm/cli/gdb/session.h"

#define HELP                                                                               \
	"monitor kaslr            how far the kernel is from where it was linked\n"        \
	"monitor physical on|off  read and write memory by physical address\n"             \
	"monitor translate HEX    the physical address of a virtual one, on this thread\n" \
	"monitor sysrq KEY        press a SysRq key, for when the guest goes on\n"         \
	"monitor nmi              send this thread an NMI, for when it goes on\n"

/*
 * gdb asks this once, as it connects. Given where the first segment is, it moves all the others as
 * far. The other form of the reply would move only .text, .data and .bss.
 */
enum gdb_answer gdb_tell_offsets(struct gdb_session *session, const char *text)
{
	uint64_t start;

	session->has_found_kernel = vmm_find_kernel(session->vm, &start, &session->offset) == 0;
	if (session->has_found_kernel && session->offset)
		packet_add(&session->reply, "TextSeg=%" PRIx64, start);
	return GDB_REPLY;
}

static void advise(struct gdb_session *session, uint64_t offset)
{
	gdb_print(session,
		  "KASLR has moved the kernel by %#" PRIx64 " since gdb connected. To follow it:\n"
		  "  symbol-file -o %#" PRIx64 " vmlinux\n",
		  offset, offset);
}

void gdb_check_offsets(struct gdb_session *session)
{
	uint64_t start, offset;

	if (!session->has_found_kernel && vmm_find_kernel(session->vm, &start, &offset) == 0) {
		session->has_found_kernel = true;
		if (offset != session->offset)
			advise(session, offset);
	}
}

static int tell_kaslr(struct gdb_session *session)
{
	uint64_t start, offset;
	int ret = vmm_find_kernel(session->vm, &start, &offset);

	if (ret == 0)
		gdb_print(session,
			  "The kernel is at %#" PRIx64 ", which is an offset of %#" PRIx64 ".\n",
			  start, offset);
	return ret;
}

static int tell_translation(struct gdb_session *session, uint64_t address)
{
	uint64_t physical;
	int ret = vmm_translate(session->vm, session->vcpu, address, &physical);

	if (ret == 0)
		gdb_print(session, "%#" PRIx64 "\n", physical);
	return ret;
}

/* Fails as vmm.h does. */
static int carry_out(struct gdb_session *session, const char *command)
{
	uint64_t address;

	if (strcmp(command, "kaslr") == 0)
		return tell_kaslr(session);
	if (strcmp(command, "nmi") == 0)
		return vmm_send_nmi(session->vm, session->vcpu);
	if (strcmp(command, "physical on") == 0 || strcmp(command, "physical off") == 0) {
		session->is_physical = strcmp(command, "physical on") == 0;
		return 0;
	}
	if (take_word(&command, "sysrq ")) {
		if (strlen(command) == 1)
			return vmm_send_sysrq(session->vm, *command);
	} else if (take_word(&command, "translate 0x") || take_word(&command, "translate ")) {
		if (take_number(&command, &address) && !*command)
			return tell_translation(session, address);
	}
	gdb_print(session, HELP);
	return 0;
}

enum gdb_answer gdb_monitor(struct gdb_session *session, const char *text)
{
	char command[64] = "";

	if (!take_bytes(&text, command, min_u64(strlen(text) / 2, sizeof(command) - 1)))
		return GDB_ERROR;
	if (carry_out(session, command) < 0)
		gdb_print(session, "%s\n", vmm_error());
	return GDB_OK;
}
