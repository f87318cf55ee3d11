// SPDX-License-Identifier: Apache-2.0
/*
 * --pebs and --pmu against a stand-in for an Ice Lake server's KVM, put in by the linker's --wrap.
 * The stand-in refuses what Linux 6.12 refuses, and each rule names the function that has it.
 */
#include <liburing.h>
#include <stdio.h>
#include <sys/mman.h>

#include "arch/x86/pebs/pebs.h"
#include "arch/x86/pmu_filter.h"
#include "x86_tables.h"

/* Any guest that loads will do: it never runs. The build names one. */
#ifndef GUEST
#define GUEST "lab-x86-pebs"
#endif

#define MISC_ENABLE	  0x1a0
#define PRE_FAULT	  0xc040aed5
#define CAP_PRE_FAULT	  236
#define HOST_SIGNATURE	  0x606a6
#define HOST_OFFERS	  0x24c5 /* full-width writes, format 4, registers, trap, LBR format 5 */
#define PEBS_FIELDS	  0x4fc0
#define DS		  (1U << 21)
#define DTES64		  (1U << 2)
#define PDCM		  (1U << 15)
#define RAM		  (32 * MiB)
#define TABLES		  (8 * MiB)
#define AREA_GPA	  (10 * MiB)
#define BUFFER_GPA	  (12 * MiB)
#define NEXT_BUFFER_GPA	  (14 * MiB)
#define PRE_FAULT_AT_ONCE (48 * KiB)

static struct fake_kvm {
	struct cpuid supported, cpuid;
	uint64_t offers, capabilities, misc_enable, pebs_enable, ds_area;
	uint64_t exit_reasons;
	bool has_irqchip, has_vcpu;
	struct pmu_filter events;
	struct kvm_msr_filter filter;
	bool pinned[RAM / X86_PAGE_SIZE], mapped[RAM / X86_PAGE_SIZE];
	char calls[1024];
} kvm;

static struct machine_config config;
static struct machine machine;
static struct x86_tables tables;
static struct ds_area *ds;
static struct error err;
static uint64_t now_ns;
static char messages[1024];

static void append(char *text, const char *word)
{
	size_t used = strlen(text);

	snprintf(text + used, sizeof(kvm.calls) - used, "%s%s", used ? " " : "", word);
}

static void assert_calls(const char *expected)
{
	assert_string_equal(kvm.calls, expected);
	kvm.calls[0] = '\0';
}

/* kvm_set_msr_common() and vmx_set_msr() */
static bool takes_capabilities(uint64_t value)
{
	struct cpuid_leaf features = cpuid_get(&kvm.cpuid, 1, 0);

	if ((value & ~kvm.offers) || (value && !(cpuid_get(&kvm.cpuid, 0xa, 0).eax & 0xff)))
		return false;
	return !(value & 0xf00) ||
	       ((value & PEBS_FIELDS) == (kvm.offers & PEBS_FIELDS) && (features.edx & DS) &&
		(features.ecx & DTES64) && features.eax == HOST_SIGNATURE);
}

/* intel_is_valid_msr() and intel_pmu_set_msr(). Returns how many MSRs were set. */
static int set_msr(uint32_t msr, uint64_t value)
{
	struct cpuid_leaf features = cpuid_get(&kvm.cpuid, 1, 0);

	switch (msr) {
	case MSR_PERF_CAPABILITIES:
		append(kvm.calls, "capabilities");
		return takes_capabilities(value) && (kvm.capabilities = value, true);
	case MISC_ENABLE:
		append(kvm.calls, "misc");
		kvm.misc_enable = value;
		return 1;
	case MSR_PEBS_ENABLE:
		append(kvm.calls, "enable");
		return (features.ecx & PDCM) && (kvm.capabilities & 0xf00) && value <= 0xff &&
		       (kvm.pebs_enable = value, true);
	case MSR_DS_AREA:
		append(kvm.calls, "area");
		return (features.edx & DS) && (uint64_t)((int64_t)(value << 7) >> 7) == value &&
		       (kvm.ds_area = value, true);
	default:
		return 1;
	}
}

static int set_msrs(const struct kvm_msrs *msrs)
{
	uint32_t done = 0;

	while (done < msrs->nmsrs && set_msr(msrs->entries[done].index, msrs->entries[done].data))
		done++;
	return (int)done;
}

