// SPDX-License-Identifier: Apache-2.0
#include "arch/arm64/devicetree.h"

#include <inttypes.h>
#include <libfdt.h>
#include <linux/input-event-codes.h>
#include <stdio.h>

#include "arch/arm64/layout.h"
#include "devices/pl031.h"
#include "devices/pl061.h"
#include "devices/serial.h"
#include "devices/virtio/transport.h"

#define GIC_SPI		     0
#define GIC_PPI		     1
#define IRQ_TYPE_EDGE_RISING 1
#define IRQ_TYPE_LEVEL_HIGH  4
#define GPIO_ACTIVE_HIGH     0
#define PCI_SPACE_MEMORY_32  0x02000000
#define PCI_SLOT_SHIFT	     11
#define APB_CLOCK_HZ	     24000000
#define MPIDR_AFFINITY	     UINT64_C(0xff00ffffff)

enum {
	PHANDLE_GIC = 1,
	PHANDLE_ITS,
	PHANDLE_CLOCK,
	PHANDLE_GPIO
};

/* Keeps libfdt's first error, so that the tree reads as a tree. */
struct writer {
	const struct devicetree *machine;
	void *fdt;
	int error;
};

static void check(struct writer *out, int result)
{
	if (result < 0 && !out->error)
		out->error = result;
}

static void begin(struct writer *out, const char *name)
{
	check(out, fdt_begin_node(out->fdt, name));
}

static void begin_at(struct writer *out, const char *name, uint64_t address)
{
	char full[64];

	snprintf(full, sizeof(full), "%s@%" PRIx64, name, address);
	begin(out, full);
}

static void end(struct writer *out)
{
	check(out, fdt_end_node(out->fdt));
}

static void put(struct writer *out, const char *name, const void *value, size_t size)
{
	check(out, fdt_property(out->fdt, name, value, (int)size));
}

/* @literal may be a list, separated by NULs. */
#define put_strings(out, name, literal) put(out, name, literal, sizeof(literal))

static void put_flag(struct writer *out, const char *name)
{
	put(out, name, "", 0);
}

static void put_u32(struct writer *out, const char *name, uint32_t value)
{
	check(out, fdt_property_u32(out->fdt, name, value));
}

static void put_u64(struct writer *out, const char *name, uint64_t value)
{
	check(out, fdt_property_u64(out->fdt, name, value));
}

static void put_array(struct writer *out, const char *name, const uint32_t *values, size_t count)
{
	void *cells = NULL;

	check(out, fdt_property_placeholder(out->fdt, name, (int)(4 * count), &cells));
	for (size_t i = 0; cells && i < count; i++)
		fdt32_st((fdt32_t *)cells + i, values[i]);
}

#define put_cells(out, name, ...) \
	put_array(out, name, (uint32_t[]){ __VA_ARGS__ }, ARRAY_SIZE(((uint32_t[]){ __VA_ARGS__ })))

static void put_reg(struct writer *out, uint64_t base, uint64_t size)
{
	fdt64_t reg[] = { cpu_to_fdt64(base), cpu_to_fdt64(size) };

	put(out, "reg", reg, sizeof(reg));
}

static void put_cell_counts(struct writer *out, uint32_t address_cells, uint32_t size_cells)
{
	put_u32(out, "#address-cells", address_cells);
	put_u32(out, "#size-cells", size_cells);
}

/* The three cells that name an interrupt. A GICv2 wants a PPI's CPUs too. */
static void encode_interrupt(const struct devicetree *machine, fdt32_t *cells, uint32_t intid)
{
	bool private = intid < FIRST_SPI;
	uint32_t cpus = private && !machine->gicv3 ? (1U << machine->nr_cpus) - 1 : 0;

	cells[0] = cpu_to_fdt32(private ? GIC_PPI : GIC_SPI);
	cells[1] = cpu_to_fdt32(intid - (private ? FIRST_PPI : FIRST_SPI));
	cells[2] = cpu_to_fdt32(cpus << 8 | IRQ_TYPE_LEVEL_HIGH);
}

static void put_interrupt(struct writer *out, uint32_t intid)
{
	fdt32_t cells[3];

	encode_interrupt(out->machine, cells, intid);
	put(out, "interrupts", cells, sizeof(cells));
}

static void add_chosen(struct writer *out)
{
	const struct devicetree *machine = out->machine;
	char console[32];

	snprintf(console, sizeof(console), "/serial@%x", SERIAL_BASE);
	begin(out, "chosen");
	put(out, "bootargs", machine->command_line, strlen(machine->command_line) + 1);
	put(out, "stdout-path", console, strlen(console) + 1);
	put_u64(out, "kaslr-seed", machine->seeds.kaslr);
	put(out, "rng-seed", machine->seeds.rng, sizeof(machine->seeds.rng));
	if (machine->initrd.size) {
		put_u64(out, "linux,initrd-start", machine->initrd.start);
		put_u64(out, "linux,initrd-end", machine->initrd.start + machine->initrd.size);
	}
	end(out);
}

