// SPDX-License-Identifier: Apache-2.0
/* Set-up, the exit and its answers, and buffer events. */
#include <pthread.h>
#include <string.h>

#include "check.h"

static void test_without_feature(void)
{
	uint64_t value;

	create_bare();
	must(init_vcpu(vcpu, 0));
	check_error(attr(vcpu, KVM_HAS_DEVICE_ATTR, KVM_ARM_VCPU_SPE_CTRL, 0, NULL), ENODEV,
		    "HAS_DEVICE_ATTR without the feature");
	check_error(spe_attr(vcpu, KVM_ARM_VCPU_SPE_ID, spe_id), ENODEV, "ID without the feature");
	check_error(access_reg(KVM_GET_ONE_REG, PMBPTR, &value), ENOENT,
		    "PMBPTR without the feature");
	check(!pmsver(), "PMSVer is 0 without the feature");
	destroy();
}

static void test_set_up(void)
{
	int second;

	create_bare();
	check(init_vcpu(vcpu, 1 << 9) < 0, "the feature bit below SPE's is refused");
	check_error(init_vcpu(vcpu, 2 << KVM_ARM_VCPU_SPE), ENOENT, "the one above");
	check_error(init_vcpu(vcpu, 1 << KVM_ARM_VCPU_SPE | 1 << KVM_ARM_VCPU_EL1_32BIT), EINVAL,
		    "SPE with AArch32");
	second = must(ioctl(vm, KVM_CREATE_VCPU, 1));
	must(init_vcpu(vcpu, 1 << KVM_ARM_VCPU_SPE));
	must(init_vcpu(second, 1 << KVM_ARM_VCPU_SPE));

	check_error(spe_attr(vcpu, 3, 0), ENXIO, "an unknown attribute");
	check_error(spe_attr(vcpu, KVM_ARM_VCPU_SPE_IRQ, PPI), EINVAL, "IRQ without a vGIC");
	create_gic();
	check_error(spe_attr(vcpu, KVM_ARM_VCPU_SPE_IRQ, 32), EINVAL, "IRQ that is not a PPI");
	check_error(attr(vcpu, KVM_SET_DEVICE_ATTR, KVM_ARM_VCPU_SPE_CTRL, 0, NULL), EFAULT,
		    "IRQ at a bad address");
	must(spe_attr(vcpu, KVM_ARM_VCPU_SPE_IRQ, PPI));
	check_error(spe_attr(second, KVM_ARM_VCPU_SPE_IRQ, PPI + 1), EINVAL, "a second, other IRQ");
	check_error(spe_attr(vcpu, KVM_ARM_VCPU_SPE_ID, 9999), ENXIO, "an unknown ID");
	must(spe_attr(vcpu, KVM_ARM_VCPU_SPE_ID, spe_id));
	check_error(spe_attr(second, KVM_ARM_VCPU_SPE_ID, 9999), EINVAL, "a second, other ID");
	check(pmsver() && pmsver() <= PMSVER_1_2, "PMSVer is between 1.0 and 1.2");
	check_error(spe_attr(vcpu, KVM_ARM_VCPU_SPE_INIT, 0), ENXIO, "INIT before the vGIC's");
	init_gic();
	check_error(resume(), EINVAL, "KVM_RUN before INIT");
	must(spe_attr(vcpu, KVM_ARM_VCPU_SPE_INIT, 0));
	check_error(spe_attr(vcpu, KVM_ARM_VCPU_SPE_INIT, 0), EBUSY, "INIT twice");
	check(spe->max_record >= 16 && spe->max_record <= 2048, "max_record is set by INIT");
	touch(BUF, PAGE);
	check(!(get(X(7)) & 0x10), "the guest owns the buffer: PMBIDR.P is 0");
	check_error(spe_attr(second, KVM_ARM_VCPU_SPE_ID, spe_id), EBUSY, "ID after a run");
	close(second);
	destroy();
}

static void test_incomplete_set_up(uint64_t only, int value, const char *what)
{
	create_bare();
	must(init_vcpu(vcpu, 1 << KVM_ARM_VCPU_SPE));
	create_gic();
	must(spe_attr(vcpu, only, value));
	init_gic();
	check_error(spe_attr(vcpu, KVM_ARM_VCPU_SPE_INIT, 0), ENXIO, what);
	destroy();
}

static void check_bad_answer(uint64_t kind, uint64_t value, const char *what)
{
	require(asks());
	answer(kind, value);
	check_error(resume(), EINVAL, what);
}