static int get_msrs(int fd, struct kvm_msrs *msrs)
{
	uint32_t done = 0;

	for (; done < msrs->nmsrs; done++) {
		struct kvm_msr_entry *entry = &msrs->entries[done];

		if (entry->index == MSR_PERF_CAPABILITIES)
			entry->data = fd == machine.kvm.system_fd ? kvm.offers : kvm.capabilities;
		else if (entry->index == MISC_ENABLE)
			entry->data = kvm.misc_enable;
		else
			break;
	}
	return (int)done;
}

static int list_msrs(struct kvm_msr_list *list)
{
	list->nmsrs = 2;
	list->indices[0] = MSR_PERF_CAPABILITIES;
	list->indices[1] = MISC_ENABLE;
	return 0;
}

/* kvm_vcpu_pre_fault_memory(), which may stop early. It does not break copy-on-write. */
static int pre_fault(uint64_t *range)
{
	uint64_t size = min_u64(range[1], PRE_FAULT_AT_ONCE);

	require(size && !((range[0] | range[1]) % X86_PAGE_SIZE) && !range[2]);
	append(kvm.calls, "map");
	for (uint64_t gpa = range[0]; gpa < range[0] + size; gpa += X86_PAGE_SIZE) {
		require(gpa < RAM && kvm.pinned[gpa / X86_PAGE_SIZE]);
		kvm.mapped[gpa / X86_PAGE_SIZE] = true;
	}
	range[0] += size;
	range[1] -= size;
	return 0;
}

/* kvm_add_msr_filter() reads whole longs of each bitmap. Ours deny their whole range. */
static int set_filter(const struct kvm_msr_filter *filter)
{
	append(kvm.calls, "filter");
	kvm.filter = *filter;
	for (size_t i = 0; i < KVM_MSR_FILTER_MAX_RANGES; i++) {
		const struct kvm_msr_filter_range *range = &filter->ranges[i];

		require(!range->nmsrs || (range->nmsrs <= 64 && !load_le(range->bitmap, 8)));
	}
	return 0;
}

/* kvm_msr_allowed() and kvm_msr_user_space() */
static bool exits(uint32_t msr, uint32_t access)
{
	for (size_t i = 0; i < KVM_MSR_FILTER_MAX_RANGES; i++) {
		const struct kvm_msr_filter_range *range = &kvm.filter.ranges[i];

		if (msr - range->base < range->nmsrs && (range->flags & access))
			return kvm.exit_reasons & KVM_MSR_EXIT_REASON_FILTER;
	}
	return kvm.filter.flags & KVM_MSR_FILTER_DEFAULT_DENY;
}

static int capability(uintptr_t number)
{
	switch (number) {
	case KVM_CAP_SYNC_REGS:
		return KVM_SYNC_X86_VALID_FIELDS;
	case KVM_CAP_X86_USER_SPACE_MSR:
	case KVM_CAP_X86_MSR_FILTER:
	case KVM_CAP_PMU_CAPABILITY:
	case KVM_CAP_MAX_VCPUS:
	case CAP_PRE_FAULT:
		return 1;
	default:
		return 0;
	}
}

/* kvm_vm_ioctl_enable_cap() */
static int enable_capability(const struct kvm_enable_cap *cap)
{
	if (cap->cap == KVM_CAP_PMU_CAPABILITY) {
		require(cap->args[0] == KVM_PMU_CAP_DISABLE && !kvm.has_vcpu);
		append(kvm.calls, "disable");
		return 0;
	}
	require(cap->cap == KVM_CAP_X86_USER_SPACE_MSR);
	append(kvm.calls, "exits");
	kvm.exit_reasons = cap->args[0];
	return 0;
}

static int new_descriptor(void)
{
	int fd = memfd_create("kvm", MFD_CLOEXEC);

	require(fd >= 0 && ftruncate(fd, sizeof(struct kvm_run)) == 0);
	return fd;
}

