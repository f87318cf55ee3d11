// SPDX-License-Identifier: Apache-2.0
/*
 * Logging is on or off for a whole memslot. So where there will be pins, RAM is cut into many small
 * memslots, and only those with a pin go unlogged.
 */
#include "kvm/dirty_log.h"

#include <pthread.h>
#include <sys/mman.h>

#include "base/page_set.h"

/* Older headers lack these, or have them for x86 alone. */
#define CAP_RING_ACQ_REL     223
#define CAP_RING_WITH_BITMAP 225
#define RING_PAGE_OFFSET     64

#define RING_ENTRIES  16384
#define RING_SIZE     (RING_ENTRIES * sizeof(struct kvm_dirty_gfn))
#define MIN_SLOT_SIZE (256 * KiB)
#define MAX_SLOTS     4096

struct slot {
	struct guest_range range;
	uint64_t exempt_bytes;
	bool logged;
	bool is_absent; /* it is unplugged, and KVM does not have it */
};

struct ring {
	struct kvm_dirty_gfn *entries;
	uint32_t next;
	bool has_overflowed;
};

struct dirty_log {
	const struct kvm_vm *vm;
	const struct guest_memory *memory;
	struct page_set pages, tables;
	bool has_bitmap; /* beside the rings */

	pthread_mutex_t lock;
	bool is_on;
	struct ring *rings; /* NULL if there are only bitmaps */
	unsigned int nr_rings;
	struct slot *slots; /* ascending */
	uint32_t nr_slots;
};

static int set_slot(struct dirty_log *log, struct slot *slot, bool logged, struct error *err)
{
	int ret;

	if (slot->is_absent)
		return 0;
	ret = kvm_set_memslot(log->vm, (uint32_t)(slot - log->slots), log->memory, slot->range,
			      logged ? KVM_MEM_LOG_DIRTY_PAGES : 0, err);
	if (ret == 0)
		slot->logged = logged;
	return ret;
}

static int create_slots(struct dirty_log *log, bool for_pins, struct error *err)
{
	const struct guest_memory *memory = log->memory;
	uint64_t most = min_u64(MAX_SLOTS, kvm_capability(log->vm, KVM_CAP_NR_MEMSLOTS) / 2);
	uint64_t size = max_u64(MIN_SLOT_SIZE, BIT(guest_memory_page_shift(memory)));
	size_t count = 0;
	int ret = 0;

	while (memory->size / size > (for_pins ? most : 0))
		size *= 2;
	for (size_t i = 0; i < memory->nr_regions; i++)
		count += memory->regions[i].size / (memory->regions[i].slot_size ?: size) + 1;
	log->slots = calloc(count ?: 1, sizeof(*log->slots));
	if (!log->slots)
		return error_no_memory(err);
	for (size_t i = 0; i < memory->nr_regions; i++) {
		const struct guest_region *region = &memory->regions[i];
		const uint64_t step = region->slot_size ?: size;

		for (uint64_t done = 0; ret == 0 && done < region->size; done += step) {
			struct slot *slot = &log->slots[log->nr_slots++];

			slot->range = (struct guest_range){ region->gpa + done,
							    min_u64(step, region->size - done) };
			slot->is_absent = region->slot_size;
			ret = set_slot(log, slot, false, err);
		}
	}
	return ret;
}

static int enable_rings(struct dirty_log *log, unsigned int count, struct error *err)
{
	const struct kvm_vm *vm = log->vm;
	uint32_t capability =
		kvm_capability(vm, CAP_RING_ACQ_REL) ? CAP_RING_ACQ_REL : KVM_CAP_DIRTY_LOG_RING;
	int ret;

	if (kvm_capability(vm, capability) < RING_SIZE)
		return error_set(err, -ENOTSUP,
				 "cannot rewind on this host: its KVM has no dirty ring\n"
				 "use Linux 5.11 or later on x86-64, and 6.2 or later on arm64");
	log->rings = calloc(count, sizeof(*log->rings));
	if (!log->rings)
		return error_no_memory(err);
	log->has_bitmap = kvm_capability(vm, CAP_RING_WITH_BITMAP);
	ret = kvm_enable_capability(vm, capability, RING_SIZE, err);
	if (ret == 0 && log->has_bitmap)
		ret = kvm_enable_capability(vm, CAP_RING_WITH_BITMAP, 0, err);
	return ret;
}

int dirty_log_create(struct kvm_vm *vm, struct guest_memory *memory, unsigned int nr_rings,
		     bool for_pins, struct error *err)
{
	struct dirty_log *log = malloc(sizeof(*log));
	int ret;

	if (!log)
		return error_no_memory(err);
	vm->dirty_log = log;
	*log = (struct dirty_log){ .vm = vm, .memory = memory, .lock = PTHREAD_MUTEX_INITIALIZER };
	ret = page_set_create(&log->pages, guest_memory_end(memory), err);
	ret = ret ?: page_set_create(&log->tables, guest_memory_end(memory), err);
	if (ret < 0)
		return ret;
	guest_memory_track(memory, &log->pages);
	ret = nr_rings ? enable_rings(log, nr_rings, err) : 0;
	return ret < 0 ? ret : create_slots(log, for_pins, err);
}

