// SPDX-License-Identifier: Apache-2.0
#include "base/iov.h"

static bool consume(struct iov *iov, uint8_t *to, const uint8_t *from, size_t size)
{
	if (size > iov->size)
		return false;
	iov->size -= size;
	for (size_t done = 0, step; done < size; done += step) {
		struct iovec *piece = iov->pieces;

		step = min_u64(size - done, piece->iov_len);
		if (to)
			memcpy(to + done, piece->iov_base, step);
		if (from)
			memcpy(piece->iov_base, from + done, step);
		piece->iov_base = (uint8_t *)piece->iov_base + step;
		piece->iov_len -= step;
		if (!piece->iov_len) {
			iov->pieces++;
			iov->count--;
		}
	}
	return true;
}

bool iov_take(struct iov *iov, void *to, size_t size)
{
	return consume(iov, to, NULL, size);
}

bool iov_put(struct iov *iov, const void *from, size_t size)
{
	return consume(iov, NULL, from, size);
}

bool iov_skip(struct iov *iov, size_t size)
{
	return consume(iov, NULL, NULL, size);
}

void iov_truncate(struct iov *iov, size_t size)
{
	while (iov->size > size) {
		struct iovec *last = &iov->pieces[iov->count - 1];
		size_t step = min_u64(iov->size - size, last->iov_len);

		last->iov_len -= step;
		iov->size -= step;
		iov->count -= !last->iov_len;
	}
}