int __wrap_ioctl(int fd, unsigned long request, void *argument);
int __wrap_ioctl(int fd, unsigned long request, void *argument)
{
	switch (request) {
	case KVM_CHECK_EXTENSION:
		return capability((uintptr_t)argument);
	case KVM_GET_SUPPORTED_CPUID:
		*(struct cpuid *)argument = kvm.supported;
		return 0;
	case KVM_CREATE_VM:
	case KVM_CREATE_VCPU:
		kvm.has_vcpu = request == KVM_CREATE_VCPU;
		return new_descriptor();
	case KVM_GET_VCPU_MMAP_SIZE:
		return sizeof(struct kvm_run);
	case KVM_CREATE_IRQCHIP:
		kvm.has_irqchip = true;
		return 0;
	case KVM_ENABLE_CAP:
		return enable_capability(argument);
	case KVM_SET_PMU_EVENT_FILTER:
		append(kvm.calls, "events");
		kvm.events = *(struct pmu_filter *)argument;
		return 0;
	case KVM_SET_CPUID2:
		append(kvm.calls, "cpuid");
		kvm.cpuid = *(struct cpuid *)argument;
		return 0;
	case KVM_GET_MSR_INDEX_LIST:
		return list_msrs(argument);
	case KVM_GET_MSRS:
		return get_msrs(fd, argument);
	case KVM_SET_MSRS:
		return set_msrs(argument);
	case KVM_X86_SET_MSR_FILTER:
		return set_filter(argument);
	case PRE_FAULT:
		return pre_fault(argument);
	default:
		/* What sets the machine up is not our business, but a running one makes no other.
		 */
		require(!ds);
		return 0;
	}
}

int __wrap_io_uring_queue_init(unsigned int entries, struct io_uring *ring, unsigned int flags);
int __wrap_io_uring_queue_init(unsigned int entries, struct io_uring *ring, unsigned int flags)
{
	require(flags & IORING_SETUP_R_DISABLED);
	return 0;
}

void __wrap_io_uring_queue_exit(struct io_uring *ring);
void __wrap_io_uring_queue_exit(struct io_uring *ring)
{
}

int __wrap_io_uring_register_buffers_sparse(struct io_uring *ring, unsigned int count);
int __wrap_io_uring_register_buffers_sparse(struct io_uring *ring, unsigned int count)
{
	return 0;
}

int __wrap_io_uring_register_buffers_update_tag(struct io_uring *ring, unsigned int first,
						const struct iovec *slots, const __u64 *tags,
						unsigned int count);
int __wrap_io_uring_register_buffers_update_tag(struct io_uring *ring, unsigned int first,
						const struct iovec *slots, const __u64 *tags,
						unsigned int count)
{
	append(kvm.calls, slots[0].iov_base ? "pin" : "unpin");
	for (unsigned int i = 0; i < count && slots[i].iov_base; i++) {
		ptrdiff_t gpa = (uint8_t *)slots[i].iov_base - machine.memory.regions[0].host;

		kvm.pinned[gpa >> X86_PAGE_SHIFT] = true;
	}
	return (int)count;
}

int __real_madvise(void *address, size_t size, int advice);
int __wrap_madvise(void *address, size_t size, int advice);
int __wrap_madvise(void *address, size_t size, int advice)
{
	if (advice == MADV_POPULATE_WRITE)
		append(kvm.calls, "split");
	return __real_madvise(address, size, advice);
}

uint64_t __wrap_clock_now_ns(void);
uint64_t __wrap_clock_now_ns(void)
{
	return now_ns;
}

static void note(void *opaque, enum log_level level, const char *message)
{
	append(messages, message);
}

static void set_timer(void *opaque, uint64_t ns)
{
	append(kvm.calls, "timer");
}

static int set_up(void **state)
{
	static const struct logger log = { note, NULL };

	kvm = (struct fake_kvm){
		.supported = { 3, .leaves = {
			{ 0, .eax = 0xa, 0x756e6547, 0x6c65746e, 0x49656e69 },
			{ 1, .eax = HOST_SIGNATURE, .ecx = DTES64 | PDCM, .edx = DS },
			{ 0xa, .eax = 0x08300802, .edx = 0x603 },
		} },
		.offers = HOST_OFFERS,
		.capabilities = HOST_OFFERS, /* kvm_arch_vcpu_create() */
		.misc_enable = BIT(11) | BIT(12), /* kvm_vcpu_reset() */
	};
	config = (struct machine_config){
		.kernel = (char *)GUEST,
		.cpus = 1,
		.memory = RAM,
		.pmu = true,
		.pebs = PEBS_HARDWARE,
		.pin = { PIN_ON_DEMAND, PIN_UNLIMITED, 2 * MiB, 2 * NS_PER_SEC },
	};
	machine = (struct machine){ .config = &config,
				    .log = &log,
				    .pin_timer = { set_timer },
				    .kvm = { new_descriptor(), -1 } };
	messages[0] = '\0';
	ds = NULL;
	return 0;
}

