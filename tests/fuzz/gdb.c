// SPDX-License-Identifier: Apache-2.0
/*
 * What a debugger sends to the stub of --gdb.
 *
 * Each line of the input is a packet, which gets its frame here, unless the line begins with "!"
 * and is sent as it is. An empty line stops the guest. The VM is a stand-in with a few pages.
 */
#include <errno.h>

#include "fuzz.h"
#include "vmm/cli/gdb/session.h"

#define NR_VCPUS  3
#define PAGE_SIZE 4096
#define RAM_SIZE  (4 * PAGE_SIZE)

static uint8_t ram[RAM_SIZE];
static unsigned int nr_stops, nr_writes;
static bool was_refused;

static int use_vcpu(size_t vcpu)
{
	fuzz_require(vcpu < NR_VCPUS);
	return 0;
}

/* NOLINTBEGIN(misc-*) */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

int __wrap_vmm_get_option(const struct vmm *vm, const char *name, uint64_t *value)
{
	*value = NR_VCPUS;
	return 0;
}

int __wrap_vmm_get_register(struct vmm *vm, size_t vcpu, const char *name, void *value, size_t size)
{
	fuzz_require(vmm_register_size(name) && size >= vmm_register_size(name));
	memset(value, 0, size);
	return use_vcpu(vcpu);
}

int __wrap_vmm_set_register(struct vmm *vm, size_t vcpu, const char *name, const void *value,
			    size_t size)
{
	fuzz_require(size == vmm_register_size(name));
	nr_writes++;
	return use_vcpu(vcpu);
}

/* The pages are in reverse, so a copy must not run across one's end. */
int __wrap_vmm_translate(struct vmm *vm, size_t vcpu, uint64_t address, uint64_t *physical)
{
	*physical = address ^ (RAM_SIZE - PAGE_SIZE);
	return address < RAM_SIZE ? use_vcpu(vcpu) : -EFAULT;
}

int __wrap_vmm_read_memory(struct vmm *vm, uint64_t address, void *data, size_t size)
{
	fuzz_require(address % PAGE_SIZE + size <= PAGE_SIZE);
	if (address >= RAM_SIZE)
		return -EFAULT;
	memcpy(data, ram + address, size);
	return 0;
}

int __wrap_vmm_write_memory(struct vmm *vm, uint64_t address, const void *data, size_t size)
{
	fuzz_require(address < RAM_SIZE && address % PAGE_SIZE + size <= PAGE_SIZE);
	memcpy(ram + address, data, size);
	nr_writes++;
	return 0;
}

int __wrap_vmm_add_breakpoint(struct vmm *vm, size_t vcpu, enum vmm_breakpoint kind,
			      uint64_t address, uint64_t size)
{
	fuzz_require(kind <= VMM_WATCH_ACCESS);
	return kind == VMM_WATCH_READ ? -ENOTSUP : use_vcpu(vcpu);
}

int __wrap_vmm_remove_breakpoint(struct vmm *vm, enum vmm_breakpoint kind, uint64_t address,
				 uint64_t size)
{
	return address ? 0 : -ENOENT;
}

int __wrap_vmm_debug_wait(struct vmm *vm, size_t *vcpu, enum vmm_breakpoint *kind,
			  uint64_t *address, int timeout_ms)
{
	int event = VMM_DEBUG_BREAKPOINT + (int)(nr_stops % VMM_DEBUG_PANIC);

	*vcpu = nr_stops++ % NR_VCPUS;
	if (kind && address) {
		*kind = event == VMM_DEBUG_WATCHPOINT ? VMM_WATCH_ACCESS : VMM_BREAK_HARDWARE;
		*address = 0;
	}
	return event;
}

int __wrap_vmm_debug_resume(struct vmm *vm, size_t vcpu, unsigned int flags)
{
	return use_vcpu(vcpu);
}

int __wrap_vmm_send_nmi(struct vmm *vm, size_t vcpu)
{
	return use_vcpu(vcpu);
}

int __wrap_vmm_find_kernel(struct vmm *vm, uint64_t *start, uint64_t *offset)
{
	*start = *offset = BIT(63);
	return 0;
}

int __wrap_vmm_debug_interrupt(struct vmm *vm)
{
	return 0;
}

int __wrap_vmm_clear_breakpoints(struct vmm *vm)
{
	return 0;
}
/* NOLINTEND(misc-*) */

/* What the stub sends at a time is an acknowledgement, or one sound packet with nothing to escape.
 */
static bool hear(void *opaque, const char *bytes, size_t size)
{
	static struct packet_reader reader;

	if (size == 1 && (*bytes == '+' || *bytes == '-'))
		return true;
	for (size_t i = 0; i < size; i++)
		fuzz_require(packet_read(&reader, bytes[i]) ==
			     (i + 1 < size ? PACKET_NOTHING : PACKET_WHOLE));
	fuzz_require(strlen(reader.packet.text) == reader.packet.size &&
		     !strpbrk(reader.packet.text, "$}*"));
	was_refused = strcmp(reader.packet.text, "E01") == 0;
	return true;
}

static void send_line(struct gdb_session *session, const char *line)
{
	static char frame[PACKET_MAX_SIZE + PACKET_FRAMING + 1];
	static struct packet packet;

	nr_writes = 0;
	was_refused = false;
	packet.size = 0;
	packet_add(&packet, "%s", line);
	gdb_session_receive(session, frame, packet_frame(&packet, frame));
	fuzz_require(!was_refused || !nr_writes || strchr(line, '#'));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = fuzz_string(&(struct fuzz_input){ data, size });
	struct gdb_session *session = calloc(1, sizeof(*session));

	fuzz_require(session && vmm_create(&session->vm) == 0);
	session->send = hear;
	nr_stops = 0;
	memset(ram, 0, sizeof(ram));
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		if (*line == '!')
			gdb_session_receive(session, line + 1, strlen(line + 1));
		else if (*line)
			send_line(session, line);
		else if (session->is_running)
			gdb_session_tell_stop(session);
	}
	gdb_session_tell_exit(session, 0);
	gdb_session_end(session);
	vmm_destroy(session->vm);
	free(session);
	free(text);
	return 0;
}
