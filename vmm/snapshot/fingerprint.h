/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A raw memory file has no header to tie it to its state file, and a restore has no time to read
 * all of it. So the state records a few of its pages, and those are compared. The file also carries
 * its checksum in an extended attribute, for as long as the tools that copy it keep that.
 */
#ifndef VMM_SNAPSHOT_FINGERPRINT_H
#define VMM_SNAPSHOT_FINGERPRINT_H

#include "base/memory_image.h"
#include "base/state.h"

#define FINGERPRINT_SIZE 32

/* Starts zeroed, and then fits any file. */
struct fingerprint {
	struct page_sample {
		uint64_t offset;
		uint64_t digest; /* 0 if the sample is not in use */
	} samples[FINGERPRINT_SIZE];
};

void fingerprint_snapshot(struct fingerprint *fingerprint, struct state_io *io);
/* Make it fit a base onto which @pages of @file have been merged. Returns 0 or -errno. */
int fingerprint_update(struct fingerprint *fingerprint, const struct file_part *file,
		       const struct page_set *pages);
/* Leave the checksum on the file @fd, if its file system can hold it. 0 stands for none. */
void fingerprint_label(int fd, uint64_t digest);
/* Fail if @image is not the memory that was saved. The message calls the file "it". */
int fingerprint_check(const struct fingerprint *fingerprint, const struct memory_image *image,
		      struct error *err);

#endif
