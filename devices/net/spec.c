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

static int require_kind(const struct key *key, const struct net_spec *spec, enum net_kind kind,
			struct error *err)
{
	if (spec->kind == kind)
		return 0;
	return error_set(err, -EINVAL, "%s is for one kind of interface only\nput it after %s",
			 key->name, kind == NET_USER ? "user" : "tap=NAME");
}

static int set_user(const struct key *key, void *values, const char *value, struct error *err)
{
	struct net_spec *spec = values;

	if (!text_is(value, "true"))
		return error_set(err, -EINVAL, "user takes no value\nleave it out");
	return set_kind(spec, NET_USER, err);
}

static void print_user(const struct key *key, const void *values, struct key_printer *printer)
{
	if (((const struct net_spec *)values)->kind == NET_USER)
		key_print(printer, "true");
}

static int set_tap(const struct key *key, void *values, const char *value, struct error *err)
{
	struct net_spec *spec = values;

	if (strlen(value) >= sizeof(spec->tap))
		return error_set(
			err, -EINVAL,
			"an interface's name has at most %zu bytes\nsee the names with: ip tuntap",
			sizeof(spec->tap) - 1);
	memcpy(spec->tap, value, strlen(value) + 1);
	return set_kind(spec, NET_TAP, err);
}

static void print_tap(const struct key *key, const void *values, struct key_printer *printer)
{
	const struct net_spec *spec = values;

	if (spec->kind == NET_TAP)
		key_print(printer, "%s", spec->tap);
}

static int add_fd(struct net_spec *spec, const char *word, struct error *err)
{
	uint64_t fd;

	if (!read_number(word, 0, INT_MAX, &fd))
		return error_set(err, -EINVAL,
				 "'%.64s' is not a file descriptor\n"
				 "write fd=3, or fd=3:4 for two queues",
				 word);
	if (spec->nr_queues == NET_MAX_QUEUES)
		return error_set(err, -E2BIG, "an interface has at most %d queues\nleave some out",
				 NET_MAX_QUEUES);
	for (unsigned int i = 0; i < spec->nr_queues; i++) {
		if (spec->fds[i] == (int)fd)
			return error_set(err, -EINVAL,
					 "descriptor %d is named twice\n"
					 "open the tap once for each queue",
					 (int)fd);
	}
	spec->fds[spec->nr_queues++] = (int)fd;
	return 0;
}

static int add_fds(const struct key *key, void *values, const char *value, struct error *err)
{
	struct net_spec *spec = values;
	char *copy = strdup(value), *rest = copy;
	int ret = copy ? 0 : error_no_memory(err);

	if (ret == 0 && spec->kind != NET_FD)
		ret = set_kind(spec, NET_FD, err);
	while (ret == 0 && rest)
		ret = add_fd(spec, strsep(&rest, ":"), err);
	free(copy);
	return ret;
}

static void print_fds(const struct key *key, const void *values, struct key_printer *printer)
{
	const struct net_spec *spec = values;

	for (unsigned int i = 0; spec->kind == NET_FD && i < spec->nr_queues; i++)
		key_print(printer, "%d", spec->fds[i]);
}

static int set_queues(const struct key *key, void *values, const char *value, struct error *err)
{
	struct net_spec *spec = values;
	int ret = require_kind(key, spec, NET_TAP, err);
	uint64_t count;

	if (ret < 0)
		return ret;
	if (!read_number(value, 1, NET_MAX_QUEUES, &count))
		return error_set(err, -EINVAL,
				 "'%.64s' is not a number of queues\nchoose from 1 to %d", value,
				 NET_MAX_QUEUES);
	spec->nr_queues = (unsigned int)count;
	return 0;
}

