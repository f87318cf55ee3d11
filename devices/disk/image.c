// SPDX-License-Identifier: Apache-2.0
#include "devices/disk/image.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/decompress.h"
#include "base/patience.h"

#define DEV_NULL makedev(1, 3)

#define MAGIC(bytes) bytes, sizeof(bytes) - 1

static const struct format {
	const char *name, *qemu_name;
	size_t offset;
	const char *magic;
	size_t size;
} formats[] = {
	{ "qcow", "qcow", 0, MAGIC("QFI\xfb\0\0\0\1") },
	{ "qcow2", "qcow2", 0, MAGIC("QFI\xfb") },
	{ "QED", "qed", 0, MAGIC("QED\0") },
	{ "VMDK", "vmdk", 0, MAGIC("KDMV") },
	{ "VMDK", "vmdk", 0, MAGIC("COWD") },
	{ "VMDK", "vmdk", 0, MAGIC("# Disk DescriptorFile") },
	{ "VHDX", "vhdx", 0, MAGIC("vhdxfile") },
	{ "VHD", "vpc", 0, MAGIC("conectix") },
	{ "VDI", "vdi", 64, MAGIC("\x7f\x10\xda\xbe") },
};

static int check_raw(const struct disk_image *image, const char *path, struct error *err)
{
	uint8_t head[DISK_SECTOR_SIZE] = { 0 };
	const char *compression;

	if (pread(image->fd, head, sizeof(head), 0) < 0)
		return error_errno(err, "cannot read %s", path);
	for (const struct format *format = formats; format < formats + ARRAY_SIZE(formats);
	     format++) {
		if (!memcmp(head + format->offset, format->magic, format->size))
			return error_set(
				err, -EMEDIUMTYPE,
				"%s is a %s image, and a disk must be raw\n"
				"convert it: qemu-img convert -f %s -O raw '%s' NEW.raw (or add ,raw to serve these very bytes)",
				path, format->name, format->qemu_name, path);
	}
	compression = compression_name(head, sizeof(head));
	if (compression)
		return error_set(err, -EMEDIUMTYPE,
				 "%s is compressed with %s, and a disk must be raw\n"
				 "decompress it (or add ,raw to serve these very bytes)",
				 path, compression);
	return 0;
}

static int refuse_open(const struct disk_config *config, int code, struct error *err)
{
	error_format_code(err, code, "cannot open %s%s", config->path,
			  config->read_only || code == -ENOENT ? "" : " for writing");
	if (code == -ENOENT)
		return error_hint(
			err, code,
			"check the name; only settings such as ,ro and ,serial=ID may follow it");
	if (code == -EBUSY)
		return error_hint(err, code, "unmount it, or stop the guest that uses it");
	if (!config->read_only && (code == -EACCES || code == -EPERM || code == -EROFS))
		return error_hint(err, code, "make it writable, or add ,ro if you can read it");
	return error_hint(err, code, "give --disk a raw image or a block device that you can read");
}

static int open_file(struct disk_image *image, const struct disk_config *config)
{
	/* O_EXCL refuses a block device that is mounted. A FIFO would wait without O_NONBLOCK. */
	int mode = config->read_only ? O_RDONLY : O_RDWR | O_EXCL;

	if (config->fd)
		image->fd = fcntl((int)config->fd, F_DUPFD_CLOEXEC, 0);
	else
		image->fd = open(config->path, mode | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	return image->fd < 0 || fcntl(image->fd, F_SETFL, 0) < 0 ? last_errno() : 0;
}

static int claim(struct disk_image *image, const struct disk_config *config, bool at_once,
		 const struct logger *log, struct error *err)
{
	const char *path = config->path;
	const struct claim_request request = {
		path, config->role ?: "--disk", image->read_only ? CLAIM_READ : CLAIM_WRITE,
		at_once, "stop that one, use a copy, or share it with ,ro on both sides"
	};
	int ret = claim_take(&image->claim, image->fd, request, err);

	if (ret == 0 && claim_lock_error(image->claim)) {
		error_format_code(err, claim_lock_error(image->claim), "cannot lock %s", path);
		log_warning(log, "%s; nothing keeps a second guest from writing it", err->text);
	}
	return ret;
}

static int measure_device(struct disk_image *image, const struct disk_config *config,
			  struct error *err)
{
	int read_only;

	if (ioctl(image->fd, BLKGETSIZE64, &image->size) < 0 ||
	    ioctl(image->fd, BLKSSZGET, &image->block_size) < 0 ||
	    ioctl(image->fd, BLKROGET, &read_only) < 0)
		return error_errno(err, "cannot tell the size of %s", config->path);
	image->discard_size = image->block_size;
	return read_only && !config->read_only ? refuse_open(config, -EROFS, err) : 0;
}

static int measure(struct disk_image *image, const struct disk_config *config, struct error *err)
{
	struct stat status;
	int ret = 0;

	if (fstat(image->fd, &status) < 0)
		return error_errno(err, "cannot examine %s", config->path);
	image->is_device = S_ISBLK(status.st_mode);
	image->size = (uint64_t)status.st_size;
	image->block_size = DISK_SECTOR_SIZE;
	image->discard_size = 4 * KiB;

	if (image->is_device)
		ret = measure_device(image, config, err);
	else if (!S_ISREG(status.st_mode) &&
		 !(S_ISCHR(status.st_mode) && status.st_rdev == DEV_NULL))
		return error_set(err, -EINVAL,
				 "%s is neither a file nor a block device\n"
				 "give --disk a raw image, or use --share for a directory",
				 config->path);
	if (ret == 0 && !image->size && !config->raw)
		return error_set(err, -EINVAL, "%s is empty\n%s", config->path,
				 image->is_device ? "attach a medium to it" :
						    "give it a size, as with truncate -s 1G");
	return ret;
}

static int open_image(struct disk_image *image, const struct disk_config *config, bool at_once,
		      const struct logger *log, struct error *err)
{
	int ret, tries = at_once ? 1 : PATIENCE_TRIES;

	*image = (struct disk_image){ .read_only = config->read_only };
	do
		ret = open_file(image, config);
	while (try_again(ret == -EBUSY, &tries));

	ret = ret < 0 ? refuse_open(config, ret, err) : measure(image, config, err);
	if (ret == 0 && !config->raw)
		ret = check_raw(image, config->path, err);
	/* A guest can neither read nor write an empty file, so many disks may stand on one. */
	if (ret == 0 && image->size)
		ret = claim(image, config, at_once, log, err);
	if (ret < 0)
		close_fd(&image->fd);
	return ret;
}

int disk_image_open(struct disk_image *image, const struct disk_config *config,
		    const struct logger *log, struct error *err)
{
	if (!config->opened)
		return open_image(image, config, config->at_once, log, err);
	*image = *config->opened;
	*config->opened = (struct disk_image){ .fd = -1 };
	return 0;
}

int disk_image_open_next(struct disk_image *image, const struct disk_image *current,
			 const struct disk_config *config, const struct logger *log,
			 struct error *err)
{
	if (!claim_covers(current->claim, config->path))
		return open_image(image, config, true, log, err);
	*image = *current;
	return measure(image, config, err);
}

void disk_image_close(struct disk_image *image)
{
	claim_release(image->claim);
	image->claim = NULL;
	close_fd(&image->fd);
	digest_cache_clear(&image->digests);
}
