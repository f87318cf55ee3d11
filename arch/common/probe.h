/* SPDX-License-Identifier: Apache-2.0 */
/* What `vmm check` asks of an architecture. */
#ifndef ARCH_COMMON_PROBE_H
#define ARCH_COMMON_PROBE_H

#include "arch/arch.h"
#include "base/file.h"

/* As arch_create(), but with no guest to load. A restore starts with this too. */
int arch_probe(struct machine *machine, struct error *err);
/* Fails if KVM here is not the kind that runs an ordinary kernel. */
int arch_probe_acceleration(struct error *err);
/* The name of a CPU of this host that has SPE's erratum, or NULL. */
const char *arch_probe_spe_erratum(void);
/* Check the unwrapped @kernel as a start would. If it unpacks itself, put the inside in @inner. */
int arch_probe_kernel(const struct file_data *kernel, const char *name, struct file_data *inner,
		      struct error *err);

/* What a guest's kernel needs here: names in its configuration, less "CONFIG_". */
struct arch_symbols {
	const char *architecture, *console, *pci, *pmu;
	const char *spe, *pebs; /* one is NULL */
};

extern const struct arch_symbols arch_symbols;

#endif
