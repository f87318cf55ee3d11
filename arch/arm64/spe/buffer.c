// SPDX-License-Identifier: Apache-2.0
#include "arch/arm64/spe/buffer.h"

#define PMBLIMITR_LIMIT GENMASK(63, 12)
#define TOP_BYTE	GENMASK(63, 56)

#define FSC_TRANSLATION_LEVEL_0	      0x04
#define FSC_TRANSLATION_LEVEL_MINUS_1 0x2b

/* Linux writes each syndrome to its console, which is slow, and a repeat tells it nothing new. */
#define REPEAT_NS (60 * NS_PER_SEC)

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

/* Returns a limit or a syndrome. */
static struct spe_answer decide(struct spe_buffer *buffer, const struct spe_question *question,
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
	/* Only pins that follow the guest's tables can be mended by pinning again. */
	if (fault && (stuck || buffer->mode != PIN_ON_DEMAND))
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

static bool may_tell(const struct spe_buffer *buffer, uint64_t syndrome, uint64_t pointer,
		     uint64_t now_ns)
{
	bool is_repeat = syndrome == buffer->told_syndrome && pointer == buffer->told_pointer;

	return now_ns >= (is_repeat ? buffer->repeat_after_ns : buffer->quiet_until_ns);
}

/*
 * perf answers a syndrome by enabling the same buffer again, so one for each enable would leave the
 * guest no time for anything else. It gets one, and then runs unsampled until the pool revokes.
 */
struct spe_answer spe_buffer_answer(struct spe_buffer *buffer, const struct spe_question *question,
				    uint64_t now_ns)
{
	struct spe_answer answer = decide(buffer, question, now_ns);

	atomic_fetch_add_explicit(&buffer->exits, 1, memory_order_relaxed);
	if (answer.limit) {
		buffer->told_syndrome = buffer->told_pointer = 0;
		return answer;
	}
	/* Without pins nothing is refused, and the guest sees each fault that the hardware takes.
	 */
	if (buffer->mode == PIN_OFF && buffer->faulted)
		return answer;
	if (!may_tell(buffer, answer.syndrome, question->pmbptr, now_ns)) {
		pin_pool_defer(buffer->pool, buffer->window, now_ns + PIN_RETRY_NS, now_ns);
		return (struct spe_answer){ 0 };
	}
	buffer->told_syndrome = answer.syndrome;
	buffer->told_pointer = question->pmbptr;
	buffer->quiet_until_ns = now_ns + PIN_RETRY_NS;
	buffer->repeat_after_ns = now_ns + REPEAT_NS;
	return answer;
}
