// SPDX-License-Identifier: Apache-2.0
#include "devices/net/spec.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <limits.h>

#include "base/units.h"

static bool read_number(const char *text, uint64_t min, uint64_t max, uint64_t *number)
{
	struct error unused;

	return parse_count(text, number, &unused) == 0 && *number >= min && *number <= max;
}

static int set_kind(struct net_spec *spec, enum net_kind kind, struct error *err)
{
	if (spec->kind != NET_NONE)
		return error_set(err, -EINVAL,
				 "it names more than one interface\ngive each a --net of its own");
	spec->kind = kind;
	return 0;
}

static int set_user(struct net_spec *spec, char *value, struct error *err)
{
	return set_kind(spec, NET_USER, err);
}

static int set_tap(struct net_spec *spec, char *value, struct error *err)
{
	if (strlen(value) >= sizeof(spec->tap))
		return error_set(
			err, -EINVAL,
			"an interface's name has at most %zu bytes\nsee the names with: ip tuntap",
			sizeof(spec->tap) - 1);
	memcpy(spec->tap, value, strlen(value) + 1);
	return set_kind(spec, NET_TAP, err);
}

static int add_fds(struct net_spec *spec, char *value, struct error *err)
{
	int ret = spec->kind == NET_FD ? 0 : set_kind(spec, NET_FD, err);

	for (const char *word; ret == 0 && (word = strsep(&value, ":"));) {
		uint64_t fd;

		if (!read_number(word, 0, INT_MAX, &fd))
			return error_set(err, -EINVAL,
					 "'%.64s' is not a file descriptor\n"
					 "write fd=3, or fd=3:4 for two queues",
					 word);
		if (spec->nr_queues == NET_MAX_QUEUES)
			return error_set(err, -E2BIG,
					 "an interface has at most %d queues\nleave some out",
					 NET_MAX_QUEUES);
		for (unsigned int i = 0; i < spec->nr_queues; i++) {
			if (spec->fds[i] == (int)fd)
				return error_set(err, -EINVAL,
						 "descriptor %d is named twice\n"
						 "open the tap once for each queue",
						 (int)fd);
		}
		spec->fds[spec->nr_queues++] = (int)fd;
	}
	return ret;
}

static int set_queues(struct net_spec *spec, char *value, struct error *err)
{
	uint64_t count;

	if (!read_number(value, 1, NET_MAX_QUEUES, &count))
		return error_set(err, -EINVAL,
				 "'%.64s' is not a number of queues\nchoose from 1 to %d", value,
				 NET_MAX_QUEUES);
	spec->nr_queues = (unsigned int)count;
	return 0;
}

static bool read_mac(const char *text, uint8_t mac[ETH_ALEN])
{
	for (int i = 0; i < ETH_ALEN; i++) {
		char *end;

		if (!isxdigit((unsigned char)*text))
			return false;
		mac[i] = (uint8_t)strtoul(text, &end, 16);
		if (end - text > 2 || (i == ETH_ALEN - 1 ? *end : *end != ':' && *end != '-'))
			return false;
		text = end + 1;
	}
	return true;
}

static int set_mac(struct net_spec *spec, char *value, struct error *err)
{
	if (!read_mac(value, spec->mac))
		return error_set(err, -EINVAL,
				 "'%.64s' is not a MAC address\nwrite it like 02:00:00:12:34:56",
				 value);
	if ((spec->mac[0] & 1) || !load_le(spec->mac, ETH_ALEN))
		return error_set(err, -EINVAL,
				 "%s is a multicast or null address, which no interface can have\n"
				 "begin it with 02",
				 value);
	spec->has_mac = true;
	return 0;
}

static int set_mtu(struct net_spec *spec, char *value, struct error *err)
{
	uint64_t mtu;

	if (!read_number(value, ETH_MIN_MTU, ETH_MAX_MTU, &mtu))
		return error_set(err, -EINVAL, "'%.64s' is not an MTU\nchoose from %d to %u", value,
				 ETH_MIN_MTU, ETH_MAX_MTU);
	spec->mtu = (uint16_t)mtu;
	return 0;
}

static int set_rx_bytes(struct net_spec *spec, char *value, struct error *err)
{
	return rate_parse(&spec->rx.rates[LIMIT_BYTES], LIMIT_BYTES, value, err);
}

static int set_rx_ops(struct net_spec *spec, char *value, struct error *err)
{
	return rate_parse(&spec->rx.rates[LIMIT_OPS], LIMIT_OPS, value, err);
}

static int set_tx_bytes(struct net_spec *spec, char *value, struct error *err)
{
	return rate_parse(&spec->tx.rates[LIMIT_BYTES], LIMIT_BYTES, value, err);
}

static int set_tx_ops(struct net_spec *spec, char *value, struct error *err)
{
	return rate_parse(&spec->tx.rates[LIMIT_OPS], LIMIT_OPS, value, err);
}

static int set_metadata(struct net_spec *spec, char *value, struct error *err)
{
	if (inet_pton(AF_INET, value ?: "169.254.169.254", &spec->metadata) == 1 &&
	    spec->metadata.s_addr)
		return 0;
	return error_set(
		err, -EINVAL,
		"'%.64s' is not an IPv4 address\nwrite metadata, or metadata=169.254.170.2", value);
}

/* Split "REST:LAST" in place. Without a colon, all is LAST and *@text becomes NULL. */
static const char *take_last(char **text)
{
	char *whole = *text, *colon = strrchr(whole, ':');

	if (colon)
		*colon = '\0';
	else
		*text = NULL;
	return colon ? colon + 1 : whole;
}

