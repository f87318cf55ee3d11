// SPDX-License-Identifier: Apache-2.0
#include "arch/x86/aml.h"

#define NAME_OP	      0x08
#define BYTE_PREFIX   0x0a
#define WORD_PREFIX   0x0b
#define DWORD_PREFIX  0x0c
#define STRING_PREFIX 0x0d
#define QWORD_PREFIX  0x0e
#define SCOPE_OP      0x10
#define BUFFER_OP     0x11
#define PACKAGE_OP    0x12
#define METHOD_OP     0x14
#define EXT_OP_PREFIX 0x5b
#define STORE_OP      0x70
#define OP_REGION_OP  0x80
#define FIELD_OP      0x81
#define DEVICE_OP     0x82
#define NOTIFY_OP     0x86
#define IF_OP	      0xa0

#define REGION_SYSTEM_MEMORY 0
#define FIELD_BYTE_ACCESS    1

#define IO_DESCRIPTOR	     0x47
#define IO_DECODE_16	     0x01
#define END_TAG		     0x79
#define MEMORY_DESCRIPTOR    0x86
#define MEMORY_WRITABLE	     0x01
#define DWORD_SPACE	     0x87
#define WORD_SPACE	     0x88
#define SPACE_MEMORY	     0
#define SPACE_BUS_NUMBER     2
#define SPACE_FIXED	     0x0c
#define INTERRUPT_DESCRIPTOR 0x89
#define INTERRUPT_CONSUMER   0x01
#define INTERRUPT_EDGE	     0x02

static size_t begin(struct table_writer *out, uint8_t opcode)
{
	table_put(out, 1, opcode);
	return out->size;
}

size_t aml_scope(struct table_writer *out, const char *path)
{
	size_t mark = begin(out, SCOPE_OP);

	table_put_text(out, path);
	return mark;
}

size_t aml_device(struct table_writer *out, const char *name)
{
	size_t mark;

	table_put(out, 1, EXT_OP_PREFIX);
	mark = begin(out, DEVICE_OP);
	table_put_text(out, name);
	return mark;
}

size_t aml_package(struct table_writer *out, uint8_t nr_elements)
{
	size_t mark = begin(out, PACKAGE_OP);

	table_put(out, 1, nr_elements);
	return mark;
}

size_t aml_method(struct table_writer *out, const char *name, uint8_t nr_arguments)
{
	size_t mark = begin(out, METHOD_OP);

	table_put_text(out, name);
	table_put(out, 1, nr_arguments);
	return mark;
}

size_t aml_if(struct table_writer *out, const char *name)
{
	size_t mark = begin(out, IF_OP);

	table_put_text(out, name);
	return mark;
}

/* A PkgLength counts itself. One byte holds 6 bits; a longer one has 4, and 8 in each other. */
void aml_end(struct table_writer *out, size_t mark)
{
	uint64_t length = out->size - mark + 1, more = 0;

	if (length < BIT(6)) {
		table_insert(out, mark, 1, length);
		return;
	}
	do {
		more++;
		length++;
	} while (length >= BIT(4 + 8 * more));
	table_insert(out, mark, 1 + more, more << 6 | (length & 0xf) | length >> 4 << 8);
}

void aml_name(struct table_writer *out, const char *name)
{
	table_put(out, 1, NAME_OP);
	table_put_text(out, name);
}

void aml_integer(struct table_writer *out, uint64_t value)
{
	static const uint8_t prefixes[] = { BYTE_PREFIX, WORD_PREFIX, DWORD_PREFIX, QWORD_PREFIX };
	unsigned int order = 0;

	while (order < 3 && value >> (8U << order))
		order++;
	table_put(out, 1, prefixes[order]);
	table_put(out, BIT(order), value);
}

void aml_string(struct table_writer *out, const char *text)
{
	table_put(out, 1, STRING_PREFIX);
	table_put_bytes(out, text, strlen(text) + 1);
}

