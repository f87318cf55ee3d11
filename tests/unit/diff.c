// SPDX-License-Identifier: Apache-2.0
/* What diff snapshots and portable ones are built on: runs of pages, kept digests, templates. */
#include <sys/mman.h>

#include "arch/x86/cpuid.h"
#include "base/file.h"
#include "base/page_set.h"
#include "unit.h"

#define NR_PAGES 20000

static struct error err;

static void runs_are_exactly_the_pages_and_as_long_as_they_can_be(void **state)
{
	unsigned int seed = 1;
	struct page_set set;

	assert_int_equal(page_set_create(&set, NR_PAGES * PAGE_SET_PAGE_SIZE, &err), 0);
	for (int round = 0; round < 50; round++) {
		static bool model[NR_PAGES + 1];

		memset(model, 0, sizeof(model));
		for (int i = 0; i < round; i++) {
			uint64_t first = (uint64_t)rand_r(&seed) % NR_PAGES;
			uint64_t count = min_u64((uint64_t)rand_r(&seed) % (i % 9 ? 70 : 5000),
						 NR_PAGES - first);

			page_set_add(&set, first * PAGE_SET_PAGE_SIZE, count * PAGE_SET_PAGE_SIZE);
			memset(model + first, true, count);
		}
		for (uint64_t page = 0; page < NR_PAGES; page++)
			require(page_set_has(&set, page * PAGE_SET_PAGE_SIZE) == model[page]);
		page_set_for_each_run (run, &set) {
			bool *first = model + run.start / PAGE_SET_PAGE_SIZE;
			size_t count = run.size / PAGE_SET_PAGE_SIZE;

			require(!memchr(first, false, count) && !first[count]);
			memset(first, false, count);
		}
		assert_null(memchr(model, true, sizeof(model)));
		page_set_clear(&set);
	}
	assert_false(page_set_has(&set, UINT64_MAX));
	page_set_destroy(&set);
}

static void a_kept_digest_is_right_as_long_as_it_is_told_of_writes(void **state)
{
	const struct file_part part = { memfd_create("disk", 0), 0, 5 * MiB + 700 };
	struct digest_cache cache = { 0 };
	unsigned int seed = 1;
	uint64_t kept, fresh;

	assert_int_equal(sparse_set_size(part.fd, part.size), 0);
	for (int i = 0; i < 60; i++) {
		static uint8_t bytes[9000];
		uint64_t offset = i % 3 ? (uint64_t)rand_r(&seed) % part.size :
					  (uint64_t)(1 + i % 5) * MiB - 100;
		size_t size = min_u64((uint64_t)rand_r(&seed) % sizeof(bytes), part.size - offset);

		memset(bytes, i % 4 ? rand_r(&seed) : 0, size);
		assert_int_equal(file_write_at(part.fd, bytes, size, offset), 0);
		digest_cache_forget(&cache, offset, size);
		assert_int_equal(digest_cache_get(&cache, &part, &kept), 0);
		assert_int_equal(sparse_digest(&part, &fresh), 0);
		assert_int_equal(kept, fresh);
	}
	assert_int_equal(file_write_at(part.fd, "untold", 6, 0), 0);
	assert_int_equal(digest_cache_get(&cache, &part, &kept), 0);
	assert_int_equal(kept, fresh);
	digest_cache_clear(&cache);
	assert_int_equal(digest_cache_get(&cache, &part, &kept), 0);
	assert_int_not_equal(kept, fresh);
	digest_cache_clear(&cache);
	close(part.fd);
}

/* On a CPU that has every feature. */
static void a_name_leaves_the_features_of_its_model(void **state)
{
	static const struct {
		const char *name;
		uint32_t signature, features_ecx, more_ebx;
	} models[] = { { "T2", 0x306f2, 0xfffb3203, 0x1027ab },
		       { "c3", 0x306e4, 0xffbb2203, 0x102283 } };

	for (size_t i = 0; i < ARRAY_SIZE(models); i++) {
		struct cpuid cpuid = { 2, .leaves = { { 1, .ecx = ~0U }, { 7, .ebx = ~0U, ~0U } } };
		struct cpu_change changes[32];
		struct cpu_template template = { changes };
		const struct cpu_change *found = cpu_template_find(models[i].name, &template.count);

		require(found && template.count <= ARRAY_SIZE(changes));
		memcpy(changes, found, template.count * sizeof(*found));
		assert_int_equal(cpuid_apply_template(&cpuid, &template, &err), 0);
		assert_int_equal(cpuid.leaves[0].eax, models[i].signature);
		assert_int_equal(cpuid.leaves[0].ecx, models[i].features_ecx);
		assert_int_equal(cpuid.leaves[1].ebx, models[i].more_ebx);
		assert_int_equal(cpuid.leaves[1].ecx, 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(runs_are_exactly_the_pages_and_as_long_as_they_can_be),
		cmocka_unit_test(a_kept_digest_is_right_as_long_as_it_is_told_of_writes),
		cmocka_unit_test(a_name_leaves_the_features_of_its_model),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
