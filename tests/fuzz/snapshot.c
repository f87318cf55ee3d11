// SPDX-License-Identifier: Apache-2.0
/*
 * The reader of snapshots: the file, its options, and the state of every device. It checks that a
 * refusal says why, that a machine which has loaded can run and be saved, and that nothing leaks.
 *
 * The input is a list of edits to a valid snapshot, whose checksums are then usually made right.
 * No state reaches the host's KVM: on x86-64 a stand-in takes the vCPU's.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <zlib.h>

#include "arch/common/machine.h"
#include "arch/x86/pebs/pmu.h"
#include "devices/pl031.h"
#include "devices/pl061.h"
#include "devices/virtio/balloon.h"
#include "devices/virtio/blk.h"
#include "devices/virtio/net.h"
#include "devices/virtio/rng.h"
#include "devices/virtio/transport.h"
#include "devices/virtio/vsock.h"
#include "fuzz.h"
#include "scratch.h"
#include "vmm/shares.h"
#include "vmm/snapshot/file.h"
#include "vmm/snapshot/saved_config.h"

#define RAM_SIZE (64 * KiB)

struct world {
	struct machine machine;
	struct machine_config config;
	struct loop loop;
	struct logger log;
	struct net_link link;
	struct pl031 rtc;
	struct pl061 gpio;
	struct pebs_pmu pmu;
};

static void no_line(void *opaque, unsigned int number, bool level)
{
}

#ifdef __x86_64__
#include "arch/x86/x86.h"

/* Like KVM, it reads as much as it is told to. It refuses each MSR with an odd value. */
WRAPPER(int, ioctl, int fd, unsigned long request, void *argument)
{
	struct kvm_msrs *msrs = argument;
	uint32_t done = 0;

	if (fd != -1)
		return __real_ioctl(fd, request, argument);
	if (request == KVM_GET_MSR_INDEX_LIST)
		((struct kvm_msr_list *)argument)->nmsrs = 0;
	if (request == KVM_GET_NESTED_STATE)
		((struct kvm_nested_state *)argument)->size = sizeof(struct kvm_nested_state);
	if (request == KVM_SET_NESTED_STATE)
		crc32(0, argument, ((struct kvm_nested_state *)argument)->size);
	if (request != KVM_GET_MSRS && request != KVM_SET_MSRS)
		return request == KVM_CHECK_EXTENSION;
	while (done < msrs->nmsrs && !(msrs->entries[done].data & 1))
		done++;
	return (int)done;
}

static void add_cpu(struct machine *machine)
{
	static struct arch_machine arch;
	static struct kvm_run run;
	static struct kvm_vcpu vcpu = { .fd = -1, .run = &run };

	free(arch.msrs);
	arch = (struct arch_machine){ .supported = { 2, .leaves = { { 0 }, { 1, .ecx = 0xff } } } };
	cmos_init(&arch.cmos);
	i8042_init(&arch.i8042, (struct irq_line){ no_line }, &arch.power);
	machine->arch = &arch;
	machine->vcpus = &vcpu;
}
#else
WRAPPER(int, ioctl, int fd, unsigned long request, void *argument)
{
	return __real_ioctl(fd, request, argument);
}

static void add_cpu(struct machine *machine)
{
}
#endif

static int set_doorbell(void *opaque, uint64_t address, const uint32_t *match, int fd, bool on)
{
	return 0;
}

static int add_msi(void *opaque, int fd, struct error *err)
{
	return 0;
}

static int set_msi(void *opaque, uint32_t number, struct msi_message message)
{
	return 0;
}

static void discard(void *opaque, struct guest_range range)
{
}

static ssize_t link_receive(struct net_link *link, unsigned int queue,
			    uint8_t packet[NET_MAX_PACKET])
{
	fuzz_require(queue < link->nr_queues);
	return -EAGAIN;
}

static bool link_send(struct net_link *link, unsigned int queue, struct iov *packet)
{
	return true;
}

static void link_set_offloads(struct net_link *link, uint64_t features)
{
}

static void link_set_queues(struct net_link *link, unsigned int count)
{
	fuzz_require(count >= 1 && count <= link->nr_queues);
}

static void link_destroy(struct net_link *link)
{
	close(link->fds[0]);
	close(link->fds[1]);
}

static void create_devices(struct world *world, struct error *err)
{
	static const struct net_link_ops ops = { link_receive,	  link_send, link_set_offloads,
						 link_set_queues, NULL,	     link_destroy };
	struct scratch_path path = scratch_path("disk");
	const struct blk_config disk = { { path.text, .read_only = true }, .nr_cpus = 2 };
	struct virtio_device **device = world->machine.virtio;
	const struct device_host *host = &world->machine.host;

	world->link = (struct net_link){ &ops, .fds = { event_create(err), event_create(err) },
					 .nr_queues = 2 };
	fuzz_require(virtio_blk_create(device, host, &disk, err) == 0);
	fuzz_require((*device)->ops->start_threads(*device, err) == 0);
	fuzz_require(virtio_net_create(++device, host, &world->link, (uint8_t[ETH_ALEN]){ 2 },
				       err) == 0);
	fuzz_require(virtio_vsock_create(++device, host, "v", err) == 0);
	fuzz_require(virtio_rng_create(++device, host, err) == 0);
	fuzz_require(virtio_balloon_create(++device, host, (struct balloon_options){ true, true },
					   err) == 0);
	world->machine.nr_virtio = (unsigned int)(++device - world->machine.virtio);
}

