// SPDX-License-Identifier: Apache-2.0
/* Field names and offsets are those of ACPI 6.5, section 5.2. */
#include "arch/x86/acpi.h"

#include <stdio.h>

#include "arch/x86/aml.h"
#include "arch/x86/layout.h"
#include "devices/cmos.h"
#include "devices/i8042.h"
#include "devices/serial.h"
#include "devices/virtio/transport.h"

#define OEM_ID "VMM   "

#define RSDP_CHECKSUM	       8
#define RSDP_EXTENDED_CHECKSUM 32
#define RSDP_SIZE	       36

#define HEADER_LENGTH	4
#define HEADER_CHECKSUM 9
#define TABLE_ALIGNMENT 16

#define FADT_CENTURY	       108
#define FADT_IAPC_BOOT_ARCH    109
#define FADT_FLAGS	       112
#define FADT_RESET_REG	       116
#define FADT_RESET_VALUE       128
#define FADT_MINOR_VERSION     131
#define FADT_X_DSDT	       140
#define FADT_SLEEP_CONTROL_REG 244
#define FADT_SLEEP_STATUS_REG  256
#define FADT_SIZE	       276

#define BOOT_VGA_NOT_PRESENT BIT(2)
#define FLAG_WBINVD	     BIT(0)
#define FLAG_PWR_BUTTON	     BIT(4) /* these two say that there is no fixed button */
#define FLAG_SLP_BUTTON	     BIT(5)
#define FLAG_RESET_REG_SUP   BIT(10)
#define FLAG_HW_REDUCED_ACPI BIT(20)

/* A button was pressed, or the generation has changed. */
#define NOTIFY_EVENT 0x80

#define SPACE_SYSTEM_IO 1
#define ACCESS_BYTE	1

#define MADT_PCAT_COMPAT    1
#define MADT_LOCAL_APIC	    0
#define MADT_IO_APIC	    1
#define MADT_LOCAL_APIC_NMI 4
#define LOCAL_APIC_ENABLED  1
#define ALL_PROCESSORS	    0xff

static size_t begin_table(struct table_writer *out, const char *signature, uint8_t revision)
{
	size_t start = align_up(out->size, TABLE_ALIGNMENT);

	table_pad(out, start);
	table_put_text(out, signature);
	table_put(out, 4, 0);
	table_put(out, 1, revision);
	table_put(out, 1, 0);
	table_put_text(out, OEM_ID "VMM     ");
	table_put(out, 4, 1); /* OEM revision */
	table_put_text(out, "VMM ");
	table_put(out, 4, 1); /* creator revision */
	return start;
}

/* Returns the table's address in the guest. */
static uint64_t end_table(struct table_writer *out, size_t start)
{
	table_patch(out, start + HEADER_LENGTH, 4, out->size - start);
	table_checksum(out, start, start + HEADER_CHECKSUM);
	return ACPI_BASE + start;
}

/* Open one of several devices of the kind @hid. */
static size_t begin_numbered(struct table_writer *out, char letter, uint8_t id, const char *hid)
{
	char name[5];
	size_t device;

	snprintf(name, sizeof(name), "%c%03X", letter, id);
	device = aml_device(out, name);
	aml_name(out, "_HID");
	aml_string(out, hid);
	aml_name(out, "_UID");
	aml_integer(out, id);
	return device;
}

static void add_virtio_mmio(struct table_writer *out, uint8_t index)
{
	size_t device = begin_numbered(out, 'V', index, "LNRO0005"), resources;

	aml_name(out, "_CRS");
	resources = aml_resources(out);
	aml_memory(out, VIRTIO_BASE + index * (uint32_t)VIRTIO_MMIO_SIZE, VIRTIO_MMIO_SIZE);
	aml_interrupt(out, virtio_mmio_irq(index));
	aml_end_resources(out, resources);
	aml_end(out, device);
}

static void add_pci(struct table_writer *out, uint8_t nr_functions)
{
	size_t device = begin_numbered(out, 'P', 0, "PNP0A03"), mark;

	aml_name(out, "_CRS");
	mark = aml_resources(out);
	aml_ports(out, PCI_CONFIG_PORT, PCI_PORTS_SIZE);
	aml_bridge_windows(out, PCI_WINDOW_BASE, PCI_WINDOW_SIZE);
	aml_end_resources(out, mark);

	aml_name(out, "_PRT");
	mark = aml_package(out, nr_functions);
	for (uint32_t i = 0; i < nr_functions; i++) {
		/* Any function of the slot, pin A, wired straight to this interrupt */
		const uint32_t route[] = { (i + 1) << 16 | UINT16_MAX, 0, 0,
					   VIRTIO_IRQ + i % NR_VIRTIO_IRQS };
		size_t entry = aml_package(out, ARRAY_SIZE(route));

		for (size_t field = 0; field < ARRAY_SIZE(route); field++)
			aml_integer(out, route[field]);
		aml_end(out, entry);
	}
	aml_end(out, mark);
	aml_end(out, device);
}

