// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/gdb/session.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

/* gdb numbers signals itself. */
#define GDB_SIGINT  2
#define GDB_SIGTRAP 5
#define GDB_SIGABRT 6

#define EVERY_VCPU SIZE_MAX

static void send_bytes(struct gdb_session *session, const char *bytes, size_t size)
{
	if (!session->is_over && !session->send(session->opaque, bytes, size))
		session->is_over = true;
}

static void send_packet(struct gdb_session *session, const struct packet *packet)
{
	char frame[PACKET_MAX_SIZE + PACKET_FRAMING + 1];

	send_bytes(session, frame, packet_frame(packet, frame));
}

void gdb_print(struct gdb_session *session, const char *fmt, ...)
{
	struct packet output = { "O", 1 };
	va_list arguments;
	char text[1200];

	va_start(arguments, fmt);
	vsnprintf(text, sizeof(text), fmt, arguments);
	va_end(arguments);
	packet_add_hex(&output, text, strlen(text));
	send_packet(session, &output);
}

static void add_stop(struct gdb_session *session)
{
	int signal = GDB_SIGTRAP;

	if (session->event == VMM_DEBUG_PANIC)
		signal = GDB_SIGABRT;
	else if (session->event == VMM_DEBUG_INTERRUPT && session->is_running)
		signal = GDB_SIGINT;
	packet_add(&session->reply, "T%02xthread:%zx;", signal, session->vcpu + 1);
}

void gdb_session_tell_stop(struct gdb_session *session)
{
	static const char *const reasons[] = {
		[VMM_BREAK_SOFTWARE] = "swbreak", [VMM_BREAK_HARDWARE] = "hwbreak",
		[VMM_WATCH_WRITE] = "watch",	  [VMM_WATCH_READ] = "rwatch",
		[VMM_WATCH_ACCESS] = "awatch",
	};
	enum vmm_breakpoint kind;
	uint64_t address;
	int event = vmm_debug_wait(session->vm, &session->vcpu, &kind, &address, 0);

	if (event < 0)
		return;
	session->event = event;
	session->stepping = session->vcpu;
	if (event == VMM_DEBUG_PANIC)
		gdb_print(session, "The guest's kernel has panicked. The VM ends if you go on.\n");
	if (event == VMM_DEBUG_PANIC || event == VMM_DEBUG_INTERRUPT)
		gdb_check_offsets(session);
	session->reply.size = 0;
	add_stop(session);
	if (event == VMM_DEBUG_WATCHPOINT)
		packet_add(&session->reply, "%s:%" PRIx64 ";", reasons[kind], address);
	/* gdb would silently run again, for ever, into one that it knows at another address. */
	if (event == VMM_DEBUG_BREAKPOINT && gdb_is_at(session, address))
		packet_add(&session->reply, "%s:;", reasons[kind]);
	session->is_running = false;
	send_packet(session, &session->reply);
}

void gdb_session_tell_exit(struct gdb_session *session, int status)
{
	if (!session->is_running)
		return;
	session->reply.size = 0;
	packet_add(&session->reply, "W%02x", status & UINT8_MAX);
	send_packet(session, &session->reply);
}

void gdb_session_end(struct gdb_session *session)
{
	if (session->is_attached)
		vmm_clear_breakpoints(session->vm);
}

/* 0 stands for any thread, and -1 for all. */
static bool take_thread(const struct gdb_session *session, const char **text, size_t *vcpu)
{
	uint64_t id = 0;

	if (!take_word(text, "-1") && (!take_number(text, &id) || id > session->nr_vcpus))
		return false;
	*vcpu = id ? id - 1 : EVERY_VCPU;
	return true;
}

static enum gdb_answer resume(struct gdb_session *session, size_t vcpu, unsigned int flags)
{
	session->is_running = vmm_debug_resume(session->vm, vcpu, flags) == 0;
	return session->is_running ? GDB_SILENCE : GDB_ERROR;
}

