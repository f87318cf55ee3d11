// SPDX-License-Identifier: Apache-2.0
/*
 * The locks are those of open files (F_OFD_SETLK), and the bytes that they cover tell the uses
 * apart. Readers and writers lock the whole file, as other programs that lock disk images expect.
 * The other uses lock bytes beyond any real file:
 *
 *	CLAIM_READ_UNNAMED	a read lock from FAR on, which leaves byte 0 free
 *	CLAIM_APPEND		a write lock on one byte after FAR, a different one for each
 */
#include "base/claim.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/patience.h"

#define FAR (INT64_C(1) << 62)

struct identity {
	dev_t device;
	ino_t inode; /* 0 for a block device, which can have many nodes */
};

struct claim {
	struct claim *next;
	struct identity identity;
	enum claim_use use;
	int fd; /* which holds the lock, or -1 */
	int lock_error;
	_Atomic bool is_contested;
	char *path, *role;
	char *created; /* the real path of a file that was not there before, or NULL */
};

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static struct claim *claims;

/* Returns false for a file that stores nothing. */
static bool identify(const struct stat *status, struct identity *identity)
{
	if (S_ISBLK(status->st_mode))
		*identity = (struct identity){ status->st_rdev, 0 };
	else
		*identity = (struct identity){ status->st_dev, status->st_ino };
	return S_ISBLK(status->st_mode) || S_ISREG(status->st_mode);
}

static bool identify_fd(int fd, struct identity *identity)
{
	struct stat status;

	return fstat(fd, &status) == 0 && identify(&status, identity);
}

static bool identify_path(const char *path, struct identity *identity)
{
	struct stat status;

	return stat(path, &status) == 0 && identify(&status, identity);
}

static bool is_on(const struct claim *claim, struct identity identity)
{
	return claim->identity.device == identity.device && claim->identity.inode == identity.inode;
}

static bool only_reads(enum claim_use use)
{
	return use == CLAIM_READ || use == CLAIM_READ_UNNAMED || use == CLAIM_READ_UNLOCKED;
}

static bool can_share(enum claim_use a, enum claim_use b)
{
	return a != CLAIM_WRITE && b != CLAIM_WRITE && only_reads(a) == only_reads(b);
}

static int refuse_busy(struct claim_request request, struct error *err)
{
	return error_set(err, -EBUSY, "%s is %s by another guest or program, or is given twice\n%s",
			 request.path, only_reads(request.use) ? "being written" : "in use",
			 request.cure ?: "stop that one, or choose another file");
}

static int refuse_clash(const struct claim *other, struct claim_request request, struct error *err)
{
	if (request.role && strcmp(request.role, other->role) == 0)
		return refuse_busy(request, err);
	return error_set(err, -EBUSY,
			 "%s is also the file of %s (%s), and one use would destroy the other\n"
			 "give each a file of its own",
			 request.path, other->role, other->path);
}

/* The caller holds the list's lock. */
static int check_list_locked(struct identity identity, struct claim_request request, bool replaces,
			     struct error *err)
{
	for (struct claim *other = claims; other; other = other->next) {
		if (replaces && other->use == CLAIM_READ_UNNAMED)
			continue;
		if (is_on(other, identity) && !can_share(other->use, request.use)) {
			other->is_contested = true;
			return refuse_clash(other, request, err);
		}
	}
	return 0;
}

static int check_list(struct identity identity, struct claim_request request, bool replaces,
		      struct error *err)
{
	int ret;

	pthread_mutex_lock(&list_lock);
	ret = check_list_locked(identity, request, replaces, err);
	pthread_mutex_unlock(&list_lock);
	return ret;
}

static struct flock lock_for(enum claim_use use)
{
	struct flock lock = { .l_type = only_reads(use) ? F_RDLCK : F_WRLCK, .l_whence = SEEK_SET };
	uint64_t random = (uint64_t)getpid();

	if (use == CLAIM_READ_UNNAMED)
		lock.l_start = FAR;
	if (use == CLAIM_APPEND) {
		(void)!getrandom(&random, sizeof(random), GRND_NONBLOCK);
		lock.l_start = FAR + (off_t)(random % (FAR - 1));
		lock.l_len = 1;
	}
	return lock;
}

/* Where the file system has no locks, only the list protects the file. */
static bool is_refused(struct claim *claim, struct flock lock)
{
	claim->lock_error = fcntl(claim->fd, F_OFD_SETLK, &lock) < 0 ? last_errno() : 0;
	return claim->lock_error == -EAGAIN || claim->lock_error == -EACCES;
}

