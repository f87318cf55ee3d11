/* SPDX-License-Identifier: Apache-2.0 */
/*
 * All that the rest of the library knows of an architecture. A build links one of them.
 *
 * Besides this header, vmm/ may include only three parsers that are the same on every architecture:
 * cmdline.h, kernel_config.h and kernel_file.h in common/.
 */
#ifndef ARCH_ARCH_H
#define ARCH_ARCH_H

#include <sched.h>

#include "arch/common/cpu_template.h"
#include "arch/common/debug.h"
#include "arch/common/host_pmu.h"
#include "arch/common/kernel_file.h"
#include "arch/common/sample.h"
#include "base/file.h"
#include "devices/pci.h"
#include "devices/serial.h"
#include "devices/virtio/device.h"
#include "kvm/eventfd.h"
#include "pin/host_budget.h"
#include "pin/pool.h"

enum pebs_mode {
	PEBS_OFF,
	PEBS_HARDWARE,
	PEBS_MODEL,
};

#define MACHINE_MAX_VIRTIO (PCI_SLOTS - 1)
/* Over MMIO each needs an interrupt line of its own, and the I/O APIC has no more. */
#define MACHINE_MAX_MMIO 19

enum virtio_transport_kind {
	VIRTIO_OVER_PCI,
	VIRTIO_OVER_MMIO,
};

struct machine_config {
	char *kernel;
	char *initrd; /* this and the other strings may be NULL */
	char *append;
	char *cmdline; /* in place of the default arguments */
	uint64_t cpus;
	uint64_t memory;
	enum memory_backing backing;
	enum virtio_transport_kind transport;
	bool hotplug; /* devices on PCI may come and go */
	/* These follow from the devices: RAM that comes and goes, and whether one has a window. */
	uint64_t hotplug_size, hotplug_slot_size;
	bool has_windows;
	bool timed;	    /* exits and requests are */
	cpu_set_t affinity; /* empty for wherever the process may run */
	bool smt;	    /* the vCPUs are pairs of threads */
	bool keyboard;	    /* the firmware lists one */
	bool pmu;
	char *pmu_allow;
	bool spe;
	struct host_pmu_id pmu_id, spe_id;
	enum pebs_mode pebs;
	struct pin_policy pin;
	char *host_pin_budget;
	struct cpu_template cpu_template;
	bool rewind, track_dirty; /* for either, the pages that are written are logged */
	bool debugged;
};

/* See docs/pebs.md. */
struct pebs_stats {
	_Atomic uint64_t bad_buffers, model_records, model_drops, model_interrupts;
};

/* Where Linux starts in virtual memory, and how far that is from where it was linked */
struct kernel_place {
	uint64_t start, offset;
};

/* The interrupt lines of PCI's slots. If there are too few, slots share them. */
struct pci_lines {
	pthread_mutex_t lock;
	struct irq_line lines[MACHINE_MAX_VIRTIO];
	unsigned int count;
	uint32_t asserted; /* a bit for each slot but the bridge's */
};

/* The addresses beyond RAM, at which devices show memory of their own. */
struct machine_windows {
	uint64_t limit; /* of the guest's addresses */
	struct guest_range used[MACHINE_MAX_VIRTIO];
};

struct machine {
	/* Set by the caller of arch_create() */
	const struct machine_config *config;
	const struct logger *log;
	struct pin_timer pin_timer;
	struct pin_observer pin_observer;
	struct serial console;
	struct device_host host; /* the architecture adds its functions */
	struct virtio_device *virtio[MACHINE_MAX_VIRTIO];
	unsigned int nr_virtio;
	char ip_argument[128];	  /* " ip=..." for the kernel's command line, or empty */
	char root_arguments[128]; /* "root=..." likewise */
	struct kvm_vm kvm;	  /* open, with no VM yet */
	cpu_set_t affinity;	  /* of the vCPU threads; the architecture may narrow it */
	/* Unless they are empty, arch_create() takes these in place of the files in @config. */
	struct file_data kernel, initrd;
	struct kernel_extras extras; /* that came with the kernel; the options win over them */
	const char *init_arguments;  /* for the command line, before the user's; or NULL */

	/* Unless it is NULL, RAM starts as this: mapped, or copied into config->backing. */
	const struct memory_image *image;
	bool copy_image;
	/* Or else, unless it is NULL, this makes another process provide the fresh RAM. */
	int (*serve_memory)(void *opaque, struct guest_memory *memory, struct error *err);
	void *serve_opaque;

	/* Zeroed, then filled in by the architecture and freed by the caller */
	struct guest_memory memory;
	struct kvm_vcpu *vcpus;
	struct bus mmio;
	struct pci_bus pci;
	struct pci_lines pci_lines;
	struct machine_windows windows;
	struct kvm_routes routes;
	_Atomic uint64_t nr_msi_changes; /* to those routes */
	struct pin_pool *pins;		 /* NULL unless the guest has a buffer to pin */
	struct host_budget *host_budget; /* NULL if there is none, or nothing to pin */
	struct pebs_stats pebs_stats;
	struct kernel_place kernel_place; /* zeroes unless the loader has randomised it */
	uint64_t kick_period_ns; /* how often arch_handle_kick() wants each vCPU; 0 for never */

	struct arch_machine *arch;
};

