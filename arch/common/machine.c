// SPDX-License-Identifier: Apache-2.0
#include "arch/common/machine.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <time.h>

#include "arch/common/cmdline.h"
#include "arch/common/device_memory.h"
#include "arch/common/virtio.h"
#include "base/loop.h"
#include "base/memory_image.h"
#include "base/units.h"
#include "kvm/dirty_log.h"
#include "pin/huge.h"

#define MAX_INITRD_SIZE (2 * GiB)

static int create_regions(struct machine *machine, const struct guest_range *layout,
			  size_t nr_ranges, struct error *err)
{
	const struct machine_config *config = machine->config;
	const struct guest_range *last = &layout[nr_ranges - 1];
	struct guest_range all[GUEST_MEMORY_MAX_REGIONS];
	int ret;

	memcpy(all, layout, nr_ranges * sizeof(*all));
	all[nr_ranges] = machine_hotplug_range(config, last->start + last->size);
	ret = guest_memory_create(&machine->memory, all, nr_ranges + !!config->hotplug_size,
				  config->backing, err);
	if (ret == 0 && config->hotplug_size)
		machine->memory.regions[nr_ranges].slot_size = config->hotplug_slot_size;
	return ret;
}

int machine_run_steps(struct machine *machine, const struct machine_step *steps, size_t count,
		      struct error *err)
{
	int ret = 0;

	for (size_t i = 0; ret == 0 && i < count; i++)
		ret = steps[i].wanted ? steps[i].run(machine, err) : 0;
	return ret;
}

static int fill_memory(struct machine *machine, struct error *err)
{
	if (machine->serve_memory)
		return machine->serve_memory(machine->serve_opaque, &machine->memory, err);
	if (!machine->image)
		return 0;
	return machine->copy_image ? memory_image_read(machine->image, &machine->memory, err) :
				     memory_image_map(machine->image, &machine->memory, err);
}

/* A checkpoint starts as zeroes, so it lacks all that a snapshot has brought. */
static void mark_restored(const struct machine *machine)
{
	const struct guest_memory *memory = &machine->memory;

	if (machine->image)
		memory_image_mark_written(machine->image, memory);
	for (size_t i = 0; memory->is_served && i < memory->nr_regions; i++)
		guest_memory_writable(memory, memory->regions[i].gpa, memory->regions[i].size);
}

static int log_writes(struct machine *machine, struct error *err)
{
	const struct machine_config *config = machine->config;
	int ret =
		dirty_log_create(&machine->kvm, &machine->memory,
				 config->rewind ? (unsigned int)config->cpus : 0, config->spe, err);

	if (ret == 0)
		ret = dirty_log_start(machine->kvm.dirty_log, err);
	if (ret == 0 && config->rewind)
		mark_restored(machine);
	return ret;
}

int machine_create_memory(struct machine *machine, const struct guest_range *layout,
			  size_t nr_ranges, struct error *err)
{
	const struct machine_config *config = machine->config;
	int ret = create_regions(machine, layout, nr_ranges, err);

	/* Before KVM or a pin has seen the pages that this replaces */
	if (ret == 0)
		ret = fill_memory(machine, err);
	if (ret == 0 && (config->rewind || config->track_dirty))
		ret = log_writes(machine, err);
	return ret;
}

int machine_check_capabilities(const struct machine *machine, struct error *err)
{
	cpu_template_for_each (change, &machine->config->cpu_template) {
		if (change->kind == CPU_CAPABILITY &&
		    !kvm_capability(&machine->kvm, (unsigned int)change->id))
			return error_set(err, -ENOTSUP,
					 "the CPU template needs KVM's capability %" PRIu64
					 ", and this host lacks it\n" CPU_TEMPLATE_CURE,
					 change->id);
	}
	return 0;
}

int machine_map_memory(struct machine *machine, struct error *err)
{
	/* A dirty log has made its own slots. */
	return machine->kvm.dirty_log ? 0 : kvm_map_memory(&machine->kvm, &machine->memory, err);
}