static int tear_down(void **state)
{
	pin_pool_destroy(machine.pins);
	arch_destroy(&machine);
	if (machine.vcpus)
		kvm_vcpu_destroy(machine.vcpus);
	free(machine.vcpus);
	kvm_close(&machine.kvm);
	guest_memory_destroy(&machine.memory);
	return 0;
}

/* Returns false for #GP. */
static bool guest_wrmsr(uint32_t msr, uint64_t value)
{
	struct kvm_run *run = machine.vcpus[0].run;

	require(exits(msr, KVM_MSR_FILTER_WRITE));
	run->exit_reason = KVM_EXIT_X86_WRMSR;
	run->msr.index = msr;
	run->msr.data = value;
	run->msr.error = 0;
	/* store_regs() */
	if (run->kvm_valid_regs & KVM_SYNC_X86_SREGS)
		run->s.regs.sregs = (struct kvm_sregs){ .cr0 = tables.mmu.cr0,
							.cr3 = tables.mmu.cr3,
							.cr4 = tables.mmu.cr4,
							.efer = tables.mmu.efer };
	assert_int_equal(arch_handle_exit(&machine, machine.vcpus, &err), EXIT_RESUME);
	return !run->msr.error;
}

static void start_guest(void)
{
	assert_int_equal(arch_create(&machine, &err), 0);
	tables = x86_tables(&machine.memory, TABLES, 4);
	ds = x86_debug_store(&tables, AREA_GPA, BUFFER_GPA);
	assert_true(guest_wrmsr(MSR_DS_AREA, X86_AREA));
	assert_calls("cpuid misc capabilities misc exits filter area");
}

static void start_profiling(void)
{
	start_guest();
	assert_true(guest_wrmsr(MSR_PEBS_ENABLE, 1));
	/* Each part's tables are one run of pages, and the buffer is mapped in two goes. */
	assert_calls("split split pin timer split pin map map map map map enable");
}

static void the_guest_is_offered_pebs_and_no_more(void **state)
{
	start_guest();
	assert_true(kvm.has_irqchip); /* kvm_pmu_deliver_pmi() */
	assert_int_equal(kvm.capabilities, HOST_OFFERS & ~0x3f);
	assert_int_equal(kvm.misc_enable & 0x1880, 0x0880);
	for (uint32_t msr = 0; msr < 0x2000; msr++) {
		assert_false(exits(msr, KVM_MSR_FILTER_READ));
		assert_int_equal(exits(msr, KVM_MSR_FILTER_WRITE), msr == 0x3f1 || msr == 0x600);
	}
}

static void the_stand_in_refuses_a_wrong_set_up(void **state)
{
	assert_false(takes_capabilities(HOST_OFFERS));
	kvm.cpuid = kvm.supported;
	assert_true(takes_capabilities(HOST_OFFERS));
	assert_false(takes_capabilities(HOST_OFFERS & ~0x40U));
	cpuid_hide_debug_store(&kvm.cpuid);
	assert_false(takes_capabilities(HOST_OFFERS));
}

static void an_enable_pins_then_maps_then_forwards(void **state)
{
	size_t nr_pinned = 0;

	start_profiling();
	for (size_t i = 0; i < ARRAY_SIZE(kvm.pinned); i++)
		nr_pinned += kvm.pinned[i];
	assert_int_equal(nr_pinned, 17 + 3);
	assert_memory_equal(kvm.mapped, kvm.pinned, sizeof(kvm.pinned));
	assert_true(kvm.pebs_enable == 1 && kvm.ds_area == X86_AREA);
}

