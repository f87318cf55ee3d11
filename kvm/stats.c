// SPDX-License-Identifier: Apache-2.0
#include "kvm/stats.h"

struct search {
	const char *name;
	uint64_t value;
	bool found;
};

static int read_at(int fd, void *to, size_t size, uint64_t offset)
{
	return pread(fd, to, size, (off_t)offset) == (ssize_t)size ? 0 : -EIO;
}

int kvm_stats_open(int fd)
{
	return kvm_ioctl(fd, KVM_GET_STATS_FD, NULL);
}

int kvm_stats_list(int stats, kvm_stat_fn *callback, void *opaque)
{
	auto_free uint8_t *descriptors = NULL;
	struct kvm_stats_header header;
	size_t stride;
	int ret = read_at(stats, &header, sizeof(header), 0);

	if (ret < 0)
		return ret;
	stride = sizeof(struct kvm_stats_desc) + header.name_size;
	descriptors = calloc(header.num_desc, stride);
	if (!descriptors)
		return -ENOMEM;
	ret = read_at(stats, descriptors, header.num_desc * stride, header.desc_offset);

	for (size_t i = 0; ret == 0 && i < header.num_desc; i++) {
		const struct kvm_stats_desc *descriptor = (const void *)(descriptors + i * stride);
		uint64_t value;

		if ((descriptor->flags & KVM_STATS_TYPE_MASK) != KVM_STATS_TYPE_CUMULATIVE)
			continue;
		ret = read_at(stats, &value, sizeof(value),
			      header.data_offset + descriptor->offset);
		if (ret == 0)
			callback(opaque, descriptor->name, value);
	}
	return ret;
}

static void look_for(void *opaque, const char *name, uint64_t value)
{
	struct search *search = opaque;

	if (strcmp(name, search->name) == 0)
		*search = (struct search){ search->name, value, true };
}

int kvm_stat_read(int fd, const char *name, uint64_t *value)
{
	struct search search = { name };
	auto_close int stats = kvm_stats_open(fd);
	int ret = stats < 0 ? stats : kvm_stats_list(stats, look_for, &search);

	if (ret < 0 || !search.found)
		return ret ?: -ENOENT;
	*value = search.value;
	return 0;
}