int machine_create_vcpus(struct machine *machine, unsigned int max, struct error *err)
{
	uint64_t count = machine->config->cpus;
	uint64_t limit = min_u64(max, kvm_capability(&machine->kvm, KVM_CAP_MAX_VCPUS));

	if (count > limit)
		return error_set(err, -EINVAL,
				 "cannot create %" PRIu64 " vCPUs on this host\n"
				 "use --cpus %" PRIu64 " or fewer",
				 count, limit);
	machine->vcpus = calloc(count, sizeof(*machine->vcpus));
	if (!machine->vcpus)
		return error_no_memory(err);
	for (unsigned int id = 0; id < count; id++) {
		int ret = kvm_vcpu_create(&machine->vcpus[id], &machine->kvm, id, err);

		if (ret == 0 && machine->kvm.dirty_log)
			ret = dirty_log_add_vcpu(machine->kvm.dirty_log, &machine->vcpus[id], err);
		if (ret < 0)
			return error_wrap(err, ret, "cannot create vCPU %u", id);
	}
	return 0;
}

int machine_create_pins(struct machine *machine, unsigned int nr_windows,
			struct pin_backend backend, struct pin_hardware hardware, struct error *err)
{
	struct pin_budget budget = pin_budget_of_process(machine->config->pin.limit);
	struct pin_pool_config config = {
		.policy = machine->config->pin,
		.memlock = budget.memlock,
		.memlock_max = budget.memlock_max,
		.nr_windows = nr_windows,
		.page_shift = guest_memory_page_shift(&machine->memory),
		.memory = &machine->memory,
		.log = machine->log,
		.backend = backend,
		.kernel_counts = machine->config->pin.mode != PIN_OFF,
		.has_huge_pages = pin_host_has_huge_pages(&machine->memory),
		.hardware = hardware,
		.timer = machine->pin_timer,
		.observer = machine->pin_observer,
	};
	int ret = host_budget_open(&machine->host_budget, machine->config->host_pin_budget,
				   machine->log, err);

	config.quota = host_budget_quota(machine->host_budget);
	return ret ?: pin_pool_create(&machine->pins, &config, err);
}

static bool take_file(struct file_data *to, struct file_data *from)
{
	*to = *from;
	*from = (struct file_data){ 0 };
	return to->size;
}

int machine_load_kernel(struct machine *machine, struct file_data *kernel, struct error *err)
{
	if (take_file(kernel, &machine->kernel))
		return 0;
	return kernel_file_load(kernel, &machine->extras, machine->config->kernel, err);
}

int machine_load_initrd(struct machine *machine, struct file_data *initrd, struct error *err)
{
	const char *path = machine->config->initrd;
	int ret;

	if (!take_file(initrd, &machine->initrd) && !path)
		take_file(initrd, &machine->extras.initrd);
	file_unload(&machine->extras.initrd);
	if (initrd->size || !path)
		return 0;
	ret = file_load(initrd, path, MAX_INITRD_SIZE, err);
	if (ret < 0)
		return error_hint(err, ret, "give --initrd a cpio archive, plain or compressed");
	return 0;
}

int machine_check_memory(const struct machine *machine, uint64_t kernel_end, uint64_t initrd_size,
			 struct error *err)
{
	/* Linux needs room to set itself up, and holds an initrd twice while it unpacks it. */
	uint64_t least = align_up(kernel_end + kernel_end / 2 + 2 * initrd_size, 2 * MiB);

	if (machine->config->memory >= least)
		return 0;
	return error_set(err, -ENOSPC,
			 "%s of memory is too little for this kernel%s, which cannot start in less "
			 "than %s\ntry --memory %s",
			 size_text(machine->config->memory).text, initrd_size ? " and initrd" : "",
			 size_text(least).text, size_text(align_up(2 * least, 64 * MiB)).text);
}

bool machine_has_argument(const struct machine_config *config, const char *word)
{
	return cmdline_has(config->cmdline, word) || cmdline_has(config->append, word);
}

static bool yields_to_debugger(const struct machine_config *config)
{
	return config->debugged && !config->cmdline;
}

bool machine_has_kaslr(const struct machine_config *config)
{
	return !machine_has_argument(config, "nokaslr") &&
	       (!yields_to_debugger(config) || machine_has_argument(config, "kaslr"));
}

/* --cmdline takes the place of these as well. */
static const char *image_arguments(const struct machine *machine)
{
	return machine->config->cmdline ? "" : machine->extras.arguments;
}

bool machine_boots_with(const struct machine *machine, const char *word)
{
	return machine_has_argument(machine->config, word) ||
	       cmdline_has(image_arguments(machine), word);
}