static bool would_be_refused(int fd, struct flock lock)
{
	return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

/* Even to open a file for writing disturbs those who watch it, so this opens it for reading. */
static int check_path(struct claim_request request, bool replaces, struct error *err)
{
	const struct flock first_byte = { .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_len = 1 };
	int ret, tries = request.at_once ? 1 : PATIENCE_TRIES;
	struct identity identity;
	auto_close int fd = -1;
	bool is_busy;

	if (!identify_path(request.path, &identity))
		return 0;
	ret = check_list(identity, request, replaces, err);
	if (ret < 0)
		return ret;
	fd = open(request.path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	do {
		if (replaces)
			is_busy = would_be_refused(fd, first_byte) ||
				  would_be_refused(fd, lock_for(CLAIM_READ));
		else
			is_busy = would_be_refused(fd, lock_for(request.use));
	} while (try_again(is_busy, &tries));
	return is_busy ? refuse_busy(request, err) : 0;
}

static int enter_list(struct claim *claim, struct claim_request request, struct error *err)
{
	int ret;

	pthread_mutex_lock(&list_lock);
	ret = check_list_locked(claim->identity, request, false, err);
	if (ret == 0) {
		claim->next = claims;
		claims = claim;
	}
	pthread_mutex_unlock(&list_lock);
	return ret;
}

static int take_lock(struct claim *claim, int fd, struct claim_request request, struct error *err)
{
	int tries = request.at_once ? 1 : PATIENCE_TRIES;
	bool is_busy;

	claim->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (claim->fd < 0)
		return error_errno(err, "cannot lock %s", request.path);
	do
		is_busy = is_refused(claim, lock_for(request.use));
	while (try_again(is_busy, &tries));
	return is_busy ? refuse_busy(request, err) : 0;
}

int claim_take(struct claim **result, int fd, struct claim_request request, struct error *err)
{
	struct identity identity;
	struct claim *claim;
	int ret;

	*result = NULL;
	if (!identify_fd(fd, &identity))
		return 0;
	claim = malloc(sizeof(*claim));
	if (!claim)
		return error_no_memory(err);
	*claim = (struct claim){ .identity = identity,
				 .use = request.use,
				 .fd = -1,
				 .path = strdup(request.path),
				 .role = strdup(request.role) };
	ret = claim->path && claim->role ? enter_list(claim, request, err) : error_no_memory(err);
	if (ret == 0 && request.use != CLAIM_INHERITED && request.use != CLAIM_READ_UNLOCKED)
		ret = take_lock(claim, fd, request, err);
	if (ret < 0)
		claim_release(claim);
	else
		*result = claim;
	return ret;
}

int claim_input(struct claim **claim, struct claim_request request, struct error *err)
{
	struct identity identity;
	auto_close int fd = -1;

	/* To open a pipe and close it again would end its writer. */
	*claim = NULL;
	if (identify_path(request.path, &identity))
		fd = open(request.path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	return fd < 0 ? 0 : claim_take(claim, fd, request, err);
}

int claim_output(struct claim **claim, struct claim_request request, int flags, struct error *err)
{
	bool is_new = access(request.path, F_OK) < 0 && errno == ENOENT;
	int ret = check_path(request, false, err);
	auto_close int fd = -1;

	*claim = NULL;
	if (ret < 0)
		return ret;
	fd = open(request.path, (flags & ~O_TRUNC) | O_CREAT | O_CLOEXEC | O_NOCTTY, 0666);
	if (fd < 0)
		return error_errno(err, "cannot write to %s", request.path);
	ret = claim_take(claim, fd, request, err);
	if (ret < 0)
		return ret;
	/* Without memory for the name, an abandoned file stays behind empty. */
	if (*claim && is_new)
		(*claim)->created = realpath(request.path, NULL);
	return take_fd(&fd);
}

void claim_release(struct claim *claim)
{
	struct flock unlock = { .l_type = F_UNLCK, .l_whence = SEEK_SET };

	if (!claim)
		return;
	/* A child that the embedder has forked would keep the lock. */
	if (claim->fd >= 0)
		fcntl(claim->fd, F_OFD_SETLK, &unlock);
	close_fd(&claim->fd);

	pthread_mutex_lock(&list_lock);
	for (struct claim **link = &claims; *link; link = &(*link)->next) {
		if (*link == claim) {
			*link = claim->next;
			break;
		}
	}
	pthread_mutex_unlock(&list_lock);
	free(claim->path);
	free(claim->role);
	free(claim->created);
	free(claim);
}

void claim_abandon(struct claim *claim)
{
	struct stat status;

	/* Another VM may have created it first, and have written it. */
	if (claim && claim->created && claim_covers(claim, claim->created) &&
	    fstat(claim->fd, &status) == 0 && status.st_size == 0)
		unlink(claim->created);
	claim_release(claim);
}

int claim_lock_error(const struct claim *claim)
{
	return claim ? claim->lock_error : 0;
}

bool claim_is_contested(const struct claim *claim)
{
	return claim && claim->is_contested;
}

bool claim_covers(const struct claim *claim, const char *path)
{
	struct identity identity;

	return claim && identify_path(path, &identity) && is_on(claim, identity);
}

int claim_check_read(int fd, const char *path, struct error *err)
{
	struct identity identity;

	if (!identify_fd(fd, &identity))
		return 0;
	return check_list(identity, (struct claim_request){ path, .use = CLAIM_READ }, false, err);
}

int claim_check_replace(const char *path, struct error *err)
{
	return check_path((struct claim_request){ path, .use = CLAIM_WRITE }, true, err);
}