static void add_memory(struct writer *out)
{
	begin_at(out, "memory", out->machine->ram.start);
	put_strings(out, "device_type", "memory");
	put_reg(out, out->machine->ram.start, out->machine->ram.size);
	end(out);
}

static void add_cpus(struct writer *out)
{
	begin(out, "cpus");
	put_cell_counts(out, 2, 0);
	for (unsigned int i = 0; i < out->machine->nr_cpus; i++) {
		uint64_t affinity = out->machine->mpidrs[i] & MPIDR_AFFINITY;

		begin_at(out, "cpu", affinity);
		put_strings(out, "device_type", "cpu");
		put_strings(out, "compatible", "arm,armv8");
		put_strings(out, "enable-method", "psci");
		put_u64(out, "reg", affinity);
		end(out);
	}
	end(out);

	begin(out, "psci");
	put_strings(out, "compatible", "arm,psci-1.0\0arm,psci-0.2");
	put_strings(out, "method", "hvc");
	end(out);
}

static void add_gic(struct writer *out)
{
	const struct devicetree *machine = out->machine;
	fdt64_t reg[] = {
		cpu_to_fdt64(GIC_DIST_BASE),
		cpu_to_fdt64(GIC_DIST_SIZE),
		cpu_to_fdt64(machine->gicv3 ? GIC_REDIST_BASE : GIC_CPU_BASE),
		cpu_to_fdt64(machine->gicv3 ? GIC_REDIST_SIZE * machine->nr_cpus : GIC_CPU_SIZE),
	};

	begin_at(out, "interrupt-controller", GIC_DIST_BASE);
	if (machine->gicv3)
		put_strings(out, "compatible", "arm,gic-v3");
	else
		put_strings(out, "compatible", "arm,cortex-a15-gic");
	put_u32(out, "phandle", PHANDLE_GIC);
	put_flag(out, "interrupt-controller");
	put_u32(out, "#interrupt-cells", 3);
	put_cell_counts(out, 2, 2);
	put_flag(out, "ranges");
	put(out, "reg", reg, sizeof(reg));
	if (machine->its) {
		begin_at(out, "msi-controller", GIC_ITS_BASE);
		put_strings(out, "compatible", "arm,gic-v3-its");
		put_u32(out, "phandle", PHANDLE_ITS);
		put_flag(out, "msi-controller");
		put_u32(out, "#msi-cells", 1);
		put_reg(out, GIC_ITS_BASE, GIC_ITS_SIZE);
		end(out);
	}
	end(out);
}

static void add_timer(struct writer *out)
{
	static const uint32_t intids[] = { SECURE_TIMER_INTID, PHYS_TIMER_INTID, VIRT_TIMER_INTID,
					   HYP_TIMER_INTID };
	fdt32_t cells[ARRAY_SIZE(intids)][3];

	for (size_t i = 0; i < ARRAY_SIZE(intids); i++)
		encode_interrupt(out->machine, cells[i], intids[i]);
	begin(out, "timer");
	put_strings(out, "compatible", "arm,armv8-timer");
	put(out, "interrupts", cells, sizeof(cells));
	put_flag(out, "always-on");
	end(out);
}

static void add_profiling(struct writer *out)
{
	if (out->machine->pmu) {
		begin(out, "pmu");
		put_strings(out, "compatible", "arm,armv8-pmuv3");
		put_interrupt(out, PMU_INTID);
		end(out);
	}
	if (out->machine->spe) {
		begin(out, "spe");
		put_strings(out, "compatible", "arm,statistical-profiling-extension-v1");
		put_interrupt(out, SPE_INTID);
		end(out);
	}
}

static void add_devices(struct writer *out)
{
	begin_at(out, "serial", SERIAL_BASE);
	put_strings(out, "compatible", "ns16550a");
	put_reg(out, SERIAL_BASE, SERIAL_SIZE);
	put_u32(out, "clock-frequency", SERIAL_CLOCK_HZ);
	put_interrupt(out, SERIAL_INTID);
	end(out);

	/* The AMBA bus probes no device that lacks a clock. */
	begin(out, "apb-pclk");
	put_strings(out, "compatible", "fixed-clock");
	put_u32(out, "phandle", PHANDLE_CLOCK);
	put_u32(out, "#clock-cells", 0);
	put_u32(out, "clock-frequency", APB_CLOCK_HZ);
	end(out);

	begin_at(out, "rtc", RTC_BASE);
	put_strings(out, "compatible", "arm,pl031\0arm,primecell");
	put_reg(out, RTC_BASE, PL031_SIZE);
	put_interrupt(out, RTC_INTID);
	put_u32(out, "clocks", PHANDLE_CLOCK);
	put_strings(out, "clock-names", "apb_pclk");
	end(out);
}

