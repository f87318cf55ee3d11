// SPDX-License-Identifier: Apache-2.0
/* Turns each --net into a link and a device, and chooses the guest's addresses. */
#include "devices/net/kind.h"

#include <arpa/inet.h>
#include <linux/if_tun.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/socket.h>

#include "devices/net/passt.h"
#include "devices/net/tap.h"
#include "devices/virtio/net.h"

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
static void announce(struct device_setup *setup, const struct net_address *address)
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
	snprintf(setup->ip_argument, sizeof(setup->ip_argument), " ip=%s::%s:%s::eth%u:off:%s",
		 text[0], text[1], text[2], setup->index, text[3]);
}

/* Each --net user has a subnet of its own. */
static unsigned int count_earlier_users(const struct device_setup *setup)
{
	unsigned int count = 0;

	for (unsigned int i = 0; i < setup->index; i++) {
		const struct net_spec *other = device_spec_at(setup->specs, &net_kind, i)->values;

		count += other->kind == NET_USER;
	}
	return count;
}

static int add_user(struct virtio_device **device, const struct net_spec *spec,
		    struct device_setup *setup, struct error *err)
{
	unsigned int subnet = count_earlier_users(setup);
	struct net_address address = choose_address(spec, subnet);
	struct net_link *link;
	int ret = passt_open(&link, spec, &address, setup->host->loop, err);

	if (ret < 0)
		return ret;
	if (subnet == 0)
		announce(setup, &address);
	return virtio_net_create(device, setup->host, link, address.mac, err);
}

static int add_tap(struct virtio_device **device, const struct net_spec *spec,
		   const struct device_setup *setup, struct error *err)
{
	/* Guests on one bridge must differ. */
	uint8_t fallback[ETH_ALEN] = { MAC_FIRST_BYTE };
	struct net_link *link;
	int ret;

	if (!spec->has_mac && getrandom(fallback + 1, ETH_ALEN - 1, 0) < 0)
		return error_errno(err, "cannot choose a MAC address");
	ret = tap_open(&link, spec, setup->nr_cpus, err);
	if (ret < 0)
		return ret;
	link->mtu = spec->mtu;
	if (link->has_mac)
		memcpy(fallback, link->mac, ETH_ALEN);
	return virtio_net_create(device, setup->host, link, spec->has_mac ? spec->mac : fallback,
				 err);
}

static int add_metadata(struct virtio_device *device, const struct net_spec *spec,
			const struct device_setup *setup, struct error *err)
{
	if (!spec->metadata.s_addr)
		return 0;
	if (!setup->metadata.serve)
		return error_set(
			err, -EINVAL,
			"nothing serves its metadata\n"
			"add --api-sock, or in a program call vmm_set_metadata_callback()");
	return virtio_net_add_link_host(device, spec->metadata, setup->metadata, err);
}

static int net_create(struct virtio_device **device, const void *values, struct device_setup *setup,
		      struct error *err)
{
	const struct net_spec *spec = values;
	int ret;

	if (spec->kind == NET_USER && setup->late_slot)
		return error_set(err, -ENOTSUP,
				 "a VM that runs can start no helper program\nuse a tap");
	ret = spec->kind == NET_USER ? add_user(device, spec, setup, err) :
				       add_tap(device, spec, setup, err);
	if (ret == 0)
		ret = virtio_set_limits(*device, &(*device)->traffic.rx, &spec->rx, err);
	if (ret == 0)
		ret = virtio_set_limits(*device, &(*device)->traffic.tx, &spec->tx, err);
	return ret < 0 ? ret : add_metadata(*device, spec, setup, err);
}

static int net_check(const void *values, struct error *err)
{
	if (((const struct net_spec *)values)->kind != NET_NONE)
		return 0;
	return error_set(err, -EINVAL, "it names no interface\nbegin with user, tap=NAME or fd=N");
}

static int net_update(struct virtio_device *device, const struct key *key, const void *values,
		      struct error *err)
{
	bool is_rx = strncmp(key->name, "rx-", strlen("rx-")) == 0;

	return virtio_update_limit(device, is_rx ? &device->traffic.rx : &device->traffic.tx, key,
				   values, err);
}

static const struct device_counter counters[] = {
	{ "net.rx_packets", traffic_rx_requests },
	{ "net.rx_bytes", traffic_rx_bytes },
	{ "net.rx_throttles", traffic_rx_throttles },
	{ "net.tx_packets", traffic_tx_requests },
	{ "net.tx_bytes", traffic_tx_bytes },
	{ "net.tx_throttles", traffic_tx_throttles },
	{ NULL },
};

static const struct syscall_rule calls[] = {
	SYSCALL_IOCTL(TUNSETOFFLOAD),
	SYSCALL_IOCTL(TUNSETQUEUE),
	LIMIT_SYSCALLS,
	SYSCALLS_END,
};

static const struct syscall_rule plug_calls[] = {
	SYSCALL_WITH(socket, 0, AF_UNIX), /* to look an interface up */
	SYSCALL_IOCTL(SIOCGIFINDEX),
	SYSCALL_IOCTL(SIOCGIFHWADDR),
	SYSCALL_IOCTL(TUNSETIFF),
	SYSCALL_IOCTL(TUNGETIFF),
	SYSCALL_IOCTL(TUNSETVNETHDRSZ),
	SYSCALL_IOCTL(FIONBIO),
	SYSCALLS_END,
};

const struct device_kind net_kind = {
	.name = "net",
	.id = VIRTIO_ID_NET,
	.repeats = true,
	.argument = "user|tap=NAME|fd=N",
	.topic = "everyday",
	.help = "A network interface. May be repeated. To user, which needs no privilege, add "
		",tcp=[ADDRESS:]HOSTPORT[:GUESTPORT] or ,udp=... to forward a port, and "
		",host-loopback to let the guest reach the host's. A tap may be a macvtap, by its name or as /dev/tapN. "
		"Add ,queues=N to tap. Any takes "
		",mac=ADDRESS ,mtu=N ,metadata[=ADDRESS] for the API's metadata service, and the "
		"limits ,rx-bytes=RATE ,rx-ops=RATE ,tx-bytes=RATE ,tx-ops=RATE.",
	.keys = net_keys,
	.size = sizeof(struct net_spec),
	.is_saved = true,
	.check = net_check,
	.create = net_create,
	.update = net_update,
	.counters = counters,
	.driver = { "virtio_net", "VIRTIO_NET", "--net", VIRTIO_DRIVERS "virtio_net" },
	.calls = calls,
	.plug_calls = plug_calls,
};