/* Three letters of five bits each and four hexadecimal digits, with the first byte first. */
void aml_eisa_id(struct table_writer *out, const char *id)
{
	uint32_t value = 0;

	for (size_t i = 0; i < 3; i++)
		value = value << 5 | (uint32_t)(id[i] - 'A' + 1);
	value = value << 16 | (uint32_t)strtoul(id + 3, NULL, 16);
	table_put(out, 1, DWORD_PREFIX);
	table_put(out, 4, __builtin_bswap32(value));
}

void aml_byte_at(struct table_writer *out, const char *name, const char *region, uint32_t address)
{
	size_t mark;

	table_put(out, 1, EXT_OP_PREFIX);
	table_put(out, 1, OP_REGION_OP);
	table_put_text(out, region);
	table_put(out, 1, REGION_SYSTEM_MEMORY);
	aml_integer(out, address);
	aml_integer(out, 1);

	table_put(out, 1, EXT_OP_PREFIX);
	mark = begin(out, FIELD_OP);
	table_put_text(out, region);
	table_put(out, 1, FIELD_BYTE_ACCESS);
	table_put_text(out, name);
	table_put(out, 1, 8);
	aml_end(out, mark);
}

void aml_store(struct table_writer *out, const char *name, uint64_t value)
{
	table_put(out, 1, STORE_OP);
	aml_integer(out, value);
	table_put_text(out, name);
}

void aml_notify(struct table_writer *out, const char *device, uint8_t event)
{
	table_put(out, 1, NOTIFY_OP);
	table_put_text(out, device);
	aml_integer(out, event);
}

size_t aml_resources(struct table_writer *out)
{
	return begin(out, BUFFER_OP);
}

void aml_ports(struct table_writer *out, uint16_t base, uint8_t count)
{
	table_put(out, 1, IO_DESCRIPTOR);
	table_put(out, 1, IO_DECODE_16);
	table_put(out, 2, base); /* the lowest base, the highest, and its alignment */
	table_put(out, 2, base);
	table_put(out, 1, 1);
	table_put(out, 1, count);
}

void aml_memory(struct table_writer *out, uint32_t base, uint32_t size)
{
	table_put(out, 1, MEMORY_DESCRIPTOR);
	table_put(out, 2, 9); /* the bytes that follow */
	table_put(out, 1, MEMORY_WRITABLE);
	table_put(out, 4, base);
	table_put(out, 4, size);
}

static void address_space(struct table_writer *out, uint8_t type, uint32_t base, uint32_t size)
{
	/* Granularity, lowest, highest, translation and length */
	const uint32_t fields[] = { 0, base, base + size - 1, 0, size };
	bool memory = type == SPACE_MEMORY;
	size_t width = memory ? 4 : 2;

	table_put(out, 1, memory ? DWORD_SPACE : WORD_SPACE);
	table_put(out, 2, 3 + ARRAY_SIZE(fields) * width);
	table_put(out, 1, type);
	table_put(out, 1, SPACE_FIXED);
	table_put(out, 1, memory ? MEMORY_WRITABLE : 0);
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		table_put(out, width, fields[i]);
}

void aml_bridge_windows(struct table_writer *out, uint32_t base, uint32_t size)
{
	address_space(out, SPACE_BUS_NUMBER, 0, 1);
	address_space(out, SPACE_MEMORY, base, size);
}

void aml_interrupt(struct table_writer *out, uint32_t irq)
{
	table_put(out, 1, INTERRUPT_DESCRIPTOR);
	table_put(out, 2, 6); /* the bytes that follow */
	table_put(out, 1, INTERRUPT_CONSUMER | INTERRUPT_EDGE);
	table_put(out, 1, 1); /* the number of interrupts */
	table_put(out, 4, irq);
}

void aml_end_resources(struct table_writer *out, size_t mark)
{
	table_put(out, 2, END_TAG); /* with no checksum */
	table_insert(out, mark, 3, WORD_PREFIX | (out->size - mark) << 8);
	aml_end(out, mark);
}