static void print_queues(const struct key *key, const void *values, struct key_printer *printer)
{
	const struct net_spec *spec = values;

	if (spec->kind == NET_TAP && spec->nr_queues)
		key_print(printer, "%u", spec->nr_queues);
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

static int set_mac(const struct key *key, void *values, const char *value, struct error *err)
{
	struct net_spec *spec = values;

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

static void print_mac(const struct key *key, const void *values, struct key_printer *printer)
{
	const struct net_spec *spec = values;
	const uint8_t *mac = spec->mac;

	if (spec->has_mac)
		key_print(printer, "%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2], mac[3],
			  mac[4], mac[5]);
}

static int set_mtu(const struct key *key, void *values, const char *value, struct error *err)
{
	struct net_spec *spec = values;
	uint64_t mtu;

	if (!read_number(value, ETH_MIN_MTU, ETH_MAX_MTU, &mtu))
		return error_set(err, -EINVAL, "'%.64s' is not an MTU\nchoose from %d to %u", value,
				 ETH_MIN_MTU, ETH_MAX_MTU);
	spec->mtu = (uint16_t)mtu;
	return 0;
}

static void print_mtu(const struct key *key, const void *values, struct key_printer *printer)
{
	const struct net_spec *spec = values;

	if (spec->mtu)
		key_print(printer, "%u", spec->mtu);
}

static int set_metadata(const struct key *key, void *values, const char *value, struct error *err)
{
	struct net_spec *spec = values;
	const char *address = text_is(value, "true") ? "169.254.169.254" : value;

	if (inet_pton(AF_INET, address, &spec->metadata) == 1 && spec->metadata.s_addr)
		return 0;
	return error_set(
		err, -EINVAL,
		"'%.64s' is not an IPv4 address\nwrite metadata, or metadata=169.254.170.2", value);
}

static void print_metadata(const struct key *key, const void *values, struct key_printer *printer)
{
	const struct net_spec *spec = values;
	char address[INET_ADDRSTRLEN];

	if (spec->metadata.s_addr)
		key_print(printer, "%s",
			  inet_ntop(AF_INET, &spec->metadata, address, sizeof(address)));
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

static bool is_udp(const struct key *key)
{
	return strcmp(key->name, "udp") == 0;
}

static int set_forward(const struct key *key, void *values, const char *value, struct error *err)
{
	char *copy = strdup(value);
	int ret = copy ? require_kind(key, values, NET_USER, err) : error_no_memory(err);

	if (ret == 0)
		ret = add_forward(values, copy, is_udp(key), err);
	free(copy);
	return ret;
}

static void print_forwards(const struct key *key, const void *values, struct key_printer *printer)
{
	const struct net_spec *spec = values;
	char address[INET_ADDRSTRLEN];

	for (size_t i = 0; i < spec->nr_forwards; i++) {
		const struct net_forward *forward = &spec->forwards[i];

		if (forward->udp == is_udp(key))
			key_print(printer, "%s:%u:%u",
				  inet_ntop(AF_INET, &forward->address, address, sizeof(address)),
				  forward->host_port, forward->guest_port);
	}
}

static int set_loopback(const struct key *key, void *values, const char *value, struct error *err)
{
	struct net_spec *spec = values;
	int ret = require_kind(key, spec, NET_USER, err);

	return ret < 0 ? ret : parse_bool(value, &spec->host_loopback, err);
}

static void print_loopback(const struct key *key, const void *values, struct key_printer *printer)
{
	if (((const struct net_spec *)values)->host_loopback)
		key_print(printer, "true");
}

/* Most keys depend on others, so they get the whole struct for their member. */
#define WHOLE(parse, print) &(const struct value_type){ 0, parse, print }, 0, KEY_SAVED
#define LIMIT(type, member) &(type), offsetof(struct net_spec, member), KEY_SAVED | KEY_LIVE

const struct key net_keys[] = {
	{ "user", NULL, WHOLE(set_user, print_user) },
	{ "tap", "tap0", WHOLE(set_tap, print_tap) },
	{ "fd", "3", WHOLE(add_fds, print_fds) },
	{ "mac", "02:00:00:12:34:56", WHOLE(set_mac, print_mac) },
	{ "mtu", "1500", WHOLE(set_mtu, print_mtu) },
	{ "metadata", "[=169.254.169.254]", WHOLE(set_metadata, print_metadata) },
	{ "queues", "4", WHOLE(set_queues, print_queues) },
	{ "tcp", "2222:22", WHOLE(set_forward, print_forwards) },
	{ "udp", "5353:53", WHOLE(set_forward, print_forwards) },
	{ "host-loopback", NULL, WHOLE(set_loopback, print_loopback) },
	{ "rx-bytes", "10M/1s", LIMIT(byte_rate_type, rx.rates[LIMIT_BYTES]) },
	{ "rx-ops", "1000/1s", LIMIT(op_rate_type, rx.rates[LIMIT_OPS]) },
	{ "tx-bytes", "10M/1s", LIMIT(byte_rate_type, tx.rates[LIMIT_BYTES]) },
	{ "tx-ops", "1000/1s", LIMIT(op_rate_type, tx.rates[LIMIT_OPS]) },
	{ NULL },
};