int dirty_log_add_vcpu(struct dirty_log *log, const struct kvm_vcpu *vcpu, struct error *err)
{
	void *entries;

	if (!log->rings)
		return 0;
	entries = mmap(NULL, RING_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, vcpu->fd,
		       (off_t)RING_PAGE_OFFSET * getpagesize());
	if (entries == MAP_FAILED)
		return error_errno(err, "cannot map its dirty ring");
	log->rings[log->nr_rings++].entries = entries;
	return 0;
}

void dirty_log_destroy(struct dirty_log *log)
{
	if (!log)
		return;
	while (log->nr_rings)
		munmap(log->rings[--log->nr_rings].entries, RING_SIZE);
	page_set_destroy(&log->pages);
	page_set_destroy(&log->tables);
	free(log->rings);
	free(log->slots);
	free(log);
}

static void add_page(const struct dirty_log *log, struct page_set *set, uint32_t slot,
		     uint64_t index)
{
	uint64_t size = (uint64_t)getpagesize();

	if (slot < log->nr_slots && index < log->slots[slot].range.size / size)
		page_set_add(set, log->slots[slot].range.start + index * size, size);
}

static bool is_dirty(const struct ring *ring, uint32_t ahead)
{
	return __atomic_load_n(&ring->entries[(ring->next + ahead) % RING_ENTRIES].flags,
			       __ATOMIC_ACQUIRE) == KVM_DIRTY_GFN_F_DIRTY;
}

/* Returns how many entries it has taken. */
static uint32_t harvest(struct dirty_log *log, struct ring *ring)
{
	uint32_t count = 0;

	/* KVM is ahead by as many entries as it overwrote. Its next one shows where. */
	while (ring->has_overflowed && count < RING_ENTRIES && !is_dirty(ring, count))
		count++;
	if (count == RING_ENTRIES)
		return 0;
	while (count < RING_ENTRIES && is_dirty(ring, count))
		count++;
	ring->has_overflowed = count == RING_ENTRIES;

	for (uint32_t i = 0; i < count; i++) {
		struct kvm_dirty_gfn *entry = &ring->entries[ring->next++ % RING_ENTRIES];

		add_page(log, &log->pages, entry->slot, entry->offset);
		__atomic_store_n(&entry->flags, KVM_DIRTY_GFN_F_RESET, __ATOMIC_RELEASE);
	}
	return count;
}

static int unlog_slots(struct dirty_log *log, struct error *err)
{
	int ret = 0;

	for (uint32_t i = 0; ret == 0 && i < log->nr_slots; i++) {
		if (log->slots[i].logged)
			ret = set_slot(log, &log->slots[i], false, err);
	}
	return ret;
}

static int empty_rings(struct dirty_log *log, struct error *err)
{
	uint32_t most = 0;
	int ret = 0;

	for (struct ring *ring = log->rings; ring < log->rings + log->nr_rings; ring++)
		most = (uint32_t)max_u64(most, harvest(log, ring));
	/* This write-protects those pages again. */
	if (most)
		ret = kvm_call(log->vm->fd, KVM_RESET_DIRTY_RINGS, NULL, err);

	if (ret < 0)
		return ret;
	/* A KVM that emulates many stores in a row can overrun a ring. Any page may then be dirty.
	 */
	return most == RING_ENTRIES ? unlog_slots(log, err) : 0;
}

int dirty_log_empty_rings(struct dirty_log *log, struct error *err)
{
	int ret;

	pthread_mutex_lock(&log->lock);
	ret = empty_rings(log, err);
	pthread_mutex_unlock(&log->lock);
	return ret;
}

/* Log each slot that has no pin. */
static int log_slots(struct dirty_log *log, struct error *err)
{
	int ret = 0;

	for (uint32_t i = 0; ret == 0 && i < log->nr_slots; i++) {
		if (!log->slots[i].logged && !log->slots[i].exempt_bytes)
			ret = set_slot(log, &log->slots[i], true, err);
	}
	return ret;
}

/* This write-protects those pages again. */
static int read_bitmap(struct dirty_log *log, uint32_t slot, struct page_set *set,
		       struct error *err)
{
	size_t nr_words = log->slots[slot].range.size / (uint64_t)getpagesize() / 64 + 1;
	uint64_t *words = calloc(nr_words, sizeof(*words));
	struct kvm_dirty_log request = { .slot = slot, .dirty_bitmap = words };
	int ret = words ? kvm_call(log->vm->fd, KVM_GET_DIRTY_LOG, &request, err) :
			  error_no_memory(err);

