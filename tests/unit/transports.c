// SPDX-License-Identifier: Apache-2.0
/* PCI, MSI-X and MMIO, in the corners that Linux does not visit. */
#include <linux/virtio_pci.h>
#include <sys/eventfd.h>

#include "devices/virtio/rng.h"
#include "devices/virtio/transport.h"
#include "driver.h"

#define WINDOW 0xc0000000
#define SLOT_1 0x8000
#define ISR    0x2000
#define TABLE  0x8000

static struct pci_bus pci;
static struct error err;
static uint64_t doorbell;
static int vector_fds[2], nr_vectors, nr_routings;
static struct msi_message routed;
static bool line;

static int set_doorbell(void *opaque, uint64_t address, const uint32_t *match, int fd, bool on)
{
	assert_int_equal(doorbell, on ? 0 : address);
	doorbell = on ? address : 0;
	return 0;
}

static int add_msi(void *opaque, int fd, struct error *unused)
{
	vector_fds[nr_vectors] = fd;
	return nr_vectors++;
}

static int set_msi(void *opaque, uint32_t number, struct msi_message message)
{
	routed = message;
	nr_routings++;
	return 0;
}

static void set_line(void *opaque, unsigned int number, bool level)
{
	line = level;
}

static struct driver *create(void **state)
{
	struct driver *driver = *state;

	doorbell = 0;
	nr_vectors = nr_routings = 0;
	driver->host.set_doorbell = set_doorbell;
	driver->host.add_msi = add_msi;
	driver->host.set_msi = set_msi;
	assert_int_equal(virtio_rng_create(&driver->device, &driver->host, &err), 0);
	return driver;
}

static uint64_t config(uint32_t offset, unsigned int size)
{
	return pci_ecam_ops.read(&pci, SLOT_1 + offset, size);
}

static void set_config(uint32_t offset, unsigned int size, uint32_t value)
{
	pci_ecam_ops.write(&pci, SLOT_1 + offset, size, value);
}

static struct driver *start_pci(void **state)
{
	struct driver *driver = create(state);

	pci_bus_init(&pci, WINDOW);
	assert_int_equal(
		virtio_attach_pci(driver->device, &pci, (struct irq_line){ set_line }, &err), 0);
	set_config(PCI_COMMAND, 2, PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER);
	driver_start(driver, 0);
	return driver;
}

/* With @type, one of virtio's own. */
static uint32_t find_capability(uint8_t id, uint8_t type)
{
	uint32_t at = (uint32_t)config(PCI_CAPABILITY_LIST, 1);

	while (at && (config(at, 1) != id || (type && config(at + 3, 1) != type)))
		at = (uint32_t)config(at + 1, 1);
	require(at);
	return at;
}

static eventfd_t sent(int vector)
{
	eventfd_t count = 0;

	eventfd_read(vector_fds[vector], &count);
	return count;
}

static void the_doorbell_follows_the_bar(void **state)
{
	start_pci(state);
	assert_int_equal(config(PCI_VENDOR_ID, 4), 0x10441af4);
	assert_int_equal(doorbell, WINDOW + 0x6000);
	set_config(PCI_BASE_ADDRESS_0, 4, UINT32_MAX);
	assert_int_equal(config(PCI_BASE_ADDRESS_0, 4), 0xffff0000);
	set_config(PCI_BASE_ADDRESS_0, 4, WINDOW + MiB);
	assert_int_equal(doorbell, WINDOW + MiB + 0x6000);
	assert_int_equal(pci_window_ops.read(&pci, MiB + VIRTIO_PCI_COMMON_NUMQ, 2), 1);
	assert_int_equal(pci_window_ops.read(&pci, VIRTIO_PCI_COMMON_NUMQ, 2), UINT64_MAX);
	set_config(PCI_COMMAND, 2, 0);
	assert_int_equal(doorbell, 0);
}

static void a_masked_vector_waits(void **state)
{
	struct driver *driver = start_pci(state);
	uint32_t flags = find_capability(PCI_CAP_ID_MSIX, 0) + PCI_MSIX_FLAGS;

	set_config(flags, 2, PCI_MSIX_FLAGS_ENABLE | PCI_MSIX_FLAGS_MASKALL);
	pci_window_ops.write(&pci, VIRTIO_PCI_COMMON_Q_MSIX, 2, 2);
	assert_int_equal(pci_window_ops.read(&pci, VIRTIO_PCI_COMMON_Q_MSIX, 2), 0xffff);
	pci_window_ops.write(&pci, VIRTIO_PCI_COMMON_Q_MSIX, 2, 1);
	pci_window_ops.write(&pci, TABLE + 16, 8, 0xfee01000);

	virtio_interrupt(driver->device, 0);
	assert_int_equal(pci_window_ops.read(&pci, TABLE + 0x1000, 8), 2);
	pci_window_ops.write(&pci, TABLE + 24, 8, 0x41); /* the data, and no mask */
	assert_int_equal(sent(1), 0);
	set_config(flags, 2, PCI_MSIX_FLAGS_ENABLE);
	assert_int_equal(sent(1), 1);
	assert_true(routed.address == 0xfee01000 && routed.data == 0x41 && routed.requester == 8);

	virtio_interrupt(driver->device, 0);
	assert_true(sent(1) == 1 && nr_routings == 1 && !line);
}

