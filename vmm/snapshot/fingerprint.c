// SPDX-License-Identifier: Apache-2.0
#include "vmm/snapshot/fingerprint.h"

#include <sys/xattr.h>

#include "base/file.h"

#define LABEL "user.vmm.digest"
/* The samples that each snapshot adds. A later one never pushes out those of the first. */
#define NR_NEW 8

void fingerprint_snapshot(struct fingerprint *fingerprint, struct state_io *io)
{
	for (size_t i = 0; i < FINGERPRINT_SIZE; i++) {
		state_u64(io, &fingerprint->samples[i].offset);
		state_u64(io, &fingerprint->samples[i].digest);
	}
}

static int read_sample(const struct file_part *file, struct page_sample *sample)
{
	uint8_t page[PAGE_SET_PAGE_SIZE];
	int ret = file_read_at(file->fd, page, sizeof(page), file->offset + sample->offset);

	sample->digest = ret < 0 ? 0 : sparse_digest_add(0, sample->offset, page, sizeof(page));
	return ret;
}

static void keep_sample(struct fingerprint *fingerprint, struct page_sample sample)
{
	size_t place = 0;

	while (place < FINGERPRINT_SIZE && fingerprint->samples[place].digest)
		place++;
	if (place == FINGERPRINT_SIZE)
		place = NR_NEW + sample.digest % (FINGERPRINT_SIZE - NR_NEW);
	if (sample.digest)
		fingerprint->samples[place] = sample;
}

int fingerprint_update(struct fingerprint *fingerprint, const struct file_part *file,
		       const struct page_set *pages)
{
	uint64_t total = 0, stride, skip;

	for (size_t i = 0; i < FINGERPRINT_SIZE; i++) {
		if (page_set_has(pages, fingerprint->samples[i].offset))
			fingerprint->samples[i] = (struct page_sample){ 0 };
	}
	page_set_for_each_run (run, pages)
		total += run.size;
	stride = align_up(total / NR_NEW, PAGE_SET_PAGE_SIZE);
	skip = align_down(stride / 2, PAGE_SET_PAGE_SIZE);

	page_set_for_each_run (run, pages) {
		for (; skip < run.size; skip += stride) {
			struct page_sample sample = { run.start + skip };
			int ret = read_sample(file, &sample);

			if (ret < 0)
				return ret;
			keep_sample(fingerprint, sample);
		}
		skip -= run.size;
	}
	return 0;
}

void fingerprint_label(int fd, uint64_t digest)
{
	fsetxattr(fd, LABEL, &digest, sizeof(digest), 0);
}

static int refuse_stranger(const struct memory_image *image, struct error *err)
{
	if (image->has_digest)
		return error_set(err, -EBADMSG,
				 "it belongs to another snapshot, or is damaged\n"
				 "name the two files that were written together");
	return error_set(err, -EBADMSG,
			 "it belongs to another snapshot, or lacks the base or one of the diffs\n"
			 "merge all the diffs onto their base, in order, and name that file");
}

int fingerprint_check(const struct fingerprint *fingerprint, const struct memory_image *image,
		      struct error *err)
{
	uint64_t label;
	int ret;

	for (size_t i = 0; i < FINGERPRINT_SIZE; i++) {
		struct page_sample sample = fingerprint->samples[i];

		ret = sample.digest ? read_sample(&image->part, &sample) : 0;
		if (ret < 0)
			return error_code(err, ret, "cannot read it");
		if (sample.digest != fingerprint->samples[i].digest)
			return refuse_stranger(image, err);
	}
	if (fgetxattr(image->part.fd, LABEL, &label, sizeof(label)) != sizeof(label) ||
	    label == image->digest)
		return 0;
	/* A tool that writes into the file leaves the label as it was, so the contents decide. */
	ret = memory_image_verify(image, err);
	return ret == -EBADMSG ? refuse_stranger(image, err) : ret;
}
