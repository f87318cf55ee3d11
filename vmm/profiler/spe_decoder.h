/* SPDX-License-Identifier: Apache-2.0 */
/* The records of the Arm Statistical Profiling Extension (Arm ARM, chapter D18), from bytes. */
#ifndef VMM_PROFILER_SPE_DECODER_H
#define VMM_PROFILER_SPE_DECODER_H

#include "vmm/profiler/sample.h"

enum spe_operation {
	SPE_OP_OTHER,
	SPE_OP_LOAD,
	SPE_OP_STORE,
	SPE_OP_BRANCH
};

#define SPE_EVENT_RETIRED	BIT(1)
#define SPE_EVENT_L1D_ACCESS	BIT(2)
#define SPE_EVENT_L1D_REFILL	BIT(3)
#define SPE_EVENT_TLB_ACCESS	BIT(4)
#define SPE_EVENT_TLB_WALK	BIT(5)
#define SPE_EVENT_NOT_TAKEN	BIT(6)
#define SPE_EVENT_MISPREDICTED	BIT(7)
#define SPE_EVENT_LLC_ACCESS	BIT(8)
#define SPE_EVENT_LLC_MISS	BIT(9)
#define SPE_EVENT_REMOTE_ACCESS BIT(10)

/* A field whose packet is missing is 0. Virtual addresses are sign-extended, and have no tag. */
struct spe_record {
	uint64_t pc;
	unsigned int el;
	enum spe_operation operation;
	uint64_t events;
	uint32_t latency, issue_latency,
		translation_latency; /* in cycles; the first is the total */
	uint64_t target, data_address, data_physical;
	uint64_t source; /* each core has its own codes */
	uint32_t context_el1, context_el2;
	uint64_t timestamp;
	bool has_source, has_context_el1, has_context_el2;
};

/* One for each stream of bytes. It starts zeroed. */
struct spe_decoder {
	uint64_t damaged; /* records that were dropped, for a bad packet or for lack of a PC */
	struct spe_record record;
	bool has_begun, has_pc, is_damaged;
	uint8_t packet[10], packet_size;
};

typedef void spe_record_handler(void *opaque, const struct spe_record *record);

/* Call @handler for each record that ends in @bytes. The stream may be cut into pieces anywhere. */
void spe_decode(struct spe_decoder *decoder, const void *bytes, size_t size,
		spe_record_handler *handler, void *opaque);
/* The next bytes do not follow the last, as after PERF_AUX_FLAG_PARTIAL: drop what has begun. */
void spe_decoder_restart(struct spe_decoder *decoder);

/* What @record says of memory. @midr is MIDR_EL1 of the core that wrote it, or 0. */
struct profile_access spe_access(const struct spe_record *record, uint64_t midr);

#endif
