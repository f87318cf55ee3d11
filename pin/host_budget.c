// SPDX-License-Identifier: Apache-2.0
/*
 * A claim is a read lock, far beyond the end of the file, that is as long as the memory claimed.
 * Read locks need no write access, so a VM cannot change the budget, and they never wait, so a VM
 * that is stopped holds up no other. They exclude nobody either. Instead a VM first shows its new
 * claim and then adds up the others: of two that race, at least one sees the other and steps back.
 *
 * Each claim starts at a random multiple of SLOT_SIZE, so that claims do not overlap.
 */
#include "pin/host_budget.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>

#include "base/claim.h"
#include "base/loop.h"
#include "base/text.h"
#include "base/units.h"

#define UNIT	      (4 * KiB) /* of memory, for each byte of a lock */
#define SLOT_SIZE     BIT(36)
#define NR_SLOTS      BIT(26)
#define MAX_ATTEMPTS  8
#define MAX_BACK_NS   (200 * 1000)
#define MAX_TEXT_SIZE 1024
#define REWRITE_NS    NS_PER_SEC /* for which a file that is being rewritten may be empty */

struct host_budget {
	int fd;
	char *path;
	struct claim *file_claim;
	const struct logger *log;
	_Atomic uint64_t last_problem; /* the hash of what has been reported; 0 while all is well */
	_Atomic uint64_t limit;	       /* in bytes: the last good value of the file */
	uint64_t start;		       /* of our lock */
	_Atomic uint64_t units;	       /* its length */
};

/* The one line of @text that is neither blank nor a comment. */
static int parse_limit(char *text, uint64_t *limit, struct error *err)
{
	const char *value = NULL;

	for (char *line; (line = strsep(&text, "\n"));) {
		line[strcspn(line, "#")] = '\0';
		if (text_is(line, ""))
			continue;
		if (value)
			return error_set(err, -EINVAL, "it has more than one size\nleave just one");
		value = line;
	}
	if (!value)
		return error_set(err, -ENODATA, "it has no size\nwrite one into it, such as 1G");
	if (!text_is(value, "unlimited"))
		return parse_size(value, 1, limit, err);
	*limit = PIN_UNLIMITED;
	return 0;
}

static int read_limit(struct host_budget *budget, struct error *err)
{
	auto_free char *text = NULL;
	uint64_t limit = 0;
	int ret = text_read_fd(&text, budget->fd, MAX_TEXT_SIZE, err);

	if (ret == -EFBIG)
		return error_hint(err, ret, "write just a size into it, such as 1G");
	if (ret == 0)
		ret = parse_limit(text, &limit, err);
	if (ret == 0)
		budget->limit = limit;
	return ret;
}

/* A shell empties the file first, and writes the new size a moment later. */
static bool is_being_rewritten(int fd)
{
	struct stat file;

	return fstat(fd, &file) == 0 && clock_read_ns(CLOCK_REALTIME) -
							(uint64_t)file.st_mtim.tv_sec * NS_PER_SEC -
							(uint64_t)file.st_mtim.tv_nsec <
						REWRITE_NS;
}

static uint64_t hash_of(const char *text)
{
	uint64_t hash = 1;

	for (; *text; text++)
		hash = 31 * hash + (unsigned char)*text;
	return hash;
}

uint64_t host_budget_limit(struct host_budget *budget)
{
	struct error err;
	int ret = read_limit(budget, &err);
	uint64_t problem = ret < 0 ? hash_of(err.text) : 0, limit = budget->limit;

	if (ret == -ENODATA && is_being_rewritten(budget->fd))
		return limit;
	if (atomic_exchange(&budget->last_problem, problem) != problem && ret < 0)
		log_warning(budget->log, "the host's pin budget stays %s, because %s is wrong: %s",
			    limit == PIN_UNLIMITED ? "unlimited" : size_text(limit).text,
			    budget->path, err.text);
	return limit;
}

static bool lock(int fd, int command, struct flock *range)
{
	range->l_whence = SEEK_SET;
	return fcntl(fd, command, range) == 0;
}

/* How many of the bytes from @start to before @end others have locked. If in doubt, all. */
static uint64_t count_locked(int fd, uint64_t start, uint64_t end) /* NOLINT(misc-no-recursion) */
{
	uint64_t count = 0;

	while (start < end) {
		struct flock found = { .l_type = F_WRLCK,
				       .l_start = (off_t)start,
				       .l_len = (off_t)(end - start) };
		uint64_t first, last;

		if (!lock(fd, F_OFD_GETLK, &found))
			return count + (end - start);
		if (found.l_type == F_UNLCK)
			break;
		/* It is any lock in the range. To recurse on the shorter side bounds the depth. */
		first = max_u64(start, (uint64_t)found.l_start);
		last = found.l_len ? min_u64(end, (uint64_t)found.l_start + (uint64_t)found.l_len) :
				     end;
		count += last - first;
		if (first - start < end - last) {
			count += count_locked(fd, start, first);
			start = last;
		} else {
			count += count_locked(fd, last, end);
			end = first;
		}
	}
	return count;
}

