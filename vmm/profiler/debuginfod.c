// SPDX-License-Identifier: Apache-2.0
/*
 * Debug files from a server. The client library brings in thirty others, and most hosts do without
 * it, so it is loaded only when it is wanted.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <sys/auxv.h>

#include "vmm/profiler/opener.h"

/* From <elfutils/debuginfod.h> */
typedef void *begin_fn(void);
typedef int find_fn(void *client, const unsigned char *id, int id_size, char **path);

int debuginfod_open(const struct build_id *id, char text[PATH_MAX])
{
	static void *client;
	static find_fn *find;
	const char *servers = getenv("DEBUGINFOD_URLS") ?: "";

	*text = '\0';
	if (!servers[strspn(servers, " ")] || !id->size)
		return -1;
	if (!getauxval(AT_BASE)) {
		snprintf(text, PATH_MAX, "vmm-static cannot ask debuginfod: use vmm");
		return -1;
	}
	if (!client) {
		void *library = dlopen("libdebuginfod.so.1", RTLD_NOW);
		begin_fn *begin = library ? dlsym(library, "debuginfod_begin") : NULL;

		find = library ? dlsym(library, "debuginfod_find_debuginfo") : NULL;
		client = begin && find ? begin() : NULL;
	}
	if (client)
		return find(client, id->bytes, id->size, NULL);
	snprintf(text, PATH_MAX,
		 "DEBUGINFOD_URLS is set, but cannot be used: install libdebuginfod1");
	return -1;
}
