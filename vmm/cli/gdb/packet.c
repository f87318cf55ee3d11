// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/gdb/packet.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

#define CTRL_C '\003'

static uint8_t checksum(const struct packet *packet)
{
	uint8_t sum = 0;

	for (size_t i = 0; i < packet->size; i++)
		sum += (uint8_t)packet->text[i];
	return sum;
}

static enum packet_news read_between(struct packet_reader *reader, char byte)
{
	switch (byte) {
	case '$':
		reader->place = IN_TEXT;
		reader->packet.size = 0;
		return PACKET_NOTHING;
	case '+':
		return PACKET_NOTHING;
	case '-':
		return PACKET_RESEND;
	case CTRL_C:
		return PACKET_INTERRUPT;
	default:
		return PACKET_FOREIGN;
	}
}

enum packet_news packet_read(struct packet_reader *reader, char byte)
{
	struct packet *packet = &reader->packet;
	const char *digits = reader->sum;
	uint8_t sum;

	switch (reader->place) {
	case BETWEEN_PACKETS:
		return read_between(reader, byte);
	case IN_TEXT:
		if (byte == '#')
			reader->place = AT_SUM;
		else if (packet->size < PACKET_MAX_SIZE)
			packet->text[packet->size++] = byte;
		else
			return PACKET_FOREIGN;
		return PACKET_NOTHING;
	case AT_SUM:
		reader->sum[0] = byte;
		reader->place = IN_SUM;
		return PACKET_NOTHING;
	default:
		reader->sum[1] = byte;
		reader->place = BETWEEN_PACKETS;
		packet->text[packet->size] = '\0';
		return take_bytes(&digits, &sum, 1) && sum == checksum(packet) ? PACKET_WHOLE :
										 PACKET_DAMAGED;
	}
}

size_t packet_frame(const struct packet *packet, char frame[PACKET_MAX_SIZE + PACKET_FRAMING + 1])
{
	return (size_t)snprintf(frame, PACKET_MAX_SIZE + PACKET_FRAMING + 1, "$%.*s#%02x",
				(int)packet->size, packet->text, checksum(packet));
}

void packet_add(struct packet *packet, const char *fmt, ...)
{
	va_list arguments;

	va_start(arguments, fmt);
	vsnprintf(packet->text + packet->size, sizeof(packet->text) - packet->size, fmt, arguments);
	va_end(arguments);
	packet->size += strlen(packet->text + packet->size);
}

void packet_add_hex(struct packet *packet, const void *bytes, size_t size)
{
	static const char digits[] = "0123456789abcdef";
	const uint8_t *byte = bytes;

	for (; size && packet->size + 2 <= PACKET_MAX_SIZE; size--, byte++) {
		packet->text[packet->size++] = digits[*byte >> 4];
		packet->text[packet->size++] = digits[*byte & 0xf];
	}
}

bool take_word(const char **text, const char *word)
{
	if (strncmp(*text, word, strlen(word)) != 0)
		return false;
	*text += strlen(word);
	return true;
}

static bool take_digit(const char **text, uint64_t *number)
{
	int digit = tolower((unsigned char)**text);

	if (!isxdigit(digit) || *number >> 60)
		return false;
	*number = *number << 4 | (uint64_t)(isdigit(digit) ? digit - '0' : digit - 'a' + 10);
	(*text)++;
	return true;
}

bool take_number(const char **text, uint64_t *number)
{
	const char *start = *text;

	*number = 0;
	while (take_digit(text, number))
		;
	return *text != start && !isxdigit((unsigned char)**text);
}

bool take_bytes(const char **text, void *bytes, size_t size)
{
	uint64_t value = 0;

	for (size_t i = 0; i < 2 * size; i++) {
		if (!take_digit(text, &value))
			return false;
		value &= UINT8_MAX;
		((uint8_t *)bytes)[i / 2] = (uint8_t)value;
	}
	return true;
}

bool take_range(const char **text, uint64_t *start, uint64_t *size)
{
	return take_number(text, start) && take_word(text, ",") && take_number(text, size);
}
