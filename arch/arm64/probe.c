// SPDX-License-Identifier: Apache-2.0
#include "arch/arch.h"

#include "arch/arm64/image.h"
#include "arch/arm64/spe/errata.h"

/* MIDR_EL1.Implementer and PartNum */
#define MIDR_MODEL	 (GENMASK(31, 24) | GENMASK(15, 4))
#define MIDR_NEOVERSE_N1 0x4100d0c0
#define MIDR_NEOVERSE_N2 0x4100d490
#define MIDR_NEOVERSE_V1 0x4100d400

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

/* Returns 0 for a CPU that is offline. */
static uint64_t read_midr(long cpu)
{
	char line[32];

	if (file_read_line(line, sizeof(line),
			   "/sys/devices/system/cpu/cpu%ld/regs/identification/midr_el1", cpu) < 0)
		return 0;
	return strtoull(line, NULL, 16);
}

const char *arch_probe_spe_erratum(void)
{
	const char *name = NULL;

	for (long cpu = sysconf(_SC_NPROCESSORS_CONF) - 1; cpu >= 0 && !name; cpu--)
		name = spe_erratum_cpu(read_midr(cpu));
	return name;
}

/* The encoding is implementation defined, and perf goes by a list in util/arm-spe.c. */
bool arch_probe_data_sources(void)
{
	for (long cpu = sysconf(_SC_NPROCESSORS_CONF) - 1; cpu >= 0; cpu--) {
		uint64_t model = read_midr(cpu) & MIDR_MODEL;

		if (model == MIDR_NEOVERSE_N1 || model == MIDR_NEOVERSE_N2 ||
		    model == MIDR_NEOVERSE_V1)
			return true;
	}
	return false;
}

int arch_probe_kernel(const struct file_data *kernel, const char *name, struct file_data *inner,
		      struct error *err)
{
	struct arm64_image image;

	return arm64_image_parse(&image, name, kernel->bytes, kernel->size, err);
}
