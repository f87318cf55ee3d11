// SPDX-License-Identifier: Apache-2.0
/* Builds the arm64 machine in the order that KVM demands, and serves its exits. */
#include "arch/arm64/arm64.h"

#include <inttypes.h>

#include "arch/common/device_memory.h"
#include "base/units.h"
#include "kvm/host/kvm_spe.h"

#define MIN_IPA_BITS	 32
#define DEFAULT_IPA_BITS 40

const struct guest_range arch_spare_window = { SPARE_BASE, SPARE_SIZE };
const bool arch_has_smt = false;

const uint64_t arch_ioctls[] = { KVM_ARM_SPE_PIN, KVM_ARM_SPE_UNPIN, KVM_SET_VCPU_EVENTS,
				 KVM_GET_ONE_REG, KVM_GET_MP_STATE };
const size_t arch_nr_ioctls = ARRAY_SIZE(arch_ioctls);

/* Where the addresses that the guest may come to need end. */
static uint64_t wanted_limit(const struct machine_config *config)
{
	const struct guest_range last = machine_hotplug_range(config, RAM_BASE + config->memory);
	const uint64_t end = last.start + last.size;

	return config->has_windows ? max_u64(2 * end, BIT(DEFAULT_IPA_BITS)) : end;
}

/* The smallest address space that holds the memory, so that stage 2 has the fewest levels. */
static int create_vm(struct machine *machine, struct error *err)
{
	const struct guest_range ram = { RAM_BASE, machine->config->memory };
	unsigned int max_bits = kvm_capability(&machine->kvm, KVM_CAP_ARM_VM_IPA_SIZE);
	unsigned int bits = max_bits ? MIN_IPA_BITS : DEFAULT_IPA_BITS;
	int ret;

	while (BIT(bits) < wanted_limit(machine->config) && bits < max_bits)
		bits++;
	machine->windows.limit = BIT(bits);
	if (BIT(bits) < ram.start + ram.size)
		return error_set(err, -EINVAL,
				 "this host cannot address %s of guest memory\n"
				 "use --memory %s or less",
				 size_text(ram.size).text, size_text(BIT(bits) - ram.start).text);

	ret = kvm_vm_create(&machine->kvm, max_bits ? KVM_VM_TYPE_ARM_IPA_SIZE(bits) : 0, err);
	/* Otherwise KVM_RUN fails when the guest aims, say, a load of a pair at a device. */
	ret = ret ?: kvm_enable_capability(&machine->kvm, KVM_CAP_ARM_NISV_TO_USER, 0, err);
	ret = ret ?: machine_create_memory(machine, &ram, 1, err);
	return ret ?: machine_map_memory(machine, err);
}

static int add_devices(struct machine *machine, struct error *err)
{
	const struct bus_device serial = { SERIAL_BASE, SERIAL_SIZE, &serial_ops,
					   &machine->console };
	const struct bus_device rtc = { RTC_BASE, PL031_SIZE, &pl031_ops, &machine->arch->rtc };
	const struct bus_device gpio = { GPIO_BASE, PL061_SIZE, &pl061_ops, &machine->arch->gpio };
	int ret;

	machine->console.irq = gic_line(machine, SERIAL_INTID - FIRST_SPI);
	pl061_init(&machine->arch->gpio, gic_line(machine, GPIO_INTID - FIRST_SPI));
	pl031_init(&machine->arch->rtc, gic_line(machine, RTC_INTID - FIRST_SPI));
	ret = loop_add_timer(machine->host.loop, &machine->arch->rtc.timer, err);
	ret = ret ?: bus_add(&machine->mmio, serial, err);
	ret = ret ?: bus_add(&machine->mmio, rtc, err);
	return ret ?: bus_add(&machine->mmio, gpio, err);
}

static int attach_virtio(struct machine *machine, struct error *err)
{
	const struct virtio_layout layout = {
		.ecam = PCI_ECAM_BASE,
		.pci_window = { PCI_WINDOW_BASE, PCI_WINDOW_SIZE },
		.mmio_base = VIRTIO_BASE,
		.first_gsi = VIRTIO_INTID - FIRST_SPI,
		.nr_gsis = MACHINE_MAX_VIRTIO,
		.line = gic_line,
		.has_msi = machine->arch->its_fd >= 0,
		.add_pin_routes = gic_add_routes,
	};

	return machine_attach_virtio(machine, &layout, err);
}

static int create_vcpus(struct machine *machine, struct error *err)
{
	unsigned int max = machine->arch->gicv3 ? GICV3_MAX_VCPUS : GICV2_MAX_VCPUS;

	return machine_create_vcpus(machine, max, err) ?: cpus_init(machine, err);
}