static void create(struct world *world, bool pci)
{
	struct machine *machine = &world->machine;
	const struct irq_line line = { no_line };
	struct error err;

	*world = (struct world){ .config.cpus = 1, .machine.kvm = KVM_VM_INIT };
	machine->config = &world->config;
	machine->host =
		(struct device_host){ &machine->memory, &world->loop, &world->log, set_doorbell,
				      add_msi,		set_msi,      discard };
	fuzz_require(guest_memory_create(&machine->memory, &(struct guest_range){ 0, RAM_SIZE }, 1,
					 MEMORY_ANONYMOUS, &err) == 0);
	fuzz_require(loop_create(&world->loop, &err) == 0);
	serial_init(&machine->console, (struct serial_sink){ 0 });
	machine->console.irq = line;
	pl031_init(&world->rtc, line);
	pl061_init(&world->gpio, line);
	add_cpu(machine);
	create_devices(world, &err);
	if (pci)
		pci_bus_init(&machine->pci, 0xc0000000);
	for (unsigned int i = 0; i < machine->nr_virtio; i++)
		fuzz_require(
			(pci ? virtio_attach_pci(machine->virtio[i], &machine->pci, line, &err) :
			       virtio_attach_mmio(machine->virtio[i], &machine->mmio,
						  (uint64_t)i * VIRTIO_MMIO_SIZE, &err)) >= 0);
}

static void destroy(struct world *world)
{
	for (unsigned int i = 0; i < world->machine.nr_virtio; i++)
		virtio_destroy(world->machine.virtio[i]);
	loop_destroy(&world->loop);
	guest_memory_destroy(&world->machine.memory);
}

/* As a driver would leave it, with every queue in the same place. */
static void start_device(struct virtio_device *device)
{
	device->state.driver_features = device->features;
	for (uint16_t i = 0; i < device->nr_queues; i++)
		device->queues[i].state =
			(struct virtq_state){ 0, 0x100, 0x200, 4, .enabled = true };
	virtio_write(device, VIRTIO_REG_STATUS, 0xf);
	fuzz_require(device->started);
}

static int snapshot(struct world *world, struct state_io *io)
{
	if (world->machine.arch && !io->error)
		arch_snapshot(&world->machine, io);
	pl031_snapshot(&world->rtc, io);
	pl061_snapshot(&world->gpio, io);
	pebs_pmu_snapshot(&world->pmu, io);
	machine_snapshot_devices(&world->machine, io);
	return state_finish(io);
}

static void make_sample(struct state_buffer *sample, bool pci)
{
	static const char *const options[][2] = {
		{ "memory", "2M" },
		{ "disk", "a,ro" },
		{ "pebs", "model" },
		{ "disk0.ops", "1/1s" },
		{ "cpu-template", "needs=7" },
	};
	struct saved_config saved = { .nr_disks = 1, .note = strdup("note") };
	struct snapshot_header header = { "VMMSNAP\n", SNAPSHOT_VERSION,
					  .contents_size = RAM_SIZE };
	static struct world world;
	struct error err;
	struct state_io io = state_saver(sample, &err);

	create(&world, pci);
	for (unsigned int i = 0; i < world.machine.nr_virtio; i++)
		start_device(world.machine.virtio[i]);
	for (size_t i = 0; i < ARRAY_SIZE(options); i++)
		settings_add(&saved.settings, options[i][0], options[i][1], &err);
	state_bytes(&io, &header, sizeof(header));
	saved_config_snapshot(&saved, &io);
	fuzz_require(snapshot(&world, &io) == 0);
	saved_config_free(&saved);
	destroy(&world);
}

static void write_file(const char *name, const void *bytes, size_t size, uint64_t offset, int flags)
{
	auto_close int fd = open(scratch_path(name).text, O_WRONLY | O_CREAT | flags, 0600);

	fuzz_require(file_write_at(fd, bytes, size, offset) == 0);
}

/* Each edit replaces some bytes at an offset with as many, or with a different number. */
static size_t edit(uint8_t *bytes, size_t size, size_t capacity, struct fuzz_input *input)
{
	while (input->size) {
		size_t at = fuzz_number(input, 2) % (size + 1), shape = fuzz_number(input, 1);
		struct fuzz_input put = fuzz_take(input, shape % 16);
		size_t cut = min_u64(shape < 0xc0 ? put.size : shape / 16 % 4, size - at);

		if (size - cut + put.size > capacity)
			break;
		memmove(bytes + at + put.size, bytes + at + cut, size - at - cut);
		memcpy(bytes + at, put.data, put.size);
		size += put.size - cut;
	}
	return size;
}

