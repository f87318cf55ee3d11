// SPDX-License-Identifier: Apache-2.0
#include "arch/x86/table.h"

void table_put_bytes(struct table_writer *out, const void *bytes, size_t size)
{
	out->overflow |= size > out->capacity - out->size;
	if (out->overflow)
		return;
	memcpy(out->bytes + out->size, bytes, size);
	out->size += size;
}

void table_put_text(struct table_writer *out, const char *text)
{
	table_put_bytes(out, text, strlen(text));
}

void table_put(struct table_writer *out, size_t size, uint64_t value)
{
	table_put_bytes(out, &value, size);
}

void table_pad(struct table_writer *out, size_t offset)
{
	while (!out->overflow && out->size < offset)
		table_put(out, 1, 0);
}

void table_patch(struct table_writer *out, size_t offset, size_t size, uint64_t value)
{
	if (!out->overflow)
		store_le(out->bytes + offset, size, value);
}

void table_insert(struct table_writer *out, size_t offset, size_t size, uint64_t value)
{
	table_put(out, size, 0);
	if (!out->overflow)
		memmove(out->bytes + offset + size, out->bytes + offset, out->size - size - offset);
	table_patch(out, offset, size, value);
}

void table_checksum(struct table_writer *out, size_t start, size_t offset)
{
	uint64_t sum = 0;

	for (size_t i = start; i < out->size; i++)
		sum += out->bytes[i];
	table_patch(out, offset, 1, -sum);
}
