// SPDX-License-Identifier: Apache-2.0
/*
 * PCI's configuration space, BARs and MSI-X, and the legacy devices.
 *
 * It checks that read-only bits stay, that interrupts are sent only when they are allowed, that
 * doorbells follow their BAR, and that the serial port neither loses nor invents input.
 */
#include <linux/serial_reg.h>
#include <sys/eventfd.h>

#include "devices/cmos.h"
#include "devices/i8042.h"
#include "devices/msix.h"
#include "devices/pl031.h"
#include "devices/pl061.h"
#include "devices/serial.h"
#include "devices/virtio/transport.h"
#include "scratch.h"
#include "values.h"

#define NR_DEVICES 2
#define NR_QUEUES  2
#define NR_VECTORS (NR_QUEUES + 1)
#define MSIX_TABLE (4 * MSIX_SIZE)

enum base {
	KEYBOARD = 0x60,
	I8042 = 0x64,
	CMOS = 0x70,
	SERIAL = 0x3f8,
	SLEEP = 0x600,
	RTC = 0x10000,
	GPIO = 0x11000,
	ECAM = 0x100000,
	WINDOW = 0x200000,
};

struct device {
	struct virtio_device virtio;
	struct pci_function *function;
	uint8_t config[12];
	uint8_t first_config[PCI_CFG_SPACE_SIZE];
	uint8_t msix; /* the offset of its capability, or 0 */
	bool line;
	uint64_t doorbells[NR_QUEUES];
};

static struct board {
	struct bus bus;
	struct pci_bus pci;
	struct device devices[NR_DEVICES];
	int msi_fds[NR_DEVICES * NR_VECTORS];
	struct msi_message routes[NR_DEVICES * NR_VECTORS];
	unsigned int nr_msis;

	struct serial serial;
	uint64_t nr_typed, nr_read;
	struct cmos cmos;
	struct pl031 rtc;
	struct pl061 gpio;
	struct pc_power power;
	struct i8042 i8042;
} board;

/* Its days and hours would make an input do something else when it is replayed. */
__typeof__(clock_gettime) __wrap_clock_gettime, __real_clock_gettime;

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
	if (clock != CLOCK_REALTIME)
		return __real_clock_gettime(clock, now);
	*now = (struct timespec){ .tv_sec = 1750000000 };
	return 0;
}

static uint64_t load(uint64_t address, unsigned int size)
{
	uint64_t value = 0;

	bus_access(&board.bus, address, &value, size, false);
	return value;
}

static int set_doorbell(void *opaque, uint64_t address, const uint32_t *match, int fd, bool on)
{
	for (int i = 0; i < NR_DEVICES * NR_QUEUES; i++) {
		struct device *device = &board.devices[i / NR_QUEUES];

		if (device->virtio.queues[i % NR_QUEUES].kick.fd != fd)
			continue;
		fuzz_require(device->doorbells[i % NR_QUEUES] == (on ? 0 : address));
		device->doorbells[i % NR_QUEUES] = on ? address : 0;
	}
	return 0;
}

static int add_msi(void *opaque, int fd, struct error *err)
{
	board.msi_fds[board.nr_msis] = fd;
	return (int)board.nr_msis++;
}

static int set_msi(void *opaque, uint32_t number, struct msi_message message)
{
	fuzz_require(number < board.nr_msis);
	fuzz_require(message.requester == (1 + number / NR_VECTORS) << 3);
	/* KVM refuses some messages. */
	if (message.data == UINT32_MAX)
		return -EINVAL;
	board.routes[number] = message;
	return 0;
}

static void set_line(void *line, unsigned int number, bool level)
{
	if (line)
		*(bool *)line = level;
}

static void ignore_output(void *opaque, const void *data, size_t size)
{
}

static void keep(struct virtio_device *device)
{
}

static void add_device(struct device *device, const struct device_host *host)
{
	static const struct virtio_ops ops = { .destroy = keep };
	struct error err;

	device->virtio = (struct virtio_device){
		.ops = &ops,
		.name = "device",
		.nr_queues = NR_QUEUES,
		.queue_size = 8,
		.config = device->config,
		.config_size = sizeof(device->config),
	};
	fuzz_require(virtio_init(&device->virtio, host, &err) == 0);
	fuzz_require(virtio_attach_pci(&device->virtio, &board.pci,
				       (struct irq_line){ set_line, &device->line }, &err) == 0);
	device->function = board.pci.slots[board.pci.nr_slots - 1];
	memcpy(device->first_config, device->function->config, PCI_CFG_SPACE_SIZE);
	device->msix = device->first_config[PCI_CAPABILITY_LIST];
	while (device->msix && device->first_config[device->msix] != PCI_CAP_ID_MSIX)
		device->msix = device->first_config[device->msix + PCI_CAP_LIST_NEXT];
}