/* @irq is 0 for none. */
static void add_isa_device(struct table_writer *out, const char *name, const char *id,
			   uint16_t port, uint8_t nr_ports, uint32_t irq)
{
	size_t device = aml_device(out, name), resources;

	aml_name(out, "_HID");
	aml_eisa_id(out, id);
	aml_name(out, "_CRS");
	resources = aml_resources(out);
	aml_ports(out, port, nr_ports);
	if (irq)
		aml_interrupt(out, irq);
	aml_end_resources(out, resources);
	aml_end(out, device);
}

/*
 * A Generic Event Device (5.6.9), with the one interrupt that is to spare. The VMGenID's driver
 * sees for itself whether anything has changed, so only the button needs a flag.
 */
static void add_events(struct table_writer *out)
{
	size_t device = begin_numbered(out, 'G', 0, "ACPI0013"), mark, pressed;

	aml_name(out, "_CRS");
	mark = aml_resources(out);
	aml_interrupt(out, EVENT_IRQ);
	aml_end_resources(out, mark);
	aml_byte_at(out, "BTN_", "BTNR", BUTTON_FLAG);

	mark = aml_method(out, "_EVT", 1);
	aml_notify(out, "VGEN", NOTIFY_EVENT);
	pressed = aml_if(out, "BTN_");
	aml_store(out, "BTN_", 0);
	aml_notify(out, "PWRB", NOTIFY_EVENT);
	aml_end(out, pressed);
	aml_end(out, mark);
	aml_end(out, device);
}

static void add_power_button(struct table_writer *out)
{
	size_t device = aml_device(out, "PWRB");

	aml_name(out, "_HID");
	aml_eisa_id(out, "PNP0C0C");
	aml_end(out, device);
}

/* Microsoft's Virtual Machine Generation ID, which drivers know by its _CID. */
static void add_generation_id(struct table_writer *out)
{
	size_t device = aml_device(out, "VGEN"), address;

	aml_name(out, "_HID");
	aml_string(out, "VMMG0001");
	aml_name(out, "_CID");
	aml_string(out, "VM_Gen_Counter");
	aml_name(out, "ADDR");
	address = aml_package(out, 2);
	aml_integer(out, GENERATION_ID);
	aml_integer(out, 0);
	aml_end(out, address);
	aml_end(out, device);
}

static void add_keyboard(struct table_writer *out)
{
	size_t device = aml_device(out, "KBD_"), resources;

	aml_name(out, "_HID");
	aml_eisa_id(out, "PNP0303");
	aml_name(out, "_CRS");
	resources = aml_resources(out);
	aml_ports(out, I8042_DATA_PORT, 1);
	aml_ports(out, I8042_PORT, 1);
	aml_interrupt(out, KEYBOARD_IRQ);
	aml_end_resources(out, resources);
	aml_end(out, device);
}

static uint64_t add_dsdt(struct table_writer *out, const struct acpi_machine *machine)
{
	size_t start = begin_table(out, "DSDT", 2), mark;

	mark = aml_scope(out, "\\_SB_");
	for (unsigned int id = 0; id < machine->nr_cpus; id++)
		aml_end(out, begin_numbered(out, 'C', (uint8_t)id, "ACPI0007"));
	add_isa_device(out, "COM1", "PNP0501", SERIAL_PORT, SERIAL_SIZE, SERIAL_IRQ);
	add_isa_device(out, "RTC_", "PNP0B00", CMOS_PORT, CMOS_SIZE, 0);
	add_power_button(out);
	add_generation_id(out);
	add_events(out);
	if (machine->keyboard)
		add_keyboard(out);
	if (machine->nr_pci)
		add_pci(out, (uint8_t)machine->nr_pci);
	for (unsigned int i = 0; i < machine->nr_mmio; i++)
		add_virtio_mmio(out, (uint8_t)i);
	aml_end(out, mark);

	aml_name(out, "_S5_");
	mark = aml_package(out, 2);
	aml_integer(out, ACPI_SLEEP_OFF);
	aml_integer(out, 0);
	aml_end(out, mark);
	return end_table(out, start);
}

