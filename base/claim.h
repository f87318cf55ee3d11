/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Every file that a VM reads or writes is claimed here before it is changed, so that no output
 * destroys an input or another output. A file is known by its device and inode, whatever path or
 * link leads to it. Pipes, terminals and /dev/null store nothing, and need no claim.
 *
 * The claims of this process are in a list. Those of other processes show as advisory locks, which
 * end with their holder. Any thread may call these functions.
 */
#ifndef BASE_CLAIM_H
#define BASE_CLAIM_H

#include "base/error.h"

enum claim_use {
	CLAIM_READ,	     /* shared with other readers */
	CLAIM_READ_UNNAMED,  /* the same, but its name may go to a new file, as a snapshot's may */
	CLAIM_READ_UNLOCKED, /* a reader's that other processes do not see, and that keeps no fd */
	CLAIM_WRITE,	     /* shared with nobody */
	CLAIM_APPEND,	     /* a log, shared with others who append */
	CLAIM_INHERITED, /* an output that our caller opened, and whose locks are the caller's */
};

struct claim_request {
	const char *path;
	const char *role; /* what named it, such as "--stats" */
	enum claim_use use;
	bool at_once;	  /* do not wait for a holder that may have just died */
	const char *cure; /* what to do if another guest or program has it; or NULL */
};

/* Where a function returns one of these, NULL stands for a file that needs no claim. */
struct claim;

/* Claim the open file @fd, which stays the caller's. A clash is -EBUSY. */
int claim_take(struct claim **claim, int fd, struct claim_request request, struct error *err);

/* Claim an input. If it cannot be opened there is no claim: whoever reads it will say why. */
int claim_input(struct claim **claim, struct claim_request request, struct error *err);

/*
 * Claim an output, which is created if need be and otherwise left as it is. Returns a descriptor
 * that was opened with @flags, or a negative errno.
 */
int claim_output(struct claim **claim, struct claim_request request, int flags, struct error *err);

/* These two are harmless on NULL. The second also removes a file that claim_output() created. */
void claim_release(struct claim *claim);
void claim_abandon(struct claim *claim);

/* The negative errno with which the file system refused to lock it for other processes, or 0. */
int claim_lock_error(const struct claim *claim);

/* Whether this process has wanted the file for another use too, and has been refused. */
bool claim_is_contested(const struct claim *claim);

/* Whether @path leads to the claimed file. */
bool claim_covers(const struct claim *claim, const char *path);

/* For a file that is read at once and closed: fail if this process has claimed it as an output. */
int claim_check_read(int fd, const char *path, struct error *err);

/* Before a new file is renamed to @path: fail if anybody has a claim on the file that is there. */
int claim_check_replace(const char *path, struct error *err);

#endif
