// SPDX-License-Identifier: Apache-2.0
/* Starting a VM from a snapshot. */
#include "vmm/snapshot/restore.h"

#include "devices/disk/kind.h"
#include "devices/net/kind.h"
#include "vmm/command/builtin_init.h"
#include "vmm/snapshot/state.h"

static int read_snapshot(struct restore *restore, const char *path, struct error *err)
{
	struct snapshot_reader *file = &restore->file;
	int ret = snapshot_open(file, path, err);
	struct state_io io = state_loader(file->state, file->header.state_size, STATE_RESTORE, err);

	state_keep(&io, ret);
	saved_config_snapshot(&restore->saved, &io);
	restore->machine_offset = io.offset;
	return io.error;
}

static void close_snapshot(struct restore *restore)
{
	snapshot_close(&restore->file);
	saved_config_free(&restore->saved);
}

int vmm_read_snapshot_note(const char *path, char **note)
{
	struct restore restore = { 0 };
	int ret = read_snapshot(&restore, path, api_error());

	*note = NULL;
	if (ret == 0) {
		*note = restore.saved.note;
		restore.saved.note = NULL;
	}
	close_snapshot(&restore);
	return ret < 0 ? error_wrap(api_error(), ret, "cannot restore %s", path) : 0;
}

static int check_nets(const struct vmm *vm, struct error *err)
{
	const struct net_spec *net;

	for (size_t i = 0; (net = config_device(&vm->config, &net_kind, i)); i++) {
		if (net->kind == NET_FD && !vm->restore->has_new_nets)
			return error_set(
				err, -EBADF,
				"its network was a descriptor of another process\ngive --net again");
	}
	return 0;
}

/* Each stays locked from the check on, so that clones which start together cannot both take it. */
static int open_disks(struct vmm *vm, struct error *err)
{
	struct device_spec *spec;
	int ret = 0;

	for (size_t i = 0; ret == 0 && (spec = device_spec_at(vm->config.devices, &disk_kind, i));
	     i++) {
		struct restored_disk *disk = &vm->restore->disks[i];
		struct blk_config *config = spec->values;

		ret = restored_disk_open(disk, vm, i, config->disk, err);
		if (ret == 0 && disk->copy)
			ret = device_spec_set(spec, "file", disk->copy, err);
		config->disk.opened = &disk->image;
	}
	return ret;
}

static int prepare_memory(struct vmm *vm, struct error *err)
{
	struct restore *restore = vm->restore;

	vm->history.has_base = true;
	vm->history.fingerprint = restore->saved.fingerprint;
	if (restore->handler) {
		vm->machine.serve_memory = handler_serve;
		vm->machine.serve_opaque = restore->handler;
		return 0;
	}
	vm->machine.image = &restore->file.memory;
	vm->machine.copy_image = !restore->lease.is_mapped;
	lease_prepare_watch(&restore->lease);
	/* The first checkpoint reads every page anyway. */
	return vm->config.machine.rewind ? lease_verify(&restore->lease, err) : 0;
}

/* Some values, such as the balloon's size, come with the device's state. Those given anew win. */
static int update_device(struct vmm *vm, const struct device_kind *kind, size_t index,
			 struct error *err)
{
	const struct device_spec *spec = device_spec_at(vm->config.devices, kind, index);
	int ret = 0;

	for (const struct key *key = kind->keys; ret == 0 && key->name; key++) {
		if ((key->flags & (KEY_LIVE | KEY_SAVED)) == KEY_LIVE && device_spec_has(spec, key))
			ret = kind->update(devices_find(vm, kind, index), key, spec->values, err);
	}
	return ret;
}

static int update_devices(struct vmm *vm, struct error *err)
{
	int ret = 0;

	for (const struct device_kind *const *kind = device_kinds; *kind; kind++) {
		for (size_t i = 0; ret == 0 && config_device(&vm->config, *kind, i); i++)
			ret = update_device(vm, *kind, i, err);
	}
	return ret;
}

