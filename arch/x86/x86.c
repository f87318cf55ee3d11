// SPDX-License-Identifier: Apache-2.0
/* Builds the x86 machine in the order that KVM demands, and serves its exits. */
#include "arch/x86/x86.h"

#include "arch/x86/boot_info.h"
#include "base/units.h"

#define WARM_RESET    0x1234
#define MAX_SLOT_SIZE (8 * TiB) /* KVM takes slots of less than this */

const struct guest_range arch_spare_window = { SPARE_BASE, SPARE_SIZE };
const bool arch_has_smt = true;

const uint64_t arch_ioctls[] = {
	KVM_GET_MSRS,  KVM_SET_MSRS,	  KVM_PRE_FAULT_MEMORY, /* for PEBS */
	KVM_GET_LAPIC, KVM_NMI,		  KVM_GET_MP_STATE,	/* its model */
	KVM_GET_REGS,  KVM_GET_SREGS,	  KVM_TRANSLATE,	/* a failure's report */
	KVM_GET_XSAVE, KVM_KVMCLOCK_CTRL, /* vmm_get_register(), and a resume */
};
const size_t arch_nr_ioctls = ARRAY_SIZE(arch_ioctls);

static int refuse_spe(struct machine *machine, struct error *err)
{
	return error_set(err, -ENOTSUP,
			 "cannot give the guest SPE: it is Arm's, and this host is x86-64\n"
			 "use --pebs here, or try SPE in an emulator: tools/lab arm64-spe");
}

/*
 * Adding the interrupt controllers starts a grace period in the kernel, of a tick or two. A memory
 * slot that comes afterwards waits for it and hurries it along; otherwise closing the VM waits it
 * out, which takes longer. So they come first, the slots last, and the rest is done meanwhile.
 */
static int create_vm(struct machine *machine, struct error *err)
{
	int ret = kvm_vm_create(&machine->kvm, 0, err);

	ret = ret ?: kvm_call(machine->kvm.fd, KVM_SET_TSS_ADDR, (void *)KVM_TSS_BASE, err);
	return ret ?: kvm_call(machine->kvm.fd, KVM_CREATE_IRQCHIP, NULL, err);
}

static int create_memory(struct machine *machine, struct error *err)
{
	uint64_t addresses = BIT(cpuid_physical_bits(&machine->arch->supported));
	uint64_t most = min_u64(addresses - (HIGH_RAM_BASE - LOW_RAM_END), MAX_SLOT_SIZE);
	struct guest_range ram[GUEST_MEMORY_MAX_REGIONS];
	size_t nr_ranges = ram_layout(machine->config->memory, ram);

	if (machine->config->memory > most)
		return error_set(err, -EINVAL,
				 "this host cannot address %s of guest memory\n"
				 "use --memory %s or less",
				 size_text(machine->config->memory).text, size_text(most).text);
	machine->windows.limit = addresses;
	return machine_create_memory(machine, ram, nr_ranges, err);
}

static int create_vcpus(struct machine *machine, struct error *err)
{
	return machine_create_vcpus(machine, X86_MAX_VCPUS, err) ?: cpus_init(machine, err);
}

static void set_irq(void *opaque, unsigned int irq, bool level)
{
	kvm_set_irq_line(opaque, irq, level);
}

static struct irq_line irq_line(struct machine *machine, unsigned int irq)
{
	return (struct irq_line){ set_irq, &machine->kvm, irq };
}

/* The ISA interrupts go to the two PICs as well. */
static int add_pin_routes(struct kvm_routes *routes, struct error *err)
{
	int ret = 0;

	for (uint32_t irq = 0; ret == 0 && irq < KVM_IOAPIC_NUM_PINS; irq++) {
		ret = kvm_routes_add_pin(routes, irq, KVM_IRQCHIP_IOAPIC, irq, err);
		if (ret == 0 && irq < NR_ISA_IRQS)
			ret = kvm_routes_add_pin(routes, irq, irq / 8, irq % 8, err);
	}
	return ret;
}