static uint64_t units_of_others(const struct host_budget *budget)
{
	return count_locked(budget->fd, 0, NR_SLOTS * SLOT_SIZE);
}

uint64_t host_budget_used(struct host_budget *budget)
{
	return min_u64(units_of_others(budget) + budget->units, UINT64_MAX / UNIT) * UNIT;
}

static uint64_t random_below(uint64_t bound)
{
	uint64_t value;

	if (getrandom(&value, sizeof(value), GRND_NONBLOCK) != sizeof(value))
		value = clock_now_ns();
	return value % bound;
}

/* If this fails, as it can when the kernel is out of memory, the claim stays as it was. */
static bool set_claim(struct host_budget *budget, uint64_t units)
{
	uint64_t low = min_u64(units, budget->units), high = max_u64(units, budget->units);
	struct flock change = { .l_type = units == high ? F_RDLCK : F_UNLCK,
				.l_start = (off_t)(budget->start + low),
				.l_len = (off_t)(high - low) };

	if (low != high && !lock(budget->fd, F_OFD_SETLK, &change))
		return false;
	budget->units = units;
	return true;
}

/* Returns false if it has lost a race, and another attempt may do better. */
static bool try_to_grow(struct host_budget *budget, uint64_t wanted, uint64_t limit)
{
	uint64_t before = budget->units;
	uint64_t units = min_u64(wanted, limit - min_u64(limit, units_of_others(budget)));

	if (units <= before)
		return true;
	if (!before)
		budget->start = random_below(NR_SLOTS) * SLOT_SIZE;
	if (set_claim(budget, units) && units_of_others(budget) <= limit - units &&
	    (before || !count_locked(budget->fd, budget->start, budget->start + SLOT_SIZE)))
		return true;
	set_claim(budget, before);
	return false;
}

static uint64_t grow(void *opaque, uint64_t bytes)
{
	struct host_budget *budget = opaque;
	uint64_t wanted = min_u64(align_up(bytes, UNIT) / UNIT, SLOT_SIZE - 1);
	uint64_t before = budget->units;

	for (unsigned int attempt = 0; wanted > before && attempt < MAX_ATTEMPTS; attempt++) {
		if (try_to_grow(budget, wanted, host_budget_limit(budget) / UNIT))
			return budget->units * UNIT;
		nanosleep(&(struct timespec){ .tv_nsec = (long)random_below(MAX_BACK_NS) }, NULL);
	}
	return before * UNIT;
}

static void shrink(void *opaque, uint64_t bytes)
{
	struct host_budget *budget = opaque;

	set_claim(budget, min_u64(align_up(bytes, UNIT) / UNIT, budget->units));
}

struct pin_quota host_budget_quota(struct host_budget *budget)
{
	if (!budget)
		return (struct pin_quota){ 0 };
	return (struct pin_quota){ grow, shrink, budget, budget->path };
}

static int check_file(struct host_budget *budget, struct error *err)
{
	struct flock any = { .l_type = F_RDLCK };
	/* A lock of the usual kind would count as pinned memory. */
	const struct claim_request request = { budget->path, "--host-pin-budget",
					       CLAIM_READ_UNLOCKED };
	struct stat status;
	int ret;

	if (fstat(budget->fd, &status) < 0 || !S_ISREG(status.st_mode))
		return error_set(
			err, -EINVAL,
			"it is not a regular file\nname one that holds a size, such as 1G");
	if (!lock(budget->fd, F_OFD_GETLK, &any))
		return error_set(err, -ENOLCK, "its file system has no locks\nput it under /run");
	ret = claim_take(&budget->file_claim, budget->fd, request, err);
	return ret < 0 ? ret : read_limit(budget, err);
}

int host_budget_open(struct host_budget **result, const char *path, const struct logger *log,
		     struct error *err)
{
	const char *name = path ?: HOST_BUDGET_DEFAULT_PATH;
	auto_close int fd = open(name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	struct host_budget *budget;
	int ret;

	*result = NULL;
	if (fd < 0 && errno == ENOENT && !path)
		return 0;
	if (fd < 0) {
		ret = error_errno(err, "cannot open the host's pin budget, %s", name);
		return error_hint(err, ret, "it is a readable file that holds a size, such as 1G");
	}
	budget = calloc(1, sizeof(*budget));
	if (!budget)
		return error_no_memory(err);
	budget->fd = take_fd(&fd);
	budget->log = log;
	budget->path = strdup(name);
	ret = budget->path ? check_file(budget, err) : error_no_memory(err);
	if (ret < 0) {
		host_budget_close(budget);
		return error_wrap(err, ret, "cannot use the host's pin budget, %s", name);
	}
	*result = budget;
	return 0;
}

void host_budget_close(struct host_budget *budget)
{
	if (!budget)
		return;
	/* A child that was forked shares the lock, and would keep it. */
	set_claim(budget, 0);
	claim_release(budget->file_claim);
	close(budget->fd);
	free(budget->path);
	free(budget);
}