static void build(const struct device_host *host)
{
	const struct bus_device devices[] = {
		{ KEYBOARD, 1, &i8042_data_ops, &board.i8042 },
		{ I8042, 1, &i8042_command_ops, &board.i8042 },
		{ CMOS, CMOS_SIZE, &cmos_ops, &board.cmos },
		{ SERIAL, SERIAL_SIZE, &serial_ops, &board.serial },
		{ SLEEP, 1, &acpi_sleep_ops, &board.power },
		{ PCI_CONFIG_PORT, PCI_PORTS_SIZE, &pci_port_ops, &board.pci },
		{ RTC, PL031_SIZE, &pl031_ops, &board.rtc },
		{ GPIO, PL061_SIZE, &pl061_ops, &board.gpio },
		{ ECAM, PCI_ECAM_SIZE, &pci_ecam_ops, &board.pci },
		{ WINDOW, MiB, &pci_window_ops, &board.pci },
	};
	struct error err;

	memset(&board, 0, sizeof(board));
	for (size_t i = 0; i < ARRAY_SIZE(devices); i++)
		fuzz_require(bus_add(&board.bus, devices[i], &err) == 0);
	pci_bus_init(&board.pci, WINDOW);
	for (int i = 0; i < NR_DEVICES; i++)
		add_device(&board.devices[i], host);
	serial_init(&board.serial, (struct serial_sink){ ignore_output });
	board.serial.irq.set = set_line;
	cmos_init(&board.cmos);
	pl031_init(&board.rtc, (struct irq_line){ set_line });
	pl061_init(&board.gpio, (struct irq_line){ set_line });
	i8042_init(&board.i8042, (struct irq_line){ set_line }, &board.power);
}

static uint64_t take_address(struct fuzz_input *input)
{
	static const uint64_t ports[] = { I8042, CMOS, SERIAL, SLEEP, PCI_CONFIG_PORT, KEYBOARD };
	uint8_t how = fuzz_u8(input), low = fuzz_u8(input);
	uint64_t slot = how >> 2 & 3;

	switch (how % 4) {
	case 0:
		return ECAM + ((slot ^ 1) << 15) + (how >= 0xf0 ? fuzz_u16(input) : low);
	case 1:
		return WINDOW + slot * PCI_BAR_SIZE + (how >> 4 & 7U) * MSIX_SIZE +
		       (how & 0x80 ? MSIX_SIZE / 2 : 0) + low;
	case 2:
		return ports[how / 4 % ARRAY_SIZE(ports)] + low % 8;
	default:
		return (how & 4 ? GPIO : RTC) + (how >> 4) * 256U + low;
	}
}

static void access_bus(struct fuzz_input *input, unsigned int size, bool is_write)
{
	const struct serial_state *uart = &board.serial.state;
	uint64_t address = take_address(input), value = is_write ? take_number(input) : 0;
	bool takes_input = address == SERIAL + UART_RX && !is_write &&
			   !(uart->lcr & UART_LCR_DLAB) && !(uart->mcr & UART_MCR_LOOP) &&
			   (load(SERIAL + UART_LSR, 1) & UART_LSR_DR);

	bus_access(&board.bus, address, &value, size, is_write);
	if (takes_input)
		fuzz_require(value == board.nr_read++ % 251);
}

static void type(size_t size)
{
	static uint8_t text[2 * SERIAL_QUEUE_SIZE];

	for (size_t i = 0; !text[sizeof(text) - 1] && i < sizeof(text); i++)
		text[i] = (uint8_t)(i % 251);
	board.nr_typed += serial_receive(&board.serial, text + board.nr_typed % 251,
					 min_u64(size, SERIAL_QUEUE_SIZE + 1));
}

/* Left to chance, few inputs would find this register. */
static void control_msix(const struct device *device, uint64_t flags)
{
	uint64_t address = ECAM + ((uint64_t)device->function->slot << 15) + device->msix;

	bus_access(&board.bus, address + PCI_MSIX_FLAGS, &flags, 2, true);
}

static void press_keys(void)
{
	pl061_press_key(&board.gpio);
	i8042_type_ctrl_alt_del(&board.i8042);
}

