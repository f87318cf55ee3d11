// SPDX-License-Identifier: Apache-2.0
/*
 * Work for the lab's guests. Each load prints "=load BYTES SECONDS" on stderr.
 *
 *   lab-load disk DEVICE [rand]read|[rand]write BYTES DEPTH MILLISECONDS   direct, asynchronous
 *   lab-load send|receive ADDRESS MILLISECONDS    a stream to or from the next
 *   lab-load serve ADDRESS                        for the host; it never ends
 *   lab-load volley COUNT      write a byte to stdout and wait for it on stdin, COUNT times
 *   lab-load occupy RAMFS MIB HOLES   leave a process that keeps using this much memory, less
 *                              HOLES pages in each 2 MiB
 *
 * ADDRESS is an IPv4 address, a path, or "vsock" for the host's CID.
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/vm_sockets.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#define PORT	  5000
#define MAX_DEPTH 64
#define MAX_HOLES 64
#define BLOCK	  (2L << 20)

#define must(call) checked(call, #call)

static char chunk[128 << 10];

static long checked(long result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static long number(const char *text)
{
	return strtol(text, NULL, 10);
}

static int report(long bytes, double start)
{
	fprintf(stderr, "=load %ld %f\n", bytes, now() - start);
	return 0;
}

static int disk(const char *path, const char *kind, long size, long depth, long ms)
{
	int fd = (int)must(open(path, O_RDWR | O_DIRECT));
	long nr_blocks = must(lseek(fd, 0, SEEK_END)) / size, next = 0, done = 0, nr_idle = depth;
	char *data = aligned_alloc(4096, (size_t)(size * depth));
	struct iocb requests[MAX_DEPTH], *idle[MAX_DEPTH];
	struct io_event events[MAX_DEPTH];
	aio_context_t context = 0;
	double start;

	if (!data || depth > MAX_DEPTH)
		errx(1, "that is too deep");
	memset(data, 0x5a, (size_t)(size * depth));
	must(syscall(SYS_io_setup, depth, &context));
	for (long i = 0; i < depth; i++) {
		requests[i] = (struct iocb){
			.aio_data = (uint64_t)i,
			.aio_lio_opcode = strstr(kind, "write") ? IOCB_CMD_PWRITE : IOCB_CMD_PREAD,
			.aio_fildes = (uint32_t)fd,
			.aio_buf = (uintptr_t)(data + i * size),
			.aio_nbytes = (uint64_t)size,
		};
		idle[i] = &requests[i];
	}
	for (start = now(); now() - start < (double)ms / 1e3; done += nr_idle) {
		for (long i = 0; i < nr_idle; i++)
			idle[i]->aio_offset =
				(strstr(kind, "rand") ? random() : next++) % nr_blocks * size;
		if (must(syscall(SYS_io_submit, context, nr_idle, idle)) != nr_idle)
			errx(1, "not every request was taken");
		nr_idle = must(syscall(SYS_io_getevents, context, 1, depth, events, NULL));
		for (long i = 0; i < nr_idle; i++) {
			if (events[i].res != size)
				errx(1, "a request failed");
			idle[i] = &requests[events[i].data];
		}
	}
	/* Those in flight have had some of the time, so they count. */
	must(syscall(SYS_io_getevents, context, depth - nr_idle, depth, events, NULL));
	report((done + depth - nr_idle) * size, start);
	free(data);
	return 0;
}

static int open_socket(const char *text, bool listening)
{
	struct sockaddr_vm vsock = { AF_VSOCK, .svm_port = PORT, .svm_cid = VMADDR_CID_HOST };
	struct sockaddr_in inet = { AF_INET, htons(PORT) };
	struct sockaddr_un local = { AF_UNIX };
	const struct sockaddr *address = (void *)&local;
	socklen_t size = sizeof(local);
	int fd;

	snprintf(local.sun_path, sizeof(local.sun_path), "%s", text);
	if (inet_aton(text, &inet.sin_addr)) {
		address = (void *)&inet;
		size = sizeof(inet);
	} else if (strcmp(text, "vsock") == 0) {
		address = (void *)&vsock;
		size = sizeof(vsock);
	}
	fd = (int)must(socket(address->sa_family, SOCK_STREAM, 0));
	must(listening ? bind(fd, address, size) ?: listen(fd, 1) : connect(fd, address, size));
	return fd;
}

