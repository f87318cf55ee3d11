// SPDX-License-Identifier: Apache-2.0
/* The pin ABI from the guest's side: SPE and PEBS on several vCPUs, against a model. */
#include "pin.h"
#include "pin/backend_kvm.h"
#include "pin/backend_mlock.h"
#include "pin/backend_uring.h"

#define MAX_STEPS 128
#define MAX_COST  100000 /* in pages and descriptors, roughly */

#define LOG_PERIOD_NS (600 * NS_PER_SEC)
/* The promises of docs/pinning.md: a kept grant is checked, and huge pages are back, within these.
 */
#define RECHECK_NS (250 * NS_PER_MS)
#define RESTORE_NS (3 * NS_PER_SEC)

struct vm vm;

/* What is around the pool: the rest of the monitor, and an embedder. */
static struct monitor {
	struct guest_memory memory;
	struct kvm_vm kvm;
	struct pin_uring *uring;
	uint64_t sweep_ns; /* when the timer fires, or 0 */
	/* is_active() races with the vCPUs, so its answer can be out of date for these windows. */
	uint8_t stale;
	uint8_t vetoes; /* a schedule, like the kernel's */
	uint64_t reported[MAX_WINDOWS];
	uint64_t messages_allowed;
} monitor;

uint64_t draw_address(struct fuzz_input *input)
{
	static const uint64_t units[] = { 4 * KiB, 4 * KiB, 4 * KiB, 32 * KiB };
	uint8_t how = fuzz_u8(input), index = fuzz_u8(input);
	uint64_t address = vm.base + index * units[how % 4];

	if (how >= 0xf8)
		return fuzz_u64(input);
	/* What happens under a window is the most telling. */
	if (how & 8)
		address = model.last_grant + (index % 20) * (4 * KiB);
	return address + (how & 4 ? fuzz_below(input, 4 * KiB) : 0);
}

uint64_t draw_size(struct fuzz_input *input)
{
	static const uint64_t units[] = { 4 * KiB, 4 * KiB, 4 * KiB, 16 * KiB, 64 * KiB, GiB };
	uint64_t unit = fuzz_pick(input, units);

	return (fuzz_u8(input) + 1U) * unit;
}

static uint64_t draw_limit(struct fuzz_input *input)
{
	static const uint64_t units[] = { 0, 4 * KiB, KiB, 64 * KiB };
	uint64_t unit = fuzz_pick(input, units);

	return unit ? fuzz_u8(input) * unit : PIN_UNLIMITED;
}

static bool is_active(void *opaque, unsigned int window)
{
	bool stale = monitor.stale & BIT(window);

	model.disturbed |= stale;
	return vm.guest->is_active(window / vm.guest->windows_per_vcpu) != stale;
}

static uint64_t count_enables(void *opaque, unsigned int window)
{
	return vm.guest->count_enables(window / vm.guest->windows_per_vcpu);
}

static void revoke_window(void *opaque, unsigned int window)
{
	if (vm.guest == &guest_spe)
		pin_backend_kvm_revoke(&monitor.kvm, window);
	else
		model_revoke(window);
}

static void set_timer(void *opaque, uint64_t ns)
{
	monitor.sweep_ns = ns ? vm.now_ns + ns : 0;
}

static bool allow(void *opaque, const struct pin_report *report)
{
	bool veto = monitor.vetoes & 1;

	monitor.vetoes >>= 1;
	model.disturbed |= veto;
	model.work++;
	return !veto;
}

/* An embedder that adds up the events knows what each window has. */
static void note_event(void *opaque, enum pin_event event, const struct pin_report *report)
{
	fuzz_require(report->previous_bytes == monitor.reported[report->window]);
	fuzz_require(!report->bytes == (event == PIN_EVENT_RELEASE || event == PIN_EVENT_REFUSAL));
	monitor.reported[report->window] = report->bytes;
}

static void note_message(void *opaque, enum log_level level, const char *message)
{
	fuzz_require(monitor.messages_allowed);
	monitor.messages_allowed--;
}

static uint64_t grow_claim(void *opaque, uint64_t bytes)
{
	model.claim = max_u64(model.claim, min_u64(bytes, model.quota));
	return model.claim;
}