static void interrupt(struct device *device, uint16_t source)
{
	pthread_mutex_lock(&device->virtio.lock);
	device->virtio.transport->interrupt(device->virtio.transport,
					    source < NR_QUEUES ? source : VIRTIO_CONFIG_CHANGE);
	pthread_mutex_unlock(&device->virtio.lock);
}

static uint32_t msix_flags(const struct device *device)
{
	return device->msix ? pci_config(device->function, device->msix + PCI_MSIX_FLAGS, 2) : 0;
}

/* An MSI that has just been sent was allowed, and is the one that the guest has asked for. */
static void check_vector(const struct device *device, unsigned int vector, unsigned int number)
{
	struct pci_function *function = device->function;
	uint32_t entry = MSIX_TABLE + vector * PCI_MSIX_ENTRY_SIZE;
	uint64_t rest = function->ops->read_bar(function, entry + PCI_MSIX_ENTRY_DATA, 8);

	fuzz_require((msix_flags(device) & ~(uint32_t)PCI_MSIX_FLAGS_QSIZE) ==
		     PCI_MSIX_FLAGS_ENABLE);
	fuzz_require(!(rest >> 32 & PCI_MSIX_ENTRY_CTRL_MASKBIT));
	fuzz_require(board.routes[number].data == (uint32_t)rest);
	fuzz_require(board.routes[number].address == function->ops->read_bar(function, entry, 8));
}

/* In the place of a system call for each vector, after each step */
static uint64_t sent_msis;
__typeof__(event_signal) __wrap_event_signal;

void __wrap_event_signal(int event)
{
	for (unsigned int i = 0; i < board.nr_msis; i++)
		sent_msis |= board.msi_fds[i] == event ? BIT(i) : 0;
}

static void check_step(void)
{
	for (; sent_msis; sent_msis &= sent_msis - 1) {
		unsigned int number = (unsigned int)__builtin_ctzll(sent_msis);

		check_vector(&board.devices[number / NR_VECTORS], number % NR_VECTORS, number);
	}
	for (const struct device *device = board.devices; device < board.devices + NR_DEVICES;
	     device++) {
		uint32_t command = pci_config(device->function, PCI_COMMAND, 2);
		uint32_t bar = pci_config(device->function, PCI_BASE_ADDRESS_0, 4);

		fuzz_require(!device->line || (!(command & PCI_COMMAND_INTX_DISABLE) &&
					       !(msix_flags(device) & PCI_MSIX_FLAGS_ENABLE)));
		fuzz_require(align_down(device->doorbells[0], PCI_BAR_SIZE) ==
			     (command & PCI_COMMAND_MEMORY ? bar : 0));
	}
	fuzz_require(board.serial.state.count == board.nr_typed - board.nr_read);
	fuzz_require(board.i8042.state.count <= sizeof(board.i8042.state.output));
}

static void check_read_only(const struct device *device)
{
	const struct pci_function *function = device->function;

	for (uint32_t at = 0; at < PCI_CFG_SPACE_SIZE; at += 8) {
		uint64_t changed =
			load_le(function->config + at, 8) ^ load_le(device->first_config + at, 8);
		uint64_t status = at ? 0 : (uint64_t)PCI_STATUS_INTERRUPT << 8 * PCI_STATUS;

		fuzz_require(!(changed & ~load_le(function->writable + at, 8) & ~status));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const unsigned int sizes[] = { 4, 1, 2, 8, 4, 1, 2, 3 };
	static const struct guest_memory no_memory;
	static const struct logger no_log;
	static struct loop no_loop = { .epoll_fd = -1 };
	struct fuzz_input input = { data, size };
	const struct device_host host = {
		&no_memory, &no_loop, &no_log, set_doorbell, fuzz_bool(&input) ? NULL : add_msi,
		set_msi,
	};
	unsigned int nr_descriptors = count_descriptors();

	build(&host);
	while (input.size) {
		uint8_t step = fuzz_u8(&input);

		if (step < 0xd0)
			access_bus(&input, fuzz_pick(&input, sizes), step < 0xa0);
		else if (step < 0xe0)
			control_msix(&board.devices[step % NR_DEVICES], (step & 6U) << 13);
		else if (step < 0xf8)
			interrupt(&board.devices[step % NR_DEVICES],
				  step / NR_DEVICES % NR_VECTORS);
		else if (step < 0xfc)
			press_keys();
		else
			type(take_number(&input));
		check_step();
	}
	for (int i = 0; i < NR_DEVICES; i++) {
		check_read_only(&board.devices[i]);
		virtio_destroy(&board.devices[i].virtio);
	}
	fuzz_require(count_descriptors() == nr_descriptors);
	return 0;
}
