// SPDX-License-Identifier: Apache-2.0
/* Section 2.7 of the virtio 1.2 specification. */
#include "devices/virtio/queue.h"

#include <stdatomic.h>

#include "devices/virtio/device.h"

static void *map_ring(const struct virtq *queue, uint64_t gpa, uint64_t size, uint64_t alignment)
{
	return gpa % alignment ? NULL : guest_memory_at(queue->device->host->memory, gpa, size);
}

bool virtq_start(struct virtq *queue)
{
	const struct virtq_state *state = &queue->state;
	uint64_t size = state->size;

	if (!size || size > queue->device->queue_size || (size & (size - 1)))
		return false;
	/* Each ring ends with an event index. */
	queue->avail = map_ring(queue, state->avail, sizeof(*queue->avail) + 2 * size + 2,
				VRING_AVAIL_ALIGN_SIZE);
	queue->used = map_ring(queue, state->used, sizeof(*queue->used) + 8 * size + 2,
			       VRING_USED_ALIGN_SIZE);
	if (queue->avail && queue->used)
		queue->desc = map_ring(queue, state->desc, size * sizeof(*queue->desc),
				       VRING_DESC_ALIGN_SIZE);
	return virtq_is_running(queue);
}

void virtq_stop(struct virtq *queue)
{
	queue->state.enabled = false;
	queue->desc = NULL;
	queue->streak = 0;
}

void virtq_reset(struct virtq *queue)
{
	virtq_stop(queue);
	queue->state = (struct virtq_state){ .size = queue->device->queue_size };
}

/* Say that @field, in the used ring, is about to be written. */
static void *touch(const struct virtq *queue, void *field, size_t size)
{
	const struct guest_memory *memory = queue->device->host->memory;

	if (memory->dirty)
		guest_memory_writable(memory, guest_memory_gpa(memory, field), size);
	return field;
}

static void store(const struct virtq *queue, void *field, uint16_t value)
{
	__atomic_store_n((uint16_t *)touch(queue, field, sizeof(value)), value, __ATOMIC_RELEASE);
}

static uint16_t load(const uint16_t *field)
{
	return __atomic_load_n(field, __ATOMIC_ACQUIRE);
}

static bool malformed(struct virtq *queue, const char *why)
{
	virtio_fail(queue->device, why);
	return false;
}

static bool add_piece(struct virtq *queue, struct virtq_chain *chain, const struct vring_desc *desc)
{
	const struct guest_memory *memory = queue->device->host->memory;
	struct iov *side = desc->flags & VRING_DESC_F_WRITE ? &chain->in : &chain->out;
	void *host;

	if (!desc->len)
		return true;
	host = side == &chain->in ? guest_memory_writable(memory, desc->addr, desc->len) :
				    guest_memory_at(memory, desc->addr, desc->len);
	if (!host || !device_host_is_present(queue->device->host, desc->addr, desc->len))
		return malformed(queue, "a buffer is outside RAM");
	if (side == &chain->out && chain->in.count)
		return malformed(queue, "a readable buffer follows a writable one");
	if (chain->out.size + chain->in.size + desc->len > UINT32_MAX)
		return malformed(queue, "a request is over 4 GiB");

	chain->pieces[chain->out.count + chain->in.count] = (struct iovec){ host, desc->len };
	side->count++;
	side->size += desc->len;
	return true;
}

static bool read_chain(struct virtq *queue, struct virtq_chain *chain)
{
	uint64_t table = queue->state.desc;
	uint32_t table_size = queue->state.size, index = chain->head;
	bool indirect = false;

	chain->out = chain->in = (struct iov){ .pieces = chain->pieces };
	for (unsigned int seen = 0; seen < VIRTQ_MAX_PIECES;) {
		struct vring_desc desc;

		if (index >= table_size ||
		    guest_memory_read(queue->device->host->memory, table + index * sizeof(desc),
				      &desc, sizeof(desc)) < 0)
			return malformed(queue, "a descriptor is outside its table");

		if (desc.flags & VRING_DESC_F_INDIRECT) {
			if (indirect || (desc.flags & VRING_DESC_F_NEXT) || desc.len % sizeof(desc))
				return malformed(queue, "an indirect descriptor is not valid");
			indirect = true;
			table = desc.addr;
			table_size = desc.len / sizeof(desc);
			index = 0;
			continue;
		}
		if (!add_piece(queue, chain, &desc))
			return false;
		if (!(desc.flags & VRING_DESC_F_NEXT)) {
			chain->in.pieces = chain->pieces + chain->out.count;
			return true;
		}
		index = desc.next;
		seen++;
	}
	return malformed(queue, "a chain of descriptors is too long, or loops");
}

/* While there is work the event index stays behind, so the guest does not kick. */
static uint16_t count_available(struct virtq *queue)
{
	uint16_t next = queue->state.next_avail, count = load(&queue->avail->idx) - next;

	if (count || !virtio_has_feature(queue->device, VIRTIO_RING_F_EVENT_IDX))
		return count;
	store(queue, &queue->used->ring[queue->state.size], next);
	/* Ask for a kick, then look again: the guest adds, then looks at what was asked. */
	atomic_thread_fence(memory_order_seq_cst);
	return load(&queue->avail->idx) - next;
}

bool virtq_pop(struct virtq *queue, struct virtq_chain *chain)
{
	struct virtq_state *state = &queue->state;
	uint16_t count;

	if (!virtq_is_running(queue) || queue->device->held || virtio_has_failed(queue->device))
		return false;
	count = count_available(queue);
	if (count > state->size)
		return malformed(queue, "it offers more requests than the queue holds");
	if (!count || queue->streak++ >= 2U * state->size) {
		queue->streak = 0;
		if (count)
			event_signal(queue->kick.fd);
		return false;
	}

	chain->head = load(&queue->avail->ring[state->next_avail % state->size]);
	state->next_avail++;
	return read_chain(queue, chain);
}

uint16_t virtq_watch_offers(struct virtq *queue)
{
	if (virtio_has_feature(queue->device, VIRTIO_RING_F_EVENT_IDX)) {
		store(queue, &queue->used->ring[queue->state.size], load(&queue->avail->idx));
		atomic_thread_fence(memory_order_seq_cst);
	}
	return load(&queue->avail->idx);
}

void virtq_unpop(struct virtq *queue, uint16_t count)
{
	queue->state.next_avail -= count;
}

void virtq_push(struct virtq *queue, uint16_t head, uint32_t written)
{
	struct virtq_state *state = &queue->state;
	struct vring_used_elem *entry;

	if (!virtq_is_running(queue))
		return;
	entry = touch(queue, &queue->used->ring[state->next_used++ % state->size], sizeof(*entry));
	*entry = (struct vring_used_elem){ head, written };
}

void virtq_notify(struct virtq *queue)
{
	struct virtq_state *state = &queue->state;
	uint16_t before = state->notified_used;
	bool wanted;

	if (!virtq_is_running(queue) || before == state->next_used)
		return;
	state->notified_used = state->next_used;
	store(queue, &queue->used->idx, state->next_used);
	/* Publish, then look at what the guest asked for. It does the reverse. */
	atomic_thread_fence(memory_order_seq_cst);

	if (virtio_has_feature(queue->device, VIRTIO_RING_F_EVENT_IDX))
		wanted = vring_need_event(load(&queue->avail->ring[state->size]), state->next_used,
					  before);
	else
		wanted = !(load(&queue->avail->flags) & VRING_AVAIL_F_NO_INTERRUPT);
	if (wanted)
		virtio_interrupt(queue->device, queue->index);
}
