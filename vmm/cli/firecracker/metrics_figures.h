/* SPDX-License-Identifier: Apache-2.0 */
/* Firecracker's names for the library's counters. */
#ifndef VMM_CLI_FIRECRACKER_METRICS_FIGURES_H
#define VMM_CLI_FIRECRACKER_METRICS_FIGURES_H

#include <stdbool.h>

struct figure {
	const char *name, *counter;
	bool is_latency; /* it stands for COUNTER_min_ns, COUNTER_max_ns and COUNTER_sum_ns */
};

struct figure_group {
	const char *name;
	const char *counters; /* what comes before the dot in their names */
	const struct figure *figures;
	/* If each device has a group of its own as well: their list in the configuration */
	const char *list, *id_key;
};

/* This list and those of the figures end with an entry that has no name. */
extern const struct figure_group figure_groups[];
/* We do not see the requests of a vhost-user drive, so it has these figures instead. */
extern const struct figure_group vhost_user_group;

#endif
