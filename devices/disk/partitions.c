// SPDX-License-Identifier: Apache-2.0
/*
 * The tables are those of chapter 5 of the UEFI specification, and the types those of the
 * Discoverable Partitions Specification. libblkid would cost every run another library, and would
 * show a guest's bytes to a hundred parsers before the sandbox is closed.
 */
#include "devices/disk/partitions.h"

#include <elf.h>
#include <inttypes.h>
#include <stdio.h>
#include <zlib.h>

#include "base/file.h"
#include "base/units.h"

#define MBR_SIGNATURE	    0xaa55
#define MBR_NR_ENTRIES	    4
#define MBR_TYPE_PROTECTIVE 0xee
#define MBR_FIRST_LOGICAL   5

#define GPT_MAX_ENTRIES 1024
#define GPT_NO_AUTO	BIT(63)

#define MAX_LISTED 8

struct mbr {
	uint8_t code[446];
	struct mbr_entry {
		uint8_t status, first_chs[3], type, last_chs[3];
		uint32_t start, nr_blocks;
	} __attribute__((packed)) entries[MBR_NR_ENTRIES];
	uint16_t signature;
} __attribute__((packed));

struct gpt_header {
	char signature[8];
	uint32_t revision, size, checksum, reserved;
	uint64_t own_block, other_block, first_usable, last_usable;
	uint8_t id[16];
	uint64_t entries_block;
	uint32_t nr_entries, entry_size, entries_checksum;
	uint8_t rest[DISK_SECTOR_SIZE - 92];
};

struct gpt_entry {
	uint8_t type[16], id[16];
	uint64_t first, last, attributes;
	uint16_t name[36];
};

static const struct gpt_type {
	const char *guid;
	enum partition_use use;
	unsigned int machine; /* of a root */
} gpt_types[] = {
	{ "4f68bce3-e8cd-4db1-96e7-fbcaf984b709", PARTITION_ROOT, EM_X86_64 },
	{ "b921b045-1df0-41c3-af44-4c6f280d3fae", PARTITION_ROOT, EM_AARCH64 },
	{ "e6d6d379-f507-44c2-a23c-238f2a3df928", PARTITION_VOLUME }, /* LVM */
	{ "a19d880f-05fc-4d3b-a006-743f0f84911e", PARTITION_VOLUME }, /* RAID */
	{ "ca7d7ccb-63ed-4c53-861c-1742536059cc", PARTITION_VOLUME }, /* LUKS */
	{ "c12a7328-f81f-11d2-ba4b-00a0c93ec93b", PARTITION_OTHER },  /* EFI system */
	{ "21686148-6449-6e6f-744e-656564454649", PARTITION_OTHER },  /* BIOS boot */
	{ "9e1a2d38-c612-4316-aa26-8b49521e5a8b", PARTITION_OTHER },  /* PReP boot */
	{ "e3c9e316-0b5c-4db8-817d-f92df00215ae", PARTITION_OTHER },  /* Microsoft reserved */
	{ "0657fd6d-a4ab-43c4-84e5-0933c84b4f4f", PARTITION_OTHER },  /* swap */
	{ "bc13c2ff-59e6-4262-a352-b275fd6f7172", PARTITION_OTHER },  /* /boot */
	{ "933ac7e1-2eb4-4f13-b844-0e14e2aef915", PARTITION_OTHER },  /* /home */
	{ "3b8f8425-20e0-4f3b-907f-1a25a76f98e8", PARTITION_OTHER },  /* /srv */
	{ "4d21b016-b534-45c2-a9fb-5c16e091fd2d", PARTITION_OTHER },  /* /var */
	{ "7ec6f557-3bc5-4aca-b293-16ef5df639d1", PARTITION_OTHER },  /* /var/tmp */
};

static bool read_block(const struct disk_image *image, uint64_t block, void *bytes, size_t size)
{
	return block < image->size / image->block_size &&
	       file_read_at(image->fd, bytes, size, block * image->block_size) == 0;
}

static void add(struct partition_table *table, struct partition partition)
{
	if (partition.number <= MAX_PARTITIONS && table->count < MAX_PARTITIONS)
		table->partitions[table->count++] = partition;
}

