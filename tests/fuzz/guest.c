// SPDX-License-Identifier: Apache-2.0
#include "guest.h"

#include <linux/virtio_mmio.h>
#include <linux/virtio_pci.h>

#include "devices/msix.h"
#include "devices/virtio/transport.h"
#include "guest_clock.h"
#include "guest_watch.h"
#include "scratch.h"

#define ECAM_BASE   0x10000000
#define SLOT_BASE   (ECAM_BASE + (1 << 15))
#define DEVICE_BASE 0x20000000 /* of the MMIO registers, or the BAR */
#define PCI_CONFIG  (2 * MSIX_SIZE)
#define PCI_NOTIFY  (3 * MSIX_SIZE)

#define MAX_BUFFERS    8
#define MAX_MESSAGES   12
#define MAX_IDLE_TURNS 1000
#define MAX_TURNS      2000

struct ring {
	uint64_t desc, avail;
	uint16_t size, next_desc, next_avail;
};

static struct guest {
	const struct guest_device *kind;
	struct fuzz_input *input;
	struct virtio_device *device;
	struct loop loop;
	struct bus bus;
	struct pci_bus pci;
	bool over_pci;
	struct ring rings[WATCH_MAX_QUEUES];
	uint64_t next_ring, next_buffer;
	unsigned int nr_messages, nr_turns;
} guest;

static void on_message(void *opaque, enum log_level level, const char *message)
{
	fuzz_require(++guest.nr_messages <= MAX_MESSAGES);
}

static int set_doorbell(void *opaque, uint64_t address, const uint32_t *match, int fd, bool on)
{
	return 0;
}

static void set_line(void *opaque, unsigned int number, bool level)
{
}

static void discard(void *opaque, struct guest_range range)
{
	fuzz_require(range.size && watch_is_ram(range));
}

static void store(uint64_t address, unsigned int size, uint64_t value)
{
	bus_access(&guest.bus, address, &value, size, true);
}

static void set_register(enum virtio_register reg, uint64_t value)
{
	static const struct {
		uint8_t mmio, pci, pci_size;
	} places[] = {
		[VIRTIO_REG_DRIVER_FEATURE_SELECT] = { VIRTIO_MMIO_DRIVER_FEATURES_SEL,
						       VIRTIO_PCI_COMMON_GFSELECT, 4 },
		[VIRTIO_REG_DRIVER_FEATURE] = { VIRTIO_MMIO_DRIVER_FEATURES, VIRTIO_PCI_COMMON_GF,
						4 },
		[VIRTIO_REG_STATUS] = { VIRTIO_MMIO_STATUS, VIRTIO_PCI_COMMON_STATUS, 1 },
		[VIRTIO_REG_QUEUE_SELECT] = { VIRTIO_MMIO_QUEUE_SEL, VIRTIO_PCI_COMMON_Q_SELECT,
					      2 },
		[VIRTIO_REG_QUEUE_SIZE] = { VIRTIO_MMIO_QUEUE_NUM, VIRTIO_PCI_COMMON_Q_SIZE, 2 },
		[VIRTIO_REG_QUEUE_ENABLE] = { VIRTIO_MMIO_QUEUE_READY, VIRTIO_PCI_COMMON_Q_ENABLE,
					      2 },
		[VIRTIO_REG_QUEUE_DESC_LOW] = { VIRTIO_MMIO_QUEUE_DESC_LOW,
						VIRTIO_PCI_COMMON_Q_DESCLO, 4 },
		[VIRTIO_REG_QUEUE_AVAIL_LOW] = { VIRTIO_MMIO_QUEUE_AVAIL_LOW,
						 VIRTIO_PCI_COMMON_Q_AVAILLO, 4 },
		[VIRTIO_REG_QUEUE_USED_LOW] = { VIRTIO_MMIO_QUEUE_USED_LOW,
						VIRTIO_PCI_COMMON_Q_USEDLO, 4 },
	};
	uint64_t address = DEVICE_BASE + (guest.over_pci ? places[reg].pci : places[reg].mmio);

	store(address, guest.over_pci ? places[reg].pci_size : 4, value);
	if (reg >= VIRTIO_REG_QUEUE_DESC_LOW)
		store(address + 4, 4, value >> 32);
}