int restore_create_machine(struct vmm *vm, struct error *err)
{
	struct restore *restore = vm->restore;
	struct snapshot_reader *file = &restore->file;
	struct machine *machine = &vm->machine;
	int ret = check_nets(vm, err);

	ret = ret ?: open_disks(vm, err);
	ret = ret ?: devices_create(vm, err);
	ret = ret ?: prepare_memory(vm, err);
	ret = ret ?: arch_probe(machine, err);
	ret = ret   ?:
		      vm_load_state(vm, file->state + restore->machine_offset,
				    file->header.state_size - restore->machine_offset,
				    STATE_RESTORE, err);
	ret = ret ?: arch_new_generation(machine, err);
	ret = ret ?: update_devices(vm, err);
	free(file->state);
	file->state = NULL;
	return restore->handler ? handler_end_start(restore->handler, ret, err) : ret;
}

static uint64_t ram_size(const struct vm_config *config)
{
	return machine_ram_size(&config->machine);
}

/* The memory comes first, and then each disk that is kept. */
static bool contents_fit(const struct restore *restore, const struct vm_config *config)
{
	const struct saved_config *saved = &restore->saved;
	const struct snapshot_header *header = &restore->file.header;
	uint64_t size = header->contents_size, end = ram_size(config);

	if (header->flags & SNAPSHOT_RAW_MEMORY)
		size += ram_size(config);
	for (size_t i = 0; i < saved->nr_disks; i++) {
		const struct saved_disk *disk = &saved->disks[i];

		if (disk->kept_at && (disk->kept_at != end || disk->size > size))
			return false;
		if (disk->kept_at)
			end += align_up(disk->size, SNAPSHOT_ALIGNMENT);
	}
	return end == size && saved->nr_disks == config_count_devices(config, &disk_kind);
}

/* To pin all of it would copy every page anyway. */
static bool wants_own_memory(const struct vm_config *config)
{
	const struct machine_config *machine = &config->machine;

	return config_has(config, "memory-backing") ||
	       ((machine->spe || machine->pebs) && machine->pin.mode == PIN_ALL);
}

/* This comes before a change of user, since only a file's owner and root may take a lease. */
static int use_file(struct restore *restore, struct vmm *vm, const struct vm_config *config,
		    struct error *err)
{
	const struct saved_config *saved = &restore->saved;
	struct memory_image *image = &restore->file.memory;
	int ret =
		snapshot_open_memory(&restore->file, config->restore_memory, ram_size(config), err);

	if (ret < 0)
		return ret;
	image->has_digest = saved->has_digests && !saved->is_diff;
	image->digest = saved->memory_digest;
	restore->memory_path = strdup(config->restore_memory ?: config->restore);
	if (!restore->memory_path)
		return error_no_memory(err);
	if (!wants_own_memory(config))
		lease_take(&restore->lease, image, restore->memory_path, &vm->log);
	ret = snapshot_check_end(&restore->file, err);
	if (ret < 0 || !(restore->file.header.flags & SNAPSHOT_RAW_MEMORY))
		return ret;
	ret = fingerprint_check(&saved->fingerprint, image, err);
	return ret < 0 ? error_wrap(err, ret, "its memory, %s", restore->memory_path) : 0;
}

static int use_handler(struct restore *restore, struct vmm *vm, const struct vm_config *config,
		       struct error *err)
{
	const struct snapshot_header *header = &restore->file.header;

	if (config->restore_memory ||
	    (header->contents_offset && !(header->flags & SNAPSHOT_RAW_MEMORY)))
		return error_set(err, -EINVAL,
				 "its memory is in %s, and so a handler cannot provide it\n"
				 "give --restore-handler only the state file of a pair",
				 config->restore_memory ?: "the same file");
	restore->file.memory.part.size = ram_size(config);
	restore->memory_path = strdup(config->restore_handler);
	if (!restore->memory_path)
		return error_no_memory(err);
	return handler_create(&restore->handler, vm, restore->memory_path, err);
}

