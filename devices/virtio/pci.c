// SPDX-License-Identifier: Apache-2.0
/* Virtio over PCI, with no legacy interface: section 4.1 of the specification. */
#include <linux/virtio_pci.h>

#include "devices/msix.h"
#include "devices/virtio/transport.h"

#define VIRTIO_VENDOR	   0x1af4
#define VIRTIO_DEVICE_BASE 0x1040

#define CLASS_STORAGE 0x018000
#define CLASS_NETWORK 0x020000
#define CLASS_OTHER   0x088000

/* The parts of the BAR */
#define PART_SIZE     MSIX_SIZE
#define NOTIFY_STRIDE 4
enum {
	PART_COMMON,
	PART_ISR,
	PART_CONFIG,
	PART_NOTIFY,
	PART_MSIX
};

#define ISR_QUEUE 1

_Static_assert(VIRTIO_MAX_QUEUES < MSIX_MAX_VECTORS, "a vector for each queue, and one more");

struct virtio_pci {
	struct virtio_transport transport;
	struct pci_function function;
	struct virtio_device *device;
	struct msix msix;
	struct irq_line line;
	uint8_t window;	    /* the capability that reaches the BAR through configuration space */
	uint32_t doorbells; /* the BAR that they are connected at, or 0 */

	uint8_t isr;
	uint16_t config_vector;
	uint16_t queue_vectors[VIRTIO_MAX_QUEUES];
};

static struct virtio_pci *from_function(struct pci_function *function)
{
	return container_of(function, struct virtio_pci, function);
}

static void set_isr(struct virtio_pci *pci, uint8_t isr)
{
	uint8_t *status = &pci->function.config[PCI_STATUS];
	bool pending = isr && !msix_is_enabled(&pci->msix);

	pci->isr = isr;
	*status =
		(uint8_t)((*status & ~PCI_STATUS_INTERRUPT) | (pending ? PCI_STATUS_INTERRUPT : 0));
	irq_line_set(&pci->line, pending && !(pci_config(&pci->function, PCI_COMMAND, 2) &
					      PCI_COMMAND_INTX_DISABLE));
}

static void interrupt(struct virtio_transport *transport, uint16_t queue)
{
	struct virtio_pci *pci = container_of(transport, struct virtio_pci, transport);
	bool config = queue == VIRTIO_CONFIG_CHANGE;

	if (config || !msix_is_enabled(&pci->msix))
		set_isr(pci, pci->isr | (config ? VIRTIO_PCI_ISR_CONFIG : ISR_QUEUE));
	if (msix_is_enabled(&pci->msix))
		msix_send(&pci->msix, config ? pci->config_vector : pci->queue_vectors[queue]);
}

static void reset(struct virtio_pci *pci)
{
	pci->config_vector = VIRTIO_MSI_NO_VECTOR;
	for (size_t i = 0; i < ARRAY_SIZE(pci->queue_vectors); i++)
		pci->queue_vectors[i] = VIRTIO_MSI_NO_VECTOR;
	set_isr(pci, 0);
}

static enum virtio_register register_at(uint32_t offset)
{
	static const enum virtio_register registers[] = {
		[VIRTIO_PCI_COMMON_DFSELECT] = VIRTIO_REG_DEVICE_FEATURE_SELECT,
		[VIRTIO_PCI_COMMON_DF] = VIRTIO_REG_DEVICE_FEATURE,
		[VIRTIO_PCI_COMMON_GFSELECT] = VIRTIO_REG_DRIVER_FEATURE_SELECT,
		[VIRTIO_PCI_COMMON_GF] = VIRTIO_REG_DRIVER_FEATURE,
		[VIRTIO_PCI_COMMON_STATUS] = VIRTIO_REG_STATUS,
		[VIRTIO_PCI_COMMON_CFGGENERATION] = VIRTIO_REG_GENERATION,
		[VIRTIO_PCI_COMMON_Q_SELECT] = VIRTIO_REG_QUEUE_SELECT,
		[VIRTIO_PCI_COMMON_Q_SIZE] = VIRTIO_REG_QUEUE_SIZE,
		[VIRTIO_PCI_COMMON_Q_ENABLE] = VIRTIO_REG_QUEUE_ENABLE,
		[VIRTIO_PCI_COMMON_Q_DESCLO] = VIRTIO_REG_QUEUE_DESC_LOW,
		[VIRTIO_PCI_COMMON_Q_DESCHI] = VIRTIO_REG_QUEUE_DESC_HIGH,
		[VIRTIO_PCI_COMMON_Q_AVAILLO] = VIRTIO_REG_QUEUE_AVAIL_LOW,
		[VIRTIO_PCI_COMMON_Q_AVAILHI] = VIRTIO_REG_QUEUE_AVAIL_HIGH,
		[VIRTIO_PCI_COMMON_Q_USEDLO] = VIRTIO_REG_QUEUE_USED_LOW,
		[VIRTIO_PCI_COMMON_Q_USEDHI] = VIRTIO_REG_QUEUE_USED_HIGH,
	};