static uint64_t take_address(void)
{
	static const uint64_t bases[] = { GUEST_LOW_RAM, GUEST_HIGH_RAM,
					  GUEST_HIGH_RAM + GUEST_REGION_SIZE, 0 };
	uint8_t how = fuzz_u8(guest.input);
	uint64_t offset = take_number(guest.input);

	return bases[how % ARRAY_SIZE(bases)] + (how & 0x80 ? -offset : offset);
}

static uint16_t take_queue(void)
{
	return fuzz_u8(guest.input) % guest.device->nr_queues;
}

static uint64_t place_ring(enum virtio_register reg, uint64_t size, bool astray)
{
	uint64_t address = astray ? take_address() : GUEST_LOW_RAM + guest.next_ring;

	guest.next_ring += align_up(size, VRING_DESC_ALIGN_SIZE);
	set_register(reg, address);
	return address;
}

/* Zeroes from the input give a driver that does all by the book. */
static void start_queue(uint16_t index)
{
	struct ring *ring = &guest.rings[index];
	uint8_t how = fuzz_u8(guest.input), quirk = how >> 4;
	uint16_t size = (uint16_t)min_u64(BIT((how & 15) ^ 4), guest.device->queue_size);

	*ring = (struct ring){ .size = size };
	set_register(VIRTIO_REG_QUEUE_SELECT, index);
	set_register(VIRTIO_REG_QUEUE_SIZE, quirk == 11 ? take_number(guest.input) : size);
	ring->desc = place_ring(VIRTIO_REG_QUEUE_DESC_LOW, 16U * size, quirk == 12);
	ring->avail = place_ring(VIRTIO_REG_QUEUE_AVAIL_LOW, 6 + 2U * size, quirk == 13);
	place_ring(VIRTIO_REG_QUEUE_USED_LOW, 6 + 8U * size, quirk == 14);
	set_register(VIRTIO_REG_QUEUE_ENABLE, quirk != 15);
	watch_write(ring->avail, &(uint32_t){ 0 }, sizeof(uint32_t));
}

static void start(void)
{
	uint64_t features = guest.device->features;

	for (unsigned int count = fuzz_u8(guest.input) % 4; count; count--)
		features ^= BIT(fuzz_u8(guest.input) % 64);
	set_register(VIRTIO_REG_STATUS, 0);
	for (unsigned int half = 0; half < 2; half++) {
		set_register(VIRTIO_REG_DRIVER_FEATURE_SELECT, half);
		set_register(VIRTIO_REG_DRIVER_FEATURE, features >> 32 * half);
	}
	set_register(VIRTIO_REG_STATUS, VIRTIO_CONFIG_S_FEATURES_OK);
	guest.next_ring = 0;
	for (uint16_t i = 0; i < guest.device->nr_queues; i++)
		start_queue(i);
	set_register(VIRTIO_REG_STATUS, VIRTIO_CONFIG_S_DRIVER_OK);
}

static void offer(uint16_t queue, uint16_t head, uint16_t times)
{
	struct ring *ring = &guest.rings[queue];

	for (uint64_t i = 0; i < min_u64(times, ring->size); i++)
		watch_write(ring->avail + 4 + 2U * ((ring->next_avail + i) % ring->size), &head,
			    sizeof(head));
	ring->next_avail += times;
	watch_write(ring->avail + 2, &ring->next_avail, sizeof(ring->next_avail));
	if (guest.over_pci)
		store(DEVICE_BASE + PCI_NOTIFY + 4U * queue, 2, queue);
	else
		store(DEVICE_BASE + VIRTIO_MMIO_QUEUE_NOTIFY, 4, queue);
}

/* Old buffers are reused, whether the device has given them back or not. */
static uint64_t allocate(uint64_t size)
{
	uint64_t offset = guest.next_buffer + size > GUEST_REGION_SIZE ? 0 : guest.next_buffer;

	guest.next_buffer = align_up(offset + size + 1, 16);
	return GUEST_HIGH_RAM + offset;
}

/* Describe @size bytes at @address with @count buffers. */
static void divide(struct vring_desc *descs, unsigned int count, uint64_t address, uint32_t size,
		   uint16_t flags)
{
	for (unsigned int i = 0; i < count; i++) {
		uint32_t length = i + 1 < count ? fuzz_u8(guest.input) % (size + 1) : size;

		descs[i] = (struct vring_desc){ address, length, flags };
		address += length;
		size -= length;
	}
}

