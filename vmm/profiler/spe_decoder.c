// SPDX-License-Identifier: Apache-2.0
/*
 * A record is a run of packets, of which the last is End or a timestamp. A packet is a header of
 * one or two bytes and a payload whose size the header gives, so one of an unknown kind can be
 * passed over, as the architecture asks.
 */
#include "vmm/profiler/spe_decoder.h"

#define HEADER_SIZE    GENMASK(5, 4) /* the payload has 2 to this power of bytes */
#define HEADER_INDEX   GENMASK(2, 0)
#define HEADER_CLASS   GENMASK(1, 0) /* of an operation, and the index of a context */
#define EXTENDED_INDEX GENMASK(1, 0) /* in the first byte: bits 4 and 3 of the index */

#define ADDRESS_BITS GENMASK(55, 0)
#define ADDRESS_EL   GENMASK(62, 61)

#define MIDR_IMPLEMENTER GENMASK(31, 24)
#define MIDR_PART	 GENMASK(15, 4)

/* Only those before PACKET_END can have a header of two bytes. */
enum packet_kind {
	PACKET_PADDING,
	PACKET_ADDRESS,
	PACKET_COUNTER,
	PACKET_END,
	PACKET_TIMESTAMP,
	PACKET_EVENTS,
	PACKET_SOURCE,
	PACKET_CONTEXT,
	PACKET_OPERATION,
	PACKET_UNKNOWN,
	PACKET_BAD,
};

enum {
	ADDRESS_PC,
	ADDRESS_TARGET,
	ADDRESS_DATA_VIRTUAL,
	ADDRESS_DATA_PHYSICAL
};
enum {
	COUNTER_TOTAL,
	COUNTER_ISSUE,
	COUNTER_TRANSLATION
};
enum {
	CONTEXT_EL1,
	CONTEXT_EL2
};
enum {
	CLASS_OTHER,
	CLASS_LOAD_STORE,
	CLASS_BRANCH
};
enum {
	IMPLEMENTER_ARM = 0x41,
	IMPLEMENTER_MICROSOFT = 0x6d,
	IMPLEMENTER_AMPERE = 0xc0
};
enum {
	PART_AMPERE1A = 0xac4
};

static bool is_extended(uint8_t header)
{
	return (header & 0xfc) == 0x20;
}

static bool has_payload(uint8_t header)
{
	return header >= 0x40;
}

/* How long the packet is, as far as its first @size bytes tell. */
static size_t packet_size(const uint8_t *packet, size_t size)
{
	size_t header_size = is_extended(packet[0]) ? 2 : 1;

	if (size < header_size || !has_payload(packet[header_size - 1]))
		return header_size;
	return header_size + ((size_t)1 << FIELD_GET(HEADER_SIZE, packet[header_size - 1]));
}

static uint64_t sign_extend(uint64_t payload)
{
	return payload & BIT(55) ? payload | ~ADDRESS_BITS : payload & ADDRESS_BITS;
}

static void take_address(struct spe_decoder *decoder, uint64_t index, uint64_t payload)
{
	struct spe_record *record = &decoder->record;

	if (index == ADDRESS_PC) {
		/* A second one means that the end of a record is missing. */
		if (decoder->has_pc)
			spe_decoder_restart(decoder);
		record->pc = sign_extend(payload);
		record->el = (unsigned int)FIELD_GET(ADDRESS_EL, payload);
		decoder->has_begun = decoder->has_pc = true;
	} else if (index == ADDRESS_TARGET) {
		record->target = sign_extend(payload);
	} else if (index == ADDRESS_DATA_VIRTUAL) {
		record->data_address = sign_extend(payload);
	} else if (index == ADDRESS_DATA_PHYSICAL) {
		record->data_physical = payload & ADDRESS_BITS;
	}
}