/* An image's own arguments go before the defaults, since the last console= is the one for init. */
int machine_command_line(const struct machine *machine, const char *defaults, const char *needed,
			 char *line, size_t size, struct error *err)
{
	const struct machine_config *config = machine->config;
	const char *base = config->cmdline ?: machine->extras.arguments;
	size_t for_kernel = cmdline_kernel_length(base);
	bool yields = yields_to_debugger(config) && defaults;
	const char *parts[] = {
		config->cmdline ? NULL : defaults,
		yields && !machine_has_kaslr(config) ? "nokaslr" : NULL,
		yields ? arch_debug_arguments : NULL,
		needed,
		machine->init_arguments,
		cmdline_has(base, "ip=") ? NULL : machine->ip_argument,
		cmdline_has(image_arguments(machine), "root=") ? NULL : machine->root_arguments,
		config->append,
		base + for_kernel,
	};
	size_t length = (size_t)snprintf(line, size, "%.*s", (int)for_kernel, base);

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		size_t used = min_u64(length, size - 1);
		bool has_blank;

		if (!parts[i] || !*parts[i])
			continue;
		has_blank = !used || line[used - 1] == ' ' || *parts[i] == ' ';
		length += (size_t)snprintf(line + used, size - used, "%s%s", has_blank ? "" : " ",
					   parts[i]);
	}
	if (length >= size)
		return error_set(
			err, -E2BIG,
			"the kernel's command line is %zu bytes long, and it takes only %zu\n"
			"shorten %s",
			length, size - 1, config->cmdline ? "--cmdline" : "--append");
	return 0;
}

/*
 * Linux looks only at the first letter of each of the comma-separated words of reboot=. Returns the
 * last of @letters that @line gives, or else @before.
 */
static char reboot_letter(const char *line, const char *letters, char before)
{
	for (const char *word = line ?: ""; (word = strstr(word, "reboot="));) {
		for (word += strlen("reboot"); *word == '=' || *word == ',';
		     word += 1 + strcspn(word + 1, ", ")) {
			if (word[1] && strchr(letters, word[1]) &&
			    strncmp(word + 1, "panic_", strlen("panic_")) != 0)
				before = word[1];
		}
	}
	return before;
}

static char reboot_choice(const struct machine_config *config, const char *letters)
{
	return reboot_letter(config->append, letters, reboot_letter(config->cmdline, letters, 0));
}

enum exit_action machine_warm_reboot(const struct machine *machine)
{
	return reboot_choice(machine->config, "ws") ? EXIT_REBOOT : EXIT_PANIC;
}

bool machine_reboots_by_triple_fault(const struct machine *machine)
{
	/* BIOS, ACPI, keyboard controller, triple fault, EFI and PCI */
	return reboot_choice(machine->config, "baktep") == 't';
}

void machine_snapshot_devices(struct machine *machine, struct state_io *io)
{
	state_begin(io, "DEVS");
	serial_snapshot(&machine->console, io);
	if (machine->pci.nr_slots)
		pci_bus_snapshot(&machine->pci, io);
	state_check(io, state_value(io, 4, machine->nr_virtio) == machine->nr_virtio);
	if (machine_can_plug(machine))
		machine_snapshot_slots(machine, io);
	for (unsigned int i = 0; i < machine->nr_virtio; i++)
		virtio_snapshot(machine->virtio[i], io);
	state_end(io);
}

uint64_t machine_snapshot_time(struct state_io *io)
{
	uint64_t now = clock_read_ns(CLOCK_REALTIME), then = state_value(io, 8, now);

	/* The guest's clocks must not go back, even if this host's is behind. */
	return io->mode == STATE_RESTORE && now > then ? now - then : 0;
}

uint64_t machine_ticks(uint64_t ns, uint64_t hz)
{
	return (uint64_t)((unsigned __int128)ns * hz / NS_PER_SEC);
}

int machine_write_generation_id(const struct machine *machine, uint64_t gpa, struct error *err)
{
	if (getentropy(guest_memory_writable(&machine->memory, gpa, GENERATION_ID_SIZE),
		       GENERATION_ID_SIZE) < 0)
		return error_errno(err, "cannot get random numbers for the guest");
	return 0;
}