/*
 * A list such as ";s:2;c". gdb singles out one thread at most, and the others all run or all stay.
 * A guest has no use for the signal that "C" and "S" bring.
 */
static enum gdb_answer resume_threads(struct gdb_session *session, const char *text)
{
	unsigned int flags = VMM_RESUME_ALONE;
	size_t chosen = EVERY_VCPU;

	if (!*text)
		return GDB_ERROR;
	while (take_word(&text, ";")) {
		bool steps = *text == 's' || *text == 'S';
		size_t vcpu = EVERY_VCPU;
		uint8_t signal;

		if (!take_word(&text, steps ? "s" : "c") &&
		    (!take_word(&text, steps ? "S" : "C") || !take_bytes(&text, &signal, 1)))
			return GDB_ERROR;
		if (take_word(&text, ":") && !take_thread(session, &text, &vcpu))
			return GDB_ERROR;
		if (vcpu == EVERY_VCPU || chosen != EVERY_VCPU)
			flags &= ~(unsigned int)VMM_RESUME_ALONE;
		if (chosen == EVERY_VCPU) {
			chosen = vcpu == EVERY_VCPU ? session->stepping : vcpu;
			flags |= steps ? VMM_RESUME_STEP : 0;
		}
	}
	return *text ? GDB_ERROR : resume(session, chosen, flags);
}

static enum gdb_answer go_on(struct gdb_session *session, const char *text)
{
	return *text ? GDB_ERROR : resume(session, 0, 0);
}

static enum gdb_answer step(struct gdb_session *session, const char *text)
{
	return *text ? GDB_ERROR :
		       resume(session, session->stepping, VMM_RESUME_STEP | VMM_RESUME_ALONE);
}

static enum gdb_answer detach(struct gdb_session *session, const char *text)
{
	if (vmm_clear_breakpoints(session->vm) < 0 || vmm_debug_resume(session->vm, 0, 0) < 0)
		return GDB_ERROR;
	send_packet(session, &(const struct packet){ "OK", 2 });
	session->is_over = true;
	return GDB_SILENCE;
}

static enum gdb_answer cut_power(struct gdb_session *session, const char *text)
{
	vmm_stop(session->vm);
	session->is_over = true;
	return GDB_SILENCE;
}

static enum gdb_answer tell_why_stopped(struct gdb_session *session, const char *text)
{
	add_stop(session);
	return GDB_REPLY;
}

static enum gdb_answer choose_thread(struct gdb_session *session, const char *text)
{
	size_t vcpu, *choice = *text == 'c' ? &session->stepping : &session->vcpu;

	if ((!take_word(&text, "c") && !take_word(&text, "g")) ||
	    !take_thread(session, &text, &vcpu))
		return GDB_ERROR;
	if (vcpu != EVERY_VCPU)
		*choice = vcpu;
	return GDB_OK;
}

static enum gdb_answer check_thread(struct gdb_session *session, const char *text)
{
	size_t vcpu;

	return take_thread(session, &text, &vcpu) ? GDB_OK : GDB_ERROR;
}

static enum gdb_answer tell_thread(struct gdb_session *session, const char *text)
{
	if (!*text)
		packet_add(&session->reply, "QC%zx", session->vcpu + 1);
	return GDB_REPLY;
}

static enum gdb_answer list_threads(struct gdb_session *session, const char *text)
{
	for (size_t i = 0; i < session->nr_vcpus; i++)
		packet_add(&session->reply, "%c%zx", i ? ',' : 'm', i + 1);
	return GDB_REPLY;
}

static enum gdb_answer name_thread(struct gdb_session *session, const char *text)
{
	char name[32];
	size_t vcpu;

	if (!take_thread(session, &text, &vcpu) || vcpu == EVERY_VCPU)
		return GDB_ERROR;
	packet_add_hex(&session->reply, name,
		       (size_t)snprintf(name, sizeof(name), "vCPU %zu", vcpu));
	return GDB_REPLY;
}