static void shrink_claim(void *opaque, uint64_t bytes)
{
	model.claim = min_u64(model.claim, bytes);
	model_after_pin();
}

static void draw_failures(struct fuzz_input *input)
{
	static const int errors[] = { ENOMEM, EFAULT, EPERM, EAGAIN, EINTR };

	switch (fuzz_below(input, 4)) {
	case 0:
		kernel.failing_pins = fuzz_u16(input);
		kernel.error = fuzz_pick(input, errors);
		break;
	case 1:
		kernel.failing_allocations = fuzz_u16(input);
		break;
	case 2:
		monitor.vetoes = fuzz_u8(input);
		break;
	default:
		monitor.stale = fuzz_u8(input);
	}
}

static void draw_budget(struct fuzz_input *input, bool with_memlock, bool with_quota)
{
	struct pin_budget budget;

	kernel.memlock = with_memlock ? draw_limit(input) : PIN_UNLIMITED;
	if (with_memlock) {
		kernel.memlock_max = max_u64(kernel.memlock, draw_limit(input));
		kernel.privileged = fuzz_below(input, 8) == 7;
	}
	model.limit = draw_limit(input);
	budget = pin_budget_of_process(model.limit);
	fuzz_require(kernel.privileged || budget.memlock == kernel.memlock);
	vm.config.memlock = budget.memlock;
	vm.config.memlock_max = budget.memlock_max;
	if (with_quota) {
		vm.config.quota = (struct pin_quota){ grow_claim, shrink_claim, NULL, "the quota" };
		model.quota = draw_limit(input);
	}
}

static void configure(struct fuzz_input *input)
{
	static const struct logger log = { note_message, NULL };
	static const uint64_t windows[] = { 64 * KiB, 64 * KiB,	 68 * KiB, 128 * KiB,
					    200000,   256 * KiB, 2 * MiB,  8 * MiB };
	static const uint64_t idle_times[] = { 2 * NS_PER_SEC, NS_PER_MS, 0, 30 * NS_PER_SEC };
	static const unsigned int page_shifts[] = { 12, 12, 12, 12, 14, 16, 16, 21 };
	uint8_t how = fuzz_u8(input), mode = fuzz_u8(input);

	kernel = (struct kernel){ .error = ENOMEM };
	model = (struct model){ 0 };
	monitor = (struct monitor){ .memory = *ram_reset(RAM_REGION_SIZE + 2 * MiB) };
	vm = (struct vm){ .guest = how & 4 ? &guest_pebs : &guest_spe,
			  .nr_vcpus = MAX_VCPUS - how % 4 };
	vm.config = (struct pin_pool_config){
		.policy.mode = mode == 0xff ? PIN_OFF :
			       mode == 0xfe ? PIN_ALL :
					      PIN_ON_DEMAND,
		.nr_windows = vm.nr_vcpus * vm.guest->windows_per_vcpu,
		.memory = &monitor.memory,
		.log = &log,
		.kernel_counts = mode >= 0x80 && mode != 0xff,
		.hardware = { .is_active = is_active,
			      .revoke = revoke_window,
			      .count_enables = count_enables,
			      .keeps_grants = vm.guest == &guest_spe },
		.timer = { .set = set_timer },
		.observer = { .allow = allow, .event = note_event },
	};
	if (mode >= 0x80 && mode < 0xc0)
		kernel.busy_period = mode - 0x7fu;
	vm.config.policy.window = fuzz_pick(input, windows);
	vm.config.policy.idle_ns = fuzz_pick(input, idle_times);
	vm.config.page_shift = fuzz_pick(input, page_shifts);
	vm.config.has_huge_pages =
		vm.config.page_shift == 12 && vm.config.policy.mode == PIN_ON_DEMAND;
	draw_budget(input, how & 8, (how & 0x30) == 0x30);
	vm.guest->set_up(input);
	if ((how & 0xc0) == 0xc0)
		draw_failures(input);
}

static struct pin_backend choose_backend(struct fuzz_input *input)
{
	bool whole = vm.config.policy.mode == PIN_ALL, unusual = fuzz_below(input, 4) == 3;
	struct error err;