static int attach_virtio(struct machine *machine, struct error *err)
{
	const struct bus_device ports = { PCI_CONFIG_PORT, PCI_PORTS_SIZE, &pci_port_ops,
					  &machine->pci };
	const struct virtio_layout layout = {
		.pci_window = { PCI_WINDOW_BASE, PCI_WINDOW_SIZE },
		.mmio_base = VIRTIO_BASE,
		.first_gsi = VIRTIO_IRQ,
		.nr_gsis = NR_VIRTIO_IRQS,
		.line = irq_line,
		.mmio_gsi = virtio_mmio_irq,
		.has_msi = true,
		.add_pin_routes = add_pin_routes,
	};
	int ret = machine_attach_virtio(machine, &layout, err);

	if (ret == 0 && machine_count_virtio(machine, VIRTIO_OVER_PCI))
		ret = bus_add(&machine->arch->ports, ports, err);
	return ret;
}

static int add_devices(struct machine *machine, struct error *err)
{
	struct arch_machine *arch = machine->arch;
	const struct bus_device devices[] = {
		{ SERIAL_PORT, SERIAL_SIZE, &serial_ops, &machine->console },
		{ CMOS_PORT, CMOS_SIZE, &cmos_ops, &arch->cmos },
		{ I8042_DATA_PORT, 1, &i8042_data_ops, &arch->i8042 },
		{ NMI_STATUS_PORT, 1, &nmi_status_ops },
		{ I8042_PORT, 1, &i8042_command_ops, &arch->i8042 },
		{ ACPI_SLEEP_PORT, 1, &acpi_sleep_ops, &arch->power },
	};
	int ret = 0;

	cmos_init(&arch->cmos);
	i8042_init(&arch->i8042, irq_line(machine, KEYBOARD_IRQ), &arch->power);
	machine->console.irq = irq_line(machine, SERIAL_IRQ);
	for (size_t i = 0; ret == 0 && i < ARRAY_SIZE(devices); i++)
		ret = bus_add(&arch->ports, devices[i], err);
	return ret;
}

static int build(struct machine *machine, struct error *err)
{
	const struct machine_step steps[] = {
		/* clang-format off */
		{ machine->config->spe, refuse_spe },
		{ true, create_vm },
		{ true, cpus_probe },
		{ machine->config->pebs, pebs_choose },
		{ true, pmu_choose },
		{ true, create_memory },
		{ true, pmu_configure },
		{ true, create_vcpus },
		{ machine->config->pebs, pebs_configure },
		{ true, add_devices },
		{ true, attach_virtio },
		{ machine_has_argument(machine->config, "acpi=off"), halt_watch },
		{ true, machine_map_memory },
		/* clang-format on */
	};

	return machine_run_steps(machine, steps, ARRAY_SIZE(steps), err);
}

int arch_probe(struct machine *machine, struct error *err)
{
	machine->arch = calloc(1, sizeof(*machine->arch));
	return machine->arch ? build(machine, err) : error_no_memory(err);
}

int arch_create(struct machine *machine, struct error *err)
{
	struct boot_files files = { 0 };
	int ret;

	machine->arch = calloc(1, sizeof(*machine->arch));
	if (!machine->arch)
		return error_no_memory(err);

	ret = boot_files_load(machine, &files, err);
	ret = ret ?: build(machine, err);
	ret = ret ?: boot_guest(machine, &files, err);
	boot_files_unload(&files);
	return ret;
}

void arch_destroy(struct machine *machine)
{
	if (!machine->arch)
		return;
	pebs_destroy(machine);
	free(machine->arch->msrs);
	free(machine->arch);
	machine->arch = NULL;
}

/* Linux leaves word for the BIOS of which kind of reset it wants. */
static enum exit_action reset(const struct machine *machine)
{
	const uint16_t warm = WARM_RESET;

