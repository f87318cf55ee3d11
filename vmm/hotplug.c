// SPDX-License-Identifier: Apache-2.0
#include "vmm/hotplug.h"

#include "devices/virtio/transport.h"
#include "vmm/sandbox/sandbox.h"
#include "vmm/vm.h"

#define FREEZE_PATIENCE_MS 5000

/* So that a counter, which is a sum over devices, does not fall when one of them goes */
struct departed {
	struct departed *next;
	const struct device_kind *kind;
	struct virtio_device stand_in;
};

/* A place among the devices of one kind */
struct place {
	const struct device_kind *kind;
	size_t index;
};

static void on_wake(void *opaque)
{
	const struct hotplug *hotplug = opaque;

	event_clear(hotplug->wake.fd);
}

int hotplug_prepare(struct vmm *vm, struct error *err)
{
	struct hotplug *hotplug = &vm->hotplug;

	if (!vm->config.machine.hotplug)
		return 0;
	hotplug->wake = (struct loop_source){ event_create(err), on_wake, hotplug };
	return hotplug->wake.fd < 0 ? hotplug->wake.fd : loop_add(&vm->loop, &hotplug->wake, err);
}

void hotplug_close(struct hotplug *hotplug)
{
	close_fd(&hotplug->wake.fd);
	while (hotplug->departed) {
		struct departed *departed = hotplug->departed;

		hotplug->departed = departed->next;
		free(departed);
	}
}

void hotplug_yield(struct hotplug *hotplug)
{
	if (!hotplug->wants_loop)
		return;
	pthread_mutex_lock(&hotplug->lock);
	hotplug->is_loop_held = true;
	pthread_cond_broadcast(&hotplug->changed);
	while (hotplug->wants_loop)
		pthread_cond_wait(&hotplug->changed, &hotplug->lock);
	hotplug->is_loop_held = false;
	pthread_mutex_unlock(&hotplug->lock);
}

void hotplug_end_loop(struct hotplug *hotplug)
{
	pthread_mutex_lock(&hotplug->lock);
	hotplug->has_loop_ended = true;
	pthread_cond_broadcast(&hotplug->changed);
	pthread_mutex_unlock(&hotplug->lock);
}

/* A loop that has ended goes on to stop the VM, but touches no device until a freeze is over. */
static void hold_loop(struct hotplug *hotplug)
{
	pthread_mutex_lock(&hotplug->lock);
	hotplug->wants_loop = true;
	event_signal(hotplug->wake.fd);
	while (!hotplug->is_loop_held && !hotplug->has_loop_ended)
		pthread_cond_wait(&hotplug->changed, &hotplug->lock);
	pthread_mutex_unlock(&hotplug->lock);
}

static void release_loop(struct hotplug *hotplug)
{
	pthread_mutex_lock(&hotplug->lock);
	hotplug->wants_loop = false;
	pthread_cond_broadcast(&hotplug->changed);
	pthread_mutex_unlock(&hotplug->lock);
}

/* In this order, since a vCPU may read the lists, and a reader may be waiting for the loop. */
static int begin_change(struct vmm *vm, struct error *err)
{
	int ret = run_state_freeze(&vm->run, FREEZE_PATIENCE_MS, err);

	if (ret < 0)
		return ret;
	pthread_rwlock_wrlock(&vm->hotplug.list_lock);
	hold_loop(&vm->hotplug);
	return 0;
}

static void end_change(struct vmm *vm)
{
	release_loop(&vm->hotplug);
	pthread_rwlock_unlock(&vm->hotplug.list_lock);
	run_state_thaw(&vm->run);
}

/* A restore creates the devices kind by kind, and expects their states in that order. */
static struct virtio_device **find_entry(struct vmm *vm, struct place place)
{
	size_t before = place.index;

	for (const struct device_kind *const *kind = device_kinds; *kind != place.kind; kind++)
		before += config_count_devices(&vm->current, *kind);
	return &vm->machine.virtio[before];
}

