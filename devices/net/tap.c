// SPDX-License-Identifier: Apache-2.0
#include "devices/net/tap.h"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "base/file.h"
#include "base/patience.h"

#define MACVTAP_PREFIX "/dev/tap"

struct tap {
	struct net_link link;
	char name[IFNAMSIZ];
	unsigned int nr_attached;
};

static struct tap *to_tap(struct net_link *link)
{
	return container_of(link, struct tap, link);
}

/* A descriptor that was opened without IFF_VNET_HDR carries bare frames, and has no offloads. */
static size_t missing_header(const struct net_link *link)
{
	return link->ops->set_offloads ? 0 : NET_HEADER_SIZE;
}

static ssize_t tap_receive(struct net_link *link, unsigned int queue,
			   uint8_t packet[NET_MAX_PACKET])
{
	size_t skip = missing_header(link);
	ssize_t got = read(link->fds[queue], packet + skip, NET_MAX_PACKET - skip);

	/* Other errors are about one packet, such as an offload that the header cannot express. */
	if (got < 0)
		return errno == EAGAIN || errno == EBADFD ? -errno : 0;
	memset(packet, 0, skip);
	got += (ssize_t)skip;
	return (size_t)got < NET_MAX_PACKET ? got : 0;
}

/* The kernel copies the header once and validates it. */
static bool tap_send(struct net_link *link, unsigned int queue, struct iov *packet)
{
	iov_skip(packet, missing_header(link));
	if (writev(link->fds[queue], packet->pieces, (int)packet->count) >= 0)
		return true;
	link->has_dropped = errno != EAGAIN;
	return link->has_dropped;
}

static void tap_set_offloads(struct net_link *link, uint64_t features)
{
	unsigned long flags = 0;

	if (features & BIT(VIRTIO_NET_F_GUEST_TSO4))
		flags |= TUN_F_TSO4;
	if (features & BIT(VIRTIO_NET_F_GUEST_TSO6))
		flags |= TUN_F_TSO6;
	if (flags && (features & BIT(VIRTIO_NET_F_GUEST_ECN)))
		flags |= TUN_F_TSO_ECN;
	ioctl(link->fds[0], TUNSETOFFLOAD,
	      features & BIT(VIRTIO_NET_F_GUEST_CSUM) ? flags | TUN_F_CSUM : 0);
}

/* The host spreads flows over the attached queues, so one that the guest ignores must go. */
static void tap_set_queues(struct net_link *link, unsigned int count)
{
	struct ifreq attach = { .ifr_flags = IFF_ATTACH_QUEUE };
	struct ifreq detach = { .ifr_flags = IFF_DETACH_QUEUE };
	struct tap *tap = to_tap(link);

	while (tap->nr_attached < count)
		ioctl(link->fds[tap->nr_attached++], TUNSETQUEUE, &attach);
	while (tap->nr_attached > count)
		ioctl(link->fds[--tap->nr_attached], TUNSETQUEUE, &detach);
}

static void tap_explain(struct net_link *link, int code, struct error *err)
{
	error_format(err, "the tap %s has been deleted", to_tap(link)->name);
}

/* The tap outlives us, and its next user may know nothing of offloads or detached queues. */
static void tap_destroy(struct net_link *link)
{
	if (link->nr_queues && link->ops->set_offloads)
		tap_set_offloads(link, 0);
	tap_set_queues(link, link->nr_queues);
	for (unsigned int i = 0; i < link->nr_queues; i++)
		close(link->fds[i]);
	free(to_tap(link));
}

static const struct net_link_ops offloading_ops = {
	tap_receive, tap_send, tap_set_offloads, tap_set_queues, tap_explain, tap_destroy,
};

static const struct net_link_ops plain_ops = {
	tap_receive, tap_send, NULL, tap_set_queues, tap_explain, tap_destroy,
};

static void add_queue(struct tap *tap, int fd)
{
	tap->link.fds[tap->link.nr_queues++] = fd;
	tap->nr_attached++;
}