static int build(struct machine *machine, struct error *err)
{
	bool pmu = machine->config->pmu, spe = machine->config->spe;
	const struct machine_step steps[] = {
		/* clang-format off */
		{ spe, spe_choose },
		{ pmu, pmu_choose },
		{ true, create_vm },
		{ true, gic_create },
		{ true, create_vcpus },
		{ pmu, pmu_configure },
		{ spe, spe_configure },
		{ true, gic_finish },
		{ pmu, pmu_finish },
		{ spe, spe_finish },
		{ true, add_devices },
		{ true, attach_virtio },
		/* clang-format on */
	};

	return machine_run_steps(machine, steps, ARRAY_SIZE(steps), err);
}

static int prepare(struct machine *machine, struct error *err)
{
	if (machine->config->pebs)
		return error_set(err, -ENOTSUP,
				 "cannot give the guest PEBS: only x86-64 has it\n"
				 "on arm64, use --spe");
	machine->arch = malloc(sizeof(*machine->arch));
	if (!machine->arch)
		return error_no_memory(err);
	*machine->arch = (struct arch_machine){ .gic_fd = -1, .its_fd = -1, .rtc.timer.fd = -1 };
	return 0;
}

int arch_probe(struct machine *machine, struct error *err)
{
	return prepare(machine, err) ?: build(machine, err);
}

int arch_create(struct machine *machine, struct error *err)
{
	struct boot_files files = { 0 };
	int ret = prepare(machine, err);

	ret = ret ?: boot_files_load(machine, &files, err);
	ret = ret ?: build(machine, err);
	ret = ret ?: boot_guest(machine, &files, err);
	file_unload(&files.kernel);
	file_unload(&files.initrd);
	return ret;
}

void arch_destroy(struct machine *machine)
{
	if (!machine->arch)
		return;
	close_fd(&machine->arch->rtc.timer.fd);
	close_fd(&machine->arch->its_fd);
	close_fd(&machine->arch->gic_fd);
	free(machine->arch->spe_buffers);
	free(machine->arch->registers);
	free(machine->arch);
	machine->arch = NULL;
}

static int system_event(const struct machine *machine, const struct kvm_run *run)
{
	switch (run->system_event.type) {
	case KVM_SYSTEM_EVENT_SHUTDOWN:
		return EXIT_POWEROFF;
	case KVM_SYSTEM_EVENT_RESET:
		if (run->system_event.data[0] & KVM_SYSTEM_EVENT_RESET_FLAG_PSCI_RESET2)
			return (int)machine_warm_reboot(machine);
		return EXIT_REBOOT;
	default:
		return EXIT_PANIC;
	}
}

/* An access outside RAM that cannot be emulated gets the abort that a bus would give it. */
static int inject_abort(const struct kvm_vcpu *vcpu, struct error *err)
{
	struct kvm_vcpu_events events = { .exception.ext_dabt_pending = 1 };

	return kvm_call(vcpu->fd, KVM_SET_VCPU_EVENTS, &events, err);
}

int arch_handle_exit(struct machine *machine, struct kvm_vcpu *vcpu, struct error *err)
{
	const struct kvm_run *run = vcpu->run;
	uint64_t pc;

	switch (run->exit_reason) {
	case KVM_EXIT_ARM_SPE_BUFFER:
		spe_handle_exit(machine, vcpu);
		return EXIT_RESUME;
	case KVM_EXIT_SYSTEM_EVENT:
		return system_event(machine, run);
	case KVM_EXIT_ARM_NISV:
		return inject_abort(vcpu, err);
	case KVM_EXIT_FAIL_ENTRY:
		if (run->fail_entry.hardware_entry_failure_reason &
		    KVM_EXIT_FAIL_ENTRY_CPU_UNSUPPORTED)
			return error_set(err, -ENXIO,
					 "it was moved to CPU %u, which lacks the guest's PMU\n"
					 "keep it on CPUs %s, or choose others with --affinity",
					 run->fail_entry.cpu,
					 cpu_list_text(&machine->affinity).text);
		/* fall through */
	default:
		cpu_get_register(vcpu, CORE_REG(regs.pc), &pc, err);
		return error_set(err, -EIO, "KVM stopped it for reason %u, at pc %#" PRIx64,
				 run->exit_reason, pc);
	}
}

int arch_handle_kick(struct machine *machine, struct kvm_vcpu *vcpu, struct error *err)
{
	return EXIT_RESUME;
}

void arch_request_shutdown(struct machine *machine)
{
	pl061_press_key(&machine->arch->gpio);
}

bool arch_read_counter(const struct machine *machine, const char *name, uint64_t *value)
{
	return pl031_read_counter(&machine->arch->rtc, name, value);
}