static void a_warm_enable_only_forwards(void **state)
{
	start_profiling();
	assert_true(guest_wrmsr(MSR_PEBS_ENABLE, 0));
	x86_switch_process(&tables);
	assert_true(guest_wrmsr(MSR_PEBS_ENABLE, 1));
	assert_calls("enable enable");
}

static void the_same_area_over_new_pages_is_pinned_at_once(void **state)
{
	start_profiling();
	x86_debug_store(&tables, AREA_GPA, NEXT_BUFFER_GPA);
	assert_true(guest_wrmsr(MSR_DS_AREA, X86_AREA));
	assert_calls("unpin split pin map map map area");
	assert_true(kvm.mapped[NEXT_BUFFER_GPA >> X86_PAGE_SHIFT]);
}

static void a_refused_write_faults_and_changes_nothing(void **state)
{
	start_profiling();
	assert_false(guest_wrmsr(MSR_DS_AREA, BIT(62)));
	assert_true(guest_wrmsr(MSR_PEBS_ENABLE, 2));
	assert_true(machine.arch->pebs->vcpus[0].store.active);
	assert_true(guest_wrmsr(MSR_PEBS_ENABLE, 0));
	assert_false(guest_wrmsr(MSR_PEBS_ENABLE, BIT(32)));
	assert_calls("area enable enable enable");

	pin_pool_sweep(machine.pins, now_ns += NS_PER_SEC);
	pin_pool_sweep(machine.pins, now_ns += 2 * NS_PER_SEC);
	assert_int_equal(pin_pool_stats(machine.pins).bytes, 0);
}

static void without_a_budget_the_write_is_still_forwarded(void **state)
{
	config.pin.limit = 0;
	start_guest();
	assert_true(guest_wrmsr(MSR_PEBS_ENABLE, 1));
	assert_calls("timer enable");
	assert_contains(messages, "raise --pin-limit");
}

static void a_refused_buffer_asks_again_only_when_there_is_cause(void **state)
{
	config.pin.limit = 0;
	start_guest();
	for (int i = 0; i < 50; i++)
		assert_true(guest_wrmsr(MSR_PEBS_ENABLE, 1));
	assert_int_equal(pin_pool_stats(machine.pins).refusals, PEBS_PARTS);
	assert_int_equal(pin_pool_stats(machine.pins).enables, 50 * PEBS_PARTS);

	pin_pool_sweep(machine.pins, now_ns += NS_PER_SEC);
	assert_true(guest_wrmsr(MSR_PEBS_ENABLE, 1));
	assert_int_equal(pin_pool_stats(machine.pins).refusals, 2 * PEBS_PARTS);

	assert_int_equal(pin_pool_set_limit(machine.pins, MiB, &err), 0);
	assert_true(guest_wrmsr(MSR_PEBS_ENABLE, 1));
	assert_int_equal(pin_pool_stats(machine.pins).bytes, 20 * X86_PAGE_SIZE);
}

static void profile_for(unsigned int seconds)
{
	while (seconds--) {
		now_ns += NS_PER_SEC;
		assert_true(guest_wrmsr(MSR_PEBS_ENABLE, 0));
		now_ns += 100 * NS_PER_SEC;
		assert_true(guest_wrmsr(MSR_PEBS_ENABLE, 1));
	}
}

static void silence_gets_one_hint(void **state)
{
	start_profiling();
	profile_for(1);
	assert_null(strstr(messages, "no record"));
	profile_for(1);
	assert_contains(messages, "nmi_watchdog");
	messages[0] = '\0';
	profile_for(10);
	assert_string_equal(messages, "");
}

static void a_record_that_was_drained_is_not_silence(void **state)
{
	start_profiling();
	*x86_word(&tables, BUFFER_GPA + offsetof(struct pebs_record, tsc)) = 12345;
	profile_for(10);
	assert_null(strstr(messages, "no record"));
}

static void a_plain_pmu_has_its_filter_and_no_pebs(void **state)
{
	config.pebs = PEBS_OFF;
	config.pmu_allow = (char *)"r81d0,0x3c";
	assert_int_equal(arch_create(&machine, &err), 0);
	assert_calls("events cpuid misc capabilities");
	assert_true(cpuid_has_pmu(&kvm.cpuid) && pmu_filter_has(&kvm.events, 0x81d0));
	assert_int_equal(kvm.capabilities, HOST_OFFERS & ~PEBS_FIELDS);
	assert_false(set_msr(MSR_PEBS_ENABLE, 1) || set_msr(MSR_DS_AREA, X86_AREA));
}

