// SPDX-License-Identifier: Apache-2.0
/*
 * Changes to a VM that runs. A value is parsed into a draft and carried out. Only then does it move
 * into vm->current, by an exchange that cannot fail.
 */
#include "vmm/vm.h"

/* What carries out each row of config_keys that has KEY_LIVE */
static const struct {
	size_t offset;
	int (*apply)(struct vmm *vm, const struct vm_config *draft, struct error *err);
} live_options[] = {
	{ offsetof(struct vm_config, machine.pin.limit), pins_set_limit },
};

static void remember(struct vmm *vm, const struct key *key, void *current, void *draft)
{
	pthread_mutex_lock(&vm->current_lock);
	key_swap(key, current, draft);
	pthread_mutex_unlock(&vm->current_lock);
}

static int update_machine(struct vmm *vm, const struct key *key, const char *value,
			  struct error *err)
{
	struct vm_config draft = { 0 };
	int ret = config_set(&draft, key->name, value, err);

	for (size_t i = 0; ret == 0 && i < ARRAY_SIZE(live_options); i++) {
		if (live_options[i].offset == key->offset)
			ret = live_options[i].apply(vm, &draft, err);
	}
	if (ret == 0)
		remember(vm, key, &vm->current, &draft);
	config_free(&draft);
	return ret;
}

static int update_device(struct vmm *vm, const struct device_spec *draft, size_t index,
			 const struct key *key, struct error *err)
{
	const struct device_kind *kind = draft->kind;
	struct virtio_device *device = devices_find(vm, kind, index);
	int ret = config_check_device(&vm->config, draft, err);

	if (ret == 0)
		ret = kind->update(device, key, draft->values, err);
	virtio_note(device, ret < 0 ? EVENT_UPDATE_FAILURES : EVENT_UPDATES);
	if (ret == 0)
		remember(vm, key, config_device(&vm->current, kind, index), draft->values);
	return ret;
}

static int update_device_option(struct vmm *vm, const struct option *option, const char *value,
				struct error *err)
{
	const char *device = option->kind->name;
	struct vm_config draft = { 0 };
	int ret;

	if (!config_device(&vm->config, option->kind, 0))
		return error_set(err, -ENODEV, "the guest has no %s\nstart it with --%s", device,
				 device);
	ret = config_set(&draft, option->name, value, err);
	pthread_rwlock_rdlock(&vm->hotplug.list_lock);
	if (ret == 0)
		ret = update_device(vm, draft.devices, 0, option->key, err);
	pthread_rwlock_unlock(&vm->hotplug.list_lock);
	config_free(&draft);
	return ret;
}

int vm_update_option(struct vmm *vm, const char *name, const char *value, struct error *err)
{
	struct option option;
	int ret = option_find(name, &option, err);

	if (ret < 0)
		return ret;
	if (!option.key || !(option.key->flags & KEY_LIVE))
		return error_set(err, -EBUSY,
				 "the VM has been started already, and --%s cannot change", name);
	return option.kind ? update_device_option(vm, &option, value, err) :
			     update_machine(vm, option.key, value, err);
}

static int refuse_setting(const struct device_kind *kind, const char *setting, struct error *err)
{
	const char *before = "\nchoose among ";

	error_format(err, "there is no setting '%.64s' that can change", setting);
	for (const struct key *key = kind->keys; key->name; key++) {
		if (key->flags & KEY_LIVE) {
			error_append(err, "%s%s", before, key->name);
			before = ", ";
		}
	}
	return -ENOENT;
}

static int update_setting(struct vmm *vm, const struct device_kind *kind, size_t index,
			  const char *setting, const char *value, struct error *err)
{
	const struct key *key = keys_find(kind->keys, setting);
	struct device_spec *draft;
	int ret;

	if (!key || !(key->flags & KEY_LIVE))
		return refuse_setting(kind, setting, err);
	draft = device_spec_create(kind);
	if (!draft)
		return error_no_memory(err);
	ret = device_spec_set(draft, setting, value, err);
	if (ret == 0)
		ret = update_device(vm, draft, index, key, err);
	device_spec_free(draft);
	return ret;
}

static int update_named(struct vmm *vm, const char *name, const char *setting, const char *value,
			struct error *err)
{
	size_t index = 0;
	const struct device_kind *kind = device_name_parse(name, strlen(name), &index);
	int ret;

	if (!kind || !config_device(&vm->current, kind, index))
		return error_set(
			err, -ENODEV,
			"the guest has no device '%.64s'\nnames are like disk0, net0 and rng",
			name);
	ret = update_setting(vm, kind, index, setting, value, err);
	return ret < 0 ? error_wrap(err, ret, "%s", name) : 0;
}

int vmm_update_device(struct vmm *vm, const char *name, const char *setting, const char *value)
{
	int ret = api_require_started(vm) ?: api_require_outside(vm);

	if (ret < 0)
		return ret;
	pthread_rwlock_rdlock(&vm->hotplug.list_lock);
	ret = update_named(vm, name, setting, value, api_error());
	pthread_rwlock_unlock(&vm->hotplug.list_lock);
	return ret;
}
