// SPDX-License-Identifier: Apache-2.0
#include "devices/vsock/kind.h"

#include <sys/socket.h>

#include "devices/virtio/vsock.h"

#define AT(member) offsetof(struct vsock_spec, member)

static const struct key keys[] = {
	{ "path", "vsock.sock", &name_type, AT(path),
	  KEY_SAVED | KEY_IMPLIES | KEY_WRITES | KEY_IS_SOCKET },
	/* The lower addresses are the host's, and the highest means any. */
	{ "cid", "N", &count_type, AT(cid), KEY_SAVED | KEY_SHAPES, .fallback = "3", .min = 3,
	  .max = UINT32_MAX - 1, .option = "vsock-cid", .topic = "devices",
	  .help = "The guest's address on the vsock." },
	{ NULL },
};

static int vsock_check(const void *values, struct error *err)
{
	const struct vsock_spec *spec = values;

	return spec->path ? 0 : error_set(err, -EINVAL, "it has no socket\nset the key path");
}

static int vsock_create(struct virtio_device **device, const void *values,
			struct device_setup *setup, struct error *err)
{
	const struct vsock_spec *spec = values;
	int ret = virtio_vsock_create(device, setup->host, spec->path, err);

	if (ret == 0)
		virtio_vsock_set_cid(*device, (uint32_t)spec->cid);
	return ret;
}

static const struct device_counter counters[] = {
	{ "vsock.rx_packets", traffic_rx_requests },
	{ "vsock.rx_bytes", traffic_rx_bytes },
	{ "vsock.tx_packets", traffic_tx_requests },
	{ "vsock.tx_bytes", traffic_tx_bytes },
	{ NULL },
};

static const struct syscall_rule calls[] = {
	SYSCALL_WITH(socket, 0, AF_UNIX),
	SYSCALL(connect),
	SYSCALL(accept4),
	SYSCALL_WITH(setsockopt, 2, SO_SNDBUF),
	/* The socket is removed at the end. */
	SYSCALL(unlinkat),
#ifdef SYS_unlink
	SYSCALL(unlink),
#endif
	SYSCALLS_END,
};

const struct device_kind vsock_kind = {
	.name = "vsock",
	.id = VIRTIO_ID_VSOCK,
	.argument = "PATH",
	.topic = "devices",
	.help = "A vsock device, reached through this Unix socket.",
	.keys = keys,
	.size = sizeof(struct vsock_spec),
	.is_saved = true,
	.check = vsock_check,
	.create = vsock_create,
	.counters = counters,
	.driver = { "vmw_vsock_virtio_transport", "VIRTIO_VSOCKETS", "--vsock",
		    VIRTIO_DRIVERS "vmw_vsock_virtio_transport" },
	.calls = calls,
};
