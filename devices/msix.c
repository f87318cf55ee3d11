// SPDX-License-Identifier: Apache-2.0
#include "devices/msix.h"

#include <assert.h>

#define PENDING_OFFSET (MSIX_SIZE / 2)

enum {
	ADDRESS_LOW,
	ADDRESS_HIGH,
	DATA,
	CONTROL
};

int msix_create(struct msix *msix, const struct device_host *host, struct pci_function *function,
		uint16_t nr_vectors, uint32_t offset, struct error *err)
{
	uint8_t capability[PCI_CAP_MSIX_SIZEOF] = { PCI_CAP_ID_MSIX };

	assert(nr_vectors > 0 && nr_vectors <= MSIX_MAX_VECTORS);
	store_le(capability + PCI_MSIX_FLAGS, 2, nr_vectors - 1U);
	store_le(capability + PCI_MSIX_TABLE, 4, offset);
	store_le(capability + PCI_MSIX_PBA, 4, offset + PENDING_OFFSET);
	msix->host = host;
	msix->function = function;
	msix->capability = pci_add_capability(function, capability, sizeof(capability));
	store_le(function->writable + msix->capability + PCI_MSIX_FLAGS, 2,
		 PCI_MSIX_FLAGS_ENABLE | PCI_MSIX_FLAGS_MASKALL);

	while (msix->nr_vectors < nr_vectors) {
		auto_close int fd = event_create(err);
		int number = fd < 0 ? fd : host->add_msi(host->opaque, fd, err);

		if (number < 0)
			return number;
		msix->vectors[msix->nr_vectors++] = (struct msix_vector){
			.entry[CONTROL] = PCI_MSIX_ENTRY_CTRL_MASKBIT,
			.fd = take_fd(&fd),
			.number = (uint32_t)number,
		};
	}
	return 0;
}

void msix_destroy(struct msix *msix)
{
	while (msix->nr_vectors) {
		const struct msix_vector *vector = &msix->vectors[--msix->nr_vectors];

		close(vector->fd);
		if (msix->host->remove_msi)
			msix->host->remove_msi(msix->host->opaque, vector->number);
	}
}

static uint32_t flags(const struct msix *msix)
{
	return pci_config(msix->function, msix->capability + PCI_MSIX_FLAGS, 2);
}

bool msix_is_enabled(const struct msix *msix)
{
	return msix->nr_vectors && (flags(msix) & PCI_MSIX_FLAGS_ENABLE);
}

/* Routing is slow, so it waits until a vector is first sent with a new message. */
static bool route(struct msix *msix, struct msix_vector *vector)
{
	const struct msi_message message = {
		.address = load_le(&vector->entry[ADDRESS_LOW], 8),
		.data = vector->entry[DATA],
		.requester = (uint32_t)msix->function->slot << 3,
	};

	if (!vector->is_routed || vector->routed.address != message.address ||
	    vector->routed.data != message.data) {
		vector->is_routed =
			!msix->host->set_msi(msix->host->opaque, vector->number, message);
		vector->routed = message;
	}
	return vector->is_routed;
}

static void flush(struct msix *msix, uint16_t index)
{
	struct msix_vector *vector = &msix->vectors[index];

	if (!(msix->pending & BIT(index)) || !msix_is_enabled(msix) ||
	    (flags(msix) & PCI_MSIX_FLAGS_MASKALL) ||
	    (vector->entry[CONTROL] & PCI_MSIX_ENTRY_CTRL_MASKBIT))
		return;
	msix->pending &= ~BIT(index);
	if (route(msix, vector))
		event_signal(vector->fd);
}

void msix_send(struct msix *msix, uint16_t vector)
{
	if (vector >= msix->nr_vectors)
		return;
	msix->pending |= BIT(vector);
	flush(msix, vector);
}

void msix_update(struct msix *msix)
{
	for (uint16_t vector = 0; vector < msix->nr_vectors; vector++)
		flush(msix, vector);
}

uint64_t msix_read(const struct msix *msix, uint32_t offset, unsigned int size)
{
	uint32_t vector = offset / PCI_MSIX_ENTRY_SIZE;

	if (vector < msix->nr_vectors && size >= 4)
		return load_le(&msix->vectors[vector].entry[offset % PCI_MSIX_ENTRY_SIZE / 4],
			       size);
	if (offset - PENDING_OFFSET < sizeof(msix->pending))
		return msix->pending >> 8 * (offset - PENDING_OFFSET);
	return 0;
}

void msix_write(struct msix *msix, uint32_t offset, unsigned int size, uint64_t value)
{
	uint32_t vector = offset / PCI_MSIX_ENTRY_SIZE;

	if (vector >= msix->nr_vectors || size < 4)
		return;
	store_le(&msix->vectors[vector].entry[offset % PCI_MSIX_ENTRY_SIZE / 4], size, value);
	flush(msix, (uint16_t)vector);
}

/*
 * KVM may deliver a message some time after it was sent, too late for the saved interrupt
 * controller. So each vector that is in use counts as pending: one too many does no harm.
 */
void msix_snapshot(struct msix *msix, struct state_io *io)
{
	uint64_t pending = msix->pending;

	if (state_value(io, 2, msix->nr_vectors) != msix->nr_vectors)
		state_fail(io, -ENOEXEC,
			   "it was taken on a host with another interrupt controller\n"
			   "restore it on a host like the one that took it");
	for (uint16_t i = 0; i < msix->nr_vectors; i++) {
		for (size_t word = ADDRESS_LOW; word <= CONTROL; word++)
			state_u32(io, &msix->vectors[i].entry[word]);
		pending |= msix->vectors[i].is_routed ? BIT(i) : 0;
	}
	state_u64(io, &pending);
	if (state_is_loaded(io)) {
		msix->pending = pending;
		msix_update(msix);
	}
}