static void by_default_the_pmu_is_disabled_and_hidden(void **state)
{
	config.pebs = PEBS_OFF;
	config.pmu = false;
	assert_int_equal(arch_create(&machine, &err), 0);
	assert_calls("disable cpuid misc");
	assert_false(cpuid_has_pmu(&kvm.cpuid));
	assert_false(set_msr(MSR_PEBS_ENABLE, 1) || set_msr(MSR_DS_AREA, X86_AREA));
}

static struct state_buffer save_msrs(void)
{
	struct state_buffer saved = { 0 };
	struct state_io io = state_saver(&saved, &err);

	msrs_snapshot(&machine, machine.vcpus, &io);
	assert_int_equal(state_finish(&io), 0);
	return saved;
}

static int load_msrs(const struct state_buffer *saved)
{
	struct state_io io = state_loader(saved->bytes, saved->size, STATE_RESTORE, &err);

	kvm.calls[0] = '\0';
	msrs_snapshot(&machine, machine.vcpus, &io);
	return state_finish(&io);
}

static void capabilities_are_not_saved_without_a_pmu(void **state)
{
	struct state_buffer saved;

	config.pebs = PEBS_OFF;
	config.pmu = false;
	assert_int_equal(arch_create(&machine, &err), 0);
	saved = save_msrs();
	config.pmu = true; /* so that loading drops nothing */
	assert_int_equal(load_msrs(&saved), 0);
	assert_calls("misc");
	free(saved.bytes);
}

static void saved_capabilities_are_ignored_without_a_pmu(void **state)
{
	struct state_buffer saved;

	config.pebs = PEBS_OFF;
	config.pmu = false;
	assert_int_equal(arch_create(&machine, &err), 0);
	config.pmu = true; /* so that saving keeps the preset value */
	saved = save_msrs();

	/* A host that presets nothing refuses that value, which matters only with a PMU. */
	kvm.capabilities = 0;
	assert_int_equal(load_msrs(&saved), -ENOEXEC);
	config.pmu = false;
	assert_int_equal(load_msrs(&saved), 0);
	assert_calls("misc");
	free(saved.bytes);
}

static void assert_refused(const char *cause)
{
	assert_int_equal(arch_create(&machine, &err), -ENODEV);
	assert_contains(err.text, cause);
	assert_contains(err.text, "--pebs=model");
}

static void a_host_with_no_pmu_is_refused(void **state)
{
	cpuid_hide_pmu(&kvm.supported);
	assert_refused("has no PMU");
}

static void a_host_with_no_pebs_is_refused(void **state)
{
	cpuid_hide_debug_store(&kvm.supported);
	kvm.offers = BIT(13);
	assert_refused("Ice Lake");
}

static void architectural_pebs_is_refused(void **state)
{
	kvm.offers |= 0xf00;
	assert_refused("architectural PEBS");
}

int main(void)
{
#define test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
	const struct CMUnitTest tests[] = {
		test(the_guest_is_offered_pebs_and_no_more),
		test(the_stand_in_refuses_a_wrong_set_up),
		test(an_enable_pins_then_maps_then_forwards),
		test(a_warm_enable_only_forwards),
		test(the_same_area_over_new_pages_is_pinned_at_once),
		test(a_refused_write_faults_and_changes_nothing),
		test(without_a_budget_the_write_is_still_forwarded),
		test(a_refused_buffer_asks_again_only_when_there_is_cause),
		test(silence_gets_one_hint),
		test(a_record_that_was_drained_is_not_silence),
		test(a_plain_pmu_has_its_filter_and_no_pebs),
		test(by_default_the_pmu_is_disabled_and_hidden),
		test(capabilities_are_not_saved_without_a_pmu),
		test(saved_capabilities_are_ignored_without_a_pmu),
		test(a_host_with_no_pmu_is_refused),
		test(a_host_with_no_pebs_is_refused),
		test(architectural_pebs_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
