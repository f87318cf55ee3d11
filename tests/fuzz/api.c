// SPDX-License-Identifier: Apache-2.0
#include "api.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "vmm/cli/http/http.h"
#include "vmm/cli/http/parse.h"
#include "vmm/cli/report.h"

/* libFuzzer's own calls are wrapped too. It makes them between inputs, or to save a finding. */
static bool pretending;
static bool booted;
static uint32_t fds_before;

int __real_open64(const char *path, int flags, ...);
int __real_stat64(const char *path, struct stat *file);
FILE *__real_fopen64(const char *path, const char *mode);
DIR *__real_opendir(const char *path);
int __real_rename(const char *from, const char *to);
int __real_unlink(const char *path);
void __real_routes_answer(struct api *api, const struct http_message *http, struct reply *reply);

/* NOLINTBEGIN(misc-*) */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

/* Names that begin with "no" are missing. */
static int look_up(const char *name)
{
	errno = ENOENT;
	return !*name || strncmp(name, "no", 2) == 0 ? -1 : 0;
}

int __wrap_access(const char *path, int mode)
{
	return look_up(path);
}

int __wrap_stat64(const char *path, struct stat *file)
{
	if (!pretending)
		return __real_stat64(path, file);
	*file = (struct stat){ .st_mode = strncmp(path, "pipe", 4) == 0 ? S_IFIFO : S_IFREG };
	return look_up(path);
}

int __wrap_open64(const char *path, int flags, ...)
{
	if (!pretending)
		return __real_open64(path, flags, 0600);
	return look_up(path) ?: __real_open64("/dev/null", O_RDWR | O_CLOEXEC);
}

int __wrap_openat64(int directory, const char *path, int flags, ...)
{
	return __wrap_open64(path, flags);
}

FILE *__wrap_fopen64(const char *path, const char *mode)
{
	errno = ENOENT;
	return pretending && strcmp(mode, "wb") != 0 ? NULL : __real_fopen64(path, mode);
}

DIR *__wrap_opendir(const char *path)
{
	errno = ENOENT;
	return pretending ? NULL : __real_opendir(path);
}

char *__wrap_realpath(const char *path, char *resolved)
{
	errno = ENOENT;
	return NULL;
}

int __wrap_rename(const char *from, const char *to)
{
	return pretending ? look_up("") : __real_rename(from, to);
}

int __wrap_unlink(const char *path)
{
	return pretending && strcmp(path, FUZZ_SOCKET) != 0 ? look_up("") : __real_unlink(path);
}

unsigned int __wrap_if_nametoindex(const char *name)
{
	bool found = look_up(name) == 0;

	errno = ENODEV;
	return found;
}

int __wrap_vmm_start(struct vmm *vm)
{
	booted = true;
	return 0;
}

enum vmm_state __wrap_vmm_get_state(const struct vmm *vm)
{
	return booted ? VMM_STATE_RUNNING : VMM_STATE_NEW;
}

void __wrap_routes_answer(struct api *api, const struct http_message *http, struct reply *reply)
{
	char *before = strdup(json_format(api->config, false));
	auto_json json_object *body = NULL;
	struct fault fault;

	__real_routes_answer(api, http, reply);
	if (reply->size && strcmp(reply->type, "application/json") == 0)
		fuzz_require(parse_json(reply->body, reply->size, JSON_STRICT, &body, &fault) ==
				     0 ||
			     strstr(fault.text, "too deep") || strstr(fault.text, "twice"));
	if (reply->status >= HTTP_BAD_REQUEST) {
		fuzz_require(*(json_get_text(body, "fault_message") ?: ""));
		fuzz_require(booted || strcmp(before, json_format(api->config, false)) == 0);
	}
	free(before);
}
/* NOLINTEND(misc-*) */

static uint32_t open_fds(void)
{
	uint32_t set = 0;

	for (int fd = 0; fd < 24; fd++)
		set |= (uint32_t)(fcntl(fd, F_GETFD) >= 0) << fd;
	return set;
}

void fuzz_api_begin(struct run *run, bool is_firecracker)
{
	booted = false;
	pretending = true;
	fds_before = open_fds();
	*run = (struct run){ .is_firecracker = is_firecracker };
	fuzz_require(run_begin(run) == GO_ON && api_create(run) == 0);
}

void fuzz_api_end(struct run *run)
{
	booted = false;
	run_finish(run, 0);
	fuzz_require(open_fds() == fds_before);
	pretending = false;
}
