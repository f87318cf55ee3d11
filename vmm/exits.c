// SPDX-License-Identifier: Apache-2.0
#include "vmm/exits.h"

#include "base/loop.h"

static const char *const names[NR_EXIT_KINDS] = {
	[EXITS_PORT_READ] = "port_read",
	[EXITS_PORT_WRITE] = "port_write",
	[EXITS_MMIO_READ] = "mmio_read",
	[EXITS_MMIO_WRITE] = "mmio_write",
};

void exit_stats_add(struct exit_stats *stats, const struct kvm_run *run, uint64_t begin_ns)
{
	enum exit_kind kind;

	if (run->exit_reason == KVM_EXIT_IO)
		kind = run->io.direction == KVM_EXIT_IO_OUT ? EXITS_PORT_WRITE : EXITS_PORT_READ;
	else if (run->exit_reason == KVM_EXIT_MMIO)
		kind = run->mmio.is_write ? EXITS_MMIO_WRITE : EXITS_MMIO_READ;
	else
		return;
	atomic_fetch_add_explicit(&stats->kinds[kind].count, 1, memory_order_relaxed);
	if (begin_ns)
		latency_add(&stats->kinds[kind].latency, clock_now_ns() - begin_ns);
}

void exit_stats_merge(struct exit_stats *total, const struct exit_stats *part)
{
	for (size_t i = 0; i < NR_EXIT_KINDS; i++) {
		total->kinds[i].count += part->kinds[i].count;
		latency_merge(&total->kinds[i].latency, &part->kinds[i].latency);
	}
	total->failures += part->failures;
}

bool exit_stats_read(const struct exit_stats *stats, const char *name, uint64_t *value)
{
	if (strcmp(name, "failures") == 0) {
		*value = stats->failures;
		return true;
	}
	for (size_t i = 0; i < NR_EXIT_KINDS; i++) {
		const size_t length = strlen(names[i]);

		if (strncmp(name, names[i], length) != 0)
			continue;
		if (strcmp(name + length, "s") == 0) {
			*value = stats->kinds[i].count;
			return true;
		}
		return name[length] == '_' &&
		       latency_read(&stats->kinds[i].latency, name + length + 1, value);
	}
	return false;
}
