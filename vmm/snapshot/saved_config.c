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

const char *manifest_limit_owner(const char *name)
{
	if (!strchr(name, '.') || !IS_AMONG(strchr(name, '.') + 1, "bytes", "ops", "rx-bytes",
					    "rx-ops", "tx-bytes", "tx-ops"))
		return NULL;
	return *name == 'd' ? "disk" : *name == 'n' ? "net" : "rng-limit";
}

bool manifest_keeps(const char *name)
{
	return is_command_line(name) || manifest_limit_owner(name) ||
	       IS_AMONG(name, "cpus", "smt", "memory", "transport", "pmu", "pmu-allow", "spe",
			"pebs", "pin", "pin-limit", "pin-window", "pin-idle", "disk", "net",
			"vsock", "vsock-cid", "rng", "rng-limit", "balloon", "balloon-stats",
			"balloon-deflate", "balloon-reporting");
}

void manifest_snapshot(struct manifest *manifest, struct state_io *io)
{
	state_begin(io, "CONF");
	settings_snapshot(&manifest->settings, io);
	for (size_t i = 0; i < manifest->settings.count; i++)
		state_check(io, manifest_keeps(manifest->settings.items[i].name));
	manifest->nr_disks = state_count(io, manifest->nr_disks, ARRAY_SIZE(manifest->disks));
	for (size_t i = 0; i < manifest->nr_disks; i++) {
		state_u64(io, &manifest->disks[i].device);
		state_u64(io, &manifest->disks[i].inode);
		state_u64(io, &manifest->disks[i].changed_ns);
	}
	state_string(io, &manifest->note);
	state_end(io);
}

void manifest_free(struct manifest *manifest)
{
	settings_truncate(&manifest->settings, 0);
	free(manifest->note);
	manifest->note = NULL;
}

static int apply(const struct settings *settings, struct vm_config *config, struct error *err)
{
	int ret = 0;

	for (size_t i = 0; ret == 0 && i < settings->count; i++) {
		const struct option_value *item = &settings->items[i];

		if (!manifest_limit_owner(item->name))
			ret = config_set(config, item->name, item->value, err);
	}
	return ret ?: config_imply(config, err);
}

static int merge(const struct settings *saved, const struct settings *given,
		 struct settings *merged, struct error *err)
{
	int ret = 0;

	for (size_t i = 0; ret == 0 && i < saved->count; i++) {
		const struct option_value *item = &saved->items[i];

		if (is_command_line(item->name) ||
		    !settings_have(given, manifest_limit_owner(item->name) ?: item->name))
			ret = settings_add(merged, item->name, item->value, err);
	}
	for (size_t i = 0; ret == 0 && i < given->count; i++) {
		const struct option_value *item = &given->items[i];

		if (!is_command_line(item->name))
			ret = settings_add(merged, item->name, item->value, err);
	}
	return ret;
}

static int compare(const struct vm_config *saved, const struct vm_config *now, struct error *err)
{
#define DIFFERS(member) (saved->member != now->member)
	const struct {
		const char *option;
		bool differs;
	} shapes[] = {
		{ "cpus", DIFFERS(machine.cpus) },     { "smt", DIFFERS(machine.smt) },
		{ "memory", DIFFERS(machine.memory) }, { "transport", DIFFERS(machine.transport) },
		{ "spe", DIFFERS(machine.spe) },       { "pebs", DIFFERS(machine.pebs) },
		{ "pmu", DIFFERS(machine.pmu) },       { "vsock", !saved->vsock != !now->vsock },
		{ "vsock-cid", DIFFERS(vsock_cid) },   { "rng", DIFFERS(rng) },
		{ "balloon", DIFFERS(balloon) },       { "share", DIFFERS(shares.count) },
	};

	if (DIFFERS(disks.count) || DIFFERS(nets.count))
		return error_set(
			err, -EINVAL,
			"its guest has %zu of --%s, not %zu\ngive all of them, in order, or none",
			DIFFERS(disks.count) ? saved->disks.count : saved->nets.count,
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

int manifest_configure(const struct manifest *manifest, const struct settings *given,
		       struct vm_config *config, struct settings *merged, struct error *err)
{
	struct vm_config saved;
	int ret;

	config_init(&saved);
	ret = apply(&manifest->settings, &saved, err);
	ret = ret ?: merge(&manifest->settings, given, merged, err);
	ret = ret ?: apply(merged, config, err);
	ret = ret ?: compare(&saved, config, err);
	config_free(&saved);
	return ret;
}