static long drain(int fd)
{
	long total = 0;

	for (long got; (got = must(read(fd, chunk, sizeof(chunk))));)
		total += got;
	return total;
}

static long pour(int fd, long ms)
{
	long total = 0;

	for (double start = now(); now() - start < (double)ms / 1e3;)
		total += must(write(fd, chunk, sizeof(chunk)));
	return total;
}

/* The client begins with how long the server is to send, which is 0 if it is to receive. */
static _Noreturn void serve(const char *address)
{
	int listener = open_socket(address, true);

	for (;;) {
		int fd = (int)must(accept(listener, NULL, NULL));
		long ms = 0;

		must(recv(fd, &ms, sizeof(ms), MSG_WAITALL));
		if (ms)
			pour(fd, ms);
		else
			drain(fd);
		close(fd);
	}
}

static int stream(const char *address, bool sending, long ms)
{
	int fd = open_socket(address, false);
	long asked = sending ? 0 : ms, sent = 0;
	double start = now();

	must(write(fd, &asked, sizeof(asked)));
	if (sending) {
		sent = pour(fd, ms);
		must(shutdown(fd, SHUT_WR));
	}
	return report(sent + drain(fd), start);
}

static int volley(long count)
{
	double start = now();

	for (long i = 0; i < count; i++) {
		if (write(STDOUT_FILENO, chunk, 1) != 1 || read(STDIN_FILENO, chunk, 1) != 1)
			errx(1, "the other player has gone");
	}
	return report(count, start);
}

static int scratch_file(const char *ramfs)
{
	return (int)must(open(ramfs, O_TMPFILE | O_RDWR, 0600));
}

/*
 * Linux takes a profiling buffer from among the pages that cannot move, as those of ramfs cannot.
 * It hands out the hole that was freed last first, so each file of holes has one in every block.
 */
static int fill(const char *ramfs, long size, long nr_holes)
{
	const long page = getpagesize(), per_block = BLOCK / page;
	int kept = scratch_file(ramfs), holes[MAX_HOLES];

	for (long i = 0; i < nr_holes; i++)
		holes[i] = scratch_file(ramfs);
	for (long i = 0; i < size / page; i++) {
		long stride = nr_holes ? per_block / nr_holes : 0, place = i % per_block;
		bool is_hole = stride && place % stride == 0 && place / stride < nr_holes;

		must(write(is_hole ? holes[place / stride] : kept, chunk, (size_t)page));
	}
	for (long i = 0; i < nr_holes; i++)
		close(holes[i]);
	return kept;
}

static int occupy(const char *ramfs, long size, long nr_holes)
{
	double start = now();
	int fd = fill(ramfs, size, nr_holes);
	long kept = must(lseek(fd, 0, SEEK_END));
	volatile char *memory = mmap(NULL, (size_t)kept, PROT_READ, MAP_SHARED, fd, 0);

	if (must(memory == MAP_FAILED ? -1 : fork()) > 0)
		return report(size, start);
	for (;; usleep(200000)) {
		for (long at = 0; at < kept; at += BLOCK / 4)
			chunk[0] = memory[at];
	}
}

int main(int argc, char **argv)
{
	if (argc == 7 && strcmp(argv[1], "disk") == 0)
		return disk(argv[2], argv[3], number(argv[4]), number(argv[5]), number(argv[6]));
	if (argc == 4 && (strcmp(argv[1], "send") == 0 || strcmp(argv[1], "receive") == 0))
		return stream(argv[2], argv[1][0] == 's', number(argv[3]));
	if (argc == 3 && strcmp(argv[1], "serve") == 0)
		serve(argv[2]);
	if (argc == 3 && strcmp(argv[1], "volley") == 0)
		return volley(number(argv[2]));
	if (argc == 5 && strcmp(argv[1], "occupy") == 0 && number(argv[4]) <= MAX_HOLES)
		return occupy(argv[2], number(argv[3]) << 20, number(argv[4]));
	errx(2, "usage: see tests/bench/load.c");
}