enum {
	ON_PCI = 1,
	ONE_FILE = 2,
	AS_REWIND = 4,
	AS_IT_IS = 8, /* the checksums stay wrong */
};

static void write_files(const struct state_buffer *sample, uint64_t flags, struct fuzz_input *input)
{
	static union {
		struct snapshot_header header;
		uint8_t bytes[32 * KiB];
	} file;
	struct snapshot_header *header = &file.header;
	struct fuzz_input ram = fuzz_take(input, fuzz_number(input, 1) * 4);
	const char *memory = flags & ONE_FILE ? "state" : "memory";
	uint64_t offset = flags & ONE_FILE ? 2 * MiB : 0;
	size_t size;

	memcpy(file.bytes, sample->bytes, sample->size);
	header->contents_offset = offset;
	size = edit(file.bytes, sample->size, sizeof(file), input);
	if (!(flags & AS_IT_IS) && size >= sizeof(*header)) {
		header->state_size += size - sizeof(*header);
		header->state_checksum =
			(uint32_t)crc32_z(0, file.bytes + sizeof(*header), size - sizeof(*header));
		header->checksum = (uint32_t)crc32_z(0, file.bytes,
						     offsetof(struct snapshot_header, checksum));
	}
	write_file("state", file.bytes, size, 0, O_TRUNC);
	write_file(memory, ram.data, ram.size, offset, flags & ONE_FILE ? 0 : O_TRUNC);
	if (header->flags & SNAPSHOT_RAW_MEMORY)
		write_file(memory, "", 1, offset + RAM_SIZE - 1, 0);
	else
		write_file(memory, header, sizeof(*header), offset + RAM_SIZE, 0);
}

/* Let the devices serve their queues. What they then hold must load again. */
static void run_and_save(struct world *world)
{
	struct state_buffer saved = { 0 };
	struct error err;
	struct state_io io = state_saver(&saved, &err);

	for (int turn = 0; turn < 4; turn++)
		loop_dispatch(&world->loop, 0, &err);
	for (unsigned int i = 0; i < world->machine.nr_virtio; i++)
		virtio_freeze(world->machine.virtio[i]);
	fuzz_require(snapshot(world, &io) == 0);
	io = state_loader(saved.bytes, saved.size, STATE_REWIND, &err);
	fuzz_require(snapshot(world, &io) == 0);
	for (unsigned int i = 0; i < world->machine.nr_virtio; i++)
		virtio_thaw(world->machine.virtio[i]);
	free(saved.bytes);
}

static int load_machine(const struct snapshot_reader *file, uint64_t flags, struct state_io *io)
{
	static struct world world;
	int ret;

	create(&world, flags & ON_PCI);
	for (unsigned int i = 0; (flags & AS_REWIND) && i < world.machine.nr_virtio; i++)
		start_device(world.machine.virtio[i]);
	ret = (flags & AS_REWIND ? memory_image_read(&file->memory, &world.machine.memory, io->err) :
				   memory_image_map(&file->memory, &world.machine.memory, io->err)) ?:
		      snapshot(&world, io);
	if (ret == 0)
		run_and_save(&world);
	destroy(&world);
	return ret;
}

static int load(struct snapshot_reader *file, uint64_t flags, struct error *err)
{
	struct state_io io = state_loader(file->state, file->header.state_size,
					  flags & AS_REWIND ? STATE_REWIND : STATE_RESTORE, err);
	struct saved_config saved = { 0 };
	struct vm_config config;
	int ret;

	config_init(&config);
	saved_config_snapshot(&saved, &io);
	ret = io.error ?: saved_config_merge(&saved, &config, err);
	if (ret == 0)
		ret = fingerprint_check(&saved.fingerprint, &file->memory, err);
	/* A snapshot has no say in how its process runs, or in what that writes. */
	fuzz_require(!config.console && !config.stats && !config.user &&
		     !config_device(&config, &share_kind, 0));
	config_free(&config);
	saved_config_free(&saved);
	return ret ?: load_machine(file, flags, &io);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct state_buffer samples[2];
	struct fuzz_input input = { data, size };
	uint64_t flags = fuzz_number(&input, 1);
	bool is_unedited = input.size == 0 && !(flags & AS_IT_IS);
	unsigned int descriptors = count_descriptors();
	struct snapshot_reader file;
	struct error err = { "" };
	int ret;

	if (!samples[0].size) {
		scratch_create("disk", "data");
		make_sample(&samples[0], false);
		make_sample(&samples[1], true);
	}
	write_files(&samples[flags & ON_PCI], flags, &input);
	ret = snapshot_open(&file, scratch_path("state").text, &err);
	ret = ret   ?:
		      snapshot_open_memory(&file,
					   flags & ONE_FILE ? NULL : scratch_path("memory").text,
					   RAM_SIZE, &err);
	ret = ret ?: load(&file, flags, &err);
	snapshot_close(&file);

	fuzz_require(ret == 0 || (ret < 0 && err.text[0] && !is_unedited));
	fuzz_require(count_descriptors() == descriptors);
	return 0;
}