static int explain_refusal(const char *name, int code, struct error *err)
{
	if (code == -EINVAL)
		return error_set(
			err, code,
			"%s is not a tap\n"
			"name one that `ip tuntap` lists as such, or a macvtap with its /dev/tapN",
			name);
	if (code == -EBUSY)
		return error_set(err, code,
				 "another process is using the tap %s\ngive each guest its own",
				 name);
	error_format_code(err, code, "cannot attach to the tap %s", name);
	if (code == -EPERM)
		error_append(
			err,
			"\nmake one that is yours: sudo ip tuntap add NAME mode tap user $USER");
	return code;
}

/* Attach one more queue, and tell whether the tap can have several. */
static int attach_queue(struct tap *tap, bool *multi_queue, struct error *err)
{
	struct ifreq request = { .ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR };
	auto_close int fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
	int ret, tries = PATIENCE_TRIES;

	if (fd < 0) {
		ret = error_errno(err, "cannot open /dev/net/tun");
		return error_hint(err, ret, "%s, or use --net user",
				  ret == -EACCES ? "give it its usual mode, 666" :
						   "load its driver with sudo modprobe tun");
	}
	memcpy(request.ifr_name, tap->name, sizeof(tap->name));
	/* The flag has to be the one that the tap was made with. */
	do
		ret = ioctl(fd, TUNSETIFF, &request);
	while (try_again(ret < 0 && errno == EBUSY, &tries));
	*multi_queue = ret < 0 && errno == EINVAL;
	if (*multi_queue) {
		request.ifr_flags |= IFF_MULTI_QUEUE;
		ret = ioctl(fd, TUNSETIFF, &request);
	}
	if (ret < 0)
		return explain_refusal(tap->name, last_errno(), err);
	add_queue(tap, take_fd(&fd));
	return 0;
}

