// SPDX-License-Identifier: Apache-2.0
#include "arch/arch.h"

#include "arch/arm64/image.h"
#include "arch/arm64/spe/errata.h"

const struct arch_symbols arch_symbols = {
	.architecture = "ARM64",
	.console = "SERIAL_8250_CONSOLE SERIAL_OF_PLATFORM",
	.pci = "PCI_HOST_GENERIC",
	.pmu = "HW_PERF_EVENTS",
	.spe = "ARM_SPE_PMU",
};

/* arm64 has no KVM without EL2. */
int arch_probe_acceleration(struct error *err)
{
	return 0;
}

const char *arch_probe_spe_erratum(void)
{
	const char *name = NULL;
	char line[32];

	for (long cpu = sysconf(_SC_NPROCESSORS_CONF) - 1; cpu >= 0 && !name; cpu--) {
		if (file_read_line(line, sizeof(line),
				   "/sys/devices/system/cpu/cpu%ld/regs/identification/midr_el1",
				   cpu) == 0)
			name = spe_erratum_cpu(strtoull(line, NULL, 16));
	}
	return name;
}

int arch_probe_kernel(const struct file_data *kernel, const char *name, struct file_data *inner,
		      struct error *err)
{
	struct arm64_image image;

	return arm64_image_parse(&image, name, kernel->bytes, kernel->size, err);
}
