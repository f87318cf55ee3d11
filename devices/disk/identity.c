// SPDX-License-Identifier: Apache-2.0
#include "devices/disk/identity.h"

#include <sys/stat.h>
#include <time.h>

#include "base/loop.h"

/* Linux takes the times of files from a clock that ticks at least every 10 ms. */
#define TICK_TRIES    20
#define TICK_PAUSE_US 1000
/* Where times are whole seconds, they may be even ones, as on FAT. */
#define COARSEST_NS (2 * NS_PER_SEC)

static uint64_t to_ns(struct timespec time)
{
	return (uint64_t)time.tv_sec * NS_PER_SEC + (uint64_t)time.tv_nsec;
}

static struct disk_stamp stamp_of(int stat_result, const struct stat *status)
{
	if (stat_result < 0 || !S_ISREG(status->st_mode))
		return (struct disk_stamp){ 0 };
	return (struct disk_stamp){ status->st_dev, status->st_ino, to_ns(status->st_mtim),
				    to_ns(status->st_ctim) };
}

struct disk_stamp disk_stamp_of_fd(int fd)
{
	struct stat status;

	return stamp_of(fstat(fd, &status), &status);
}

struct disk_stamp disk_stamp_of_path(const char *path)
{
	struct stat status;

	return stamp_of(stat(path, &status), &status);
}

static bool has_passed(uint64_t time_ns)
{
	uint64_t now_ns = clock_read_ns(CLOCK_REALTIME_COARSE);

	return now_ns > time_ns + (time_ns % NS_PER_SEC ? 0 : COARSEST_NS);
}

/* A write in the same tick as the last one would leave the times as they are. */
struct disk_stamp disk_stamp_to_keep(int fd)
{
	struct disk_stamp stamp = disk_stamp_of_fd(fd);

	for (int tries = TICK_TRIES; !has_passed(stamp.status_changed_ns); tries--) {
		if (tries)
			usleep(TICK_PAUSE_US);
		else
			stamp.status_changed_ns = 0;
	}
	return stamp;
}

bool disk_stamp_is_same_file(const struct disk_stamp *then, const struct disk_stamp *now)
{
	return then->inode && then->device == now->device && then->inode == now->inode;
}

bool disk_stamp_proves_unchanged(const struct disk_stamp *then, const struct disk_stamp *now)
{
	return disk_stamp_is_same_file(then, now) && then->modified_ns == now->modified_ns &&
	       then->status_changed_ns && then->status_changed_ns == now->status_changed_ns;
}

/* A file that ended inside a sector has grown if the guest has written that sector. */
struct file_part disk_image_contents(const struct disk_image *image)
{
	struct file_part contents = { image->fd, 0, image->size };
	struct stat status;

	if (!image->is_device && fstat(image->fd, &status) == 0)
		contents.size =
			min_u64((uint64_t)status.st_size, align_up(image->size, DISK_SECTOR_SIZE));
	return contents;
}
