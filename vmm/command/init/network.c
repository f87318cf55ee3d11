// SPDX-License-Identifier: Apache-2.0
/* Brings up loopback, and obeys the kernel's ip= argument, which stock kernels ignore. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <net/route.h>
#include <stdio.h>

#include "vmm/command/init/init.h"

/* See Documentation/admin-guide/nfs/nfsroot.rst in Linux. */
enum ip_field {
	ADDRESS,
	SERVER,
	GATEWAY,
	NETMASK,
	HOST_NAME,
	DEVICE,
	AUTOCONF,
	DNS0,
	DNS1,
	NR_FIELDS
};

/* The last ip= wins. Fields that it leaves out are empty. */
static bool read_argument(const char *fields[NR_FIELDS])
{
	auto_close int fd = open("/proc/cmdline", O_RDONLY | O_CLOEXEC);
	static char line[4096];
	char *rest = line, *value = NULL;

	if (fd < 0 || read(fd, line, sizeof(line) - 1) < 0)
		return false;
	for (char *word; (word = strsep(&rest, " \n"));) {
		if (strncmp(word, "ip=", strlen("ip=")) == 0)
			value = word + strlen("ip=");
	}
	if (!value || !strchr(value, ':'))
		return false;
	for (int i = 0; i < NR_FIELDS; i++)
		fields[i] = strsep(&value, ":") ?: "";
	return *fields[ADDRESS];
}

static bool parse_address(const char *text, struct sockaddr *result)
{
	struct sockaddr_in address = { .sin_family = AF_INET };

	errno = EINVAL;
	if (inet_pton(AF_INET, text, &address.sin_addr) != 1)
		return false;
	memcpy(result, &address, sizeof(address));
	return true;
}

static bool change(int fd, const char *device, unsigned long what, struct ifreq *request)
{
	snprintf(request->ifr_name, sizeof(request->ifr_name), "%s", device);
	return ioctl(fd, what, request) == 0;
}

static bool bring_up(int fd, const char *device)
{
	struct ifreq request = { 0 };

	if (!change(fd, device, SIOCGIFFLAGS, &request))
		return false;
	request.ifr_flags |= IFF_UP;
	return change(fd, device, SIOCSIFFLAGS, &request);
}

static bool set_address(int fd, const char *device, unsigned long what, const char *text)
{
	struct ifreq request = { 0 };

	return !*text ||
	       (parse_address(text, &request.ifr_addr) && change(fd, device, what, &request));
}

static bool set_gateway(int fd, const char *text)
{
	struct rtentry route = {
		.rt_dst.sa_family = AF_INET,
		.rt_genmask.sa_family = AF_INET,
		.rt_flags = RTF_UP | RTF_GATEWAY,
	};

	return !*text || (parse_address(text, &route.rt_gateway) &&
			  (ioctl(fd, SIOCADDRT, &route) == 0 || errno == EEXIST));
}

static void set_name_servers(const char *first, const char *second)
{
	char text[128];

	snprintf(text, sizeof(text), "nameserver %.40s\n%s%.40s%s", first,
		 *second ? "nameserver " : "", second, *second ? "\n" : "");
	if (*first && !mount_text(RESOLV_CONF, text))
		warning("the guest cannot write its " RESOLV_CONF ": %m");
}

void network_start(void)
{
	auto_close int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	const char *fields[NR_FIELDS], *device;

	if (fd >= 0)
		bring_up(fd, "lo");
	if (!read_argument(fields))
		return;
	device = *fields[DEVICE] ? fields[DEVICE] : "eth0";
	if (fd < 0)
		fail("the guest's kernel has no IPv4\nbuild it with CONFIG_INET");
	if (!set_address(fd, device, SIOCSIFADDR, fields[ADDRESS]) ||
	    !set_address(fd, device, SIOCSIFNETMASK, fields[NETMASK]) || !bring_up(fd, device) ||
	    !set_gateway(fd, fields[GATEWAY]))
		fail("the guest cannot set up %s: %m\ncheck --net, and any ip= in --append",
		     device);
	set_name_servers(fields[DNS0], fields[DNS1]);
}