/* Each open of a macvtap's node is one more queue. */
static int open_macvtap(struct tap *tap, const char *node, unsigned int count, struct error *err)
{
	struct ifreq request = { .ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR };

	request.ifr_flags |= count > 1 ? IFF_MULTI_QUEUE : 0;
	do {
		auto_close int fd = open(node, O_RDWR | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
		struct ifreq address = { 0 };
		int ret;

		if (fd < 0) {
			ret = error_errno(err, "cannot open the macvtap %s", node);
			return error_hint(err, ret, "see that it exists, and that it is yours");
		}
		if (ioctl(fd, TUNSETIFF, &request) < 0 || ioctl(fd, SIOCGIFHWADDR, &address) < 0)
			return error_errno(err, "%s is not a macvtap", node);
		memcpy(tap->name, address.ifr_name, sizeof(tap->name) - 1);
		memcpy(tap->link.mac, address.ifr_hwaddr.sa_data, ETH_ALEN);
		tap->link.has_mac = true;
		add_queue(tap, take_fd(&fd));
	} while (tap->link.nr_queues < count);
	return 0;
}

/* A macvtap's node is named after its index, which an interface of another namespace can have too.
 */
static bool find_macvtap(const char *name, char *node, size_t size)
{
	struct ifreq request = { 0 };
	auto_close int fd = -1;

	snprintf(node, size, MACVTAP_PREFIX "%u", if_nametoindex(name));
	fd = open(node, O_RDWR | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	return fd >= 0 && ioctl(fd, TUNGETIFF, &request) == 0 && !strcmp(request.ifr_name, name);
}

static int open_by_name(struct tap *tap, const struct net_spec *spec, uint64_t default_queues,
			struct error *err)
{
	uint64_t count = spec->nr_queues ?: min_u64(default_queues, NET_MAX_QUEUES);
	bool multi_queue = false;
	char node[32];
	int ret = 0;

	if (strncmp(spec->tap, MACVTAP_PREFIX, strlen(MACVTAP_PREFIX)) == 0)
		return open_macvtap(tap, spec->tap, spec->nr_queues, err);
	memcpy(tap->name, spec->tap, sizeof(tap->name));
	/* For root the kernel would make a tap of any name, connected to nothing. */
	if (!if_nametoindex(tap->name) && errno == ENODEV)
		return error_set(err, -ENODEV,
				 "the host has no interface %s\n"
				 "make it: sudo ip tuntap add %s mode tap user $USER",
				 tap->name, tap->name);
	do {
		ret = attach_queue(tap, &multi_queue, err);
	} while (ret == 0 && multi_queue && tap->link.nr_queues < count);
	if (ret == -EINVAL && find_macvtap(tap->name, node, sizeof(node)))
		return open_macvtap(tap, node, spec->nr_queues, err);
	if (ret == 0 && tap->link.nr_queues < spec->nr_queues)
		return error_set(
			err, -EINVAL,
			"the tap %s has only one queue\n"
			"make it with: sudo ip tuntap add %s mode tap multi_queue user $USER",
			tap->name, tap->name);
	return ret;
}

/* TUNGETIFF uses the bit of IFF_NO_PI for something else. sysfs may not show this tap. */
static bool has_packet_information(const char *name)
{
	char flags[16];

	return file_read_line(flags, sizeof(flags), "/sys/class/net/%s/tun_flags", name) == 0 &&
	       !(strtoul(flags, NULL, 16) & IFF_NO_PI);
}

static int adopt_queue(struct tap *tap, int number, struct error *err)
{
	auto_close int fd = fcntl(number, F_DUPFD_CLOEXEC, 0);
	struct ifreq request = { 0 };
	int on = 1;

	if (fd < 0 && errno != EBADF)
		return error_errno(err, "cannot duplicate descriptor %d", number);
	if (fd < 0 || ioctl(fd, TUNGETIFF, &request) < 0 || !(request.ifr_flags & IFF_TAP) ||
	    has_packet_information(request.ifr_name))
		return error_set(err, -EBADF,
				 "descriptor %d is not an open tap of bare Ethernet frames\n"
				 "let vmm inherit one that is attached with IFF_TAP and IFF_NO_PI",
				 number);
	if (tap->link.nr_queues && strcmp(tap->name, request.ifr_name) != 0)
		return error_set(err, -EINVAL,
				 "the descriptors belong to two taps, %s and %s\n"
				 "give each a --net of its own",
				 tap->name, request.ifr_name);
	if (ioctl(fd, FIONBIO, &on) < 0)
		return error_errno(err, "cannot make descriptor %d non-blocking", number);

	memcpy(tap->name, request.ifr_name, sizeof(tap->name));
	tap->link.ops = request.ifr_flags & IFF_VNET_HDR ? &offloading_ops : &plain_ops;
	add_queue(tap, take_fd(&fd));
	return 0;
}

static int configure(struct tap *tap, struct error *err)
{
	int size = NET_HEADER_SIZE;

	/* A tap keeps these for itself, and a macvtap for each queue. */
	for (unsigned int i = 0; i < tap->link.nr_queues; i++) {
		if (ioctl(tap->link.fds[i], TUNSETVNETHDRSZ, &size) < 0 ||
		    ioctl(tap->link.fds[i], TUNSETOFFLOAD, 0UL) < 0)
			return error_errno(err, "cannot configure the tap %s", tap->name);
	}
	tap_set_queues(&tap->link, 1);
	return 0;
}

int tap_open(struct net_link **link, const struct net_spec *spec, uint64_t default_queues,
	     struct error *err)
{
	struct tap *tap = calloc(1, sizeof(*tap));
	int ret = 0;

	if (!tap)
		return error_no_memory(err);
	tap->link.ops = &offloading_ops;
	if (spec->kind == NET_TAP)
		ret = open_by_name(tap, spec, default_queues, err);
	for (unsigned int i = 0; ret == 0 && spec->kind == NET_FD && i < spec->nr_queues; i++)
		ret = adopt_queue(tap, spec->fds[i], err);
	ret = ret ?: configure(tap, err);
	if (ret < 0)
		tap_destroy(&tap->link);
	else
		*link = &tap->link;
	return ret;
}