static enum partition_use gpt_use(const struct gpt_entry *entry, unsigned int machine)
{
	const uint8_t *type = entry->type;
	char guid[64];

	/* The first three fields are little-endian. */
	snprintf(guid, sizeof(guid),
		 "%08" PRIx64 "-%04" PRIx64 "-%04" PRIx64 "-%02x%02x-%012" PRIx64, load_le(type, 4),
		 load_le(type + 4, 2), load_le(type + 6, 2), type[8], type[9],
		 __builtin_bswap64(load_le(type + 10, 6)) >> 16);
	for (size_t i = 0; i < ARRAY_SIZE(gpt_types); i++) {
		const struct gpt_type *known = &gpt_types[i];

		if (strcmp(guid, known->guid) != 0)
			continue;
		if (known->use != PARTITION_ROOT)
			return known->use;
		if (known->machine != machine)
			return PARTITION_OTHER;
		return entry->attributes & GPT_NO_AUTO ? PARTITION_DATA : PARTITION_ROOT;
	}
	return PARTITION_DATA;
}

static bool read_gpt_header(const struct disk_image *image, struct gpt_header *header)
{
	uint32_t checksum;

	if (!read_block(image, 1, header, sizeof(*header)) ||
	    memcmp(header->signature, "EFI PART", sizeof(header->signature)) != 0 ||
	    header->size < offsetof(struct gpt_header, rest) || header->size > sizeof(*header))
		return false;
	checksum = header->checksum;
	header->checksum = 0;
	return checksum == crc32_z(0, (const uint8_t *)header, header->size) &&
	       header->entry_size == sizeof(struct gpt_entry) && header->nr_entries &&
	       header->nr_entries <= GPT_MAX_ENTRIES;
}

/* Like Linux, it does not turn to the copy at the end of the disk. */
static void read_gpt(struct partition_table *table, const struct disk_image *image,
		     unsigned int machine)
{
	static const uint8_t unused[16];
	struct gpt_entry *entries;
	struct gpt_header header;
	size_t size;

	table->kind = "GPT";
	if (!read_gpt_header(image, &header))
		return;
	size = header.nr_entries * sizeof(*entries);
	entries = malloc(size);
	if (!entries || !read_block(image, header.entries_block, entries, size) ||
	    crc32_z(0, (const uint8_t *)entries, size) != header.entries_checksum)
		header.nr_entries = 0;
	for (unsigned int i = 0; i < header.nr_entries; i++) {
		const struct gpt_entry *entry = &entries[i];
		uint64_t nr_blocks = entry->last - entry->first + 1;

		if (memcmp(entry->type, unused, sizeof(unused)) != 0 &&
		    entry->first <= entry->last && entry->last < image->size / image->block_size)
			add(table, (struct partition){ i + 1, gpt_use(entry, machine),
						       nr_blocks * image->block_size });
	}
	free(entries);
}

static bool read_mbr(const struct disk_image *image, uint64_t block, struct mbr *mbr)
{
	return read_block(image, block, mbr, sizeof(*mbr)) && mbr->signature == MBR_SIGNATURE;
}

static bool is_extended(const struct mbr_entry *entry)
{
	return entry->nr_blocks &&
	       (entry->type == 0x05 || entry->type == 0x0f || entry->type == 0x85);
}

static void add_mbr_entry(struct partition_table *table, const struct disk_image *image,
			  const struct mbr_entry *entry, unsigned int number)
{
	/* FAT of each kind, swap, /boot and the EFI system partition; LVM, LUKS and RAID */
	static const uint8_t others[] = { 0x01, 0x04, 0x06, 0x0b, 0x0c, 0x0e, 0x82, 0xea, 0xef };
	static const uint8_t volumes[] = { 0x8e, 0xe8, 0xfd };
	enum partition_use use = PARTITION_DATA;

	if (memchr(others, entry->type, sizeof(others)))
		use = PARTITION_OTHER;
	else if (memchr(volumes, entry->type, sizeof(volumes)))
		use = PARTITION_VOLUME;
	add(table,
	    (struct partition){ number, use, (uint64_t)entry->nr_blocks * image->block_size });
}

