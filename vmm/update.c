// SPDX-License-Identifier: Apache-2.0
/* Changes to the devices of a VM that runs. */
#include <stdio.h>

#include "devices/virtio/blk.h"
#include "vmm/vm.h"

/* The flow that the limit *@setting is for, or NULL. Its direction is taken off the name. */
static struct virtio_flow *find_flow(struct virtio_device *device, const char **setting)
{
	const char *name = *setting;

	if (device->id == VIRTIO_ID_VSOCK)
		return NULL;
	if (device->id != VIRTIO_ID_NET)
		return &device->traffic.rx;
	if (strncmp(name, "rx-", 3) != 0 && strncmp(name, "tx-", 3) != 0)
		return NULL;
	*setting += 3;
	return *name == 'r' ? &device->traffic.rx : &device->traffic.tx;
}

static int update(struct virtio_device *device, const char *setting, const char *value,
		  struct error *err)
{
	const char *limit_name = setting;
	struct virtio_flow *flow = find_flow(device, &limit_name);
	int limit = limit_kind_find(limit_name);
	struct rate rate;

	if (!value)
		return error_set(err, -EINVAL, "%.64s needs a value", setting);
	if (device->id == VIRTIO_ID_BLOCK && strcmp(setting, "file") == 0)
		return virtio_blk_replace(device, value, err);
	if (!flow || limit < 0)
		return error_set(
			err, -ENOENT,
			"there is no setting '%.64s'\n"
			"a disk has file, bytes and ops; a net has rx-bytes, rx-ops, tx-bytes and tx-ops",
			setting);
	return rate_parse(&rate, (enum limit_kind)limit, value, err) ?:
		       virtio_set_limit(device, flow, (enum limit_kind)limit, rate, err);
}

int devices_update(struct vmm *vm, const char *name, const char *setting, const char *value,
		   struct error *err)
{
	struct virtio_device *device = devices_find(vm, name, strlen(name));
	int ret;

	if (!device)
		return error_set(
			err, -ENODEV,
			"the guest has no device '%.64s'\nnames are like disk0, net0 and rng",
			name);
	ret = update(device, setting, value, err);
	return ret < 0 ? error_wrap(err, ret, "%s", name) : 0;
}

int vmm_update_device(struct vmm *vm, const char *name, const char *setting, const char *value)
{
	int ret = api_require_started(vm) ?: api_require_outside(vm);
	char key[64];

	ret = ret ?: devices_update(vm, name, setting, value, api_error());
	snprintf(key, sizeof(key), "%s.%s", name, setting);
	return api_note_change(vm, key, value, ret);
}