static void without_msix_the_line_stays_up_until_the_status_is_read(void **state)
{
	virtio_interrupt(start_pci(state)->device, 0);
	assert_true(line);
	set_config(PCI_COMMAND, 2, PCI_COMMAND_MEMORY | PCI_COMMAND_INTX_DISABLE);
	assert_true(!line && (config(PCI_STATUS, 2) & PCI_STATUS_INTERRUPT));
	set_config(PCI_COMMAND, 2, PCI_COMMAND_MEMORY);
	assert_true(line);
	assert_int_equal(pci_window_ops.read(&pci, ISR, 1), 1);
	assert_false(line);
}

static void configuration_space_reaches_the_bar(void **state)
{
	uint32_t window;

	start_pci(state);
	window = find_capability(PCI_CAP_ID_VNDR, VIRTIO_PCI_CAP_PCI_CFG);
	set_config(window + VIRTIO_PCI_CAP_OFFSET, 4, VIRTIO_PCI_COMMON_Q_SIZE);
	set_config(window + VIRTIO_PCI_CAP_LENGTH, 4, 2);
	pci_port_ops.write(&pci, 0, 4, BIT(31) | 1 << 11 | (window + 16));
	assert_int_equal(pci_port_ops.read(&pci, 4, 2), 64);
}

static void no_request_is_taken_without_bus_mastering(void **state)
{
	struct driver *driver = start_pci(state);
	struct vring_used_elem answer;

	set_config(PCI_COMMAND, 2, PCI_COMMAND_MEMORY);
	driver_submit(driver, 0, &(struct driver_buffer){ driver_alloc(driver, 8), 8, true }, 1);
	driver_run(driver, 0);
	assert_false(driver_poll(driver, 0, &answer));
	set_config(PCI_COMMAND, 2, PCI_COMMAND_MASTER);
	assert_int_equal(driver_wait(driver, 0).len, 8);
}

static void an_access_of_an_odd_size_reaches_nothing(void **state)
{
	start_pci(state);
	assert_int_equal(pci_window_ops.read(&pci, 0, 7), UINT64_MAX);
}

static void pound(struct driver *driver, const struct bus_ops *ops, void *target, uint64_t *seed,
		  uint64_t offset)
{
	const uint64_t values[] = { 0, 1, 8, 15, DRIVER_RAM, WINDOW, random_next(seed) };
	unsigned int size = 1U << random_below(seed, 4);

	ops->write(target, offset, size,
		   values[random_below(seed, ARRAY_SIZE(values))] & GENMASK(8 * size - 1, 0));
	ops->read(target, offset, size);
	if (random_below(seed, 50) == 0)
		driver_run(driver, 0);
	if (random_below(seed, 500) == 0)
		driver_start(driver, UINT64_MAX);
}

static void random_pci_accesses_leave_it_usable(void **state)
{
	struct driver *driver = start_pci(state);
	uint64_t seed = 7;

	for (int i = 0; i < 50000; i++) {
		set_config(PCI_BASE_ADDRESS_0, 4, WINDOW);
		set_config(PCI_COMMAND, 2, PCI_COMMAND_MEMORY);
		pound(driver, &pci_window_ops, &pci, &seed,
		      0x1000 * random_below(&seed, 17) + random_below(&seed, 64));
		pound(driver, &pci_ecam_ops, &pci, &seed,
		      SLOT_1 * random_below(&seed, 3) + random_below(&seed, 260));
		pound(driver, &pci_port_ops, &pci, &seed, random_below(&seed, PCI_PORTS_SIZE));
	}
	set_config(PCI_COMMAND, 2, PCI_COMMAND_MASTER);
	driver_start(driver, 0);
	driver_submit(driver, 0, &(struct driver_buffer){ driver_alloc(driver, 8), 8, true }, 1);
	assert_int_equal(driver_wait(driver, 0).len, 8);
}

static void random_mmio_accesses_leave_it_usable(void **state)
{
	struct driver *driver = create(state);
	struct bus bus = { 0 };
	int irq_fd = virtio_attach_mmio(driver->device, &bus, WINDOW, &err);
	uint64_t seed = 8;
	eventfd_t count;

	for (int i = 0; i < 100000; i++)
		pound(driver, bus.devices[0].ops, bus.devices[0].device, &seed,
		      2 * random_below(&seed, 0x90));
	driver_start(driver, 0);
	eventfd_read(irq_fd, &count);
	driver_submit(driver, 0, &(struct driver_buffer){ driver_alloc(driver, 8), 8, true }, 1);
	assert_int_equal(driver_wait(driver, 0).len, 8);
	assert_int_equal(eventfd_read(irq_fd, &count), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		driver_test(the_doorbell_follows_the_bar),
		driver_test(a_masked_vector_waits),
		driver_test(without_msix_the_line_stays_up_until_the_status_is_read),
		driver_test(configuration_space_reaches_the_bar),
		driver_test(no_request_is_taken_without_bus_mastering),
		driver_test(an_access_of_an_odd_size_reaches_nothing),
		driver_test(random_pci_accesses_leave_it_usable),
		driver_test(random_mmio_accesses_leave_it_usable),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
