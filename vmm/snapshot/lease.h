/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A clone maps its memory from a file, and whoever wrote to that file would change the memory under
 * the guest. So the clone holds a lease: Linux makes each writer wait in open() or truncate(), and
 * tells the clone, which copies its memory out of the file and then lets the writer go on.
 */
#ifndef VMM_SNAPSHOT_LEASE_H
#define VMM_SNAPSHOT_LEASE_H

#include <sys/stat.h>

#include "base/memory_image.h"
#include "vmm/vm.h"

struct memory_lease {
	struct memory_image *image;
	const char *path;
	struct stat status; /* of the file when the lease was taken */
	bool is_held;

	struct vmm *vm;
	pthread_t thread;
	bool has_thread;
	atomic_bool ending;
	int pagemap;

	/* Taken after a freeze, never before one. It keeps the memory from being detached. */
	pthread_mutex_t lock;
	bool is_mapped, is_verified;
};

#define MEMORY_LEASE_INIT \
	((struct memory_lease){ .pagemap = -1, .lock = PTHREAD_MUTEX_INITIALIZER })

/* If this sets lease->is_mapped, @image is safe to map. Otherwise it has told @log why not. */
void lease_take(struct memory_lease *lease, struct memory_image *image, const char *path,
		const struct logger *log);
/* Two steps of the start: one while files can still be opened, and one among the other threads. */
void lease_prepare_watch(struct memory_lease *lease);
int lease_start_watch(struct memory_lease *lease, struct vmm *vm, struct error *err);
/* The VM has stopped, or has never run. Harmless at any stage. */
void lease_end_watch(struct memory_lease *lease);

/* Whether the memory was mapped, and has been copied out for a writer. The VM is frozen. */
static inline bool lease_has_detached(const struct memory_lease *lease)
{
	return lease->is_held && !lease->is_mapped;
}

/* For whoever will read all of the memory: check the file against its checksum, once. */
int lease_verify(struct memory_lease *lease, struct error *err);
/* For whoever has read it: fail if the file may have changed since the restore. */
int lease_check(struct memory_lease *lease, struct error *err);

#endif