static void add_power_key(struct writer *out)
{
	begin_at(out, "gpio", GPIO_BASE);
	put_strings(out, "compatible", "arm,pl061\0arm,primecell");
	put_u32(out, "phandle", PHANDLE_GPIO);
	put_reg(out, GPIO_BASE, PL061_SIZE);
	put_interrupt(out, GPIO_INTID);
	put_flag(out, "gpio-controller");
	put_u32(out, "#gpio-cells", 2);
	put_u32(out, "clocks", PHANDLE_CLOCK);
	put_strings(out, "clock-names", "apb_pclk");
	end(out);

	begin(out, "gpio-keys");
	put_strings(out, "compatible", "gpio-keys");
	begin(out, "key-power");
	put_strings(out, "label", "Power");
	put_u32(out, "linux,code", KEY_POWER);
	put_cells(out, "gpios", PHANDLE_GPIO, PL061_KEY_LINE, GPIO_ACTIVE_HIGH);
	end(out);
	end(out);
}

static void add_generation_id(struct writer *out)
{
	uint64_t page = generation_page(out->machine->ram.size);

	begin(out, "reserved-memory");
	put_cell_counts(out, 2, 2);
	put_flag(out, "ranges");
	begin_at(out, "generation", page);
	put_reg(out, page, GENERATION_PAGE_SIZE);
	put_flag(out, "no-map");
	end(out);
	end(out);

	begin_at(out, "rng", page);
	put_strings(out, "compatible", "microsoft,vmgenid");
	put_reg(out, page, GENERATION_PAGE_SIZE);
	put_cells(out, "interrupts", GIC_SPI, GENERATION_INTID - FIRST_SPI, IRQ_TYPE_EDGE_RISING);
	end(out);
}

static void add_pci(struct writer *out)
{
	uint32_t map[PCI_SLOTS][10];

	/* From a slot and its pin A, to the GIC, which has two cells of address, and its SPI */
	for (uint32_t i = 0; i < out->machine->nr_pci; i++) {
		const uint32_t entry[] = { (i + 1) << PCI_SLOT_SHIFT,
					   0,
					   0,
					   1,
					   PHANDLE_GIC,
					   0,
					   0,
					   GIC_SPI,
					   VIRTIO_INTID - FIRST_SPI + i,
					   IRQ_TYPE_LEVEL_HIGH };

		memcpy(map[i], entry, sizeof(map[i]));
	}

	begin_at(out, "pcie", PCI_ECAM_BASE);
	put_strings(out, "compatible", "pci-host-ecam-generic");
	put_strings(out, "device_type", "pci");
	put_cell_counts(out, 3, 2);
	put_reg(out, PCI_ECAM_BASE, PCI_ECAM_SIZE);
	put_cells(out, "bus-range", 0, 0);
	put_cells(out, "ranges", PCI_SPACE_MEMORY_32, 0, PCI_WINDOW_BASE, 0, PCI_WINDOW_BASE, 0,
		  PCI_WINDOW_SIZE);
	put_flag(out, "dma-coherent");
	put_u32(out, "#interrupt-cells", 1);
	put_cells(out, "interrupt-map-mask", (PCI_SLOTS - 1) << PCI_SLOT_SHIFT, 0, 0, 7);
	put_array(out, "interrupt-map", map[0], out->machine->nr_pci * ARRAY_SIZE(map[0]));
	if (out->machine->its)
		put_cells(out, "msi-map", 0, PHANDLE_ITS, 0, UINT16_MAX + 1);
	end(out);
}

static void add_virtio_mmio(struct writer *out, uint32_t index)
{
	begin_at(out, "virtio", VIRTIO_BASE + index * VIRTIO_MMIO_SIZE);
	put_strings(out, "compatible", "virtio,mmio");
	put_reg(out, VIRTIO_BASE + index * VIRTIO_MMIO_SIZE, VIRTIO_MMIO_SIZE);
	put_cells(out, "interrupts", GIC_SPI, VIRTIO_INTID - FIRST_SPI + index,
		  IRQ_TYPE_EDGE_RISING);
	put_flag(out, "dma-coherent");
	end(out);
}

int devicetree_build(const struct devicetree *machine, void *blob, struct error *err)
{
	struct writer out = { .machine = machine, .fdt = blob };

	check(&out, fdt_create(blob, DEVICETREE_MAX_SIZE));
	check(&out, fdt_finish_reservemap(blob));
	begin(&out, "");
	put_strings(&out, "compatible", "linux,dummy-virt");
	put_strings(&out, "model", "vmm");
	put_cell_counts(&out, 2, 2);
	put_u32(&out, "interrupt-parent", PHANDLE_GIC);
	put_flag(&out, "dma-coherent");
	add_chosen(&out);
	add_memory(&out);
	add_cpus(&out);
	add_gic(&out);
	add_timer(&out);
	add_profiling(&out);
	add_devices(&out);
	add_power_key(&out);
	add_generation_id(&out);
	if (machine->nr_pci)
		add_pci(&out);
	for (uint32_t i = 0; i < machine->nr_mmio; i++)
		add_virtio_mmio(&out, i);
	end(&out);
	check(&out, fdt_finish(blob));

	if (out.error)
		return error_set(err, -EINVAL, "cannot build the device tree: %s",
				 fdt_strerror(out.error));
	return (int)fdt_totalsize(blob);
}