	return offset < ARRAY_SIZE(registers) ? registers[offset] : VIRTIO_REG_NONE;
}

/* The vector register at @offset, if that is one. */
static uint16_t *vector_at(struct virtio_pci *pci, uint32_t offset)
{
	uint32_t queue = pci->device->state.queue_select;

	if (offset == VIRTIO_PCI_COMMON_Q_MSIX && queue < pci->device->nr_queues)
		return &pci->queue_vectors[queue];
	return offset == VIRTIO_PCI_COMMON_MSIX ? &pci->config_vector : NULL;
}

static uint32_t read_common(struct virtio_pci *pci, uint32_t offset)
{
	if (vector_at(pci, offset))
		return *vector_at(pci, offset);
	if (offset == VIRTIO_PCI_COMMON_NUMQ)
		return pci->device->nr_queues;
	if (offset == VIRTIO_PCI_COMMON_Q_NOFF)
		return pci->device->state.queue_select;
	return virtio_read(pci->device, register_at(offset));
}

static void write_common(struct virtio_pci *pci, uint32_t offset, uint32_t value)
{
	uint16_t *vector = vector_at(pci, offset);

	if (vector)
		*vector = value < pci->msix.nr_vectors ? (uint16_t)value : VIRTIO_MSI_NO_VECTOR;
	virtio_write(pci->device, register_at(offset), value);
	if (offset == VIRTIO_PCI_COMMON_STATUS && !(uint8_t)value)
		reset(pci);
}

static uint64_t read_bar(struct pci_function *function, uint32_t address, unsigned int size)
{
	struct virtio_pci *pci = from_function(function);
	uint32_t offset = address % PART_SIZE;
	uint8_t isr = pci->isr;

	switch (address / PART_SIZE) {
	case PART_COMMON:
		return read_common(pci, offset) |
		       (size == 8 ? (uint64_t)read_common(pci, offset + 4) << 32 : 0);
	case PART_ISR:
		set_isr(pci, 0);
		return isr;
	case PART_CONFIG:
		return virtio_read_config(pci->device, offset, size);
	case PART_MSIX:
		return msix_read(&pci->msix, offset, size);
	default:
		return 0;
	}
}

static void write_bar(struct pci_function *function, uint32_t address, unsigned int size,
		      uint64_t value)
{
	struct virtio_pci *pci = from_function(function);
	uint32_t offset = address % PART_SIZE;

	switch (address / PART_SIZE) {
	case PART_COMMON:
		write_common(pci, offset, (uint32_t)value);
		if (size == 8)
			write_common(pci, offset + 4, (uint32_t)(value >> 32));
		break;
	case PART_CONFIG:
		virtio_write_config(pci->device, offset, size, value);
		break;
	case PART_NOTIFY:
		virtio_notified(pci->device, offset / NOTIFY_STRIDE);
		break;
	case PART_MSIX:
		msix_write(&pci->msix, offset, size, value);
		break;
	default:
		break;
	}
}

/* If the guest makes BARs overlap this fails, and kicks take the slow way, through write_bar(). */
static void set_doorbells(struct virtio_pci *pci, bool on)
{
	const struct device_host *host = pci->device->host;
	uint64_t address = (uint64_t)pci->doorbells + PART_NOTIFY * PART_SIZE;

	for (uint16_t i = 0; pci->doorbells && i < pci->device->nr_queues; i++) {
		const struct virtq *queue = &pci->device->queues[i];

		if (!queue->is_synchronous)
			host->set_doorbell(host->opaque, address + i * NOTIFY_STRIDE, NULL,
					   queue->kick.fd, on);
	}
}

static void move_doorbells(struct virtio_pci *pci)
{
	if (pci->doorbells == pci->function.bar)
		return;
	set_doorbells(pci, false);
	pci->doorbells = pci->function.bar;
	set_doorbells(pci, true);
}

static void use_window(struct virtio_pci *pci, bool write)
{
	struct virtio_pci_cfg_cap window;
	uint32_t offset, size;

	memcpy(&window, pci->function.config + pci->window, sizeof(window));
	offset = window.cap.offset;
	size = window.cap.length;
	if (window.cap.bar || (size != 1 && size != 2 && size != 4) || offset % size)
		return;
	if (write)
		write_bar(&pci->function, offset, size, load_le(window.pci_cfg_data, size));
	else
		store_le(pci->function.config + pci->window + sizeof(window.cap), size,
			 read_bar(&pci->function, offset, size));
}

static void config_accessed(struct pci_function *function, uint32_t offset, bool written)
{
	struct virtio_pci *pci = from_function(function);

	if (offset == pci->window + sizeof(struct virtio_pci_cap))
		use_window(pci, written);
	if (!written)
		return;
	move_doorbells(pci);
	/* This is how Linux silences a device before kexec. */
	virtio_hold(pci->device, !(pci_config(function, PCI_COMMAND, 2) & PCI_COMMAND_MASTER));
	msix_update(&pci->msix);
	set_isr(pci, pci->isr);
}