/* A Generic Address Structure for a port of one byte. */
static void patch_port(struct table_writer *out, size_t offset, uint16_t port)
{
	table_patch(out, offset, 1, SPACE_SYSTEM_IO);
	table_patch(out, offset + 1, 1, 8);
	table_patch(out, offset + 3, 1, ACCESS_BYTE);
	table_patch(out, offset + 4, 8, port);
}

static uint64_t add_fadt(struct table_writer *out, uint64_t dsdt)
{
	size_t start = begin_table(out, "FACP", 6);

	table_pad(out, start + FADT_SIZE);
	table_patch(out, start + FADT_CENTURY, 1, CMOS_CENTURY);
	table_patch(out, start + FADT_IAPC_BOOT_ARCH, 2, BOOT_VGA_NOT_PRESENT);
	table_patch(out, start + FADT_FLAGS, 4,
		    FLAG_WBINVD | FLAG_PWR_BUTTON | FLAG_SLP_BUTTON | FLAG_RESET_REG_SUP |
			    FLAG_HW_REDUCED_ACPI);
	patch_port(out, start + FADT_RESET_REG, I8042_PORT);
	table_patch(out, start + FADT_RESET_VALUE, 1, I8042_RESET);
	table_patch(out, start + FADT_MINOR_VERSION, 1, 5);
	table_patch(out, start + FADT_X_DSDT, 8, dsdt);
	patch_port(out, start + FADT_SLEEP_CONTROL_REG, ACPI_SLEEP_PORT);
	patch_port(out, start + FADT_SLEEP_STATUS_REG, ACPI_SLEEP_PORT);
	return end_table(out, start);
}

static void begin_madt_entry(struct table_writer *out, uint8_t type, uint8_t length)
{
	table_put(out, 1, type);
	table_put(out, 1, length);
}

static uint64_t add_madt(struct table_writer *out, const struct acpi_machine *machine)
{
	size_t start = begin_table(out, "APIC", 5);

	table_put(out, 4, LAPIC_BASE);
	table_put(out, 4, MADT_PCAT_COMPAT);
	for (unsigned int id = 0; id < machine->nr_cpus; id++) {
		begin_madt_entry(out, MADT_LOCAL_APIC, 8);
		table_put(out, 1, id); /* its _UID, then its APIC ID */
		table_put(out, 1, id);
		table_put(out, 4, LOCAL_APIC_ENABLED);
	}

	begin_madt_entry(out, MADT_IO_APIC, 12);
	table_put(out, 2, IOAPIC_ID);
	table_put(out, 4, IOAPIC_BASE);
	table_put(out, 4, 0); /* its first interrupt */

	begin_madt_entry(out, MADT_LOCAL_APIC_NMI, 6);
	table_put(out, 1, ALL_PROCESSORS);
	table_put(out, 2, 0); /* flags */
	table_put(out, 1, 1); /* LINT1 */
	return end_table(out, start);
}

static uint64_t add_xsdt(struct table_writer *out, const uint64_t *tables, size_t count)
{
	size_t start = begin_table(out, "XSDT", 1);

	table_put_bytes(out, tables, count * sizeof(*tables));
	return end_table(out, start);
}

static void write_rsdp(struct table_writer *out, uint64_t xsdt)
{
	table_put_text(out, "RSD PTR ");
	table_put(out, 1, 0);
	table_put_text(out, OEM_ID);
	table_put(out, 1, 2); /* revision */
	table_put(out, 4, 0); /* no RSDT */
	table_checksum(out, 0, RSDP_CHECKSUM);
	table_put(out, 4, RSDP_SIZE);
	table_put(out, 8, xsdt);
	table_pad(out, RSDP_SIZE);
	table_checksum(out, 0, RSDP_EXTENDED_CHECKSUM);
}

int acpi_build(const struct acpi_machine *machine, void *area, size_t size, struct error *err)
{
	struct table_writer out = { area, size }, rsdp = out;
	uint64_t tables[2];
	size_t count = 0;

	table_pad(&out, RSDP_SIZE);
	tables[count++] = add_fadt(&out, add_dsdt(&out, machine));
	tables[count++] = add_madt(&out, machine);
	write_rsdp(&rsdp, add_xsdt(&out, tables, count));
	if (out.overflow)
		return error_set(err, -ENOSPC, "the ACPI tables do not fit in %zu bytes", size);
	return 0;
}