/* The link to the description at @place, or to the end of the list. */
static struct device_spec **find_link(struct vmm *vm, struct place place)
{
	const struct device_spec *spec =
		device_spec_at(vm->current.devices, place.kind, place.index);
	struct device_spec **link = &vm->current.devices;

	while (*link != spec)
		link = &(*link)->next;
	return link;
}

static void enlist(struct vmm *vm, struct place place, struct virtio_device *device,
		   struct device_spec *spec)
{
	struct virtio_device **entry = find_entry(vm, place);
	struct device_spec **link = find_link(vm, place);

	for (struct virtio_device **at = &vm->machine.virtio[vm->machine.nr_virtio++]; at > entry;
	     at--)
		at[0] = at[-1];
	*entry = device;
	pthread_mutex_lock(&vm->current_lock);
	spec->next = *link;
	*link = spec;
	pthread_mutex_unlock(&vm->current_lock);
}

static void delist(struct vmm *vm, struct place place)
{
	struct device_spec **link = find_link(vm, place), *spec = *link;
	struct virtio_device **last = &vm->machine.virtio[--vm->machine.nr_virtio];

	for (struct virtio_device **at = find_entry(vm, place); at < last; at++)
		at[0] = at[1];
	*last = NULL;
	pthread_mutex_lock(&vm->current_lock);
	*link = spec->next;
	pthread_mutex_unlock(&vm->current_lock);
	device_spec_free(spec);
}

/* Threads that face the guest are confined before they do anything, as they are at a start. */
static int start_threads(struct vmm *vm, struct virtio_device *device, struct error *err)
{
	int ret;

	if (!device->ops->start_threads)
		return 0;
	thread_gate_close(&device->gate);
	ret = device->ops->start_threads(device, err);
	ret = ret ?: sandbox_confine_late_threads(&vm->config, &device->gate, err);
	thread_gate_open(&device->gate);
	return ret;
}

/* The slow part, opening files and greeting a back end, is done while the guest runs. */
static int plug(struct vmm *vm, struct place place, struct vm_config *draft, struct error *err)
{
	struct device_setup setup = devices_setup(vm);
	struct virtio_device *device = NULL;
	int ret = devices_check_room(vm, err);

	setup.index = (unsigned int)place.index;
	setup.late_slot = pci_bus_free_slot(&vm->machine.pci);
	ret = ret ?: place.kind->create(&device, draft->devices->values, &setup, err);
	ret = ret ?: start_threads(vm, device, err);
	ret = ret ?: begin_change(vm, err);
	if (ret == 0) {
		ret = machine_plug(&vm->machine, device, err);
		if (ret == 0) {
			enlist(vm, place, device, draft->devices);
			draft->devices = NULL;
		}
		end_change(vm);
	}
	if (ret < 0 && device) {
		hold_loop(&vm->hotplug);
		virtio_destroy(device);
		release_loop(&vm->hotplug);
	}
	return ret;
}

struct virtio_device *hotplug_departed(const struct hotplug *hotplug,
				       const struct device_kind *kind)
{
	for (struct departed *departed = hotplug->departed; departed; departed = departed->next) {
		if (departed->kind == kind)
			return &departed->stand_in;
	}
	return NULL;
}

static int add_stand_in(struct hotplug *hotplug, const struct device_kind *kind, struct error *err)
{
	struct departed *departed;

	if (hotplug_departed(hotplug, kind))
		return 0;
	departed = calloc(1, sizeof(*departed));
	if (!departed)
		return error_no_memory(err);
	departed->kind = kind;
	departed->next = hotplug->departed;
	hotplug->departed = departed;
	return 0;
}

