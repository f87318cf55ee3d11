// SPDX-License-Identifier: Apache-2.0
#include "arch/arm64/spe/buffer.h"

#define PMBLIMITR_LIMIT GENMASK(63, 12)
#define TOP_BYTE	GENMASK(63, 56)

#define FSC_TRANSLATION_LEVEL_0	      0x04
#define FSC_TRANSLATION_LEVEL_MINUS_1 0x2b

static struct spe_answer raise_event(uint64_t syndrome)
{
	return (struct spe_answer){ .syndrome = syndrome };
}

/* What the hardware would have reported. */
static struct spe_answer translation_fault(int level)
{
	int fsc = level < 0 ? FSC_TRANSLATION_LEVEL_MINUS_1 : FSC_TRANSLATION_LEVEL_0 + level;

	return raise_event(PMBSR_S | FIELD_PREP(PMBSR_EC, EC_STAGE1_ABORT) | (uint64_t)fsc);
}

struct spe_answer spe_buffer_answer(struct spe_buffer *buffer, const struct spe_question *question,
				    uint64_t now_ns)
{
	uint64_t pointer = question->pmbptr, limit = question->pmblimitr & PMBLIMITR_LIMIT;
	bool fault = FIELD_GET(PMBSR_EC, question->event) == EC_STAGE2_ABORT;
	bool stuck = fault && buffer->faulted && buffer->fault_pointer == pointer;
	struct pin_request request = {
		.cause = question->event ? PIN_CAUSE_SLIDE : PIN_CAUSE_ENABLE,
		.buffer = { pointer, limit - pointer },
		.min_size = question->max_record,
		.now_ns = now_ns,
	};
	struct pin_grant grant;

	buffer->faulted = fault;
	buffer->fault_pointer = pointer;
	if (fault && (stuck || !buffer->repair_faults))
		return raise_event(question->event);
	if (fault)
		request.cause = PIN_CAUSE_FAULT;

	if (limit < pointer || ((limit ^ pointer) & TOP_BYTE) ||
	    request.buffer.size < question->max_record)
		return raise_event(PMBSR_BUFFER_FULL);
	if (!arm64_page_table(&question->mmu, pointer, &request.table))
		return translation_fault(0);

	grant = pin_pool_enable(buffer->pool, buffer->window, &request);
	switch (grant.verdict) {
	case PIN_GRANTED:
		return (struct spe_answer){ .limit = pointer + grant.size };
	case PIN_UNMAPPED:
		return translation_fault(arm64_level(&request.table, grant.fault_shift));
	default:
		return raise_event(PMBSR_REFUSED);
	}
}
