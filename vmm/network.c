// SPDX-License-Identifier: Apache-2.0
/* Turns each --net into a link and a device, and chooses the guest's addresses. */
#include <arpa/inet.h>
#include <stdio.h>
#include <sys/random.h>

#include "devices/net/tap.h"
#include "devices/virtio/net.h"
#include "vmm/vm.h"

/* Locally administered, and not multicast. */
#define MAC_FIRST_BYTE 0x02

static struct in_addr user_address(unsigned int subnet, uint8_t host)
{
	return (struct in_addr){ htonl(10U << 24 | (2 + subnet) << 8 | host) };
}

/* The addresses that people know from QEMU: 10.0.2.15, then 10.0.3.15 and so on. */
static struct net_address choose_address(const struct net_spec *spec, unsigned int subnet)
{
	struct net_address result = {
		user_address(subnet, 15), user_address(subnet, 2), user_address(subnet, 3), 24,
		{ MAC_FIRST_BYTE },
	};

	memcpy(result.mac + 2, &result.address, sizeof(result.address));
	if (spec->has_mac)
		memcpy(result.mac, spec->mac, ETH_ALEN);
	return result;
}

/* The format is in Linux's Documentation/admin-guide/nfs/nfsroot.rst. */
static void announce(struct vmm *vm, const struct net_address *address, size_t interface)
{
	const struct in_addr fields[] = {
		address->address,
		address->gateway,
		{ htonl(UINT32_MAX << (32 - address->prefix)) },
		address->dns,
	};
	char text[ARRAY_SIZE(fields)][INET_ADDRSTRLEN];

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		inet_ntop(AF_INET, &fields[i], text[i], sizeof(text[i]));
	snprintf(vm->machine.ip_argument, sizeof(vm->machine.ip_argument),
		 " ip=%s::%s:%s::eth%zu:off:%s", text[0], text[1], text[2], interface, text[3]);
	vm->user_net = *address;
}

static int add_user(struct vmm *vm, struct virtio_device **device, const struct net_spec *spec,
		    size_t interface, unsigned int subnet, struct error *err)
{
	struct net_address address = choose_address(spec, subnet);
	struct net_link *link;
	int ret = passt_open(&link, spec, &address, &vm->loop, err);

	if (ret < 0)
		return ret;
	if (subnet == 0)
		announce(vm, &address, interface);
	return virtio_net_create(device, &vm->machine.host, link, address.mac, err);
}

static int add_tap(struct vmm *vm, struct virtio_device **device, const struct net_spec *spec,
		   struct error *err)
{
	/* Guests on one bridge must differ. */
	uint8_t random[ETH_ALEN] = { MAC_FIRST_BYTE };
	struct net_link *link;
	int ret;

	if (!spec->has_mac && getrandom(random + 1, ETH_ALEN - 1, 0) < 0)
		return error_errno(err, "cannot choose a MAC address");
	ret = tap_open(&link, spec, vm->config.machine.cpus, err);
	if (ret < 0)
		return ret;
	link->mtu = spec->mtu;
	return virtio_net_create(device, &vm->machine.host, link,
				 spec->has_mac ? spec->mac : random, err);
}

int vmm_set_metadata_callback(struct vmm *vm, vmm_metadata_fn *callback, void *opaque)
{
	int ret = api_require_new(vm);

	_Static_assert(VMM_METADATA_MAX_RECEIVED == TCP_MAX_RECEIVED, "vmm.h promises the size");
	if (ret == 0)
		vm->metadata = (struct tcp_service){ callback, opaque };
	return ret;
}

static int configure(const struct vmm *vm, struct virtio_device *device,
		     const struct net_spec *spec, struct error *err)
{
	int ret = virtio_set_limits(device, &device->traffic.rx, &spec->rx, err);

	ret = ret ?: virtio_set_limits(device, &device->traffic.tx, &spec->tx, err);
	if (ret < 0 || !spec->metadata.s_addr)
		return ret;
	if (!vm->metadata.serve)
		return error_set(
			err, -EINVAL,
			"nothing serves its metadata\n"
			"add --api-sock, or in a program call vmm_set_metadata_callback()");
	return virtio_net_add_link_host(device, spec->metadata, vm->metadata, err);
}

int network_create(struct vmm *vm, struct error *err)
{
	const struct string_list *nets = &vm->config.nets;
	unsigned int nr_users = 0;

	vm->user_net = (struct net_address){ 0 };
	for (size_t i = 0; i < nets->count; i++) {
		struct virtio_device **device = vm_new_device(vm, err);
		struct net_spec spec;
		int ret;

		if (!device)
			return -ENOSPC;
		ret = net_spec_parse(&spec, nets->items[i], err);
		if (ret == 0)
			ret = spec.kind == NET_USER ?
				      add_user(vm, device, &spec, i, nr_users++, err) :
				      add_tap(vm, device, &spec, err);
		ret = ret ?: configure(vm, *device, &spec, err);
		if (ret < 0)
			return error_wrap(err, ret, "--net %.80s", nets->items[i]);
	}
	return 0;
}