static void spoil(struct vring_desc *desc)
{
	uint8_t fields = fuzz_u8(guest.input);

	if (fields & 1)
		desc->addr = take_address();
	if (fields & 2)
		desc->len = (uint32_t)take_number(guest.input);
	if (fields & 4)
		desc->flags = fuzz_u8(guest.input);
	if (fields & 8)
		desc->next = (uint16_t)take_number(guest.input);
}

/* Link @descs and write them to @table from @first on. Those in the mask @spoilt are spoilt. */
static void write_chain(uint64_t table, unsigned int table_size, unsigned int first,
			struct vring_desc *descs, unsigned int count, uint64_t spoilt)
{
	for (unsigned int i = 0; i < count; i++) {
		descs[i].flags |= i + 1 < count ? VRING_DESC_F_NEXT : 0;
		descs[i].next = (uint16_t)((first + i + 1) % table_size);
		if (spoilt & BIT(i))
			spoil(&descs[i]);
		watch_write(table + sizeof(*descs) * ((first + i) % table_size), &descs[i],
			    sizeof(*descs));
	}
}

#define SHAPE_OUT      GENMASK(1, 0) /* more buffers than one */
#define SHAPE_IN       GENMASK(3, 2)
#define SHAPE_INDIRECT BIT(4)
#define SHAPE_SPOILT   BIT(5)
#define SHAPE_REPEATED BIT(6)
#define SHAPE_RESIZED  BIT(7)

static unsigned int lay_out(struct vring_desc descs[MAX_BUFFERS], uint16_t queue, uint8_t shape)
{
	struct guest_request request = { 0 };
	unsigned int nr_out, nr_in;
	uint64_t out;

	if (guest.kind->compose)
		guest.kind->compose(&request, queue, guest.input);
	if (!guest.kind->compose || (shape & SHAPE_RESIZED)) {
		request.out_size = (uint32_t)take_number(guest.input);
		request.in_size = (uint32_t)take_number(guest.input);
	}
	request.out_size = (uint32_t)min_u64(request.out_size, GUEST_REGION_SIZE);
	request.in_size = (uint32_t)min_u64(request.in_size, GUEST_REGION_SIZE);
	nr_out = (unsigned int)FIELD_GET(SHAPE_OUT, shape) + !!request.out_size;
	nr_in = (unsigned int)FIELD_GET(SHAPE_IN, shape) + (request.in_size || !nr_out);

	out = allocate(request.out_size);
	watch_write(out, request.bytes, min_u64(request.out_size, sizeof(request.bytes)));
	divide(descs, nr_out, out, request.out_size, 0);
	divide(descs + nr_out, nr_in, allocate(request.in_size), request.in_size,
	       VRING_DESC_F_WRITE);
	return nr_out + nr_in;
}

static void submit(void)
{
	uint16_t queue = take_queue();
	uint8_t shape = fuzz_u8(guest.input);
	struct ring *ring = &guest.rings[queue];
	struct vring_desc descs[MAX_BUFFERS];
	unsigned int count = lay_out(descs, queue, shape);
	uint64_t spoilt = shape & SHAPE_SPOILT ? fuzz_u8(guest.input) : 0;
	uint16_t head = ring->next_desc;

	if (shape & SHAPE_INDIRECT) {
		uint32_t size = count * (uint32_t)sizeof(descs[0]);
		uint64_t table = allocate(size);

		write_chain(table, count, 0, descs, count, spoilt);
		descs[0] = (struct vring_desc){ table, size, VRING_DESC_F_INDIRECT };
		spoilt >>= count;
		count = 1;
	}
	write_chain(ring->desc, ring->size, head, descs, count, spoilt);
	ring->next_desc = (uint16_t)((head + count) % ring->size);
	offer(queue, head, shape & SHAPE_REPEATED ? (uint16_t)take_number(guest.input) : 1);
}

static void offer_any(void)
{
	uint16_t queue = take_queue(), head = (uint16_t)take_number(guest.input);

	offer(queue, head, (uint16_t)take_number(guest.input));
}

static void scribble(void)
{
	uint64_t address = take_address();
	uint8_t bytes[32];

	watch_write(address, bytes, take_bytes(guest.input, bytes, sizeof(bytes)));
}

