// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/console_tail.h"

#include <pthread.h>
#include <string.h>

#include "vmm/cli/report.h"

#define TAIL_SIZE 16384

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char ring[TAIL_SIZE];
static size_t total;

void console_tail_add(void *opaque, const void *data, size_t size)
{
	pthread_mutex_lock(&lock);
	for (const char *c = data; size--; c++) {
		if (*c && *c != '\r')
			ring[total++ % TAIL_SIZE] = *c;
	}
	pthread_mutex_unlock(&lock);
}

bool console_tail_is_empty(void)
{
	return !total;
}

void console_tail_show(void)
{
	size_t size = total < TAIL_SIZE ? total : TAIL_SIZE;
	char text[TAIL_SIZE + 1], *rest = text;

	for (size_t i = 0; i < size; i++)
		text[i] = ring[(total - size + i) % TAIL_SIZE];
	text[size] = '\0';
	/* The first line may have lost its start. */
	if (total > size && strchr(text, '\n'))
		strsep(&rest, "\n");
	for (const char *line; (line = strsep(&rest, "\n"));) {
		if (*line)
			report("| %s", line);
	}
}