static void test_exit(void)
{
	create();
	set(TTBR0, 0x1111000);
	set(TTBR1, 0x2222000);
	set(TCR, 0x80100010);
	program(BUF + 64, BUF_END | PMBLIMITR_E, SHORT);
	check(!spe->enabled, "enabled is 0 at first");
	spe->answer = 7;
	check(asks(), "enabling the buffer exits");
	check(spe->enabled == 1 && !spe->event && spe->answer == KVM_ARM_SPE_ANSWER_NONE,
	      "the exit sets enabled and clears event and answer");
	check(spe->pmbptr == BUF + 64 && spe->pmblimitr == (BUF_END | PMBLIMITR_E) &&
		      spe->ttbr0 == 0x1111000 && spe->ttbr1 == 0x2222000 &&
		      spe->tcr == 0x80100010 && spe->sctlr == get(SCTLR),
	      "the exit has the guest's registers");
	check(asks(), "no answer exits again");

	check_bad_answer(KVM_ARM_SPE_ANSWER_ALL + 1, 0, "an unknown answer");
	check_bad_answer(KVM_ARM_SPE_ANSWER_LIMIT, BUF_END - 2048, "an unaligned limit");
	check_bad_answer(KVM_ARM_SPE_ANSWER_LIMIT, BUF_END + PAGE, "a limit above the guest's");
	check_bad_answer(KVM_ARM_SPE_ANSWER_LIMIT, BUF, "a limit below the pointer");
	check_bad_answer(KVM_ARM_SPE_ANSWER_GRANT, BUF, "a grant below the pointer");
	set(PMBPTR, BUF_END - spe->max_record + 1);
	check_bad_answer(KVM_ARM_SPE_ANSWER_LIMIT, BUF_END, "a limit with no room for a record");
	set(PMBPTR, BUF);
	set(PMBLIMITR, 1UL << 56 | BUF_END | PMBLIMITR_E);
	check_bad_answer(KVM_ARM_SPE_ANSWER_LIMIT, 1UL << 56 | BUF_END, "another top byte");
	check_bad_answer(KVM_ARM_SPE_ANSWER_SYNDROME, PMBSR_DL, "a syndrome without S");
	check_bad_answer(KVM_ARM_SPE_ANSWER_SYNDROME, PMBSR_S | 1 << 20, "a reserved syndrome bit");

	set(PMBSR, PMBSR_COLL);
	require(asks());
	answer(KVM_ARM_SPE_ANSWER_SYNDROME, PMBSR_REFUSED);
	check(finishes() && get(X(5)) == (PMBSR_REFUSED | PMBSR_COLL) && get(X(4)) == BUF,
	      "the guest gets a syndrome, with COLL and the pointer preserved");
	check(irq_level() && !spe->enabled, "a syndrome raises the interrupt and clears enabled");
	jump(guest_spin, SHORT);
	set(PMBSR, 0);
	check(!irq_level() && asks(), "clearing S lowers the interrupt and enables the buffer");

	set(PMSCR, ~0UL);
	set(PMBLIMITR, ~0UL);
	check(get(PMSCR) == 0xfb && get(PMBLIMITR) == ~0xfd8UL, "reserved bits are not kept");

	program(BUF, BUF_END | PMBLIMITR_DISCARD | PMBLIMITR_E, SHORT);
	if (pmsver() >= PMSVER_1_2)
		check(finishes() && !spe->enabled && get(X(4)) == BUF, "discarding needs no limit");
	else
		check(asks(), "discarding needs a limit before SPEv1.2");
	destroy();
}

struct revoker {
	const volatile struct kvm_arm_spe_run *spe;
	int result;
};

static void *revoke_soon(void *opaque)
{
	struct revoker *revoker = opaque;

	/* A record in memory shows that the vCPU is past its answer. */
	for (int ms = 0; ms < 60000 && !*(volatile char *)host(BUF); ms++)
		usleep(1000);
	revoker->result = revoker->spe->enabled == 1 ? revoke_limit(0) : -1;
	return NULL;
}

