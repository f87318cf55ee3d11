// SPDX-License-Identifier: Apache-2.0
/*
 * The steps that take memory away from under pins. Each leaves the arena writable, since one pin
 * that cannot be mapped stops all sampling.
 */
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/util.h"
#include "fuzz.h"

#define READ_WRITE (PROT_READ | PROT_WRITE)

struct area {
	char *start;
	size_t size;
};

/* Most often at the start of a huge page, where the pins crowd. */
static struct area random_area(struct random *random)
{
	uint64_t first = random_below(random, ARENA_PAGES);
	uint64_t pages = 1 + random_below(random, one_in(random, 4) ? ARENA_PAGES : 32);

	if (one_in(random, 4))
		return (struct area){ host(align_down(ARENA + first * PAGE, HUGE)), HUGE };
	if (!one_in(random, 4))
		first = align_down(first, HUGE / PAGE) + first % 96;
	return (struct area){ host(ARENA + first * PAGE),
			      min_u64(pages, ARENA_PAGES - first) * PAGE };
}

static void linger(struct random *random)
{
	if (one_in(random, 3))
		usleep((useconds_t)random_below(random, 5000));
}

static long map(struct area area, int flags, int fd)
{
	return (long)mmap(area.start, area.size, READ_WRITE, flags | MAP_FIXED, fd, 0);
}

/* One file at several addresses, so that pins share pages. */
static void map_aliases(struct area area, int flags)
{
	auto_close int fd = must(memfd_create("alias", MFD_CLOEXEC));
	size_t half = align_up(area.size / 2, PAGE);

	must(ftruncate(fd, (off_t)area.size));
	count(ACTION_MUNMAP, map(area, flags, fd));
	count(ACTION_MUNMAP, map((struct area){ area.start + half, area.size - half }, flags, fd));
}

void step_munmap(struct random *random)
{
	struct area area = random_area(random), other = random_area(random);

	if (one_in(random, 4)) {
		area.size = min_u64(area.size, other.size);
		count(ACTION_MUNMAP, (long)mremap(area.start, area.size, area.size,
						  MREMAP_MAYMOVE | MREMAP_FIXED, other.start));
		/* A move that fails may have unmapped its target. */
		map((struct area){ other.start, area.size },
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1);
	} else {
		count(ACTION_MUNMAP, munmap(area.start, area.size));
	}
	linger(random);

	if (one_in(random, 5))
		count(ACTION_MUNMAP, map(area, MAP_PRIVATE, witness));
	else if (one_in(random, 4))
		map_aliases(area, one_in(random, 2) ? MAP_SHARED : MAP_PRIVATE);
	else
		count(ACTION_MUNMAP,
		      map(area, MAP_ANONYMOUS | (one_in(random, 3) ? MAP_SHARED : MAP_PRIVATE),
			  -1));
	if (one_in(random, 2))
		madvise(area.start, area.size, MADV_HUGEPAGE);
	/* A page that is the kernel's own */
	if (one_in(random, 8))
		count(ACTION_MUNMAP,
		      map((struct area){ area.start, PAGE }, MAP_SHARED, spare_vcpu));
}

void step_mprotect(struct random *random)
{
	static const int protections[] = { PROT_NONE, PROT_READ, READ_WRITE | PROT_EXEC };
	struct area area = random_area(random);

	count(ACTION_MPROTECT, mprotect(area.start, area.size, random_of(random, protections)));
	linger(random);
	/* It stops at a hole, which another thread is about to fill. */
	for (int i = 0; i < 20 && mprotect(area.start, area.size, READ_WRITE) < 0; i++)
		usleep(1000);
}

void step_madvise(struct random *random)
{
	static const int advice[] = {
		MADV_DONTNEED,	 MADV_DONTNEED, MADV_FREE,	    MADV_REMOVE,
		MADV_COLD,	 MADV_PAGEOUT,	MADV_PAGEOUT,	    MADV_HUGEPAGE,
		MADV_NOHUGEPAGE, MADV_COLLAPSE, MADV_MERGEABLE,	    MADV_UNMERGEABLE,
		MADV_DONTFORK,	 MADV_DOFORK,	MADV_POPULATE_READ, MADV_POPULATE_WRITE,
	};
	struct area area = random_area(random);

	if (one_in(random, 12)) {
		count(ACTION_MADVISE, mlock(area.start, area.size));
		linger(random);
		munlock(area.start, area.size);
	} else {
		count(ACTION_MADVISE, madvise(area.start, area.size, random_of(random, advice)));
	}
}

void step_migrate(struct random *random)
{
	struct area area = random_area(random);
	unsigned long nodes = BIT(random_below(random, 2));

	count(ACTION_MIGRATE, syscall(SYS_mbind, area.start, area.size, MPOL_PREFERRED, &nodes,
				      8 * sizeof(nodes), MPOL_MF_MOVE));
}

void step_fork(struct random *random)
{
	pid_t child = fork();

	if (child == 0) {
		linger(random);
		_exit(0);
	}
	if (!count(ACTION_FORK, child))
		waitpid(child, NULL, 0);
}
