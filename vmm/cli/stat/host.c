// SPDX-License-Identifier: Apache-2.0
/* What /proc says of the VM's threads. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/listener.h"
#include "base/text.h"
#include "vmm/cli/stat/stat.h"

#define MAX_PROC_SIZE	 MiB
#define GUEST_TIME_FIELD 43 /* of a thread's stat; its name is the second */

/* The first line that has @part in it, without its end. The caller frees it. */
static char *find_line(const char *path, const char *part)
{
	auto_free char *text = NULL;
	struct error unused;

	text_read(&text, path, MAX_PROC_SIZE, &unused);
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		if (strstr(line, part))
			return strdup(line);
	}
	return NULL;
}

static char *find_thread_line(pid_t pid, pid_t thread, const char *file, const char *part)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/task/%d/%s", pid, thread, file);
	return find_line(path, part);
}

/* The ID by which a thread knows itself, which is the last of those that it has. */
static uint64_t own_id(pid_t pid, pid_t thread)
{
	char *line = find_thread_line(pid, thread, "status", "NSpid:\t");
	uint64_t id = line ? strtoul(strrchr(line, '\t'), NULL, 10) : (uint64_t)thread;

	free(line);
	return id;
}

/* The kernel translates it, and gives 0 for a process outside our PID namespace. */
static pid_t listening_process(const char *socket)
{
	struct ucred peer = { 0 };
	int fd = listener_connect_with(socket, 0);

	if (fd >= 0) {
		getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) });
		close(fd);
	}
	return peer.pid;
}

static size_t match_threads(struct target *target, const json_object *vcpus)
{
	const struct dirent *entry;
	size_t nr_found = 0;
	char path[32];
	DIR *tasks;

	snprintf(path, sizeof(path), "/proc/%d/task", target->pid);
	tasks = opendir(path);
	if (!tasks)
		return 0;
	while ((entry = readdir(tasks))) {
		pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
		uint64_t id = thread ? own_id(target->pid, thread) : 0;

		for (size_t i = 0; id && i < target->nr_vcpus; i++) {
			if (json_get_number(json_at(vcpus, i), "thread") == id) {
				target->threads[i] = thread;
				nr_found++;
			}
		}
	}
	closedir(tasks);
	return nr_found;
}

void target_find(struct target *target, const char *socket, const json_object *vcpus)
{
	target->pid = listening_process(socket);
	target->nr_vcpus = json_object_array_length(vcpus);
	target->threads = calloc(target->nr_vcpus, sizeof(*target->threads));
	if (target->threads && match_threads(target, vcpus) != target->nr_vcpus) {
		free(target->threads);
		target->threads = NULL;
	}
}

static bool add_guest_ticks(pid_t pid, pid_t thread, uint64_t *ticks)
{
	char *line = find_thread_line(pid, thread, "stat", ")");
	const char *field = line ? strrchr(line, ')') : NULL;
	bool found;

	for (int number = 2; field && number < GUEST_TIME_FIELD; number++)
		field = strchr(field + 1, ' ');
	found = field;
	if (found)
		*ticks += strtoull(field, NULL, 10);
	free(line);
	return found;
}

bool target_guest_time(const struct target *target, uint64_t *ns)
{
	uint64_t ticks = 0;

	for (size_t i = 0; i < target->nr_vcpus; i++) {
		if (!target->threads || !add_guest_ticks(target->pid, target->threads[i], &ticks))
			return false;
	}
	*ns = ticks * (NS_PER_SEC / (uint64_t)sysconf(_SC_CLK_TCK));
	return true;
}
