// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/stream.h"

#include <sys/socket.h>

#include "vmm/profiler/table.h"

#define RECORD_ALIGNMENT 8

struct record_header {
	uint32_t type, size;
};

uint64_t code_hash(const uint8_t block[CODE_BLOCK_SIZE], uint64_t address)
{
	return hash_bytes(block, CODE_BLOCK_SIZE, address % SMALLEST_PAGE / CODE_BLOCK_SIZE) ?: 1;
}

void *buffer_extend(struct buffer *buffer, size_t size)
{
	if (!buffer->bytes || size > buffer->capacity - buffer->size) {
		size_t capacity = max_u64(2 * (buffer->size + size), SMALLEST_PAGE);
		uint8_t *bytes = realloc(buffer->bytes, capacity);

		if (!bytes)
			return NULL;
		buffer->bytes = bytes;
		buffer->capacity = capacity;
	}
	buffer->size += size;
	return buffer->bytes + buffer->size - size;
}

void buffer_free(struct buffer *buffer)
{
	free(buffer->bytes);
	*buffer = (struct buffer){ 0 };
}

void *record_reserve(struct buffer *buffer, enum record_type type, size_t size)
{
	size_t padded = align_up(size, RECORD_ALIGNMENT);
	struct record_header *header = buffer_extend(buffer, sizeof(*header) + padded);

	if (!header)
		return NULL;
	*header = (struct record_header){ type, (uint32_t)size };
	memset((uint8_t *)(header + 1) + size, 0, padded - size);
	return header + 1;
}

void record_trim(struct buffer *buffer, void *data, size_t size)
{
	struct record_header *header = (struct record_header *)data - 1;
	enum record_type type = header->type;

	buffer->size = (size_t)((uint8_t *)header - buffer->bytes);
	if (size)
		record_reserve(buffer, type, size);
}

bool record_add(struct buffer *buffer, enum record_type type, const void *data, size_t size)
{
	void *room = record_reserve(buffer, type, size);

	if (room)
		memcpy(room, data, size);
	return room;
}

bool record_next(const struct buffer *buffer, size_t *at, struct record *record)
{
	const struct record_header *header;

	if (*at + sizeof(*header) > buffer->size)
		return false;
	header = (const void *)(buffer->bytes + *at);
	if (header->size > buffer->size - *at - sizeof(*header))
		return false;
	*record = (struct record){ header->type, header->size, header + 1 };
	*at += sizeof(*header) + align_up(header->size, RECORD_ALIGNMENT);
	return true;
}

bool stream_send(int fd, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t sent = TEMP_FAILURE_RETRY(
			send(fd, (const uint8_t *)data + done, size - done, MSG_NOSIGNAL));

		if (sent < 0)
			return false;
		done += (size_t)sent;
	}
	return true;
}

bool stream_receive(int fd, void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = TEMP_FAILURE_RETRY(recv(fd, (uint8_t *)data + done, size - done, 0));

		if (got <= 0)
			return false;
		done += (size_t)got;
	}
	return true;
}