static int add_forward(struct net_spec *spec, char *value, bool udp, struct error *err)
{
	struct net_forward forward = { udp, { htonl(INADDR_LOOPBACK) } };
	const char *guest = take_last(&value), *host = guest;
	uint64_t host_port, guest_port;

	/* "ADDRESS:PORT" is the same port on both sides. */
	if (value && (strchr(value, ':') || isdigit((unsigned char)*value)) &&
	    !strchr(strrchr(value, ':') ?: value, '.'))
		host = take_last(&value);
	if (!read_number(guest, 1, UINT16_MAX, &guest_port) ||
	    !read_number(host, 1, UINT16_MAX, &host_port))
		return error_set(err, -EINVAL,
				 "a port is not a number from 1 to 65535\n"
				 "write %s=[ADDRESS:]HOSTPORT[:GUESTPORT]",
				 udp ? "udp" : "tcp");
	if (value && !text_is(value, "localhost") &&
	    inet_pton(AF_INET, value, &forward.address) != 1)
		return error_set(err, -EINVAL,
				 "'%.64s' is not an IPv4 address\n"
				 "give one of the host's, 0.0.0.0 for all, or none for loopback",
				 value);
	forward.host_port = (uint16_t)host_port;
	forward.guest_port = (uint16_t)guest_port;

	for (size_t i = 0; i < spec->nr_forwards; i++) {
		if (spec->forwards[i].udp == udp && spec->forwards[i].host_port == host_port)
			return error_set(err, -EINVAL,
					 "the host's port %u is forwarded twice\nleave one out",
					 forward.host_port);
	}
	if (spec->nr_forwards == NET_MAX_FORWARDS)
		return error_set(err, -E2BIG, "at most %d ports can be forwarded\nleave some out",
				 NET_MAX_FORWARDS);
	spec->forwards[spec->nr_forwards++] = forward;
	return 0;
}

static int add_tcp(struct net_spec *spec, char *value, struct error *err)
{
	return add_forward(spec, value, false, err);
}

static int add_udp(struct net_spec *spec, char *value, struct error *err)
{
	return add_forward(spec, value, true, err);
}

static int set_host_loopback(struct net_spec *spec, char *value, struct error *err)
{
	spec->host_loopback = true;
	return 0;
}

static const struct key {
	const char *name;
	const char *example; /* of a value; NULL if it takes none */
	int (*set)(struct net_spec *spec, char *value, struct error *err);
	enum net_kind only_for;
	bool has_default;
} keys[] = {
	{ "user", NULL, set_user, NET_NONE },
	{ "tap", "tap0", set_tap, NET_NONE },
	{ "fd", "3", add_fds, NET_NONE },
	{ "mac", "02:00:00:12:34:56", set_mac, NET_NONE },
	{ "mtu", "1500", set_mtu, NET_NONE },
	{ "rx-bytes", "10M/1s", set_rx_bytes, NET_NONE },
	{ "rx-ops", "1000/1s", set_rx_ops, NET_NONE },
	{ "tx-bytes", "10M/1s", set_tx_bytes, NET_NONE },
	{ "tx-ops", "1000/1s", set_tx_ops, NET_NONE },
	{ "metadata", "169.254.169.254", set_metadata, NET_NONE, true },
	{ "queues", "4", set_queues, NET_TAP },
	{ "tcp", "2222:22", add_tcp, NET_USER },
	{ "udp", "5353:53", add_udp, NET_USER },
	{ "host-loopback", NULL, set_host_loopback, NET_USER },
};

static int parse_item(struct net_spec *spec, char *item, struct error *err)
{
	const char *name = strsep(&item, "=");

	for (const struct key *key = keys; key < keys + ARRAY_SIZE(keys); key++) {
		if (!text_is(name, key->name))
			continue;
		if (key->example && (item ? !*item : !key->has_default))
			return error_set(err, -EINVAL, "%s needs a value\nwrite it like %s=%s",
					 key->name, key->name, key->example);
		if (!key->example && item)
			return error_set(err, -EINVAL, "%s takes no value\nleave it out",
					 key->name);
		if (key->only_for != NET_NONE && key->only_for != spec->kind)
			return error_set(err, -EINVAL,
					 "%s is for one kind of interface only\nput it after %s",
					 key->name,
					 key->only_for == NET_USER ? "user" : "tap=NAME");
		return key->set(spec, item, err);
	}
	return error_set(err, -EINVAL,
			 "there is no setting '%.64s'\n"
			 "write user[,tcp=PORTS][,udp=PORTS][,host-loopback], tap=NAME[,queues=N] "
			 "or fd=N; each takes mac=ADDRESS, mtu=N and limits such as rx-bytes=RATE",
			 name);
}

int net_spec_parse(struct net_spec *spec, const char *text, struct error *err)
{
	char *copy = strdup(text), *rest = copy;
	int ret = 0;

	if (!copy)
		return error_no_memory(err);
	*spec = (struct net_spec){ 0 };
	for (char *item; ret == 0 && (item = strsep(&rest, ","));) {
		if (!text_is(item, ""))
			ret = parse_item(spec, item, err);
	}
	free(copy);
	if (ret == 0 && spec->kind == NET_NONE)
		return error_set(err, -EINVAL,
				 "it names no interface\nbegin with user, tap=NAME or fd=N");
	return ret;
}
