// SPDX-License-Identifier: Apache-2.0
/* Finding the root in tables that sfdisk has written, and in what is left of them after damage. */
#include "devices/disk/partitions.h"

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/file.h"
#include "unit.h"

#define GPT			     "label: gpt\n"
#define MBR			     "label: dos\n"
#define PART(type)		     "size=1MiB, type=" type "\n"
#define LOGICAL(number, start, type) "d" number ": start=" start ", " PART(type)
#define X86_ROOT		     "\"Linux root (x86-64)\""
#define ARM_ROOT		     "\"Linux root (ARM-64)\""
#define BIOS_BOOT		     "\"BIOS boot\""
#define SLASH_BOOT		     "\"Linux extended boot\""

static struct disk_image image = { .fd = -1, .size = 16 * MiB, .block_size = DISK_SECTOR_SIZE };
static struct error err;

static void partition(const char *script)
{
	char command[128];
	FILE *sfdisk;

	close_fd(&image.fd);
	image.fd = memfd_create("disk", 0);
	require(ftruncate(image.fd, (off_t)image.size) == 0);
	if (!script)
		return;
	snprintf(command, sizeof(command),
		 "/sbin/sfdisk --quiet --no-reread --no-tell-kernel /proc/self/fd/%d", image.fd);
	sfdisk = popen(command, "w"); /* NOLINT(cert-env33-c) */
	require(sfdisk && fputs(script, sfdisk) >= 0 && pclose(sfdisk) == 0);
}

static int find_root(unsigned int machine)
{
	struct partition_table table;

	partitions_read(&table, &image, machine);
	return partitions_find_root(&table, "d.img", "/dev/vdb", &err);
}

static void put(uint64_t offset, const char *bytes, size_t size)
{
	require(file_write_at(image.fd, bytes, size, offset) == 0);
}

static void the_only_candidate_is_the_root(void **state)
{
	static const struct {
		const char *script;
		int on_x86, on_arm64;
	} cases[] = {
		{ NULL, 0, 0 },
		{ GPT PART(BIOS_BOOT) PART("U") PART(SLASH_BOOT) PART("S") PART("L") PART("H"), 5,
		  5 },
		{ GPT PART("L") PART(ARM_ROOT) PART(X86_ROOT), 3, 2 },
		{ GPT "d14: " PART(X86_ROOT), 14, -EINVAL },
		{ MBR PART("c") PART("83"), 2, 2 },
		{ MBR PART("ef") "size=8MiB, type=5\n" LOGICAL("5", "6144", "82")
			  LOGICAL("6", "10240", "83"),
		  6, 6 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		partition(cases[i].script);
		assert_int_equal(find_root(EM_X86_64), cases[i].on_x86);
		assert_int_equal(find_root(EM_AARCH64), cases[i].on_arm64);
	}
}

static void otherwise_the_message_says_what_to_give(void **state)
{
	static const char *const cases[][2] = {
		{ GPT PART("U") PART("L") PART("L"), "GPT has /dev/vdb2 (1M), /dev/vdb3 (1M)\n" },
		{ GPT PART(X86_ROOT) PART(X86_ROOT), ",root=/dev/vdb2" },
		{ GPT PART("V"), "/dev/vdb1 (1M, LVM" },
		{ GPT PART("U"), "no partition for this machine's root" },
		{ GPT, "empty or damaged" },
		{ MBR PART("83") PART("8e"), "MBR has /dev/vdb1 (1M), /dev/vdb2 (1M, LVM" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		partition(cases[i][0]);
		assert_int_equal(find_root(EM_X86_64), -EINVAL);
		assert_contains(err.text, cases[i][1]);
	}
}

static void a_boot_sector_or_an_iso_image_is_no_table(void **state)
{
	partition(MBR PART("83"));
	put(0x8001, "CD001", 5);
	assert_int_equal(find_root(EM_X86_64), 0);
	partition(NULL);
	put(510, "\x55\xaa", 2);
	assert_int_equal(find_root(EM_X86_64), 0);
	put(446, "Disk error. Press any key", 25);
	assert_int_equal(find_root(EM_X86_64), 0);
}

static void a_damaged_gpt_never_gives_another_partition(void **state)
{
	uint64_t seed = 1;

	partition(GPT PART("U") PART("L"));
	for (int i = 0; i < 300; i++) {
		uint64_t offset = i % 2 ? 512 + random_next(&seed) % 92 :
					  1024 + random_next(&seed) % (16 * KiB);
		char old, changed;

		require(file_read_at(image.fd, &old, 1, offset) == 0);
		changed = (char)(old ^ 1 << i % 8);
		put(offset, &changed, 1);
		assert_int_equal(find_root(EM_X86_64), -EINVAL);
		put(offset, &old, 1);
	}
	assert_int_equal(find_root(EM_X86_64), 2);
}

static void a_chain_that_loops_ends(void **state)
{
	partition(MBR "start=2048, size=8MiB, type=5\n" LOGICAL("5", "4096", "83"));
	assert_int_equal(find_root(EM_X86_64), 5);
	put(MiB + 446 + 16, "\0\0\0\0\5\0\0\0\0\0\0\0\1\0\0\0", 16);
	assert_int_equal(find_root(EM_X86_64), -EINVAL);
	assert_contains(err.text, "and more");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_only_candidate_is_the_root),
		cmocka_unit_test(otherwise_the_message_says_what_to_give),
		cmocka_unit_test(a_boot_sector_or_an_iso_image_is_no_table),
		cmocka_unit_test(a_damaged_gpt_never_gives_another_partition),
		cmocka_unit_test(a_chain_that_loops_ends),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