static enum gdb_answer tell_features(struct gdb_session *session, const char *text)
{
	packet_add(&session->reply,
		   "PacketSize=%x;qXfer:features:read+;swbreak+;hwbreak+;vContSupported+;"
		   "QStartNoAckMode+",
		   PACKET_MAX_SIZE);
	return GDB_REPLY;
}

static enum gdb_answer end_acks(struct gdb_session *session, const char *text)
{
	session->has_no_acks = true;
	return GDB_OK;
}

/* The first row whose name begins the packet answers it, by a function or always the same. */
static const struct request {
	const char *name;
	gdb_request_fn *answer;
	const char *reply;
} requests[] = {
	{ "?", tell_why_stopped },
	{ "c", go_on },
	{ "s", step },
	{ "vCont?", .reply = "vCont;c;C;s;S" },
	{ "vCont", resume_threads },
	{ "D", detach },
	{ "k", cut_power },
	{ "g", gdb_read_registers },
	{ "p", gdb_read_register },
	{ "P", gdb_write_register },
	{ "m", gdb_read_memory },
	{ "M", gdb_write_memory },
	{ "Z", gdb_add_breakpoint },
	{ "z", gdb_remove_breakpoint },
	{ "H", choose_thread },
	{ "T", check_thread },
	{ "qC", tell_thread },
	{ "qfThreadInfo", list_threads },
	{ "qsThreadInfo", .reply = "l" },
	{ "qThreadExtraInfo,", name_thread },
	{ "qAttached", .reply = "1" }, /* so gdb detaches when it quits, and does not kill */
	{ "qSupported", tell_features },
	{ "QStartNoAckMode", end_acks },
	{ "qXfer:features:read:", gdb_describe_target },
	{ "qOffsets", gdb_tell_offsets },
	{ "qRcmd,", gdb_monitor },
};

static enum gdb_answer dispatch(struct gdb_session *session, const char *text)
{
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
		if (!take_word(&text, requests[i].name))
			continue;
		if (requests[i].answer)
			return requests[i].answer(session, text);
		packet_add(&session->reply, "%s", requests[i].reply);
		break;
	}
	return GDB_REPLY;
}

/* Not until the first packet, so that a stranger who only connects disturbs nothing. */
static bool attach(struct gdb_session *session)
{
	uint64_t cpus;

	if (vmm_get_option(session->vm, "cpus", &cpus) < 0 || vmm_debug_interrupt(session->vm) < 0)
		return false;
	session->nr_vcpus = cpus;
	session->event = vmm_debug_wait(session->vm, &session->vcpu, NULL, NULL, 0);
	session->stepping = session->vcpu;
	session->is_attached = session->event >= 0;
	return session->is_attached;
}

static void answer_packet(struct gdb_session *session)
{
	enum gdb_answer answer;

	if (!session->has_no_acks)
		send_bytes(session, "+", 1);
	if (!session->is_attached && !attach(session)) {
		session->is_over = true;
		return;
	}
	session->reply.size = 0;
	answer = dispatch(session, session->reader.packet.text);
	if (answer != GDB_REPLY)
		session->reply.size = 0;
	if (answer == GDB_OK || answer == GDB_ERROR)
		packet_add(&session->reply, "%s", answer == GDB_OK ? "OK" : "E01");
	if (answer != GDB_SILENCE)
		send_packet(session, &session->reply);
}

void gdb_session_receive(struct gdb_session *session, const char *bytes, size_t size)
{
	for (size_t i = 0; i < size && !session->is_over; i++) {
		switch (packet_read(&session->reader, bytes[i])) {
		case PACKET_WHOLE:
			answer_packet(session);
			break;
		case PACKET_DAMAGED:
			send_bytes(session, "-", 1);
			break;
		case PACKET_RESEND:
			send_packet(session, &session->reply);
			break;
		case PACKET_INTERRUPT:
			if (session->is_running)
				vmm_debug_interrupt(session->vm);
			break;
		case PACKET_FOREIGN:
			/* Or a web page could send packets, in the body of a request to loopback.
			 */
			session->is_over = true;
			break;
		default:
			break;
		}
	}
}
