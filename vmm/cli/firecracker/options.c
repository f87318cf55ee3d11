// SPDX-License-Identifier: Apache-2.0
/* Between the fields of requests and the library's options. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "vmm/cli/firecracker/api.h"
#include "vmm/cli/settings.h"

int api_set_option(struct request *request, const char *field, const char *option,
		   const char *value)
{
	if (run_set_option(request->api->run, option, value) < 0)
		return refuse_field(request, field, "%s",
				    field ? option_error(option) : vmm_error());
	return 0;
}

int api_pass_field(struct request *request, const json_object *object, const char *field,
		   const char *option)
{
	const char *value = json_get_text(object, field);

	return value ? api_set_option(request, field, option, value) : 0;
}

int api_change_setting(struct request *request, const char *field, const char *option)
{
	const char *value = json_get_text(request->body, field);

	if (!value)
		return 0;
	if (api_set_option(request, field, option, value))
		return REFUSED;
	run_forget(request->api->run, option);
	return run_remember(request->api->run, option, value) ? 0 :
								refuse(request, "out of memory");
}

uint64_t api_option(const struct request *request, const char *name)
{
	uint64_t value;

	return vmm_get_option(request->vm, name, &value) == 0 ? value : 0;
}

uint64_t api_counter(const struct api *api, const char *name)
{
	uint64_t value;

	return vmm_get_counter(api->run->vm, name, &value) == 0 ? value : 0;
}

static bool is_null_device(const struct stat *file)
{
	return S_ISCHR(file->st_mode) && file->st_rdev == makedev(1, 3);
}

int api_check_file(struct request *request, const char *field, bool writable)
{
	const char *path = json_get_text(request->body, field);
	struct stat file;

	if (!path)
		return 0;
	if (stat(path, &file) < 0 || access(path, writable ? R_OK | W_OK : R_OK) < 0)
		return refuse_field(request, field, "cannot open %s%s: %s", path,
				    writable ? " for writing" : "", strerror(errno));
	/* A pipe would hold up the boot, and the API with it. */
	if (!S_ISREG(file.st_mode) && !S_ISBLK(file.st_mode) && !is_null_device(&file))
		return refuse_field(request, field, "%s is neither a file nor a block device",
				    path);
	if (S_ISREG(file.st_mode) && !api_has_booted(request->api))
		held_files_add(request->api, path, writable);
	return 0;
}