/* What follows an exit, when it is not a negative errno. */
enum exit_action {
	EXIT_RESUME,
	EXIT_POWEROFF,
	EXIT_REBOOT,
	EXIT_PANIC,
};

/* Addresses that are neither RAM nor any device of the machine's own, and never will be. */
extern const struct guest_range arch_spare_window;

/* Whether it can present vCPUs as the threads of a core. */
extern const bool arch_has_smt;
/* EM_*, for a snapshot's header */
extern const uint32_t arch_elf_machine;

/* The ioctls that it makes once the guest runs, beyond those of every architecture. */
extern const uint64_t arch_ioctls[];
extern const size_t arch_nr_ioctls;
/* And those that saving and rewinding make besides. */
extern const uint64_t arch_state_ioctls[];
extern const size_t arch_nr_state_ioctls;

/* Whether the user has given the kernel @word, as cmdline_has() reads that. */
bool machine_has_argument(const struct machine_config *config, const char *word);

/* Whether a guest may go on on another model of CPU. A PMU's events are those of one model. */
static inline bool machine_is_portable(const struct machine_config *config)
{
	return config->cpu_template.count && !config->pmu;
}

/* All the RAM that the guest can have, plugged or not. */
static inline uint64_t machine_ram_size(const struct machine_config *config)
{
	return config->memory + config->hotplug_size;
}

/*
 * Connect one more device to a machine with config->hotplug, in its first free slot, and disconnect
 * one. Nothing else of the machine runs meanwhile. The caller keeps machine->virtio.
 */
int machine_plug(struct machine *machine, struct virtio_device *device, struct error *err);
void machine_unplug(struct machine *machine, struct virtio_device *device);

/* Build the machine and load the guest, up to its first instruction. */
int arch_create(struct machine *machine, struct error *err);
/* Free machine->arch, even after a failed arch_create(). */
void arch_destroy(struct machine *machine);

/* Serve an exit other than MMIO, on the vCPU's thread. Returns an exit_action or -errno. */
int arch_handle_exit(struct machine *machine, struct kvm_vcpu *vcpu, struct error *err);
/* KVM_RUN has ended for a signal. Returns as arch_handle_exit() does. */
int arch_handle_kick(struct machine *machine, struct kvm_vcpu *vcpu, struct error *err);

/* @vcpu has stood still. On its thread, before it runs again: tell the guest, if KVM can. */
void arch_handle_resume(const struct kvm_vcpu *vcpu);
/*
 * Move the guest's clock while the vCPUs stand still, with one of arch_state_ioctls. Returns false
 * where the guest is told instead.
 */
bool arch_shift_clock(const struct machine *machine, int64_t ns);

/* The vCPUs, which stand still, the interrupt controller, the clocks, and its own devices. */
void arch_snapshot(struct machine *machine, struct state_io *io);
/* They have been loaded. On the vCPU's thread, before it runs. */
int arch_handle_load(struct machine *machine, struct kvm_vcpu *vcpu, struct error *err);
/* From any thread: press what the machine has for a power button. */
void arch_request_shutdown(struct machine *machine);

/* The bits of kvm_run.kvm_valid_regs that spare arch_sample() its ioctls, if there are any. */
extern const uint64_t arch_sample_registers;
/* Between two runs of @vcpu, on its thread: give @take what it is doing. */
int arch_sample(const struct machine *machine, const struct kvm_vcpu *vcpu, cpu_sample_fn *take,
		void *opaque, struct error *err);
/* See vmm_walk_tables(). */
bool arch_walk_tables(const struct guest_memory *memory, uint64_t paging, uint64_t table,
		      uint64_t address, uint64_t *gpa);
/* Tell a restored guest that it may be one of many: change its VMGenID. */
int arch_new_generation(struct machine *machine, struct error *err);

/* A counter of a device that only this architecture has. False if @name is none. */
bool arch_read_counter(const struct machine *machine, const char *name, uint64_t *value);
/* Add what the pool cannot know to the @stats of machine->pins, which exists. */
void arch_add_pin_stats(const struct machine *machine, struct pin_stats *stats);

/* The two ends of a message about a snapshot that this host cannot run */
#define OTHER_CPU      "it was taken on another kind of CPU"
#define OTHER_CPU_CURE "restore it on a host like the one that took it"

/* The devices that all architectures have. */
void machine_snapshot_devices(struct machine *machine, struct state_io *io);

/* For `vmm check` */

/* As arch_create(), but with no guest to load. A restore starts with this too. */
int arch_probe(struct machine *machine, struct error *err);
/* Fails if KVM here is not the kind that runs an ordinary kernel. */
int arch_probe_acceleration(struct error *err);
/* The name of a CPU of this host that has SPE's erratum, or NULL. */
const char *arch_probe_spe_erratum(void);
/* Whether perf 6.1 to 6.12 can decode the data sources in this host's SPE records */
bool arch_probe_data_sources(void);
/* Check the unwrapped @kernel as a start would. If it unpacks itself, put the inside in @inner. */
int arch_probe_kernel(const struct file_data *kernel, const char *name, struct file_data *inner,
		      struct error *err);

/* What a guest's kernel needs here: names in its configuration, less "CONFIG_". */
struct arch_symbols {
	const char *architecture, *console, *pci, *pmu;
	const char *spe, *pebs; /* one is NULL */
};

extern const struct arch_symbols arch_symbols;

#endif