	if (guest_memory_equals(&machine->memory, BIOS_RESET_FLAG, &warm, sizeof(warm)))
		return machine_warm_reboot(machine);
	return EXIT_REBOOT;
}

static enum exit_action triple_fault(const struct machine *machine, const struct kvm_vcpu *vcpu)
{
	if (machine_reboots_by_triple_fault(machine))
		return reset(machine);
	log_warning(machine->log,
		    "vCPU %u had a triple fault, so the guest has crashed\n"
		    "if it means to reboot that way, put reboot=t on its command line",
		    vcpu->id);
	return EXIT_PANIC;
}

/* A string instruction brings many accesses in one exit. */
static enum exit_action port_io(struct machine *machine, struct kvm_run *run)
{
	uint8_t *data = (uint8_t *)run + run->io.data_offset;

	for (uint32_t i = 0; i < run->io.count; i++, data += run->io.size)
		bus_access(&machine->arch->ports, run->io.port, data, run->io.size,
			   run->io.direction == KVM_EXIT_IO_OUT);

	switch (atomic_exchange(&machine->arch->power.request, PC_POWER_ON)) {
	case PC_POWER_OFF:
		return EXIT_POWEROFF;
	case PC_POWER_RESET:
		return reset(machine);
	default:
		return EXIT_RESUME;
	}
}

static int failure(const struct machine *machine, const struct kvm_vcpu *vcpu, struct error *err)
{
	const struct kvm_run *run = vcpu->run;

	if (run->exit_reason == KVM_EXIT_FAIL_ENTRY)
		error_format(err, "the CPU refuses its state, for reason %#llx",
			     run->fail_entry.hardware_entry_failure_reason);
	else if (run->exit_reason != KVM_EXIT_INTERNAL_ERROR)
		error_format(err, "KVM stopped it for reason %u", run->exit_reason);
	else if (run->internal.suberror != KVM_INTERNAL_ERROR_EMULATION)
		error_format(err, "KVM has met internal error %u", run->internal.suberror);
	else
		error_format(err, "KVM cannot emulate the guest's instruction\n"
				  "if the guest is sound, this KVM may lack hardware support: "
				  "try tools/lab x86");
	cpu_dump(machine, vcpu, err);
	return -EIO;
}

int arch_handle_exit(struct machine *machine, struct kvm_vcpu *vcpu, struct error *err)
{
	switch (vcpu->run->exit_reason) {
	case KVM_EXIT_IO:
		if (pebs_handle_port(machine, vcpu))
			return EXIT_RESUME;
		return (int)port_io(machine, vcpu->run);
	case KVM_EXIT_X86_RDMSR:
	case KVM_EXIT_X86_WRMSR:
		return pebs_handle_msr(machine, vcpu, err);
	case KVM_EXIT_SHUTDOWN:
		return (int)triple_fault(machine, vcpu);
	default:
		return failure(machine, vcpu, err);
	}
}

int arch_handle_kick(struct machine *machine, struct kvm_vcpu *vcpu, struct error *err)
{
	return halt_is_final(machine, vcpu) ? EXIT_POWEROFF : pebs_handle_kick(machine, vcpu, err);
}

/* There is no telling which of the two the guest has a driver and a listener for. */
void arch_request_shutdown(struct machine *machine)
{
	*(uint8_t *)guest_memory_writable(&machine->memory, BUTTON_FLAG, 1) = true;
	kvm_set_irq_line(&machine->kvm, EVENT_IRQ, true);
	kvm_set_irq_line(&machine->kvm, EVENT_IRQ, false);
	i8042_type_ctrl_alt_del(&machine->arch->i8042);
}

bool arch_read_counter(const struct machine *machine, const char *name, uint64_t *value)
{
	return i8042_read_counter(&machine->arch->i8042, name, value);
}