static void take_counter(struct spe_record *record, uint64_t index, uint32_t cycles)
{
	if (index == COUNTER_TOTAL)
		record->latency = cycles;
	else if (index == COUNTER_ISSUE)
		record->issue_latency = cycles;
	else if (index == COUNTER_TRANSLATION)
		record->translation_latency = cycles;
}

static void take_context(struct spe_record *record, uint64_t index, uint32_t context)
{
	if (index == CONTEXT_EL1) {
		record->context_el1 = context;
		record->has_context_el1 = true;
	} else if (index == CONTEXT_EL2) {
		record->context_el2 = context;
		record->has_context_el2 = true;
	}
}

static enum spe_operation operation_of(uint64_t class, uint64_t subclass)
{
	if (class == CLASS_LOAD_STORE)
		return subclass & 1 ? SPE_OP_STORE : SPE_OP_LOAD;
	return class == CLASS_BRANCH ? SPE_OP_BRANCH : SPE_OP_OTHER;
}

static enum packet_kind kind_of(uint8_t header, bool has_two_bytes)
{
	static const struct {
		uint8_t mask, bits;
	} patterns[] = {
		[PACKET_PADDING] = { 0xff, 0x00 },   [PACKET_ADDRESS] = { 0xf8, 0xb0 },
		[PACKET_COUNTER] = { 0xf8, 0x98 },   [PACKET_END] = { 0xff, 0x01 },
		[PACKET_TIMESTAMP] = { 0xff, 0x71 }, [PACKET_EVENTS] = { 0xcf, 0x42 },
		[PACKET_SOURCE] = { 0xcf, 0x43 },    [PACKET_CONTEXT] = { 0xfc, 0x64 },
		[PACKET_OPERATION] = { 0xfc, 0x48 },
	};

	for (enum packet_kind kind = 0; kind < (has_two_bytes ? PACKET_END : PACKET_UNKNOWN);
	     kind++) {
		if ((header & patterns[kind].mask) == patterns[kind].bits)
			return kind;
	}
	return has_payload(header) ? PACKET_UNKNOWN : PACKET_BAD;
}

/* Returns whether the packet ends its record. */
static bool take_packet(struct spe_decoder *decoder, const uint8_t *packet, size_t size)
{
	struct spe_record *record = &decoder->record;
	size_t header_size = is_extended(packet[0]) ? 2 : 1;
	uint8_t header = packet[header_size - 1];
	enum packet_kind kind = kind_of(header, header_size == 2);
	uint64_t payload = load_le(packet + header_size, size - header_size);
	uint64_t index = header & HEADER_INDEX;

	if (header_size == 2)
		index |= (packet[0] & EXTENDED_INDEX) << 3;
	decoder->has_begun |= kind != PACKET_PADDING;
	switch (kind) {
	case PACKET_ADDRESS:
		take_address(decoder, index, payload);
		break;
	case PACKET_COUNTER:
		take_counter(record, index, (uint32_t)payload);
		break;
	case PACKET_TIMESTAMP:
		record->timestamp = payload;
		break;
	case PACKET_EVENTS:
		record->events = payload;
		break;
	case PACKET_SOURCE:
		record->source = payload;
		record->has_source = true;
		break;
	case PACKET_CONTEXT:
		take_context(record, header & HEADER_CLASS, (uint32_t)payload);
		break;
	case PACKET_OPERATION:
		record->operation = operation_of(header & HEADER_CLASS, payload);
		break;
	case PACKET_BAD:
		decoder->is_damaged = true;
		break;
	default:
		break;
	}
	return kind == PACKET_END || kind == PACKET_TIMESTAMP;
}

void spe_decoder_restart(struct spe_decoder *decoder)
{
	*decoder = (struct spe_decoder){ .damaged = decoder->damaged + decoder->has_begun };
}