	for (size_t i = 0; ret == 0 && i < nr_words; i++) {
		for (uint64_t bits = words[i]; bits; bits &= bits - 1)
			add_page(log, set, slot, i * 64 + (uint64_t)__builtin_ctzll(bits));
	}
	free(words);
	return ret;
}

static int read_bitmaps(struct dirty_log *log, struct page_set *set, struct error *err)
{
	int ret = 0;

	for (uint32_t slot = 0; ret == 0 && slot < log->nr_slots; slot++)
		ret = log->slots[slot].logged ? read_bitmap(log, slot, set, err) : 0;
	return ret;
}

static int collect(struct dirty_log *log, struct error *err)
{
	int ret = log->rings ? empty_rings(log, err) : read_bitmaps(log, &log->pages, err);

	page_set_add_all(&log->pages, &log->tables);
	for (const struct slot *slot = log->slots; slot < log->slots + log->nr_slots; slot++) {
		if (!slot->logged && !slot->is_absent)
			page_set_add(&log->pages, slot->range.start, slot->range.size);
	}
	return ret;
}

int dirty_log_collect(struct dirty_log *log, struct error *err)
{
	int ret = 0;

	pthread_mutex_lock(&log->lock);
	if (log->is_on)
		ret = collect(log, err) ?: log_slots(log, err);
	pthread_mutex_unlock(&log->lock);
	return ret;
}

int dirty_log_start(struct dirty_log *log, struct error *err)
{
	int ret = 0;

	pthread_mutex_lock(&log->lock);
	if (!log->is_on)
		ret = log_slots(log, err);
	log->is_on = ret == 0;
	pthread_mutex_unlock(&log->lock);
	return ret;
}

int dirty_log_stop(struct dirty_log *log, struct error *err)
{
	int ret = 0;

	pthread_mutex_lock(&log->lock);
	if (log->is_on)
		ret = collect(log, err);
	if (ret == 0)
		ret = unlog_slots(log, err);
	if (ret == 0)
		log->is_on = false;
	pthread_mutex_unlock(&log->lock);
	return ret;
}

int dirty_log_note_tables(struct dirty_log *log, struct error *err)
{
	int ret = 0;

	pthread_mutex_lock(&log->lock);
	if (log->has_bitmap)
		ret = read_bitmaps(log, &log->tables, err);
	pthread_mutex_unlock(&log->lock);
	return ret;
}

static int set_present(struct dirty_log *log, struct slot *slot, bool present, struct error *err)
{
	int ret;

	slot->is_absent = false;
	if (present)
		ret = set_slot(log, slot, log->is_on && !slot->exempt_bytes, err);
	else
		ret = kvm_set_raw_memslot(log->vm, (uint32_t)(slot - log->slots),
					  (struct guest_range){ 0 }, NULL, 0, err);
	slot->is_absent = ret < 0 ? present : !present;
	slot->logged &= !slot->is_absent;
	return ret;
}

int dirty_log_set_present(struct dirty_log *log, uint64_t gpa, bool present, struct error *err)
{
	struct slot *slot = log->slots;
	int ret;

	while (slot->range.start != gpa)
		slot++;
	pthread_mutex_lock(&log->lock);
	ret = set_present(log, slot, present, err);
	pthread_mutex_unlock(&log->lock);
	return ret;
}

static uint64_t end_of(struct guest_range range)
{
	return range.start + range.size;
}

/* Add @ranges, which ascend, to the exempt bytes of their slots, or take them off. */
static void count_exempt(struct dirty_log *log, const struct guest_range *ranges, size_t count,
			 bool add)
{
	struct slot *slot = log->slots;

	for (const struct guest_range *range = ranges; range < ranges + count; range++) {
		for (uint64_t gpa = range->start, size; gpa < end_of(*range); gpa += size) {
			while (end_of(slot->range) <= gpa)
				slot++;
			size = min_u64(end_of(slot->range), end_of(*range)) - gpa;
			slot->exempt_bytes += add ? size : -size;
		}
	}
}

int dirty_log_exempt(struct dirty_log *log, const struct guest_range *ranges, size_t count)
{
	struct error unused;
	int ret = 0;

	pthread_mutex_lock(&log->lock);
	count_exempt(log, ranges, count, true);
	for (struct slot *slot = log->slots; ret == 0 && slot < log->slots + log->nr_slots; slot++)
		ret = slot->logged && slot->exempt_bytes ? set_slot(log, slot, false, &unused) : 0;
	/* Otherwise an old entry would write-protect its page after that has been pinned. */
	if (ret == 0 && log->rings)
		ret = empty_rings(log, &unused);
	if (ret < 0)
		count_exempt(log, ranges, count, false);
	pthread_mutex_unlock(&log->lock);
	return ret;
}

void dirty_log_cover(struct dirty_log *log, const struct guest_range *ranges, size_t count)
{
	pthread_mutex_lock(&log->lock);
	count_exempt(log, ranges, count, false);
	pthread_mutex_unlock(&log->lock);
}
