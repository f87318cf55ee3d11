// SPDX-License-Identifier: Apache-2.0
/* The host's pin budget: any text in its file, and VMs that race for it with real locks. */
#include "pin/host_budget.h"

#include <fcntl.h>
#include <time.h>

#include "fuzz.h"
#include "scratch.h"

#define NR_VMS	  4
#define MAX_STEPS 32
#define UNIT	  (4 * KiB)

static struct vm {
	struct host_budget *budget;
	uint64_t claim;
	bool busy;
} vms[NR_VMS];

/* Set while a VM is in a call, so that the input chooses what it meets there. */
static struct fuzz_input *meddler;
static bool disturbed;
static const struct logger silence;

static uint64_t draw_bytes(struct fuzz_input *input)
{
	static const uint64_t units[] = { UNIT, 1000, MiB, TiB };
	uint64_t unit = fuzz_pick(input, units);

	return fuzz_u8(input) * unit;
}

static uint64_t total_claims(void)
{
	uint64_t total = 0;

	for (size_t i = 0; i < NR_VMS; i++)
		total += vms[i].claim;
	return total;
}

static void grow(struct vm *vm, struct fuzz_input *input)
{
	struct pin_quota quota = host_budget_quota(vm->budget);
	uint64_t bytes = draw_bytes(input), before = vm->claim, limit;

	if (!quota.grow || vm->busy)
		return;
	vm->busy = true;
	vm->claim = quota.grow(quota.opaque, bytes);
	vm->busy = false;

	limit = host_budget_limit(vm->budget);
	fuzz_require(vm->claim == before || (before < vm->claim && vm->claim < bytes + UNIT));
	fuzz_require(vm->claim == before || total_claims() <= limit);
	fuzz_require(vm->claim >= bytes || disturbed || total_claims() + UNIT > limit);
}

/* Between any two of a VM's calls, another VM can act. */
WRAPPER(int, fcntl64, int fd, int command, struct flock *range)
{
	uint8_t what = meddler ? fuzz_u8(meddler) : 0;

	disturbed |= what >= 0xe0;
	if (what >= 0xf8 && range->l_type != F_UNLCK) {
		errno = ENOLCK;
		return -1;
	}
	if (what >= 0xe0)
		grow(&vms[what % NR_VMS], meddler);
	return __real_fcntl64(fd, command, range);
}

/* Few values, so that VMs choose the same place for their locks. */
WRAPPER(ssize_t, getrandom, void *to, size_t size, unsigned int flags)
{
	static uint64_t next;
	uint8_t choice = fuzz_u8(meddler);

	disturbed |= choice >= 0x80;
	store_le(to, size, choice >= 0x80 ? choice % 4 : 4 + next++ % MiB);
	return (ssize_t)size;
}

WRAPPER(int, nanosleep, const struct timespec *time, struct timespec *left)
{
	return meddler ? 0 : __real_nanosleep(time, left);
}

static void write_file(int fd, struct fuzz_input *input)
{
	struct fuzz_input text = fuzz_take(input, fuzz_below(input, 2 * KiB));

	fuzz_require(ftruncate(fd, 0) == 0);
	fuzz_require(pwrite(fd, text.data, text.size, 0) == (ssize_t)text.size);
}

static void restart(struct vm *vm, const char *name)
{
	struct error err = { "" };

	host_budget_close(vm->budget);
	*vm = (struct vm){ 0 };
	if (name && host_budget_open(&vm->budget, scratch_path(name).text, &silence, &err) < 0)
		fuzz_require(!vm->budget && strstr(err.text, "pin budget"));
}

static void step(struct fuzz_input *input, int fd)
{
	static const char *const names[] = { "budget", "budget", "", "missing" };
	uint8_t how = fuzz_u8(input);
	struct vm *vm = &vms[how % NR_VMS];
	struct pin_quota quota = host_budget_quota(vm->budget);
	unsigned int kind = how / NR_VMS % 8;

	disturbed = false;
	if (kind < 5) {
		meddler = input;
		grow(vm, input);
		meddler = NULL;
	} else if (kind == 5 && quota.shrink) {
		uint64_t bytes = draw_bytes(input);

		quota.shrink(quota.opaque, bytes);
		vm->claim = min_u64(vm->claim, align_up(bytes, UNIT));
	} else if (kind == 6) {
		write_file(fd, input);
	} else {
		restart(vm, fuzz_pick(input, names));
	}
	fuzz_require(!vm->budget || host_budget_used(vm->budget) == total_claims());
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct fuzz_input input = { data, size };
	auto_close int fd = open(scratch_path("budget").text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

	fuzz_require(fd >= 0);
	write_file(fd, &input);
	for (size_t i = 0; i < NR_VMS; i++)
		restart(&vms[i], "budget");
	for (int i = 0; i < MAX_STEPS && input.size; i++)
		step(&input, fd);
	for (size_t i = 0; i < NR_VMS; i++)
		restart(&vms[i], NULL);
	return 0;
}