static void access_register(void)
{
	const uint64_t bases[2][4] = {
		{ DEVICE_BASE, DEVICE_BASE, DEVICE_BASE, DEVICE_BASE + VIRTIO_MMIO_CONFIG },
		{ DEVICE_BASE, DEVICE_BASE + MSIX_SIZE, SLOT_BASE, DEVICE_BASE + PCI_CONFIG },
	};
	uint8_t how = fuzz_u8(guest.input);
	uint64_t address = bases[guest.over_pci][how % 4] + fuzz_u8(guest.input);
	uint64_t value = how & 0x10 ? take_number(guest.input) : 0;

	bus_access(&guest.bus, address, &value, 1U << ((how >> 2 & 3) ^ 2), how & 0x10);
}

static void act(void)
{
	if (guest.kind->act)
		guest.kind->act(guest.device, guest.input);
}

static void set_limit(void)
{
	struct virtio_traffic *traffic = &guest.device->traffic;
	uint8_t how = fuzz_u8(guest.input);
	struct rate rate = { 0 };
	struct error err;

	rate.size = take_number(guest.input);
	rate.refill_ns = take_number(guest.input) % INT64_MAX + 1;
	rate.burst = take_number(guest.input);
	fuzz_require(virtio_set_limit(guest.device, how & 1 ? &traffic->tx : &traffic->rx,
				      how & 2 ? LIMIT_OPS : LIMIT_BYTES, rate, &err) == 0);
}

static void pass_time(void)
{
	watch_begin_turn();
	guest_clock_run_next_timer();
}

/* A guest can keep its device busy for ever, as by aiming answers at its own rings. */
static bool has_done_enough(void)
{
	return guest.nr_turns >= MAX_TURNS || watch_has_seen_enough();
}

/* As loop_dispatch(), but the watch learns of each turn. */
static bool take_turn(void)
{
	struct epoll_event events[16];
	int count = epoll_wait(guest.loop.epoll_fd, events, ARRAY_SIZE(events), 0);

	for (int i = 0; i < count; i++) {
		const struct loop_source *source = events[i].data.ptr;

		watch_begin_turn();
		source->ready(source->opaque);
	}
	return count > 0;
}

static void run_loop(void)
{
	for (unsigned int idle = 0; !has_done_enough(); guest.nr_turns++) {
		uint64_t answers = watch_count_answers();

		if (!take_turn())
			break;
		idle = answers == watch_count_answers() ? idle + 1 : 0;
		fuzz_require(idle < MAX_IDLE_TURNS);
	}
}

static void attach(void)
{
	const struct bus_device ecam = { ECAM_BASE, PCI_ECAM_SIZE, &pci_ecam_ops, &guest.pci };
	const struct bus_device window = { DEVICE_BASE, MiB, &pci_window_ops, &guest.pci };
	struct error err;

	if (!guest.over_pci) {
		fuzz_require(virtio_attach_mmio(guest.device, &guest.bus, DEVICE_BASE, &err) >= 0);
		return;
	}
	pci_bus_init(&guest.pci, DEVICE_BASE);
	fuzz_require(!bus_add(&guest.bus, ecam, &err) && !bus_add(&guest.bus, window, &err));
	fuzz_require(
		!virtio_attach_pci(guest.device, &guest.pci, (struct irq_line){ set_line }, &err));
	store(SLOT_BASE + PCI_COMMAND, 2, PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER);
}

void guest_play(const struct guest_device *kind, struct fuzz_input *input)
{
	static void (*const steps[])(void) = {
		submit,	   submit,   submit, act,	act,	   access_register,
		offer_any, scribble, start,  set_limit, pass_time,
	};
	static const struct logger log = { on_message };
	const struct device_host host = { watch_begin(kind), &guest.loop, &log, set_doorbell,
					  .discard = discard };
	unsigned int nr_descriptors = count_descriptors();
	struct error err;

	guest = (struct guest){ kind, input, .over_pci = fuzz_u8(input) & 1 };
	guest_clock_reset();
	fuzz_require(loop_create(&guest.loop, &err) == 0);
	guest.device = kind->create(&host, input);
	if (guest.device) {
		fuzz_require(guest.device->nr_queues <= WATCH_MAX_QUEUES);
		attach();
		start();
	}
	while (guest.device && input->size && !has_done_enough()) {
		uint8_t step = fuzz_u8(input);

		steps[(step & 0x7f) % ARRAY_SIZE(steps)]();
		/* Otherwise the next step comes before the device has seen this one. */
		if (step < 0x80)
			run_loop();
	}
	virtio_destroy(guest.device);
	if (kind->finish)
		kind->finish();
	loop_destroy(&guest.loop);
	watch_end();
	fuzz_require(count_descriptors() == nr_descriptors);
}
