/* SPDX-License-Identifier: Apache-2.0 */
/* The steps of building a machine that are the same on every architecture. */
#ifndef ARCH_COMMON_MACHINE_H
#define ARCH_COMMON_MACHINE_H

#include "arch/arch.h"
#include "base/file.h"

struct machine_step {
	bool wanted;
	int (*run)(struct machine *machine, struct error *err);
};

/* Run the steps that are wanted, in order, until one fails. */
int machine_run_steps(struct machine *machine, const struct machine_step *steps, size_t count,
		      struct error *err);

/*
 * Create guest RAM, before the vCPUs, and give it to the VM at any time after that. What comes and
 * goes is added after @layout.
 */
int machine_create_memory(struct machine *machine, const struct guest_range *layout,
			  size_t nr_ranges, struct error *err);
int machine_map_memory(struct machine *machine, struct error *err);
/* Fail unless KVM has all that config->cpu_template asks for. */
int machine_check_capabilities(const struct machine *machine, struct error *err);
/* Create machine->vcpus, unless config->cpus exceeds @max or what KVM allows. */
int machine_create_vcpus(struct machine *machine, unsigned int max, struct error *err);
int machine_create_pins(struct machine *machine, unsigned int nr_windows,
			struct pin_backend backend, struct pin_hardware hardware,
			struct error *err);

/* Load and unwrap config->kernel. The caller unloads @kernel, even after a failure. */
int machine_load_kernel(struct machine *machine, struct file_data *kernel, struct error *err);
/* After that, load config->initrd, or take the kernel file's own. With neither, @initrd is empty.
 */
int machine_load_initrd(struct machine *machine, struct file_data *initrd, struct error *err);
/* Refuse RAM in which a kernel that ends @kernel_end bytes into it cannot unpack its initrd. */
int machine_check_memory(const struct machine *machine, uint64_t kernel_end, uint64_t initrd_size,
			 struct error *err);
/* As machine_has_argument(), but the arguments in the kernel's file count too. */
bool machine_boots_with(const struct machine *machine, const char *word);
/*
 * Write the kernel's command line to the @size bytes of @line. config->cmdline takes the place of
 * @defaults, but not of @needed. Both may be NULL.
 */
int machine_command_line(const struct machine *machine, const char *defaults, const char *needed,
			 char *line, size_t size, struct error *err);

/*
 * With these arguments Linux reboots at once when it panics, and makes that a warm reboot, which
 * the monitor can tell from an ordinary one with no driver in the guest.
 */
#define PANIC_ARGUMENTS "panic=-1 reboot=panic_warm"
/* Only the host can send the guest a SysRq key, and distributions turn the useful ones off. */
#define SYSRQ_ARGUMENTS "sysrq_always_enabled=1"
/* Whether Linux is to move itself. By default it does not under a debugger, which comes first. */
bool machine_has_kaslr(const struct machine_config *config);
/* What a warm reboot means: a panic, unless the user has changed how the guest reboots. */
enum exit_action machine_warm_reboot(const struct machine *machine);
/* Whether the command line asks an x86 guest to reboot that way. */
bool machine_reboots_by_triple_fault(const struct machine *machine);

/* The host's date. Returns by how much to move the guest's clocks on: 0 but for a restore. */
uint64_t machine_snapshot_time(struct state_io *io);
/* How far a counter of @hz gets in @ns. */
uint64_t machine_ticks(uint64_t ns, uint64_t hz);

#define GENERATION_ID_SIZE 16

/* Put a new VMGenID at @gpa, which is RAM. */
int machine_write_generation_id(const struct machine *machine, uint64_t gpa, struct error *err);

#endif
