// SPDX-License-Identifier: Apache-2.0
#include "api.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "api/http.h"
#include "api/parse.h"

static bool booted;
static int first_free_fd;

int __real_open64(const char *path, int flags, ...);
int __real_unlink(const char *path);
void __real_routes_answer(struct api *api, const struct http_reader *http, struct reply *reply);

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
	*file = (struct stat){ .st_mode = strncmp(path, "pipe", 4) == 0 ? S_IFIFO : S_IFREG };
	return look_up(path);
}

int __wrap_open64(const char *path, int flags, ...)
{
	return look_up(path) ?: __real_open64("/dev/null", O_RDWR | O_CLOEXEC);
}

int __wrap_openat64(int directory, const char *path, int flags, ...)
{
	return __wrap_open64(path, flags);
}

FILE *__wrap_fopen64(const char *path, const char *mode)
{
	errno = ENOENT;
	return NULL;
}

DIR *__wrap_opendir(const char *path)
{
	errno = ENOENT;
	return NULL;
}

char *__wrap_realpath(const char *path, char *resolved)
{
	errno = ENOENT;
	return NULL;
}

int __wrap_rename(const char *from, const char *to)
{
	return look_up("");
}

int __wrap_unlink(const char *path)
{
	return strcmp(path, FUZZ_SOCKET) == 0 ? __real_unlink(path) : look_up("");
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

void __wrap_routes_answer(struct api *api, const struct http_reader *http, struct reply *reply)
{
	auto_free char *before = strdup(json_format(api->config, false));
	auto_json json_object *body = NULL;
	struct fault fault;

	__real_routes_answer(api, http, reply);
	if (reply->size && strcmp(reply->type, "application/json") == 0)
		fuzz_require(parse_json(reply->body, reply->size, JSON_STRICT, &body, &fault) == 0 ||
			     strstr(fault.text, "too deep") || strstr(fault.text, "twice"));
	if (reply->status != HTTP_STATUS_BAD_REQUEST)
		return;
	fuzz_require(*(json_get_text(body, "fault_message") ?: ""));
	fuzz_require(booted || strcmp(before, json_format(api->config, false)) == 0);
}
/* NOLINTEND(misc-*) */

static int lowest_free_fd(void)
{
	int fd = dup(STDERR_FILENO);

	close(fd);
	return fd;
}

void fuzz_api_begin(struct run *run, bool is_firecracker)
{
	booted = false;
	first_free_fd = lowest_free_fd();
	*run = (struct run){ .is_firecracker = is_firecracker };
	fuzz_require(run_renew_vm(run) == 0 && api_create(run) == 0);
}

void fuzz_api_end(struct run *run)
{
	booted = false;
	run_finish(run, 0);
	for (int fd = first_free_fd; fd < first_free_fd + 8; fd++)
		fuzz_require(fcntl(fd, F_GETFD) < 0);
}
