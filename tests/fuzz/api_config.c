// SPDX-License-Identifier: Apache-2.0
/* Configuration files, files of options and metadata */
#include "api.h"
#include "base/text.h"
#include "vmm/cli/firecracker/config_file.h"

static void load(enum config_kind kind, const char *text, size_t size)
{
	struct request request = { 0 };
	size_t lines = 1;
	struct run run;

	for (const char *c = text; *c; c++)
		lines += *c == '\n';
	fuzz_api_begin(&run, size % 2);
	request.api = run.api;
	if (config_load(run.api, kind, text, &request.fault))
		fuzz_require(*request.fault.text && request.fault.line >= 1 &&
			     request.fault.line <= lines);
	else if (api_refresh(&request))
		fuzz_require(*request.fault.text);
	fuzz_api_end(&run);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_free char *text = NULL;
	struct error err;

	if (text_decode(&text, data, size, &err) < 0)
		return 0;
	fuzz_require(!strchr(text, '\r'));
	load(CONFIG_MACHINE, text, size);
	load(size % 4 < 2 ? CONFIG_OPTIONS : CONFIG_METADATA, text, size);
	return 0;
}