static int prepare(struct restore *restore, struct vmm *vm, struct vm_config *config,
		   struct error *err)
{
	const struct snapshot_header *header = &restore->file.header;
	int ret = read_snapshot(restore, vm->config.restore, err);

	if (ret == 0 && header->architecture != arch_elf_machine)
		return error_set(err, -ENOEXEC,
				 OTHER_CPU ", of another architecture\n" OTHER_CPU_CURE);
	if (ret == 0 && builtin_init_needed_by(&vm->config))
		return error_set(
			err, -EINVAL,
			"%s needs the built-in init, and its guest has none\nleave that out",
			builtin_init_needed_by(&vm->config));
	ret = ret ?: saved_config_merge(&restore->saved, config, err);
	if (ret == 0 && !contents_fit(restore, config))
		return error_set(
			err, -EBADMSG,
			"its memory or its disks are not the size of its guest's\ntake the snapshot again");
	config->builtin_init = BUILTIN_INIT_OFF;
	restore->has_new_disks = config_device(&vm->config, &disk_kind, 0);
	restore->has_new_nets = config_device(&vm->config, &net_kind, 0);
	if (ret < 0)
		return ret;
	return (config->restore_handler ? use_handler : use_file)(restore, vm, config, err);
}

static void exchange(struct vmm *vm, struct vm_config *config)
{
	const struct vm_config own = vm->config;

	vm->config = *config;
	*config = own;
}

int vm_restore(struct vmm *vm, struct error *err)
{
	struct vm_config config;
	int ret;

	vm->restore = calloc(1, sizeof(*vm->restore));
	if (!vm->restore)
		return error_no_memory(err);
	vm->restore->lease = MEMORY_LEASE_INIT;
	vm->restore->file = SNAPSHOT_READER_INIT;
	ret = config_copy(&config, &vm->config, err) ?: prepare(vm->restore, vm, &config, err);
	if (ret == 0) {
		exchange(vm, &config);
		ret = vm_start(vm, err);
		if (ret < 0)
			exchange(vm, &config);
	}
	config_free(&config);
	vm->restore->has_run = ret == 0;
	if (ret == 0)
		return 0;
	restore_free(vm);
	return error_wrap(err, ret, "cannot restore %s", vm->config.restore);
}

int restore_start_thread(struct vmm *vm, struct error *err)
{
	if (!vm->restore)
		return 0;
	return vm->restore->handler ? handler_start_watch(vm->restore->handler, err) :
				      lease_start_watch(&vm->restore->lease, vm, err);
}

void restore_end_thread(struct vmm *vm)
{
	if (!vm->restore)
		return;
	lease_end_watch(&vm->restore->lease);
	handler_destroy(vm->restore->handler);
	vm->restore->handler = NULL;
}

void restore_lock_memory(struct vmm *vm)
{
	if (vm->restore)
		pthread_mutex_lock(&vm->restore->lease.lock);
}

void restore_unlock_memory(struct vmm *vm)
{
	if (vm->restore)
		pthread_mutex_unlock(&vm->restore->lease.lock);
}

int restore_check_memory(struct vmm *vm, struct error *err)
{
	return vm->restore ? lease_check(&vm->restore->lease, err) : 0;
}

void restore_explain_fault(struct vmm *vm, struct error *err)
{
	if (vm->machine.memory.image)
		error_append(err,
			     "\nthe memory comes from %s: see that it is whole and can be read, "
			     "and that the host has memory to spare",
			     vm->restore->memory_path);
	else
		error_append(err, "\nsee that the host has memory, or huge pages, to spare");
}

void restore_free(struct vmm *vm)
{
	struct restore *restore = vm->restore;

	if (!restore)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(restore->disks); i++)
		restored_disk_close(&restore->disks[i], restore->has_run);
	handler_destroy(restore->handler);
	close_snapshot(restore);
	free(restore->memory_path);
	free(restore);
	vm->restore = NULL;
}