/* Each record of the chain has one partition, and then a link. The chain may loop. */
static void read_logical(struct partition_table *table, const struct disk_image *image,
			 uint64_t start, unsigned int *number)
{
	uint64_t block = start;
	struct mbr record;

	for (int left = MAX_PARTITIONS; left && read_mbr(image, block, &record); left--) {
		if (record.entries[0].nr_blocks)
			add_mbr_entry(table, image, &record.entries[0], (*number)++);
		if (!is_extended(&record.entries[1]))
			break;
		block = start + record.entries[1].start;
	}
}

static bool has_magic(const struct disk_image *image, uint64_t offset, const char *magic)
{
	char found[8];

	return file_read_at(image->fd, found, strlen(magic), offset) == 0 &&
	       memcmp(found, magic, strlen(magic)) == 0;
}

/* A boot sector has an MBR's signature too, and a hybrid ISO image has a table beside its files. */
static bool is_partitioned(const struct disk_image *image, const struct mbr *mbr)
{
	bool has_entry = false;

	for (const struct mbr_entry *entry = mbr->entries; entry < mbr->entries + MBR_NR_ENTRIES;
	     entry++) {
		if (entry->status & 0x7f)
			return false;
		has_entry |= entry->nr_blocks != 0;
	}
	return has_entry && !has_magic(image, 0x8001, "CD001");
}

void partitions_read(struct partition_table *table, const struct disk_image *image,
		     unsigned int machine)
{
	unsigned int next_logical = MBR_FIRST_LOGICAL;
	struct mbr mbr;

	table->kind = NULL;
	table->count = 0;
	if (!read_mbr(image, 0, &mbr) || !is_partitioned(image, &mbr))
		return;
	for (unsigned int i = 0; i < MBR_NR_ENTRIES; i++) {
		if (mbr.entries[i].type == MBR_TYPE_PROTECTIVE) {
			read_gpt(table, image, machine);
			return;
		}
	}
	table->kind = "MBR";
	for (unsigned int i = 0; i < MBR_NR_ENTRIES; i++) {
		const struct mbr_entry *entry = &mbr.entries[i];

		if (is_extended(entry))
			read_logical(table, image, entry->start, &next_logical);
		else if (entry->nr_blocks)
			add_mbr_entry(table, image, entry, i + 1);
	}
}

/* How many partitions have a use up to @worst. *@last gets the last of them. */
static size_t count_up_to(const struct partition_table *table, enum partition_use worst,
			  const struct partition **last)
{
	size_t count = 0;

	for (size_t i = 0; i < table->count; i++) {
		if (table->partitions[i].use <= worst) {
			*last = &table->partitions[i];
			count++;
		}
	}
	return count;
}

static void list_candidates(const struct partition_table *table, const char *device,
			    struct error *err)
{
	size_t listed = 0;

	for (size_t i = 0; i < table->count && listed <= MAX_LISTED; i++) {
		const struct partition *partition = &table->partitions[i];

		if (partition->use == PARTITION_OTHER)
			continue;
		if (listed++ == MAX_LISTED)
			error_append(err, " and more");
		else
			error_append(err, "%s %s%u (%s%s)", listed > 1 ? "," : "", device,
				     partition->number, size_text(partition->size).text,
				     partition->use == PARTITION_VOLUME ? ", LVM, RAID or LUKS" :
									  "");
	}
}

int partitions_find_root(const struct partition_table *table, const char *path, const char *device,
			 struct error *err)
{
	const struct partition *found = NULL;

	if (!table->kind)
		return 0;
	if (count_up_to(table, PARTITION_ROOT, &found) == 1 ||
	    (count_up_to(table, PARTITION_VOLUME, &found) == 1 && found->use != PARTITION_VOLUME))
		return (int)found->number;

	error_format(err, "cannot tell where the root is on %s: ", path);
	if (found) {
		error_append(err, "its %s has", table->kind);
		list_candidates(table, device, err);
	} else if (table->count) {
		error_append(err, "its %s has no partition for this machine's root", table->kind);
	} else {
		error_append(err, "its %s is empty or damaged", table->kind);
	}
	return error_hint(err, -EINVAL,
			  "name it after the file, as in ,root=%s%u, or add ,root=none if the "
			  "guest needs no root",
			  device, found ? found->number : 1);
}