/* What the guest has yet to write would be lost. */
static int refuse_if_in_use(struct vmm *vm, struct place place, struct error *err)
{
	const struct virtio_device *device = *find_entry(vm, place);
	const struct device_kind *kind = place.kind;

	if (!device->started || !kind->is_writable ||
	    !kind->is_writable(config_device(&vm->current, kind, place.index)))
		return 0;
	return error_set(err, -EBUSY,
			 "the guest's driver still has it, and could lose data\n"
			 "in the guest, unmount it and write 1 to "
			 "/sys/bus/pci/devices/0000:00:%02x.0/remove; or force the removal",
			 virtio_pci_slot(device));
}

/* The VM is frozen, and the loop is held. */
static int unplug(struct vmm *vm, struct place place, bool force, struct error *err)
{
	struct virtio_device *device = *find_entry(vm, place);
	int ret = force ? 0 : refuse_if_in_use(vm, place, err);

	ret = ret ?: add_stand_in(&vm->hotplug, place.kind, err);
	if (ret < 0)
		return ret;
	/* Unlike the end of a VM, this has to wait until the device has let go of guest memory. */
	pthread_mutex_lock(&device->lock);
	virtio_stop(device);
	pthread_mutex_unlock(&device->lock);

	machine_unplug(&vm->machine, device);
	delist(vm, place);
	traffic_merge(&hotplug_departed(&vm->hotplug, place.kind)->traffic, &device->traffic);
	virtio_destroy(device);
	return 0;
}

static int check_vm(const struct vmm *vm, struct error *err)
{
	const struct machine_config *machine = &vm->config.machine;
	int ret = api_require_started(vm) ?: api_require_outside(vm);

	if (ret < 0)
		return ret;
	if (!machine->hotplug || machine->transport != VIRTIO_OVER_PCI || machine->rewind)
		return error_set(err, -ENOTSUP,
				 "the devices of this VM cannot come and go\n"
				 "start it with --hotplug, on PCI, and without rewinding");
	if (vm->config.sandbox && !vm->config.sandbox_files)
		return error_set(
			err, -EPERM,
			"the sandbox allows no new files\n"
			"start the VM with the option sandbox-files, which --api-sock implies");
	return 0;
}

/* @is_new also allows the place after the last device. */
static int find_place(struct vmm *vm, const char *name, bool is_new, struct place *place,
		      struct error *err)
{
	place->kind = device_name_parse(name, strlen(name), &place->index);
	if (!place->kind ||
	    place->index >= config_count_devices(&vm->current, place->kind) + is_new)
		return error_set(err, -ENODEV,
				 "the guest has no such %s\nnames are like disk0, pmem0 and net1",
				 is_new ? "place for a device" : "device");
	if (!place->kind->plug_calls)
		return error_set(err, -ENOTSUP, "a %s cannot come or go while the guest runs",
				 place->kind->name);
	return 0;
}

int vmm_plug_device(struct vmm *vm, const char *name, const char *const *settings)
{
	struct error *err = api_error();
	struct vm_config draft = { 0 };
	struct place place;
	int ret = check_vm(vm, err);

	if (ret < 0)
		return ret;
	pthread_mutex_lock(&vm->hotplug.changing);
	ret = find_place(vm, name, true, &place, err);
	ret = ret ?: config_add_device(&draft, place.kind->name, settings, err);
	ret = ret ?: plug(vm, place, &draft, err);
	pthread_mutex_unlock(&vm->hotplug.changing);
	config_free(&draft);
	return ret < 0 ? error_wrap(err, ret, "cannot add %.64s", name) : 0;
}

int vmm_unplug_device(struct vmm *vm, const char *name, int force)
{
	struct error *err = api_error();
	struct place place;
	int ret = check_vm(vm, err);

	if (ret < 0)
		return ret;
	pthread_mutex_lock(&vm->hotplug.changing);
	ret = find_place(vm, name, false, &place, err);
	ret = ret ?: begin_change(vm, err);
	if (ret == 0) {
		ret = unplug(vm, place, force, err);
		end_change(vm);
	}
	pthread_mutex_unlock(&vm->hotplug.changing);
	return ret < 0 ? error_wrap(err, ret, "cannot remove %.64s", name) : 0;
}