/* Each is as long as the longest, whose last member is @extra. */
static uint8_t add_capability(struct virtio_pci *pci, uint8_t type, uint32_t part, size_t size,
			      uint32_t extra)
{
	const struct virtio_pci_notify_cap capability = {
		.cap = {
			.cap_vndr = PCI_CAP_ID_VNDR,
			.cap_len = sizeof(capability),
			.cfg_type = type,
			.offset = part * PART_SIZE,
			.length = (uint32_t)size,
		},
		.notify_off_multiplier = extra,
	};

	return pci_add_capability(&pci->function, &capability, sizeof(capability));
}

static void add_capabilities(struct virtio_pci *pci)
{
	const struct virtio_device *device = pci->device;
	uint8_t *writable;

	add_capability(pci, VIRTIO_PCI_CAP_COMMON_CFG, PART_COMMON,
		       sizeof(struct virtio_pci_common_cfg), 0);
	add_capability(pci, VIRTIO_PCI_CAP_ISR_CFG, PART_ISR, 1, 0);
	add_capability(pci, VIRTIO_PCI_CAP_NOTIFY_CFG, PART_NOTIFY,
		       device->nr_queues * NOTIFY_STRIDE, NOTIFY_STRIDE);
	if (device->config_size)
		add_capability(pci, VIRTIO_PCI_CAP_DEVICE_CFG, PART_CONFIG, device->config_size, 0);

	pci->window = add_capability(pci, VIRTIO_PCI_CAP_PCI_CFG, 0, 0, 0);
	writable = pci->function.writable + pci->window;
	writable[VIRTIO_PCI_CAP_BAR] = UINT8_MAX;
	memset(writable + VIRTIO_PCI_CAP_OFFSET, UINT8_MAX,
	       sizeof(struct virtio_pci_cfg_cap) - VIRTIO_PCI_CAP_OFFSET);
}

static void snapshot(struct virtio_transport *transport, struct state_io *io)
{
	struct virtio_pci *pci = container_of(transport, struct virtio_pci, transport);

	state_begin(io, "PCIF");
	pci_function_snapshot(&pci->function, io);
	msix_snapshot(&pci->msix, io);
	state_u8(io, &pci->isr);
	state_u16(io, &pci->config_vector);
	for (uint16_t i = 0; i < pci->device->nr_queues; i++)
		state_u16(io, &pci->queue_vectors[i]);
	if (state_is_loaded(io)) {
		move_doorbells(pci);
		set_isr(pci, pci->isr);
	}
	state_end(io);
}

static void destroy(struct virtio_transport *transport)
{
	struct virtio_pci *pci = container_of(transport, struct virtio_pci, transport);

	msix_destroy(&pci->msix);
	free(pci);
}

static struct virtio_pci *from_device(const struct virtio_device *device)
{
	return container_of(device->transport, struct virtio_pci, transport);
}

uint8_t virtio_pci_slot(const struct virtio_device *device)
{
	return from_device(device)->function.slot;
}

void virtio_detach_pci(struct virtio_device *device, struct pci_bus *bus)
{
	struct virtio_pci *pci = from_device(device);

	set_isr(pci, 0);
	set_doorbells(pci, false);
	pci->doorbells = 0;
	pci_bus_remove(bus, &pci->function);
}

void virtio_reattach_pci(struct virtio_device *device, struct pci_bus *bus, uint8_t slot,
			 struct irq_line line)
{
	from_device(device)->line = line;
	pci_bus_add(bus, &from_device(device)->function, slot);
}

int virtio_attach_pci(struct virtio_device *device, struct pci_bus *bus, struct irq_line line,
		      struct error *err)
{
	static const struct pci_ops ops = { read_bar, write_bar, config_accessed };
	struct pci_identity identity = { VIRTIO_VENDOR, (uint16_t)(VIRTIO_DEVICE_BASE + device->id),
					 CLASS_OTHER, 1 };
	struct virtio_pci *pci = calloc(1, sizeof(*pci));

	if (!pci)
		return error_no_memory(err);
	pci->transport = (struct virtio_transport){ interrupt, destroy, snapshot };
	pci->device = device;
	pci->line = line;
	device->transport = &pci->transport;

	if (device->id == VIRTIO_ID_BLOCK)
		identity.class = CLASS_STORAGE;
	else if (device->id == VIRTIO_ID_NET)
		identity.class = CLASS_NETWORK;
	pci_function_init(&pci->function, identity, &ops, &device->lock);
	add_capabilities(pci);
	pci_bus_add(bus, &pci->function, pci_bus_free_slot(bus));
	reset(pci);
	if (!device->host->add_msi)
		return 0;
	return msix_create(&pci->msix, device->host, &pci->function,
			   (uint16_t)(device->nr_queues + 1), PART_MSIX * PART_SIZE, err);
}
