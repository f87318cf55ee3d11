/* SPDX-License-Identifier: Apache-2.0 */
/* The framing of gdb's remote protocol, "$TEXT#SUM", and the hexadecimal that fills its packets. */
#ifndef VMM_CLI_GDB_PACKET_H
#define VMM_CLI_GDB_PACKET_H

#include "base/util.h"

#define PACKET_MAX_SIZE 0x4000
#define PACKET_FRAMING	4

/* Starts zeroed. */
struct packet {
	char text[PACKET_MAX_SIZE + 1];
	size_t size;
};

/* Starts zeroed. */
struct packet_reader {
	struct packet packet;
	enum {
		BETWEEN_PACKETS,
		IN_TEXT,
		AT_SUM,
		IN_SUM
	} place;
	char sum[3];
};

enum packet_news {
	PACKET_NOTHING,
	PACKET_WHOLE, /* it is in the reader */
	PACKET_DAMAGED,
	PACKET_RESEND,
	PACKET_INTERRUPT,
	PACKET_FOREIGN, /* no gdb would have sent this */
};

enum packet_news packet_read(struct packet_reader *reader, char byte);
/* Write @packet as it goes on the wire, and return its length. */
size_t packet_frame(const struct packet *packet, char frame[PACKET_MAX_SIZE + PACKET_FRAMING + 1]);

/* These two leave out what there is no room for. */
void packet_add(struct packet *packet, const char *fmt, ...) printf_like(2, 3);
void packet_add_hex(struct packet *packet, const void *bytes, size_t size);

/* Each of these moves *@text past what it has taken, and returns false if that is not there. */
must_check bool take_word(const char **text, const char *word);
must_check bool take_number(const char **text, uint64_t *number);
must_check bool take_bytes(const char **text, void *bytes, size_t size);
/* "START,SIZE" */
must_check bool take_range(const char **text, uint64_t *start, uint64_t *size);

#endif
