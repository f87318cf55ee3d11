// SPDX-License-Identifier: Apache-2.0
#include "devices/disk/ring.h"

#include <linux/falloc.h>
#include <sys/syscall.h>

/* The kernel copies cached data on the submitting thread. Past this much, its workers must. */
#define INLINE_BYTES MiB

/* liburing 2.3's shared library lacks the functions for restricting a ring. */
static int register_raw(const struct io_uring *ring, unsigned int opcode, const void *argument,
			size_t count)
{
	long ret = syscall(SYS_io_uring_register, ring->ring_fd, opcode, argument, count);

	return ret < 0 ? last_errno() : 0;
}

static int restrict_and_enable(const struct io_uring *ring, bool read_only)
{
	static const struct io_uring_restriction rules[] = {
		{ IORING_RESTRICTION_REGISTER_OP, .register_op = IORING_UNREGISTER_FILES },
		/* This one is a system call of its own, which seccomp does see. */
		{ IORING_RESTRICTION_REGISTER_OP, .register_op = IORING_REGISTER_FILES_UPDATE },
		{ IORING_RESTRICTION_SQE_FLAGS_REQUIRED, .sqe_flags = IOSQE_FIXED_FILE },
		{ IORING_RESTRICTION_SQE_FLAGS_ALLOWED, .sqe_flags = IOSQE_ASYNC },
		{ IORING_RESTRICTION_SQE_OP, .sqe_op = IORING_OP_READV },
		/* The last three are for writers. */
		{ IORING_RESTRICTION_SQE_OP, .sqe_op = IORING_OP_WRITEV },
		{ IORING_RESTRICTION_SQE_OP, .sqe_op = IORING_OP_FSYNC },
		{ IORING_RESTRICTION_SQE_OP, .sqe_op = IORING_OP_FALLOCATE },
	};
	int ret = register_raw(ring, IORING_REGISTER_RESTRICTIONS, rules,
			       ARRAY_SIZE(rules) - (read_only ? 3 : 0));

	return ret ?: register_raw(ring, IORING_REGISTER_ENABLE_RINGS, NULL, 0);
}

int disk_ring_create(struct io_uring *ring, const struct disk_image *image, unsigned int depth,
		     int event)
{
	int ret = io_uring_queue_init(depth, ring, IORING_SETUP_R_DISABLED);

	if (ret < 0)
		return ret;
	ret = io_uring_register_files(ring, &image->fd, 1);
	ret = ret ?: io_uring_register_eventfd(ring, event);
	ret = ret ?: restrict_and_enable(ring, image->read_only);
	/* A filter may let a ring be made and not be used. */
	if (ret == 0 && syscall(SYS_io_uring_enter, ring->ring_fd, 0, 0, 0, NULL, 0) < 0)
		ret = last_errno();
	if (ret < 0)
		disk_ring_destroy(ring);
	return ret;
}

int disk_ring_set_file(struct io_uring *ring, int fd)
{
	const struct io_uring_rsrc_update update = { .data = (uintptr_t)&fd };

	return register_raw(ring, IORING_REGISTER_FILES_UPDATE, &update, 1);
}

void disk_ring_destroy(struct io_uring *ring)
{
	/* The ring itself goes some time later, and would keep a block device busy until then. */
	io_uring_unregister_files(ring);
	io_uring_queue_exit(ring);
}

/* liburing's own helper takes signed sizes in some versions, and unsigned ones in others. */
static void prepare_fallocate(struct io_uring_sqe *sqe, const struct disk_call *call)
{
	uint32_t mode = call->kind == CALL_PUNCH_HOLE ? FALLOC_FL_PUNCH_HOLE : FALLOC_FL_ZERO_RANGE;

	io_uring_prep_rw(IORING_OP_FALLOCATE, sqe, 0, NULL, mode | FALLOC_FL_KEEP_SIZE,
			 call->offset);
	sqe->addr = call->size;
}

static void prepare(struct io_uring_sqe *sqe, struct disk_call *call)
{
	if (call->kind == CALL_READ)
		io_uring_prep_readv(sqe, 0, call->pieces, call->nr_pieces, call->offset);
	else if (call->kind == CALL_WRITE)
		io_uring_prep_writev(sqe, 0, call->pieces, call->nr_pieces, call->offset);
	else if (call->kind == CALL_SYNC)
		io_uring_prep_fsync(sqe, 0, IORING_FSYNC_DATASYNC);
	else
		prepare_fallocate(sqe, call);
	io_uring_sqe_set_data(sqe, call);
}

/* The kernel looks at the submission queue only when it is called, so its tail can move back. */
static void withdraw(struct io_uring *ring)
{
	struct io_uring_sq *queue = &ring->sq;

	*queue->ktail = queue->sqe_head = queue->sqe_tail = *queue->khead;
}

void disk_ring_submit(struct io_uring *ring, struct disk_calls *calls, struct disk_calls *done)
{
	struct disk_call *call;
	uint64_t bytes = 0;
	int ret = 0;

	for (call = STAILQ_FIRST(calls); call; call = STAILQ_NEXT(call, link)) {
		struct io_uring_sqe *sqe = io_uring_get_sqe(ring);

		prepare(sqe, call);
		bytes += call->nr_pieces ? call->size : 0;
		sqe->flags = IOSQE_FIXED_FILE | (bytes > INLINE_BYTES ? IOSQE_ASYNC : 0);
	}
	while (!STAILQ_EMPTY(calls) && (ret = io_uring_submit(ring)) > 0) {
		while (ret--)
			disk_calls_take(calls);
	}
	if (STAILQ_EMPTY(calls))
		return;
	withdraw(ring);
	for (call = STAILQ_FIRST(calls); call; call = STAILQ_NEXT(call, link))
		call->result = ret ?: -EAGAIN;
	STAILQ_CONCAT(done, calls);
}

void disk_ring_collect(struct io_uring *ring, struct disk_calls *done)
{
	struct io_uring_cqe *cqe;

	while (io_uring_peek_cqe(ring, &cqe) == 0) {
		struct disk_call *call = io_uring_cqe_get_data(cqe);

		call->result = cqe->res;
		STAILQ_INSERT_TAIL(done, call, link);
		io_uring_cqe_seen(ring, cqe);
	}
}
