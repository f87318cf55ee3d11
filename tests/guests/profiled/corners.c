// SPDX-License-Identifier: Apache-2.0
/*
 * Places from which a stack is hard to unwind or to name, each for a second of CPU time.
 * It is built without frame pointers.
 */
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define NAMED __attribute__((noinline))

static volatile sig_atomic_t is_over;
static volatile long turns;

static void end_turn(int signal)
{
	is_over = true;
}

static void begin_turn(void)
{
	is_over = false;
	signal(SIGPROF, end_turn);
	setitimer(ITIMER_PROF, &(struct itimerval){ .it_value.tv_sec = 1 }, NULL);
}

NAMED static void spin(void)
{
	for (begin_turn(); !is_over;)
		turns++;
}

NAMED static void handler(int signal)
{
	spin();
	turns++;
}

NAMED static void on_own_stack(void)
{
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler }, NULL);
	raise(SIGUSR1);
	turns++;
}

NAMED static void on_other_stack(void)
{
	static char stack[128 << 10];

	sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_ONSTACK },
		  NULL);
	raise(SIGUSR1);
	turns++;
}

/* Its buffer has pages that are never touched. */
NAMED static void with_hole(void)
{
	volatile char buffer[40 << 10];

	buffer[0] = 1;
	spin();
	turns += buffer[0];
}

NAMED static void in_vdso(void)
{
	struct timespec resolution;

	for (begin_turn(); !is_over;)
		clock_getres(CLOCK_MONOTONIC, &resolution);
}

NAMED static void in_kernel(void)
{
	for (begin_turn(); !is_over;)
		turns += getppid();
}

/* The compiler's own code for this is copied to where a JIT would have it. */
__attribute__((section("jit"), noinline)) static void wait_for(const volatile sig_atomic_t *flag)
{
	while (!*flag)
		;
}

NAMED static void in_jit(void)
{
	extern const char __start_jit[], __stop_jit[]; /* NOLINT: the linker names these. */
	const size_t size = (size_t)(__stop_jit - __start_jit);
	char *code = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char path[32];
	FILE *map;

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	map = fopen(path, "w");
	if (!map || code == MAP_FAILED)
		abort();
	memcpy(code, (const void *)wait_for, size);
	__builtin___clear_cache(code, code + size);
	begin_turn();
	((typeof(wait_for) *)code)(&is_over);
	/* Some JITs write their names only at the end. */
	fprintf(map, "%lx %zx Script:made at run time\n", (unsigned long)code, size);
	fclose(map);
}

int main(void)
{
	with_hole();
	on_own_stack();
	on_other_stack();
	in_vdso();
	in_kernel();
	in_jit();
	return 0;
}