static void test_limit(void)
{
	static const uint64_t registers[] = { PMBLIMITR, PMBPTR, PMBSR };
	struct revoker revoker;
	pthread_t thread;

	create();
	revoker.spe = spe;
	must(pin(BUF, BUF_SIZE));
	enable(SHORT);
	check_error(settle(), EINTR, "KVM_RUN with immediate_exit");
	answer(KVM_ARM_SPE_ANSWER_SYNDROME, PMBSR_REFUSED);
	check(samples(), "that consumed the limit, and a second answer is ignored");
	check(get(X(6)) == PMSCR_E1SPE_CX, "PMSCR survives exits");
	must(unpin(BUF_END - PAGE, PAGE));
	check(samples(), "a plain unpin leaves the limit");
	must(pin(BUF_END - PAGE, PAGE));

	for (size_t i = 0; i < 3; i++) {
		enable(SHORT);
		settle();
		set(registers[i], get(registers[i]));
		check(asks(), "writing buffer register %zu revokes the limit", i);
	}
	enable(SHORT);
	set(PMBPTR, BUF);
	check(asks(), "a write voids a pending answer");

	enable(SHORT);
	must(revoke_limit(0));
	check(asks(), "a revoke voids a pending limit");
	answer(KVM_ARM_SPE_ANSWER_SYNDROME, PMBSR_REFUSED);
	must(revoke_limit(0));
	check(asks() && !irq_level(), "a revoke voids a pending syndrome");
	check_error(revoke_limit(7), EINVAL, "revoking an unknown vCPU");

	/* Sample so rarely that the buffer cannot fill first. */
	set(PMSIRR, 1 << 18);
	memset(host(BUF), 0, BUF_SIZE);
	enable(FOREVER);
	require(!pthread_create(&thread, NULL, revoke_soon, &revoker));
	check(asks() && !spe->event && spe->pmbptr > BUF, "a revoke stops a running vCPU");
	pthread_join(thread, NULL);
	check(!revoker.result, "another thread saw enabled, and its revoke succeeded");

	answer(KVM_ARM_SPE_ANSWER_LIMIT, BUF_END);
	settle();
	must(init_vcpu(vcpu, 1 << KVM_ARM_VCPU_SPE));
	check(!spe->enabled && !get(PMBLIMITR) && !get(PMSCR), "a reset turns profiling off");
	destroy();
}

static void test_events(void)
{
	uint64_t align, limit = BUF + 2 * PAGE;

	create();
	must(pin(BUF, 3 * PAGE));
	program(BUF, (BUF + 3 * PAGE) | PMBLIMITR_E, FOREVER);
	require(asks());
	answer(KVM_ARM_SPE_ANSWER_LIMIT, limit);
	check(asks() && spe->event == PMBSR_FULL && limit - spe->pmbptr < spe->max_record,
	      "reaching a limit below the guest's is reported");
	check(!get(PMBSR) && !irq_level() && spe->enabled, "the guest sees nothing of it");
	check(asks() && !spe->event, "it is reported once");
	answer(KVM_ARM_SPE_ANSWER_LIMIT, limit + PAGE);
	jump(guest_spin, 400 * SHORT);
	check(finishes() && get(X(5)) == PMBSR_FULL && irq_level() && !spe->enabled,
	      "reaching the guest's own limit goes to the guest");
	check(!spe->faults, "buffer full is not a fault");

	program(BUF + 3 * PAGE, BUF_END | PMBLIMITR_E, FOREVER);
	require(asks());
	answer(KVM_ARM_SPE_ANSWER_LIMIT, BUF_END);
	check(asks() && PMBSR_EC(spe->event) == EC_STAGE2 && spe->faults == 1 && !get(PMBSR),
	      "a stage 2 fault that lost nothing is reported and counted");

	/* A record that starts in the last bytes of a pinned page is torn. */
	align = 1UL << (get(X(7)) & 15);
	if (align >= spe->max_record) {
		check(true, "a stage 2 fault that lost data # SKIP padded records never tear");
	} else {
		program(BUF + 3 * PAGE - align, BUF_END | PMBLIMITR_E, SHORT);
		require(asks());
		answer(KVM_ARM_SPE_ANSWER_LIMIT, BUF_END);
		check(finishes() && PMBSR_EC(get(X(5))) == EC_STAGE2 && get(X(5)) & PMBSR_DL &&
			      spe->faults == 2,
		      "a stage 2 fault that lost data goes to the guest and is counted");
	}
	destroy();
}

void check_vcpus(void)
{
	test_without_feature();
	test_set_up();
	test_incomplete_set_up(KVM_ARM_VCPU_SPE_IRQ, PPI, "INIT without an ID");
	test_incomplete_set_up(KVM_ARM_VCPU_SPE_ID, spe_id, "INIT without an IRQ");
	test_exit();
	test_limit();
	test_events();
}