	if (vm.guest == &guest_spe) {
		/* Nothing looks behind this pointer. */
		monitor.kvm.dirty_log = unusual ? (struct dirty_log *)&kernel : NULL;
		kernel.logs_writes = unusual;
		return pin_backend_kvm(&monitor.kvm);
	}
	if (unusual && pin_uring_create(&monitor.uring, &monitor.memory, whole, &err) == 0)
		return pin_backend_uring(monitor.uring);
	return pin_backend_mlock(&monitor.memory, whole);
}

static void reset_vcpus(void)
{
	for (unsigned int i = 0; i < vm.nr_vcpus; i++)
		vm.guest->reset(i);
}

static bool start(void)
{
	struct error err;

	/* The warning at the start, and the first refusal */
	monitor.messages_allowed = 2;
	model.disturbed = false;
	vm.config.policy.limit = model.limit;
	if (pin_pool_create(&vm.pool, &vm.config, &err) < 0) {
		fuzz_require(model.disturbed || vm.config.policy.mode == PIN_ALL);
		return false;
	}
	fuzz_require(pin_pool_backend_name(vm.pool));
	reset_vcpus();
	return true;
}

static void forget_windows(void)
{
	memset(model.windows, 0, sizeof(model.windows));
}

static void stop(void)
{
	reset_vcpus();
	pin_pool_destroy(vm.pool);
	fuzz_require(!kernel.pinned_bytes && (!vm.pool || !model.claim));
	forget_windows();
	monitor.sweep_ns = 0;
	kernel.split_blocks = 0;
	vm.pool = NULL;
}

static void pass_time(uint64_t ns)
{
	uint64_t end = vm.now_ns + ns;
	bool sweeps = monitor.sweep_ns && monitor.sweep_ns <= end;

	monitor.messages_allowed += end / LOG_PERIOD_NS - vm.now_ns / LOG_PERIOD_NS;
	while (monitor.sweep_ns && monitor.sweep_ns <= end) {
		vm.now_ns = monitor.sweep_ns;
		monitor.sweep_ns = 0;
		pin_pool_sweep(vm.pool, vm.now_ns);
		model.cost += vm.config.nr_windows;
	}
	vm.now_ns = end;
	if (sweeps)
		model_check_grants();
}

/* By when docs/pinning.md promises that an idle window has gone */
static uint64_t longest_idle_ns(void)
{
	uint64_t idle_ns = vm.config.policy.idle_ns;

	return idle_ns + max_u64(idle_ns / 4, 20 * NS_PER_MS);
}

static void set_limit(uint64_t limit)
{
	struct error err;
	bool valid = vm.config.policy.mode != PIN_ALL || limit >= RAM_SIZE;

	fuzz_require((pin_pool_set_limit(vm.pool, limit, &err) == 0) == valid);
	if (valid)
		model.limit = limit;
	for (unsigned int i = 0; valid && i < vm.config.nr_windows; i++)
		fuzz_require(!model.windows[i].retry_by_ns);
	monitor.messages_allowed++;
}

/* The balloon gets each whole host page of its range, unless that is pinned. */
static void inflate(struct fuzz_input *input, unsigned int vcpu)
{
	struct translation near = vm.guest->translate(vcpu, draw_address(input));
	size_t first =
		near.result == TRANSLATED ? ram_page(near.gpa) : fuzz_below(input, RAM_PAGES);
	size_t end = min_u64(first + 1 + fuzz_u8(input), align_up(first + 1, RAM_PAGES / 2));
	size_t host_page = BIT(vm.config.page_shift) / REFERENCE_PAGE;
	struct ram_set expected = { 0 };

	for (size_t page = align_up(first, host_page); page < align_down(end, host_page); page++) {
		if (!ram_set_has(&kernel.pinned, page))
			ram_set_add(&expected, page);
	}
	kernel.discarded = (struct ram_set){ 0 };
	pin_pool_discard(vm.pool, (struct guest_range){ ram_address(first),
							(end - first) * REFERENCE_PAGE });
	fuzz_require(ram_set_equals(&expected, &kernel.discarded));
}

/* Left alone, vCPUs do not go on taking each other's windows. */
static void settle(void)
{
	unsigned int rounds = 0;
	bool exited = vm.guest->run;

	monitor.stale = 0;
	while (exited) {
		fuzz_require(rounds++ <= 2 * vm.nr_vcpus);
		exited = false;
		for (unsigned int i = 0; i < vm.nr_vcpus; i++)
			exited |= vm.guest->run(i);
	}
}