void spe_decode(struct spe_decoder *decoder, const void *bytes, size_t size,
		spe_record_handler *handler, void *opaque)
{
	const uint8_t *next = bytes;

	for (size_t i = 0; i < size; i++) {
		uint8_t packet[sizeof(decoder->packet)];
		size_t length;

		if (!decoder->packet_size && !next[i])
			continue;
		decoder->packet[decoder->packet_size++] = next[i];
		length = packet_size(decoder->packet, decoder->packet_size);
		if (decoder->packet_size < length)
			continue;
		memcpy(packet, decoder->packet, sizeof(packet));
		decoder->packet_size = 0;
		if (!take_packet(decoder, packet, length))
			continue;
		if (decoder->has_pc && !decoder->is_damaged) {
			handler(opaque, &decoder->record);
			decoder->has_begun = false;
		}
		spe_decoder_restart(decoder);
	}
}

/*
 * The codes are IMPLEMENTATION DEFINED. Arm's own cores share one set, and Cobalt 100 is a Neoverse
 * N2 under another name. A hit in the cluster counts as a peer's, as it does in perf.
 */
static enum access_source source_by_code(uint64_t code, uint64_t midr)
{
	static const uint8_t arm[16] = {
		[0x0] = SOURCE_L1,     [0x8] = SOURCE_L2,	  [0x9] = SOURCE_PEER,
		[0xa] = SOURCE_PEER,   [0xb] = SOURCE_LAST_LEVEL, [0xc] = SOURCE_PEER,
		[0xd] = SOURCE_REMOTE, [0xe] = SOURCE_DRAM,
	};
	static const uint8_t ampere_one[16] = {
		[0x0] = SOURCE_PEER, [0x3] = SOURCE_LAST_LEVEL, [0x5] = SOURCE_REMOTE,
		[0x7] = SOURCE_DRAM, [0x8] = SOURCE_L1,		[0x9] = SOURCE_L2,
	};
	uint64_t implementer = FIELD_GET(MIDR_IMPLEMENTER, midr);

	if (code >= ARRAY_SIZE(arm))
		return SOURCE_UNKNOWN;
	if (implementer == IMPLEMENTER_ARM || implementer == IMPLEMENTER_MICROSOFT)
		return arm[code];
	if (implementer == IMPLEMENTER_AMPERE && FIELD_GET(MIDR_PART, midr) == PART_AMPERE1A)
		return ampere_one[code];
	return SOURCE_UNKNOWN;
}

/* The events mean the same on every core, but cannot tell a peer's cache from a shared one. */
static enum access_source source_by_events(uint64_t events)
{
	if (events & SPE_EVENT_REMOTE_ACCESS)
		return SOURCE_REMOTE;
	if (events & SPE_EVENT_LLC_MISS)
		return SOURCE_DRAM;
	if (events & SPE_EVENT_LLC_ACCESS)
		return SOURCE_LAST_LEVEL;
	if (events & SPE_EVENT_L1D_REFILL)
		return SOURCE_BEYOND_L1;
	return events & SPE_EVENT_L1D_ACCESS ? SOURCE_L1 : SOURCE_UNKNOWN;
}

struct profile_access spe_access(const struct spe_record *record, uint64_t midr)
{
	struct profile_access access = {
		.kind = record->operation == SPE_OP_LOAD ? ACCESS_LOAD : ACCESS_STORE,
		.latency = record->latency,
		.has_used_tlb = record->events & (SPE_EVENT_TLB_ACCESS | SPE_EVENT_TLB_WALK),
		.has_missed_tlb = record->events & SPE_EVENT_TLB_WALK,
		.address = record->data_address,
		.physical = record->data_physical,
	};

	if (record->operation != SPE_OP_LOAD && record->operation != SPE_OP_STORE)
		return (struct profile_access){ 0 };
	/* The architecture defines the data source only for loads. */
	if (record->has_source && access.kind == ACCESS_LOAD)
		access.source = source_by_code(record->source, midr);
	access.source = access.source ?: source_by_events(record->events);
	return access;
}
