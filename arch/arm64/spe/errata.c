// SPDX-License-Identifier: Apache-2.0
#include "arch/arm64/spe/errata.h"

#define MIDR_IMPLEMENTER GENMASK(31, 24)
#define MIDR_VARIANT	 GENMASK(23, 20)
#define MIDR_PARTNUM	 GENMASK(15, 4)
#define MIDR_REVISION	 GENMASK(3, 0)

#define ARM	  0x41
#define MICROSOFT 0x6d
#define ALL	  0xff

const char *spe_erratum_cpu(uint64_t midr)
{
	static const struct {
		const char *name;
		uint16_t implementer, part;
		uint8_t last; /* 0x12 is r1p2 */
	} cpus[] = {
		/* clang-format off */
		{ "Cortex-A78", ARM, 0xd41, ALL },
		{ "Cortex-A78AE", ARM, 0xd42, ALL },
		{ "Cortex-A78C", ARM, 0xd4b, ALL },
		{ "Cortex-X1", ARM, 0xd44, ALL },
		{ "Cortex-X1C", ARM, 0xd4c, ALL },
		{ "Cortex-X3", ARM, 0xd4e, ALL },
		{ "Cortex-X4", ARM, 0xd82, 0x01 },
		{ "Neoverse N1", ARM, 0xd0c, ALL },
		{ "Neoverse N2", ARM, 0xd49, ALL },
		{ "Azure Cobalt 100", MICROSOFT, 0xd49, ALL },
		{ "Neoverse V1", ARM, 0xd40, ALL },
		{ "Neoverse V2", ARM, 0xd4f, ALL },
		{ "Neoverse V3", ARM, 0xd84, 0x00 },
		/* clang-format on */
	};
	uint64_t version = FIELD_GET(MIDR_VARIANT, midr) << 4 | FIELD_GET(MIDR_REVISION, midr);

	for (size_t i = 0; i < ARRAY_SIZE(cpus); i++) {
		if (FIELD_GET(MIDR_IMPLEMENTER, midr) == cpus[i].implementer &&
		    FIELD_GET(MIDR_PARTNUM, midr) == cpus[i].part && version <= cpus[i].last)
			return cpus[i].name;
	}
	return NULL;
}