static void map(struct fuzz_input *input, unsigned int vcpu, struct guest_range range)
{
	const struct mapping mapping = { vm.guest->translate, vcpu, vm.page_shift, range };

	tables_map(input, &mapping);
	model.cost += range.size >> vm.page_shift;
}

static void change_tables(struct fuzz_input *input, unsigned int vcpu)
{
	uint64_t address = draw_address(input);
	struct translation translation = vm.guest->translate(vcpu, address);

	if (fuzz_bool(input))
		tables_edit(input, &translation);
	else
		map(input, vcpu,
		    (struct guest_range){ address, min_u64(draw_size(input), RAM_SIZE) });
}

static void reset(struct fuzz_input *input, unsigned int vcpu)
{
	uint64_t what = fuzz_below(input, 4);

	if (what < 2) {
		vm.guest->reset(vcpu);
	} else if (what == 2 && vm.config.policy.mode != PIN_ALL) {
		reset_vcpus();
		pin_pool_release_all(vm.pool);
		forget_windows();
	} else {
		stop();
		start();
	}
}

static void host_step(struct fuzz_input *input, unsigned int vcpu)
{
	switch (fuzz_below(input, 7)) {
	case 0:
		pass_time(longest_idle_ns() / 128 * fuzz_u8(input));
		break;
	case 1:
		set_limit(draw_limit(input));
		break;
	case 2:
		inflate(input, vcpu);
		break;
	case 3:
		draw_failures(input);
		break;
	case 4:
		model.quota = draw_limit(input);
		break;
	case 5:
		settle();
		break;
	default:
		reset(input, vcpu);
	}
}

static void step(struct fuzz_input *input)
{
	uint8_t how = fuzz_u8(input);
	unsigned int vcpu = how % MAX_VCPUS % vm.nr_vcpus, kind = how / MAX_VCPUS % 8;

	if (kind < 4)
		vm.guest->step(input, vcpu);
	else if (kind < 6)
		change_tables(input, vcpu);
	else
		host_step(input, vcpu);
	/* Now and then, other things happen before the vCPU gets to its exit. */
	if (vm.pool && vm.guest->run && how < 0xe0)
		vm.guest->run(vcpu);
}

static void require_sweep_by(uint64_t ns)
{
	fuzz_require(monitor.sweep_ns && monitor.sweep_ns <= ns);
}

static void check_timer(const struct model_window *window)
{
	if (window->retry_by_ns)
		require_sweep_by(window->retry_by_ns);
	if (window->in_use && vm.guest == &guest_spe && vm.config.policy.mode == PIN_ON_DEMAND)
		require_sweep_by(vm.now_ns + RECHECK_NS);
}

static void check(void)
{
	struct pin_report report;

	model_check();
	for (unsigned int i = 0; pin_pool_describe(vm.pool, i, &report); i++) {
		fuzz_require(report.bytes == monitor.reported[i]);
		check_timer(&model.windows[i]);
	}
}

/* Once nobody profiles, time alone takes every pin away, puts huge pages back, and ends. */
static void go_idle(void)
{
	reset_vcpus();
	monitor.stale = 0;
	pass_time(longest_idle_ns());
	check();
	fuzz_require(vm.config.policy.mode == PIN_ALL || !kernel.pinned_bytes);
	pass_time(RESTORE_NS);
	fuzz_require(!monitor.sweep_ns && !(vm.config.has_huge_pages && kernel.split_blocks));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct fuzz_input input = { data, size };
	bool ends_idle = fuzz_bool(&input);

	configure(&input);
	vm.config.backend = model_backend(choose_backend(&input));
	map(&input, 0, (struct guest_range){ vm.base, MiB });
	start();
	for (int i = 0; vm.pool && input.size && i < MAX_STEPS && model.cost < MAX_COST; i++) {
		step(&input);
		if (vm.pool)
			check();
	}
	if (vm.pool && ends_idle)
		go_idle();
	stop();
	pin_uring_destroy(monitor.uring);
	kernel.failing_allocations = 0;
	return 0;
}
