// SPDX-License-Identifier: Apache-2.0
/* Configuration files, files of options and metadata */
#include "api.h"
#include "vmm/cli/firecracker/config_file.h"

static void load(enum config_kind kind, const uint8_t *data, size_t size)
{
	struct request request = { 0 };
	size_t lines = 1;
	struct run run;

	for (size_t i = 0; i < size; i++)
		lines += data[i] == '\n' || data[i] == '\r';
	fuzz_api_begin(&run, size % 2);
	request.api = run.api;
	if (config_load(run.api, kind, (const char *)data, size, &request.fault))
		fuzz_require(*request.fault.text && request.fault.line >= 1 &&
			     request.fault.line <= lines);
	else if (api_refresh(&request))
		fuzz_require(*request.fault.text);
	fuzz_api_end(&run);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	load(CONFIG_MACHINE, data, size);
	load(size % 4 < 2 ? CONFIG_OPTIONS : CONFIG_METADATA, data, size);
	return 0;
}
