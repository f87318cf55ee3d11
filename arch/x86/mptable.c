// SPDX-License-Identifier: Apache-2.0
#include "arch/x86/mptable.h"

#include "arch/x86/layout.h"
#include "arch/x86/table.h"

#define SPEC_REVISION 4

#define POINTER_CHECKSUM 10
#define POINTER_SIZE	 16
#define HEADER_LENGTH	 4
#define HEADER_CHECKSUM	 7
#define HEADER_COUNT	 34
#define HEADER_SIZE	 44

#define ENTRY_PROCESSOR	      0
#define ENTRY_BUS	      1
#define ENTRY_IO_APIC	      2
#define ENTRY_IO_INTERRUPT    3
#define ENTRY_LOCAL_INTERRUPT 4

#define FLAG_ENABLED	    BIT(0)
#define FLAG_BOOT_PROCESSOR BIT(1)
#define CPU_FAMILY_6	    0x600
#define CPU_FPU_AND_APIC    (BIT(0) | BIT(9))
#define LAPIC_VERSION	    0x14
#define IOAPIC_VERSION	    0x11
#define ISA_BUS		    0
#define CASCADE_IRQ	    2
#define ALL_APICS	    0xff

#define INTERRUPT_INT	 0
#define INTERRUPT_NMI	 1
#define INTERRUPT_EXTINT 3

struct entries {
	struct table_writer *out;
	unsigned int count;
};

static void begin_entry(struct entries *entries, uint8_t type)
{
	table_put(entries->out, 1, type);
	entries->count++;
}

static void add_processor(struct entries *entries, unsigned int id)
{
	begin_entry(entries, ENTRY_PROCESSOR);
	table_put(entries->out, 1, id);
	table_put(entries->out, 1, LAPIC_VERSION);
	table_put(entries->out, 1, FLAG_ENABLED | (id == 0 ? FLAG_BOOT_PROCESSOR : 0));
	table_put(entries->out, 4, CPU_FAMILY_6);
	table_put(entries->out, 4, CPU_FPU_AND_APIC);
	table_put(entries->out, 8, 0);
}

static void add_interrupt(struct entries *entries, uint8_t entry, uint8_t kind, uint8_t irq,
			  uint8_t apic, uint8_t pin)
{
	/* The zeroes leave polarity and trigger to the bus. */
	const uint8_t fields[] = { kind, 0, 0, ISA_BUS, irq, apic, pin };

	begin_entry(entries, entry);
	table_put_bytes(entries->out, fields, sizeof(fields));
}

static unsigned int add_entries(struct table_writer *out, unsigned int nr_cpus)
{
	struct entries entries = { out };

	for (unsigned int id = 0; id < nr_cpus; id++)
		add_processor(&entries, id);

	begin_entry(&entries, ENTRY_BUS);
	table_put(out, 1, ISA_BUS);
	table_put_text(out, "ISA   ");

	begin_entry(&entries, ENTRY_IO_APIC);
	table_put(out, 1, IOAPIC_ID);
	table_put(out, 1, IOAPIC_VERSION);
	table_put(out, 1, FLAG_ENABLED);
	table_put(out, 4, IOAPIC_BASE);

	/* Linux leaves a pin alone unless it is listed, so all are ISA's here. */
	for (uint8_t irq = 0; irq < NR_IRQS; irq++) {
		if (irq != CASCADE_IRQ)
			add_interrupt(&entries, ENTRY_IO_INTERRUPT, INTERRUPT_INT, irq, IOAPIC_ID,
				      irq);
	}
	add_interrupt(&entries, ENTRY_LOCAL_INTERRUPT, INTERRUPT_EXTINT, 0, 0, 0);
	add_interrupt(&entries, ENTRY_LOCAL_INTERRUPT, INTERRUPT_NMI, 0, ALL_APICS, 1);
	return entries.count;
}

int mptable_build(unsigned int nr_cpus, void *area, size_t size, struct error *err)
{
	struct table_writer out = { area, size };
	const size_t header = POINTER_SIZE;

	table_put_text(&out, "_MP_");
	table_put(&out, 4, MPTABLE_BASE + header);
	table_put(&out, 1, POINTER_SIZE / 16);
	table_put(&out, 1, SPEC_REVISION);
	table_pad(&out, POINTER_SIZE);
	table_checksum(&out, 0, POINTER_CHECKSUM);

	table_put_text(&out, "PCMP");
	table_put(&out, 2, 0);
	table_put(&out, 1, SPEC_REVISION);
	table_put(&out, 1, 0);
	table_put_text(&out, "VMM     VMM         "); /* the OEM and the product */
	table_pad(&out, header + HEADER_COUNT + 2);
	table_put(&out, 4, LAPIC_BASE);
	table_pad(&out, header + HEADER_SIZE);

	table_patch(&out, header + HEADER_COUNT, 2, add_entries(&out, nr_cpus));
	table_patch(&out, header + HEADER_LENGTH, 2, out.size - header);
	table_checksum(&out, header, header + HEADER_CHECKSUM);
	if (out.overflow)
		return error_set(err, -ENOSPC, "the MP table does not fit in %zu bytes", size);
	return 0;
}
