// SPDX-License-Identifier: Apache-2.0
/* ELF files, System.map, kallsyms in a guest's memory and the API's samples, up to the profile. */
#include <sys/mman.h>

#include "fuzz.h"
#include "vmm/cli/profile/recording_json.h"
#include "vmm/profiler/guest_kernel.h"
#include "vmm/profiler/recording_count.h"
#include "vmm/profiler/symbols.h"

/* Where the seeds have their functions */
static const uint64_t bases[] = { 0x1000, 0x401000, 0xffffffff81000000 };

static void add_samples(struct recording *recording, const uint8_t *data, size_t size)
{
	for (uint64_t i = 0; i < 12; i++) {
		uint64_t address = bases[i % ARRAY_SIZE(bases)] + i / ARRAY_SIZE(bases) * 16;
		struct place places[] = { { address, .kernel = true },
					  { address + 16, .kernel = true } };
		struct stack stack = { .depth = 2,
				       .mode = VMM_SAMPLE_MODE_KERNEL,
				       .has_link = i & 1 };

		recording_add(recording, &stack, places, 1);
	}
	for (size_t at = 0; at + CODE_BLOCK_SIZE <= min_u64(size, 2 * KiB); at += CODE_BLOCK_SIZE)
		recording_add(recording, &(struct stack){ .depth = 1 },
			      &(struct place){ at + 0xb0, code_hash(data + at, at) }, 1);
	recording->banners = (struct banners){ { 0xffffffff82000040 }, 1 };
}

static void name_from_file(struct recording *recording, const uint8_t *data, size_t size)
{
	auto_close int fd = memfd_create("symbols", 0);
	struct symbols symbols;
	struct error err;

	fuzz_require(pwrite(fd, data, size, 0) == (ssize_t)size);
	symbols_init(&symbols);
	if (symbols_read(&symbols, fd, (struct symbol_file){ .path = (char[]){ "file" } }, &err) <
	    0)
		fuzz_require(strchr(err.text, '\n'));
	symbols_name(&symbols, recording);
	symbols_free(&symbols);
}

static void name_from_memory(struct recording *recording, const uint8_t *data, size_t size)
{
	struct guest_kernel kernel = { 0 };

	if (!symtab_read_kallsyms(&kernel.symtab, data, size))
		guest_kernel_name(&kernel, recording);
	guest_kernel_free(&kernel);
}

static char *written(const struct profile *profile, profile_writer *write)
{
	char *text = NULL;
	size_t size = 0;
	FILE *out = open_memstream(&text, &size);

	fuzz_require(out && write(profile, out) && fclose(out) == 0);
	return text;
}

static size_t count_of(const char *text, char wanted)
{
	size_t count = 0;

	for (; (text = strchr(text, wanted)); text++)
		count++;
	return count;
}

static size_t count_markup(const struct recording *recording)
{
	auto_free char *page = NULL;
	struct profile profile;

	fuzz_require(profile_build(&profile, recording));
	page = written(&profile, profile_write_html);
	profile_free(&profile);
	return count_of(page, '<');
}

static void check_output(const struct recording *recording)
{
	auto_free char *folded = NULL, *summary = NULL;
	struct profile profile;

	fuzz_require(profile_build(&profile, recording));
	folded = written(&profile, profile_write_folded);
	summary = written(&profile, profile_write_summary);
	free(written(&profile, profile_write_pprof));
	fuzz_require(count_of(folded, '\n') <= profile.paths.count);
	for (const char *c = summary; *c; c++)
		fuzz_require((uint8_t)*c >= ' ' || *c == '\n');
	profile_free(&profile);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = fuzz_string(&(struct fuzz_input){ data, size });
	auto_json json_object *json = json_tokener_parse(text);
	struct recording recording;
	size_t markup;

	free(text);
	recording_init(&recording);
	recording.hertz = 99;
	markup = count_markup(&recording);
	add_samples(&recording, data, size);
	name_from_memory(&recording, data, size);
	name_from_file(&recording, data, size);
	recording_add_json(&recording, json);
	check_output(&recording);
	fuzz_require(count_markup(&recording) == markup);
	recording_free(&recording);
	return 0;
}
