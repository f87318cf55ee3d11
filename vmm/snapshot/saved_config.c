// SPDX-License-Identifier: Apache-2.0
#include "vmm/snapshot/saved_config.h"

#define IS_AMONG(name, ...) is_among(name, (const char *const[]){ __VA_ARGS__, NULL })

static bool is_among(const char *name, const char *const *names)
{
	while (*names && strcmp(*names, name) != 0)
		names++;
	return *names;
}

/* The guest has read these, and the machine still acts on some of their words. */
static bool is_command_line(const char *name)
{
	return IS_AMONG(name, "append", "cmdline");
}

const char *saved_config_limit_owner(const char *name)
{
	if (!strchr(name, '.') || !IS_AMONG(strchr(name, '.') + 1, "bytes", "ops", "rx-bytes",
					    "rx-ops", "tx-bytes", "tx-ops"))
		return NULL;
	return *name == 'd' ? "disk" : *name == 'n' ? "net" : "rng-limit";
}

bool option_is_saved(const char *name)
{
	return is_command_line(name) || saved_config_limit_owner(name) ||
	       IS_AMONG(name, "cpus", "smt", "memory", "transport", "pmu", "pmu-allow", "spe",
			"pebs", "pin", "pin-limit", "pin-window", "pin-idle", "disk", "net",
			"vsock", "vsock-cid", "rng", "rng-limit", "balloon", "balloon-stats",
			"balloon-deflate", "balloon-reporting");
}

void saved_config_snapshot(struct saved_config *saved, struct state_io *io)
{
	state_begin(io, "CONF");
	settings_snapshot(&saved->settings, io);
	for (size_t i = 0; i < saved->settings.count; i++)
		state_check(io, option_is_saved(saved->settings.items[i].name));
	saved->nr_disks = state_count(io, saved->nr_disks, ARRAY_SIZE(saved->disks));
	for (size_t i = 0; i < saved->nr_disks; i++) {
		state_u64(io, &saved->disks[i].device);
		state_u64(io, &saved->disks[i].inode);
		state_u64(io, &saved->disks[i].changed_ns);
	}
	state_string(io, &saved->note);
	state_end(io);
}

void saved_config_free(struct saved_config *saved)
{
	settings_truncate(&saved->settings, 0);
	free(saved->note);
	saved->note = NULL;
}

static int apply(const struct settings *settings, struct vm_config *config, struct error *err)
{
	int ret = 0;

	for (size_t i = 0; ret == 0 && i < settings->count; i++) {
		const struct option_value *item = &settings->items[i];

		if (!saved_config_limit_owner(item->name))
			ret = config_set(config, item->name, item->value, err);
	}
	return ret ?: config_imply(config, err);
}

static int merge(const struct settings *original, const struct settings *given,
		 struct settings *merged, struct error *err)
{
	int ret = 0;

	for (size_t i = 0; ret == 0 && i < original->count; i++) {
		const struct option_value *item = &original->items[i];

		if (is_command_line(item->name) ||
		    !settings_have(given, saved_config_limit_owner(item->name) ?: item->name))
			ret = settings_add(merged, item->name, item->value, err);
	}
	for (size_t i = 0; ret == 0 && i < given->count; i++) {
		const struct option_value *item = &given->items[i];

		if (!is_command_line(item->name))
			ret = settings_add(merged, item->name, item->value, err);
	}
	return ret;
}

static int compare(const struct vm_config *original, const struct vm_config *now, struct error *err)
{
#define DIFFERS(member) (original->member != now->member)
	const struct {
		const char *option;
		bool differs;
	} shapes[] = {
		{ "cpus", DIFFERS(machine.cpus) },     { "smt", DIFFERS(machine.smt) },
		{ "memory", DIFFERS(machine.memory) }, { "transport", DIFFERS(machine.transport) },
		{ "spe", DIFFERS(machine.spe) },       { "pebs", DIFFERS(machine.pebs) },
		{ "pmu", DIFFERS(machine.pmu) },       { "vsock", !original->vsock != !now->vsock },
		{ "vsock-cid", DIFFERS(vsock_cid) },   { "rng", DIFFERS(rng) },
		{ "balloon", DIFFERS(balloon) },       { "share", DIFFERS(shares.count) },
	};

	if (DIFFERS(disks.count) || DIFFERS(nets.count))
		return error_set(
			err, -EINVAL,
			"its guest has %zu of --%s, not %zu\ngive all of them, in order, or none",
			DIFFERS(disks.count) ? original->disks.count : original->nets.count,
			DIFFERS(disks.count) ? "disk" : "net",
			DIFFERS(disks.count) ? now->disks.count : now->nets.count);
#undef DIFFERS
	for (size_t i = 0; i < ARRAY_SIZE(shapes); i++) {
		if (shapes[i].differs)
			return error_set(
				err, -EINVAL,
				"--%s is not as it was, and the guest's machine cannot change\nleave it out",
				shapes[i].option);
	}
	return 0;
}

int saved_config_merge(const struct saved_config *saved, const struct settings *given,
		       struct vm_config *config, struct settings *merged, struct error *err)
{
	struct vm_config original;
	int ret;

	config_init(&original);
	ret = apply(&saved->settings, &original, err);
	ret = ret ?: merge(&saved->settings, given, merged, err);
	ret = ret ?: apply(merged, config, err);
	ret = ret ?: compare(&original, config, err);
	config_free(&original);
	return ret;
}
